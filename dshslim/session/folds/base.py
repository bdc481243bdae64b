from collections.abc import Callable
from typing import Any

from dshslim.session.decode import OddEvent
from dshslim.session.index import Index

Handler = Callable[[Any], None]


class Fold:
    def __init__(self, index: Index) -> None:
        self.index = index
        self.report = index.report

    def handlers(self) -> dict[str, Handler]:
        """What to call for a sound event, by type."""
        raise NotImplementedError

    def odd_event(self, event: OddEvent) -> None:
        """Take what can be taken from an event of an unknown type or with a bad payload."""

    def finish(self) -> None:
        """Report what only the end of the log can show."""

    def need(self, seq: int, earlier: int) -> None:
        """Record that `seq` cannot stay without `earlier`, if a cut could part them."""
        turns = self.index.all_turns
        if turns and earlier < turns[-1].start:
            self.index.needs.setdefault(seq, []).append(earlier)


def is_count(value: Any, least: int = 0) -> bool:
    return type(value) is int and least <= value < 2**53


def is_name(value: Any) -> bool:
    return type(value) is str and value != ""


def is_same(value: Any, other: Any) -> bool:
    """Equal as in JavaScript, where true is not 1."""
    return bool(value == other) and isinstance(value, bool) == isinstance(other, bool)
