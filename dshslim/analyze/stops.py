"""Where the report's slider stops. A plan takes time in step with the log, so a longer log gets fewer stops."""

from collections.abc import Iterable

from dshslim.rewrite.options import DEFAULT_KEEP
from dshslim.session.index import Index

_FEWEST_NUMBERS, _MOST_NUMBERS = 10, 60
_FEWEST_DAYS, _MOST_DAYS = 42, 120
_PLANNED_EVENTS = 800_000
_EVENTS_PER_MESSAGE = 10  # a message that the digest must weigh takes as long as so many events
_NEAR = 0.25


def keep_values(index: Index, day_starts: Iterable[int]) -> set[int]:
    """Numbers of turns to keep. `day_starts` has the position in `index.turns` of each day's first turn."""
    turns = len(index.turns)
    affordable = _PLANNED_EVENTS // max(1, len(index) + _EVENTS_PER_MESSAGE * len(index.surface))
    room = max(_FEWEST_NUMBERS, min(_MOST_NUMBERS, affordable))
    if turns <= room:
        return set(range(turns))
    days = _thinned(sorted(turns - start for start in day_starts), max(_FEWEST_DAYS, min(_MOST_DAYS, 4 * affordable)))
    spread = (round(turns ** (step / room)) for step in range(room))  # closer together at the low end
    numbers = {value if value < 20 else int(float(f"{value:.2g}")) for value in spread}
    if affordable < _MOST_NUMBERS:
        numbers = {value for value in numbers if all(abs(day - value) > _NEAR * value for day in days)}
    return {0, DEFAULT_KEEP, *days, *numbers}


def _thinned(days: list[int], room: int) -> list[int]:
    """The newest days fill three quarters of the room, and an even spread of the older ones the rest."""
    if len(days) <= room:
        return days
    newest = room * 3 // 4
    step = -(-(len(days) - newest) // (room - newest))
    return days[:newest] + days[newest + step - 1 :: step]
