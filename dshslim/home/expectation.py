"""The facts about an installed log that must hold however long the user talks on."""

from dshslim.home.manifest import Expectation
from dshslim.session.catalog import Is, types_that
from dshslim.session.folds.inbox import inbox_before
from dshslim.session.index import Index


def expectation_of(index: Index, events: int) -> Expectation:
    """As of the log's first `events` events."""
    settings = {name: index.last_of(name, events) for name in types_that(Is.PERMISSION)}
    return Expectation(
        turns=sum(turn.start < events for turn in index.turns),
        permissions={name: None if seq is None else index.payload(seq) for name, seq in settings.items()},
        queued={target: [item.id for item in queue] for target, queue in inbox_before(index, events).items()},
    )
