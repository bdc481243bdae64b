"""Install a file that the user made, after making sure that it is this session and loses nothing newer."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from dshslim.check.compare import compare
from dshslim.errors import LogError, RefusedError
from dshslim.home.backups import Backup, pass_over
from dshslim.home.files import convert, copy_verified, digest_of, explained, has_digest, starts_with
from dshslim.home.install import OnStep, describe, install, quietly, staged_log
from dshslim.home.lease import await_release
from dshslim.home.ledger import judged_backups, latest_swap
from dshslim.home.locate import Session
from dshslim.home.manifest import Swap
from dshslim.home.newer import before_late_markers, in_words, missing_from, substantial
from dshslim.log import layout
from dshslim.log.reader import LogFile
from dshslim.rewrite.inherited import own_errors
from dshslim.rewrite.preview import Figures, figures
from dshslim.rewrite.runs import SeqRuns, inverted
from dshslim.session.index import Index
from dshslim.session.scan import Progress, open_log


class SwapPreview(Struct, frozen=True):
    session: str
    before: Figures | None  # None if the live log cannot be read
    after: Figures
    warnings: list[str]


class PreparedSwap(Struct, frozen=True):
    session: Session
    preview: SwapPreview
    stage: Path
    seen: os.stat_result
    record: Swap

    def apply(self, *, reason: str = "swap", wait: bool = False, on_step: OnStep = quietly) -> Backup:
        return install(self.session, self.stage, self.seen, self.record, reason=reason, wait=wait, on_step=on_step)


@contextlib.contextmanager
def open_if_readable(path: Path, progress: Progress | None = None, *, thorough: bool = False) -> Iterator[Index | None]:
    """None for a log too damaged to index. It can still be backed up, replaced and put back."""
    with contextlib.ExitStack() as stack:
        try:
            index = stack.enter_context(open_log(path, thorough=thorough, progress=progress))
        except LogError as error:
            if error.code in ("other-version", "unreadable"):
                raise
            index = None
        yield index


@contextlib.contextmanager
def prepare_swap(
    session: Session,
    file: Path,
    *,
    accept_changes: bool = False,
    discard_newer: bool = False,
    wait: bool = False,
    progress: Progress | None = None,
    on_step: OnStep = quietly,
) -> Iterator[PreparedSwap]:
    """Stage and check a copy of `file`, in the encoding of the live log. Nothing changes until `apply`."""
    session.require_home()
    await_release(session, wait=wait, on_wait=lambda: on_step("wait"))
    with contextlib.ExitStack() as stack:
        with explained(f"stage {file}"):
            seen, stage = session.log.stat(), stack.enter_context(staged_log(session))
            _stage(file, stage, compress=session.compressed)
            with open_log(stage, thorough=True) as new, open_if_readable(session.log, progress, thorough=True) as live:
                _refuse_faults(file, new, live)
                _refuse_stranger(file, new, live, session)
                before = None if live is None else figures(live)
                if (runs := _way_back(session, new, live)) is not None:
                    warnings, record = [], replace(describe(new, None), seq_runs=runs)
                else:
                    live = None if live is None else before_late_markers(live, new)
                    warnings = _losses(file, new, live, accept_changes=accept_changes, discard_newer=discard_newer)
                    record = describe(new, live)
                preview = SwapPreview(session.id, before, figures(new), warnings)
            if record.installed.bytes == seen.st_size and digest_of(session.log) == record.installed:
                raise RefusedError("same-log", f"{file} is the same as the live log", "There is nothing to swap.")
        yield PreparedSwap(session, preview, stage, seen, record)


def _stage(file: Path, stage: Path, *, compress: bool) -> None:
    with LogFile(file) as log:
        if log.compressed == compress:
            copy_verified(file, stage)
            return
    with open_log(file) as index:
        _refuse_faults(file, index, index)  # converting would hide damaged frames
        convert(index, stage, compress=compress)


def _refuse_faults(file: Path, new: Index, live: Index | None) -> None:
    if errors := own_errors(new, live):
        raise RefusedError("check-failed", f"{file} fails its check at {errors[0]}", errors[0].fix)


def _refuse_stranger(file: Path, new: Index, live: Index | None, session: Session) -> None:
    header, hint = new.header, "Give a file that `dshslim rewrite` or `dshslim repair` made from this session's log."
    if header.id != session.id:
        raise RefusedError("other-session", f"{file} is the session {header.id}, not {session.id}", hint)
    # A log that is not where its header says stops DSH from listing any session.
    is_misplaced = layout.project_folder(header.cwd) != session.log.parent.parent.name
    if is_misplaced if live is None else header != live.header:
        raise RefusedError("other-session", f"{file} has this id, but another header than the live log", hint)


def _way_back(session: Session, new: Index, live: Index | None) -> SeqRuns | None:
    """The stored seq map, if `new` is the very log that the latest swap displaced and nothing was said since."""
    latest = latest_swap(judged_backups(session, pass_over))
    if latest is None or live is None or live.faults:
        return None
    backup, swap = latest
    is_displaced = has_digest(new.log.path, backup.digest)
    if is_displaced and starts_with(session.log, swap.stable) and not substantial(live, swap.events):
        return inverted(swap.seq_runs)
    return None


def _losses(file: Path, new: Index, live: Index | None, *, accept_changes: bool, discard_newer: bool) -> list[str]:
    """What the live log has and the file has not. Each kind is refused, unless the user has accepted it."""
    if live is None:
        return ["the live log cannot be read, so the file was not compared with it"]
    if newer := missing_from(new, live):
        what = f"the live log has gained events that {file} lacks ({in_words(live, newer)})"
        if not discard_newer:
            hint = "Make the file again from the live log, or use `dshslim slim`. --discard-newer swaps all the same."
            raise RefusedError("stale-file", what, hint)
        return [f"{what}; they stay in the backup"]
    longer, shorter = (new, live) if len(new.turns) > len(live.turns) else (live, new)
    kinds = [{unknown.type for unknown in index.unknown.values()} for index in (longer, shorter)]
    dropped = frozenset(kinds[0] - kinds[1])
    changes = [
        found.message for found in compare(longer, shorter, ignored_types=dropped, summary_may_go=True).differences
    ]
    if changes and not (accept_changes or _is_repair(new, live)):
        hint = "`dshslim check FILE --against LOG` gives the details. If you meant it, give --accept-changes."
        raise RefusedError("not-a-cut", f"{file} is not just a cut of the live log: {'; '.join(changes)}", hint)
    return changes + [f"the file has no {name} events" for name in sorted(kinds[0] - kinds[1]) if longer is live]


def _is_repair(new: Index, live: Index) -> bool:
    """A repair changes a damaged log on purpose. A cut that merely leaves a warning behind is none."""
    has_fewer_faults = len(new.faults) < sum(found.code != "torn-tail" for found in live.faults)
    return has_fewer_faults and (bool(live.errors) or len(new.turns) == len(live.turns))
