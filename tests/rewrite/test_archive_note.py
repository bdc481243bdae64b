"""The note for people in the chat view, which the model and later cuts never see."""

import json
import re
import shlex

from tests.builder import Log
from tests.command import ask, run
from tests.rig import log_path, rows, write_log

DAY = 86_400_000


def stored(home):
    """Twelve turns, one a day from 1 March 2026."""
    log, day = Log(), 0
    log.chat(12, answer="a long answer " * 200)
    header, *events = log.rows
    for event in events:
        day += event["type"] == "turn/start"
        event["time"] = 1_772_323_200_000 + max(0, day - 1) * DAY + event["seq"]
    path = log_path(home, header)
    path.parent.mkdir(parents=True)
    return header["id"], write_log(path, [header, *events])


def note_in(log):
    (summary,) = (row["data"]["summary"] for row in rows(log) if row["type"] == "compaction/summary")
    return summary[0]["text"]


def test_it_counts_and_dates_the_turns_of_all_cuts(tmp_path):
    id, log = stored(tmp_path)
    run(tmp_path, "slim", id, 8, "--yes")
    assert re.search("the first 4 turns .* from 2026-03-01 to 2026-03-04", note_in(log))
    run(tmp_path, "slim", id, 2, "--yes")
    assert re.search("the first 10 turns .* from 2026-03-01 to 2026-03-10", note_in(log))
    assert json.dumps(rows(log)).count("To undo the last slim") == 1
    assert "To undo" not in run(tmp_path, "search", id, "undo", "slim", code=None).stdout


def test_its_commands_work(tmp_path):
    id, log = stored(tmp_path)
    before = log.read_bytes()
    run(tmp_path, "slim", id, 2, "--yes")
    search, rollback = map(shlex.split, re.findall("`dshslim (.*?)`", note_in(log)))
    assert "a long answer" in run(tmp_path, *search[:-1], "answer").stdout
    run(tmp_path, *rollback, "--yes")
    assert log.read_bytes() == before


def test_a_checkpoint_rebuilt_from_the_summary_does_not_get_it(tmp_path):
    id, log = stored(tmp_path)
    run(tmp_path, "slim", id, 2, "--yes")
    damaged = [row for row in rows(log) if row.get("data", {}).get("source", {}).get("kind") != "compact-checkpoint"]
    mended = tmp_path / "mended.jsonl.zstd"
    ask("repair", write_log(tmp_path / "damaged.jsonl.zstd", damaged), mended, "--salvage")
    (checkpoint,) = (json.dumps(row) for row in rows(mended) if "compact-checkpoint" in json.dumps(row))
    assert "compacted-summary" in checkpoint
    assert "To undo" not in checkpoint
