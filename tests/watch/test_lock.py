import pytest

from dshslim.errors import RefusedError
from dshslim.watch.lock import is_running, sole_watcher
from dshslim.watch.state import watch_folder


def test_a_watcher_of_the_first_release_and_ours_keep_each_other_out(tmp_path):
    fcntl = pytest.importorskip("fcntl")
    assert not is_running(tmp_path)
    with sole_watcher(tmp_path):
        theirs = (watch_folder(tmp_path) / "lock").open("ab")
        with pytest.raises(BlockingIOError):
            fcntl.flock(theirs, fcntl.LOCK_EX | fcntl.LOCK_NB)
    with theirs:
        assert not is_running(tmp_path)
        fcntl.flock(theirs, fcntl.LOCK_EX | fcntl.LOCK_NB)
        assert is_running(tmp_path)
        with pytest.raises(RefusedError) as refused, sole_watcher(tmp_path):
            pass
    assert refused.value.code == "already-watching"
