"""Messages for a person, in that person's language. Ids, stored files and text for the model are never translated."""

import contextlib
import gettext
import os
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from functools import cache
from pathlib import Path

CATALOGS = Path(__file__).with_name("locale")
DOMAIN = "dshslim"
CHINESE = "zh_CN"

_LANG_CHINESE = 0x04  # Windows' primary language id, whatever the region

_fixed: ContextVar[str | None] = ContextVar("language", default=None)


def tr(message: str, /, **values: object) -> str:
    """`values` fill the {named} places, after translation."""
    text = message and _catalog(language()).gettext(message)  # to gettext, "" names the catalog's header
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
    """`zh` or `en`."""
    return _fixed.get() or _named(os.environ.get("DSHSLIM_LANG", "")) or _of_the_system()


def _named(name: str) -> str | None:
    name = name.strip(" \"'").lower()  # cmd.exe's `set` keeps quotes and spaces
    if name.startswith(("zh", "cn", "chinese", "中文", "简体")):
        return "zh"
    return "en" if name.startswith(("en", "英")) else None


def _of_the_system() -> str:
    locale = os.environ.get("LC_ALL") or os.environ.get("LC_MESSAGES") or os.environ.get("LANG") or ""
    if locale in ("C", "POSIX"):  # as in GNU gettext, these overrule LANGUAGE
        return "en"
    for name in (*os.environ.get("LANGUAGE", "").split(":"), locale):
        if known := _named(name):
            return known
    return "zh" if _windows_display_language() & 0x3FF == _LANG_CHINESE else "en"


@cache
def _windows_display_language() -> int:
    if sys.platform != "win32":
        return 0
    import ctypes

    return int(ctypes.windll.kernel32.GetUserDefaultUILanguage())


@cache
def _catalog(name: str) -> gettext.NullTranslations:
    return gettext.translation(DOMAIN, CATALOGS, [CHINESE]) if name == "zh" else gettext.NullTranslations()
