"""Tables and paragraphs that fit the terminal. A Chinese character takes two columns."""

import re
import shutil
from collections.abc import Sequence
from itertools import accumulate
from typing import TypeVar
from unicodedata import category, east_asian_width

from dshslim.cli.output import say
from dshslim.language import trn
from dshslim.shell import printable

Item = TypeVar("Item")

_GAP = "  "
_NARROWEST = 10
# These are slow to compile, so that waits for their first use.
_WORD = r" *(?:(?:`dshslim [^`]*`|[^ ，。；：、？！])+[，。；：、？！]*[）”]*|[，。；：、？！]+)"
# A Chinese character or a run of others, with the punctuation that may not end or start a line.
_SYLLABLE = r" *[（“「]*(?:[^\u3000-\u9fff\uff00-\uffef“]+|.)[，。；：、？！）”」]*"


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


def padded(text: str, width: int, *, right: bool = False) -> str:
    padding = " " * (width - columns(text))
    return padding + text if right else text + padding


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
        line = [
            padded(clip(text, width), width, right=heading.startswith(">"))
            for text, width, heading in zip(row, widths, headings, strict=True)
        ]
        say(_GAP.join(line).rstrip())


def show_paragraph(text: str, indent: int = 0) -> None:
    """`indent` is for the lines after the first."""
    for line in wrap(printable(text), terminal_width(), indent):
        say(line)


def wrap(text: str, width: int, indent: int = 0) -> list[str]:
    """Breaks at spaces and between Chinese characters, but not within a path, a command or a quoted name."""
    lines = [""]
    for word in re.findall(_WORD, text):
        for piece in [word] if re.search(r'[/\\`"]', word) else re.findall(_SYLLABLE, word):
            if lines[-1].strip() and columns(lines[-1] + piece) > width:
                lines.append(" " * indent + piece.lstrip(" "))
            else:
                lines[-1] += piece
    return lines if lines[0] else []


def first(items: list[Item], most: int, show_all: bool) -> list[Item]:
    return items if show_all else items[:most]


def last(items: list[Item], most: int, show_all: bool) -> list[Item]:
    return items if show_all else items[-most:]


def show_rest(count: int, *, earlier: bool = False) -> None:
    """Say how much of a list was not shown."""
    if count and earlier:
        say(trn("... {count:,} earlier; --all lists it.", "... {count:,} earlier; --all lists them.", count))
    elif count:
        say(trn("... {count:,} more; --all lists it.", "... {count:,} more; --all lists them.", count))


def _cell(value: object) -> str:
    return f"{value:,}" if type(value) is int else "-" if value is None else printable(str(value))
