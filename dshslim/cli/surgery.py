"""Swap, evict, verify and rollback."""

import sys
from pathlib import Path
from typing import Any

import click
from msgspec.structs import asdict, replace

from dshslim.cli.output import byte_size, confirm, emit_json, json_option, plural, say, show_reading, warn
from dshslim.cli.running import RESTART, aside, conclude, read_run, run_options, show_verification, wait_option
from dshslim.cli.session_argument import (
    announced,
    command_for,
    home_option,
    not_in_use_option,
    read_log,
    read_session,
    session_argument,
)
from dshslim.cli.values import PATH
from dshslim.errors import UsageError
from dshslim.home.backups import find_backed_up
from dshslim.home.locate import resolve_home
from dshslim.ops import verify as checks
from dshslim.ops.rollback import Rollback, last_swapped
from dshslim.ops.swap import SwapIn
from dshslim.session.clock import format_time


@click.command()
@session_argument
@click.argument("file", type=PATH)
@click.option("--accept-changes", is_flag=True, help="Take a FILE whose state or kept turns differ from the live log.")
@click.option("--discard-newer", is_flag=True, help="Take a FILE that lacks the live log's latest events.")
@run_options
def swap(
    name: str,
    file: Path,
    accept_changes: bool,
    discard_newer: bool,
    yes: bool,
    home: str | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Install FILE as the log of SESSION, after checking it and backing up the live log. FILE itself stays."""
    session = read_session(name, home)
    job = SwapIn(
        session, read_log(file, home), read_run(given), accept_changes=accept_changes, discard_newer=discard_newer
    )
    question = f"Back up and replace the log of {session.log.parent.name}?"
    done = job.perform(aside(_show_change, as_json), lambda _: confirm(question, yes=yes))
    assert done
    if not as_json:
        say(f"Swapped. Backup {done.backup} holds the old log: {done.backup_folder}")
    outcome = {"backup": done.backup, "backup_folder": done.backup_folder, "undo": command_for(session, "rollback")}
    conclude(job, asdict(job.preview) | outcome | {"changed": True}, as_json)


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
@run_options
def rollback(
    name: str | None, to: int | None, discard_newer: bool, yes: bool, home: str | None, as_json: bool, **given: Any
) -> None:
    """Undo the latest swap of SESSION, or of any session. Turns since then are grafted onto the restored history.

    Run it again to undo the swap before that. The displaced log becomes a new backup, which --to restores.
    """
    if name is None and to is not None:
        raise UsageError("no-session", "--to needs a SESSION, since each one numbers its own backups")
    session = last_swapped(resolve_home(home)) if name is None else announced(find_backed_up(name, home))
    job = Rollback(session, read_run(given), to=to, discard_newer=discard_newer)
    done = job.perform(aside(_show_rollback, as_json), lambda _: confirm("Roll back?", yes=yes))
    number, folder = (done.backup, done.backup_folder) if done else (None, None)
    if done and not as_json:
        say(f"Rolled back. Backup {number} holds the displaced log: {folder}" if number else f"Restored {session.log}")
    undo = command_for(session, "rollback", "--to", number) if number else None
    outcome = {"changed": bool(done), "displaced": number, "displaced_folder": folder, "undo": undo}
    conclude(job, asdict(job.preview) | outcome, as_json)


def _show_rollback(job: Rollback) -> None:
    preview = job.preview
    backup = f"backup {preview.backup} ({preview.backup_reason}, {format_time(preview.backup_created)})"
    grafted = f", with {plural(preview.turns_grafted, 'newer turn')} grafted on" if preview.turns_grafted else ""
    how = ", byte for byte" if preview.exact else grafted or ", with all that came after it"
    say(f"{preview.session} goes back to {backup}{how}.")
    _show_change(job)


def _show_change(job: SwapIn | Rollback) -> None:
    for label, figures in (("now", job.preview.before), ("after", job.preview.after)):
        what = "no readable log"
        if figures:
            counts = f"{plural(figures.events, 'event')}, {plural(figures.turns, 'turn')}"
            what = f"{byte_size(figures.bytes)}, {counts}, about {figures.tokens:,} tokens"
        say(f"  {label + ':':<7}{what}")
    for warning in job.preview.warnings:
        warn(warning)
