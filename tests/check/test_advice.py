"""The command that a fault's advice gives mends the log, when it is run as it is printed."""

import re
import shlex
import shutil

import pytest

from dshslim.log import layout
from dshslim.log.reader import LogFile
from tests.command import ask, run
from tests.homes import FIXTURES

ODD = ["bad-title", "flipped-bit", "no-stream", "null-reason", "one-frame", "two-writers", "zero-tail"]


def advised(log):
    fix = ask("check", log, code=None)["codec"]["faults"][0]["fix"]
    return shlex.split(re.search("`dshslim (.+?)`", fix)[1])


def in_a_home(folder, name):
    source = FIXTURES / "odd" / f"{name}.jsonl.zstd"
    with LogFile(source) as file:
        place = layout.project_folder(file.header.cwd), layout.session_folder(file.header.id)
    log = folder.joinpath("my home", "sessions", *place, layout.log_name(compressed=True))
    log.parent.mkdir(parents=True)
    (folder / "my home" / "storages").mkdir()
    return shutil.copyfile(source, log)


@pytest.mark.parametrize("name", ODD)
def test_a_file_is_mended_into_a_copy(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copyfile(FIXTURES / "odd" / f"{name}.jsonl.zstd", "my log.jsonl.zstd")
    run(*advised("my log.jsonl.zstd"))
    assert ask("check", "repaired-my log.jsonl.zstd")["codec"]["faults"] == []


@pytest.mark.parametrize("name", ODD)
def test_a_live_log_is_mended_in_place(name, tmp_path):
    log = in_a_home(tmp_path, name)
    words = advised(str(log))
    assert words[0] == ("slim" if name == "null-reason" else "doctor")
    if name == "flipped-bit":  # no backup has the lost events
        assert "--salvage" in run(*words, "--yes", code=1).output
        words.append("--salvage")
    run(*words, "--yes", code=None)
    assert ask("check", str(log))["codec"]["faults"] == []


def test_a_log_that_dsh_does_not_read_is_no_live_log(tmp_path):
    log = in_a_home(tmp_path, "bad-title")
    assert advised(str(shutil.copyfile(log, log.with_name("session.v3.jsonl.zstd"))))[0] == "repair"
