"""Undo a cut without losing what was said since: move the newer events onto the end of the restored log."""

import bisect
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from dshslim.check.transcript import align
from dshslim.errors import RefusedError
from dshslim.log.durable import synced
from dshslim.log.rows import Row, parse_row
from dshslim.log.writer import write_log
from dshslim.rewrite.closers import closers
from dshslim.rewrite.inherited import blocking_errors
from dshslim.rewrite.runs import SeqRuns, as_runs
from dshslim.session.catalog import BY_NAME, KIND, Carry
from dshslim.session.index import Index
from dshslim.session.positions import remap
from dshslim.session.scan import open_log

_OR_DISCARD = "--discard-newer restores the backup as it is; the log that it displaces is kept as a new backup."


def seq_runs(original: Index, installed: Index) -> SeqRuns:
    """Which event of the original each one of the installed log is, for those that later events can refer to."""
    if any(found.spoils(0) for index in (original, installed) for found in index.faults):
        return []
    present = {unknown.type for unknown in installed.unknown.values()}
    absent = frozenset(unknown.type for unknown in original.unknown.values()) - present
    alignment = align(original, installed, absent)
    if alignment.difference:
        return []
    pairs = {new: old for old, new in alignment.pairs.items()}
    prompts = _prompts_by_id(original)
    pairs |= {seq: prompts[name] for name, seq in _prompts_by_id(installed).items() if name in prompts}
    carried = [
        [seq for seq, unknown in index.unknown.items() if unknown.turn is None and unknown.type not in absent]
        for index in (installed, original)
    ]
    pairs |= dict(zip(*carried, strict=False))
    return as_runs(sorted(pairs.items()))


def _prompts_by_id(index: Index) -> dict[str, int]:
    return {index.message(seq)["id"]: seq for seq in index.surface if index.kinds[seq] == KIND["system/message"]}


def write_grafted(
    restored: Index, live: Index, runs: SeqRuns, installed_events: int, stage: Path, *, compress: bool
) -> int:
    """Write `restored`, then the events of `live` from `installed_events` on. Returns how many turns those hold."""
    for name, index in (("the backup", restored), ("the live log", live)):
        if damage := blocking_errors(index):
            raise cannot_graft(f"{name} is damaged: {damage[0]}")
    _refuse_partial_replacement(live, runs, installed_events)
    graft = _Graft(restored, live, runs, installed_events)
    with synced(stage) as file:
        # The backup's own bytes come first, so that an earlier swap can still be recognised and undone.
        copied = _copy_whole_frames(restored, file) if restored.log.compressed == compress else None
        lines = graft.lines(copied or 0)
        first = restored.log.header_line if copied is None else next(lines, b"")
        if first:
            write_log(file.write, first, lines, compress=compress)
    turns = sum(turn.start >= installed_events for turn in live.all_turns)
    with open_log(stage, thorough=True) as written:
        broken_before = {found.code for index in (restored, live) for found in index.errors}
        if errors := [found for found in written.errors if found.code not in broken_before]:
            raise cannot_graft(f"DSH would refuse the result: {errors[0]}")
        if len(written.all_turns) != len(restored.all_turns) + turns:
            raise cannot_graft("the result does not hold every turn")
    return turns


def cannot_graft(why: str, advice: str = "") -> RefusedError:
    return RefusedError("cannot-graft", f"newer turns cannot be moved onto the backup: {why}", advice + _OR_DISCARD)


def is_upload_marker(name: str) -> bool:
    return name in BY_NAME and BY_NAME[name].carry is Carry.NEVER


def _refuse_partial_replacement(live: Index, runs: SeqRuns, installed_events: int) -> None:
    """Messages without a counterpart in the backup can be replaced only all together, by one summary."""
    mapped = {seq for start, _, length in runs for seq in range(start, start + length)}

    def unmapped(seqs: list[int]) -> bool:
        return any(seq < installed_events and seq not in mapped for seq in seqs)

    talk = [seq for seq in live.surface if live.type_of(seq) != "system/message"]
    for seq, nodes in live.replaced.items():
        if seq >= installed_events and unmapped(nodes) and (unmapped(talk) or not live.is_checkpoint(seq)):
            raise cannot_graft(f"the event at seq {seq:,} replaces messages that have no counterpart in the backup")


def stable_bytes(index: Index) -> int:
    """How much of the file lies before any torn tail, which DSH cuts off when it next writes."""
    log = index.log
    end = next((flaw.offset for flaw in log.flaws if flaw.code == "torn-tail"), log.size)
    if log.compressed or not any(found.code in ("torn-tail", "torn-rows") for found in index.faults):
        return end
    with log.path.open("rb") as file:  # in a plain log, whole lines can be torn too
        return min(end, sum(map(len, islice(file, 1 + len(index)))))


def _copy_whole_frames(index: Index, file: BinaryIO) -> int:
    """Copy the log up to any torn tail, and return how many events that is."""
    log = index.log
    left = end = stable_bytes(index)
    lines = 0
    with log.path.open("rb") as source:
        while left and (piece := source.read(min(left, 1 << 20))):
            file.write(piece)
            left, lines = left - len(piece), lines + piece.count(b"\n")
    return bisect.bisect_left(range(log.rows), end, key=log.offset) if log.compressed else lines - 1


class _Graft:
    def __init__(self, restored: Index, live: Index, runs: SeqRuns, start: int) -> None:
        self._restored, self._live = restored, live
        self._seqs = {new + step: old + step for new, old, length in runs for step in range(length)}
        self._newer = [seq for seq in range(start, len(live)) if not is_upload_marker(live.type_of(seq))]
        installed_turns = [turn for turn in live.all_turns if turn.start < start]
        self._turn_shift = len(restored.all_turns) - len(installed_turns)
        # A turn that was open and stayed in the installed log has been closed by DSH, among the newer events.
        was_kept = bool(installed_turns) and (installed_turns[-1].end or start) >= start
        self._closers = closers(restored) if self._newer and not was_kept else []
        first = len(restored) + len(self._closers)
        self._seqs |= {seq: first + position for position, seq in enumerate(self._newer)}
        self._live_seqs = {new: seq for seq, new in self._seqs.items()}
        self._surface = [*restored.surface, *(row.seq for row in self._closers if row.surface_op == "append")]
        self._tokens = {self._seqs[seq]: live.tokens[seq] for seq in self._newer}

    def lines(self, copied: int) -> Iterator[bytes]:
        yield from map(self._restored.line, range(copied, len(self._restored)))
        yield from (row.line() for row in self._closers)
        for seq in self._newer:
            yield self._moved(parse_row(self._live.line(seq))).line()

    def _moved(self, row: Row) -> Row:
        live, seq = self._live, row.seq
        unknown = live.unknown.get(seq)
        if unknown and unknown.required and any(not s.is_sure or s.value not in self._seqs for s in unknown.suspects):
            raise cannot_graft(f"{row.type} at seq {seq} seems to hold a seq that cannot be mapped")
        remap(row, self._seqs.get, unknown)
        if (unknown or BY_NAME[row.type].has_turn) and (turn := row.turn()):
            row.set_turn(turn + self._turn_shift)
        row.seq = self._seqs[seq]
        if seq in live.priced:
            span = self._surface[self._span(live.priced[seq])]
            tokens = sum(self._tokens.get(node) or self._restored_tokens(node) for node in span)
            named = {"shadowedRange": {"start": span[0], "end": span[-1]}, "shadowedSeqs": span}
            row.set_payload(row.payload() | named | {"shadowedTokenCount": tokens})
        elif seq in live.replaced:
            self._replace(row, self._span(live.replaced[seq]))
        elif row.surface_op == "append" and not unknown:
            self._surface.append(row.seq)
        return row

    def _restored_tokens(self, node: int) -> int:
        return self._restored.tokens[node] if node < len(self._restored) else 0

    def _span(self, nodes: list[int]) -> slice:
        """Where these nodes of the live log stand now. The cut's checkpoint stands for all that the cut dropped."""
        wanted = {self._seqs[node] for node in nodes if node in self._seqs}
        if len(wanted) < len(nodes):
            wanted.update(node for node in self._surface if node not in self._live_seqs)
        places = [place for place, node in enumerate(self._surface) if node in wanted]
        span = slice(places[0], places[-1] + 1) if places else slice(0)
        if not places or any(node in self._live_seqs and node not in wanted for node in self._surface[span]):
            raise cannot_graft(f"what replaces seq {nodes[0]} of the live log has no counterpart in the backup")
        return span

    def _replace(self, row: Row, span: slice) -> None:
        gone = self._surface[span]
        self._surface[span] = [row.seq]
        sources = row.source_event_seqs if isinstance(row.source_event_seqs, list) else []
        row.source_event_seqs = list(dict.fromkeys([*sources, *gone]))
        row.surface_op = {"op": "replace", "startSeq": gone[0], "endSeq": gone[-1]}
        if row.type == "tool/result" and gone[0] < len(self._restored):
            # It must repeat the original in all but content, and the cut may have moved the original's meta out.
            payload = self._restored.payload(gone[0])
            payload["message"]["content"] = row.payload()["message"]["content"]
            row.set_payload(payload)
