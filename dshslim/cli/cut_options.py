"""The options that `rewrite` and `slim` share."""

from collections.abc import Callable
from datetime import tzinfo
from pathlib import Path
from typing import Any, TypeVar

import click

from dshslim.cli.values import PATH, SIZE, TOKENS, TURNS, moment_option, zone_option
from dshslim.errors import UsageError
from dshslim.rewrite.options import DIGEST_TOKENS, FEWEST_DIGEST_TOKENS, Keep, Options

Command = TypeVar("Command", bound=Callable[..., Any])
MAX_SUMMARY_CHARS = 1_000_000

_OPTIONS = (
    click.option("--max-tokens", type=TOKENS, help="Limit the next request: 50k, or 40% of the model's window."),
    click.option("--max-size", type=SIZE, help="Limit the new log's size, such as 5MB."),
    click.option("--max-request", type=SIZE, help="Limit the next request's bytes, with images and upload: 1MB."),
    click.option("--since", metavar="WHEN", help="Keep the turns since an age (7d) or a date (2026-03-01)."),
    click.option(
        "--drop-turn",
        multiple=True,
        type=TURNS,
        metavar="N",
        help="Take a turn (7) or turns (7-9,12) out of the context, and keep the rest. `search` shows the numbers.",
    ),
    zone_option,
    click.option(
        "--summary-file",
        type=PATH,
        help="Use this UTF-8 text instead of the digest.",
    ),
    click.option("--no-summary", is_flag=True, help="Carry no text of the dropped turns, not even DSH's summary."),
    click.option(
        "--digest-tokens",
        type=click.IntRange(min=FEWEST_DIGEST_TOKENS),
        default=DIGEST_TOKENS,
        show_default=True,
        help="The digest's budget.",
    ),
    click.option("--externalize", type=SIZE, help="Move tool results and inline base64 over this size (16k) to files."),
    click.option("--external-dir", type=PATH, help="The folder for those files."),
    click.option("--strip-streams", is_flag=True, help="Empty the replay streams; the model sees no change."),
    click.option("--empty-hidden", is_flag=True, help="Empty the tool output and reasoning that a compaction hid."),
    click.option(
        "--drop-type", multiple=True, metavar="TYPE", help="Drop every event of a type that dshslim does not know."
    ),
)


def cut_options(command: Command) -> Command:
    """The command takes `zone`, and passes its remaining keywords to `read_options`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def read_options(keep: Keep | None, zone: tzinfo | None, given: dict[str, Any]) -> Options:
    if given["external_dir"] and given["externalize"] is None:
        what = "--external-dir has no effect without --externalize"
        raise UsageError("external-dir-unused", what, "Add --externalize 16k.")
    limit = given["max_tokens"]
    return Options(
        keep=keep,
        max_tokens=limit if isinstance(limit, int) else None,
        max_window_share=limit if isinstance(limit, float) else None,
        max_bytes=given["max_size"],
        max_request=given["max_request"],
        drop_turns=frozenset().union(*given["drop_turn"]),
        since=moment_option(given["since"], zone, "--since"),
        summary=_read_summary(given["summary_file"]) if given["summary_file"] else None,
        no_summary=given["no_summary"],
        digest_tokens=given["digest_tokens"],
        drop_types=frozenset(given["drop_type"]),
        externalize=given["externalize"],
        external_dir=given["external_dir"],
        strip_streams=given["strip_streams"],
        empty_hidden=given["empty_hidden"],
        zone=zone,
    )


def _read_summary(path: Path) -> str:
    not_utf8 = UsageError("not-utf8", f"{path} is not UTF-8 text (UTF-16, ANSI or GBK?)", "Save it as UTF-8.")
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_SUMMARY_CHARS + 1)
    except UnicodeDecodeError:
        raise not_utf8 from None
    if "\0" in text:
        raise not_utf8
    if len(text) > MAX_SUMMARY_CHARS:
        raise UsageError("summary-too-long", f"{path} has more than {MAX_SUMMARY_CHARS:,} characters", "Shorten it.")
    if not text.strip():
        raise UsageError("summary-empty", f"{path} is empty", "Write the summary into it, or give --no-summary.")
    return text.strip()
