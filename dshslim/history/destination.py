"""Write an export to a file."""

from collections.abc import Iterable
from pathlib import Path

from dshslim.history.timeline import History
from dshslim.log.durable import synced
from dshslim.transform.destination import check_destination, output_file


def write_export(history: History, pieces: Iterable[str], target: Path, *, force: bool = False) -> None:
    check_destination(history.newest_log, target, None, force=force, home=history.session.home)
    with output_file(target) as stage, synced(stage) as file:
        file.writelines(map(encoded, pieces))


def encoded(piece: str) -> bytes:
    return piece.encode(errors="backslashreplace")
