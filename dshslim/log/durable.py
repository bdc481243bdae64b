"""Make a file appear whole, private and synced, or not at all."""

import contextlib
import errno
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def staged(target: Path) -> Iterator[Path]:
    """An empty owner-only file beside `target`, under a name that DSH ignores. It is removed unless published."""
    descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=".dshslim-", suffix=".tmp")
    try:
        os.close(descriptor)
        yield Path(name)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(name)


@contextlib.contextmanager
def synced(path: Path) -> Iterator[BinaryIO]:
    """Open a staged file for writing; its bytes are on the disk when the block ends."""
    with path.open("wb") as file:
        yield file
        file.flush()
        _sync(file.fileno())


def publish(stage: Path, target: Path) -> None:
    os.replace(stage, target)
    sync_folder(target.parent)


def write_whole(target: Path, content: bytes) -> None:
    with staged(target) as stage:
        with synced(stage) as file:
            file.write(content)
        publish(stage, target)


def make_private_folder(folder: Path) -> None:
    """Like `mkdir -p`, except that every new level is owner-only and synced."""
    if not folder.is_dir():
        make_private_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        sync_folder(folder.parent)


def sync_folder(folder: Path) -> None:
    if sys.platform != "win32":  # Windows cannot open a folder to sync it
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            _sync(descriptor)
        except OSError as error:
            if error.errno != errno.EINVAL:  # some file systems cannot sync a folder
                raise
        finally:
            os.close(descriptor)


def _sync(descriptor: int) -> None:
    if sys.platform == "darwin":  # its fsync stops at the drive's cache
        import fcntl

        with contextlib.suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)
