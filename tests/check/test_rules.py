"""One change to a sound log gives one fault, with its code and place. test_differential.py asks DSH too."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from dshslim.check.verdict import check
from tests.builder import PROVIDER, Log, text
from tests.check.rare_types import rare_types
from tests.rig import Json

Change = Callable[[Log], int]
GONE = object()


def sound() -> Log:
    log = rare_types()
    log.compact(through=log.surface[3])
    return log.chat()


def find(log: Log, event_type: str, nth: int) -> Json:
    return [event for event in log.events if event["type"] == event_type][nth]


def put(event_type: str, path: str, value: Any, nth: int = 0) -> Change:
    def change(log: Log) -> int:
        event = parent = find(log, event_type, nth)
        seq = event["seq"]
        *above, last = (int(key) if key.isdigit() else key for key in path.split("."))
        for key in above:
            parent = parent[key]
        if value is GONE:
            del parent[last]
        else:
            parent[last] = value
        return seq

    return change


def blank(event_type: str, nth: int = 0, *, shows_after: int = 1) -> Change:
    """Take an event away without moving the others."""

    def change(log: Log) -> int:
        event = find(log, event_type, nth)
        log.events[event["seq"]] = {"type": "feedback/record", "seq": event["seq"], "time": 1, "data": {}}
        return event["seq"] + shows_after

    return change


def append(event_type: str, data: Any, *more: tuple[str, Any]) -> Change:
    return lambda log: [log.add(name, **fields) for name, fields in ((event_type, data), *more)][-1]


def subagent_without_reason(log: Log) -> int:
    log.add("subagent/descriptor", version=3, mode="one-shot", provider="spawn")
    return put("turn/end", "data.reason", None, -1)(log.chat())


_CHILD = {"version": 0, "childId": "c", "childCreatedAt": 1, "mode": "one-shot"}
_UPLOAD = {"sessionId": "other", "sessionFormatVersion": 4, "throughSeq": 1}
_QUEUED = {"target": "next-step", "start": 0, "inserted": [{"id": "q", "source": {"kind": "user"}}]}

BROKEN: dict[str, tuple[str, Change]] = {
    "an extra envelope key": ("bad-envelope", put("step/start", "extra", 1)),
    "a wrong seq": ("seq-gap", put("step/start", "seq", 900)),
    "a fork marker in no fork": ("fork-marker", append("session/end-seed", {"inherited": True})),
    "a message without id": ("bad-payload", put("assistant/message", "data.message.id", GONE)),
    "a null step": ("bad-payload", put("step/start", "data", None, 1)),
    "a wrong role": ("bad-message", put("user/message", "data.role", "assistant")),
    "a number for a text": ("bad-message", put("user/message", "data.content.0.text", 5)),
    "a prompt image without size": (
        "bad-message",
        put("system/message", "data.message.content.1", {"type": "image"}, 1),
    ),
    "a retired block in a dispatch": ("bad-message", put("tool/ptc-dispatch", "data.content.0.type", "tool-result", 1)),
    "a retired block in a summary": ("bad-payload", put("compaction/summary", "data.summary.0.type", "tool-result")),
    "a retired source": ("retired-source", put("user/message", "data.source.kind", "plugin", 1)),
    "no stream": ("bad-stream", put("assistant/message", "data.stream", GONE)),
    "a run without fragments": ("bad-stream", put("assistant/message", "data.stream.0.texts", GONE)),
    "a fraction of a token": ("bad-payload", put("assistant/message", "data.usage.outputTokens", 1.5)),
    "a source from the future": ("bad-sources", put("tool/result", "sourceEventSeqs", [999])),
    "no turn/start": ("step-order", blank("turn/start", 1)),
    "no turn/end": ("turn-order", blank("turn/end")),
    "no step/start": ("outside-step", blank("step/start", 1, shows_after=2)),
    "true for step 1": ("outside-step", put("step/end", "data.step", True)),
    "a context outside turns": ("outside-turn", append("request/context", PROVIDER)),
    "another tool is called": ("tool-pairing", put("tool/call", "data.name", "other")),
    "no result": ("unanswered-call", blank("tool/result", 1)),
    "no system head": (
        "no-system-head",
        lambda log: (blank("system/message")(log), find(log, "system/message", 0))[1]["seq"],
    ),
    "a replacement of nothing": ("bad-replacement", put("user/message", "surfaceOp.startSeq", 0, -2)),
    "a summary of another span": ("compaction-span", put("compaction/summary", "data.shadowedSeqs", [1])),
    "a summary without a price": ("bad-payload", put("compaction/summary", "data.shadowedTokenCount", GONE)),
    "no compaction/end": ("compaction-bracket", blank("compaction/end")),
    "an image that is not there": (
        "image-offload",
        append("image/offload", {"targets": [{"seq": 0, "imageIndexes": [0]}]}),
    ),
    "an unscheduled retry": ("retry-order", append("llm/retry-started", {"retryId": "r", "retry": 1})),
    "a dispatch with true for 1": ("ptc-pairing", put("tool/ptc-dispatch", "data.arguments", {"timeout": True}, 1)),
    "a command that never ran": ("command-pairing", append("command/done", {"commandId": "c"})),
    "a title that cites a record": ("title-citation", put("session/title", "data.messageSeqs", [0])),
    "an empty title": ("bad-payload", put("session/title", "data.title", "")),
    "a relative directory": ("bad-payload", append("working-directory/change", {"cwd": "sub"})),
    "a pending choice without model": ("bad-payload", append("model/selection", {"provider": "p"})),
    "an unknown todo status": ("bad-payload", append("todo/write", {"todos": [{"content": "x", "status": "later"}]})),
    "a subagent turn without reason": ("bad-payload", subagent_without_reason),
    "another session's upload": ("upload-marker", append("session-log-deepseek/delivery-accepted", _UPLOAD)),
    "a child listed twice": ("subagent-catalog", append("subagent/catalog", _CHILD, ("subagent/catalog", _CHILD))),
    "an orphan removal": ("orphan-splice", append("agent/inbox/spliced", _QUEUED | {"removedCount": 1})),
    "queued twice": ("inbox-conflict", append("agent/inbox/spliced", _QUEUED, ("agent/inbox/spliced", _QUEUED))),
    "a round without a goal": ("goal-chain", put("user/message", "data.source.kind", "goal", 1)),
}

TOLERATED: dict[str, Change] = {
    "a bad setting that was replaced": append("plan/mode", {"active": 1}, ("plan/mode", {"active": True})),
    "a record that is no object": put("hook/result", "data", 5),
    "a block that is no object": put("user/message", "data.content.0", "bare", 1),
    "a null count": put("assistant/message", "data.usage.inputTokens", None),
    "junk after the first token": put("assistant/message", "data.stream", [{"time0": 1, "texts": ["a"]}, None]),
    "queued input without content": append("agent/inbox/spliced", _QUEUED),
    "a known type marked ignorable": put("turn/start", "ignorable", True),
    "a null reason": put("turn/end", "data.reason", None),
    "a lone surrogate": put("user/message", "data.content.0", text("\ud83d")[0], -1),
}


def broken(name: str) -> Log:
    log = sound()
    (TOLERATED[name] if name in TOLERATED else BROKEN[name][1])(log)
    return log


@pytest.mark.parametrize("name", BROKEN)
def test_one_cause_is_one_fault(name: str, tmp_path: Path) -> None:
    (code, change), log = BROKEN[name], sound()
    seq = change(log)
    verdict = check(log.write(tmp_path / "log.zstd"))
    assert not verdict.ok
    assert [(found.code, found.seq) for found in verdict.codec.faults if found.is_error] == [(code, seq)]


@pytest.mark.parametrize("name", TOLERATED)
def test_what_dsh_loads_is_no_damage(name: str, tmp_path: Path) -> None:
    verdict = check(broken(name).write(tmp_path / "log.zstd"))
    warnings = {"a null reason": ["null-reason"], "a lone surrogate": ["lone-surrogate"]}
    warnings["a block that is no object"] = ["bad-block"]
    assert [found.code for found in verdict.codec.faults] == warnings.get(name, [])
    assert verdict.ok == (name != "a block that is no object")  # DSH loads that one, and then fails every turn


def test_separate_causes_are_all_listed(tmp_path: Path) -> None:
    log = sound()
    names = ("an extra envelope key", "no result", "a retired source", "no compaction/end", "an orphan removal")
    expected = [(BROKEN[name][0], BROKEN[name][1](log)) for name in names]
    report = check(log.write(tmp_path / "log.zstd")).codec
    assert [(found.code, found.seq) for found in report.faults] == sorted(expected, key=lambda pair: pair[1])


def test_follow_ons_are_counted_and_kept(tmp_path: Path) -> None:
    report = check(broken("no turn/start").write(tmp_path / "log.zstd")).codec
    assert f"({len(report.follow_ons)} more faults up to seq {report.follow_ons[-1].seq} " in report.faults[0].message
    assert {"outside-step", "turn-order"} <= {found.code for found in report.follow_ons}
