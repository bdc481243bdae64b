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
from dshslim.home.chain import Walk
from dshslim.home.files import convert, copy_verified, digest_of, explained, has_digest, stat_of
from dshslim.home.install import OnStep, describe, install, quietly, staged_log
from dshslim.home.lease import await_release, lease
from dshslim.home.ledger import judged_backups, latest_swap, next_undo
from dshslim.home.locate import Session, list_logs, live_log
from dshslim.home.manifest import Swap, read_manifest
from dshslim.home.newer import in_words, missing_from, substantial, turns_since_start
from dshslim.home.swap import open_if_readable
from dshslim.log.durable import hand_over, make_private_folder, publish, staged
from dshslim.rewrite.graft import cannot_graft
from dshslim.rewrite.inherited import blocking_errors
from dshslim.rewrite.preview import Figures, figures
from dshslim.rewrite.runs import SeqRuns, chained, inverted, unmoved
from dshslim.session.faults import Weight
from dshslim.session.index import Index
from dshslim.session.scan import Progress
from dshslim.shell import join

_LEAVE = "newer events leave the session ({}); they stay in the backups"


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
            backups = _telling_backups(session) if to is None else judged_backups(session, pass_over)
            backup = _choose(session, backups, next_undo(backups) if to is None else to)
            stage = stack.enter_context(staged_log(session) if seen else staged(backup.folder))
            with open_if_readable(session.log, progress) if seen else contextlib.nullcontext() as live:
                staging = _Staging(session, backups, backup, live, stage)
                if seen:
                    staging.restore(discard_newer=discard_newer, is_chosen=to is not None)
                else:
                    _copy(session, backup.log, stage)
                record, preview = staging.sum_up()
            if to is not None and seen and has_digest(session.log, record.installed):
                raise _nothing_to_undo(to, preview)
        yield PreparedRollback(session, preview, stage, seen, record)


def _telling_backups(session: Session) -> list[Backup]:
    """An unreadable manifest is an error only if it may tell of a later swap than the others do."""
    backups = judged_backups(session, pass_over)
    latest = latest_swap(backups)
    for number, folder in numbered_folders(shelf_of(session)):
        if latest is None or number > latest[0].number:
            read_manifest(folder)
    return backups


def _choose(session: Session, backups: list[Backup], number: int | None) -> Backup:
    hint = f"`{join(['dshslim', 'backups', session.id])}` lists its backups, and --to NUMBER restores one."
    if number is None:
        raise RefusedError("nothing-to-undo", f"no swap of {session.id} is left to undo", hint)
    for backup in backups:
        if backup.number == number:
            _refuse_damaged(backup)
            _refuse_other_place(session, backup)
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


def _nothing_to_undo(to: int, preview: RollbackPreview) -> RefusedError:
    if preview.exact:
        return RefusedError("same-log", f"the live log is the same as backup {to}", "There is nothing to undo.")
    hint = "To leave out what came after it, give --discard-newer; the displaced log is kept as a new backup."
    return RefusedError("cannot-graft", f"the live log already is backup {to} with all that came after it", hint)


def _copy(session: Session, log: Path, stage: Path) -> None:
    with open_if_readable(log) if log.suffix != session.log.suffix else contextlib.nullcontext() as index:
        if index is None or index.log.compressed == session.compressed:
            copy_verified(log, stage)
        elif errors := blocking_errors(index):
            raise RefusedError("check-failed", f"{log} is damaged: {errors[0]}", errors[0].fix)
        else:  # the home has changed its encoding since
            convert(index, stage, compress=session.compressed)


class _Staging:
    """Writes the log that a rollback installs, and says what it is."""

    def __init__(
        self, session: Session, backups: list[Backup], backup: Backup, live: Index | None, stage: Path
    ) -> None:
        self._session, self._backups, self._backup, self._live, self._stage = session, backups, backup, live, stage
        self._warnings: list[str] = []
        self._to_live: SeqRuns | None = None
        self._to_backup: SeqRuns | None = None  # None if the backup is put back as it is
        self._turns_grafted = 0

    def restore(self, *, discard_newer: bool, is_chosen: bool) -> None:
        session, backup, live = self._session, self._backup, self._live
        swap = backup.manifest.swap
        try:
            if live is None:
                raise cannot_graft("the live log cannot be read")
            return self._walk(live, discard_newer=discard_newer, is_chosen=is_chosen)
        except RefusedError as error:
            # Without a way from the live log to the backup, only the two logs can tell whether anything would go.
            leaving = None if live is None else _leaving(self._backup, live)
            is_sound = live is not None and all(found.weight is not Weight.FATAL for found in live.faults)
            is_known = has_digest(session.log, backup.digest) or (swap and has_digest(session.log, swap.installed))
            is_harmless = is_known or (is_chosen and is_sound and not leaving)
            if not (discard_newer or (is_harmless and error.code == "cannot-graft")):
                raise
            self._warnings += [_LEAVE.format(leaving)] if leaving else []
        return _copy(session, self._backup.log, self._stage)

    def _walk(self, live: Index, *, discard_newer: bool, is_chosen: bool) -> None:
        backup = self._backup
        if backup.manifest.session_created not in (None, live.header.created_at):
            raise cannot_graft(f"backup {backup.number} is of an earlier session that had the same id")
        with contextlib.closing(Walk(self._session, live, self._backups, backup)) as walk:
            walk.run()
            if not walk.newer or discard_newer:
                self._to_live = chained(inverted(walk.to_base), walk.to_live)
                self._warnings += [_LEAVE.format(in_words(walk.log, walk.newer))] if walk.newer else []
                return _copy(self._session, backup.log, self._stage)
            earlier = backup.manifest.previous_swap
            is_idle = walk.log is live and walk.is_mended
            if is_chosen or not is_idle or all(one.number != earlier for one in self._backups):
                if walk.only_adds and (prompt := _lost_prompt(live, walk.log)):
                    raise cannot_graft(f"the prompt at seq {prompt:,} of the live log would be left out")
                self._to_live, self._to_backup = walk.to_live, walk.to_base
                self._turns_grafted = sum(turn.start >= walk.newer[0] for turn in walk.log.turns)
                self._warnings += walk.warnings
                if walk.is_mended and not walk.warnings:
                    self._warnings.append(f"backup {backup.number} is damaged, so its mended form is restored")
                return _copy(self._session, walk.log.log.path, self._stage)
        # Undoing this repair alone would change nothing.
        self._warnings.append(f"the repair of backup {backup.number} stays, since newer turns cannot follow damage")
        self._backup = _choose(self._session, self._backups, earlier)
        return self._walk(live, discard_newer=False, is_chosen=False)

    def sum_up(self) -> tuple[Swap, RollbackPreview]:
        backup, live, warnings = self._backup, self._live, self._warnings
        with open_if_readable(self._stage) as new:
            if new is None:
                record, after = Swap(backup.digest, backup.digest, events=0, promise=None), None
            elif self._to_live is None:
                record, after = describe(new, live), figures(new)
            else:
                record, after = replace(describe(new, None), seq_runs=self._to_live), figures(new)
            if new is None or blocking_errors(new):
                warnings.append("the backup is of a damaged log, and is put back as it was")
        manifest = backup.manifest
        record = replace(
            record,
            restores=backup.number,
            restored_runs=unmoved(record.events) if self._to_backup is None else self._to_backup,
            discards=self._to_backup is None,
            next_undo=manifest.previous_swap,
        )
        return record, RollbackPreview(
            session=self._session.id,
            backup=backup.number,
            backup_created=manifest.created,
            backup_reason=manifest.reason,
            before=None if live is None else figures(live),
            after=after,
            exact=record.installed == backup.digest,
            turns_grafted=self._turns_grafted,
            warnings=warnings,
        )


def _leaving(backup: Backup, live: Index) -> str | None:
    with open_if_readable(backup.log) as restored:
        if restored is None:
            return in_words(live, newer) if (newer := substantial(live, 0)) else None
        newer = missing_from(restored, live)
        # Newer turns may have been cut from the live log already.
        cut_since = turns_since_start(live) - turns_since_start(restored)
        return in_words(live, newer, at_least=cut_since) if newer else None


def _lost_prompt(live: Index, log: Index) -> int | None:
    """A check that does not rest on the seq maps, for the prompts of the live log's turns."""
    held = {log.times[seq] for seq, source in log.sources.items() if source == "user"}
    prompts = (seq for seq, source in live.sources.items() if source == "user")
    return next((seq for seq in prompts if live.times[seq] not in held), None)
