"""Delete old backups, after working out which days of conversation exist nowhere else."""

from collections import Counter
from collections.abc import Iterator
from datetime import tzinfo
from pathlib import Path

from msgspec import Struct

from dshslim.errors import DshslimError, LogError, RefusedError
from dshslim.home.backups import Backup, pass_over
from dshslim.home.files import discard_folder
from dshslim.home.ledger import judged_backups, next_undo
from dshslim.home.locate import Session
from dshslim.session.clock import day_of
from dshslim.session.index import Index
from dshslim.session.scan import open_log

# An event keeps its time through every rewrite. The count tells apart those of one millisecond.
Mark = tuple[int, str, int]
_TALK = ("user/message", "assistant/message", "tool/result")


class LostDay(Struct, frozen=True):
    date: str
    turns: int
    messages: int


class Pruning(Struct, frozen=True):
    session: str
    backups: list[int]
    folders: list[Path]
    bytes: int
    lost_days: list[LostDay]  # in no other backup, and not in the live log
    unreadable: list[int]  # backups of which not all dates can be told
    ends_undo: bool  # the latest swap could no longer be rolled back
    survivors: list[Path]


def plan_prune(session: Session, keep: int, zone: tzinfo | None = None) -> Pruning | None:
    """Keep the newest `keep` backups. One whose manifest cannot be read is never deleted. None if nothing would go."""
    backups = judged_backups(session, pass_over)
    doomed = backups[: max(0, len(backups) - keep)]
    if not doomed:
        return None
    lost: set[Mark] = set()
    unreadable = []
    for backup in doomed:
        marks, is_whole = _read_marks(backup.log)
        lost |= marks
        unreadable += [] if is_whole else [backup.number]
    survivors = [log for log in (session.log, *(backup.log for backup in backups[len(doomed) :])) if log.is_file()]
    for log in survivors:
        lost -= _read_marks(log)[0] if lost else set()
    counts = Counter((day_of(time, zone), name == "turn/start") for time, name, _ in lost)
    numbers = [backup.number for backup in doomed]
    return Pruning(
        session=session.id,
        backups=numbers,
        folders=[backup.folder for backup in doomed],
        bytes=sum(map(stored_bytes, doomed)),
        lost_days=[LostDay(day, counts[day, True], counts[day, False]) for day in sorted({day for day, _ in counts})],
        unreadable=unreadable,
        ends_undo=next_undo(backups) in numbers,
        survivors=survivors,
    )


def stored_bytes(backup: Backup) -> int:
    return sum(digest.bytes for digest in backup.manifest.files.values())


def prune(plans: list[Pruning]) -> None:
    """Oldest first. A swap since the plan was made loses nothing: it has made a backup that no plan names."""
    if gone := [log for plan in plans for log in plan.survivors if not log.is_file()]:
        raise RefusedError("log-changed", f"{gone[0]} has gone, so more would be lost than was shown", "Run it again.")
    for done, folder in enumerate(folder for plan in plans for folder in plan.folders):
        try:
            discard_folder(folder)
        except OSError as error:
            hint, changed = "`dshslim backups` lists what is left.", done > 0 or not folder.exists()
            raise DshslimError(
                "file-error", f"cannot delete {folder}: {error.strerror}", hint, changed=changed
            ) from error


def _read_marks(log: Path) -> tuple[set[Mark], bool]:
    try:
        with open_log(log) as index:
            counts = Counter((index.times[seq], index.type_of(seq)) for seq in _conversation(index))
            is_whole = all(flaw.code == "torn-tail" for flaw in index.log.flaws)
    except LogError:
        return set(), False
    return {(time, name, nth) for (time, name), count in counts.items() for nth in range(count)}, is_whole


def _conversation(index: Index) -> Iterator[int]:
    """Turns and messages, without the opening of a cut and without what merely replaces other messages."""
    start = (index.all_turns[0].end or 0) if index.opening else 0
    for name in ("turn/start", *_TALK):
        yield from (seq for seq in index.seqs_of(name, start) if seq not in index.replaced)
