"""The one table of event types: how each is decoded, which fields hold positions, and what a cut does with it."""

from enum import StrEnum
from typing import Any

from msgspec import Raw, Struct

from dshslim.log import models
from dshslim.session.watermark import UPLOAD_MARKER


class Carry(StrEnum):
    """What becomes of the events of a type that lie before the cut."""

    NONE = "none"  # they go with their turn
    FIRST = "first"
    LAST = "last"
    ALL = "all"
    UNREPORTED = "unreported"  # those that no notice has reported to the model yet
    FOLD = "fold"  # the type has a rule of its own in rewrite/carry.py


class WhenGone(StrEnum):
    """What a rewrite does about a reference to an event that it drops."""

    CARRY = "carry"
    NARROW = "narrow"
    FILTER = "filter"
    REMOVE = "remove"
    EARLIER = "earlier"
    DROP = "drop"
    LEAVE = "leave"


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
    state: str = ""  # the id of the state that it holds: a key in JSON, which labels.py puts into words
    seq_fields: tuple[SeqField, ...] = ()
    needs_a_target: bool = False  # it goes when all that it names is gone
    # What DSH 0.2.1rc2 writes; any more is a later release's. Brackets hold the keys inside a key, where they matter.
    keys: str = ""
    version: int = 0
    closed: bool = False  # whether DSH 0.2.1rc2 refuses any more


def _seqs(when_gone: WhenGone, *paths: str) -> tuple[SeqField, ...]:
    return tuple(SeqField(tuple(path.split(".")), when_gone) for path in paths)


def _in_turn(name: str, payload: Any = models.InTurn, **more: Any) -> EventType:
    return EventType(name, payload, has_turn=True, **more)


def _state(name: str, carry: Carry, state: str, payload: Any = models.Payload, **more: Any) -> EventType:
    return EventType(name, payload, carry=carry, state=state, **more)


_SPAN = _seqs(WhenGone.NARROW, "shadowedRange.start", "shadowedRange.end", "shadowedSeqs.*")
_CITATIONS = _seqs(WhenGone.FILTER, "messageSeqs.*")

TABLE = (
    _in_turn("turn/start", keys="turn"),
    _in_turn("turn/end", models.TurnEnd, keys="turn reason"),
    _in_turn("step/start", models.InStep, keys="turn step"),
    _in_turn("step/end", models.InStep, keys="turn step"),
    _in_turn(
        "system/message",
        models.StepMessage,
        role="system",
        carry=Carry.FOLD,
        state="system prompt",
        keys="turn step message",
    ),
    _in_turn(
        "developer/message",
        models.StepMessage,
        role="developer",
        seq_fields=_seqs(WhenGone.CARRY, "headerSeq"),
        keys="turn step message headerSeq",
    ),
    EventType("user/message", models.MessageData, role="user", keys="id role content source"),
    _in_turn("assistant/message", models.Reply, role="assistant", keys="turn step message stream usage interrupted"),
    _in_turn("assistant/attempt", models.Attempt, keys="turn step stream"),
    _in_turn("tool/call", models.ToolCall, keys="turn step callId name arguments"),
    _in_turn("tool/result", models.ToolResult, role="tool", keys="turn step message error meta"),
    EventType("tool/ptc-dispatch-start", models.Dispatch, keys="rootCallId parentCallId subCallId name arguments"),
    EventType(
        "tool/ptc-dispatch",
        models.Dispatch,
        keys="rootCallId parentCallId subCallId name arguments isError content meta error",
    ),
    _state(
        "request/header",
        Carry.LAST,
        "model and tools",
        models.RequestHeader,
        keys="header(config tools system adapterDefaults(reasoningEffort maxTokens)) reason startsSeries",
    ),
    _state("request/context", Carry.LAST, "context window", keys="provider model contextWindow systemPromptUpdate"),
    _in_turn(
        "llm/retry", models.Retry, keys="retryId turn step provider mode policyKey retry maxRetries delayMs failure"
    ),
    _in_turn("llm/retry-started", models.Retry, keys="retryId turn step retry"),
    _state(
        "agent/inbox/spliced",
        Carry.FOLD,
        "queued input",
        models.Splice,
        keys="target start removedCount inserted outcome",
    ),
    _state("session/end-seed", Carry.FOLD, "fork marker", models.EndSeed, keys="inherited"),
    _in_turn("compaction/start", models.Bracket, keys="compactionId sourceCommandId turn"),
    EventType(
        "compaction/summary",
        models.Summary,
        seq_fields=_SPAN,
        keys="compactionId sourceCommandId summary shadowedRange shadowedSeqs shadowedTokenCount provider model "
        "rawOutput llmStreamCall maxTokens usage",
    ),
    _in_turn("compaction/end", models.Bracket, keys="compactionId sourceCommandId turn error"),
    EventType("compaction/prune", models.Prune, seq_fields=_SPAN, keys="shadowedRange shadowedSeqs shadowedTokenCount"),
    EventType(
        "image/offload",
        models.Offload,
        seq_fields=_seqs(WhenGone.FILTER, "targets.*.seq"),
        needs_a_target=True,
        keys="targets(seq imageIndexes)",
        closed=True,
    ),
    _state("permission/preset", Carry.LAST, "permissions", keys="preset"),
    _state("sandbox/mode", Carry.LAST, "sandbox", keys="mode source"),
    _state("approval/policy", Carry.LAST, "approval policy", keys="policy source"),
    _state("agent-preset/selected", Carry.ALL, "agent preset", keys="agentPreset"),
    _state("model/selection", Carry.FOLD, "pending model choice", keys="provider model reasoningEffort"),
    _state("plan/mode", Carry.LAST, "plan mode", keys="active"),
    _state("working-directory/change", Carry.LAST, "working directory", keys="cwd"),
    _state("session/title", Carry.LAST, "title", models.Title, seq_fields=_CITATIONS, keys="title messageSeqs source"),
    EventType(
        "session/title-llm-request",
        models.TitleRequest,
        seq_fields=_CITATIONS,
        needs_a_target=True,
        keys="titleProvider messageSeqs route system messages maxTokens reasoningEffort",
    ),
    _state(
        "goal/change",
        Carry.FOLD,
        "goal",
        Raw,
        keys="kind version operation goal(id revision objective phase maxGoalRounds blockedReason(code message)) "
        "roundsStarted createdAt updatedAt cleared(id revision) clearedAt",
        version=1,
        closed=True,
    ),
    _state("todo/write", Carry.FOLD, "todos", keys="todos(content status)"),
    _state("schedule/change", Carry.ALL, "schedules", Raw, keys="version operation schedule id", version=1),
    _state(
        "subagent/descriptor",
        Carry.ALL,
        "subagent identity",
        keys="version mode provider label agentProvider agentModel agentReasoningEffort persona toolFilter",
        version=3,
    ),
    _state(
        "subagent/catalog",
        Carry.ALL,
        "subagents",
        Raw,
        keys="version childId childCreatedAt mode label",
        version=2,
        closed=True,
    ),
    _state("subagent/model-selection-policy", Carry.FIRST, "subagent models", keys="allowedModels(provider model)"),
    _state("team/member", Carry.ALL, "team members", Raw, keys="version teamId member", version=2),
    _state("team/task", Carry.ALL, "team tasks", Raw, keys="version teamId task", version=2),
    _state("team/message/queued", Carry.ALL, "team messages", Raw, keys="version teamId message", version=2),
    _state(
        "team/message/delivered", Carry.ALL, "team deliveries", Raw, keys="version teamId messageId targetId", version=2
    ),
    EventType("feedback/message-put", keys="sessionId item"),
    EventType("feedback/message-delete", keys="sessionId messageId"),
    EventType("command/run", models.Command, keys="commandId name args source"),
    EventType(
        "command/done",
        models.Command,
        seq_fields=_seqs(WhenGone.REMOVE, "sourceEventSeq"),
        keys="commandId kind text sourceEventSeq",
    ),
    EventType(
        UPLOAD_MARKER,
        models.Delivery,
        seq_fields=_seqs(WhenGone.EARLIER, "throughSeq"),
        keys="sessionId sessionFormatVersion throughSeq",
    ),
    EventType("approval/asked", keys="id toolName callId reason"),
    EventType("approval/decided", keys="id outcome"),
    EventType("job/registered", keys="jobId owner kind label startedAt toolCall"),
    EventType(
        "job/settled", keys="jobId owner kind label startedAt toolCall finishedAt status cause producerReported detail"
    ),
    EventType("tool-workflow/run-start", models.Workflow, keys="runId name"),
    EventType("tool-workflow/agent-start", models.Workflow, keys="runId seq label phase childId"),
    EventType("tool-workflow/agent-end", models.Workflow, keys="runId seq outcome"),
    EventType("tool-workflow/run-end", models.Workflow, keys="runId stopReason"),
    _in_turn("deliverables/presented", keys="turn callId files"),
    _in_turn("workspace/changes", keys="turn"),
    EventType("feedback/record", keys="text category"),
    EventType("web/deepseek-search-llm-request", keys="endpoint apiVersion body"),
    _in_turn("hook/invoked", keys="turn point dialect matcher handlerId"),
    _in_turn("hook/result", keys="turn point handlerId decision exitCode stderrSummary durationMs"),
)

# Types of later releases and of plugins. The index holds them as unknown events, and these rows replace its guesses.
LATER = (
    EventType("team/mode", carry=Carry.LAST),
    EventType("workspace-root/change", carry=Carry.LAST),
    EventType("action-cards/decision", carry=Carry.UNREPORTED),
    EventType("plugin:action-cards/decision", carry=Carry.UNREPORTED),
    EventType("plugin:timeline/request", seq_fields=_seqs(WhenGone.LEAVE, "contextSeq")),
    EventType("plugin:timeline/report", carry=Carry.ALL, seq_fields=_seqs(WhenGone.LEAVE, "report.contextSeq")),
    EventType("plugin:translator/request"),
    EventType("plugin:translator/result", seq_fields=_seqs(WhenGone.DROP, "requestSeq")),
)

ROWS = {row.name: row for row in (*TABLE, *LATER)}
BY_NAME = {row.name: row for row in TABLE}
KIND = {row.name: kind for kind, row in enumerate(TABLE)}
UNKNOWN = len(TABLE)
MISSING = UNKNOWN + 1  # the place of an event that a damaged log lacks


def state_of(event_type: str) -> str:
    row = BY_NAME.get(event_type)
    return row.state or event_type if row else event_type
