"""What becomes of each turn in a cut."""

import bisect

from msgspec import Struct

from dshslim.rewrite.plan import Plan
from dshslim.session.index import Index
from dshslim.session.sources import PEOPLE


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


def fates_of(index: Index, plan: Plan) -> Fates:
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
