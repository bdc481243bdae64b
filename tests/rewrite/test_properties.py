"""Random mixes of everything that acts on the surface."""

import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from dshslim.rewrite.execute import rewrite
from dshslim.rewrite.options import Options
from tests.builder import TOOL, Log
from tests.rig import rows

ACTIONS = ["tool", "prune", "compact", "fail", "prompt", "reset-prompt", "add-tool", "state", "queue", "round"]
turn_scripts = st.lists(st.tuples(st.sampled_from(ACTIONS), st.integers(0, 50)), max_size=4)
scripts = st.lists(st.one_of(turn_scripts, st.sampled_from(["no step", "/compact"])), min_size=1, max_size=8)
keeps = st.one_of(st.integers(0, 8), st.just("visible"))
summaries = st.sampled_from([{}, {}, {"no_summary": True}, {"summary": "mine"}, {"recall": "Search."}])
options = st.one_of(
    st.just(Options(keep="visible")),
    st.builds(lambda keep, summary: Options(keep=keep, **summary), st.integers(0, 8), summaries),
)


def of_type(log, type):
    return [seq for seq in log.surface if log.events[seq]["type"] == type]


def act(log, action, number):
    match action:
        case "tool":
            log.tool()
        case "prune" if results := of_type(log, "tool/result"):
            log.prune(results[number % len(results)])
        case "compact":
            # A span never parts a call from its result.
            ends = of_type(log, "user/message") + of_type(log, "tool/result")
            log.compact(ends[number % len(ends)])
        case "fail":
            log.compact(error="failed")
        case "prompt":
            log.system(f"prompt {number}")
        case "reset-prompt":
            head, *later = of_type(log, "system/message")
            for seq in later:
                log.system("", replacing=seq)
            log.system(f"head {number}", replacing=head)
        case "add-tool":
            name = log.id("tool")
            header = log.request([TOOL, TOOL | {"name": name}], "series" if number % 3 == 0 else "change")
            message = log.message("developer", [{"type": "tool-addition", "toolName": name}], kind="tool-registry")
            log.append("developer/message", **log.at, message=message, headerSeq=header)
        case "state":
            log.add("plan/mode", active=number % 2 == 0)
            log.plugin("plugin:notes/pinned", number=number)
        case "queue":
            note = log.message("user", [{"type": "text", "text": f"queued {number}"}], kind="user")
            log.add("agent/inbox/spliced", target="next-step", start=0, inserted=[note])
        case "round":
            rounds = sum(event["data"].get("source", {}).get("kind") == "goal" for event in log.events)
            if not rounds:
                log.goal("create", 1)
            log.user("go on", "goal", goalId="goal-1", revision=1, round=rounds + 1)


def build(script):
    log = Log()
    for turn in script:
        if turn == "no step":
            with log.turn():
                pass
        elif turn == "/compact":
            if log.surface:
                log.compact()
        else:
            with log.exchange():
                for action, number in turn:
                    act(log, action, number)
    return log


@given(scripts, keeps)
def test_dsh_finds_every_promise_kept(judge, script, keep):
    with tempfile.TemporaryDirectory() as folder:
        source, out = build(script).write(Path(folder, "in.jsonl.zstd")), Path(folder, "out.jsonl.zstd")
        rewrite(source, out, Options(keep=keep))
        assert judge.faults(source, out, keep) == []


@settings(max_examples=4 * settings().max_examples)
@given(scripts, st.lists(options, min_size=1, max_size=3))
def test_repeated_cuts_keep_the_last_turns_and_then_change_nothing(script, cuts):
    log = build(script)
    with tempfile.TemporaryDirectory() as folder:
        path, turns = log.write(Path(folder, "0.jsonl.zstd")), log.turns
        for number, chosen in enumerate([*cuts, cuts[-1]], 1):
            before, path = path, Path(folder, f"{number}.jsonl.zstd")
            keep, kept = chosen.keep, rewrite(before, path, chosen).after.turns
            assert kept == min(keep, turns) if keep != "visible" else min(1, turns) <= kept <= turns
            turns = kept
        assert path.read_bytes() == before.read_bytes()
        ends = [[e["time"] for e in events if e["type"] == "turn/end"] for events in (log.events, rows(path))]
        assert ends[0][len(ends[0]) - turns :] == ends[1][len(ends[1]) - turns :]
