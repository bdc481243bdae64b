"""Slimming a session that the real DSH holds, for the SDK and for a chat bot."""

import os
import random
import signal
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from dshslim.home.lease import lease
from dshslim.home.locate import find_session
from tests.command import ask, run
from tests.plugin.holding import Bot, Python, backups, said, until
from tests.plugin.support import parts, use_python, with_plugin
from tests.rig import Dsh, call, rows, say

pytestmark = pytest.mark.dsh


@pytest.fixture(scope="module")
def running():
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(1) as thread:  # a socket's path must be short
        folder = Path(name)
        python, bot, acp = Python(folder), Bot(folder, "bot"), Bot(folder, "editor", "acp")
        no_rounds = {"id": "goal-round-driver", "disabled": True}  # so that an armed goal sits between two rounds
        with with_plugin(folder / "home", python.path, patch=[bot.row, acp.row, no_rounds]) as dsh:
            yield SimpleNamespace(dsh=dsh, home=dsh.home, python=python, bot=bot, acp=acp, later=thread.submit)


@pytest.fixture
def held(running):
    yield running
    running.python.hold.unlink(missing_ok=True)
    (running.home / "dshslim/config.toml").unlink(missing_ok=True)
    use_python(running.home, running.python.path)


def noise(seed, size=3000):
    return random.Random(seed).randbytes(size).hex()


def talk(dsh, id, turns=4):
    for number in range(turns):
        assert dsh.turn(id, f"q{number}", [say(noise(number))]) == "completed"


def slim(dsh, id, words="1"):
    return dsh.command(id, f"/slim {words}")["result"]


def in_the_gap(held, id):
    """Starts `/slim 1`, and returns its future outcome and Python's pid once the session is closed."""
    held.python.hold.touch()
    return held.later(slim, held.dsh, id), held.python.await_gap()


def prompt(dsh, id, text):
    dsh.harness.client.session_prompt(id, [say(text)])


def test_prompts_in_the_gap_are_answered_once_and_in_order(held):
    dsh = held.dsh
    talk(dsh, "sdk")
    outcome, _ = in_the_gap(held, "sdk")
    for text in "abc":
        prompt(dsh, "sdk", text)
    held.python.hold.unlink()
    assert "keeping 1 of 4 turns" in outcome.result()["text"]
    dsh.settle("sdk")
    assert dsh.turn("sdk", "d") == "completed"
    dsh.settle("sdk")
    assert said(dsh.log("sdk")) == ["q3", "a", "b", "c", "d"]
    assert [row["type"] for row in rows(dsh.log("sdk")) if "command/" in row["type"]] == ["command/run", "command/done"]
    assert parts(held.home)["held"]["last"]["code"] == "slimmed"
    run(held.home, "verify", "sdk")


def test_a_bot_goes_on_with_its_first_agent_object_and_its_tools(held):
    dsh, bot = held.dsh, held.bot
    for round in "ab":
        for number in range(3):
            dsh.model.script.append([say(noise(number))])
            bot.say(f"q{number}")
        dsh.settle("bot")
        outcome, _ = in_the_gap(held, "bot")
        bot.say(f"{round} in the gap")
        held.python.hold.unlink()
        assert outcome.result()["kind"] == "success"
        bot.say(f"{round} after it")
        dsh.settle("bot")
        assert said(dsh.log("bot")) == ["q2", f"{round} in the gap", f"{round} after it"]
        assert "react" in [tool["name"] for tool in dsh.model.requests[-1]["tools"]]


def test_nothing_is_released_without_a_gain_or_for_other_words_than_keep(held):
    talk(held.dsh, "words", 2)
    assert "Nothing to gain" in slim(held.dsh, "words", "50")["text"]
    for words in ("1 --home /tmp", "--summary-file=notes.txt"):
        assert "takes nothing but" in slim(held.dsh, "words", words)["text"]
    assert not held.python.asked('"held-apply","session":"words"')


def test_work_under_way_is_never_disturbed(held):
    dsh, seen = held.dsh, []
    talk(dsh, "busy")
    dsh.turn("busy", "a turn", lambda: seen.append(slim(dsh, "busy")) or [say("ok")])
    dsh.turn("busy", "a job", [call("bash", command="sleep 200", description="wait", run_in_background=True)])
    seen.append(slim(dsh, "busy"))
    talk(dsh, "goal")
    dsh.command("goal", "/goal finish the report")
    seen.append(slim(dsh, "goal"))
    assert [outcome["text"][:13] for outcome in seen] == ["A turn, a job"] * 3
    dsh.command("goal", "/goal pause")
    assert "Slimmed" in slim(dsh, "goal")["text"]
    held.acp.say("hello")
    dsh.settle("editor")
    assert "ACP" in slim(dsh, "editor")["text"]
    assert not held.python.asked('"busy"')


def test_the_session_reopens_when_another_process_lets_go_of_it(held):
    dsh = held.dsh
    talk(dsh, "taken")
    outcome, _ = in_the_gap(held, "taken")
    prompt(dsh, "taken", "waiting")
    with lease(find_session("taken", held.home)):
        held.python.hold.unlink()
        until(lambda: parts(held.home)["held"].get("last", {}).get("code") == "waiting-to-reopen")
    assert outcome.result()["kind"] == "error"
    dsh.settle("taken")
    assert said(dsh.log("taken")) == ["q0", "q1", "q2", "q3", "waiting"]


def test_the_session_outlives_python(held):
    dsh = held.dsh
    talk(dsh, "crash")
    outcome, pid = in_the_gap(held, "crash")
    prompt(dsh, "crash", "waiting")
    os.kill(pid, signal.SIGKILL)
    assert outcome.result()["kind"] == "error"
    dsh.settle("crash")
    use_python(held.home, held.home / "missing")
    assert slim(dsh, "crash")["kind"] == "error"
    assert said(dsh.log("crash")) == ["q0", "q1", "q2", "q3", "waiting"]


def test_it_slims_by_itself_only_with_a_strategy_and_near_the_limit(held):
    dsh, config = held.dsh, held.home / "dshslim/config.toml"
    talk(dsh, "auto", 2)
    assert not held.python.asked('"auto"')
    config.write_text('strategy = "aggressive"\ncritical = "150k"\n')
    talk(dsh, "auto", 1)
    until(lambda: held.python.asked('"auto"'))
    talk(dsh, "auto", 3)
    while dsh.log("auto").stat().st_size < 135_000:
        dsh.turn("auto", "more", [say(noise(dsh.log("auto").stat().st_size))])
        dsh.settle("auto")
    until(lambda: backups(held.home, "auto"))
    assert dsh.turn("auto", "last") == "completed"
    assert dsh.log("auto").stat().st_size < 100_000
    assert held.python.asked('"held-plan","session":"auto","in_chat') == 2
    assert [backup["reason"] for backup in ask(held.home, "backups", "auto")["backups"]] == ["watch aggressive"]


def test_a_shutdown_in_the_gap_leaves_a_session_that_resumes(tmp_path):
    python = Python(tmp_path)
    python.hold.touch()
    with with_plugin(tmp_path / "home", python.path, workspace=tmp_path) as dsh:
        talk(dsh, "down", 12)
        (dsh.home / "dshslim/config.toml").write_text('strategy = "aggressive"\ncritical = "60k"\n')
        talk(dsh, "down", 1)
        pid = python.await_gap()
        prompt(dsh, "down", "just before the end")
    assert "just before the end" in str(rows(dsh.log("down")))
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
    with Dsh(dsh.home) as dsh:
        dsh.resume("down")
        assert dsh.turn("down", "back") == "completed"
        dsh.settle("down")
        assert said(dsh.log("down"))[:12] == [f"q{number}" for number in range(12)]


def test_another_dsh_turns_off_this_part_alone(tmp_path):
    (other := tmp_path / "other.mjs").write_text("""
        export const inject = ['agents']
        export const apply = (ctx) => void ctx.on('agent/created', ({ agent }) => {
          const followup = agent.followup.bind(agent)
          agent.followup = (input) => followup(input)
        })
    """)
    with with_plugin(tmp_path / "home", patch=[{"insert": [{"id": "other", "name": str(other)}]}]) as dsh:
        talk(dsh, "other", 2)
        assert "this release of DSH" in slim(dsh, "other")["text"]
        assert [name for name, part in parts(dsh.home).items() if not part["on"]] == ["held"]
        assert "relies on:  agent.followup" in run(dsh.home, "plugin", "status").stdout


def test_a_slim_is_undone_if_the_session_does_not_reopen():
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(2) as threads:
        python, bot = Python(Path(name)), Bot(Path(name), "bot")
        with with_plugin(Path(name, "home"), python.path, patch=[bot.row]) as dsh:
            for text in ("a", "b", "refuse twice"):
                dsh.model.script.append([say(noise(text))])
                bot.say(text)
            dsh.settle("bot")
            python.hold.touch()
            outcome = threads.submit(slim, dsh, "bot")
            python.await_gap()
            waiting = threads.submit(bot.say, "wait for the answer")
            python.hold.unlink()
            waiting.result()
            assert "wait for the answer" in str(dsh.model.requests[-1])
            assert "undone" in outcome.result()["text"]
            dsh.settle("bot")
            assert said(dsh.log("bot")) == ["a", "b", "refuse twice", "wait for the answer"]
