"""The size of the context after a cut, and the usage figure from which DSH's meter will read it."""

from dshslim.rewrite.narrow import CHECKPOINT
from dshslim.rewrite.plan import Plan
from dshslim.session.catalog import TABLE, UNKNOWN
from dshslim.session.index import Index
from dshslim.session.sources import COMING_BACK
from dshslim.session.tokens import Size


def price(index: Index, plan: Plan, node: int) -> tuple[int, int]:
    return plan.prices.get(node) or (index.tokens[node], index.wide[node])


def span_tokens(index: Index, plan: Plan, span: list[int]) -> int:
    return sum(price(index, plan, node)[0] for node in span)


def next_request(index: Index, plan: Plan) -> Size:
    surface, header = plan.surface, index.last_of("request/header")
    fixed, talk, wide = 0 if header is None else index.tokens[header], 0, 0
    is_seen = plan.checkpoint is not None and surface.absorber is None
    for node in [*surface.prompts, *surface.kept_nodes, *([CHECKPOINT] if is_seen else [])]:
        node_tokens, node_wide = price(index, plan, node)
        wide += node_wide
        if node == CHECKPOINT or index.is_fixed(node):
            fixed += node_tokens
        else:
            talk += node_tokens
    return Size(fixed, talk, wide)


def returning(index: Index, plan: Plan) -> Size:
    gone = coming_back(index, plan)
    return Size(0, sum(index.tokens[seq] for seq in gone), sum(index.wide[seq] for seq in gone))


def coming_back(index: Index, plan: Plan) -> set[int]:
    """What DSH injects again before its next request, because the cut takes it out of the context."""
    if not plan.leaving:
        return set()
    newest = {
        source: seq
        for seq, source in index.sources.items()
        if source in COMING_BACK and (source != "agent-instructions" or _is_baseline(index, seq))
    }
    return set(newest.values()).difference(plan.surface.kept_nodes)


def _is_baseline(index: Index, seq: int) -> bool:
    """The instructions of a subfolder come back only when a file there is touched."""
    source = index.message(seq).get("source")
    return isinstance(source, dict) and source.get("baseline") is True


def corrected_usage(index: Index, plan: Plan, size: Size) -> dict[int, int]:
    """The meter adds what the surface gained since the last usage to that usage. Make the sum the new size."""
    samples = [sample for sample in index.samples if sample.seq >= plan.cut]
    if not samples:
        return {}
    last_reply = index.last_of("assistant/message") or 0
    reported = {sample.seq: sample.reported for sample in samples if sample.seq >= last_reply}
    if last_reply >= plan.cut:
        # Without a figure of its own here, the gauge would read an older one.
        reported.setdefault(last_reply, samples[-1].reported)
    corrected = {}
    for seq, old_figure in reported.items():
        gained, gained_before = _gain_since(index, plan, seq)
        if (size, gained) != (index.size, gained_before):
            corrected[seq] = min(old_figure, max(0, index.rates.tokens(size) - gained))
    return corrected


def _gain_since(index: Index, plan: Plan, start: int) -> tuple[int, int]:
    """How much the surface grows from the event at `start` on, in the new log and in the old."""
    new = old = 0
    for seq in range(start, len(index)):
        if index.kinds[seq] < UNKNOWN and TABLE[index.kinds[seq]].role:
            old += index.tokens[seq] - sum(index.tokens[node] for node in index.replaced.get(seq, ()))
            if seq not in plan.surface.dropped:
                new += price(index, plan, seq)[0] - span_tokens(index, plan, plan.surface.spans.get(seq, []))
    return new, old
