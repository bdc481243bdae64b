"""Make, list and prune backups."""

from datetime import tzinfo
from pathlib import Path
from typing import Any

import click

from dshslim.cli.output import byte_size, confirm, emit_json, json_option, plural, say, warn
from dshslim.cli.running import yes_option
from dshslim.cli.session_argument import announced, command_for, home_option, read_session, session_argument
from dshslim.cli.values import zone_option
from dshslim.errors import DshslimError, UsageError
from dshslim.home.backups import Backup, all_backups, backups_root, find_backed_up, pass_over
from dshslim.home.lease import in_use
from dshslim.home.ledger import judged_backups, next_undo
from dshslim.home.locate import Session, list_logs, require_sessions, resolve_home
from dshslim.home.manifest import INTERRUPTED
from dshslim.home.store import back_up
from dshslim.ops.prune import Pruning, plan_prune, prune, stored_bytes
from dshslim.session.clock import format_time


@click.command()
@session_argument
@home_option
@json_option
def backup(name: str, home: str | None, as_json: bool) -> None:
    """Back up SESSION: its log, its projection cache and the chat plugin's retired list, each with its SHA-256."""
    session = read_session(name, home)
    made = back_up(session)
    if in_use(session):
        warn("the session is in use, so the backup ends where DSH had got to")
    if as_json:
        emit_json(_described(session, made))
        return
    say(f"Backup {made.number} of {session.id}, {byte_size(stored_bytes(made))}: {made.folder}")
    say(f"To restore it: {command_for(session, 'rollback', '--to', made.number)}")


@click.command()
@click.argument("words", nargs=-1, metavar="[prune] [SESSION]")
@click.option(
    "--keep", type=click.IntRange(min=0), metavar="N", help="For prune: keep each session's newest N sound ones."
)
@click.option("--dry-run", is_flag=True, help="For prune: show what would go, but delete nothing.")
@yes_option
@zone_option
@home_option
@json_option
def backups(
    words: tuple[str, ...],
    keep: int | None,
    dry_run: bool,
    yes: bool,
    zone: tzinfo | None,
    home: str | None,
    as_json: bool,
) -> None:
    """List the backups of SESSION, or of every session.

    `backups prune --keep N` deletes older ones. A backup is often the only copy of the dropped turns, so it first
    says which dates would be gone for good, and asks. Nothing else deletes a backup.
    """
    is_prune = words[:1] == ("prune",)
    names = words[is_prune:]
    if len(names) > 1:
        raise click.UsageError("Give at most one SESSION, after `prune` if you mean to prune.")
    if is_prune != (keep is not None):
        what = "prune needs --keep N" if is_prune else "--keep belongs to `backups prune`"
        raise UsageError("bad-keep", what, "For example: dshslim backups prune --keep 3")
    problems: list[DshslimError] = []
    root = resolve_home(home)
    if not names and not root.is_dir():
        require_sessions(root)
    sessions = [announced(find_backed_up(names[0], home))] if names else _backed_up(root, problems)
    root = sessions[0].require_home() if sessions else root
    on_problem = problems.append if names else pass_over
    shelves = {session: judged_backups(session, on_problem, namesakes=True) for session in sessions}
    for problem in problems:
        warn(f"{problem.message}. {problem.hint}")
    if keep is not None:
        _prune([plan for session in sessions if (plan := plan_prune(session, keep, zone))], dry_run, yes, as_json)
    elif as_json:
        undos = {session: next_undo(judged_backups(session, pass_over)) for session in sessions}
        listed = [_described(session, one, undos[session]) for session, shelf in shelves.items() for one in shelf]
        emit_json({"folder": backups_root(root), "backups": listed, "problems": [found.message for found in problems]})
    else:
        _list(root, shelves, zone)


def _backed_up(home: Path, problems: list[DshslimError]) -> list[Session]:
    live = {stored.session.id: stored.session for stored in list_logs(home)}
    return [live.get(session.id, session) for session in all_backups(home, problems.append)]


def _described(session: Session, backup: Backup, undo: int | None = None) -> dict[str, Any]:
    manifest = backup.manifest
    return {
        "session": session.id,
        "number": backup.number,
        "created": manifest.created,
        "reason": manifest.reason + (INTERRUPTED if manifest.interrupted else ""),
        "interrupted": manifest.interrupted,
        "bytes": stored_bytes(backup),
        "sha256": backup.digest.sha256,
        "folder": backup.folder,
        "log": backup.log,
        "next_undo": backup.number == undo,
    }


def _list(home: Path, shelves: dict[Session, list[Backup]], zone: tzinfo | None) -> None:
    for session, shelf in shelves.items():
        if shelf:
            say(session.id + ("" if session.log.exists() else "  (no longer in the home)"))
        own = judged_backups(session, pass_over)
        for one in shelf:
            note = "  <- rollback restores this" if one.number == next_undo(own) else ""
            if one not in own:
                note = f"  (a deleted session with the same id; `search` and `export` take {one.log})"
            mark = " (interrupted)" if one.manifest.interrupted else ""
            when, size = format_time(one.manifest.created, zone), byte_size(stored_bytes(one))
            say(f"{one.number:>5}  {when}  {size:>9}  {one.manifest.reason}{mark}{note}")
    found = [one for shelf in shelves.values() for one in shelf]
    say(f"{plural(len(found), 'backup')}, {byte_size(sum(map(stored_bytes, found)))}, in {backups_root(home)}")


def _prune(plans: list[Pruning], dry_run: bool, yes: bool, as_json: bool) -> None:
    for plan in plans:
        for line in _prune_lines(plan):
            say(line, err=as_json)
    count = plural(sum(len(plan.backups) for plan in plans), "backup")
    if plans and not dry_run:
        confirm(f"Delete {count}? This cannot be undone.", yes=yes)
        prune(plans)
    if as_json:
        emit_json({"deleted": bool(plans) and not dry_run, "sessions": plans})
    elif not plans:
        say("No session has a backup from before that many sound ones. Nothing was deleted.")
    else:
        freed = byte_size(sum(plan.bytes for plan in plans))
        say("Dry run: nothing was deleted." if dry_run else f"Deleted {count}, {freed}.")


def _prune_lines(plan: Pruning) -> list[str]:
    lines = [f"{plan.session}: delete backup {', '.join(map(str, plan.backups))} ({byte_size(plan.bytes)})"]
    if plan.lost_days:
        lines.append("  Gone for good, since neither the live log nor a sound backup has their whole text:")
    elif not plan.unreadable:
        lines.append("  Every turn in them is also in the live log or in a backup that stays.")
    lines += [
        f"    {day.date}: {plural(day.turns, 'turn')}, {plural(day.messages, 'message')}" for day in plan.lost_days
    ]
    lines += [f"  Backup {number} is damaged, so it may hold dates that cannot be told." for number in plan.unreadable]
    lines += [f"  Backup {number} is damaged, so it stays without counting as one to keep." for number in plan.damaged]
    if plan.ends_undo:
        lines.append("  The latest swap can then no longer be rolled back.")
    return lines
