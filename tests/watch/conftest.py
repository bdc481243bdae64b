import pytest

from dshslim.watch import watcher


@pytest.fixture
def empty(tmp_path):
    """A home with no sessions."""
    (tmp_path / "empty" / "sessions").mkdir(parents=True)
    return tmp_path / "empty"


@pytest.fixture
def later(monkeypatch):
    """Call it to move the watcher's clock by so many seconds."""

    def move(seconds):
        earlier = watcher.now
        monkeypatch.setattr(watcher, "now", lambda: earlier() + seconds * 1000)

    return move
