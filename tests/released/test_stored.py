"""What the first release stored opens whole. That release wrote all of `fixtures/watch-v1`."""

import json

import pytest

from tests.command import ask, run
from tests.home.support import log_of, read_json
from tests.homes import copy_home
from tests.rig import rows


@pytest.fixture
def home(tmp_path):
    return copy_home(tmp_path, "watch-v1")


def as_far_as(then, now):
    """`now` without the fields that were added since `then`."""
    if isinstance(then, dict) and isinstance(now, dict):
        return {key: as_far_as(value, now[key]) for key, value in then.items() if key in now}
    if isinstance(then, list) and isinstance(now, list):
        return [*map(as_far_as, then, now), *now[len(then) :]]
    return now


def digest(log):
    (summary,) = (row["data"]["summary"] for row in rows(log) if row["type"] == "compaction/summary")
    return "".join(block["text"] for block in summary)


def test_the_status_shows_all_of_the_configuration_the_state_and_the_last_run(home):
    then = read_json(home / "status.json") | {"home": str(home)}
    assert as_far_as(then, ask(home, "watch", "--status")) == then
    assert "50% of the window" in run(home, "watch", "--status").stdout


def test_the_watcher_goes_on_where_it_stopped(home):
    then = read_json(home / "status.json")
    assert "bad-state" not in run(home, "watch", "--once", "--json").stdout
    now = ask(home, "watch", "--status")
    assert as_far_as(then["actions"], now["actions"]) == then["actions"]
    assert now["last_pass"]["time"] != then["last_pass"]["time"]
    assert (now["last_pass"]["ratings"], now["backups"]) == (then["last_pass"]["ratings"], 1)


def test_the_opening_record_is_read(home):
    overview = ask(home, "overview", "full")
    assert (overview["turns"], overview["turns_dropped_earlier"], overview["faults"]) == (23, 22, [])
    assert [compaction["status"] for compaction in overview["compactions"]] == ["dshslim"]


def test_the_digest_is_merged_into_the_next_one(home):
    log = log_of(home, "full")
    requests = [line for line in digest(log).splitlines() if "] User: " in line]
    assert len(requests) == 22
    run(home, "slim", "full", 5, "--yes")
    merged = digest(log)
    assert [line for line in merged.splitlines() if line in requests] == requests
    assert (merged.count("## Digest of earlier turns"), merged.count("] User: ")) == (1, 40)
    assert ask(home, "overview", "full")["turns_dropped_earlier"] == 40


def test_the_export_is_the_same(home):
    then = list(map(json.loads, (home / "export.jsonl").read_bytes().splitlines()))
    text = run(home, "export", "full", "--tz", "UTC", "--role", "user", "--format", "jsonl").stdout_bytes
    assert as_far_as(then, list(map(json.loads, text.splitlines()))) == then


def test_the_watchers_swap_verifies_and_rolls_back(home):
    (backup,) = home.glob("dshslim/backups/full/*/session.v4.jsonl.zstd")
    original = backup.read_bytes()
    assert ask(home, "verify", "full")["ok"]
    assert ask(home, "rollback", "full", "--yes")["exact"]
    assert log_of(home, "full").read_bytes() == original
