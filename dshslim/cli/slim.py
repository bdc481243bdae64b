import contextlib
import sys
from typing import Any

import click
from msgspec.structs import asdict, replace

from dshslim.analyze.advice import advise_after
from dshslim.analyze.policy import why_no_gain
from dshslim.cli.check import dsh_options, read_dsh
from dshslim.cli.cut_options import cut_options, read_options, suggesting_units
from dshslim.cli.output import confirm, say, warn
from dshslim.cli.preview import show_preview, show_warnings
from dshslim.cli.running import aside, conclude, read_run, run_options, show_applied, shows_preview
from dshslim.cli.session_argument import command_for, read_session, subject_of
from dshslim.cli.summarize import check_summarize_options, summarize_options, summarized
from dshslim.cli.values import KEEP_OR_SHARE, keep_argument, parse_keep_or_share
from dshslim.diagnose.shares import is_crowded
from dshslim.errors import DshslimError, UsageError
from dshslim.home.locate import Session, resolve_home
from dshslim.language import tr, translatable
from dshslim.ops.pipeline import Applied, Run
from dshslim.ops.slim import Slim
from dshslim.rewrite.options import Keep, Options
from dshslim.rewrite.plan import Plan

_Outcome = tuple[dict[str, Any], Applied[Any] | None]
_UNDO_BOTH = translatable("To undo the cut, run this once; to undo the repair too, run it twice: {command}")


@click.command()
@click.argument("name", metavar="[SESSION]", required=False)
@keep_argument(kind=KEEP_OR_SHARE)
@click.option(
    "--all", "everyone", is_flag=True, help="Slim every session that would gain, after one preview and question."
)
@cut_options
@summarize_options
@click.option("--repair", is_flag=True, help="Mend a damaged log in place. It is cut only if you also say how.")
@click.option("--salvage", is_flag=True, help="With --repair: give up what cannot be read or kept, and list the loss.")
@dsh_options
@click.option("--dry-run", is_flag=True, help="Show the preview, but change and send nothing.")
@run_options
def slim(
    name: str | None,
    keep: Keep | float | None,
    everyone: bool,
    repair: bool,
    salvage: bool,
    home: str | None,
    **given: Any,
) -> None:
    """Make SESSION small again. It shows a preview, asks and backs up first, and `dshslim rollback` undoes it.

    SESSION is an id or a title from `dshslim ls`. With nothing more, it takes out only what the model no longer sees,
    so the model remembers as much as before. That is KEEP `visible` with --strip-streams and --empty-hidden.

    To cut more, give KEEP: how many recent turns to keep (10), or how much of the model's window to fill (40%). A turn
    is one request and its answer. Older turns leave a digest of short excerpts, and `dshslim search` still finds them.
    A limit alone keeps as many turns as fit. KEEP `all` drops nothing, and only packs the file tighter.
    """
    check_summarize_options(given, dry_run=given["dry_run"])
    if salvage and not repair:
        raise UsageError("salvage-unused", tr("--salvage has no effect without --repair"), tr("Add --repair."))
    if everyone:
        from dshslim.cli.slim_all import slim_all

        options = read_options(_keep_for_all(name, keep, given | {"repair": repair}), given["zone"], given)
        sys.exit(slim_all(resolve_home(home), options, _read_run(given), given))
    if name is None:
        raise click.UsageError(tr("Name a SESSION from `dshslim ls`, or give --all for every session."))
    options, session, run = read_options(keep, given["zone"], given), read_session(name, home), _read_run(given)
    cut, wants_cut = (
        Slim(session, options, run),
        not repair or options != Options(zone=options.zone) or given["summarize"],
    )
    # Two swaps, so that the turns said later can be grafted onto a sound log.
    document: dict[str, Any] = {"session": session.id}
    repaired = slimmed = None
    if repair:
        document["repair"], repaired = _repair(session, run, salvage, given)
        if run.dry_run and wants_cut and not document["repair"]["nothing_to_do"]:
            warn(tr("the cut can be previewed only once the log has been repaired"))
            wants_cut = False
    if wants_cut:
        try:
            with suggesting_units(given):
                facts, slimmed = _cut(cut, given)
        except DshslimError as error:
            if repaired:
                error.changed, error.hint = True, tr("The repair is in place. {advice}", advice=error.hint).strip()
            raise
        document |= facts
    last = slimmed or repaired
    document |= {"changed": bool(last), "undo": command_for(session, "rollback") if last else None}
    conclude(cut, document, given["as_json"], undo=_UNDO_BOTH if repaired and slimmed else None)
    if last and last.verification and not last.verification.ok:
        sys.exit(1)


def _read_run(given: dict[str, Any]) -> Run:
    return replace(read_run(given), dsh=read_dsh(given["with_dsh"], given["dsh"]))


def _keep_for_all(word: str | None, keep: Keep | float | None, given: dict[str, Any]) -> Keep | float | None:
    """With no SESSION, KEEP stands in its place."""
    for name in ("repair", "summarize", "summary_file", "drop_turn"):
        if given[name]:
            what = tr("{option} is for one session, not for --all", option=f"--{name.replace('_', '-')}")
            raise UsageError("one-session-only", what, tr("Name the session, and leave out --all."))
    if word is None:
        return keep
    if keep is None:
        with contextlib.suppress(ValueError):
            return parse_keep_or_share(word)
    what = tr("--all takes one KEEP and no SESSION, so {word} does not fit", word=word)
    raise UsageError("all-and-session", what, tr("Leave out one of the two."))


def _repair(session: Session, run: Run, salvage: bool, given: dict[str, Any]) -> _Outcome:
    from dshslim.cli.repair import show_repair, show_repair_warnings
    from dshslim.ops.repair import Repair

    def show(job: Repair) -> None:
        if shows_preview(given):
            show_repair(job.preview, run.zone)
        else:
            show_repair_warnings(job.preview)

    job = Repair(session, run, salvage=salvage)
    question = tr("Back up and repair {session}?", session=session.log.parent.name)
    done = job.perform(aside(show, given["as_json"]), lambda _: confirm(question, yes=given["yes"]))
    return asdict(job.preview) | {"nothing_to_do": not job.has_gain} | _told(done, given["as_json"]), done


def _cut(job: Slim, given: dict[str, Any]) -> _Outcome:
    facts: dict[str, Any] = {}
    usual: Plan | None = None  # set while a stand-in takes the summary's place

    def with_summary(plan: Plan) -> Plan:
        yes, compress = given["yes"], job.session.compressed
        return summarized(job.index, plan, given, yes=yes, dry_run=job.run.dry_run, compress=compress)

    def show(job: Slim) -> None:
        nonlocal usual
        # A summary costs money, so until the slim is certain a stand-in of its full length takes its place.
        if given["summarize"] and not job.run.dry_run and (stand_in := _with_room_for_summary(job)):
            usual, job.plan = job.plan, stand_in
        else:
            job.plan = with_summary(job.plan)
        facts.update(_show_cut(job, in_full=shows_preview(given)))

    def ask(job: Slim) -> None:
        confirm(tr("Back up and slim {session}?", session=job.session.log.parent.name), yes=given["yes"])
        if usual:
            job.require_applicable()
            job.plan = with_summary(usual)

    done = job.perform(aside(show, given["as_json"]), ask)
    return facts | {"preview": job.preview} | _told(done, given["as_json"]), done


def _told(done: Applied[Any] | None, as_json: bool) -> dict[str, Any]:
    """Say how a swap went, and return its part of the JSON document."""
    if done and not as_json:
        show_applied(done)
    return {name: value for name, value in asdict(done).items() if name != "preview"} if done else {}


def _with_room_for_summary(job: Slim) -> Plan | None:
    """None if there is nothing to summarize."""
    from dshslim.summarize.job import plan_summary

    summary = plan_summary(job.index, job.plan, compress=job.session.compressed)
    if summary:
        say(
            tr("The figures allow {tokens:,} tokens for the summary, which is requested last.", tokens=summary.budget),
            err=True,
        )
    return summary.reserved if summary else None


def _show_cut(job: Slim, *, in_full: bool) -> dict[str, Any]:
    """Say what the cut does and what else may help, and return that part of the JSON document."""
    index, plan, shown = job.index, job.plan, job.preview
    show_warnings(shown)
    if no_gain := why_no_gain(index, plan, shown):
        say(no_gain.message)
    elif in_full:
        show_preview(shown)
    advice = advise_after(index, subject_of(job.session, index), plan, shown, has_gain=not no_gain)
    if advice:
        say()
        say(advice.reason)
        say(f"  {advice.command}")
    keep = advice.cut.keep if advice and advice.cut and is_crowded(shown.after.tokens, shown.window) else None
    return {"has_gain": not no_gain, "suggested_keep": keep, "stuck": advice and advice.stuck}
