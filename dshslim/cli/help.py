"""Help pages and click's own messages, in the user's language. Commands declare their help in English."""

import contextlib
import copy
import gettext
import inspect
import os
from collections.abc import Iterable, Iterator
from typing import TypeVar

import click

from dshslim.language import CATALOGS, CHINESE, DOMAIN, language, tr

Command = TypeVar("Command", bound=click.Command)


def localized(command: Command) -> Command:
    """A copy with its help translated, so that one process can speak both languages.

    Use only such copies: click makes a command's --help option at its first use, and keeps it in that language.
    """
    twin = copy.copy(command)
    twin.context_class = _Context
    twin.help = tr(as_message(command.help))
    twin.short_help = twin.help.partition("\n")[0]
    twin.epilog = tr(as_message(command.epilog)) or None
    twin.params = [copy.copy(param) for param in command.params]
    for param in twin.params:
        if isinstance(param, click.Option):
            param.help = tr(as_message(param.help))
    if isinstance(twin, click.Group):
        twin.commands = {name: localized(each) for name, each in twin.commands.items()}
    return twin


def as_message(help_text: str | None) -> str:
    """One line for each paragraph, so that rewrapping a docstring does not lose its translation."""
    paragraphs = inspect.cleandoc(help_text or "").split("\n\n")
    return "\n\n".join(text if text.startswith("\b") else " ".join(text.split()) for text in paragraphs)


@contextlib.contextmanager
def click_translated() -> Iterator[None]:
    """click asks gettext's default domain, in the language that LANGUAGE names."""
    domain, wanted = gettext.textdomain(), os.environ.get("LANGUAGE")
    if language() == "zh":
        gettext.bindtextdomain(gettext.textdomain(DOMAIN), str(CATALOGS))
        os.environ["LANGUAGE"] = CHINESE
    try:
        yield
    finally:
        gettext.textdomain(domain)
        os.environ.pop("LANGUAGE", None)
        if wanted is not None:
            os.environ["LANGUAGE"] = wanted


class _Formatter(click.HelpFormatter):
    """click counts characters and breaks at spaces; Chinese takes two columns a character and has no spaces."""

    def write_text(self, text: str) -> None:
        super().write_text(_prewrapped(text, self.width - self.current_indent))

    def write_dl(self, rows: Iterable[tuple[str, str]], col_max: int = 30, col_spacing: int = 2) -> None:
        rows = list(rows)
        taken = self.current_indent + min(max(len(term) for term, _ in rows), col_max) + col_spacing
        super().write_dl([(term, _prewrapped(text, self.width - taken)) for term, text in rows], col_max, col_spacing)


class _Context(click.Context):
    formatter_class = _Formatter


def _prewrapped(text: str, width: int) -> str:
    if text.isascii():
        return text
    from dshslim.cli.table import wrap

    # click leaves alone a paragraph that starts with \b.
    return "\n\n".join(
        each if each.startswith("\b") else "\n".join(["\b", *wrap(each, width)]) for each in text.split("\n\n")
    )
