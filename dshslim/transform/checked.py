"""No new log is trusted until it has been read back from the disk."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from dshslim.log.durable import synced
from dshslim.session.index import Index
from dshslim.session.scan import open_log

Write = Callable[[bytes], object]


@contextmanager
def checked_write(stage: Path, fill: Callable[[Write], object], *, fingerprints: bool = False) -> Iterator[Index]:
    """Fill and sync a staged file. The block judges its thorough index, and raises unless it may appear."""
    with synced(stage) as file:
        fill(file.write)
    with open_log(stage, thorough=True, fingerprints=fingerprints) as written:
        yield written
