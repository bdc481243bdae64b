"""Put a backup back, with whatever was said since the swap grafted onto its end."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from dshslim.errors import RefusedError
from dshslim.home import cache
from dshslim.home.backups import Backup, numbered_folders, pass_over, shelf_of
from dshslim.home.files import convert, copy_verified, digest_of, explained, has_digest, starts_with, stat_of
from dshslim.home.install import OnStep, describe, install, quietly, staged_log
from dshslim.home.lease import await_release, lease
from dshslim.home.ledger import judged_backups, latest_swap, next_undo
from dshslim.home.locate import Session, list_logs, live_log
from dshslim.home.manifest import Swap, read_manifest
from dshslim.home.newer import in_words, missing_from, substantial
from dshslim.home.swap import open_if_readable
from dshslim.log.durable import hand_over, make_private_folder, publish, staged
from dshslim.rewrite.graft import cannot_graft, is_upload_marker, write_grafted
from dshslim.rewrite.inherited import blocking_errors
from dshslim.rewrite.preview import Figures, figures
from dshslim.rewrite.runs import as_runs, inverted
from dshslim.session.faults import Weight
from dshslim.session.index import Index
from dshslim.session.scan import Progress, open_log
from dshslim.shell import join


class RollbackPreview(Struct, frozen=True):
    session: str
    backup: int
    backup_created: int
    backup_reason: str
    before: Figures | None  # None for a log that is missing or cannot be read
    after: Figures | None
    exact: bool  # the backup, byte for byte
    turns_grafted: int
    warnings: list[str]


class PreparedRollback(Struct, frozen=True):
    session: Session
    preview: RollbackPreview
    stage: Path
    seen: os.stat_result | None
    record: Swap

    def apply(self, *, wait: bool = False, on_step: OnStep = quietly) -> Backup | None:
        """Returns the backup of the displaced log, if there was one."""
        session = self.session
        if self.seen:
            return install(session, self.stage, self.seen, self.record, reason="rollback", wait=wait, on_step=on_step)
        owner = session.require_home().stat()
        with explained(f"restore {session.id}"):
            make_private_folder(session.log.parent, owner=owner)
            hand_over(self.stage, owner)
            with lease(session, wait=wait):
                if live_log(session.log.parent):
                    raise RefusedError("log-changed", f"{session.id} has a log again", "Run it again.")
                cache.evict(session)
                publish(self.stage, session.log)
        return None


def last_swapped(home: Path) -> Session:
    """The session with the latest swap that has not been undone."""
    sessions = [stored.session for stored in list_logs(home)]
    swaps: list[tuple[tuple[int, int], Session]] = []
    for session in sessions:
        backups = _telling_backups(session)
        number = next_undo(backups)
        # Only version 1 manifests, which are older than all others, have no order but the clock's.
        swaps += [((one.manifest.order, one.manifest.created), session) for one in backups if one.number == number]
    if not swaps:
        raise RefusedError("nothing-to-undo", f"no swap in {home} is left to undo", "`dshslim backups` lists backups.")
    return max(swaps, key=lambda swap: swap[0])[1]


@contextlib.contextmanager
def prepare_rollback(
    session: Session,
    *,
    to: int | None = None,
    discard_newer: bool = False,
    wait: bool = False,
    progress: Progress | None = None,
    on_step: OnStep = quietly,
) -> Iterator[PreparedRollback]:
    """Stage the backup numbered `to`, or the one from the latest swap not yet undone. Nothing changes until `apply`."""
    session.require_home()
    with contextlib.ExitStack() as stack:
        with explained(f"stage the backup of {session.id}"):
            await_release(session, wait=wait, on_wait=lambda: on_step("wait"))
            seen = stat_of(session.log)
            backup = _choose(session, to)
            _refuse_damaged(backup)
            _refuse_other_place(session, backup)
            stage = stack.enter_context(staged_log(session) if seen else staged(backup.folder))
            with open_if_readable(session.log, progress) if seen else contextlib.nullcontext() as live:
                grafted = None
                if seen and not discard_newer:
                    grafted = _graft_newer(session, backup, live, stage, is_chosen=to is not None)
                if grafted is None:
                    _copy_backup(session, backup, stage)
                record, preview = _sum_up(session, backup, live, stage, grafted)
            if (
                to is not None
                and seen
                and record.installed.bytes == seen.st_size
                and starts_with(session.log, record.installed)
            ):
                raise RefusedError("same-log", f"the live log is the same as backup {to}", "There is nothing to undo.")
        yield PreparedRollback(session, preview, stage, seen, record)


def _telling_backups(session: Session) -> list[Backup]:
    """An unreadable manifest is an error only if it may tell of a later swap than the others do."""
    backups = judged_backups(session, pass_over)
    latest = latest_swap(backups)
    for number, folder in numbered_folders(shelf_of(session)):
        if latest is None or number > latest[0].number:
            read_manifest(folder)
    return backups


def _choose(session: Session, to: int | None) -> Backup:
    backups = _telling_backups(session) if to is None else judged_backups(session, pass_over)
    number = next_undo(backups) if to is None else to
    hint = f"`{join(['dshslim', 'backups', session.id])}` lists its backups, and --to NUMBER restores one."
    if number is None:
        raise RefusedError("nothing-to-undo", f"no swap of {session.id} is left to undo", hint)
    for backup in backups:
        if backup.number == number:
            return backup
    if folder := dict(numbered_folders(shelf_of(session))).get(number):
        read_manifest(folder)  # says what is wrong with it
    raise RefusedError("no-backup", f"{session.id} has no backup {number}, or it was pruned", hint)


def _refuse_damaged(backup: Backup) -> None:
    if not backup.log.is_file() or digest_of(backup.log) != backup.digest:
        hint = "Restore another with --to, or see what `dshslim repair` can save from it."
        raise RefusedError("bad-backup", f"{backup.log} is missing or no longer has its recorded SHA-256", hint)


def _refuse_other_place(session: Session, backup: Backup) -> None:
    """An id can be used again in another workspace. A log outside its own project stops DSH from listing any."""
    if backup.manifest.project != session.log.parent.parent.name:
        what = f"backup {backup.number} is of a session with this id in another workspace ({backup.manifest.project})"
        raise RefusedError("other-session", what, f"`{join(['dshslim', 'export', backup.log])}` reads it.")


def _copy_backup(session: Session, backup: Backup, stage: Path) -> None:
    if backup.log.suffix == session.log.suffix:
        copy_verified(backup.log, stage)
        return
    with open_log(backup.log) as index:  # the home has changed its encoding since
        if errors := blocking_errors(index):
            raise RefusedError("check-failed", f"{backup.log} is damaged: {errors[0]}", errors[0].fix)
        convert(index, stage, compress=session.compressed)


def _graft_newer(session: Session, backup: Backup, live: Index | None, stage: Path, *, is_chosen: bool) -> int | None:
    """Stage the backup with all that came after it, and count those turns. None if nothing came after it."""
    swap = backup.manifest.swap
    if swap and starts_with(session.log, swap.stable):
        if has_digest(session.log, swap.installed):
            return None
        if live is None:
            raise cannot_graft("the live log cannot be read")
        is_all_read = all(found.weight is not Weight.FATAL for found in live.faults)
        if is_all_read and not substantial(live, swap.events):
            return None
        with open_log(backup.log) as restored:
            return write_grafted(restored, live, swap.seq_runs, swap.events, stage, compress=session.compressed)
    if has_digest(session.log, backup.digest):
        return None
    if live is None:
        raise cannot_graft("the live log cannot be read")
    if not is_chosen:
        raise cannot_graft("the live log does not start with what that swap installed; something else replaced it")
    with open_log(backup.log) as restored:
        if newer := missing_from(restored, live):
            why = f"the live log has newer ones ({in_words(live, newer)}), and did not come straight from that backup"
            raise cannot_graft(why, "`dshslim rollback` without --to undoes one swap at a time and keeps them. ")
    if any(found.weight is Weight.FATAL for found in live.faults):
        raise cannot_graft("the live log is damaged, and may hold newer turns")
    return None


def _sum_up(
    session: Session, backup: Backup, live: Index | None, stage: Path, grafted: int | None
) -> tuple[Swap, RollbackPreview]:
    manifest, warnings = backup.manifest, []
    with open_if_readable(stage) as new:
        if new is None:
            record, after = Swap(backup.digest, backup.digest, events=0, promise=None), None
        else:
            record, after = _describe(session, backup, live, new, is_grafted=grafted is not None), figures(new)
        if new is None or blocking_errors(new):
            warnings.append("the backup is of a damaged log, and is put back as it was")
        if new is not None and live is not None and grafted is None and (newer := missing_from(new, live)):
            warnings.append(f"newer events leave the session ({in_words(live, newer)}); they stay in a new backup")
    before, exact = None if live is None else figures(live), record.installed == backup.digest
    return replace(record, restores=backup.number, next_undo=manifest.previous_swap), RollbackPreview(
        session.id, backup.number, manifest.created, manifest.reason, before, after, exact, grafted or 0, warnings
    )


def _describe(session: Session, backup: Backup, live: Index | None, new: Index, *, is_grafted: bool) -> Swap:
    """Undoing a swap walks its seq map backwards. Grafted events keep their order at the end of the log."""
    swap = backup.manifest.swap
    if live is None or swap is None or not starts_with(session.log, swap.stable):
        return describe(new, live)
    runs = inverted(swap.seq_runs)
    if is_grafted:
        moved = [seq for seq in range(swap.events, len(live)) if not is_upload_marker(live.type_of(seq))]
        runs += as_runs(enumerate(moved, len(new) - len(moved)))
    return replace(describe(new, None), seq_runs=runs)
