"""A suggested command names the session, and helps when it is run as it stands."""

import re
import shlex
import shutil

import pytest

from tests.builder import Log
from tests.command import ask, run
from tests.homes import copy_home
from tests.rig import odd, recording, rows, write_log


@pytest.fixture
def home(tmp_path):
    return copy_home(tmp_path)


def quoted(text):
    return shlex.split(re.search("`dshslim ([^`]*)`", text)[1])


def last_command(output):
    return shlex.split(re.findall("^  dshslim (.*)", output, re.MULTILINE)[-1])


def test_doctor_names_the_session_in_every_form_of_its_answer(home):
    one = ask("doctor", "odd-content", "--home", home)
    (listed,) = (each for each in ask("doctor", "--home", home)["sessions"] if each["session"] == "odd-content")
    for text in (one["findings"][0]["message"], listed["findings"][0]["message"], run("doctor", "--home", home).stdout):
        assert quoted(text) == ["check", "odd-content", "--home", str(home)]


def test_analyze_names_the_session(home):
    run(home, "slim", "retries", "--yes")
    assert quoted(run(home, "analyze", "retries").stdout) == ["turnstats", "retries"]


def test_doctor_mends_in_place_in_a_home_of_sessions_alone(home, tmp_path):
    recording("subagents", home).write_bytes(odd("null-reason").read_bytes())
    bare = tmp_path / "bare"
    shutil.copytree(home / "sessions", bare / "sessions")
    run(bare, *quoted(ask(bare, "doctor", "subagents")["findings"][0]["hint"]), "--yes")
    assert ask(bare, "doctor", "subagents")["findings"] == []


def test_a_limit_that_gains_nothing_leads_to_the_plain_slim(home):
    command = last_command(run(home, "slim", "chat-bot", "40%").stdout)
    assert command == ["slim", "chat-bot"]
    assert ask(home, *command, "--yes")["changed"]


@pytest.mark.parametrize("asked", ["slim", "analyze"])
def test_a_log_full_of_tool_output_is_told_to_move_it(home, asked):
    log, path = Log(), recording("retries", home)
    log.chat(4)
    with log.exchange("read them all"):
        for number in range(30):
            log.tool(" ".join(str(number * n * n % 99991) for n in range(4000)))
    for event in log.events:
        if event["type"] == "request/context":
            event["data"]["contextWindow"] = 1_000_000
    write_log(path, [rows(path)[0], *log.events])
    command = last_command(run(home, asked, "retries").stdout)
    assert command == ["slim", "retries", "--externalize", "8k"]
    shown = ask(home, *command, "--yes")["preview"]
    assert shown["after"]["bytes"] < shown["before"]["bytes"] / 2
    assert shown["after"]["turns"] == 5
    assert "--externalize" not in run(home, asked, "retries").stdout


@pytest.mark.parametrize(("typed", "meant"), [("slim all", "slim --all"), ("backup prune", "backups prune")])
def test_a_word_in_the_place_of_a_session_gets_its_command(home, typed, meant):
    assert quoted(run(home, *typed.split(), code=1).stderr) == meant.split()


@pytest.mark.parametrize("typed", ["plugin status", "plugin install", "backups prune", "rollback", "slim zzz"])
def test_advice_stays_in_the_home_that_was_given(home, typed):
    for words in (["--home", home, *typed.split()], [*typed.split(), "--home", home]):
        commands = re.findall("`dshslim [^`]*`", run(*words, code=None).output)
        assert commands
        assert all(quoted(command)[-2:] == ["--home", str(home)] for command in commands)


def test_verify_names_the_session_whose_cache_to_clear(home):
    shutil.rmtree(home / "storages")
    assert quoted(run(home, "slim", "retries", "--yes").output) == ["evict", "retries"]


def test_advice_beside_a_failed_check_stays_in_the_home_that_was_given(home):
    log = recording("retries", home)
    original = log.read_bytes()
    run(home, "slim", "retries", "--yes")
    log.write_bytes(original)
    assert quoted(run("verify", "retries", "--home", home, code=1).stdout) == ["backups", "--home", str(home)]
