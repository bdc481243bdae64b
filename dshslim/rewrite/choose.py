"""Choose how many turns to keep: the most that KEEP and every limit allow."""

from collections.abc import Callable

from dshslim.errors import RefusedError
from dshslim.rewrite.emit import planned_size
from dshslim.rewrite.narrow import visible_turns
from dshslim.rewrite.options import DEFAULT_KEEP, Options
from dshslim.rewrite.plan import Plan
from dshslim.rewrite.planner import Planner
from dshslim.session.index import Index
from dshslim.session.state import context_window


def make_plan(index: Index, options: Options | None = None, *, compress: bool = True) -> Plan:
    """Plan the cut that the options ask for. `compress` tells a size limit how the log will be written."""
    options = options or Options()
    planner, keep = Planner(index, options), options.keep
    if keep == "visible":
        most = visible_turns(index)
    elif keep == "all" or (keep is None and options.has_limit):
        most = len(index.turns)
    else:
        most = min(DEFAULT_KEEP if keep is None else keep, len(index.turns))
    exact_at = most if keep == "visible" else None
    if options.since is not None and most:
        most = min(most, _turns_since(index, options.since))
    max_tokens = token_limit(index, options)

    def plan(turns: int) -> Plan:
        return planner.plan(turns, exact=turns == exact_at)

    def excess(turns: int) -> str | None:
        planned = plan(turns)
        if max_tokens is not None and planned.tokens > max_tokens:
            return f"about {planned.tokens:,} tokens, over the limit of {max_tokens:,}"
        if (
            options.max_bytes is not None
            and (size := planned_size(index, planned, compress=compress)) > options.max_bytes
        ):
            return f"{size:,} bytes, over the limit of {options.max_bytes:,}"
        return None

    if max_tokens is None and options.max_bytes is None:
        return plan(most)
    # Keeping everything needs no checkpoint, so it can fit where one turn less does not.
    if options.max_bytes is None and not any(found.spoils(0) for found in index.faults) and not excess(most):
        return plan(most)
    if over := excess(min(1, most)):
        raise _too_large(over, has_turn=most > 0)
    return plan(_largest(lambda turns: not excess(turns), min(1, most), most))


def token_limit(index: Index, options: Options) -> int | None:
    limits = [] if options.max_tokens is None else [options.max_tokens]
    if options.max_window_share is not None:
        window = context_window(index)
        if window is None:
            raise RefusedError(
                "no-window", "the log does not record the model's window", "Give a number, such as --max-tokens 50k."
            )
        limits.append(int(window * options.max_window_share))
    return min(limits, default=None)


def _turns_since(index: Index, since: int) -> int:
    """A turn that was still running at `since` counts."""
    for position, turn in enumerate(index.turns):
        last = turn.end if turn.end is not None else len(index) - 1
        if max(index.times[turn.start], index.times[last]) >= since:
            return len(index.turns) - position
    raise RefusedError(
        "nothing-since",
        "no turn is as recent as --since asks",
        "Go further back, or give KEEP 0 alone to keep only the checkpoint.",
    )


def _largest(fits: Callable[[int], bool], low: int, most: int) -> int:
    """Doubling first keeps the cost in step with the answer, not with the log."""
    while low < most and fits(trial := min(most, low * 2)):
        low = trial
    high = min(most, low * 2)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if fits(middle) else (low, middle)
    return low


def _too_large(over: str, *, has_turn: bool) -> RefusedError:
    if not has_turn:
        return RefusedError(
            "over-budget", f"even with no turn kept, the session takes {over}", "Raise the limit, or try --no-summary."
        )
    hint = "Move its long tool results to files with --externalize 16k, or keep only the checkpoint with KEEP 0."
    return RefusedError(
        "last-turn-too-large", f"the last turn alone, with the prompt, tools and checkpoint, takes {over}", hint
    )
