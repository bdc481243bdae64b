"""Tables and paragraphs that fit the terminal. A Chinese character takes two columns."""

import shutil
import textwrap
from collections.abc import Sequence
from itertools import accumulate
from typing import TypeVar
from unicodedata import category, east_asian_width

from dshslim.cli.output import say
from dshslim.shell import printable

Item = TypeVar("Item")

_GAP = "  "
_NARROWEST = 10


def terminal_width() -> int:
    # A line that fills the last column makes Windows' console skip a line.
    return shutil.get_terminal_size().columns - 1


def columns(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if category(one) in ("Mn", "Me", "Cf") else 2 if east_asian_width(one) in "WF" else 1 for one in text)


def clip(text: str, width: int) -> str:
    if columns(text) <= width:
        return text
    return text[: sum(used <= width - 3 for used in accumulate(map(columns, text)))].rstrip() + "..."


def show_table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """A heading that starts with `>` aligns its column right; one that starts with `~` lets it be clipped to fit."""
    names = [heading.lstrip(">~") for heading in headings]
    cells = [[_cell(value) for value in row] for row in ([names] if any(names) else []) + list(rows)]
    widths = [max(map(columns, column)) for column in zip(*cells, strict=True)]
    elastic = [at for at, heading in enumerate(headings) if heading.startswith("~")]
    excess = sum(widths) + len(_GAP) * (len(widths) - 1) - terminal_width()
    while excess > 0 and elastic and widths[widest := max(elastic, key=widths.__getitem__)] > _NARROWEST:
        widths[widest] -= 1
        excess -= 1
    for row in cells:
        line = []
        for text, width, heading in zip(row, widths, headings, strict=True):
            fitted = clip(text, width)
            padding = " " * (width - columns(fitted))
            line.append(padding + fitted if heading.startswith(">") else fitted + padding)
        say(_GAP.join(line).rstrip())


def show_paragraph(text: str, indent: int = 0) -> None:
    """`indent` is for the lines after the first."""
    wrapper = textwrap.TextWrapper(
        terminal_width(), subsequent_indent=" " * indent, break_long_words=False, break_on_hyphens=False
    )
    for line in wrapper.wrap(printable(text)):
        say(line)


def first(items: list[Item], most: int, show_all: bool) -> list[Item]:
    return items if show_all else items[:most]


def last(items: list[Item], most: int, show_all: bool) -> list[Item]:
    return items if show_all else items[-most:]


def show_rest(count: int, what: str) -> None:
    """Say how much of a list was not shown."""
    if count == 1:
        say(f"... 1 {what.removesuffix('s')}; --all lists it.")
    elif count:
        say(f"... {count:,} {what}; --all lists them.")


def _cell(value: object) -> str:
    return f"{value:,}" if type(value) is int else "-" if value is None else printable(str(value))
