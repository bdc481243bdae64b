"""The scripts that make fixtures and benchmark logs still give logs that DSH takes."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

from tests.rig import FIXTURES, Dsh, Judge, recording, recordings, rows


def script(name: str, *arguments: object) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, str(FIXTURES.parent / "scripts" / name), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def test_record(dsh: Dsh, tmp_path: Path) -> None:
    run = script("record.py", tmp_path / "out", "odd-content", "--workspace", tmp_path / "workspace")
    assert run.returncode == 0, run.stderr
    assert dsh.load(recording("odd-content", tmp_path / "out"))["messages"]
    assert list(tmp_path.glob("out/attachments/v1/objects/*/*"))


def test_record_leaves_a_used_workspace_alone(tmp_path: Path) -> None:
    (tmp_path / "mine.txt").touch()
    run = script("record.py", tmp_path / "out", "retries", "--workspace", tmp_path)
    assert "is not empty" in run.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]


def test_record_mixed(dsh: Dsh, tmp_path: Path) -> None:
    run = script("record_mixed.py", tmp_path, "--seed", 12)
    assert run.returncode == 0, run.stderr
    assert "mixed-12" in recordings(tmp_path)
    for log in recordings(tmp_path).values():
        dsh.load(log)


def test_tile(judge: Judge, tmp_path: Path) -> None:
    unit, out = recording("auto-compacted"), tmp_path / "big.jsonl.zstd"
    run = script("tile.py", unit, out, 3)
    assert run.returncode == 0, run.stderr
    assert len(rows(out)) - 1 == 3 * (len(rows(unit)) - 1)
    assert len(judge.next_request(out)["messages"]) == len(judge.next_request(unit)["messages"])
