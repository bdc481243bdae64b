"""The troubleshooting table leads from what the real DSH says to the code that `check` gives."""

import re
from pathlib import Path

import pytest

from tests.command import run
from tests.repair import faults
from tests.repair.faults import FAULTS
from tests.repair.support import load, renumbered
from tests.rig import FIXTURES, Json, Judge, Refused, odd, write_log

PAGE = (FIXTURES.parent / "docs" / "troubleshooting.md").read_text(encoding="utf-8")
TABLE = re.findall(r"^\| `([^`]+)`[^|]*\| `([a-z-]+)` \|", PAGE, re.MULTILINE)


def assert_listed(judge: Judge, log: Path, header: Json) -> None:
    with pytest.raises(Refused) as refusal:
        judge.next_request(log, header)
    codes = [
        code for words, code in TABLE if re.search(".+".join(map(re.escape, words.split("…"))), str(refusal.value))
    ]
    verdict = run("check", log, "--json", code=None).stdout
    assert any(f'"{code}"' in verdict for code in codes), refusal.value


@pytest.mark.parametrize(
    "name", ["two-writers", "flipped-bit", "zero-tail", "one-frame", "newer-dsh", "version-3", "version-5"]
)
def test_a_damaged_file_is_listed(judge: Judge, name: str) -> None:
    assert_listed(judge, odd(name), load("subagents")[0])


@pytest.mark.parametrize("fault", [f for f in FAULTS if f is not faults.null_reason], ids=lambda f: f.__name__)
def test_a_damaged_event_is_listed(judge: Judge, tmp_path: Path, fault: faults.Fault) -> None:
    header, events = load("subagents")
    fault(events, 1)
    assert_listed(judge, write_log(tmp_path / "log.jsonl.zstd", [header, *renumbered(events)], 50), header)
