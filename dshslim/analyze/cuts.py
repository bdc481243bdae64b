"""What a KEEP would give, read from the plan that `rewrite` itself would carry out."""

import bisect

from msgspec import Struct

from dshslim.analyze.sizes import Sizer
from dshslim.errors import Problem, RefusedError
from dshslim.rewrite.choose import make_plan
from dshslim.rewrite.narrow import visible_turns
from dshslim.rewrite.options import Keep, Options, for_slim
from dshslim.rewrite.plan import Plan
from dshslim.rewrite.planner import Planner
from dshslim.session.index import Index
from dshslim.session.sources import PEOPLE, PROMPTS


class Fates(Struct, frozen=True):
    """Numbers of turns. In a log they come in this order."""

    summarised: int = 0  # a compaction had hidden them already
    left_out: int = 0  # they leave the context, and the digest has no room for their requests
    digested: int = 0
    kept: int = 0

    def of(self, positions: list[int]) -> "Fates":
        """The fates of some of the turns, given as ascending positions in `index.turns`."""
        seen = self.summarised
        a, b, c = (
            bisect.bisect_left(positions, edge)
            for edge in (seen, seen + self.left_out, seen + self.left_out + self.digested)
        )
        return Fates(a, b - a, c - b, len(positions) - c)


class Outcome(Struct, frozen=True):
    bytes: int
    bytes_exact: bool
    events: int
    tokens: int
    context_changes: bool
    user_messages_leaving: int
    fates: Fates
    warnings: list[str]


class Cut(Struct, frozen=True):
    """Either `after` or `refused` is set. `seq` is the first event that stays where it is."""

    keep: Keep
    seq: int
    turns_kept: int
    turns_dropped: int
    first_turn: int | None
    kept_from: int | None
    after: Outcome | None
    refused: Problem | None


class Cuts:
    """Answers for any number of KEEP values, reading what they share only once."""

    def __init__(self, index: Index) -> None:
        self.index = index
        self._planner = Planner(index, Options())
        self._sizer = Sizer(self._planner)
        self._last: tuple[Keep, Plan | Problem] | None = None

    def turns_kept(self, keep: Keep) -> int:
        if keep == "visible":
            return visible_turns(self.index)
        return len(self.index.turns) if keep == "all" else min(keep, len(self.index.turns))

    def plan(self, keep: Keep) -> Plan | Problem:
        # Only the last one is remembered, since a plan can be as long as the log.
        if self._last is None or self._last[0] != keep:
            try:
                self._last = keep, self._planner.plan(self.turns_kept(keep), exact=keep == "visible")
            except RefusedError as error:
                self._last = keep, error.problem
        return self._last[1]

    def cut(self, keep: Keep) -> Cut:
        return self._cut(keep, self.plan(keep))

    def default_slim(self) -> Cut:
        """What `slim` gives with no KEEP."""
        try:
            return self._cut("visible", make_plan(self.index, for_slim(Options())))
        except RefusedError as error:
            return self._cut("visible", error.problem)

    def _cut(self, keep: Keep, plan: Plan | Problem) -> Cut:
        index, turns = self.index, self.turns_kept(keep)
        first, dropped = index.turns[-turns] if turns else None, len(index.turns) - turns
        return Cut(
            keep=keep,
            seq=0 if not dropped else first.start if first else len(index),
            turns_kept=turns,
            turns_dropped=dropped,
            first_turn=first.number if first else None,
            kept_from=index.times[first.start] if first else None,
            after=self._outcome(plan) if isinstance(plan, Plan) else None,
            refused=plan if isinstance(plan, Problem) else None,
        )

    def spread(self, numbers: set[int]) -> list[Cut]:
        """Those numbers that drop a turn, with `visible` and `all`, from the smallest result to the largest."""
        keeps: list[Keep] = [*sorted(number for number in numbers if number < len(self.index.turns)), "visible", "all"]
        return [self.cut(keep) for keep in sorted(keeps, key=self.turns_kept)]

    def _outcome(self, plan: Plan) -> Outcome:
        size, is_exact = self._sizer.size(plan)
        return Outcome(
            bytes=size,
            bytes_exact=is_exact,
            events=plan.events,
            tokens=plan.tokens,
            context_changes=bool(plan.leaving),
            user_messages_leaving=sum(self.index.sources.get(seq) in PROMPTS for seq in plan.leaving),
            fates=_fates(self.index, plan),
            warnings=plan.warnings,
        )


def _fates(index: Index, plan: Plan) -> Fates:
    """A compaction hides the oldest messages, and the digest quotes the newest requests, so each fate is one run."""
    turns, dropped = index.turns, plan.turns_dropped
    leaving = [index.origin(seq) for seq in plan.leaving if not index.is_checkpoint(seq)]
    if not leaving or plan.checkpoint is None:
        return Fates(summarised=dropped, kept=plan.turns_kept)

    def started_by(seq: int) -> int:
        return min(dropped, bisect.bisect_right(turns, seq, key=lambda turn: turn.start))

    has_summary = len(leaving) < len(plan.leaving)
    summarised = max(0, started_by(min(leaving)) - 1) if has_summary else 0
    digest = plan.checkpoint.digest
    requests = [seq for seq in leaving if index.sources.get(seq) in PEOPLE]
    unquoted = requests[: max(0, len(requests) - digest.requests)] if digest.requests_left_out else []
    left_out = max(0, started_by(unquoted[-1]) - summarised) if unquoted else 0
    return Fates(summarised, left_out, dropped - summarised - left_out, plan.turns_kept)
