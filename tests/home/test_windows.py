"""What differs on Windows. `scripts/wine_tests.py` runs this folder with Windows CPython."""

import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import dshslim
from dshslim.home import install
from dshslim.home.backups import list_backups
from dshslim.home.locate import find_session

from .support import ask, log_of, other_process_leasing, run

windows = pytest.mark.skipif(sys.platform != "win32", reason="Windows only")


def test_chinese_paths_on_a_gbk_console(home, tmp_path):
    home = Path(shutil.move(home, tmp_path / "用户 张三"))
    original = log_of(home, "stateful").read_bytes()
    environment = os.environ | {"PYTHONIOENCODING": "gbk", "PYTHONUTF8": "0", "DSH_HOME": str(home)}

    def on_console(*words: str) -> str:
        command, root = [sys.executable, "-m", "dshslim", *words], Path(dshslim.__file__).parents[1]
        done = subprocess.run(command, env=environment, cwd=root, stdin=subprocess.DEVNULL, capture_output=True)
        assert (done.returncode, done.stderr) == (0, b"")
        return done.stdout.decode("gbk")

    assert "迁移计划" in on_console("ls")
    assert "用户 张三" in on_console("slim", "stateful", "2", "--yes")
    assert "byte for byte" in on_console("rollback", "--yes")
    assert log_of(home, "stateful").read_bytes() == original


@windows
def test_the_semaphore_is_found_whatever_the_case_of_the_path(home, tmp_path):
    home = Path(shutil.move(home, tmp_path / "Home 用户"))
    with other_process_leasing(log_of(home, "retries")):
        run(home, "slim", "retries", 1, "--yes", "--home", str(home).upper().replace("\\", "/"), code=3)


@windows
def test_a_replace_that_meets_an_open_reader_waits_and_then_refuses(home, monkeypatch):
    log = log_of(home, "retries")
    original = log.read_bytes()
    with monkeypatch.context() as patch, log.open("rb"):
        patch.setattr(install, "READER_PATIENCE_SECONDS", 0.2)
        assert ask(home, "slim", "retries", 1, "--yes", code=3)["error"]["code"] == "file-open"
    assert log.read_bytes() == original
    assert list_backups(find_session(log)) == []

    reader, replace_log = log.open("rb"), install.replace_log

    def while_being_read(stage: Path, log: Path) -> None:
        threading.Timer(0.3, reader.close).start()
        replace_log(stage, log)

    monkeypatch.setattr(install, "replace_log", while_being_read)
    assert ask(home, "slim", "retries", 1, "--yes")["verification"]["ok"]
