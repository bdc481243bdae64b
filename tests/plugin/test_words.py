"""The chat speaks the language of whoever installed the plugin. The model and the stored status get English."""

import re

import pytest

from dshslim.plugin.install import shipped_files
from dshslim.plugin.words import CHAT_WORDS
from tests.command import run
from tests.plugin.support import parts, with_plugin
from tests.plugin.test_held import slim, talk
from tests.rig import call, say

CHINESE = re.compile("[\u4e00-\u9fff]")


def test_the_listed_sentences_are_those_of_the_javascript():
    source = b"".join(shipped_files().values()).decode()
    assert set(re.findall(r"(?:\btr\(|message: |failure\('[\w-]+', )'([^']+)'", source)) == set(CHAT_WORDS)


@pytest.mark.dsh
def test_only_what_a_person_reads_is_chinese(tmp_path, monkeypatch):
    with monkeypatch.context() as installer:
        installer.setenv("DSHSLIM_LANG", "zh")
        harness = with_plugin(home := tmp_path / "home")
    with harness as dsh:
        talk(dsh, "chat")
        for words in ("50", "--home"):
            assert not re.search("[a-z]+ [a-z]+", slim(dsh, "chat", words)["text"])
        assert "保留了 4 轮中的 1 轮" in slim(dsh, "chat")["text"]
        assert "keeping 1 of 4 turns" in parts(home)["held"]["last"]["detail"]
        assert "保留了 4 轮中的 1 轮" in run(home, "plugin", "status", env={"DSHSLIM_LANG": "zh"}).stdout
        assert dsh.turn("chat", "look", [call("recall", turn=1)], [say("found")]) == "completed"
        sent = str(dsh.model.requests[-1]["messages"])
        assert "turn 1  " in sent
        assert not CHINESE.search(sent)
