from datetime import tzinfo
from typing import Any

import click
import msgspec
from msgspec.structs import replace

from dshslim.cli.check import dsh_options, read_dsh
from dshslim.cli.cut_options import cut_options, read_options
from dshslim.cli.output import confirm, emit_json, json_option, say, show_reading, warn
from dshslim.cli.preview import show_preview, show_warnings
from dshslim.cli.session_argument import command_for, home_option, read_session, session_argument
from dshslim.cli.summarize import summarize_options, summarized
from dshslim.cli.surgery import RESTART, show_step, show_verification, wait_option, yes_option
from dshslim.cli.values import KEEP
from dshslim.history.recall import recall_hint
from dshslim.home.lease import in_use
from dshslim.home.slim import Slim, Slimmed, prepare_slim
from dshslim.rewrite.options import Keep


@click.command()
@session_argument
@click.argument("keep", type=KEEP, required=False)
@cut_options
@summarize_options
@dsh_options
@click.option("--dry-run", is_flag=True, help="Show the preview, but change and send nothing.")
@yes_option
@wait_option
@home_option
@json_option
def slim(
    name: str,
    keep: Keep | None,
    zone: tzinfo | None,
    dry_run: bool,
    yes: bool,
    wait: bool,
    home: str | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Make SESSION small, in place: back up, analyze, rewrite, check, swap and verify. Shows a preview and asks first.

    KEEP is a number of turns, `visible` (drop only turns that the model no longer sees) or `all`. The default is
    `visible`, or as many turns as fit when a limit is given. `dshslim rollback` undoes it.
    """
    options, session = read_options(keep, zone, given), read_session(name, home)
    options, dsh = replace(options, recall=recall_hint(session)), read_dsh(given["with_dsh"], given["dsh"])
    with prepare_slim(
        session, options, dry_run=dry_run, wait=wait, zone=zone, progress=show_reading, on_step=show_step
    ) as job:
        job.plan = summarized(job.index, job.plan, given, yes=yes, dry_run=dry_run, compress=session.compressed)
        has_gain, suggestion = job.has_gain, job.suggested_keep()
        show_warnings(job.preview)
        if not has_gain:
            _say_no_gain(job, suggestion, err=as_json)
        elif not as_json or not (yes or dry_run):
            show_preview(job.preview, err=as_json)
        if suggestion is not None:
            _suggest(job, suggestion, err=as_json)
        result = None
        if has_gain and not dry_run:
            confirm(f"Back up and slim {session.log.parent.name}?", yes=yes)
            result = job.apply(wait=wait, dsh=dsh)
        elif has_gain and in_use(session):
            warn("the session is in use; DSH must let go of it before it can be slimmed")
        shown = result.preview if result else job.preview
    undo = command_for(session, "rollback")
    if as_json:
        outcome = {"changed": result is not None, "has_gain": has_gain, "suggested_keep": suggestion}
        done = msgspec.structs.asdict(result) | {"undo": undo} if result else {}
        emit_json({"session": session.id, **outcome, "preview": shown, **done})
    elif result:
        show_slimmed(result)
        say(f"To undo: {undo}")
    elif has_gain:
        say("Dry run: nothing was changed.")
    if result and not result.verification.ok:
        raise SystemExit(1)


def show_slimmed(result: Slimmed) -> None:
    say()
    say(f"Backup {result.backup} holds the old log: {result.backup_folder}")
    if result.dsh:
        say("DSH resumed a copy of the new log.")
    show_verification(result.verification)
    say("Swapped and verified." if result.verification.ok else "Swapped, but the verification FAILED.")
    say(RESTART)


def _say_no_gain(job: Slim, suggestion: int | None, *, err: bool) -> None:
    plan = job.plan
    if plan.turns_dropped:
        why = "the checkpoint would be as large as the turns that it replaces"
    else:
        why = "the model still sees every turn" if plan.exact else f"all turns would stay ({plan.turns_kept:,})"
    say(f"Nothing to gain: {why}. Nothing was changed.", err=err)
    if plan.exact and suggestion is None and plan.turns_kept > 1:
        example = command_for(job.session, "slim", min(60, plan.turns_kept // 2))
        say(f"To replace older turns with a digest, give a number of turns to keep: {example}", err=err)


def _suggest(job: Slim, keep: int, *, err: bool) -> None:
    share = job.plan.tokens / (job.preview.window or 1)
    command = command_for(job.session, "slim", keep)
    say(f"The context stays at about {share:.0%} of the model's window. To make room: {command}", err=err)
