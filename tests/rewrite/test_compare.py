"""`check --against` must fail for each way in which a cut can go wrong."""

import pytest

from dshslim.check.verdict import check
from dshslim.errors import RefusedError
from dshslim.rewrite import carry
from tests.builder import Log
from tests.rig import recording, rows, write_log


def last(events, type, source=None):
    found = [e for e in events if e["type"] == type and (source is None or e["data"]["source"]["kind"] == source)]
    return found[-1]


def blank(event):
    """Take an event out of effect without moving any seq."""
    event.update(type="feedback/record", data={})


SPOILERS = {
    "sandbox": lambda events: last(events, "sandbox/mode")["data"].update(mode="read-only"),
    "plan mode": lambda events: blank(last(events, "plan/mode")),
    "title": lambda events: last(events, "session/title")["data"].update(title="other"),
    "working directory": lambda events: blank(last(events, "working-directory/change")),
    "goal": lambda events: blank(last(events, "goal/change")),
    "pending model choice": lambda events: blank(last(events, "model/selection")),
    "queued input": lambda events: last(events, "agent/inbox/spliced")["data"].update(inserted=[]),
    "system prompt": lambda events: last(events, "system/message")["data"]["message"].update(
        content=[{"type": "text", "text": "x"}]
    ),
    "summary at seq": lambda events: last(events, "user/message", "compact-checkpoint")["data"]["content"].pop(1),
    "user/message at seq": lambda events: last(events, "user/message", "user")["data"].update(extra=1),
    "step/end at seq": lambda events: last(events, "step/end").update(time=5),
    "assistant/message at seq": lambda events: last(events, "assistant/message")["data"]["stream"].pop(0),
    "the header differs": lambda events: events[0].update(createdAt=1),
    "is not in the original": lambda events: events.append(
        {"type": "feedback/record", "seq": len(events) - 1, "time": 1, "data": {}}
    ),
}


@pytest.mark.parametrize("expected", SPOILERS)
def test_a_spoiled_cut_is_explained(expected, cut, tmp_path):
    made = cut(recording("stateful"), 3)
    assert check(made.out, against=made.source).ok
    events = rows(made.out)
    SPOILERS[expected](events)
    verdict = check(write_log(tmp_path / "spoiled.jsonl.zstd", events), against=made.source)
    assert verdict.codec.ok
    assert not verdict.ok
    assert any(expected in difference.message for difference in verdict.against.differences), verdict.against


def test_the_explanation_gives_both_values(cut, tmp_path):
    made = cut(recording("never-compacted"), 3)
    events = rows(made.out)
    last(events, "sandbox/mode")["data"]["mode"] = "danger-full-access"
    (difference,) = check(write_log(tmp_path / "wide.jsonl", events), against=made.source).against.differences
    assert 'from "read-only" to "danger-full-access"' in difference.details[0]


def test_hidden_messages_that_come_back_are_found(cut, tmp_path):
    made = cut(recording("auto-compacted"), 12)
    events = rows(made.out)
    end = events.index(last(events, "compaction/start"))
    undone = events[:end]
    for event in events[end:]:
        is_part = event["type"].startswith("compaction/") or isinstance(event.get("surfaceOp"), dict)
        undone.append({"type": "feedback/record", "seq": event["seq"], "time": 1, "data": {}} if is_part else event)
    kept = [event for event in undone if event["type"] != "feedback/record"]
    seqs = {event["seq"]: seq for seq, event in enumerate(kept[1:])}
    for event in kept[1:]:
        event["seq"] = seqs[event["seq"]]
        if "sourceEventSeqs" in event:
            event["sourceEventSeqs"] = [seqs[seq] for seq in event["sourceEventSeqs"]]
        if "throughSeq" in event["data"]:
            event["data"]["throughSeq"] = event["seq"] - 1
    verdict = check(write_log(tmp_path / "undone.jsonl", kept), against=made.source)
    assert verdict.codec.ok
    assert any("the model sees" in difference.message for difference in verdict.against.differences)


def test_a_rewrite_that_loses_state_never_appears(cut, tmp_path, monkeypatch):
    in_force = carry.in_force
    monkeypatch.setattr(
        carry, "in_force", lambda index, type, before: [] if type == "plan/mode" else in_force(index, type, before)
    )
    with pytest.raises(RefusedError, match="plan mode"):
        cut(recording("stateful"), 3)
    assert list(tmp_path.iterdir()) == []


def test_the_usage_that_an_earlier_cut_corrected_is_no_difference(cut, tmp_path):
    def talk(log):
        with log.turn(), log.step():
            log.user("word " * 5000)
            log.reply("yes", usage={"inputTokens": 7000 * log.turns, "outputTokens": 1})

    whole = Log()
    for _ in range(4):
        talk(whole)
    grown = Log()
    grown.events, grown.surface, grown.turns, grown.time = cut(whole, 3).events, ["not empty"], 4, whole.time
    grown.ids = whole.ids
    talk(whole)
    talk(grown)
    twice, original = cut(grown, 2), whole.write(tmp_path / "whole.jsonl")
    assert all(reply["data"]["usage"]["inputTokens"] < 28_000 for reply in twice.of("assistant/message"))
    assert check(twice.out, against=original).ok

    events = rows(cut(grown, 3).out)
    next(e for e in events if e["type"] == "assistant/message")["data"]["usage"]["inputTokens"] = 1
    assert not check(write_log(tmp_path / "spoiled.jsonl", events), against=original).ok
