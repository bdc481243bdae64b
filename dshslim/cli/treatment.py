"""The terminal's side of treating one session."""

from typing import Any

from dshslim.cli.diagnosis import as_document, show_diagnosis
from dshslim.cli.output import confirm, say, warn
from dshslim.cli.running import RESTART, aside, read_run, show_verification
from dshslim.cli.session_argument import command_for
from dshslim.cli.table import show_paragraph
from dshslim.cli.tidy import QUESTION, RESTART_AFTER_TIDY, put_back_command, show_tidy
from dshslim.diagnose.findings import Diagnosis, Remedy, Treatment
from dshslim.home.lease import in_use
from dshslim.home.locate import Session
from dshslim.home.view import HomeView
from dshslim.language import tr
from dshslim.ops.doctor import treat


def fix_session(session: Session, diagnosis: Diagnosis, given: dict[str, Any], home: HomeView | None) -> dict[str, Any]:
    """Treat one session in the terminal, and return its JSON document."""
    as_json, run = given["as_json"], read_run(given)
    is_shown = not (as_json and (given["yes"] or run.dry_run))  # with --json, only ahead of a question
    if is_shown:
        aside(lambda _: show_diagnosis(session, diagnosis), as_json)(None)

    def show(remedy: Remedy, job: Any) -> None:
        if is_shown:
            aside(lambda _: _show_job(remedy, job, is_announced=diagnosis.remedies == [remedy]), as_json)(None)

    def ask(remedy: Remedy, job: Any) -> None:
        backs_up = remedy.treatment is not Treatment.MOVE_FILE
        confirm(
            tr("Back up {name} and apply this remedy?", name=session.log.parent.name) if backs_up else tr(QUESTION),
            yes=given["yes"],
        )

    done = treat(session, run, show, ask, before=diagnosis, salvage=given.get("salvage", False), home=home)
    backups = done.backups
    if done.changed:  # its log may have moved
        session = Session(done.after.session, done.after.log, session.home)
    put_backs = [put_back_command(home.path, step.aside) for step in reversed(done.steps) if home and step.aside]
    undo = command_for(session, "rollback", *(("--to", backups[0]) if backups[1:] else ())) if backups else None
    if run.dry_run and done.steps and in_use(session):
        warn(tr("the session is in use; DSH must let go of it before its log can be replaced"))
    if not as_json:
        say()
        for applied in filter(None, (step.applied for step in done.steps)):
            say(
                tr(
                    "Backup {backup} holds the old log: {backup_folder}",
                    backup=applied.backup,
                    backup_folder=applied.backup_folder,
                )
            )
            if applied.verification and not applied.verification.ok:
                show_verification(applied.verification)
        if not done.changed:
            say(tr("Dry run: nothing was changed.") if run.dry_run else tr("Nothing was changed."))
        elif done.after.is_well:
            say(tr("Done. Send the session a message. If that fails, run this command again: it then goes further."))
        else:
            show_diagnosis(session, done.after)
        if done.changed:
            say(tr(RESTART if backups else RESTART_AFTER_TIDY))
        if undo:
            say(tr("To undo: {command}", command=undo))
        for command in put_backs:
            say(
                tr("Then, to undo the rest: {command}", command=command)
                if undo
                else tr("To undo: {command}", command=command)
            )
    steps = [
        {"rule": step.rule, "treatment": step.treatment, "preview": step.preview}
        | {"backup": step.applied and step.applied.backup, "verification": step.applied and step.applied.verification}
        for step in done.steps
    ]
    outcome = {"steps": steps, "after": as_document(done.after, session.home), "ok": done.ok, "changed": done.changed}
    return (
        as_document(diagnosis, session.home)
        | outcome
        | {"undo": undo or next(iter(put_backs), None), "put_back": put_backs}
    )


def _show_job(remedy: Remedy, job: Any, *, is_announced: bool) -> None:
    from dshslim.cli.preview import show_preview, show_warnings
    from dshslim.cli.repair import show_repair

    say()
    if not is_announced:
        show_paragraph(tr("Next: {summary}", summary=remedy.summary))
    if remedy.treatment is Treatment.MEND:
        show_repair(job.preview, job.run.zone)
    elif remedy.treatment is Treatment.MOVE_FILE:
        show_tidy(job)
    else:
        show_warnings(job.preview)
        show_preview(job.preview)
