"""Logs that DSH loads, but in which every turn fails: `check` names whatever `repair` changes."""

from pathlib import Path
from typing import Any

import pytest

from dshslim.check.verdict import check
from tests.repair.support import Repaired, load, made, of_type, renumbered
from tests.rig import Json, Judge, Refused, write_log


def written(folder: Path, header: Json, events: list[Json]) -> Path:
    return write_log(folder / "damaged.jsonl.zstd", [header, *renumbered(events)], 50)


def faults(log: Path) -> list[tuple[str, int | None]]:
    verdict = check(log)
    assert verdict.ok == all(found.code == "lone-surrogate" for found in verdict.codec.faults)
    return [(found.code, found.seq) for found in verdict.codec.faults]


def content(event: Json) -> list[Any]:
    return event["data"].get("message", event["data"])["content"]


def queue(events: list[Json], block: Any) -> int:
    message = {"id": "queued", "role": "user", "source": {"kind": "user"}, "content": [block]}
    events.append(made("agent/inbox/spliced", {"target": "next-step", "start": 0, "inserted": [message]}, events[-1]))
    return len(events) - 1


@pytest.mark.parametrize("event_type", ["user/message", "assistant/message", "tool/result"])
def test_a_block_gets_its_type_back(judge: Judge, tmp_path: Path, event_type: str) -> None:
    header, events = load("stateful")
    event = of_type(events, event_type)[-1]
    for block in content(event):
        del block["type"]
    log = written(tmp_path, header, events)
    with pytest.raises(Refused, match="content undefined"):
        judge.next_request(log)
    assert faults(log) == [("bad-block", event["seq"])]
    assert Repaired(judge, log).events == load("stateful")[1]


def test_reasoning_and_tool_calls_get_their_own_types(judge: Judge, tmp_path: Path) -> None:
    header, events = load("stateful")
    types = {block.pop("type") for event in of_type(events, "assistant/message") for block in content(event)}
    assert types == {"text", "reasoning", "tool-call"}
    assert Repaired(judge, written(tmp_path, header, events)).events == load("stateful")[1]


def test_a_hidden_block_is_no_fault(tmp_path: Path) -> None:
    header, events = load("stateful")
    del content(of_type(events, "user/message")[0])[0]["type"]
    assert faults(written(tmp_path, header, events)) == []


@pytest.mark.parametrize("block", [{"colour": "red"}, {"type": "image"}])
def test_a_block_that_cannot_be_read_is_kept_in_a_note(judge: Judge, tmp_path: Path, block: Json) -> None:
    header, events = load("subagents")
    event = of_type(events, "user/message")[-1]
    content(event).append(block)
    log = written(tmp_path, header, events)
    assert faults(log) == [("bad-block", event["seq"])]
    events = Repaired(judge, log).events
    assert content(events[event["seq"]]).pop()["dshslimOriginal"] == block
    assert events == load("subagents")[1]


@pytest.mark.parametrize(
    ("block", "code"), [("bare", "bad-block"), ({"type": "text", "text": "\ud83d"}, "lone-surrogate")]
)
def test_queued_input(judge: Judge, tmp_path: Path, block: Any, code: str) -> None:
    header, events = load("subagents")
    seq = queue(events, block)
    log = written(tmp_path, header, events)
    assert faults(log) == [(code, seq)]
    assert Repaired(judge, log).codes == {code}


def test_half_a_pair_escaped_inside_arguments(judge: Judge, tmp_path: Path) -> None:
    header, events = load("stateful")
    call = of_type(events, "tool/call")[-1]
    reply = of_type(events[: call["seq"]], "assistant/message")[-1]
    call["data"]["arguments"] = content(reply)[-1]["arguments"] = '{"command": "echo \\udc00"}'
    log = written(tmp_path, header, events)
    assert faults(log) == [("lone-surrogate", reply["seq"])]
    assert "lone-surrogate" in Repaired(judge, log).codes


def test_a_change_of_prompt_between_two_replies(judge: Judge, tmp_path: Path) -> None:
    header, events = load("subagents")
    message = {"id": "update", "role": "system", "source": {"kind": "system-prompt"}}
    data = {"turn": 3, "step": 1, "message": message | {"content": [{"type": "text", "text": "Be brief."}]}}
    events[38] = made("system/message", data, events[38], surfaceOp="append")
    log = written(tmp_path, header, events)
    with pytest.raises(Refused):
        judge.next_request(log)
    assert faults(log) == [("stranded-update", 38)]
    assert Repaired(judge, log).codes >= {"stranded-update"}


def test_an_unknown_sandbox_mode_gives_way_to_that_of_the_preset(judge: Judge, tmp_path: Path) -> None:
    header, events = load("never-compacted")
    events[25]["data"]["mode"] = "read-onlx"
    log = written(tmp_path, header, events)
    assert faults(log) == [("unknown-sandbox", 25)]
    assert of_type(Repaired(judge, log, salvage=True).events, "sandbox/mode")[-1]["data"] == {"mode": "read-only"}
