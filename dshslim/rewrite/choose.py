"""Choose how many turns to keep: the most that KEEP and every limit allow."""

from collections.abc import Callable

from dshslim.errors import RefusedError
from dshslim.rewrite.emit import fits_in, planned_size
from dshslim.rewrite.narrow import visible_turns
from dshslim.rewrite.options import DEFAULT_KEEP, Keep, Options
from dshslim.rewrite.plan import Plan
from dshslim.rewrite.planner import Planner
from dshslim.session.index import Index
from dshslim.session.state import context_window


def make_plan(index: Index, options: Options | None = None, *, compress: bool = True) -> Plan:
    """Plan the cut that the options ask for. `compress` tells a size limit how the log will be written."""
    options = options or Options()
    planner, keep = Planner(index, options), options.keep
    most = turns_for(index, ("all" if options.has_limit else DEFAULT_KEEP) if keep is None else keep)
    exact_at = most if keep == "visible" else None
    if options.since is not None and most:
        most = min(most, _turns_since(index, options.since))
    max_tokens = token_limit(index, options)

    def plan(turns: int) -> Plan:
        return planner.plan(turns, exact=turns == exact_at)

    def fits(turns: int) -> bool:
        planned = plan(turns)
        return (max_tokens is None or planned.tokens <= max_tokens) and (
            options.max_bytes is None or fits_in(index, planned, options.max_bytes, compress=compress)
        )

    if max_tokens is None and options.max_bytes is None:
        return plan(most)
    # Keeping everything needs no checkpoint, so it can fit where one turn less does not.
    if not any(found.spoils(0) for found in index.faults) and fits(most):
        return plan(most)
    if not fits(least := min(1, most)):
        raise _too_large(index, plan(least), max_tokens, compress=compress)
    return plan(_largest(fits, least, most))


def turns_for(index: Index, keep: Keep) -> int:
    if keep == "visible":
        return visible_turns(index)
    return len(index.turns) if keep == "all" else min(keep, len(index.turns))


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
    while low < most and fits(doubled := min(most, low * 2)):
        low = doubled
    high = min(most, low * 2)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if fits(middle) else (low, middle)
    return low


def _too_large(index: Index, plan: Plan, max_tokens: int | None, *, compress: bool) -> RefusedError:
    if max_tokens is not None and plan.tokens > max_tokens:
        over = f"about {plan.tokens:,} tokens, over the limit of {max_tokens:,}"
    else:
        over = f"{planned_size(index, plan, compress=compress):,} bytes, over the limit of {plan.options.max_bytes:,}"
    digest = plan.checkpoint.digest.text if plan.checkpoint and plan.surface.absorber is None else ""
    tokens = index.rates.ceiling(digest)
    shorten = f" The digest takes up to {tokens:,} tokens; --digest-tokens makes it shorter." if digest else ""
    if not plan.turns_kept:
        what = f"even with no turn kept, the session takes {over}"
        return RefusedError("over-budget", what, f"Raise the limit, or try --no-summary.{shorten}")
    what = f"the last turn alone, with the prompt, tools and checkpoint, takes {over}"
    hint = "Move its long tool results to files with --externalize 16k, or keep only the checkpoint with KEEP 0."
    return RefusedError("last-turn-too-large", what, hint + shorten)
