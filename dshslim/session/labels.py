"""What users read in place of an id. The ids are in JSON and never change, though many look like words."""

STATES = {
    "system prompt": "system prompt",
    "model and tools": "model and tools",
    "context window": "context window",
    "queued input": "queued input",
    "fork marker": "fork marker",
    "permissions": "permissions",
    "sandbox": "sandbox",
    "approval policy": "approval policy",
    "agent preset": "agent preset",
    "pending model choice": "pending model choice",
    "plan mode": "plan mode",
    "working directory": "working directory",
    "title": "title",
    "goal": "goal",
    "todos": "todos",
    "schedules": "schedules",
    "subagent identity": "subagent identity",
    "subagents": "subagents",
    "subagent models": "subagent models",
    "team members": "team members",
    "team tasks": "team tasks",
    "team messages": "team messages",
    "team deliveries": "team deliveries",
    "unfinished todos": "unfinished todos",
    "open questions": "open questions",
    "other state": "other state",
}
# What fills a log.
CAUSES = {
    "visible_conversation": "visible conversation",
    "hidden_by_compaction": "hidden by compaction",
    "tool_output": "tool output",
    "reasoning": "reasoning",
    "streams": "streams",
    "repeated_headers_and_prompts": "repeated headers and prompts",
    "bookkeeping": "bookkeeping",
}
# What a rewrite does about a reference.
ACTIONS = {
    "carry": "carry the target",
    "narrow": "narrow to what survives",
    "filter": "leave that entry out",
    "remove": "remove the field",
    "earlier": "name an earlier event",
    "drop": "drop the event",
    "leave": "leave it as it is",
    "refuse": "refuse the cut",
    "pin": "pin the title",
}


def state_label(state: str) -> str:
    """State that has no label, such as that of an unknown event type, shows its id."""
    return STATES.get(state, state)
