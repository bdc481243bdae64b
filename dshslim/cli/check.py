import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click
from msgspec.structs import asdict

from dshslim.check import codec, derive, verdict
from dshslim.check.compare import Comparison
from dshslim.cli.output import emit_json, json_option, plural, say, show_reading
from dshslim.cli.session_argument import home_option, read_log
from dshslim.cli.table import show_rest, show_table
from dshslim.cli.values import PATH
from dshslim.session.faults import Fault
from dshslim.session.scan import open_log

if TYPE_CHECKING:
    from dshslim.home.dsh_resume import ResumeResult

Command = TypeVar("Command", bound=Callable[..., Any])

_SCREENFUL = 30

_file = click.argument("file", type=PATH)
_show_all = click.option("--all", "show_all", is_flag=True, help="List everything, not just a screenful.")


def dsh_options(command: Command) -> Command:
    with_dsh = click.option(
        "--with-dsh",
        is_flag=True,
        help="Also have DSH itself resume a copy, in a scratch home. No model is asked and nothing is sent.",
    )
    help = "The DSH executable for that. Default: the one from dshslim's `dsh` extra."
    return with_dsh(click.option("--dsh", metavar="PATH", help=help)(command))


def read_dsh(with_dsh: bool, executable: str | None) -> list[str] | None:
    if not with_dsh and not executable:
        return None
    from dshslim.home.dsh_resume import find_dsh

    return find_dsh(executable)


@click.command()
@_file
@click.option(
    "--against",
    metavar="ORIGINAL",
    type=PATH,
    help="Compare state, turns and context with the log that FILE was cut from.",
)
@dsh_options
@_show_all
@home_option
@json_option
def check(
    file: Path, against: Path | None, with_dsh: bool, dsh: str | None, show_all: bool, home: str | None, as_json: bool
) -> None:
    """Check that DSH would resume FILE: codec-check and derive-check in one. FILE may be a session's id or title."""
    file = read_log(file, home)
    against = against and read_log(against, home)
    command = read_dsh(with_dsh, dsh)
    result = verdict.check(file, against)
    resumed = _try(file, command) if command else None
    ok = result.ok and (resumed is None or resumed.ok)
    if as_json:
        emit_json(asdict(result) | {"ok": ok, "dsh": resumed})
    else:
        _show_codec(result.codec, show_all)
        _show_context(result.derive)
        if result.against:
            _show_comparison(result.against)
        if resumed:
            say("DSH: resumed a copy." if resumed.ok else f"DSH: refused a copy: {resumed.refusal}")
        say("PASS" if ok else "FAIL")
    sys.exit(not ok)


def _try(file: Path, command: list[str]) -> "ResumeResult":
    from dshslim.home.dsh_resume import try_with_dsh

    return try_with_dsh(file, command)


@click.command("codec-check")
@_file
@_show_all
@home_option
@json_option
def codec_check(file: Path, show_all: bool, home: str | None, as_json: bool) -> None:
    """Check FILE's frames, rows and header, the rules of DSH's loader, and the inbox and goal replay."""
    file = read_log(file, home)
    with open_log(file, thorough=True, progress=show_reading) as index:
        result = codec.codec_check(index)
    if as_json:
        emit_json(result)
    else:
        _show_codec(result, show_all)
        say("PASS" if result.ok else "FAIL")
    sys.exit(not result.ok)


@click.command("derive-check")
@_file
@click.option("--all", "show_all", is_flag=True, help="List every message; with --json, give each one whole.")
@home_option
@json_option
def derive_check(file: Path, show_all: bool, home: str | None, as_json: bool) -> None:
    """Fold FILE's surface and show the messages that the model will receive."""
    file = read_log(file, home)
    with open_log(file, thorough=True, progress=show_reading) as index:
        result = derive.derive_check(index, whole=show_all and as_json)
    if as_json:
        emit_json(result)
    else:
        _show_messages(result.messages, show_all)
        _show_faults(result.faults, show_all)
        _show_context(result)
        say("PASS" if result.ok else "FAIL")
    sys.exit(not result.ok)


def _show_codec(report: codec.CodecReport, show_all: bool) -> None:
    _show_faults(report.faults, show_all)
    errors = sum(found.fails_check for found in report.faults)
    form = plural(report.frames, "frame") if report.compressed else "plain text"
    found = f"{plural(errors, 'fault')}, {plural(len(report.faults) - errors, 'warning')}"
    say(f"Log: {form}, {plural(report.events, 'event')}, {plural(report.turns, 'turn')}; {found}.")


def _show_faults(faults: list[Fault], show_all: bool) -> None:
    shown = faults if show_all else sorted(faults, key=lambda found: not found.fails_check)[: _SCREENFUL // 2]
    for found in shown:
        say(f"{'fault' if found.fails_check else 'warning'} at {found}")
        say(f"  {found.fix}")
    if len(shown) < len(faults):
        say(f"... and {len(faults) - len(shown):,} more; --all lists them.")


def _show_context(report: derive.DeriveReport) -> None:
    roles = ", ".join(f"{count:,} {role}" for role, count in report.by_role.items()) or "none"
    share = f", {report.tokens / report.window:.0%} of the window" if report.window else ""
    say(f"Context: {plural(report.count, 'message')} ({roles}), about {report.tokens:,} tokens{share}.")


def _show_messages(messages: list[derive.DerivedMessage], show_all: bool) -> None:
    rows: list[tuple[object, ...]] = [
        (str(one.seq), one.role, one.source, one.tokens, " ".join(one.opening.split())) for one in messages
    ]
    hidden = 0 if show_all else max(0, len(rows) - _SCREENFUL)
    if hidden:
        rows[_SCREENFUL // 3 : _SCREENFUL // 3 + hidden] = [("...", "", "", "", "")]
    show_table((">seq", "role", "source", ">tokens", "~text"), rows)
    show_rest(hidden, "more")


def _show_comparison(comparison: Comparison) -> None:
    for difference in comparison.differences:
        say(f"difference in {difference.area}: {difference.message}")
        for detail in difference.details:
            say(f"  {detail}")
    if comparison.ok:
        view = "exactly what it saw" if comparison.same_context else "a checkpoint, then what it saw of the kept turns"
        turns = f"{plural(comparison.turns_kept, 'turn')} kept and {comparison.turns_dropped:,} dropped"
        say(f"Against the original: same state, {turns}. The model sees {view}.")
    if comparison.streams_emptied or comparison.texts_moved:
        moved = plural(comparison.texts_moved, "event")
        say(f"{plural(comparison.streams_emptied, 'stream')} emptied; text of {moved} moved to files.")
    if comparison.messages_taken_out:
        say(f"Messages of the kept turns that are taken out of the context: {comparison.messages_taken_out:,}.")
    if comparison.upload_skipped:
        say("DSH will skip the part of the log that it has yet to upload.")
    if comparison.events_emptied:
        say(f"Hidden tool output or reasoning is emptied in {plural(comparison.events_emptied, 'event')}.")
