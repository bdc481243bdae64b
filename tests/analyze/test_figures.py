"""The analyzers' numbers, against a count of the plain JSON and against DSH."""

from collections import Counter
from pathlib import Path

import pytest

from dshslim.analyze.report import context_curve
from dshslim.session.scan import open_log
from tests.analyze.support import HOUR, START, of_type, over_days, written
from tests.command import ask, run
from tests.rig import Dsh, Json, frames, mixed_logs, odd, plaintext, recording, recordings, rows
from tests.rig.logs import encode

LOGS = recordings() | mixed_logs()
every_log = pytest.mark.parametrize("log", LOGS.values(), ids=LOGS)


def lines_of(log: Path) -> list[bytes]:
    return [line + b"\n" for line in plaintext(log).split(b"\n")[1:-1]]


def surface(events: list[Json]) -> list[int]:
    nodes: list[int] = []
    for event in events:
        if (operation := event.get("surfaceOp")) == "append":
            nodes.append(event["seq"])
        elif operation:
            nodes[nodes.index(operation["startSeq"]) : nodes.index(operation["endSeq"]) + 1] = [event["seq"]]
    return nodes


@every_log
def test_analyze_counts_what_is_in_the_file(log: Path) -> None:
    result, events, sizes = ask("analyze", log), rows(log)[1:], list(map(len, lines_of(log)))
    assert (result["bytes"], result["plain_bytes"]) == (log.stat().st_size, len(plaintext(log)))
    assert result["frames"] == len(list(frames(log.read_bytes())))
    assert (result["events"], result["last_seq"], result["gaps"]) == (len(events), events[-1]["seq"], [])
    assert {t["type"]: (t["count"], t["bytes"]) for t in result["types"]} == {
        name: (count, sum(sizes[event["seq"]] for event in of_type(events, name)))
        for name, count in Counter(event["type"] for event in events).items()
    }
    assert [event["bytes"] for event in result["largest"]] == sorted(sizes, reverse=True)[:10]


@every_log
def test_bytes_by_cause(log: Path) -> None:
    events, causes = rows(log)[1:], Counter(bookkeeping=plaintext(log).index(b"\n") + 1)
    seen = {*surface(events), of_type(events, "request/header")[-1]["seq"]}
    for event, line in zip(events, lines_of(log), strict=True):
        data, is_seen = event["data"], event["seq"] in seen
        stream = len(encode([data["stream"]])) - 1 if event["type"].startswith("assistant/") else 0
        blocks = data["message"]["content"] if event["type"] == "assistant/message" and is_seen else []
        reasoning = sum(len(block["text"].encode()) for block in blocks if block["type"] == "reasoning")
        if is_seen:
            cause = "tool_output" if event["type"] == "tool/result" else "visible_conversation"
        elif event["type"] in ("request/header", "system/message"):
            cause = "repeated_headers_and_prompts"
        else:
            cause = "hidden_by_compaction" if "surfaceOp" in event else "bookkeeping"
        causes.update({"streams": stream, "reasoning": reasoning, cause: len(line) - stream - reasoning})
    result = ask("analyze", log)
    # The scan measures a lone surrogate in a stream as one character, not as its escape.
    slack = 3 * plaintext(log).count(b"\\ud83d")
    assert result["causes"] == {cause: pytest.approx(causes[cause], abs=slack) for cause in result["causes"]}
    assert sum(result["causes"].values()) == len(plaintext(log))
    assert sum(result["hidden"].values()) == result["causes"]["hidden_by_compaction"]


def test_gaps_are_the_seqs_that_are_missing(tmp_path: Path) -> None:
    lines = [row for row in rows(recording("subagents")) if row.get("seq") not in (40, 41, 42, 90)]
    result = ask("analyze", written(tmp_path, lines))
    assert (result["gaps"], result["events"]) == ([[40, 42], [90, 90]], len(lines) - 1)


@every_log
def test_overview(log: Path) -> None:
    result, (header, *events) = ask("overview", log), rows(log)
    assert {key: result["header"][key] for key in header} == header
    assert result["title"] == next((e["data"]["title"] for e in of_type(events, "session/title")[::-1]), None)
    assert result["model"] == of_type(events, "request/header")[-1]["data"]["header"]["config"]["model"]
    assert result["window"] == of_type(events, "request/context")[-1]["data"]["contextWindow"]
    assert result["first_activity"] == of_type(events, "turn/start")[0]["time"]
    assert result["last_activity"] == events[-1]["time"]
    operations = result["surface"]
    assert operations.pop("appended") == sum(event.get("surfaceOp") == "append" for event in events)
    offloads = [target for event in of_type(events, "image/offload") for target in event["data"]["targets"]]
    assert operations.pop("images_offloaded") == sum(len(target["imageIndexes"]) for target in offloads)
    assert operations["pruned_results"] == len(of_type(events, "compaction/prune"))
    assert sum(operations.values()) == sum(isinstance(event.get("surfaceOp"), dict) for event in events)
    ends = {event["data"]["compactionId"]: event["data"] for event in of_type(events, "compaction/end")}
    assert [(found["seq"], found["status"]) for found in result["compactions"]] == [
        (event["seq"], "failed" if "error" in ends[event["data"]["compactionId"]] else "done")
        for event in of_type(events, "compaction/start")
    ]


def test_overview_marks_a_failed_compaction_and_lists_older_files(home: Path) -> None:
    assert "FAILED: " in run("overview", LOGS["mixed-1"]).stdout
    log = recording("crashed", home)
    log.with_name("session.v3.jsonl.zstd").write_bytes(b"old")
    log.with_name("session.v2.jsonl.zstd.bak").write_bytes(b"no generation")
    assert ask("overview", log)["older_files"] == [{"name": "session.v3.jsonl.zstd", "version": 3, "bytes": 3}]


@pytest.mark.parametrize("name", ["chat-bot", "auto-compacted", "usage-3x", "stateful", "reconfigured", "mixed-1"])
def test_tokens_agree_with_the_meter_of_dsh(dsh: Dsh, name: str) -> None:
    loaded, result = dsh.load(LOGS[name]), ask("overview", LOGS[name])
    assert result["tokens"] == pytest.approx(loaded["meter"], rel=0.05)
    assert result["visible_messages"] == len(loaded["messages"])


@every_log
def test_the_context_curve_ends_at_the_present_size(log: Path) -> None:
    with open_log(log) as index:
        curve = dict(context_curve(index))
        assert curve[max(curve)] == index.context_tokens
        for sample in index.samples:
            before = max(seq for seq in curve if seq < sample.seq)
            assert curve[before] == index.rates.tokens(sample.size)


@pytest.mark.parametrize("name", ["chat-bot", "crashed", "retries", "mixed-19-fork"])
def test_turnstats(name: str) -> None:
    result, events, lines = ask("turnstats", LOGS[name], 3), rows(LOGS[name])[1:], lines_of(LOGS[name])
    starts = [event["seq"] for event in of_type(events, "turn/start")]
    for turn, start, stop in zip(result["turns"], starts, [*starts[1:], None], strict=True):
        own = events[start:stop]
        assert (turn["turn"], turn["time"]) == (own[0]["data"]["turn"], own[0]["time"])
        assert (turn["steps"], turn["bytes"]) == (len(of_type(own, "step/start")), len(b"".join(lines[start:stop])))
        assert turn["ending"] == next((end["data"]["reason"]["kind"] for end in of_type(own, "turn/end")), None)
        for asked in [e["data"] for e in of_type(own, "user/message") if e["data"]["source"]["kind"] == "user"][:1]:
            assert asked["content"][0]["text"].split()[0][:20] in turn["first_words"]
    assert (result["last"]["turns"], result["last"]["bytes"]) == (3, len(b"".join(lines[starts[-3] :])))


def test_the_tokens_of_turns_add_up_to_the_growth_that_the_provider_reported() -> None:
    log = LOGS["usage-3x"]
    usage = {e["data"]["turn"]: e["data"]["usage"]["inputTokens"] for e in of_type(rows(log), "assistant/message")}
    assert ask("turnstats", log, 30)["last"]["tokens"] == pytest.approx(usage[40] - usage[10], rel=0.1)


@pytest.mark.parametrize(
    ("zone", "expected"),
    [
        ("UTC", {"2026-03-01": 10, "2026-03-03": 2}),
        ("Asia/Shanghai", {"2026-03-01": 10, "2026-03-03": 2}),
        ("Pacific/Honolulu", {"2026-02-28": 6, "2026-03-01": 4, "2026-03-02": 2}),
        ("+14:30", {"2026-03-01": 3, "2026-03-02": 7, "2026-03-03": 2}),
    ],
)
def test_byday_follows_the_time_zone(tmp_path: Path, zone: str, expected: dict[str, int]) -> None:
    log = written(tmp_path, over_days(LOGS["never-compacted"], [10, 0, 2]))
    days = ask("byday", log, "--tz", zone)["days"]
    assert {day["date"]: day["turns"] for day in days} == expected
    assert {day["date"]: day["user_messages"] for day in days} == expected
    assert sum(day["tokens"] for day in days) == pytest.approx(ask("turnstats", log)["total"]["tokens"], abs=12)


def test_a_day_on_which_a_turn_only_went_on_shares_its_fate(tmp_path: Path) -> None:
    lines = over_days(LOGS["never-compacted"], [3, 0, 9])
    [e for e in of_type(lines, "assistant/message") if e["data"]["turn"] == 3][-1]["time"] = START + 24 * HOUR
    day = ask("byday", written(tmp_path, lines), 9, "--tz", "UTC")["days"][1]
    assert (day["date"], day["turns"], day["fates"]["digested"], day["fates"]["kept"]) == ("2026-03-02", 0, 1, 0)


def test_the_opening_turn_of_an_earlier_cut_is_no_turn(tmp_path: Path) -> None:
    out = tmp_path / "out.jsonl.zstd"
    run("rewrite", written(tmp_path, over_days(LOGS["chat-bot"], [95, 0, 5])), out, 5)
    overview = ask("overview", out)
    assert (overview["turns"], overview["turns_dropped_earlier"]) == (5, 95)
    assert (overview["first_activity"], overview["compactions"][0]["status"]) == (START + 48 * HOUR, "dshslim")
    assert [turn["turn"] for turn in ask("turnstats", out)["turns"]] == [2, 3, 4, 5, 6]
    assert [(day["date"], day["turns"]) for day in ask("byday", out, "--tz", "UTC")["days"]] == [("2026-03-03", 5)]
    assert ask("analyze", out)["advice"]["command"] is None


def test_samples_are_whole_events() -> None:
    log = LOGS["stateful"]
    events = rows(log)[1:]
    assert {found["type"]: found["event"] for found in ask("samples", log)["samples"]} == {
        event["type"]: event for event in reversed(events)
    }
    chosen = ask("samples", log, "--type", "plan/mode", "--seq", 0, "--seq", 99)["samples"]
    assert [found["event"] for found in chosen] == [of_type(events, "plan/mode")[0], events[0], events[99]]
    assert '"objective": "finish the migration"' in run("samples", log, "--all").stdout
    assert "Did you mean plan/mode?" in run("samples", log, "--type", "plan", code=1).stderr
    assert f"from 0 to {len(events) - 1}" in run("samples", log, "--seq", len(events), code=1).stderr
    assert "missing" in run("samples", odd("flipped-bit"), "--seq", 110, code=1).stderr


def test_missing_events_are_not_counted(tmp_path: Path) -> None:
    header, *events = rows(LOGS["subagents"])
    start = of_type(events, "turn/start")[2]["seq"]
    whole = ask("turnstats", LOGS["subagents"])
    result = ask("turnstats", written(tmp_path, [header, *events[: start + 1], *events[start + 3 :]]))
    assert result["total"]["events"] == whole["total"]["events"] - 2
    assert result["turns"][2]["first_words"] == whole["turns"][2]["first_words"]
    assert "... 1 earlier;" in run("turnstats", odd("flipped-bit")).stdout


def test_tail_calls_out_an_open_turn_and_a_torn_tail() -> None:
    result = ask("tail", LOGS["crashed"], "-n", 4)
    assert [(e["seq"], e["type"]) for e in result["events"]] == [
        (e["seq"], e["type"]) for e in rows(LOGS["crashed"])[-4:]
    ]
    assert (result["open_turn"], result["torn_tail"], result["turns"][-1]["end"]) == (8, None, None)
    assert "Turn 8 is OPEN" in run("tail", LOGS["crashed"]).stdout
    assert "The end of the log is INCOMPLETE" in run("tail", odd("torn-tail")).stdout
    ended = run("tail", LOGS["stateful"]).stdout
    assert "Every turn has ended" in ended
    assert "Queued for the agent: 1 message." in ended


def test_tail_tells_a_running_compaction_from_one_that_a_crash_ended(tmp_path: Path) -> None:
    lines = rows(LOGS["chat-bot"])
    start = of_type(lines, "compaction/start")[0]["seq"]
    lines = lines[: start + 2]
    assert ask("tail", written(tmp_path, lines))["open_compaction"] == start
    log = written(tmp_path, [*lines, {"type": "session/end-seed", "seq": start + 1, "time": START, "data": {}}])
    assert ask("tail", log)["open_compaction"] is None
    assert ask("overview", log)["compactions"][0]["status"] == "unfinished"
