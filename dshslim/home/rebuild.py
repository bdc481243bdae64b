"""Make a cut again from the log that it was made from. A manifest has its seq map and digest, but not its options."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

from msgspec.structs import replace

from dshslim.errors import RefusedError
from dshslim.home.files import has_digest
from dshslim.home.manifest import Swap
from dshslim.home.promise import promise_of
from dshslim.log.durable import synced
from dshslim.rewrite.emit import planned_size, write_planned
from dshslim.rewrite.narrow import visible_turns
from dshslim.rewrite.options import SMALLEST_EXTERNALIZE, Options, for_slim
from dshslim.rewrite.plan import Plan
from dshslim.rewrite.planner import Planner
from dshslim.session.index import OPENING_RECORD, Index
from dshslim.session.watermark import UPLOAD_MARKER


def write_cut_again(
    original: Index, swap: Swap, target: Path, recall: str | None, external: Path, *, is_first_release: bool
) -> bool:
    """The very bytes if some options give them, or else the closest cut with the same seqs. False if there is none."""
    compress, closest = original.log.compressed, []
    for plan in _plans(original, swap, _options(recall, external), is_first_release):
        distance = abs(planned_size(original, plan, compress=compress) - swap.installed.bytes)
        if not distance:
            _write(original, plan, target)
            if has_digest(target, swap.installed):
                return True
        # A wrong guess at these would leave new files in the home, or the model with no summary.
        if not plan.externalized and not plan.options.no_summary:
            closest.append((distance, plan))
    # Without the digest, only the seq map and the promise vouch that the installed log was a mere cut.
    promised = swap.promise and replace(promise_of(original, len(original)), turns=swap.promise.turns)
    if not closest or not swap.seq_runs or promised != swap.promise:
        return False
    _write(original, min(closest, key=lambda found: found[0])[1], target)
    return True


def _write(original: Index, plan: Plan, target: Path) -> None:
    with synced(target) as file:
        write_planned(original, plan, file.write, compress=original.log.compressed)


def _plans(original: Index, swap: Swap, guesses: Iterator[Options], is_first_release: bool) -> Iterator[Plan]:
    """Those that put every event where the manifest says."""
    if swap.promise is None:
        return
    placed = {old + step: new + step for new, old, length in swap.seq_runs for step in range(length)}
    kept_types = {unknown.type for seq, unknown in original.unknown.items() if seq in placed}
    gone_types = frozenset(u.type for u in original.unknown.values() if u.turn is None) - kept_types
    may_be_exact = visible_turns(original) == swap.promise.turns
    for options in guesses:
        if options.keep == "visible" and not may_be_exact:
            continue
        try:
            planner = Planner(original, replace(options, drop_types=gone_types))
            plan = planner.plan(swap.promise.turns, exact=options.keep == "visible")
        except RefusedError:
            continue
        if is_first_release:
            _as_first_release(original, plan)
        if plan.seqs.events == swap.events and all(plan.seqs.get(old) == new for old, new in placed.items()):
            yield plan


def _options(recall: str | None, external: Path) -> Iterator[Options]:
    # Every moved text was longer than the threshold, and no other text was.
    smallest = min((file.stat().st_size for file in external.glob("*.txt")), default=None)
    thresholds = [None] if smallest is None else [None, max(smallest - 1, SMALLEST_EXTERNALIZE)]
    cuts = [for_slim(Options()), Options(), Options(keep="visible"), Options(no_summary=True)]
    cuts += [Options(strip_streams=True), Options(keep="visible", strip_streams=True)]
    for threshold, hint, cut in product(thresholds, dict.fromkeys([recall, None]), cuts):
        yield replace(cut, recall=hint, externalize=threshold, external_dir=external.resolve() if threshold else None)


def _as_first_release(original: Index, plan: Plan) -> None:
    """Its cuts dropped every upload marker, and their opening record named no session."""
    seqs = plan.seqs
    if plan.moves_events:
        seqs.dropped = sorted({*seqs.dropped, *original.seqs_of(UPLOAD_MARKER, seqs.cut)})
    for row in [event for event in plan.opening if not isinstance(event, int)]:
        if row.type == OPENING_RECORD:
            row.set_payload({key: value for key, value in row.payload().items() if key != "session"})
        elif row.type == UPLOAD_MARKER:  # the opening's last event
            plan.opening.pop()
            seqs.first_kept -= 1
