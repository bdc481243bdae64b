"""Root works in a home whose top folder is root's, on a user's sessions."""

import contextlib
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from tests.command import run

from .support import log_of

pytestmark = pytest.mark.skipif(sys.platform == "win32" or os.geteuid() != 0, reason="only root can give files away")
USER = (1234, 5678)


@pytest.fixture
def shared(home):
    with tempfile.TemporaryDirectory() as folder:  # pytest's own folders are closed to other users
        os.chmod(folder, 0o755)
        shared = Path(shutil.copytree(home, Path(folder) / "home"))
        shared.chmod(0o755)
        for path in shared.rglob("*"):
            os.chown(path, *USER)
        yield shared


@contextlib.contextmanager
def as_user():
    os.setegid(USER[1])
    os.seteuid(USER[0])
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)


def strangers(home: Path) -> list[Path]:
    return [path for path in home.rglob("*") if (path.stat().st_uid, path.stat().st_gid) != USER]


@pytest.mark.parametrize("was_there", [False, True])
def test_the_log_s_owner_can_search_and_roll_back(shared, was_there):
    if was_there:  # as an earlier release left it
        for folder in ("dshslim", "dshslim/backups"):
            (shared / folder).mkdir(0o700)
        (shared / "dshslim" / "session.lock").touch(0o600)
    original = log_of(shared, "never-compacted").read_bytes()
    whole = run(shared, "export", "never-compacted").stdout
    run(shared, "slim", "never-compacted", 10, "--externalize", "2k", "--yes")
    run(shared, "rollback", "--dry-run")  # imports what the user may have no right to read
    assert strangers(shared) == []
    with as_user():
        exported = run(shared, "export", "never-compacted")
        run(shared, "rollback", "--yes")
    assert (exported.stdout, exported.stderr) == (whole, "")
    assert log_of(shared, "never-compacted").read_bytes() == original


def test_the_watcher_s_files_and_a_restored_session_are_the_user_s(shared):
    run(shared, "watch", "--once")
    assert strangers(shared) == []
    run(shared, "backup", "retries")
    shutil.rmtree(log_of(shared, "retries").parent)
    run(shared, "rollback", "retries", "--to", 1, "--yes")
    assert log_of(shared, "retries").exists()
    assert strangers(shared) == []
