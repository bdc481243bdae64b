"""What users read in place of an id. The ids are in JSON and never change, though many look like words."""

from dshslim.language import tr, translatable

STATES = {
    "system prompt": translatable("system prompt"),
    "model and tools": translatable("model and tools"),
    "context window": translatable("context window"),
    "queued input": translatable("queued input"),
    "fork marker": translatable("fork marker"),
    "permissions": translatable("permissions"),
    "sandbox": translatable("sandbox"),
    "approval policy": translatable("approval policy"),
    "agent preset": translatable("agent preset"),
    "pending model choice": translatable("pending model choice"),
    "plan mode": translatable("plan mode"),
    "working directory": translatable("working directory"),
    "title": translatable("title"),
    "goal": translatable("goal"),
    "todos": translatable("todos"),
    "schedules": translatable("schedules"),
    "subagent identity": translatable("subagent identity"),
    "subagents": translatable("subagents"),
    "subagent models": translatable("subagent models"),
    "team members": translatable("team members"),
    "team tasks": translatable("team tasks"),
    "team messages": translatable("team messages"),
    "team deliveries": translatable("team deliveries"),
    "unfinished todos": translatable("unfinished todos"),
    "open questions": translatable("open questions"),
    "other state": translatable("other state"),
}
# What fills a log.
CAUSES = {
    "visible_conversation": translatable("visible conversation"),
    "hidden_by_compaction": translatable("hidden by compaction"),
    "tool_output": translatable("tool output"),
    "reasoning": translatable("reasoning"),
    "streams": translatable("replay streams"),
    "repeated_headers_and_prompts": translatable("repeated headers and prompts"),
    "bookkeeping": translatable("bookkeeping"),
}
# What a rewrite does about a reference.
ACTIONS = {
    "carry": translatable("carry the target"),
    "narrow": translatable("narrow to what survives"),
    "filter": translatable("leave that entry out"),
    "remove": translatable("remove the field"),
    "earlier": translatable("name an earlier event"),
    "drop": translatable("drop the event"),
    "leave": translatable("leave it as it is"),
    "refuse": translatable("refuse the cut"),
    "pin": translatable("pin the title"),
}


def state_label(state: str) -> str:
    """State that has no label, such as that of an unknown event type, shows its id."""
    return tr(STATES[state]) if state in STATES else state
