"""What becomes of each turn in a cut."""

import bisect
from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from dshslim.rewrite.plan import Plan
from dshslim.session.index import Index
from dshslim.session.sources import PEOPLE


class Fates(Struct, frozen=True):
    """Numbers of turns."""

    summarised: int = 0  # a compaction had hidden them already
    left_out: int = 0  # they leave the context, and the digest lacks a request of theirs, or all that was said in them
    digested: int = 0
    kept: int = 0

    @classmethod
    def counting(cls, fates: Iterable[str]) -> "Fates":
        return cls(**Counter(fates))


def fates_of(index: Index, plan: Plan) -> list[str]:
    """For each of `index.turns`, the name of a field of `Fates`."""
    dropped, kept = plan.turns_dropped, ["kept"] * plan.turns_kept
    leaving = [index.origin(seq) for seq in plan.leaving if not index.is_checkpoint(seq)]
    if not leaving or plan.checkpoint is None:
        return ["summarised"] * dropped + kept
    starts = [turn.start for turn in index.turns[:dropped]]

    def turn_of(seq: int) -> int:
        return bisect.bisect(starts, seq) - 1

    has_summary = len(leaving) < len(plan.leaving)
    summarised = max(0, turn_of(min(leaving))) if has_summary else 0
    digest = plan.checkpoint.digest
    fates = ["left_out" if plan.options.no_summary else "digested"] * dropped
    quoted = set(map(turn_of, digest.quoted))
    for seq in digest.unquoted:
        if (at := turn_of(seq)) >= 0 and (at not in quoted or index.sources.get(seq) in PEOPLE):
            fates[at] = "left_out"
    return ["summarised"] * summarised + fates[summarised:] + kept
