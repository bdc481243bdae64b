"""How much each message tells, judged by the session's own words: no model, and no list of phrases."""

import heapq
import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from dshslim.rewrite.digest import ANSWER, CHAT, LINE_BREAK, NOTICE, REQUEST, Entry
from dshslim.session.tokens import Rates
from dshslim.session.words import UNSPACED
from dshslim.session.words import words as split

_WORDS_COUNTED = 8  # the rarest of a message, so that length alone does not win
_COMMON = 4  # a word is common once this many turns have it
_NUMBER_WEIGHT = 1.5
_PLAIN_WORD_LETTERS = 6  # shorter words are the commoner ones of their language
_WEIGHTS = {REQUEST: 1.0, CHAT: 0.9, NOTICE: 0.7, ANSWER: 0.5}
_SAME_SUBJECT = 0.2  # the share of a request's worth that lies in the rare words of an earlier one
_BRIEF_TOKENS = 20
_NUMBERED = re.compile(r"(?:^|[\s:：;；,，。*(（])(?:\d\d?|[A-Da-d一二三四])(?:[.:：)）](?!\d)|、)|[①-⑳]")
_PAIR = re.compile(f"[{UNSPACED}]")  # a particle at the end of a Chinese sentence makes one new pair of characters
_LISTED = re.compile(
    rf"(?:^|{LINE_BREAK})[-*•] |(?:: |：)[^:：.。,，、]{{1,40}}[,，、]"
)  # bullets, or items after a colon


def is_numbered(answer: Entry) -> bool:
    return len(_NUMBERED.findall(answer.text)) > 1


def leans_on(request: Entry, answer: Entry) -> bool:
    """A brief reply to a list or a question, such as `take 4` or `yes`, says nothing by itself."""
    if not _is_brief_reply(request, answer):
        return False
    return answer.text.rstrip("*_ ").endswith(("?", "？")) or is_numbered(answer) or bool(_LISTED.search(answer.text))


def _is_brief_reply(request: Entry, answer: Entry) -> bool:
    return request.group == REQUEST and answer.tag == ANSWER and Rates().ceiling(request.text) <= _BRIEF_TOKENS


class Worth:
    """`said` is the whole conversation in order, kept turns too, so that every cut of one log ranks alike."""

    def __init__(self, said: Sequence[Entry]) -> None:
        self._words = {entry.order: frozenset(split(" ".join(entry.excerpts()))) for entry in said}
        own: list[frozenset[str]] = []  # of an answer, the words that it does not take from its request
        asked: frozenset[str] = frozenset()
        for entry in said:
            words = self._words[entry.order]
            own.append(words - asked if entry.tag == ANSWER else words)
            asked = frozenset() if entry.tag == ANSWER else words
        self._turns = Counter(word for words in own for word in words)
        self._weights = {word: _weight(word, len(said) / turns) for word, turns in self._turns.items()}
        told = [self._sum(words) for words in own]
        scores = [_WEIGHTS[entry.tag] * worth for entry, worth in zip(said, told, strict=True)]
        for at in range(1, len(said)):
            if leans_on(said[at], said[at - 1]):
                scores[at] = max(scores[at], _WEIGHTS[said[at].tag] * told[at - 1])
            elif _is_brief_reply(said[at], said[at - 1]):  # it may lean on the answer all the same
                scores[at - 1] = max(scores[at - 1], min(told[at - 1], 2 * scores[at]))
        self._lift_corrections(said, own, scores)
        self._scores = {entry.order: score for entry, score in zip(said, scores, strict=True)}

    def ranked(self, entries: Sequence[Entry]) -> list[Entry]:
        """The best first, and of equals the newest."""
        return sorted(entries, key=lambda entry: (self._scores.get(entry.order, 0), entry.order), reverse=True)

    def words(self, entry: Entry) -> frozenset[str]:
        return self._words.get(entry.order, frozenset())

    def is_repeat(self, entry: Entry, quoted: set[str]) -> bool:
        """It has only words that the session is full of, and that are quoted already."""
        new = [word for word in self.words(entry) if word not in quoted or self._turns[word] < _COMMON]
        return not new or (len(new) == 1 < len(self.words(entry)) // 2 and _PAIR.match(new[0]) is not None)

    def _sum(self, words: frozenset[str]) -> float:
        return sum(heapq.nlargest(_WORDS_COUNTED, map(self._weights.__getitem__, words)))

    def _lift_corrections(self, said: Sequence[Entry], own: list[frozenset[str]], scores: list[float]) -> None:
        """A later request on the same subject ranks no lower, or the digest would state what no longer holds."""
        asked_in: dict[str, list[int]] = defaultdict(list)
        for at, entry in enumerate(said):
            shared: dict[int, set[str]] = defaultdict(set)
            for word in own[at] if entry.group == REQUEST else ():
                if self._turns[word] <= _COMMON:
                    for earlier in asked_in[word]:
                        shared[earlier].add(word)
                    asked_in[word].append(at)
            enough = _SAME_SUBJECT * self._sum(own[at])
            lifts = [scores[earlier] for earlier, words in shared.items() if self._sum(frozenset(words)) >= enough]
            scores[at] = max([scores[at], *lifts])


def _weight(word: str, rarity: float) -> float:
    """Rounded, so that the order does not hang on one system's logarithm."""
    if word.isascii() and word.isalpha():
        kind = min(1, len(word) / _PLAIN_WORD_LETTERS)
    else:
        kind = _NUMBER_WEIGHT if any(map(str.isdigit, word)) else 1
    return round(kind * math.log(1 + rarity) ** 3, 3)
