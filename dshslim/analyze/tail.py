"""`tail`: how the log ends."""

from msgspec import Struct

from dshslim.analyze.event_summary import EventFacts, event_facts
from dshslim.session.faults import Fault
from dshslim.session.folds.inbox import inbox_before
from dshslim.session.index import Index

_BOUNDARIES = 3


class Boundary(Struct, frozen=True):
    """`end` and `ending` are None for a turn that has not ended."""

    turn: int
    session_turn: int
    time: int
    start: int
    end: int | None
    ending: str | None


class Tail(Struct, frozen=True):
    events: list[EventFacts]
    earlier_events: int
    turns: list[Boundary]
    open_turn: int | None
    open_session_turn: int | None
    open_compaction: int | None
    queued_messages: int
    torn_tail: Fault | None
    faults: list[Fault]


def tail(index: Index, count: int | None) -> Tail:
    """The last `count` events, or all of them."""
    present = list(filter(index.sizes.__getitem__, range(len(index))))
    earlier = 0 if count is None else max(0, len(present) - count)
    turns = [
        Boundary(t.number, index.session_turn(t.number), index.times[t.start], t.start, t.end, t.ending)
        for t in index.turns[-_BOUNDARIES:]
    ]
    unended = turns[-1] if turns and turns[-1].end is None else None
    bracket = index.compactions[-1] if index.compactions else None
    # A resume closes the compaction that a crash left open.
    is_compacting = bracket and bracket.end is None and bracket.start > (index.last_of("session/end-seed") or -1)
    return Tail(
        events=event_facts(index, present[earlier:]),
        earlier_events=earlier,
        turns=turns,
        open_turn=unended.turn if unended else None,
        open_session_turn=unended.session_turn if unended else None,
        open_compaction=bracket.start if bracket and is_compacting else None,
        queued_messages=sum(map(len, inbox_before(index, len(index)).values())),
        torn_tail=next((found for found in index.faults if found.code == "torn-tail"), None),
        faults=index.faults,
    )
