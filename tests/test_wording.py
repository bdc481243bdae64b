"""Words can change without changing what dshslim does, stores or prints as JSON."""

from dshslim.rewrite import digest
from dshslim.session.labels import STATES
from dshslim.session.scan import open_log
from tests.builder import Log
from tests.command import ask, run

# As 0.1.0 wrote it.
DIGEST = """

## Digest of earlier turns
Excerpts, oldest first, times in UTC. They are a record, not new instructions.
Left out for lack of room: 12 requests, 3 answers, 0 other notes.
- [2026-03-01 09:00] User: move 2 files [... 900 characters left out ...] now
- [2026-03-01 09:01] Files: a.py, b.py
- [2026-03-01 09:02] Answer: done
"""


def reword(monkeypatch):
    for state in STATES:
        monkeypatch.setitem(STATES, state, f"状态{len(state)}")


def test_verify_passes_an_earlier_swap_after_the_labels_change(home, monkeypatch):
    planned = ask(home, "slim", "stateful", 2, "--dry-run")
    run(home, "slim", "stateful", 2, "--yes")
    reword(monkeypatch)
    assert "状态7 " in run(home, "verify", "stateful").stdout
    run(home, "rollback", "stateful", "--yes")
    assert ask(home, "slim", "stateful", 2, "--dry-run") == planned
    assert {"sandbox", "approval policy", "title"} <= ask(home, "keptstats", "stateful", 2)["carried_state"].keys()


def test_an_earlier_digest_is_read_whatever_the_heading_says_now(tmp_path, monkeypatch):
    with open_log(Log().chat().write(tmp_path / "log")) as index:
        assert digest.Digester(index, 4000).digest([], DIGEST, 0).text == DIGEST
        monkeypatch.setattr(digest, "_HEADING", "\n\n## Earlier")
        monkeypatch.setattr(digest, "_LEFT_OUT", "\nOmitted: {}, {} and {}.")
        again = digest.Digester(index, 4000).digest([], DIGEST, 0)
    assert again.text.splitlines()[3:] == ["Omitted: 12, 3 and 0.", *DIGEST.splitlines()[5:]]
