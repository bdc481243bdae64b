"""The logs that hold a session's history."""

from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec import Struct

from dshslim.errors import DshslimError, LogError
from dshslim.history.events import turns_dropped
from dshslim.home.backups import numbered_folders, shelf_of
from dshslim.home.database import missing_turns
from dshslim.home.files import digest_of
from dshslim.home.locate import Session, live_log
from dshslim.home.manifest import read_manifest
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
    displaced: bool = False  # by a rollback
    precedes_rollback: bool = False


def find_sources(session: Session, report: Report) -> list[Source]:
    """Oldest first. Each backup that is damaged or unreadable is reported; with no readable log at all, it raises."""
    sources: list[Source] = []
    if problem := missing_turns(session.log):
        report(problem)
    for number, folder in numbered_folders(shelf_of(session)) if session.home else ():
        if is_same_file(folder / session.log.name, session.log):
            continue
        label, is_rollback = f"backup {number}", False
        try:
            log, is_rollback = _backed_up_log(label, folder, report)
            sources.append(_source(label, log, displaced=is_rollback))
        except (DshslimError, OSError) as error:
            report(f"{label} is left out: {error}")
        for source in sources if is_rollback else ():
            source.precedes_rollback = True
    try:
        sources.append(_source("the live log" if session.home else "the log", session.log))
    except LogError as error:
        if not sources:
            raise
        report(f"the live log is left out: {error}")
    return list(_without_prefixes(sources))


def _backed_up_log(label: str, folder: Path, report: Report) -> tuple[Path, bool]:
    """The log, and whether a rollback displaced it."""
    try:
        manifest = read_manifest(folder)
    except DshslimError as error:
        if error.code == "newer-backup" or (log := live_log(folder)) is None:
            raise
        report(f"{label} is read unchecked: {error}")
        return log, False
    log = folder / manifest.log
    if log.is_file() and digest_of(log) != manifest.files[manifest.log]:
        report(f"{label} has changed since it was made, so messages may be missing or altered: {log}")
    return log, manifest.swap is not None and manifest.swap.restores is not None


def _source(label: str, path: Path, *, displaced: bool = False) -> Source:
    with LogFile(path) as log:
        return Source(label, path, log.header, log.size, turns_dropped(log), displaced)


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
