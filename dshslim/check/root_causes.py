"""Tell the faults that have a cause of their own from those that only follow from an earlier one."""

from msgspec import Struct
from msgspec.structs import replace

from dshslim.language import trn
from dshslim.session.catalog import KIND, Is, types_that
from dshslim.session.faults import Fault
from dshslim.session.index import Index

_UNREAD = frozenset(("damaged-frame", "bad-row", "not-utf8", "seq-gap", "seq-repeat"))
_LOSS = _UNREAD | {"bad-envelope", "bad-payload"}
# These spread until a step or turn ends cleanly.
_NESTING = frozenset(
    ("turn-order", "step-order", "outside-turn", "outside-step", "tool-pairing", "unanswered-call", "retry-order")
) | {"ptc-pairing", "command-pairing", "compaction-bracket", "title-citation", "tool-change", "bad-sources"}
# These spread to the end of the log: once the surface or a queue is in doubt, so is everything that names it.
_CHAINS = (
    frozenset(("bad-replacement", "compaction-span", "image-offload", "result-rewrite", "no-system-head")),
    frozenset(("inbox-conflict", "orphan-splice")),
)
_CHAIN_OF = {code: chain for chain in _CHAINS for code in chain}
_ENDS = [KIND[name] for name in types_that(Is.END)]
_ADJACENT = 3


class _Cause(Struct):
    fault: Fault
    seq: int
    last: int
    followers: int = 0


def split_by_cause(index: Index) -> tuple[list[Fault], list[Fault]]:
    """The faults to show, each saying how many may follow from it, and those that follow."""
    rows = {(flaw.code, flaw.offset): flaw.row for flaw in index.log.flaws}
    placed = [(_seq_of(index, found, rows), found) for found in index.faults]
    faulty = {seq for seq, found in placed if found.is_error}
    causes: list[_Cause] = []
    consequences: list[Fault] = []
    nearby: _Cause | None = None
    chains: dict[frozenset[str], _Cause] = {}
    for seq, found in sorted(placed, key=lambda pair: pair[0]):
        if nearby and _recovers(index, nearby.last, seq, faulty):
            nearby = None
        chain = _CHAIN_OF.get(found.code)
        cause = chains.get(chain) if chain else None
        if cause is None and nearby and _spreads(nearby, found, seq):
            cause = nearby
        if cause:
            cause.followers, cause.last = cause.followers + 1, seq
            consequences.append(found)
        else:
            cause = _Cause(found, seq, seq)
            causes.append(cause)
        if chain and found.code != "orphan-splice":
            chains[chain] = cause
        elif found.code in _UNREAD:
            chains = dict.fromkeys(_CHAINS, cause)
        if found.code in _LOSS or found.code in _NESTING or chain is _CHAINS[0]:
            nearby = cause
    return [_counted(cause) for cause in causes], consequences


def _seq_of(index: Index, found: Fault, rows: dict[tuple[str, int], int]) -> int:
    if found.seq is not None:
        return found.seq
    row = rows.get((found.code, found.offset or 0), 0)
    return index.seq_at_row(row - 1) + 1 if row else 0


def _recovers(index: Index, after: int, before: int, faulty: set[int]) -> bool:
    for kind in _ENDS:
        seq = after
        while (seq := index.kinds.find(kind, seq + 1, before)) >= 0:
            if seq not in faulty:
                return True
    return False


def _spreads(cause: _Cause, found: Fault, seq: int) -> bool:
    if found.code in ("seq-gap", "seq-repeat"):
        return cause.fault.code in _UNREAD and seq - cause.last <= _ADJACENT
    if found.code == cause.fault.code and seq == cause.seq:  # such as two calls left open in one step
        return False
    return found.code in _NESTING or (found.code in _CHAIN_OF and cause.fault.code in _LOSS)


def _counted(cause: _Cause) -> Fault:
    if not cause.followers:
        return cause.fault
    message = trn(
        "{problem} ({count:,} more fault up to seq {last} may follow from this)",
        "{problem} ({count:,} more faults up to seq {last} may follow from this)",
        cause.followers,
        problem=cause.fault.message,
        last=cause.last,
    )
    return replace(cause.fault, message=message)
