"""Seq maps from one log to another, in the form in which manifests store them."""

import bisect
from collections.abc import Iterable, Iterator

SeqRuns = list[tuple[int, int, int]]  # first seq here, its seq there, length; ascending here


def as_runs(pairs: Iterable[tuple[int, int]]) -> SeqRuns:
    runs: SeqRuns = []
    for here, there in pairs:
        if runs and (here, there) == (runs[-1][0] + runs[-1][2], runs[-1][1] + runs[-1][2]):
            runs[-1] = (*runs[-1][:2], runs[-1][2] + 1)
        else:
            runs.append((here, there, 1))
    return runs


def pairs_of(runs: SeqRuns) -> Iterator[tuple[int, int]]:
    return ((here + step, there + step) for here, there, length in runs for step in range(length))


def unmoved(events: int) -> SeqRuns:
    return [(0, 0, events)] if events else []


def inverted(runs: SeqRuns) -> SeqRuns:
    return sorted((there, here, length) for here, there, length in runs)


def chained(first: SeqRuns, second: SeqRuns) -> SeqRuns:
    """Through `first` and then `second`, for the events that both know."""
    runs: SeqRuns = []
    for here, middle, length in first:
        at = max(0, bisect.bisect_right(second, middle, key=lambda run: run[0]) - 1)
        while at < len(second) and second[at][0] < middle + length:
            start, there, reach = second[at]
            low, high = max(middle, start), min(middle + length, start + reach)
            if low < high:
                runs.append((here + low - middle, there + low - start, high - low))
            at += 1
    return runs
