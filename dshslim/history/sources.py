"""The logs that hold a session's history."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from dshslim.errors import DshslimError, LogError
from dshslim.history.events import MessageReader, TurnStart, turns_dropped
from dshslim.home.backups import numbered_folders, shelf_of
from dshslim.home.database import missing_turns
from dshslim.home.files import hash_of
from dshslim.home.locate import Session, live_log
from dshslim.home.manifest import Swap, read_manifest
from dshslim.home.room import is_same_file
from dshslim.log.header import Header
from dshslim.log.reader import LogFile

Report = Callable[[str], None]

_COMPARED_BYTES = 1 << 18


class Source(Struct):
    label: str
    path: Path
    header: Header
    size: int
    dropped: int | None  # turns that earlier cuts took from it
    swap: Swap | None = None  # that replaced it
    has_lost_start: bool = False  # then `dropped` is taken from the other logs
    precedes_rollback: bool = False

    @property
    def displaced(self) -> bool:
        return _is_rollback(self.swap)


def find_sources(session: Session, report: Report) -> list[Source]:
    """Oldest first. Each backup that is damaged or unreadable is reported; with no readable log at all, it raises."""
    sources: list[Source] = []
    if problem := missing_turns(session.log):
        report(problem)
    for number, folder in numbered_folders(shelf_of(session)) if session.home else ():
        if is_same_file(folder / session.log.name, session.log):
            continue
        label, swap = f"backup {number}", None
        try:
            log, swap = _backed_up_log(label, folder, report)
            sources.append(_source(label, log, swap))
        except (DshslimError, OSError) as error:
            report(f"{label} is left out: {error}")
        for source in sources if _is_rollback(swap) else ():
            source.precedes_rollback = True
    try:
        sources.append(_source("the live log" if session.home else "the log", session.log))
    except LogError as error:
        if not sources:
            raise
        report(f"the live log is left out: {error}")
    for position, source in enumerate(sources):
        if source.has_lost_start:
            source.dropped = _dropped_by_neighbours(sources, position)
    return list(_without_prefixes(sources))


def _is_rollback(swap: Swap | None) -> bool:
    return swap is not None and swap.restores is not None


def _dropped_by_neighbours(sources: list[Source], position: int) -> int | None:
    """Without its opening record, a cut log's turns would pass for the session's first ones."""
    source, later = sources[position], next(iter(sources[position + 1 :]), None)
    if later and later.dropped is not None and (source.swap is None or source.swap.repairs):
        return later.dropped
    if not position:
        return None
    earlier = sources[position - 1]
    if earlier.swap is None or earlier.swap.promise is None or earlier.swap.repairs:
        return earlier.dropped
    with suppress(LogError), LogFile(earlier.path) as log:
        starts = (item.turn for item in MessageReader(log, earlier.dropped) if isinstance(item, TurnStart))
        return max(max(starts, default=earlier.dropped or 0) - earlier.swap.promise.turns, 0) or None
    return None


def _backed_up_log(label: str, folder: Path, report: Report) -> tuple[Path, Swap | None]:
    try:
        manifest = read_manifest(folder)
    except DshslimError as error:
        if error.code == "newer-backup" or (log := live_log(folder)) is None:
            raise
        report(f"{label} is read unchecked: {error}")
        return log, None
    log = folder / manifest.log
    if log.is_file() and hash_of(log) != manifest.files[manifest.log]:
        report(f"{label} has changed since it was made, so messages may be missing or altered: {log}")
    return log, manifest.swap


def _source(label: str, path: Path, swap: Swap | None = None) -> Source:
    with LogFile(path) as log:
        dropped = turns_dropped(log)
        is_lost = any(flaw.row == 0 and flaw.code in ("damaged-frame", "stray-bytes") for flaw in log.flaws)
        return Source(label, path, log.header, log.size, dropped, swap, has_lost_start=dropped is None and is_lost)


def _without_prefixes(sources: list[Source]) -> Iterator[Source]:
    """DSH only appends, so most plain backups are the start of a later log. Comparing is far cheaper than reading."""
    for position, source in enumerate(sources):
        if not any(_starts(later, source) for later in sources[position + 1 :]):
            yield source


def _starts(log: Source, start: Source) -> bool:
    if log.dropped != start.dropped or log.size < start.size:
        return False
    with log.path.open("rb") as whole, start.path.open("rb") as part:
        while piece := part.read(_COMPARED_BYTES):
            if piece != whole.read(len(piece)):
                return False
    return True
