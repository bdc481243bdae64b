"""The report as one HTML file that loads nothing and sends nothing."""

import base64
import hashlib
import html
import json
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from string import Template

import msgspec

from dshslim.errors import UsageError
from dshslim.language import tr
from dshslim.log.durable import synced
from dshslim.transform.destination import check_destination, output_file

_SIGNATURE = b'<meta name="generator" content="dshslim report">'


def render(words: Mapping[str, str], view: Mapping[str, object]) -> bytes:
    """`words` fill the template's places, and the script shows `view`.

    Text from the log is in the page only as JSON, and the script sets it only as text.
    """
    template, style, script = (
        files(__package__).joinpath(name).read_text(encoding="utf-8") for name in ("page.html", "page.css", "page.js")
    )
    data = json.dumps(msgspec.to_builtins(view, enc_hook=str), separators=(",", ":"))
    page = Template(template).substitute(
        {name: html.escape(text) for name, text in words.items()},
        style=style,
        style_hash=_hash(style),
        script=script,
        script_hash=_hash(script),
        data=data.replace("<", "\\u003c"),
    )
    return page.encode()


def check_page_destination(log: Path, target: Path, *, force: bool) -> None:
    """An earlier report may be replaced without `force`."""
    if target.suffix.lower() not in (".html", ".htm"):
        raise UsageError(
            "not-html", tr("the name {name} does not end in .html", name=target), tr("Give one such as -o report.html.")
        )
    check_destination(log, target, None, force=force or _is_report(target))


def write_page(page: bytes, target: Path) -> int:
    """Returns the page's size."""
    with output_file(target) as stage, synced(stage) as file:
        return file.write(page)


def _is_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _SIGNATURE in file.read(256)


def _hash(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
