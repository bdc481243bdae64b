"""The one table of event types: how each is decoded, which fields hold positions, and what a cut does with it."""

from enum import StrEnum
from typing import Any

from msgspec import Raw, Struct

from dshslim.log import models


class Carry(StrEnum):
    """What becomes of the events of a type that lie before the cut."""

    NONE = "none"  # they go with their turn
    FIRST = "first"
    LAST = "last"
    ALL = "all"
    FOLD = "fold"  # the type has a rule of its own in rewrite/carry.py
    NEVER = "never"  # dropped from kept turns too, as soon as any seq moves


class WhenGone(StrEnum):
    """What a rewrite does about a reference to an event that it drops."""

    CARRY = "carry the target"
    NARROW = "narrow to what survives"
    FILTER = "leave that entry out"
    REMOVE = "remove the field"
    DROP = "drop the event"


class SeqField(Struct, frozen=True):
    """A payload field that holds a seq. In `path`, a `*` stands for every item of a list."""

    path: tuple[str, ...]
    when_gone: WhenGone


class EventType(Struct, frozen=True):
    name: str
    payload: Any = Raw
    has_turn: bool = False
    role: str | None = None  # of the message, for the five types that stand on the surface
    carry: Carry = Carry.NONE
    label: str = ""  # the state that it holds, in a user's words
    seq_fields: tuple[SeqField, ...] = ()


def _seqs(when_gone: WhenGone, *paths: str) -> tuple[SeqField, ...]:
    return tuple(SeqField(tuple(path.split(".")), when_gone) for path in paths)


def _in_turn(name: str, payload: Any = models.InTurn, **more: Any) -> EventType:
    return EventType(name, payload, has_turn=True, **more)


def _state(name: str, carry: Carry, label: str, payload: Any = models.Payload, **more: Any) -> EventType:
    return EventType(name, payload, carry=carry, label=label, **more)


_SPAN = _seqs(WhenGone.NARROW, "shadowedRange.start", "shadowedRange.end", "shadowedSeqs.*")
_CITATIONS = _seqs(WhenGone.FILTER, "messageSeqs.*")

TABLE = (
    _in_turn("turn/start"),
    _in_turn("turn/end", models.TurnEnd),
    _in_turn("step/start", models.InStep),
    _in_turn("step/end", models.InStep),
    _in_turn("system/message", models.StepMessage, role="system", carry=Carry.FOLD, label="system prompt"),
    _in_turn("developer/message", models.StepMessage, role="developer", seq_fields=_seqs(WhenGone.CARRY, "headerSeq")),
    EventType("user/message", models.Message, role="user"),
    _in_turn("assistant/message", models.Reply, role="assistant"),
    _in_turn("assistant/attempt", models.Attempt),
    _in_turn("tool/call", models.ToolCall),
    _in_turn("tool/result", models.ToolResult, role="tool"),
    EventType("tool/ptc-dispatch-start", models.Dispatch),
    EventType("tool/ptc-dispatch", models.Dispatch),
    _state("request/header", Carry.LAST, "model and tools", models.RequestHeader),
    _state("request/context", Carry.LAST, "context window"),
    _in_turn("llm/retry", models.Retry),
    _in_turn("llm/retry-started", models.Retry),
    _state("agent/inbox/spliced", Carry.FOLD, "queued input", models.Splice),
    _state("session/end-seed", Carry.FOLD, "fork marker", models.EndSeed),
    _in_turn("compaction/start", models.Bracket),
    EventType("compaction/summary", models.Summary, seq_fields=_SPAN),
    _in_turn("compaction/end", models.Bracket),
    EventType("compaction/prune", models.Prune, seq_fields=_SPAN),
    EventType("image/offload", models.Offload, seq_fields=_seqs(WhenGone.FILTER, "targets.*.seq")),
    _state("permission/preset", Carry.LAST, "permissions"),
    _state("sandbox/mode", Carry.LAST, "sandbox"),
    _state("approval/policy", Carry.LAST, "approval policy"),
    _state("agent-preset/selected", Carry.ALL, "agent preset"),
    _state("model/selection", Carry.FOLD, "pending model choice"),
    _state("plan/mode", Carry.LAST, "plan mode"),
    _state("working-directory/change", Carry.LAST, "working directory"),
    _state("session/title", Carry.LAST, "title", models.Title, seq_fields=_CITATIONS),
    EventType("session/title-llm-request", models.TitleRequest, seq_fields=_CITATIONS),
    _state("goal/change", Carry.FOLD, "goal", Raw),
    _state("todo/write", Carry.FOLD, "todos"),
    _state("schedule/change", Carry.ALL, "schedules", Raw),
    _state("subagent/descriptor", Carry.ALL, "subagent identity"),
    _state("subagent/catalog", Carry.ALL, "subagents", Raw),
    _state("subagent/model-selection-policy", Carry.FIRST, "subagent models"),
    _state("team/member", Carry.ALL, "team members", Raw),
    _state("team/task", Carry.ALL, "team tasks", Raw),
    _state("team/message/queued", Carry.ALL, "team messages", Raw),
    _state("team/message/delivered", Carry.ALL, "team deliveries", Raw),
    EventType("feedback/message-put"),
    EventType("feedback/message-delete"),
    EventType("command/run", models.Command),
    EventType("command/done", models.Command, seq_fields=_seqs(WhenGone.REMOVE, "sourceEventSeq")),
    EventType(
        "session-log-deepseek/delivery-accepted",
        models.Delivery,
        carry=Carry.NEVER,
        seq_fields=_seqs(WhenGone.DROP, "throughSeq"),
    ),
    EventType("approval/asked"),
    EventType("approval/decided"),
    EventType("job/registered"),
    EventType("job/settled"),
    EventType("tool-workflow/run-start", models.Workflow),
    EventType("tool-workflow/agent-start", models.Workflow),
    EventType("tool-workflow/agent-end", models.Workflow),
    EventType("tool-workflow/run-end", models.Workflow),
    _in_turn("deliverables/presented"),
    _in_turn("workspace/changes"),
    EventType("feedback/record"),
    EventType("web/deepseek-search-llm-request"),
    _in_turn("hook/invoked"),
    _in_turn("hook/result"),
)

BY_NAME = {row.name: row for row in TABLE}
KIND = {row.name: kind for kind, row in enumerate(TABLE)}
UNKNOWN = len(TABLE)
MISSING = UNKNOWN + 1  # the place of an event that a damaged log lacks
