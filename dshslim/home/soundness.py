"""Whether a stored log can be counted on."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from dshslim.errors import LogError
from dshslim.home.backups import Backup
from dshslim.home.files import has_hash
from dshslim.session.index import Index
from dshslim.session.scan import Progress, open_log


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


def is_intact(backup: Backup) -> bool:
    """Whether its log is as it was when backed up, which may have been damaged already."""
    try:
        return has_hash(backup.log, backup.digest)
    except OSError:
        return False


def is_whole(index: Index) -> bool:
    """Whether no event was lost to damage. A torn tail loses nothing that DSH had finished writing."""
    has_every_seq = len(index) == index.log.rows and not index.row_shifts
    has_bad_rows = any(found.code in ("bad-row", "not-utf8") for found in index.faults)
    return has_every_seq and not has_bad_rows and all(flaw.code == "torn-tail" for flaw in index.log.flaws)
