from datetime import tzinfo
from pathlib import Path

import click
import msgspec

from dshslim.cli.output import byte_size, emit_json, json_option, plural, say, show_reading, warn
from dshslim.cli.session_argument import home_option, read_log
from dshslim.cli.values import PATH, zone_option
from dshslim.repair import execute
from dshslim.repair.report import Change, Loss, RepairReport
from dshslim.session.clock import format_time

_MOST_PLACES = 6


@click.command()
@click.argument("source", metavar="IN", type=PATH)
@click.argument("target", metavar="OUT", type=PATH)
@click.option("--salvage", is_flag=True, help="Give up what cannot be read or kept, keep the rest, and list the loss.")
@click.option("--dry-run", is_flag=True, help="Show the same result, but write nothing.")
@click.option("--force", is_flag=True, help="Replace OUT if it exists.")
@zone_option
@home_option
@json_option
def repair(
    source: Path,
    target: Path,
    salvage: bool,
    dry_run: bool,
    force: bool,
    zone: tzinfo | None,
    home: str | None,
    as_json: bool,
) -> None:
    """Mend the damaged log IN into the new file OUT, and list each change.

    No conversation is invented, and none is given up without --salvage. OUT is compressed unless its name ends in
    .jsonl. To mend a session in place, with a backup, use `dshslim slim SESSION --repair`.
    """
    source = read_log(source, home)
    report = execute.repair(source, target, salvage=salvage, force=force, dry_run=dry_run, progress=show_reading)
    if as_json:
        show_repair_warnings(report)
        outcome = {"out": target, "written": not dry_run, "nothing_to_do": report.nothing_to_do}
        emit_json(outcome | msgspec.structs.asdict(report))
        return
    show_repair(report, zone)
    say("Dry run: nothing was written." if dry_run else f"Wrote and checked {target}")


def show_repair(report: RepairReport, zone: tzinfo | None = None) -> None:
    """The changes and losses on stdout, and the warnings on stderr."""
    if report.nothing_to_do:
        say("The log is sound: nothing to do.")
    if report.changes:
        say("Changes, at the seqs of the damaged log:")
    for change in report.changes:
        say(f"  {_places(change)}: {change.action} [{change.code}]")
    if report.losses:
        say("Lost:")
    for loss in report.losses:
        say(f"  {', '.join(_extent(loss, zone))}: {loss.what} [{loss.code}]")
    counts = plural(report.turns, "turn"), plural(report.events_after, "event"), byte_size(report.bytes_after)
    say(f"Result: {', '.join(counts)}.")
    show_repair_warnings(report)


def show_repair_warnings(report: RepairReport) -> None:
    for warning in report.warnings:
        warn(warning)


def _places(change: Change) -> str:
    if not change.seqs:
        return f"byte {change.offset or 0:,}"
    more = len(change.seqs) - _MOST_PLACES
    return f"seq {', '.join(map(str, change.seqs[:_MOST_PLACES]))}" + (f" and {more:,} more" if more > 0 else "")


def _extent(loss: Loss, zone: tzinfo | None) -> list[str]:
    parts = (
        [] if loss.first_session_turn is None else [_range("turn ", loss.first_session_turn, loss.last_session_turn)]
    )
    parts.append(_range("seq ", loss.first_seq, loss.last_seq))
    if loss.start_time is not None:
        end = None if loss.end_time is None else format_time(loss.end_time, zone)
        parts.append(_range("", format_time(loss.start_time, zone), end))
    if loss.bytes:
        parts.append(byte_size(loss.bytes) + ("" if loss.offset is None else f" at byte {loss.offset:,}"))
    return parts


def _range(noun: str, first: object, last: object) -> str:
    return f"{noun}{first}" + (" onwards" if last is None else "" if last == first else f" to {last}")
