"""Which copy of each message to read, and whether it still stands, when the logs do not simply follow one another."""

import heapq
import math
from array import array
from collections import deque
from collections.abc import Iterator
from itertools import chain, takewhile

from dshslim.history.sources import Report, Source
from dshslim.session.messages import Message

Place = tuple[int, bool, int]  # in the history: the turn, whether it is undone, and the log's rank


class ReadAgainError(Exception):
    """Some of the messages given so far turned out to be undone, or to stand in another place."""


def in_one_pass(sources: list[Source], report: Report) -> Iterator[Message] | None:
    """After plain rollbacks: the logs that led to the live one, and then those rolled back. Else None.

    A message may come more than once, and its first copy counts.
    """
    line: list[Source] = sources[-1:]
    rolled_back: list[Source] = []
    for source in reversed(sources[:-1]):
        if source.is_rolled_back:
            rolled_back.insert(0, source)
        elif source.leads_to(line[0]):
            line.insert(0, source)
        elif not source.is_start_of(line[0]):
            return None

    def messages() -> Iterator[Message]:
        held = set()
        for message in chain.from_iterable(source.messages(report) for source in line):
            held.add(message.turn)
            yield message
        last_turn = line[-1].last_turn
        for message in chain.from_iterable(source.messages(report) for source in rolled_back):
            message.undone = message.turn in held or message.turn > last_turn  # else it fills a hole
            yield message

    return None if line[0].has_opening else messages()


class Ancestry:
    """Reads every log once, one at a time, and remembers two numbers for each message."""

    def __init__(self, sources: list[Source], report: Report) -> None:
        self._sources, self._report = sources, report
        self._held: dict[Source, tuple[array[int], array[int]]] = {}
        self._chosen: dict[int, Place] = {}
        self._stretches: dict[int, tuple[Place, Place]] = {}
        # A log that was rolled back may hold shortened copies of what the restored one holds whole.
        self._ranked = sorted(sources, key=lambda source: source.is_rolled_back)
        self._is_plain = True  # each message stands where its first copy says

    def on_trust(self) -> Iterator[Message]:
        """Every copy, log after log, and ReadAgainError if that was wrong. Most swaps and repairs move no message."""
        yield from self._read_keys()
        self._choose()
        turns = list(dict.fromkeys(turn for source in self._sources for turn in source.turns))
        if not self._is_plain or turns != sorted(turns):
            raise ReadAgainError

    def messages(self) -> Iterator[Message]:
        """Turn by turn. A log is open only while the history is among the turns that it alone gives."""
        if not self._chosen:
            deque(self._read_keys(), maxlen=0)
            self._choose()
        lanes: list[list[int]] = []
        for rank in sorted(self._stretches, key=self._stretches.__getitem__):
            free = (lane for lane in lanes if self._stretches[lane[-1]][1] < self._stretches[rank][0])
            if lane := next(free, None):
                lane.append(rank)
            else:
                lanes.append([rank])
        streams = (chain.from_iterable(map(self._stretch, lane)) for lane in lanes)
        return (message for _, message in heapq.merge(*streams, key=lambda entry: entry[0]))

    def _stretch(self, rank: int) -> Iterator[tuple[Place, Message]]:
        last = self._stretches[rank][1][0]
        for message in takewhile(lambda message: message.turn <= last, self._ranked[rank].messages(self._report)):
            if (place := self._chosen.get(message.key)) and place[::2] == (message.turn, rank):
                message.undone = place[1]
                yield place, message

    def _choose(self) -> None:
        sources, standing = self._sources, self._standing()
        held_turns, last_turn = set(standing.values()), sources[-1].last_turn
        for rank, source in enumerate(self._ranked):
            may_be_undone = any(later.is_set_aside for later in sources[sources.index(source) :])
            for key, turn in zip(*self._held.pop(source), strict=True):
                if key in self._chosen:
                    continue
                if standing.get(key, turn) != turn:  # a graft gives turns new numbers, and then that copy counts
                    self._is_plain = False
                    continue
                is_hole = turn <= last_turn and turn not in held_turns  # its own log is damaged or gone
                undone = may_be_undone and key not in standing and not is_hole
                self._is_plain &= not undone
                place = self._chosen[key] = turn, undone, rank
                if turn <= source.dropped:  # a checkpoint is no reason to open its log early
                    place = max([turn, *source.turns[-1:]]), undone, rank
                first, last = self._stretches.get(rank, (place, place))
                self._stretches[rank] = min(first, place), max(last, place)

    def _read_keys(self) -> Iterator[Message]:
        """A salvaged log may have lost its opening turn, and so counts from 1, as do the cuts that are made of it."""
        first_turns: dict[int, int] = {}
        shifts: dict[Source, int] = {}
        for source in self._sources:
            keys, turns = array("q"), array("q")
            for message in source.messages(self._report):
                keys.append(message.key)
                turns.append(message.turn)
                yield message
            if source.has_opening:
                shift = shifts.get(self._cut_from(source) or source, 0)
            else:
                pairs = zip(keys, turns, strict=True)
                known = (first_turns[key] - turn for key, turn in pairs if turn > 1 and key in first_turns)
                shift = max(0, next(known, 0)) if any(one.has_opening for one in shifts) else 0
            shifts[source] = shift
            self._is_plain &= not shift
            source.dropped += shift
            source.turns = [turn + shift for turn in source.turns]
            self._held[source] = keys, array("q", (turn + shift for turn in turns))
            for key, turn in zip(*self._held[source], strict=True):
                if turn > source.dropped:
                    first_turns.setdefault(key, turn)

    def _cut_from(self, source: Source) -> Source | None:
        """The log before the first that has this opening. Rollbacks and grafts leave an opening as it is."""
        for position, first in enumerate(self._sources):
            if first.opening == source.opening and (source.opening is not None or first.dropped == source.dropped):
                earlier = self._sources[position - 1] if position else None
                return None if earlier is None or earlier.is_rolled_back else earlier
        return None

    def _standing(self) -> dict[int, int]:
        """The turn of each message in the live log, in the log that this was cut from, and so on."""
        line: list[tuple[Source, float]] = [(self._sources[-1], math.inf)]
        while (child := line[-1][0]).dropped and (parent := self._cut_from(child)):
            line.append((parent, child.dropped if parent.is_set_aside or line[-1][1] < math.inf else math.inf))
        standing: dict[int, int] = {}
        for source, last in reversed(line):
            for key, turn in zip(*self._held[source], strict=True):
                # What a cut carries into its opening turn belongs where it first stood.
                if turn <= last and (turn > source.dropped or key not in standing):
                    standing[key] = turn
        return standing
