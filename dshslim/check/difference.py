"""Say how two values differ."""

from typing import Any

from msgspec import Struct

_MOST_LINES, _LONGEST_LINE = 8, 300


class Difference(Struct, frozen=True):
    area: str
    message: str
    details: list[str] = []


def explain(original: Any, other: Any) -> list[str]:
    from deepdiff import DeepDiff  # slow to import, and needed only when a comparison fails

    lines = DeepDiff(original, other, verbose_level=2).pretty().splitlines()
    return [line if len(line) <= _LONGEST_LINE else line[:_LONGEST_LINE] + "..." for line in lines[:_MOST_LINES]]
