"""Rank the messages that hold part of a question: rare words count most, and so does talk of the same matter nearby."""

import math
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from functools import cache

from msgspec import Struct

from dshslim.history.question import Question
from dshslim.session.clock import days_in
from dshslim.session.messages import Message, Role

SPOKEN: tuple[Role, ...] = ("user", "assistant")
# Weights of a message. A very short one says little, and a long one holds words by chance.
_UNSPOKEN, _UNDONE = 0.5, 0.8
_SHORT_TEXT, LONG_TEXT = 300, 1000
# What a turn gains, as shares of a word's worth: from a word that it lacks and a turn nearby has, from all that the
# next turns on either side hold, and from all that its day holds.
_BORROWED = {-2: 0.15, -1: 0.3, 1: 0.2, 2: 0.1}
_NEIGHBOURS, _SAME_DAY = 0.2, 0.15
_DATE = 2.0  # a date counts as this many words that are as rare
_DAYS_BEFORE, _DAYS_AFTER = 3, 7  # people plan for a day, and tell of it afterwards
_WEAKEST = 0.2  # of the best score
TEXT_BYTES = 8 << 20

Strengths = dict[int, float]  # by the term's bit


class Candidate(Struct, gc=False):
    turn: int
    time: int
    terms: int
    weight: float
    key: int  # the same for identical messages


class Ranking:
    """One pass. A word's rarity is known only at the end, so it notes every match, and keeps the likeliest texts."""

    def __init__(self, question: Question) -> None:
        self.question, self._day_of = question, days_in(question.zone)
        self._candidates: list[Candidate] = []
        self._days: dict[int, str] = {}  # of each turn
        self._holding: Counter[int] = Counter()  # messages, by the terms that they hold
        self._kept: dict[int, tuple[Candidate, Message]] = {}
        self._kept_bytes = 0
        self._closeness = cache(self._closeness_of)
        self._bits = cache(lambda terms: [bit for bit in range(terms.bit_length()) if terms >> bit & 1])

    def add(self, message: Message, terms: int, length: int) -> None:
        self._holding[terms] += 1
        if message.turn not in self._days:
            self._days[message.turn] = self._day_of(message.time)
        is_spoken = message.role in SPOKEN and not message.is_state
        if not terms and not (is_spoken and self._closeness(self._days[message.turn]) == 1):
            return
        weight = (1 if is_spoken else _UNSPOKEN) * (_UNDONE if message.undone else 1)
        weight *= min(1, length / _SHORT_TEXT) ** 0.1 / max(1, length / LONG_TEXT) ** 0.3
        candidate = Candidate(message.turn, message.time, terms, weight, sameness(message))
        self._candidates.append(candidate)
        if candidate.key not in self._kept:
            self._kept[candidate.key] = candidate, message
            self._kept_bytes += _bytes(message)
            if self._kept_bytes > TEXT_BYTES:
                self._let_go()

    def message(self, key: int) -> Message | None:
        """None if its text was let go."""
        return self._kept[key][1] if key in self._kept else None

    def copies(self, keys: set[int]) -> dict[int, list[int]]:
        """The turn of each message that has one of these keys."""
        turns = defaultdict(list)
        for candidate in self._candidates:
            if candidate.key in keys:
                turns[candidate.key].append(candidate.turn)
        return turns

    def is_faint(self) -> bool:
        return all(self.question.is_faint(one.terms) for one in self._candidates)

    def worths(self) -> list[float]:
        """Of each term, as in BM25."""
        counts = [0] * len(self.question.terms)
        for terms, messages in self._holding.items():
            for bit in self._bits(terms):
                counts[bit] += messages
        total = self._holding.total()
        return [term.weight * _rarity(count, total) for term, count in zip(self.question.terms, counts, strict=True)]

    def best(self, shown: set[int]) -> Iterator[Candidate]:
        """Best first, less what is `shown`. Each turn gives one message before any gives a second."""
        worths = self.worths()
        worth = cache(lambda terms: sum(worths[bit] for bit in self._bits(terms)))
        by_turn = defaultdict(list)
        for candidate in self._candidates:
            by_turn[candidate.turn].append(candidate)
        scores = self._turn_scores(by_turn, worths)
        least = _WEAKEST * max(scores.values(), default=0)
        for candidates in by_turn.values():
            candidates.sort(key=lambda one: (worth(one.terms) * one.weight, one.weight))
            candidates[:] = [one for one in candidates if one.key not in shown]
        # Of equals the newest, which may correct the others; but a day reads best from its start.
        turns = sorted((turn for turn in scores if scores[turn] >= least), reverse=not self.question.periods)
        turns.sort(key=lambda turn: -scores[turn])
        seen: set[int] = set()
        while turns := [turn for turn in turns if by_turn[turn]]:
            for turn in turns:
                if (candidate := by_turn[turn].pop()).key not in seen:
                    seen.add(candidate.key)
                    yield candidate

    def _turn_scores(self, by_turn: dict[int, list[Candidate]], worths: list[float]) -> dict[int, float]:
        """A term counts once in a turn, so that no heap of tool output outweighs a sentence."""
        of_turn: dict[int, Strengths] = defaultdict(dict)
        of_day: dict[str, Strengths] = defaultdict(dict)
        for turn, candidates in by_turn.items():
            for one in candidates:
                _strengthen(of_turn[turn], {bit: worths[bit] for bit in self._bits(one.terms)}, one.weight)
            _strengthen(of_day[self._days[turn]], of_turn[turn], 1)
        dated = _DATE * _rarity(sum(map(self._closeness, self._days.values())), len(self._days))
        scores = {}
        for turn in by_turn:
            day, held = self._days[turn], dict(of_turn[turn])
            for step, share in _BORROWED.items():
                if self._days.get(turn + step) == day:
                    _strengthen(held, of_turn[turn + step], share)
            scores[turn] = (
                sum(held.values())
                + _NEIGHBOURS * sum([*of_turn[turn - 1].values(), *of_turn[turn + 1].values()])
                + _SAME_DAY * sum(of_day[day].values())
                + dated * self._closeness(day)
            )
        return scores

    def _closeness_of(self, day: str) -> float:
        """1 for a day that the question names."""
        closeness = 0.0
        for period in self.question.periods:
            with suppress(ValueError):  # undated
                days = period.days_to(date.fromisoformat(day))
                if days is not None and -_DAYS_BEFORE <= days <= _DAYS_AFTER:
                    closeness = max(closeness, 1 if days == 0 else 0.7 if days > 0 else 0.3)
        return closeness

    def _let_go(self) -> None:
        worths = self.worths()

        def promise(entry: tuple[Candidate, Message]) -> float:
            one = entry[0]
            worth = 1 + sum(worths[bit] for bit in self._bits(one.terms))
            return worth * one.weight / math.pow(_bytes(entry[1]), 0.25)

        for candidate, message in sorted(self._kept.values(), key=promise):
            if self._kept_bytes <= TEXT_BYTES // 2:
                break
            del self._kept[candidate.key]
            self._kept_bytes -= _bytes(message)


def sameness(message: Message) -> int:
    return hash((message.role, message.name, message.undone, message.text))


def _strengthen(held: Strengths, more: Strengths, share: float) -> None:
    for bit, strength in more.items():
        if strength * share > held.get(bit, 0):
            held[bit] = strength * share


def _bytes(message: Message) -> int:
    return sys.getsizeof(message.text) + 400


def _rarity(count: float, total: int) -> float:
    return math.log(1 + (total - count + 0.5) / (count + 0.5))
