from __future__ import annotations

import json
import stat
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from dshslim.history import export
from tests.command import run
from tests.rig.content import AWKWARD

from .conftest import chat
from .talk import Talk

HOSTILE = "````\n# heading\n![x](x.png) <img src=x>\r```\r~~~\n\t中文 \x9b \u202e" + " ".join(AWKWARD[1:])


def test_markdown_holds_log_text_only_as_code(talk: Talk) -> None:
    talk.turn(HOSTILE, "```")
    document = talk.run("export", "--tz", "UTC").stdout
    tokens = MarkdownIt().parse(document)
    assert [token.content for token in tokens if token.type == "inline"] == [
        "Session `talk`",
        "Turn 1",
        "User, 2026-03-01 12:00:00 +0000",
        "Assistant, 2026-03-01 12:00:00 +0000",
    ]
    assert {token.type for token in tokens} == {"heading_open", "inline", "heading_close", "fence"}
    assert "\n\t中文" in document
    assert document.replace("\n", "").replace("\t", "").isprintable()


def test_jsonl_keeps_text_exactly_within_a_date_range(talk: Talk, tmp_path: Path) -> None:
    for text in ("early", HOSTILE, "late"):
        talk.turn(text)
    out, day = tmp_path / "历史.jsonl", "2026-03-02"
    assert talk.json("export", "-o", out, "--since", day, "--until", day, "--tz", "+08:00")["messages"] == 2
    lines = out.read_text(encoding="utf-8").splitlines()
    header, request, _ = map(json.loads, lines)
    assert header == {"type": "header", "format": "dshslim-history", "version": 1, "session": "talk"}
    assert (request["turn"], request["date"], request["text"]) == (2, "2026-03-02T20:00:00+08:00", HOSTILE)
    assert "".join(lines).isprintable()
    assert sys.platform == "win32" or stat.S_IMODE(out.stat().st_mode) == 0o600


def test_a_file_is_replaced_only_on_request_and_only_whole(
    talk: Talk, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    talk.turn("hello")
    out = tmp_path / "out.md"
    out.write_text("mine")
    assert "--force" in talk.run("export", "-o", out).stderr

    def full_disk(*_: object) -> str:
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(export, "_fenced", full_disk)
        assert "No space left" in talk.run("export", "-o", out, "--force").stderr
    assert (out.read_text(), set(tmp_path.iterdir())) == ("mine", {out, talk.home})
    talk.run("export", "-o", out, "--force")
    assert out.read_bytes() == talk.run("export").stdout_bytes


def test_never_over_a_log_or_among_dshs_files(talk: Talk, tmp_path: Path) -> None:
    chat(talk, 1, 4)
    talk.slim(1)
    other = Talk(tmp_path / "other home")
    (plain := tmp_path / "copy.jsonl").write_text('{"type":"session","version":4}\n')
    targets = [talk.log, talk.backup(1), talk.backup(1).with_name("manifest.json"), plain, other.log]
    for session in (talk, other):
        targets += [session.log.with_name("session.lock"), session.log.parent.with_name("history.jsonl")]
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for target in targets:
        result = run("export", talk.log, "-o", target, "--force", "--json", code=1)
        assert json.loads(result.stdout)["error"]["code"] in ("out-is-log", "would-disturb-dsh")
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_a_file_named_json_holds_json(talk: Talk, tmp_path: Path) -> None:
    talk.turn("hello")
    talk.run("export", "-o", tmp_path / "history.json")
    assert json.loads((tmp_path / "history.json").read_bytes()) == talk.json("export")
    assert json.loads(talk.run("export", "--format", "json").stdout) == talk.json("export")


def test_roles_may_be_listed_and_ages_spelled_out(talk: Talk) -> None:
    talk.turn("hello")
    for roles, age in (("user,Assistant", "9999 days"), ("user\uff0cassistant", "9999天")):
        found = talk.json("export", "--role", roles, "--since", age)["messages"]
        assert [message["role"] for message in found] == ["user", "assistant"]
    assert len(talk.json("export", "--role", "tool,user")["messages"]) == 1
