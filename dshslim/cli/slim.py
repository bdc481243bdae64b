import contextlib
import sys
from datetime import tzinfo
from functools import partial
from typing import Any

import click
import msgspec
from msgspec.structs import asdict, replace

from dshslim.cli.check import dsh_options, read_dsh
from dshslim.cli.cut_options import cut_options, read_options
from dshslim.cli.output import confirm, emit_json, json_option, say, show_reading, warn
from dshslim.cli.preview import show_preview, show_warnings
from dshslim.cli.session_argument import command_for, home_option, not_in_use_option, read_session, session_argument
from dshslim.cli.summarize import check_summarize_options, summarize_options, summarized
from dshslim.cli.surgery import RESTART, show_step, show_verification, wait_option, yes_option
from dshslim.cli.values import KEEP
from dshslim.errors import DshslimError, UsageError
from dshslim.history.recall import recall_hint
from dshslim.home.lease import in_use
from dshslim.home.locate import Session
from dshslim.ops.slim import Slim, Swapped, prepare_slim, with_defaults
from dshslim.rewrite.options import Keep, Options
from dshslim.rewrite.plan import Plan


@click.command()
@session_argument
@click.argument("keep", type=KEEP, required=False)
@cut_options
@summarize_options
@click.option("--repair", is_flag=True, help="Mend a damaged log in place. It is cut only if you also say how.")
@click.option("--salvage", is_flag=True, help="With --repair: give up what cannot be read or kept, and list the loss.")
@dsh_options
@click.option("--dry-run", is_flag=True, help="Show the preview, but change and send nothing.")
@yes_option
@wait_option
@not_in_use_option
@home_option
@json_option
def slim(
    name: str,
    keep: Keep | None,
    zone: tzinfo | None,
    repair: bool,
    salvage: bool,
    dry_run: bool,
    yes: bool,
    wait: bool,
    not_in_use: bool,
    home: str | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Make SESSION small, in place: back up, analyze, rewrite, check, swap and verify. Shows a preview and asks first.

    With no KEEP and no limit, it does everything that leaves the model's view alone: KEEP `visible` with
    --strip-streams and --empty-hidden. KEEP is a number of turns, `visible` (drop only turns that the model no longer
    sees) or `all` (drop nothing, and only pack the file tighter). A limit alone keeps as many turns as fit.
    `dshslim rollback` undoes it.
    """
    check_summarize_options(given, dry_run=dry_run)
    if salvage and not repair:
        raise UsageError("salvage-unused", "--salvage has no effect without --repair", "Add --repair.")
    options, session = read_options(keep, zone, given), replace(read_session(name, home), not_in_use=not_in_use)
    run = _Run(session, zone, read_dsh(given["with_dsh"], given["dsh"]), dry_run, yes, wait, as_json)
    wants_cut = not repair or options != Options() or given["summarize"]
    options = with_defaults(session, replace(options, recall=recall_hint(session)))
    document: dict[str, Any] = {"session": session.id}
    if repair:
        document["repair"] = report = run.repair(salvage)
        if dry_run and wants_cut and not report["nothing_to_do"]:
            warn("the cut can be previewed only once the log has been repaired")
            wants_cut = False
    if wants_cut:
        try:
            document |= run.cut(options, given)
        except DshslimError as error:
            if run.swaps:
                error.changed, error.hint = True, f"The repair is in place. {error.hint}".strip()
            raise
    run.finish(document)


class _Run(msgspec.Struct):
    """A repair and a cut are separate swaps, so that the turns said later can be grafted onto a sound log."""

    session: Session
    zone: tzinfo | None
    dsh: list[str] | None
    dry_run: bool
    yes: bool
    wait: bool
    as_json: bool
    swaps: list[Swapped] = []

    @property
    def _shows_preview(self) -> bool:
        """With --json it goes to stderr, and only ahead of a question."""
        return not (self.as_json and (self.yes or self.dry_run))

    def repair(self, salvage: bool) -> dict[str, Any]:
        from dshslim.cli.repair import show_repair, show_repair_warnings
        from dshslim.ops.repair import prepare_repair

        with prepare_repair(
            self.session,
            salvage=salvage,
            recall=recall_hint(self.session),
            dry_run=self.dry_run,
            wait=self.wait,
            progress=show_reading,
            on_step=show_step,
        ) as job:
            if self._shows_preview:
                with contextlib.redirect_stdout(sys.stderr if self.as_json else sys.stdout):
                    show_repair(job.report, self.zone)
            else:
                show_repair_warnings(job.report)
            outcome = asdict(job.report) | {"nothing_to_do": job.report.nothing_to_do}
            if self.dry_run or job.report.nothing_to_do:
                return outcome
            confirm(f"Back up and repair {self.session.log.parent.name}?", yes=self.yes)
            return outcome | self._note(job.apply(wait=self.wait, dsh=self.dsh, on_step=show_step))

    def cut(self, options: Options, given: dict[str, Any]) -> dict[str, Any]:
        session, dry_run = self.session, self.dry_run
        with prepare_slim(
            session, options, dry_run=dry_run, wait=self.wait, zone=self.zone, progress=show_reading, on_step=show_step
        ) as job:
            summarize = partial(summarized, job.index, job.plan, given, yes=self.yes, compress=session.compressed)
            # A summary costs money, so until the slim is certain a stand-in of its full length takes its place.
            stand_in = _with_room_for_summary(job) if given["summarize"] and not dry_run else None
            job.plan = stand_in or summarize(dry_run=dry_run)
            has_gain, suggestion = job.has_gain, job.suggested_keep()
            show_warnings(job.preview)
            if not has_gain:
                _say_no_gain(job, suggestion, err=self.as_json)
            elif self._shows_preview:
                show_preview(job.preview, err=self.as_json)
            if suggestion is not None:
                _suggest(job, suggestion, err=self.as_json)
            outcome = {"has_gain": has_gain, "suggested_keep": suggestion, "preview": job.preview}
            if dry_run or not has_gain:
                return outcome
            confirm(f"Back up and slim {session.log.parent.name}?", yes=self.yes)
            if stand_in:
                job.require_applicable(wait=self.wait)
                job.plan = summarize(dry_run=False)
            return outcome | self._note(job.apply(wait=self.wait, dsh=self.dsh))

    def finish(self, document: dict[str, Any]) -> None:
        undo = command_for(self.session, "rollback") if self.swaps else None
        if self.dry_run and in_use(self.session):
            warn("the session is in use; DSH must let go of it before its log can be replaced")
        if self.as_json:
            emit_json(document | {"changed": bool(self.swaps), "undo": undo})
        elif undo:
            say(RESTART)
            say(f"To undo{' the cut, and once more the repair' if self.swaps[1:] else ''}: {undo}")
        else:
            say("Dry run: nothing was changed." if self.dry_run else "Nothing was changed.")
        if self.swaps and not self.swaps[-1].verification.ok:
            sys.exit(1)

    def _note(self, result: Swapped) -> dict[str, Any]:
        self.swaps.append(result)
        if not self.as_json:
            say()
            say(f"Backup {result.backup} holds the old log: {result.backup_folder}")
            if result.dsh:
                say("DSH resumed a copy of the new log.")
            show_verification(result.verification)
            say("Swapped and verified." if result.verification.ok else "Swapped, but the verification FAILED.")
        return asdict(result)


def _with_room_for_summary(job: Slim) -> Plan | None:
    """None if there is nothing to summarize."""
    from dshslim.summarize.job import plan_summary

    summary = plan_summary(job.index, job.plan, compress=job.session.compressed)
    if summary:
        say(f"The figures allow {summary.budget:,} tokens for the summary, which is requested last.", err=True)
    return summary.reserved if summary else None


def _say_no_gain(job: Slim, suggestion: int | None, *, err: bool) -> None:
    plan = job.plan
    if plan.options.is_default_slim:
        why = "what can go without changing the model's view is too little to be worth a backup"
    elif plan.turns_dropped:
        why = "the checkpoint would be as large as the turns that it replaces"
    elif plan.options.keep == "all":
        why = "the log cannot be packed any tighter"
    else:
        why = "the model still sees every turn" if plan.exact else f"all turns would stay ({plan.turns_kept:,})"
    if plan.options.externalize is not None and not plan.externalized:
        why += ", and no text is long enough to be moved"
    say(f"Nothing to gain: {why}.", err=err)
    if plan.exact and suggestion is None and plan.turns_kept > 1:
        example = command_for(job.session, "slim", min(60, plan.turns_kept // 2))
        say(f"To replace older turns with a digest, give a number of turns to keep: {example}", err=err)


def _suggest(job: Slim, keep: int, *, err: bool) -> None:
    share = job.plan.tokens / (job.preview.window or 1)
    command = command_for(job.session, "slim", keep)
    say(f"The context stays at about {share:.0%} of the model's window. To make room: {command}", err=err)
