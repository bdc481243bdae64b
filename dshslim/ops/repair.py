"""Repair a live log in place, through the usual backup and swap."""

import contextlib
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from dshslim.errors import LogError
from dshslim.home.backups import pass_over
from dshslim.home.files import explained
from dshslim.home.install import OnStep, describe, quietly, staged_log
from dshslim.home.lease import await_release
from dshslim.home.ledger import judged_backups
from dshslim.home.locate import Session
from dshslim.log.durable import staged
from dshslim.ops.slim import Swapped, require_dsh_resumes, verify_swapped
from dshslim.ops.swap import PreparedSwap, SwapPreview
from dshslim.repair.report import Change, RepairReport
from dshslim.restore.recover import Recovery
from dshslim.rewrite.preview import figures
from dshslim.session.index import Index
from dshslim.session.scan import Progress, open_log

_HEADER_FAULTS = ("no-header", "bad-header", "not-a-log", "not-utf8")


class PreparedRepair(Struct, frozen=True):
    report: RepairReport
    swap: PreparedSwap

    def apply(self, *, wait: bool = False, dsh: list[str] | None = None, on_step: OnStep = quietly) -> Swapped:
        trial = require_dsh_resumes(self.swap.stage, dsh, on_step) if dsh else None
        backup = self.swap.apply(reason="repair", wait=wait, on_step=on_step)
        return Swapped(backup.number, backup.folder, verify_swapped(self.swap.session, on_step), trial)


@contextlib.contextmanager
def prepare_repair(
    session: Session,
    *,
    salvage: bool = False,
    recall: str | None = None,
    dry_run: bool = False,
    wait: bool = False,
    progress: Progress | None = None,
    on_step: OnStep = quietly,
) -> Iterator[PreparedRepair]:
    """Stage and check the repaired log. Nothing changes until `apply`. `recall` is as for a slim."""
    session.require_home()
    if not dry_run:
        await_release(session, wait=wait, on_wait=lambda: on_step("wait"))
    with contextlib.ExitStack() as stack:
        with explained(f"repair {session.id}"):
            on_step("analyze")
            seen, stage = session.log.stat(), stack.enter_context(staged_log(session))
            recovery = Recovery(session, judged_backups(session, pass_over), recall)
            with _open_damaged(recovery, progress) as (live, changes):
                on_step("rewrite")
                report, runs = recovery.write_repaired(live, stage, salvage=salvage)
                report = replace(report, changes=[*changes, *report.changes])
                with open_log(stage) as new:
                    record = replace(describe(new, None), seq_runs=runs, repairs=True)
                    preview = SwapPreview(session.id, figures(live), figures(new), [])
        yield PreparedRepair(report, PreparedSwap(session, preview, stage, seen, record))


@contextlib.contextmanager
def _open_damaged(recovery: Recovery, progress: Progress | None) -> Iterator[tuple[Index, list[Change]]]:
    """The live log, or a copy of it with the header that it has lost."""
    log, changes = recovery.session.log, []
    with contextlib.ExitStack() as stack:
        try:
            live = stack.enter_context(open_log(log, thorough=True, progress=progress))
        except LogError as error:
            if error.code not in _HEADER_FAULTS:
                raise
            headed = stack.enter_context(staged(log))
            if (number := recovery.write_headed(headed)) is None:
                raise
            changes.append(Change("from-backup", f"took the header from backup {number}", offset=0))
            live = stack.enter_context(open_log(headed, thorough=True, progress=progress))
        yield live, changes
