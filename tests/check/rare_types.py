"""A sound log with every known type that the recordings lack."""

from tests.builder import PROVIDER, START, Log, text

IMAGE = {
    "type": "image",
    "attachment": {"attachmentId": "sha256:00", "mediaType": "image/png", "bytes": 70, "width": 1, "height": 1},
}


def rare_types() -> Log:
    log = Log(id="rare-types", settings=False)
    log.add("agent-preset/selected", agentPreset="standard")
    log.add("subagent/model-selection-policy", allowedModels=[dict(PROVIDER), PROVIDER | {"model": "other"}])
    with log.turn(), log.step():
        asked = log.user([*text("look"), dict(IMAGE)])
        request = log.message("user", "Name this.", kind="dsh-session-title-llm")
        log.add("session/title-llm-request", titleProvider="llm", messageSeqs=[asked], messages=[request])
        log.add("session/title", title="Looking", messageSeqs=[asked], source={"kind": "provider"})
        with log.calling(name="run_code") as call_id:
            _dispatches(log, call_id)
    with log.turn(), log.step():
        log.user("work as a team")
        with log.calling(name="bash") as call_id:
            _team(log)
            _records(log, call_id)
    log.add("schedule/change", version=1, operation="delete", id="schedule-1")
    log.add("feedback/message-put", sessionId="rare-types", item={"messageId": "m9", "rating": "positive"})
    log.add("feedback/message-delete", sessionId="rare-types", messageId="m9")
    log.add("feedback/record", text="good")
    log.plugin("plugin:notes/mark", note="mine")
    log.add("tool-workflow/run-end", runId="run-1", stopReason="completed")
    with log.turn(), log.step():
        prompt = log.message("system", [*text("See the logo."), dict(IMAGE)], kind="system-prompt")
        log.system(None, log.append("system/message", **log.at, message=prompt))  # DSH loads it, but cannot send it
        log.reply("seen")
    for event in log.chat(2).events:
        if event["type"] == "assistant/message":
            stream = [{"type": "text-chunks", "time0": START, "index": 0, "dt": [1], "texts": ["a", "b"]}]
            event["data"] |= {"usage": {"inputTokens": 90, "outputTokens": 9}, "stream": stream}
    return log


def _dispatches(log: Log, root: str) -> None:
    outer = {"rootCallId": root, "parentCallId": root, "subCallId": f"{root}:ptc:1", "name": "bash"}
    inner = outer | {"parentCallId": outer["subCallId"], "subCallId": f"{root}:ptc:2", "name": "ask_user_question"}
    outer["arguments"], inner["arguments"] = {"timeout": 1}, {"questions": [{"id": "q", "question": "Which?"}]}
    log.add("tool/ptc-dispatch-start", **outer)
    log.add("tool/ptc-dispatch-start", **inner)
    log.add("tool/ptc-dispatch", **inner, isError=False, content=text('{"pending":true}'))
    log.add("tool/ptc-dispatch", **outer, isError=False, content=text("ok"))


def _team(log: Log) -> None:
    team = {"version": 2, "teamId": log.header["id"]}
    member = {"id": "mate", "name": "mate", "description": "", "provider": "spawn", "context": "fresh"}
    task = {"id": "task-1", "subject": "port", "description": "", "blockedBy": [], "writeScopes": []}
    letter = {"id": "letter", "senderId": team["teamId"], "senderName": "main", "targetId": "mate"}
    for revision, (phase, status) in enumerate((("provisioning", "pending"), ("active", "completed")), 1):
        log.add("team/member", **team, member=member | {"phase": phase})
        log.add("team/task", **team, task=task | {"revision": revision, "status": status})
    log.add("team/message/queued", **team, message=letter | {"content": text("start")})
    log.add("team/message/delivered", **team, messageId="letter", targetId="mate")


def _records(log: Log, call_id: str) -> None:
    log.add("approval/asked", id="a1", toolName="bash", callId=call_id)
    log.add("approval/decided", id="a1", outcome="allowed-once")
    log.add("tool-workflow/run-start", runId="run-1", name="review")
    log.add("tool-workflow/agent-start", runId="run-1", seq=1, label="reader", childId="child")
    log.add("tool-workflow/agent-end", runId="run-1", seq=1, outcome="completed")
    log.add("deliverables/presented", turn=log.turns, callId=call_id, files=[{"path": "report.md"}])
    log.add("workspace/changes", turn=log.turns)
    log.add("web/deepseek-search-llm-request", endpoint="search", apiVersion="1", body={})
    log.add("hook/invoked", turn=log.turns, point="PreToolUse", dialect="codex", handlerId="h")
    log.add("hook/result", turn=log.turns, point="PreToolUse", handlerId="h", decision="pass", durationMs=3)
