"""One function for each kind of fault. Each puts it at the `nth` place where it can sit, counted round."""

from __future__ import annotations

import copy
from collections.abc import Callable

from tests.repair.support import made, of_type
from tests.rig import Json

Events = list[Json]
Fault = Callable[[Events, int], None]


def _nth(events: Events, event_type: str, nth: int, fits: Callable[[Json], object] = bool) -> Json:
    found = [event for event in of_type(events, event_type) if fits(event)]
    return found[nth % len(found)]


def _insert_after(events: Events, anchor: Json, *new: Json) -> None:
    at = events.index(anchor) + 1
    events[at:at] = new


def _cited(events: Events) -> set[int]:
    return {seq for event in events if event.get("surfaceOp") != "append" for seq in event.get("sourceEventSeqs", ())}


def null_reason(events: Events, nth: int) -> None:
    _nth(events, "turn/end", nth)["data"]["reason"] = None


def no_stream(events: Events, nth: int) -> None:
    _nth(events, "assistant/message", nth)["data"].pop("stream", None)


def retired_source(events: Events, nth: int) -> None:
    message = _nth(events, "user/message", nth, lambda event: event["data"]["source"]["kind"] == "user")
    message["data"]["source"] = {"kind": "plugin", "plugin": "notes"}


def bad_title(events: Events, nth: int) -> None:
    step = _nth(events, "step/start", nth)
    title = {"title": "A title", "messageSeqs": [step["seq"]], "source": {"kind": "fallback"}}
    _insert_after(events, step, made("session/title", title, step))


def orphan_splice(events: Events, nth: int) -> None:
    start = _nth(events, "step/start", nth * 3)
    removal = {"target": "next-step", "start": 0, "removedCount": 9, "inserted": []}
    _insert_after(events, start, made("agent/inbox/spliced", removal, start))


def repeated_retry(events: Events, nth: int) -> None:
    reply = _nth(events, "assistant/message", nth)
    place = {key: reply["data"][key] for key in ("turn", "step")}
    started = {"retryId": f"retry-{nth}", **place, "retry": 1}
    retry = started | {"provider": "deepseek-official", "mode": "normal", "policyKey": "k", "delayMs": 1}
    retry["failure"] = {"message": "busy", "code": "SERVER"}
    pair = [("llm/retry", retry), ("llm/retry-started", started)]
    _insert_after(events, events[events.index(reply) - 1], *(made(*part, reply) for part in pair * 2))


def unanswered_call(events: Events, nth: int) -> None:
    cited = _cited(events)
    events.remove(_nth(events, "tool/result", nth, lambda e: e["surfaceOp"] == "append" and e["seq"] not in cited))


def open_compaction(events: Events, nth: int) -> None:
    resumed = max((events.index(event) for event in of_type(events, "session/end-seed")), default=0)
    end = _nth(events[resumed:], "turn/end", nth)
    start = made("compaction/start", {"compactionId": f"open-{nth}", "turn": end["data"]["turn"]}, end)
    events.insert(events.index(end), start)


def repeated_dispatch(events: Events, nth: int) -> None:
    call = _nth(events, "tool/call", nth)
    root = call["data"]["callId"]
    start = {"rootCallId": root, "parentCallId": root, "subCallId": f"{root}:ptc:1", "name": "read", "arguments": {}}
    ends = [start | {"isError": False, "content": [{"type": "text", "text": text}]} for text in ("one", "two", "two")]
    parts = [("tool/ptc-dispatch-start", start), ("tool/ptc-dispatch", ends[0])]
    parts += [("tool/ptc-dispatch-start", start)] * 2 + [("tool/ptc-dispatch", end) for end in ends[1:]]
    _insert_after(events, call, *(made(*part, call) for part in parts))


def prune_outside_turn(events: Events, nth: int) -> None:
    cited = _cited(events)
    result = _nth(events, "tool/result", nth, lambda e: "sourceEventSeqs" in e and e["seq"] not in cited)
    seq, data = result["seq"], copy.deepcopy(result["data"])
    data["message"]["content"] = [{"type": "text", "text": "[pruned]"}]
    span = {"shadowedRange": {"start": seq, "end": seq}, "shadowedSeqs": [seq], "shadowedTokenCount": 5}
    replace = {"op": "replace", "startSeq": seq, "endSeq": seq}
    end = _nth(events[events.index(result) :], "turn/end", 0)
    pruned = made("tool/result", data, end, surfaceOp=replace, sourceEventSeqs=[seq])
    _insert_after(events, end, made("compaction/prune", span, end), pruned)


def late_turn_numbers(events: Events, nth: int) -> None:
    for event in events:
        if isinstance(event["data"].get("turn"), int):
            event["data"]["turn"] += 7 + nth


def message_before_prompt(events: Events, nth: int) -> None:
    """Inside the first step, or outside any turn."""
    prompt = _nth(events, "system/message", 0)
    first = _nth(events, "user/message", 0)
    events.remove(first)
    events.insert(events.index(prompt) if nth % 2 else 0, first)


# Each with the code under which a repair reports it.
FAULTS = {
    null_reason: "null-reason",
    no_stream: "bad-stream",
    retired_source: "retired-source",
    bad_title: "title-citation",
    orphan_splice: "orphan-splice",
    repeated_retry: "retry-order",
    unanswered_call: "unanswered-call",
    open_compaction: "compaction-bracket",
    repeated_dispatch: "ptc-pairing",
    prune_outside_turn: "outside-turn",
    late_turn_numbers: "turn-order",
    message_before_prompt: "no-system-head",
}
