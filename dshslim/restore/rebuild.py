"""Make a cut again from the log that it was made from. A manifest has its seq map and digest, but not its options."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

from msgspec.structs import replace

from dshslim.errors import RefusedError
from dshslim.home.backups import Backup
from dshslim.home.expectation import expectation_of
from dshslim.home.files import has_hash
from dshslim.home.manifest import Swap
from dshslim.home.store import SUMMARY_NAME
from dshslim.log.durable import synced
from dshslim.rewrite.carry import Carried
from dshslim.rewrite.emit import planned_size, write_planned
from dshslim.rewrite.narrow import visible_turns
from dshslim.rewrite.options import SMALLEST_EXTERNALIZE, Options, for_slim
from dshslim.rewrite.plan import Plan
from dshslim.rewrite.planner import Planner
from dshslim.session.index import OPENING_RECORD, Index
from dshslim.session.watermark import UPLOAD_MARKER
from dshslim.transform.seqmap import SeqMap


def write_cut_again(
    original: Index, backup: Backup, swap: Swap, target: Path, recall: str | None, external: Path
) -> bool:
    """The very bytes if some options give them, or else the closest cut with the same seqs. False if there is none."""
    planner = _FirstReleasePlanner if backup.manifest.first_version == 1 else Planner
    compress, closest = original.log.compressed, []
    for plan in _plans(original, swap, _options(recall, _own_summary(backup), external), planner):
        distance = abs(planned_size(original, plan, compress=compress) - swap.installed.bytes)
        if not distance:
            _write(original, plan, target)
            if has_hash(target, swap.installed):
                return True
        # A wrong guess at these would leave new files in the home, or the model with no summary.
        if not plan.externalized and not plan.options.no_summary:
            closest.append((distance, plan))
    # Without the digest, only the seq map and the promise vouch that the installed log was a mere cut.
    promised = swap.promise and replace(expectation_of(original, len(original)), turns=swap.promise.turns)
    if not closest or not swap.seq_runs or promised != swap.promise:
        return False
    _write(original, min(closest, key=lambda found: found[0])[1], target)
    return True


def _own_summary(backup: Backup) -> str | None:
    path, digest = backup.folder / SUMMARY_NAME, backup.manifest.files.get(SUMMARY_NAME)
    is_sound = digest is not None and path.is_file() and has_hash(path, digest)
    return path.read_bytes().decode(errors="surrogatepass") if is_sound else None


def _write(original: Index, plan: Plan, target: Path) -> None:
    with synced(target) as file:
        write_planned(original, plan, file.write, compress=original.log.compressed)


def _plans(original: Index, swap: Swap, guesses: Iterator[Options], planner: type[Planner]) -> Iterator[Plan]:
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
            plan = planner(original, replace(options, drop_types=gone_types)).plan(
                swap.promise.turns, exact=options.keep == "visible"
            )
        except RefusedError:
            continue
        if plan.events == swap.events and all(plan.seqs.get(old) == new for old, new in placed.items()):
            yield plan


def _options(recall: str | None, summary: str | None, external: Path) -> Iterator[Options]:
    # Every moved text was longer than the threshold, and no other text was.
    smallest = min((file.stat().st_size for file in external.glob("*.txt")), default=None)
    thresholds = [None] if smallest is None else [None, max(smallest - 1, SMALLEST_EXTERNALIZE)]
    cuts = [for_slim(Options()), Options(), Options(keep="visible"), Options(no_summary=True)]
    cuts += [Options(strip_streams=True), Options(keep="visible", strip_streams=True)]
    if summary is not None:
        cuts = [Options(summary=summary), Options(summary=summary, strip_streams=True)]
    for threshold, hint, cut in product(thresholds, dict.fromkeys([recall, None]), cuts):
        yield replace(cut, recall=hint, externalize=threshold, external_dir=external.resolve() if threshold else None)


class _FirstReleasePlanner(Planner):
    """Puts events where the cuts behind version 1 manifests have them."""

    def _carried(self, plan: Plan, dropped: set[int], gone_unknown: set[int]) -> Carried:
        """Every unknown event that names no dropped turn, and no todo list that a turn has cleared."""
        index, cut, carried = self.index, plan.cut, super()._carried(plan, dropped, gone_unknown)
        header = index.last_of("request/header", cut)
        more = {seq for seq in index.unknown if seq < cut} - gone_unknown - {*carried.before, *carried.after}
        early = {seq for seq in more if header is None or seq < header}
        carried.before = sorted(seq for seq in (*carried.before, *early) if index.type_of(seq) != "todo/write")
        if late := more - early:
            last = [seq for seq in carried.after if index.type_of(seq) in ("model/selection", "todo/write")]
            carried.after = [*sorted({*carried.after, *late} - {*last}), *last]
        return carried

    def plan(self, turns: int, *, exact: bool = False) -> Plan:
        """No upload marker stays, and the opening record names no session."""
        plan = super().plan(turns, exact=exact)
        first = len(plan.opening)
        if plan.moves_events:
            plan.dropped |= {*self.index.seqs_of(UPLOAD_MARKER, plan.cut)}
        for row in [event for event in plan.opening if not isinstance(event, int)]:
            if row.type == OPENING_RECORD:
                row.set_payload({key: value for key, value in row.payload().items() if key != "session"})
            elif row.type == UPLOAD_MARKER:  # the opening's last event
                plan.opening.pop()
        kept = SeqMap.closing_up(plan.cut, len(self.index), plan.dropped, len(plan.opening))
        plan.seqs = SeqMap.of(pair for pair in plan.seqs.pairs() if pair[1] < first).joined(kept)
        plan.events = len(plan.opening) + len(self.index) - plan.cut - len(plan.dropped)
        return plan
