"""Choose what the digest quotes of the turns that leave the context, and spend its budget on that."""

import bisect
from collections import Counter
from collections.abc import Callable
from functools import cache
from itertools import accumulate, pairwise

from msgspec import Struct

from dshslim.rewrite.digest import (
    ANSWER,
    FILES,
    REQUEST,
    SKILLS,
    TODOS,
    Clock,
    Entry,
    entries_in,
    heading_cost,
    left_out_in,
    render,
)
from dshslim.rewrite.excerpts import Excerpts
from dshslim.rewrite.worth import Worth, is_numbered, leans_on
from dshslim.session.index import Index
from dshslim.session.unanswered import repeats_after_failure

_SHORT_TOKENS = 120  # a message gets this much until all that are chosen have it
_LIST_TOKENS = 500  # a numbered list from which the user picks
_OPENING_REQUESTS, _NEWEST_REQUESTS = 3, 10
# One part in so many of the room.
_OTHERS_SHARE = 3  # the most for anything but requests, until those have had their turn
_NEWEST_SHARE, _NOTES_SHARE, _LONG_REQUEST_SHARE = 5, 10, 4


class Digest(Struct, frozen=True):
    text: str = ""
    requests: int = 0
    requests_left_out: int = 0  # by earlier cuts too
    tokens_needed: int | None = None  # a budget for all the requests that this cut could quote, if some find no room
    quoted: frozenset[int] = frozenset()  # seqs
    unquoted: frozenset[int] = frozenset()


class _Fitter:
    """Prices and clips entries."""

    def __init__(self, index: Index, clock: Clock) -> None:
        self._rates, self._clock = index.rates, clock
        self.cost = cache(self._price)
        self.short: Callable[[Entry], Entry] = cache(lambda entry: self.clip(entry, _SHORT_TOKENS))
        self.least: Callable[[Entry], int] = cache(lambda entry: self.cost(self.short(entry)))

    def clip(self, entry: Entry, tokens: int) -> Entry:
        """It can still be over `tokens`, if those do not hold the shortest clip."""
        if (cost := self.cost(entry)) <= tokens:
            return entry
        length = len(entry.text) * tokens // cost
        while (over := self._price(clipped := entry.clipped(length)) - tokens) > 0 and length > 24:
            length -= max(2 * over, length // 50)
        return clipped if tokens + over < cost else entry

    def _price(self, entry: Entry) -> int:
        return self._rates.ceiling(entry.line(self._clock.show(entry.when)))


class _Choice:
    """The entries chosen so far, each as it will be quoted."""

    def __init__(self, fitter: _Fitter, room: int) -> None:
        self.fitter, self.room = fitter, room
        self.chosen: dict[Entry, Entry] = {}
        self.others_room = room // _OTHERS_SHARE

    def take(self, entry: Entry, tokens: int = _SHORT_TOKENS) -> bool:
        if entry not in self.chosen:
            is_request = entry.group == REQUEST
            room = self.room if is_request else min(self.room, self.others_room)
            shown = self.fitter.short(entry) if tokens == _SHORT_TOKENS else self.fitter.clip(entry, tokens)
            if is_request and not self.chosen:
                shown = self.fitter.clip(entry, min(tokens, room))
            if (cost := self.fitter.cost(shown)) > room:
                return False
            self.chosen[entry] = shown
            self.room -= cost
            self.others_room -= 0 if is_request else cost
        return True

    def lengthen(self, entries: list[Entry], most: int) -> None:
        """Share the room out evenly among those that are clipped. What one does not need goes to the longer ones."""
        cost = self.fitter.cost
        clipped = sorted((entry for entry in entries if self.chosen.get(entry, entry) is not entry), key=cost)
        for at, entry in enumerate(clipped):
            had = cost(self.chosen[entry])
            longer = self.fitter.clip(entry, min(most, had + self.room // (len(clipped) - at)))
            if had <= cost(longer) <= had + self.room:
                self.chosen[entry] = longer
                self.room -= cost(longer) - had


class Digester:
    """Makes any number of digests of one log, reading and ranking its messages once."""

    def __init__(self, index: Index, budget: int, clock: Clock) -> None:
        self._index, self._budget, self.clock = index, budget, clock
        self._excerpts, self._fitter = Excerpts(index), _Fitter(index, clock)
        self._leans_on = cache(leans_on)
        self._after_failure = repeats_after_failure(index)
        self._worth: tuple[tuple[str, list[int]], Worth] | None = None

    def digest(self, leaving: list[int], earlier: str, cut: int) -> Digest:
        """`earlier` is the digest of a previous cut; its entries compete with the new ones."""
        old = entries_in(earlier)
        said, notes = self._said(old, leaving), self._excerpts.notes(leaving, old, cut)
        said, retries = self._without_retries(said)
        heading = heading_cost(self._index.rates)
        choice = _Choice(self._fitter, self._budget - heading)
        leaned_on = {request: answer for answer, request in pairwise(said) if self._leans_on(request, answer)}
        requests = [entry for entry in said if entry.group == REQUEST]
        for_requests, for_all = self._total(requests), self._total(said + notes)
        lacks_requests = False
        if for_all <= choice.room:
            choice.others_room = choice.room
            for entry in said + notes:
                choice.take(entry)
        else:
            lacks_requests = self._choose(
                choice, self._worth_of(earlier, leaving), said, notes, leaned_on, for_requests
            )
        choice.lengthen([answer for answer in leaned_on.values() if is_numbered(answer)], self._budget // 2)
        choice.lengthen([*requests, *leaned_on.values()], self._budget // _LONG_REQUEST_SHARE)
        choice.lengthen(list(choice.chosen), self._budget)

        unquoted = [entry for entry in said + notes if entry not in choice.chosen] + retries
        missing = Counter(entry.group for entry in unquoted)
        now = missing[REQUEST], missing[ANSWER], len(unquoted) - missing[REQUEST] - missing[ANSWER]
        left_out = [before + count for before, count in zip(left_out_in(earlier), now, strict=True)]
        if not choice.chosen and not any(left_out):
            return Digest()
        needed = heading + min(for_all, for_requests * _OTHERS_SHARE // (_OTHERS_SHARE - 1) + 1)
        return Digest(
            render(choice.chosen.values(), left_out, self.clock),
            sum(request in choice.chosen for request in requests),
            left_out[0],
            -(-needed // 100) * 100 if lacks_requests else None,
            frozenset(entry.order[0] for entry in choice.chosen),
            frozenset(entry.order[0] for entry in unquoted),
        )

    def _said(self, old: list[Entry], seqs: list[int]) -> list[Entry]:
        return [entry for entry in old if entry.tag not in (FILES, SKILLS, TODOS)] + self._excerpts.said(seqs)

    def _without_retries(self, said: list[Entry]) -> tuple[list[Entry], list[Entry]]:
        """What the user typed once more into a session that kept failing is never quoted."""
        if not self._after_failure:
            return said, []
        seen: set[str] = set()
        kept: list[Entry] = []
        retries: list[Entry] = []
        for entry in said:
            (retries if entry.order[0] in self._after_failure and entry.text in seen else kept).append(entry)
            seen.add(entry.text)
        return kept, retries

    def _worth_of(self, earlier: str, leaving: list[int]) -> Worth:
        """Judged among all that the model sees, unless a kept compaction hides what leaves."""
        among = self._index.surface if leaving and leaving[0] in self._index.surface else leaving
        if self._worth is None or self._worth[0] != (earlier, among):
            self._worth = (earlier, among), Worth(list(map(self._fitter.short, self._said(entries_in(earlier), among))))
        return self._worth[1]

    def _total(self, entries: list[Entry]) -> int:
        return sum(map(self._fitter.least, entries))

    def _choose(
        self,
        choice: _Choice,
        worth: Worth,
        said: list[Entry],
        notes: list[Entry],
        leaned_on: dict[Entry, Entry],
        for_requests: int,
    ) -> bool:
        """True if a request that is no repeat stays out."""
        room = choice.room
        has_room_for_repeats = for_requests <= room - choice.others_room
        asked = {answer: request for request, answer in pairwise(said) if answer.tag == ANSWER != request.tag}
        requests, ranked = [entry for entry in said if entry.group == REQUEST], worth.ranked(said)
        quoted: set[str] = set()

        def is_repeat(entry: Entry) -> bool:
            return worth.is_repeat(entry, quoted) and (entry not in leaned_on or is_repeat(leaned_on[entry]))

        def take(entry: Entry) -> None:
            if entry in choice.chosen or is_repeat(entry) or not choice.take(entry):
                return
            quoted.update(worth.words(entry))
            if answer := leaned_on.get(entry):
                is_whole = is_numbered(answer) and choice.take(answer, min(_LIST_TOKENS, choice.others_room // 2))
                if is_whole or choice.take(answer):
                    quoted.update(worth.words(answer))
            if (request := asked.get(answer or entry)) and choice.take(request):
                quoted.update(worth.words(request))

        def take_best(entries: list[Entry]) -> None:
            for entry, least in zip(entries, map(self._fitter.least, entries), strict=True):
                if least <= choice.room:
                    take(entry)

        def within(entries: list[Entry], tokens: int) -> list[Entry]:
            return entries[: bisect.bisect(list(accumulate(map(self._fitter.least, entries))), tokens)]

        newest = [entry for entry in reversed(requests) if entry.order[0] not in self._after_failure][:_NEWEST_REQUESTS]
        for entry in [*newest[:1], *requests[:_OPENING_REQUESTS], *within(newest, room // _NEWEST_SHARE)]:
            take(entry)
        if for_requests <= room:
            take_best(worth.ranked(requests))
        else:  # some requests must go anyway, so the best of the rest compete with them
            for note in within(notes, max(_SHORT_TOKENS, room // _NOTES_SHARE)):
                choice.take(note)
            take_best(ranked)
        for request in requests if has_room_for_repeats else ():
            choice.take(request)
        choice.others_room = room
        for note in within(notes, choice.room // _OTHERS_SHARE):
            choice.take(note)
        take_best(ranked)
        for note in notes:
            choice.take(note)
        return any(request not in choice.chosen and not is_repeat(request) for request in requests)
