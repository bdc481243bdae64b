"""The command to run next."""

import contextlib
from pathlib import Path

from msgspec import Struct

from dshslim import shell
from dshslim.analyze.cuts import Cut, Cuts
from dshslim.errors import RefusedError
from dshslim.rewrite.choose import make_plan
from dshslim.rewrite.options import DEFAULT_SLIM_WORDS, Keep, Options, is_worth_a_backup
from dshslim.session.index import Index
from dshslim.session.state import context_window

# DSH compacts by itself at this share of the window, so a fuller context means that it could not.
_CROWDED_SHARE = 0.8
_ROOMY_SHARES = (0.4, 0.7)


class Subject(Struct, frozen=True):
    """How a command names the log. `session` is SESSION and any `--home`; it is empty for a log outside a home."""

    log: Path
    compressed: bool
    session: tuple[str, ...] = ()

    def cut_command(self, keep: Keep | None) -> str:
        """None stands for the default slim."""
        if self.session:
            return shell.join(
                ["dshslim", "slim", self.session[0], *([] if keep is None else [keep]), *self.session[1:]]
            )
        out = "slimmed.jsonl.zstd" if self.compressed else "slimmed.jsonl"
        return shell.join(["dshslim", "rewrite", self.log, out, *(DEFAULT_SLIM_WORDS if keep is None else [keep])])

    def check_command(self) -> str:
        return shell.join(["dshslim", "check", self.log])


class Advice(Struct, frozen=True):
    reason: str
    command: str | None = None
    cut: Cut | None = None


def advise(cuts: Cuts, subject: Subject) -> Advice:
    """Turns that the model still sees are given up only when the context is nearly full."""
    index, visible = cuts.index, cuts.default_slim()
    if visible.refused:
        reason = f"A cut would be refused: {visible.refused.message}. {visible.refused.hint}"
        return Advice(reason, subject.check_command())
    window = context_window(index)
    if window and index.context_tokens > _CROWDED_SHARE * window:
        full = f"The context fills {index.context_tokens / window:.0%} of the model's window."
        turns, share = _fitting_turns(index)
        cut = cuts.cut(turns)
        if cut.after and cut.after.tokens < index.context_tokens:
            how = (
                f"This keeps the turns that fit in {share:.0%} of it."
                if cut.turns_kept
                else f"Not even the last turn fits in {share:.0%} of it, so this keeps only a checkpoint; "
                "--externalize 16k may save that turn."
            )
            return Advice(f"{full} {how}", subject.cut_command(cut.keep), cut)
    if visible.after and is_worth_a_backup(index.log.size, visible.after.bytes):
        reason = "This takes only what the model does not see: replay streams, and whatever a compaction hid."
        return Advice(reason, subject.cut_command(None), visible)
    return Advice("No cut is needed: none would gain much without changing what the model sees.")


def _fitting_turns(index: Index) -> tuple[int, float]:
    """The first share of the window that holds a turn, and how many it holds."""
    for share in _ROOMY_SHARES:
        with contextlib.suppress(RefusedError):
            return make_plan(index, Options(max_window_share=share)).turns_kept, share
    return 0, _ROOMY_SHARES[-1]
