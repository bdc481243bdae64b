"""One watcher per home. The system lets go of the lock when its holder dies, so none is ever stale."""

import contextlib
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from dshslim.errors import RefusedError
from dshslim.home.files import clear_leftovers
from dshslim.home.owner import make_shared_folder, usual_owner
from dshslim.log.durable import hand_over
from dshslim.watch.state import watch_folder

_TRIES = 10  # `--status` holds the lock for an instant


@contextlib.contextmanager
def sole_watcher(home: Path) -> Iterator[None]:
    path, owner = _lock_path(home), usual_owner(home)
    make_shared_folder(home, path.parent, owner)
    with open(path, "ab", opener=_open_private) as file:
        hand_over(path, owner)
        if not _take_patiently(file.fileno()):
            hint = "`dshslim watch --status` shows it; `--dry-run` works beside it."
            raise RefusedError("already-watching", f"another watcher is running on {home}", hint)
        clear_leftovers(path.parent)
        yield


def is_running(home: Path) -> bool:
    try:
        with _lock_path(home).open("rb") as file:
            return not _take_patiently(file.fileno())
    except FileNotFoundError:
        return False


def _lock_path(home: Path) -> Path:
    return watch_folder(home) / "lock"


def _take_patiently(descriptor: int) -> bool:
    for _ in range(_TRIES):
        with contextlib.suppress(_TAKEN):
            _take(descriptor)
            return True
        time.sleep(0.02)
    return False


if sys.platform == "win32":
    import msvcrt

    _TAKEN = OSError  # its errno differs between C runtimes

    def _open_private(path: str, flags: int) -> int:
        return os.open(path, flags)  # it has its folder's ACL

    def _take(descriptor: int) -> None:
        os.lseek(descriptor, 0, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

else:
    import fcntl

    _TAKEN = BlockingIOError

    def _open_private(path: str, flags: int) -> int:
        return os.open(path, flags | os.O_NOFOLLOW, 0o600)

    def _take(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
