"""Make a cut again from the log that it was made from, whatever the planner has become since."""

from pathlib import Path

import msgspec
import zstandard
from msgspec import Struct
from msgspec.structs import replace

from dshslim.home.backups import Backup
from dshslim.home.expectation import expectation_of
from dshslim.home.files import has_hash
from dshslim.home.manifest import Swap
from dshslim.log.durable import synced
from dshslim.log.jsontext import dumps, loads
from dshslim.log.rows import parse_row
from dshslim.log.writer import write_log
from dshslim.repair.refill import Recut
from dshslim.rewrite.emit import Emitter, write_planned
from dshslim.rewrite.narrow import visible_turns
from dshslim.rewrite.options import Options
from dshslim.rewrite.plan import Plan
from dshslim.rewrite.planner import Planner
from dshslim.rewrite.shrink import file_store
from dshslim.session.index import Index
from dshslim.transform.seqmap import SeqMap

CUT_NAME = "cut.zstd"
_VERSION = 1


class _Recipe(Struct, frozen=True):
    """The first line of `CUT_NAME`. The others are the events that the cut made or reworded, as it wrote them."""

    version: int
    cut: int
    dropped: list[int]
    first_turn: int
    turn_shift: int
    opening_sent: int
    emptied: list[int]
    externalized: list[int]
    strip_streams: bool
    externalize: int | None
    external_dir: str | None


def cut_record(original: Index, plan: Plan, written: Index) -> bytes:
    """What the old log and the seq map cannot tell about the cut `written`."""
    options = plan.options
    recipe = _Recipe(
        version=_VERSION,
        cut=plan.cut,
        dropped=sorted(plan.dropped),
        first_turn=plan.first_turn,
        turn_shift=plan.turn_shift,
        opening_sent=plan.opening_sent,
        emptied=sorted(plan.emptied),
        externalized=sorted(plan.externalized),
        strip_streams=options.strip_streams,
        externalize=options.externalize,
        external_dir=str(options.external_dir) if options.external_dir else None,
    )
    made = [seq for seq, event in enumerate(plan.opening) if not isinstance(event, int)]
    reworded = [seq for seq in map(plan.seqs.get, sorted(Emitter(original, plan).reworded)) if seq is not None]
    lines = [dumps(msgspec.to_builtins(recipe)) + b"\n", *map(written.line, made + reworded)]
    return zstandard.compress(b"".join(lines))


def write_recorded(original: Index, backup: Backup, swap: Swap, target: Path) -> bool:
    """Every event under the seq that it had. False if the backup holds no sound record of the cut."""
    path, stored = backup.folder / CUT_NAME, backup.manifest.files.get(CUT_NAME)
    if stored is None or not path.is_file() or not has_hash(path, stored):
        return False
    first, *lines = zstandard.decompress(path.read_bytes()).splitlines(keepends=True)
    if loads(first)["version"] != _VERSION:
        return False
    recipe, sources = msgspec.convert(loads(first), _Recipe), SeqMap(swap.seq_runs)
    folder = Path(recipe.external_dir) if recipe.external_dir else None
    plan = Plan(
        options=Options(strip_streams=recipe.strip_streams, externalize=recipe.externalize, external_dir=folder),
        seqs=sources.inverted(),
        events=swap.events,
        cut=recipe.cut,
        dropped=set(recipe.dropped),
        first_turn=recipe.first_turn,
        turn_shift=recipe.turn_shift,
        opening_sent=recipe.opening_sent,
        emptied=set(recipe.emptied),
        externalized=set(recipe.externalized),
    )
    made, emitter = {parse_row(line).seq: line for line in lines}, Emitter(original, plan, file_store)
    events = (made.get(seq) or emitter.line(sources.get(seq) or 0) for seq in range(swap.events))
    with synced(target) as file:
        write_log(file.write, original.log.header_line, events, compress=original.log.compressed)
    return True


def write_afresh(original: Index, swap: Swap, target: Path, options: Options) -> Recut | None:
    """Today's cut at the same turn. None unless the manifest shows that the installed log was a mere cut."""
    promise, sources = swap.promise, SeqMap(swap.seq_runs)
    if promise is None or promise != replace(expectation_of(original, len(original)), turns=promise.turns):
        return None
    placed = sources.inverted()
    kept_types = {unknown.type for seq, unknown in original.unknown.items() if placed.get(seq) is not None}
    gone_types = frozenset(u.type for u in original.unknown.values() if u.turn is None) - kept_types
    planner = Planner(original, replace(options, drop_types=gone_types))
    plan = planner.plan(promise.turns, exact=options.summary is None and visible_turns(original) == promise.turns)
    kept = [turn for turn in original.turns if placed.get(turn.start) is not None]
    if not sources or kept != original.turns[plan.turns_dropped :] or len(kept) != promise.turns:
        return None
    with synced(target) as file:
        write_planned(original, plan, file.write, compress=original.log.compressed)
    return Recut(swap.events, sources.then(plan.seqs), plan.events - swap.events, plan.checkpoint_seq)
