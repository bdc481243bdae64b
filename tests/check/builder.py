"""Small logs written by hand, for the event types that no recording holds and for tests of single rules."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tests.rig import Json

ROUTE = {"provider": "deepseek-official", "model": "deepseek-flash"}
IMAGE = {
    "type": "image",
    "attachment": {"attachmentId": "sha256:00", "mediaType": "image/png", "bytes": 70, "width": 1, "height": 1},
}


def text(words: str) -> Json:
    return {"type": "text", "text": words}


class Builder:
    """Each method appends events and returns the seq of the one that matters."""

    def __init__(self, id: str = "built") -> None:
        self.header = {"type": "session", "version": 4, "id": id, "createdAt": 1_790_000_000_000}
        self.header |= {"cwd": "/tmp/dsh-demo", "isSeeded": False, "delegationDepth": 0}
        self.events: list[Json] = []
        self.place = {"turn": 0, "step": 0}

    @property
    def rows(self) -> list[Json]:
        return [self.header, *self.events]

    def add(self, type: str, data: Any, **envelope: Any) -> int:
        seq = len(self.events)
        self.events.append({"type": type, "seq": seq, "time": 1_790_000_000_000 + seq, "data": data, **envelope})
        return seq

    def message(self, role: str, source: Json, *content: Json) -> Json:
        return {"id": f"m{len(self.events)}", "role": role, "source": source, "content": list(content)}

    @contextmanager
    def turn(self) -> Iterator[None]:
        self.place = {"turn": self.place["turn"] + 1, "step": 0}
        self.add("turn/start", {"turn": self.place["turn"]})
        yield
        self.add("turn/end", {"turn": self.place["turn"], "reason": {"kind": "completed"}})

    @contextmanager
    def step(self) -> Iterator[None]:
        self.place = self.place | {"step": self.place["step"] + 1}
        self.add("step/start", dict(self.place))
        if self.place == {"turn": 1, "step": 1}:
            prompt = self.message("system", {"kind": "system-prompt"}, text("Be brief."))
            self.add("system/message", self.place | {"message": prompt}, surfaceOp="append")
            tools = [{"name": "bash", "description": "Run it.", "parameters": {}}]
            self.add("request/header", {"header": {"config": dict(ROUTE), "tools": tools}, "reason": "initial"})
            self.add("request/context", ROUTE | {"contextWindow": 100_000})
        yield
        self.add("step/end", dict(self.place))

    def user(self, *content: Json) -> int:
        return self.add("user/message", self.message("user", {"kind": "user"}, *content), surfaceOp="append")

    def reply(self, *content: Json) -> int:
        message = self.message("assistant", {"kind": "model", **ROUTE}, *content)
        stream = [{"type": "text-chunks", "time0": 1_790_000_000_000, "index": 0, "dt": [1], "texts": ["a", "b"]}]
        data = self.place | {"message": message, "usage": {"inputTokens": 90, "outputTokens": 9}, "stream": stream}
        return self.add("assistant/message", data, surfaceOp="append")

    @contextmanager
    def tool(self, call_id: str, name: str = "bash") -> Iterator[None]:
        self.reply({"type": "tool-call", "id": call_id, "name": name, "arguments": "{}"})
        call = self.add("tool/call", self.place | {"callId": call_id, "name": name, "arguments": "{}"})
        yield
        result = self.message("tool", {"kind": "tool", "callId": call_id}, text("done")) | {"toolCallId": call_id}
        self.add("tool/result", self.place | {"message": result}, surfaceOp="append", sourceEventSeqs=[call])

    def chat(self, turns: int = 1) -> Builder:
        for _ in range(turns):
            with self.turn(), self.step():
                self.user(text(f"question {self.place['turn']}"))
                self.reply(text("answer"))
        return self

    def compact(self, span: list[int]) -> int:
        name, ends = {"compactionId": f"c{len(self.events)}"}, {"start": span[0], "end": span[-1]}
        start = self.add("compaction/start", name | {"turn": None})
        priced = {"shadowedRange": ends, "shadowedSeqs": list(span), "shadowedTokenCount": 20}
        summary = self.add("compaction/summary", name | priced | ROUTE | {"summary": [text("so far")]})
        checkpoint = self.add(
            "user/message",
            self.message("user", {"kind": "compact-checkpoint", **name}, text("so far")),
            surfaceOp={"op": "replace", "startSeq": span[0], "endSeq": span[-1]},
            sourceEventSeqs=[start, summary, *span],
        )
        self.add("compaction/end", name | {"turn": None})
        return checkpoint


def rare_types() -> Builder:
    """A sound log with every known type that the recordings lack."""
    log = Builder("rare-types")
    log.add("agent-preset/selected", {"agentPreset": "standard"})
    log.add("subagent/model-selection-policy", {"allowedModels": [dict(ROUTE), ROUTE | {"model": "other"}]})
    with log.turn(), log.step():
        asked = log.user(text("look"), IMAGE)
        request = log.message("user", {"kind": "dsh-session-title-llm"}, text("Name this."))
        log.add("session/title-llm-request", {"titleProvider": "llm", "messageSeqs": [asked], "messages": [request]})
        log.add("session/title", {"title": "Looking", "messageSeqs": [asked], "source": {"kind": "provider"}})
        with log.tool("code-1", "run_code"):
            _dispatches(log, "code-1")
    with log.turn(), log.step():
        log.user(text("work as a team"))
        with log.tool("call-2"):
            _team(log)
            _records(log, "call-2")
    log.add("schedule/change", {"version": 1, "operation": "delete", "id": "schedule-1"})
    log.add("feedback/message-put", {"sessionId": "rare-types", "item": {"messageId": "m9", "rating": "positive"}})
    log.add("feedback/message-delete", {"sessionId": "rare-types", "messageId": "m9"})
    log.add("feedback/record", {"text": "good"})
    log.add("plugin:notes/mark", {"note": "mine"}, ignorable=True)
    log.add("tool-workflow/run-end", {"runId": "run-1", "stopReason": "completed"})
    with log.turn(), log.step():
        prompt = log.message("system", {"kind": "system-prompt"}, text("See the logo."), IMAGE)
        log.add("system/message", log.place | {"message": prompt}, surfaceOp="append")
        log.reply(text("seen"))
    return log.chat(2)


def _dispatches(log: Builder, root: str) -> None:
    outer = {"rootCallId": root, "parentCallId": root, "subCallId": f"{root}:ptc:1", "name": "bash"}
    inner = outer | {"parentCallId": outer["subCallId"], "subCallId": f"{root}:ptc:2", "name": "ask_user_question"}
    outer["arguments"], inner["arguments"] = {"timeout": 1}, {"questions": [{"id": "q", "question": "Which?"}]}
    log.add("tool/ptc-dispatch-start", outer)
    log.add("tool/ptc-dispatch-start", inner)
    log.add("tool/ptc-dispatch", inner | {"isError": False, "content": [text('{"pending":true}')]})
    log.add("tool/ptc-dispatch", outer | {"isError": False, "content": [text("ok")]})


def _team(log: Builder) -> None:
    team = {"version": 2, "teamId": log.header["id"]}
    member = {"id": "mate", "name": "mate", "description": "", "provider": "spawn", "context": "fresh"}
    task = {"id": "task-1", "subject": "port", "description": "", "blockedBy": [], "writeScopes": []}
    letter = {"id": "letter", "senderId": team["teamId"], "senderName": "main", "targetId": "mate"}
    for revision, (phase, status) in enumerate((("provisioning", "pending"), ("active", "completed")), 1):
        log.add("team/member", team | {"member": member | {"phase": phase}})
        log.add("team/task", team | {"task": task | {"revision": revision, "status": status}})
    log.add("team/message/queued", team | {"message": letter | {"content": [text("start")]}})
    log.add("team/message/delivered", team | {"messageId": "letter", "targetId": "mate"})


def _records(log: Builder, call_id: str) -> None:
    turn = {"turn": log.place["turn"]}
    log.add("approval/asked", {"id": "a1", "toolName": "bash", "callId": call_id})
    log.add("approval/decided", {"id": "a1", "outcome": "allowed-once"})
    log.add("tool-workflow/run-start", {"runId": "run-1", "name": "review"})
    log.add("tool-workflow/agent-start", {"runId": "run-1", "seq": 1, "label": "reader", "childId": "child"})
    log.add("tool-workflow/agent-end", {"runId": "run-1", "seq": 1, "outcome": "completed"})
    log.add("deliverables/presented", turn | {"callId": call_id, "files": [{"path": "report.md"}]})
    log.add("workspace/changes", turn)
    log.add("web/deepseek-search-llm-request", {"endpoint": "search", "apiVersion": "1", "body": {}})
    log.add("hook/invoked", turn | {"point": "PreToolUse", "dialect": "codex", "handlerId": "h"})
    log.add("hook/result", turn | {"point": "PreToolUse", "handlerId": "h", "decision": "pass", "durationMs": 3})
