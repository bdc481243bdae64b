"""Values as people type them: paths, KEEP, sizes, token counts, durations, dates and time zones."""

import os
import re
import time
import unicodedata
from collections.abc import Callable
from datetime import datetime, timedelta, timezone, tzinfo
from pathlib import Path
from typing import Any

import click

from dshslim.rewrite.options import Keep

_AMOUNT = re.compile(r"(\d{1,3}(?:,\d{3}){1,4}|\d{1,15}(?:\.\d+)?) ?(\D*)")
_BYTES = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmg", 1)
    for suffix, base in (("", 1000), ("b", 1000), ("ib", 1024))
}
_TOKENS = {"": 1, "k": 1000, "m": 1_000_000, "万": 10_000}
_SECONDS = {
    name: seconds
    for seconds, names in (
        (1, "s second seconds 秒"),
        (60, "m min minute minutes 分钟"),
        (3600, "h hour hours 小时"),
        (86_400, "d day days 天"),
        (604_800, "w week weeks 周"),
    )
    for name in names.split()
}


def _plain(text: str) -> str:
    """A Chinese input method types full-width digits and signs."""
    return unicodedata.normalize("NFKC", text).strip()


def _amount(text: str, units: dict[str, int] | dict[str, float], example: str) -> float:
    match = _AMOUNT.fullmatch(_plain(text).lower())
    if not match or match[2] not in units:
        raise ValueError(f"{text!r} is not {example}")
    return float(match[1].replace(",", "")) * units[match[2]]


def _whole(text: str, units: dict[str, int], example: str) -> int:
    amount = round(_amount(text, units, example))
    if amount <= 0 or re.fullmatch(r"\d+\.\d+", _plain(text)):
        raise ValueError(f"{text!r} is not {example}")
    return amount


def parse_keep(text: str) -> Keep:
    word = _plain(text).lower()
    if word == "visible":
        return "visible"
    if word == "all":
        return "all"
    if not re.fullmatch(r"\d{1,15}", word):
        raise ValueError(f"{text!r} is not a number of turns, `visible` or `all`")
    return int(word)


def parse_size(text: str) -> int:
    return _whole(text, _BYTES, "a size such as 16k, 5MB or 1GiB")


def parse_tokens(text: str) -> int | float:
    """A count of tokens, or a float for a share of the model's window."""
    if not _plain(text).endswith("%"):
        return _whole(text, _TOKENS, "a number of tokens such as 50k, or a share of the window such as 40%")
    share = _amount(text, {"%": 0.01}, "a share of the window such as 40%")
    if not 0 < share <= 1:
        raise ValueError(f"{text!r} is not between 0% and 100%")
    return share


def parse_duration(text: str) -> float:
    """In seconds, which a bare number is too."""
    return _amount(text, {"": 1, **_SECONDS}, "a duration such as 90s, 10m, 2h or 7d")


def parse_zone(text: str) -> tzinfo:
    import zoneinfo

    name = _plain(text)
    if offset := re.fullmatch(r"(?:UTC|GMT)?(?:([+-])([01]?\d):?([0-5]\d)?)?", name.upper() or "?"):
        distance = timedelta(hours=int(offset[2] or 0), minutes=int(offset[3] or 0))
        return timezone(-distance if offset[1] == "-" else distance)
    try:
        return zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"{text!r} is not a time zone such as Asia/Shanghai, UTC or +08:00") from None


def parse_moment(text: str, zone: tzinfo | None, *, end_of_day: bool = False) -> int:
    """Milliseconds since the epoch, from an age such as `7d` or a year-first date with an optional time."""
    typed = _plain(text)
    example = "an age such as 7d or 12h, or a date such as 2026-03-01 or '2026-03-01 14:30'"
    date = re.fullmatch(r"(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?(?:[ T](\d\d?)(:.+))?", typed)
    if not date:
        return round((time.time() - _amount(text, _SECONDS, example)) * 1000)
    try:
        moment = datetime.fromisoformat(f"{date[1]}-{date[2]:0>2}-{date[3]:0>2}T{date[4] or '':0>2}{date[5] or ':00'}")
        if end_of_day and not date[4]:
            moment += timedelta(days=1, milliseconds=-1)
        return round((moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp() * 1000)
    except (ValueError, OverflowError, OSError):
        raise ValueError(f"{text!r} is not {example}") from None


def moment_option(text: str | None, zone: tzinfo | None, option: str, *, end_of_day: bool = False) -> int | None:
    """For an option that can be read only once `--tz` is known."""
    try:
        return None if text is None else parse_moment(text, zone, end_of_day=end_of_day)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint=option) from None


class _Parsed(click.ParamType):  # type: ignore[type-arg]  # generic only in newer releases
    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except ValueError as error:
            self.fail(str(error), param, ctx)


class _TypedPath(click.Path):
    """PowerShell and cmd.exe leave a leading ~ to the program."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(os.path.expanduser(value) if Path(value).parts[:1] == ("~",) else value, param, ctx)


PATH = _TypedPath(path_type=Path)
KEEP = _Parsed("keep", parse_keep)
SIZE = _Parsed("size", parse_size)
TOKENS = _Parsed("tokens", parse_tokens)
DURATION = _Parsed("duration", parse_duration)
ZONE = _Parsed("zone", parse_zone)

zone_option = click.option(
    "--tz", "zone", type=ZONE, help="Time zone for dates, such as Asia/Shanghai. Default: local."
)
