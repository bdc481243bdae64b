"""Print results. Text from a log stays text: no control character reaches the terminal."""

import json
import sys
from pathlib import PurePath
from typing import Any

import click
import msgspec

from dshslim.errors import RefusedError
from dshslim.shell import printable

_SLOW_BYTES = 32 << 20

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")


def say(line: str = "", *, err: bool = False) -> None:
    click.echo(printable(line), err=err)


def warn(line: str) -> None:
    say(f"warning: {line}", err=True)


def emit_json(result: Any, *, indent: int | None = 2) -> None:
    """ASCII only, so that it survives any console code page."""
    click.echo(json.dumps(msgspec.to_builtins(result, enc_hook=_plain), indent=indent))


def confirm(question: str, *, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise RefusedError("needs-confirmation", "there is no terminal to ask on", "Give --yes to go ahead.")
    if not click.confirm(question, err=True):
        raise RefusedError("declined", "not confirmed")


def byte_size(count: float) -> str:
    for unit in ("B", "kB", "MB"):
        if count < 999.95:
            return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:.2f} GB"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def show_reading(done: int, total: int) -> None:
    """How far a large log has been read, on a terminal only."""
    if total > _SLOW_BYTES and sys.stderr.isatty():
        click.echo(f"\rreading {done / total:4.0%}" if done < total else f"\r{'':12}\r", err=True, nl=False)


def _plain(value: Any) -> str:
    if isinstance(value, PurePath):
        return str(value)
    raise NotImplementedError(type(value))
