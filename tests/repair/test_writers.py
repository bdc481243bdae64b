"""Rows that claim the same seq: a second writer, repeated frames, and lines out of order."""

from pathlib import Path

import pytest

from tests.repair.support import MARKER, Mend, load, of_type, said
from tests.rig import Json, Judge, rows, write_log


def resumed(judge: Judge, folder: Path, header: Json, events: list[Json]) -> tuple[list[Json], list[Json]]:
    """What a second DSH appends to `events`: its crash recovery, and then a turn of its own."""
    judge.next_request(write_log(folder / "seen.jsonl.zstd", [header, *events], 50))
    added = rows(judge.dsh.log(header["id"]))[1 + len(events) :]
    recovered = added.index(of_type(added, "session/end-seed")[0]) + 1
    return added[:recovered], added[recovered:]


@pytest.mark.parametrize("seen", range(151, 168))  # every point of a turn with a tool call
def test_the_recovery_of_a_second_writer_is_dropped(judge: Judge, mend: Mend, tmp_path: Path, seen: int) -> None:
    header, events = load("subagents")
    closers, _ = resumed(judge, tmp_path, header, events[:seen])
    if seen % 2:
        upload = {"sessionId": header["id"], "sessionFormatVersion": 4, "throughSeq": closers[-1]["seq"]}
        closers.append({"type": MARKER, "seq": closers[-1]["seq"] + 1, "time": 1, "data": upload})
    written = seen + (0, 0, 1, 4)[seen % 4]  # the live writer may get its next rows in first
    result = mend(header, events[:written] + closers + events[written:])
    assert result.events == events
    assert result.codes == {"seq-repeat"}


def test_several_recoveries_in_a_fork_with_compactions(judge: Judge, mend: Mend, tmp_path: Path) -> None:
    header, events = load("mixed-19-fork")
    own = max(event["seq"] for event in events if event["data"].get("inherited"))
    damaged = list(events)
    for call in of_type(events[own:], "step/start")[::-2][:3]:
        seen = call["seq"] + 1
        damaged[seen:seen] = resumed(judge, tmp_path, header, events[:seen])[0]
    assert len(damaged) > len(events)
    assert mend(header, damaged).events == events


def test_a_live_writer_that_stops_before_the_recovery_ends(judge: Judge, mend: Mend, tmp_path: Path) -> None:
    header, events = load("subagents")
    closers, _ = resumed(judge, tmp_path, header, events[:159])
    assert mend(header, events[:159] + closers + events[159:160]).events == events[:160]


@pytest.mark.parametrize(("name", "seen"), [("subagents", 159), ("subagents", 168), ("stateful", 52), ("stateful", 31)])
@pytest.mark.parametrize("written", [0, 4, 1000])
def test_the_conversation_of_both_writers_is_kept(
    judge: Judge, mend: Mend, tmp_path: Path, name: str, seen: int, written: int
) -> None:
    header, events = load(name)
    closers, turn = resumed(judge, tmp_path, header, events[:seen])
    result = mend(header, events[: seen + written] + closers + turn + events[seen + written :])
    second = [message for message in said(turn) if message not in said(events)]
    assert [message for message in said(result.events) if message not in second] == said(events)
    assert [message for message in said(result.events) if message in second] == second != []
    assert not result.report.losses
    assert any("Two processes wrote to this log" in warning for warning in result.report.warnings)
    assert len(of_type(result.events, "turn/start")) == len(of_type(events + turn, "turn/start"))
    assert (
        result.view["state"]["inbox"]
        == judge.dsh.load(write_log(tmp_path / "a.jsonl", [header, *events]))["state"]["inbox"]
    )


def test_repeated_swapped_and_mislabelled_rows(mend: Mend) -> None:
    header, events = load("stateful")
    damaged = events[:40] + events[30:60] + events[70:80] + events[60:70] + events[80:]
    damaged[150] = damaged[150] | {"seq": 9999}
    damaged[200] = damaged[200] | {"seq": 3}
    result = mend(header, damaged + events[-5:])
    assert result.events == events
    assert not result.report.losses
