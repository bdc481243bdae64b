"""The scripts behind `fixtures/home`, one for each session, and `heavy` for benchmarks."""

from __future__ import annotations

import shlex
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from .content import AWKWARD, png
from .driver import MODEL, PROVIDER, window
from .logs import rows
from .model import call, say
from .stage import Stage

Scenario = Callable[[Stage], None]
SCENARIOS: dict[str, Scenario] = {}


def scenario(play: Scenario) -> Scenario:
    SCENARIOS[play.__name__.replace("_", "-")] = play
    return play


def _snapshot(stage: Stage) -> Path:
    return stage.home.with_name("snapshot")


def _restore_snapshot(stage: Stage) -> None:
    shutil.rmtree(stage.home)
    _snapshot(stage).rename(stage.home)


@scenario
def chat_bot(stage: Stage) -> None:
    """Permissions set early, one /compact long before the end, restarts in between."""
    with stage.running() as dsh:
        stage.chat(3)
        dsh.command(stage.id, "/permission danger-full-access")
        stage.chat(22)
        dsh.command(stage.id, "/compact")
    for turns in (45, 30):
        with stage.running():
            stage.chat(turns)


@scenario
def never_compacted(stage: Stage) -> None:
    """No summary and no restart; read-only, so losing the state would widen the agent's rights."""
    with stage.running() as dsh:
        stage.code(1, lines=30)
        dsh.command(stage.id, "/permission read-only")
        stage.code(11, lines=30)


@scenario
def auto_compacted(stage: Stage) -> None:
    """DSH prunes tool results and compacts in mid-turn, many times, across every possible cut."""
    for turns in (14, 10):
        with stage.running(window(40_000)):
            stage.code(turns)


@scenario
def stateful(stage: Stage) -> None:
    """Instructions, skills, goal, directory, model, title and plan mode set early; input pending at the end."""
    id = stage.id
    stage.write("AGENTS.md", "Always answer in rhyme. RULE-7731.\n")
    stage.add_skill("deploy")
    (stage.workspace / "sub").mkdir()
    with stage.running() as dsh:
        todo = call("todo_write", todos=[{"content": "ship", "status": "in_progress"}])
        dsh.turn(id, "set up", [call("working_directory", cd="sub")], [todo], [say("ready")])
        dsh.command(id, "/permission danger-full-access")
        dsh.turn(id, "make a goal", [call("create_goal", objective="finish the migration", max_goal_rounds=2)])
        dsh.settle(id)
        stage.chat(2)
        dsh.command(id, "/goal edit finish the migration and its docs")
        dsh.append(id, "model/selection", {"provider": PROVIDER, "model": MODEL, "reasoningEffort": "max"})
        dsh.append(id, "session/title", {"title": "迁移计划", "messageSeqs": [], "source": {"kind": "user"}})
        dsh.command(id, "/plan")
        stage.chat(6)
        dsh.command(id, "/compact")
    with stage.running() as dsh:
        stage.chat(8)
        dsh.send(id, "queued, not yet answered", "inject")
        dsh.command(id, "/goal")
        time.sleep(6)  # DSH writes the projection cache behind
        shutil.copytree(stage.home, _snapshot(stage))  # a clean exit would cancel the pending input
    _restore_snapshot(stage)


@scenario
def subagents(stage: Stage) -> None:
    """A parent with a spawned child and a forked (seeded) child."""
    with stage.running() as dsh:
        stage.chat(4)
        dsh.turn(stage.id, "delegate", [call("subagent", description="survey", prompt="count the files")])
        stage.chat(2)
        dsh.turn(stage.id, "fork", [call("subagent_fork", description="second look", prompt="check the above")])
        stage.chat(6)


@scenario
def retries(stage: Stage) -> None:
    """Retried requests and turns that end in an error."""
    with stage.running() as dsh:
        for _ in range(3):
            stage.chat(2)
            dsh.turn(stage.id, "flaky", 503, 429, [say("recovered")])
            dsh.turn(stage.id, "rejected", 400)
        stage.chat(1)


@scenario
def reconfigured(stage: Stage) -> None:
    """Tools and the system prompt change between restarts: developer messages and in-history system messages."""
    persona = {"id": "system-prompt", "config": {"personaPrefix": "You are a poet."}}
    for patch in ([{"id": "tool-todo", "disabled": True}], [], [persona], []):
        with stage.running(patch):
            stage.chat(3)


@scenario
def odd_content(stage: Stage) -> None:
    """Images with an offload, a lone surrogate, line separators, markup, and text that looks like an event."""
    id = stage.id
    with stage.running() as dsh:
        for number, text in enumerate(AWKWARD * 2):
            dsh.turn(id, [say(text), png(number * 30)] if number in (1, 5) else text, [say(text)])
            if number == 6:
                prompts = [e for e in rows(dsh.log(id)) if e["type"] == "user/message"]
                targets = [{"seq": e["seq"], "imageIndexes": [0]} for e in prompts if len(e["data"]["content"]) > 1]
                dsh.append(id, "image/offload", {"targets": targets})


@scenario
def crashed(stage: Stage) -> None:
    """Copied while a tool was running: the last turn is open and its call has no result."""
    with stage.running() as dsh:
        dsh.turn(stage.id, "begin")
        dsh.command(stage.id, "/permission danger-full-access")
        stage.chat(6)
        stage.write("build.sh", "sleep 1; " + shlex.join(["cp", "-r", str(stage.home), str(_snapshot(stage))]))
        dsh.turn(stage.id, "build it", [call("bash", command="sh build.sh", description="build")])
    _restore_snapshot(stage)


@scenario
def usage_3x(stage: Stage) -> None:
    """Chinese and English, never compacted, with usage reported at three times characters / 4."""
    with stage.running(usage_factor=3):
        for _ in range(10):
            stage.chat(3)
            stage.code(1, steps=2, lines=30, thought=30)


@scenario
def heavy(stage: Stage) -> None:
    """A long coding session, the unit that is tiled for benchmarks."""
    with stage.running(window(200_000)):
        stage.code(120, steps=9, lines=200, thought=260)
