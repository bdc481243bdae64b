"""Every kind of fault that a log can have, under a stable code."""

from enum import StrEnum

from msgspec import Struct

from dshslim.log.jsontext import well_formed


class Weight(StrEnum):
    WARNING = "warning"  # DSH resumes the log
    STUCK = "stuck"  # no turn can succeed, though every event is in order and a cut can carry it
    FORM = "form"  # DSH refuses the file, but every event in it can be read
    LOCAL = "local"  # DSH refuses the log, but what follows the event can be folded with certainty
    FATAL = "fatal"  # state or context is in doubt


_LONGEST_MESSAGE = 400
_REPAIR = "`dshslim repair IN OUT` mends it."
_TRY_REPAIR = "Try `dshslim repair IN OUT`; it says if it needs --salvage, and what that would lose."
_SALVAGE = (
    "Run `dshslim slim SESSION --repair`, which draws on the backups, or for a file `dshslim repair IN OUT`. "
    "With --salvage either gives up what is still missing, and keeps what is on both sides."
)
NEWER = ("newer-dsh", "newer-layout")  # no damage, and nothing for a repair to do
EDITOR_MARKS = ("edited", "blank-line")

CODES: dict[str, tuple[Weight, str]] = {
    "torn-tail": (Weight.WARNING, "DSH mends it when it next writes."),
    "torn-rows": (Weight.WARNING, f"Do not open the session before it is mended. {_TRY_REPAIR}"),
    "null-reason": (Weight.WARNING, f"It can blank the chat view. {_REPAIR}"),
    "lone-surrogate": (Weight.WARNING, f"The provider may answer 400 to every request. {_REPAIR}"),
    "no-system-prompt": (Weight.WARNING, f"DSH resumes it once, and then never again. {_REPAIR}"),
    "newer-dsh": (Weight.WARNING, "Open the session with the DSH release that wrote it, or a later one."),
    "newer-layout": (Weight.WARNING, "Upgrade dshslim: this release can neither check what follows nor cut the log."),
    "bad-block": (Weight.STUCK, f"Every turn fails. {_REPAIR}"),
    "foreign-block": (Weight.STUCK, f"Every turn fails. {_REPAIR}"),
    "unpaired-call": (Weight.STUCK, f"Every turn fails. {_REPAIR}"),
    "nameless-call": (Weight.STUCK, f"The provider refuses every request. {_REPAIR}"),
    "stranded-update": (Weight.STUCK, f"Every turn fails. {_REPAIR}"),
    "unknown-sandbox": (Weight.STUCK, f"Every turn fails. {_TRY_REPAIR}"),
    "plugin-event": (Weight.STUCK, f"DSH does not open the session. {_REPAIR}"),
    "surplus-header-key": (Weight.STUCK, f"DSH does not open the session. {_REPAIR}"),
    "edited": (Weight.FORM, f"DSH would not read the file as it is. {_REPAIR}"),
    "blank-line": (Weight.FORM, f"DSH would not read the file as it is. {_REPAIR}"),
    "header-frame": (Weight.FORM, _REPAIR),
    "stray-bytes": (Weight.FORM, _TRY_REPAIR),
    "partial-line": (Weight.FORM, _REPAIR),
    "damaged-frame": (Weight.FATAL, _SALVAGE),
    "bad-row": (Weight.FATAL, _SALVAGE),
    "not-utf8": (Weight.FATAL, "Save the file as UTF-8, not ANSI or GBK."),
    "bad-header": (Weight.FATAL, "Restore a backup."),
    "bad-envelope": (Weight.FATAL, _REPAIR),
    "seq-gap": (Weight.FATAL, _SALVAGE),
    "seq-repeat": (Weight.FATAL, _REPAIR),
    "fork-marker": (Weight.FATAL, _TRY_REPAIR),
    "bad-replacement": (Weight.FATAL, _REPAIR),
    "inbox-conflict": (Weight.FATAL, _TRY_REPAIR),
    "bad-payload": (Weight.LOCAL, _TRY_REPAIR),
    "bad-message": (Weight.LOCAL, _TRY_REPAIR),
    "bad-stream": (Weight.LOCAL, _REPAIR),
    "bad-sources": (Weight.LOCAL, _REPAIR),
    "retired-source": (Weight.LOCAL, _REPAIR),
    "turn-order": (Weight.LOCAL, _REPAIR),
    "step-order": (Weight.LOCAL, _REPAIR),
    "outside-turn": (Weight.LOCAL, _REPAIR),
    "outside-step": (Weight.LOCAL, _REPAIR),
    "tool-pairing": (Weight.LOCAL, _TRY_REPAIR),
    "unanswered-call": (Weight.LOCAL, _REPAIR),
    "result-rewrite": (Weight.LOCAL, _REPAIR),
    "no-system-head": (Weight.LOCAL, _REPAIR),
    "tool-change": (Weight.LOCAL, _REPAIR),
    "compaction-bracket": (Weight.LOCAL, _REPAIR),
    "compaction-span": (Weight.LOCAL, _REPAIR),
    "image-offload": (Weight.LOCAL, _REPAIR),
    "retry-order": (Weight.LOCAL, _REPAIR),
    "ptc-pairing": (Weight.LOCAL, _REPAIR),
    "command-pairing": (Weight.LOCAL, _REPAIR),
    "title-citation": (Weight.LOCAL, _REPAIR),
    "upload-marker": (Weight.LOCAL, _REPAIR),
    "subagent-catalog": (Weight.LOCAL, _TRY_REPAIR),
    "orphan-splice": (Weight.LOCAL, _REPAIR),
    "goal-chain": (Weight.LOCAL, f"Every use of the goal fails from here on. {_TRY_REPAIR}"),
}


class Fault(Struct, frozen=True):
    """One fault, at the event `seq` or at the byte `offset` of the file."""

    code: str
    message: str
    weight: Weight
    fix: str
    seq: int | None = None
    offset: int | None = None

    @property
    def is_error(self) -> bool:
        """Whether it is damage, which no new log may have."""
        return self.weight not in (Weight.WARNING, Weight.STUCK)

    @property
    def fails_turns(self) -> bool:
        return self.weight is Weight.STUCK

    @property
    def fails_check(self) -> bool:
        return self.weight is not Weight.WARNING

    def spoils(self, start: int) -> bool:
        """Whether the events from `start` on cannot be used as they are."""
        # DSH resumes a log with a broken goal, so that break is carried like any other state.
        is_inside = self.weight is Weight.LOCAL and (self.seq or 0) >= start and self.code != "goal-chain"
        return is_inside or self.weight is Weight.FATAL or self.code == "newer-layout"

    def __str__(self) -> str:
        place = f"seq {self.seq}" if self.seq is not None else f"byte {self.offset or 0:,}"
        return f"{place}: {self.message} [{self.code}]"


def newer_fault(what: str, code: str = "newer-dsh", *, seq: int | None = None, offset: int | None = None) -> Fault:
    return fault(code, f"{what} needs a newer DSH than 0.2.1rc2", seq=seq, offset=offset)


def follows_from_unread(code: str) -> bool:
    """Whether the fault may come only from an earlier event that could not be read."""
    others = ("bad-replacement", "inbox-conflict", "stranded-update", "unpaired-call")
    return CODES[code][0] is Weight.LOCAL or code in others


def fault(code: str, message: str, *, seq: int | None = None, offset: int | None = None) -> Fault:
    if len(message) > _LONGEST_MESSAGE:  # it may quote any value of the log
        message = f"{message[: _LONGEST_MESSAGE // 2]}...{message[-_LONGEST_MESSAGE // 2 :]}"
    return Fault(code, well_formed(message), *CODES[code], seq, offset)
