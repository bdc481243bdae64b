"""The command in the checkpoint works from the agent's own shell tool."""

from __future__ import annotations

import json
import os
import random
import re
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import pytest

import dshslim
from dshslim.history.recall import recall_command
from dshslim.home.locate import Session, find_session
from tests.command import run
from tests.rig import Dsh, Json, call, say
from tests.rig.content import Words

from .conftest import chat
from .talk import Talk


@pytest.fixture
def lasting_folder() -> Iterator[Path]:
    """Outside /tmp, which DSH's default sandbox hides."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield Path(folder)


def shell(dsh: Dsh, command: str) -> str:
    dsh.turn("long", "look it up", [call("bash", command=command, description="recall")], [say("ok")])
    blocks: list[Json] = [block for message in dsh.model.requests[-1]["messages"] for block in message["content"]]
    return json.dumps([block for block in blocks if block["type"] == "tool_result"][-1], ensure_ascii=False)


@pytest.mark.dsh
def test_the_agent_recalls_turn_two_after_two_cuts(lasting_folder: Path, tmp_path: Path) -> None:
    home, words = lasting_folder / "it's my 家 $HOME", Words(random.Random(1))
    # The sandbox shows nothing of /tmp but the workspace, so an installation there must lie within it.
    in_tmp = [path for path in (sys.prefix, sys.base_prefix, *dshslim.__path__) if Path(path).is_relative_to("/tmp")]
    workspace = Path(os.path.commonpath(in_tmp or [tmp_path]))
    for requests in (["hello", "记住：保险箱密码是青竹7431", "more", "more"], ["more"] * 3):
        with Dsh(home, workspace) as dsh:
            if requests[0] == "more":
                dsh.resume("long")
            for request in requests:
                dsh.turn("long", request, [say(words.english(400))])
        assert json.loads(run("slim", "long", 1, "--no-summary", "--yes", "--home", home, "--json").stdout)["changed"]

    with Dsh(home, workspace) as dsh:
        dsh.resume("long")
        if "no sandbox backend is usable" in shell(dsh, "true"):
            warnings.warn("this machine cannot run DSH's sandbox; recall is tested without it", stacklevel=1)
            presets = ["danger-full-access"]
        else:
            shell(dsh, f"touch {lasting_folder}/escaped")
            assert not (lasting_folder / "escaped").exists()
            presets = [None, "read-only"]
        seen = dsh.model.requests[-1]["messages"]
        assert "7431" not in json.dumps(seen)
        texts = "\n".join(block.get("text", "") for message in seen for block in message["content"])
        (command,) = re.findall(r"^(.+) WORDS$", texts, re.MULTILINE)
        for preset in presets:
            if preset:
                dsh.command("long", f"/permission {preset}")
            answer = shell(dsh, f"PATH=/nowhere DSH_HOME=/nowhere {command} 保险箱")
            assert re.search(r"turn 2 .* user: 记住：保险箱密码是青竹7431\\n1 matching message", answer), answer


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
@pytest.mark.parametrize("id", ["-x", "群 1; touch pwned"])
def test_the_command_survives_an_odd_id_and_a_workspace_with_modules(tmp_path: Path, id: str) -> None:
    talk = Talk(tmp_path / "home", id)
    talk.turn("the needle")
    (tmp_path / "click.py").write_text("raise SystemExit('imported from the workspace')")
    command = recall_command(find_session(talk.save()))
    environment = os.environ | {"PATH": ""}
    result = subprocess.run(f"{command} needle", shell=True, cwd=tmp_path, env=environment, capture_output=True)
    assert b"user: the needle" in result.stdout, result.stderr


def test_powershell_gets_its_call_operator(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(sys, "executable", r"C:\Program Files\Python\python.exe")
    session = Session("abc", Path("abc/session.v4.jsonl.zstd"), Path(r"C:\Users\$李\.dsh"))
    assert recall_command(session, powershell=True) == (
        r"""& "C:\Program Files\Python\python.exe" -P -X utf8 -m dshslim search --home 'C:\Users\$李\.dsh' abc"""
    )


def test_a_second_slim_changes_nothing(talk: Talk) -> None:
    chat(talk, 1, 4)
    talk.slim(1)
    before = talk.log.read_bytes()
    assert not talk.json("slim", 1, "--yes")["changed"]
    assert talk.log.read_bytes() == before
