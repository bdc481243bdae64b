"""What DSH uploads with its next request is the same after a cut, a repair or a rollback as it would have been."""

import pytest

from dshslim.check.verdict import check
from tests.builder import Log
from tests.command import run
from tests.repair.support import MARKER, Repaired, load, of_type, with_damaged_frame
from tests.rig import install, plaintext, recording, rows, write_log


def mark(log, through=None, session="built", version=4):
    through = len(log.events) - 1 if through is None else through
    return log.add(MARKER, sessionId=session, sessionFormatVersion=version, throughSeq=through)


def talk(log, turns, **marker):
    for _ in range(turns):
        with log.exchange():
            mark(log, **marker)
    return log


@pytest.fixture
def waiting(judge):
    """The type and time of each event of the log that the real DSH uploads next, apart from markers."""

    def ask(log):
        count = len(rows(log)) - 1
        judge.next_request(log)
        events = judge.upload["events"]
        return [(e["type"], e["time"]) for e in events if e["seq"] < count and e["type"] != MARKER]

    return ask


def test_only_what_was_waiting_is_uploaded_after_any_cut_and_a_second_run_changes_nothing(cut, waiting):
    first = cut(talk(Log(), 4), 3)
    before = waiting(first.source)
    assert [name for name, _ in before] == ["assistant/message", "step/end", "turn/end"]
    for keep in ("all", 2, 0):
        made = cut(first.out, keep)
        assert waiting(made.out) == (before if keep else [])
        assert plaintext(cut(made.out, keep).out) == plaintext(made.out)
        assert check(made.out, against=first.source).ok


@pytest.mark.parametrize("keep", [1, 2, 3])
@pytest.mark.parametrize("lagging_marker", [False, True])
def test_kept_turns_that_were_not_uploaded_yet_still_are(cut, waiting, keep, lagging_marker):
    log = talk(Log(), 2)
    through = log.events[-4]["data"]["throughSeq"]
    log.chat(2)
    if lagging_marker:
        mark(log, through)
    made = cut(log, keep)
    start = of_type(log.events, "turn/start")[-keep]["time"]
    assert waiting(made.out) == [event for event in waiting(made.source) if event[1] >= start]


def test_a_setting_and_queued_input_that_were_waiting_still_are_when_no_turn_is_kept(cut, waiting):
    log = talk(Log(), 2)
    log.add("sandbox/mode", mode="workspace-write")
    queued = log.message("user", [{"type": "text", "text": "next"}], kind="user")
    log.add("agent/inbox/spliced", target="next-step", start=0, inserted=[queued])
    made = cut(log, 0)
    assert waiting(made.out) == waiting(made.source)[-2:]


def test_a_log_that_was_never_uploaded_gets_no_watermark(cut, judge):
    made = cut(talk(Log(), 3, version=0, through=2), 1)
    assert [marker["data"] for marker in made.of(MARKER)] == [of_type(rows(made.source), MARKER)[-1]["data"]]
    judge.next_request(made.out)
    assert judge.upload["afterSeq"] == -1


@pytest.mark.parametrize("own_turns", [0, 2])
@pytest.mark.parametrize("keep", [0, 1, 3])
def test_in_a_fork_only_its_own_markers_count(cut, judge, waiting, keep, own_turns):
    log = talk(Log(isSeeded=True, parentSession="parent"), 4, session="parent")
    log.add("session/end-seed", inherited=True)
    made = cut(talk(log, own_turns), keep)
    (boundary,) = (event["seq"] for event in made.of("session/end-seed"))
    assert all((e["data"]["sessionId"] == "parent") == (e["seq"] < boundary) for e in made.of(MARKER))
    after = waiting(made.out)
    assert (judge.upload["afterSeq"] >= 0) == bool(own_turns)
    if own_turns:
        assert after == (waiting(made.source) if keep else [])


@pytest.mark.parametrize(
    ("keep", "shift", "words"), [(2, -1, "would upload 1 "), (0, -1, "would upload 1 "), (2, 1, "not uploaded yet")]
)
def test_check_finds_a_watermark_that_has_moved(cut, tmp_path, keep, shift, words):
    log = talk(Log(), 2)
    log.chat()
    mark(log, len(log.events) - 4)
    made = cut(log, keep)
    lines = rows(made.out)
    of_type(lines, MARKER)[-1]["data"]["throughSeq"] += shift
    (difference,) = check(write_log(tmp_path / "moved.jsonl", lines), against=made.source).against.differences
    assert difference.area == "upload"
    assert words in difference.message


def test_a_salvage_that_moves_every_later_seq_uploads_nothing_again(judge, waiting, tmp_path):
    damaged = with_damaged_frame(tmp_path / "damaged.jsonl.zstd", *load("subagents"), range(34, 52))
    assert waiting(Repaired(judge, damaged, salvage=True).path) == waiting(recording("subagents"))


def test_a_repair_keeps_the_watermark_of_a_marker_whose_seq_was_taken(judge, waiting, tmp_path):
    log = talk(Log(), 2)
    with log.exchange():
        sent = len(log.events) - 1
    sound = Log()
    sound.events = [*log.events]
    mark(sound, sent)
    rival = sound.events[-1] | {"seq": sent + 1}
    damaged = write_log(
        tmp_path / "damaged.jsonl.zstd", [log.header, *log.events[: sent + 1], rival, *log.events[sent + 1 :]]
    )
    assert waiting(Repaired(judge, damaged).path) == waiting(sound.write(tmp_path / "sound.jsonl.zstd"))


@pytest.mark.parametrize("keep", [0, 2])
def test_turns_that_a_rollback_grafts_are_not_uploaded_again(dsh, judge, waiting, tmp_path, keep):
    source = talk(Log().chat(2, answer="long enough to be worth a cut " * 2000), 4).write(
        tmp_path / "source.jsonl.zstd"
    )
    home = tmp_path / "home"
    log = install(home, source)
    run(home, "slim", "built", keep, "--yes")
    judge.next_request(log)
    install(home, dsh.log("built"))
    before = waiting(log)
    for undo in ([], ["--to", 2]):
        run(home, "rollback", "built", *undo, "--yes")
        assert waiting(log) == before
