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
from dshslim.rewrite.options import SMALLEST_EXTERNALIZE, Options, for_slim
from dshslim.rewrite.plan import Plan
from dshslim.rewrite.planner import Planner
from dshslim.session.index import Index
from dshslim.session.watermark import UPLOAD_MARKER


def write_cut_again(original: Index, swap: Swap, target: Path, recall: str | None, external: Path) -> bool:
    """The very bytes if some options give them, or else the closest cut with the same seqs. False if there is none."""
    compress, closest = original.log.compressed, []
    for plan in _plans(original, swap, recall, external):
        distance = abs(planned_size(original, plan, compress=compress) - swap.installed.bytes)
        if not distance:
            _write(original, plan, target)
            if has_digest(target, swap.installed):
                return True
        if not plan.externalized:  # a wrong guess at those would leave new files in the home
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


def _plans(original: Index, swap: Swap, recall: str | None, external: Path) -> Iterator[Plan]:
    """Those that put every event where the manifest says."""
    if swap.promise is None:
        return
    placed = {old + step: new + step for new, old, length in swap.seq_runs for step in range(length)}
    kept_types = {unknown.type for seq, unknown in original.unknown.items() if seq in placed}
    gone_types = frozenset(u.type for u in original.unknown.values() if u.turn is None) - kept_types
    for options in _options(recall, external):
        try:
            planner = Planner(original, replace(options, drop_types=gone_types))
            plan = planner.plan(swap.promise.turns, exact=options.keep == "visible")
        except RefusedError:
            continue
        if plan.seqs.events != swap.events:
            _drop_upload_markers(original, plan)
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


def _drop_upload_markers(original: Index, plan: Plan) -> None:
    """As the cuts of the first release did."""
    seqs = plan.seqs
    seqs.dropped = sorted({*seqs.dropped, *original.seqs_of(UPLOAD_MARKER, seqs.cut)})
    if plan.opening and not isinstance(last := plan.opening[-1], int) and last.type == UPLOAD_MARKER:
        plan.opening.pop()
        seqs.first_kept -= 1
