"""Write an export to a file, but never over a log or among DSH's own files."""

from collections.abc import Iterable
from pathlib import Path

from dshslim.errors import RefusedError
from dshslim.history.timeline import History
from dshslim.log import layout
from dshslim.log.durable import publish, staged, synced
from dshslim.log.frames import MAGIC
from dshslim.rewrite.destination import check_destination

_MANAGED = ("sessions", "storages", "attachments", "profiles", "dshslim")
_ELSEWHERE = "Name a file elsewhere, such as history.md in your documents."


def write_export(history: History, pieces: Iterable[str], target: Path, *, force: bool = False) -> None:
    _check(history, target, force)
    try:
        with staged(target) as stage:
            with synced(stage) as file:
                file.writelines(map(encoded, pieces))
            publish(stage, target)
    except OSError as error:
        raise RefusedError(
            "cannot-write", f"cannot write {target}: {error.strerror}", "Check the space and the rights there."
        ) from error


def encoded(piece: str) -> bytes:
    return piece.encode(errors="backslashreplace")


def _check(history: History, target: Path, force: bool) -> None:
    if _is_log(target):
        raise RefusedError("out-is-log", f"{target} is a session log or another zstd file", _ELSEWHERE)
    if layout.generation(target.name.lower()) is not None:
        raise RefusedError("would-disturb-dsh", f"DSH would take a file named {target.name} for a log", _ELSEWHERE)
    home = history.session.home
    managed = {(home / name).resolve() for name in _MANAGED} if home else set()
    for place in (target.parent.resolve() / target.name, target.resolve()):
        if any(folder in managed or _is_managed_elsewhere(folder) for folder in place.parents):
            raise RefusedError("would-disturb-dsh", f"{target} is among the files of DSH or dshslim", _ELSEWHERE)
    check_destination(history.newest_log, target, history.header, force=force)


def _is_managed_elsewhere(folder: Path) -> bool:
    """A folder of another home, which is known by its projects."""
    return folder.name in _MANAGED and any(folder.parent.glob("sessions/--*--"))


def _is_log(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(64)
    return start.startswith(MAGIC) or b'"type":"session"' in start.replace(b" ", b"")
