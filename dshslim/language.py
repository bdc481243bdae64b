"""Messages for a person, in that person's language. Ids, stored files and text for the model are never translated."""

import contextlib
import gettext
import os
import re
import struct
import sys
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from functools import cache, lru_cache
from pathlib import Path
from string import Formatter

CATALOGS = Path(__file__).with_name("locale")
DOMAIN = "dshslim"
CHINESE = "zh_CN"

_HAN = "[\u3001-\u9fff\uff01-\uff5e]"  # with its punctuation
_LANG_CHINESE = 0x04  # Windows' primary language id, whatever the region

_fixed: ContextVar[str | None] = ContextVar("language", default=None)


def tr(message: str, /, **values: object) -> str:
    """`values` fill the {named} places, after translation."""
    text = message and _catalog(language()).gettext(message)  # to gettext, "" names the catalog's header
    return _filled(text, values) if values else text


def trn(one: str, many: str, count: int, /, **values: object) -> str:
    """The form that suits `count`, which fills the place {count}."""
    return _filled(_catalog(language()).ngettext(one, many, count), {"count": count, **values})


def sentences(*each: str) -> str:
    """One after another. Chinese has no space after a full stop."""
    said = list(filter(None, each))
    return "".join(text if text.endswith(tuple("。？！")) else f"{text} " for text in said[:-1]) + "".join(said[-1:])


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


def translate_stored(english: str) -> str:
    """A message that was made `in_english` and stored, for a person. What no template fits stays English."""
    return english if language() == "en" else _in_chinese(english)


def language() -> str:
    """`zh` or `en`."""
    return _fixed.get() or _named(os.environ.get("DSHSLIM_LANG", "")) or _of_the_system()


def _filled(template: str, values: Mapping[str, object]) -> str:
    """A Chinese template has spaces around a place for the sake of Latin text. Chinese text goes without them."""
    if not template.isascii():
        for name, value in values.items():
            if isinstance(value, str) and value and not re.search(r"[/\\]", value):  # a path keeps its bounds
                if re.match(_HAN, value[0]):
                    template = re.sub(rf"(?<={_HAN}) (?=\{{{name}\}})", "", template)
                if re.match(_HAN, value[-1]):
                    template = re.sub(rf"(?<=\{{{name}\}}) (?={_HAN})", "", template)
    return template.format(**values)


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


@lru_cache(maxsize=1024)
def _in_chinese(english: str) -> str:
    if " " not in english:  # a name, not a message
        return english
    for message, form in _forms():
        pieces = list(Formatter().parse(form))
        if not all(text in english for text, *_ in pieces):
            continue
        pattern = "".join(re.escape(text) + (_place(spec) if name else "") for text, name, spec, _ in pieces)
        if not (found := re.fullmatch(pattern, english, re.DOTALL)):
            continue
        values = tuple(map(_in_chinese, found.groups()))
        if _is_glue(form) and values == found.groups():
            continue
        named = dict(zip([name for _, name, *_ in pieces if name], values, strict=True))
        chinese = _catalog("zh").ngettext(message, "", 2) or tr(message)
        return _filled(re.sub(r"\{(\w+):.*?\}", r"{\1}", chinese), named)  # the values have their format already
    return english


def _place(spec: str | None) -> str:
    return r"([-+]?[\d,.]+%?)" if spec else "(.+?)"


def _is_glue(form: str) -> bool:
    """The likes of "{one} and {other}" also fit a path, or a provider's own words."""
    return bool(re.fullmatch(r"\{\w+\}.*\}\W*", form)) and len(re.findall(r" [a-z]+", form)) < 3


@cache
def _forms() -> list[tuple[str, str]]:
    """Each English form after its message's id, the wordiest first. gettext has no call that lists them."""
    compiled = (CATALOGS / CHINESE / "LC_MESSAGES" / f"{DOMAIN}.mo").read_bytes()
    count, table = struct.unpack_from("<2I", compiled, 8)
    spans = struct.iter_unpack("<2I", compiled[table : table + 8 * count])
    messages = [compiled[start : start + length].decode().split("\0") for length, start in spans]
    found = [(forms[0], form) for forms in messages for form in forms]
    return sorted(found, key=lambda pair: -len(re.sub(r"\{.*?\}", "", pair[1])))
