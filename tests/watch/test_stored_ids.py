"""The watcher's state holds ids, and `--status` puts them into today's words."""

from dshslim.errors import Problem
from dshslim.watch import state, wording
from tests.builder import Log
from tests.command import ask

from .support import action, chat, full, news, place


def status(home):
    return ask(home, "watch", "--status")


def test_a_cut_is_stored_as_its_rule(empty, monkeypatch):
    place(empty, full())
    assert action(empty, "moderate")["cut"] == "50% of the window"
    assert "of the window" not in (state.watch_folder(empty) / "state.json").read_text()
    monkeypatch.setitem(wording.KEPT, "window", "窗口的 {figure:.0%}")
    (done,) = status(empty)["actions"]
    assert (done["cut"], done["rule"]["id"]) == ("窗口的 50%", "window")


def test_a_note_is_stored_as_its_code_and_new_words_are_no_news(empty, monkeypatch):
    place(empty, chat(Log(id="full"), 20))
    words = ("--strategy", "gentle", "--critical", "60k")
    assert news(empty, *words)[1:] == ["skipped full little-gain"]
    assert "would gain" not in (state.watch_folder(empty) / "state.json").read_text()
    monkeypatch.setitem(wording.NOTES, "little-gain", Problem("little-gain", "收益太小"))
    assert news(empty, *words) == []
    assert status(empty)["sessions"][0]["note"]["message"] == "收益太小"
