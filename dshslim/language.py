"""Messages for a person, in that person's language. Ids, stored files and text for the model are never translated."""

import contextlib
import gettext
import os
from collections.abc import Iterator
from contextvars import ContextVar
from functools import cache
from pathlib import Path

CATALOGS = Path(__file__).with_name("locale")

_fixed: ContextVar[str | None] = ContextVar("language", default=None)


def tr(message: str, /, **values: object) -> str:
    """`values` fill the {named} places, after translation."""
    text = _catalog(language()).gettext(message)
    return text.format(**values) if values else text


def trn(one: str, many: str, count: int, /, **values: object) -> str:
    """The form that suits `count`, which fills the place {count}."""
    return _catalog(language()).ngettext(one, many, count).format(count=count, **values)


def translatable(message: str) -> str:
    """Marks a message in a table, for `tr` to translate when it is shown."""
    return message


@contextlib.contextmanager
def in_english() -> Iterator[None]:
    """For messages that are stored, or that the model reads."""
    token = _fixed.set("en")
    try:
        yield
    finally:
        _fixed.reset(token)


def language() -> str:
    return _fixed.get() or ("zh" if os.environ.get("DSHSLIM_LANG") == "zh" else "en")


@cache
def _catalog(name: str) -> gettext.NullTranslations:
    return gettext.translation("dshslim", CATALOGS, ["zh_CN"]) if name == "zh" else gettext.NullTranslations()
