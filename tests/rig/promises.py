"""What a rewrite must preserve, as comparisons of raw events and of DSH's views (`Dsh.load`) of two logs."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from .logs import Json

_TALK = ("user/message", "assistant/message", "tool/result")
# A rewrite may narrow or drop these even in a kept turn.
_MAY_GO = ("compaction/", "session-log-deepseek/", "session/title", "command/done", "image/offload")
# In characters: room for the opening turn (system prompt, tools, carried state) and for the digest.
_OPENING_ALLOWANCE = 250_000
_DIGEST_ALLOWANCE = 24_000


def _message(event: Json) -> Json:
    return event["data"] if event["type"] == "user/message" else event["data"]["message"]


def _text(message: Json) -> str:
    return "".join(block.get("text", "") for block in message["content"])


def _gist(message: Json) -> tuple[str, str, Any]:
    return message["role"], message["source"]["kind"], message["content"]


def _is_checkpoint(message: Json) -> bool:
    return message["source"]["kind"] == "compact-checkpoint"


def _appended(event: Json) -> bool:
    return event["type"] in _TALK and event["surfaceOp"] == "append"


def _pending_model(events: list[Json]) -> Json | None:
    pending = None
    for event in events:
        if event["type"] == "model/selection":
            pending = event["data"]
        elif event["type"] == "request/header" and pending:
            config = event["data"]["header"]["config"]
            if all(config.get(key) == pending.get(key) for key in ("provider", "model", "reasoningEffort")):
                pending = None
    return pending


def state(view: Json, events: list[Json]) -> Json:
    """What a user would notice losing, free of log positions."""
    folded = view["state"]
    children, chunk = [], folded["subagentCatalog"].get("head")
    while chunk:
        children, chunk = chunk["values"] + children, chunk.get("previous")
    return {
        "permissions": {key: folded["permissions"].get(key) for key in ("preset", "sandbox", "approval")},
        "working directory": folded["workingDirectory"],
        "title": folded["title"],
        "plan mode": folded["plan"]["active"],
        "goal": [folded["goal"]["current"], folded["goal"]["failure"]],
        "queued input": folded["inbox"],
        "subagents": children,
        "subagent identity": {k: v for k, v in (folded["subagent"].get("identity") or {}).items() if k != "seq"},
        "subagent models": folded["subagentModelSelectionPolicy"],
        "model and tools": view.get("header"),
        "context window": folded["contextPressure"].get("contextWindow"),
        "pending model": _pending_model(events),
        "agent preset": next((e["data"] for e in reversed(events) if e["type"] == "agent-preset/selected"), None),
        "system prompt": [_text(m) for m in view["messages"] if m["role"] == "system"],
    }


def gauge(view: Json) -> int:
    """The context size that DSH's interface shows."""
    pressure = view["state"]["contextPressure"]
    return pressure.get("pressureTokens", 0) + pressure["surfaceTokens"] - pressure.get("sampledSurfaceTokens", 0)


def first_kept(old: list[Json], before: Json, keep: str) -> int:
    """The seq of the first kept turn's start, or the log's length if no turn is kept."""
    starts = [e["seq"] for e in old if e["type"] == "turn/start"]
    if keep != "visible":
        return starts[-min(int(keep), len(starts))] if int(keep) and starts else len(old)
    visible = {m["id"] for m in before["messages"]}
    oldest = next((e["seq"] for e in old if _appended(e) and _message(e)["id"] in visible), len(old))
    return max((seq for seq in starts if seq <= oldest), default=0)


def _essence(events: list[Json]) -> Iterator[tuple[int, str]]:
    """Each event that must survive in a kept turn, without the fields that a rewrite may change."""
    last_reply = max((e["seq"] for e in events if e["type"] == "assistant/message"), default=0)
    for event in events:
        if event["type"].startswith(_MAY_GO) or event.get("surfaceOp", "append") != "append":
            continue
        skip = ["turn", "headerSeq", "requestSeq"] + (["usage", "stream"] if event["seq"] >= last_reply else [])
        data = {key: value for key, value in event["data"].items() if key not in skip}
        line = json.dumps([event["type"], event["time"], data], sort_keys=True)
        yield event["seq"], re.sub(r'(forked-tool-result-[^"]*-)\d+', r"\1", line)


def state_faults(old: list[Json], new: list[Json], before: Json, after: Json, keep: str) -> Iterator[str]:
    # A turn's start clears the todos, so they cannot outlive the last turn.
    if keep != "0" and before["state"]["todos"] != after["state"]["todos"]:
        yield "state: todos changed"
    was, now = state(before, old), state(after, new)
    yield from (f"state: {key} changed" for key in was if was[key] != now[key])


def transcript_faults(old: list[Json], new: list[Json], cut: int, keep: str) -> Iterator[str]:
    kept = sum(e["type"] == "turn/start" for e in old[cut:])
    turns = sum(e["type"] == "turn/start" for e in new)
    if not kept <= turns <= kept + 1 + (keep == "visible"):
        yield f"turns: {turns}, expected {kept} and an opening turn"
    size, allowed = len(json.dumps(new)), len(json.dumps(old[cut:])) + _OPENING_ALLOWANCE
    if size > allowed:
        yield f"size: {size} characters of JSON, where {allowed} would do"
    # `in` consumes the iterator, which makes this a test of order too.
    remaining = (item for _, item in _essence(new))
    for seq, item in _essence(old[cut:]):
        if item not in remaining:
            yield f"transcript: {old[seq]['type']} at seq {seq} is missing or changed"
            break


def context_faults(old: list[Json], before: Json, after: Json, cut: int, keep: str) -> Iterator[str]:
    if keep == "visible":
        if list(map(_gist, before["messages"])) != list(map(_gist, after["messages"])):
            yield "context: differs from the original"
        return
    seqs = {_message(e)["id"]: e["seq"] for e in old if _appended(e)}
    expected = [_gist(m) for m in before["messages"] if seqs.get(m["id"], -1) >= cut]
    talk = [m for m in after["messages"] if m["role"] not in ("system", "developer")]
    found = [_gist(m) for m in talk if not _is_checkpoint(m)]
    if found != expected:
        yield (
            f"context: the model sees {len(found)} messages beside the summary, "
            f"not the {len(expected)} that it saw of the kept turns"
        )
    yield from _summary_faults("\n".join(_text(m) for m in talk if _is_checkpoint(m)), before, seqs, cut)


def _summary_faults(seen: str, before: Json, seqs: dict[str, int], cut: int) -> Iterator[str]:
    earlier = [m for m in before["messages"] if _is_checkpoint(m)]
    for checkpoint in earlier:
        summary = re.search(r"<compacted-summary>(.*)</compacted-summary>", _text(checkpoint), re.S)
        if summary and checkpoint["id"] not in seqs and summary[1].strip() not in seen:
            yield "summary: the newest summary is gone"
    dropped = [m for m in before["messages"] if seqs.get(m["id"], cut) < cut and m["source"]["kind"] == "user"]
    if dropped:
        opening = re.match(r"[\w ]{0,20}", _text(dropped[-1]))[0].strip()
        if "<compacted-summary>" not in seen or opening not in seen:
            yield "summary: it does not mention the last request that left the context"
    if len(seen) > sum(len(_text(m)) for m in earlier) + _DIGEST_ALLOWANCE:
        yield f"summary: {len(seen)} characters"
