"""Choose what leaves the context of a request that was too large, in tokens or in bytes."""

from collections.abc import Callable
from itertools import dropwhile, groupby

from msgspec import Struct

from dshslim.rewrite.checkpoint import Checkpoint, new_checkpoint
from dshslim.rewrite.digester import Digester
from dshslim.rewrite.options import DIGEST_TOKENS, Options
from dshslim.rewrite.period import clock_for
from dshslim.session.failures import last_success
from dshslim.session.index import Index
from dshslim.session.sources import PEOPLE

# There is one retry and the real limit is seldom known, so the cut is deep.
_SHARE_KEPT = 1 / 4
_SAFE_SHARE = 0.9  # of a known limit
_SMALLEST_DIGEST, _PART_DIGEST = 200, 400
_PART_NOTE = " The messages that stood here were too large for the model. Ask tools for less at a time."


class Scale(Struct, frozen=True):
    """Sizes in the unit that the provider objected to."""

    of_event: Callable[[int], int]
    of_checkpoint: Callable[[Checkpoint], int]
    per_token: float
    failed: int
    passed: int  # the last request that succeeded, or 0
    limit: int | None = None  # if known, and below `failed`

    def of(self, seqs: list[int]) -> int:
        return sum(map(self.of_event, seqs))


class Shed(Struct, frozen=True):
    span: list[int]  # neighbours on the surface
    checkpoint: Checkpoint


class Shedder:
    def __init__(self, index: Index, scale: Scale, recall: str) -> None:
        self._index, self._scale, self._recall = index, scale, recall
        self._nodes = list(dropwhile(lambda seq: index.type_of(seq) == "system/message", index.surface))
        self._turn_start = index.all_turns[-1].start
        self._ceiling = scale.limit or scale.failed
        asked = self._asked()
        self._loose = [seq for seq in self._nodes if seq not in asked]

    def choose(self) -> list[Shed]:
        """Nothing, unless there is reason to think that the smaller request will pass."""
        scale = self._scale
        # One huge message or tool result is no reason to forget all that came before it.
        if scale.passed and scale.of(fresh := self._since_success()) > scale.failed / 2:
            sheds = self._replace(fresh, _PART_DIGEST)
            if sheds and self.size_after(sheds) <= _SAFE_SHARE * self._ceiling:
                return sheds
        sheds = self._replace(*self._oldest())
        after = self.size_after(sheds)
        is_cure = after <= _SAFE_SHARE * scale.limit if scale.limit else after <= max(scale.passed, scale.failed / 2)
        return sheds if is_cure else []

    def size_after(self, sheds: list[Shed]) -> int:
        scale = self._scale
        return scale.failed + sum(scale.of_checkpoint(shed.checkpoint) - scale.of(shed.span) for shed in sheds)

    def _asked(self) -> set[int]:
        """What began this turn, and what people have added to it since."""
        index = self._index
        reply = next(index.seqs_of("assistant/message", self._turn_start), len(index))
        inputs = (seq for seq in self._nodes if seq > self._turn_start and seq in index.sources)
        return {seq for seq in inputs if not index.is_checkpoint(seq) and (seq < reply or index.sources[seq] in PEOPLE)}

    def _since_success(self) -> list[int]:
        """With the last reply if it called tools, since a call and its result go together."""
        index, reply = self._index, last_success(self._index)
        if reply not in self._loose:
            return []
        fresh = self._loose[self._loose.index(reply) :]
        return fresh if any(index.type_of(seq) == "tool/result" for seq in fresh) else fresh[1:]

    def _oldest(self) -> tuple[list[int], int]:
        """The messages to give up, and the tokens for their digest."""
        scale, loose = self._scale, self._loose
        newest = self._since_success() if (last_success(self._index) or 0) > self._turn_start else []
        if scale.of(newest) < (self._ceiling - scale.failed + scale.of(loose)) / 2:
            loose = loose[: len(loose) - len(newest)]  # the model is waiting for this result
        floor = scale.failed - scale.of(loose)
        room = (self._ceiling - floor) * _SHARE_KEPT
        if scale.passed > floor:
            room = min(room, scale.passed - floor)
        digest = max(_SMALLEST_DIGEST, min(DIGEST_TOKENS, int(room / 2 / scale.per_token)))
        room -= digest * scale.per_token
        kept_from = len(loose)
        for at in reversed(range(len(loose))):
            if (room := room - scale.of_event(loose[at])) < 0:
                break
            if self._may_start_at(loose[at]):
                kept_from = at
        return loose[:kept_from], digest

    def _may_start_at(self, seq: int) -> bool:
        """Whole turns stay, or whole steps of this one."""
        index = self._index
        if seq > self._turn_start:
            return index.type_of(seq) == "assistant/message"
        return index.sources.get(seq) in PEOPLE

    def _replace(self, leaving: list[int], digest_tokens: int) -> list[Shed]:
        """One checkpoint for each run of neighbours, where that is smaller than the run."""
        index, scale, chosen, sheds = self._index, self._scale, set(leaving), []
        for span in (list(run) for is_leaving, run in groupby(self._nodes, chosen.__contains__) if is_leaving):
            from_start = span[0] == self._nodes[0]
            digester = Digester(index, digest_tokens if from_start else _PART_DIGEST, clock_for(index, None))
            said = [seq for seq in span if index.tokens[seq] and index.type_of(seq) != "system/message"]
            options = Options(recall=self._recall if from_start else self._recall + _PART_NOTE)
            cut = len(index) if from_start else 0
            checkpoint = new_checkpoint(index, cut, said, options, digester, from_start=from_start)
            if scale.of_checkpoint(checkpoint) < scale.of(span):
                sheds.append(Shed(span, checkpoint))
        return sheds
