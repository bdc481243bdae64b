"""Swap, evict, verify and rollback."""

import sys
from pathlib import Path

import click
from msgspec.structs import asdict, replace

from dshslim.cli.output import byte_size, confirm, emit_json, json_option, plural, say, show_reading, warn
from dshslim.cli.session_argument import command_for, home_option, not_in_use_option, read_session, session_argument
from dshslim.cli.values import PATH
from dshslim.errors import UsageError
from dshslim.home.backups import find_backed_up
from dshslim.home.install import Step
from dshslim.home.locate import resolve_home
from dshslim.ops import verify as checks
from dshslim.ops.rollback import RollbackPreview, last_swapped, prepare_rollback
from dshslim.ops.swap import prepare_swap
from dshslim.rewrite.preview import Figures
from dshslim.session.clock import format_time

RESTART = "If DSH is running, restart it before you open this session, and reload its browser tabs."
_STEPS: dict[Step, str] = {
    "analyze": "Reading the log ...",
    "rewrite": "Writing and checking the new log ...",
    "dsh": "Having DSH resume a copy ...",
    "backup": "Backing up ...",
    "swap": "Swapping ...",
    "verify": "Verifying ...",
}

yes_option = click.option("--yes", "-y", is_flag=True, help="Go ahead without asking.")
wait_option = click.option("--wait", is_flag=True, help="If the session is in use, wait until it is released.")


@click.command()
@session_argument
@click.argument("file", type=PATH)
@click.option("--accept-changes", is_flag=True, help="Take a FILE whose state or kept turns differ from the live log.")
@click.option("--discard-newer", is_flag=True, help="Take a FILE that lacks the live log's latest events.")
@yes_option
@wait_option
@not_in_use_option
@home_option
@json_option
def swap(
    name: str,
    file: Path,
    accept_changes: bool,
    discard_newer: bool,
    yes: bool,
    wait: bool,
    not_in_use: bool,
    home: str | None,
    as_json: bool,
) -> None:
    """Install FILE as the log of SESSION, after checking it and backing up the live log. FILE itself stays."""
    session = replace(read_session(name, home), not_in_use=not_in_use)
    with prepare_swap(
        session,
        file,
        accept_changes=accept_changes,
        discard_newer=discard_newer,
        wait=wait,
        progress=show_reading,
        on_step=show_step,
    ) as job:
        _show_change(job.preview.before, job.preview.after, job.preview.warnings, err=as_json)
        confirm(f"Back up and replace the log of {session.log.parent.name}?", yes=yes)
        backup = job.apply(wait=wait, on_step=show_step)
    undo = command_for(session, "rollback")
    if as_json:
        emit_json(asdict(job.preview) | {"backup": backup.number, "backup_folder": backup.folder, "undo": undo})
        return
    say(f"Swapped. Backup {backup.number} holds the old log: {backup.folder}")
    say(RESTART)
    say(f"To undo: {undo}")


@click.command()
@session_argument
@wait_option
@not_in_use_option
@home_option
@json_option
def evict(name: str, wait: bool, not_in_use: bool, home: str | None, as_json: bool) -> None:
    """Reset DSH's projection cache of SESSION, so that DSH folds the log anew. The title stays in DSH's list.

    `slim`, `swap` and `rollback` do this by themselves.
    """
    session = replace(read_session(name, home), not_in_use=not_in_use)
    files = checks.evict(session, wait=wait)
    if as_json:
        emit_json({"session": session.id, "changed": bool(files), "files": files})
        return
    for file in files:
        say(f"Evicted from {file}")
    say(RESTART if files else "No cache of this session was found that needs a reset. Nothing was changed.")


@click.command()
@session_argument
@click.option("--unretire", is_flag=True, help="Take the id off the chat plugin's retired list, after a backup.")
@home_option
@json_option
def verify(name: str, unretire: bool, home: str | None, as_json: bool) -> None:
    """Verify SESSION: its log, what the last swap promised, DSH's cache and the chat plugin's retired list."""
    session = read_session(name, home)
    backup = checks.unretire(session) if unretire else None
    result = checks.verify(session, progress=show_reading)
    if as_json:
        emit_json(asdict(result) | {"unretired": backup is not None})
    else:
        if backup:
            say(f"Unretired; this takes effect when DSH next starts. The old list is in {backup.folder}")
        if result.swap is None:
            say("No swap of this session is on record, so there is no plan to hold it to.")
        show_verification(result)
        say("PASS" if result.ok else "FAIL")
    sys.exit(not result.ok)


@click.command()
@click.argument("name", metavar="[SESSION]", required=False)
@click.option("--to", type=click.IntRange(min=1), metavar="NUMBER", help="Restore this backup; see `dshslim backups`.")
@click.option("--discard-newer", is_flag=True, help="Restore the backup as it is, without the turns that came after.")
@click.option("--dry-run", is_flag=True, help="Show what would be restored, but change nothing.")
@yes_option
@wait_option
@not_in_use_option
@home_option
@json_option
def rollback(
    name: str | None,
    to: int | None,
    discard_newer: bool,
    dry_run: bool,
    yes: bool,
    wait: bool,
    not_in_use: bool,
    home: str | None,
    as_json: bool,
) -> None:
    """Undo the latest swap of SESSION, or of any session. Turns since then are grafted onto the restored history.

    Run it again to undo the swap before that. The displaced log becomes a new backup, which --to restores.
    """
    if name is None and to is not None:
        raise UsageError("no-session", "--to needs a SESSION, since each one numbers its own backups")
    session = last_swapped(resolve_home(home)) if name is None else find_backed_up(name, home)
    session = replace(session, not_in_use=not_in_use)
    with prepare_rollback(
        session, to=to, discard_newer=discard_newer, wait=wait, progress=show_reading, on_step=show_step
    ) as job:
        _show_rollback(job.preview, err=as_json)
        displaced = None
        if not dry_run:
            confirm("Roll back?", yes=yes)
            displaced = job.apply(wait=wait, on_step=show_step)
    undo = command_for(session, "rollback", "--to", displaced.number) if displaced else None
    if as_json:
        kept = {"displaced": displaced and displaced.number, "displaced_folder": displaced and displaced.folder}
        emit_json(asdict(job.preview) | {"changed": not dry_run, **kept, "undo": undo})
    elif dry_run:
        say("Dry run: nothing was changed.")
    elif displaced:
        say(f"Rolled back. Backup {displaced.number} holds the displaced log: {displaced.folder}")
        say(RESTART)
        say(f"To undo: {undo}")
    else:
        say(f"Restored {session.log}")
        say(RESTART)


def show_step(step: Step) -> None:
    if step == "wait":
        say("The session is in use. Waiting for it: send /new in the chat plugin, or quit DSH.", err=True)
    elif sys.stderr.isatty():
        say(_STEPS[step], err=True)


def show_verification(result: checks.Verification) -> None:
    for found in result.findings:
        say(f"  {'ok' if found.ok else 'FAIL':<5}{found.check}: {found.message}")
        if found.hint:
            say(f"{'':7}{found.hint}")


def _show_rollback(preview: RollbackPreview, *, err: bool) -> None:
    backup = f"backup {preview.backup} ({preview.backup_reason}, {format_time(preview.backup_created)})"
    grafted = f", with {plural(preview.turns_grafted, 'newer turn')} grafted on" if preview.turns_grafted else ""
    how = ", byte for byte" if preview.exact else grafted or ", with all that came after it"
    say(f"{preview.session} goes back to {backup}{how}.", err=err)
    _show_change(preview.before, preview.after, preview.warnings, err=err)


def _show_change(before: Figures | None, after: Figures | None, warnings: list[str], *, err: bool) -> None:
    for label, figures in (("now", before), ("after", after)):
        what = "no readable log"
        if figures:
            counts = f"{plural(figures.events, 'event')}, {plural(figures.turns, 'turn')}"
            what = f"{byte_size(figures.bytes)}, {counts}, about {figures.tokens:,} tokens"
        say(f"  {label + ':':<7}{what}", err=err)
    for warning in warnings:
        warn(warning)
