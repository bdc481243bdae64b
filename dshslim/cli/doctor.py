"""Say why a session is stuck, and get it talking again."""

import sys
from typing import Any

import click
from msgspec.structs import asdict

from dshslim import shell
from dshslim.analyze.subject import words_for
from dshslim.cli.output import confirm, emit_json, say, show_reading, warn
from dshslim.cli.running import RESTART, aside, read_run, run_options, show_verification
from dshslim.cli.session_argument import command_for, read_session
from dshslim.cli.table import show_paragraph
from dshslim.diagnose.findings import Diagnosis, Remedy, Severity, Treatment
from dshslim.diagnose.rules import diagnose
from dshslim.errors import UsageError
from dshslim.home.lease import in_use
from dshslim.home.locate import Session

_VERDICTS = {
    None: "{} opens, and nothing stands in the way of its next turn.",
    Severity.STOPS_DSH: "{} does not open: something in the home stops all of DSH.",
    Severity.CLOSED: "{} does not open.",
    Severity.STUCK: "{} opens, but its next turn cannot succeed.",
    Severity.OUTSIDE: "{} opens, but its turns fail for a reason that no change of the session cures.",
    Severity.UNKNOWN: "dshslim cannot tell whether {} works.",
    Severity.NOTE: "{} opens, and nothing stands in the way of its next turn.",
}
_MOST_FILES = 5


@click.command()
@click.argument("name", metavar="SESSION")
@click.option("--fix", is_flag=True, help="Apply the remedy that loses least. Shows a preview and asks first.")
@click.option("--salvage", is_flag=True, help="With --fix: give up rows that cannot be read, and list the loss.")
@click.option("--dry-run", is_flag=True, help="With --fix: show the preview, but change nothing.")
@run_options
def doctor(name: str, fix: bool, home: str | None, **given: Any) -> None:
    """Say whether SESSION opens, whether its next turn can succeed, what is wrong and what helps.

    It reads the log, the errors recorded in it, the request that DSH would build, and the home. The exit code is 0 if
    the session is well, and 1 if not. --fix never changes a session that works, and `dshslim rollback` undoes it.
    """
    if given["salvage"] and not fix:
        raise UsageError("salvage-unused", "--salvage has no effect without --fix", "Add --fix.")
    session = read_session(name, home)
    diagnosis = diagnose(session, progress=show_reading)
    if fix:
        document = fix_session(session, diagnosis, given)
    else:
        document = as_document(diagnosis) | {"command": _advise(session, diagnosis, given["as_json"])}
    if given["as_json"]:
        emit_json(document)
    sys.exit(0 if document.get("ok", document["well"]) else 1)


def as_document(diagnosis: Diagnosis) -> dict[str, Any]:
    findings = [
        asdict(found)
        | {"remedy": found.remedy and {"treatment": found.remedy.treatment, "summary": found.remedy.summary}}
        for found in diagnosis.findings
    ]
    verdict = {"well": diagnosis.is_well, "opens": diagnosis.opens, "severity": diagnosis.severity}
    return {"session": diagnosis.session, "log": diagnosis.log, **verdict, "findings": findings}


def show_diagnosis(session: Session, diagnosis: Diagnosis) -> None:
    say(_VERDICTS[diagnosis.severity].format(diagnosis.session))
    for found in diagnosis.findings:
        say()
        show_paragraph(found.message)
        if found.words and found.since:
            show_paragraph(f'Since turn {found.since:,}, DSH reports: "{found.words}"')
        elif found.words:
            show_paragraph(f'DSH reports: "{found.words}"')
        elif found.since:
            say(f"It began in turn {found.since:,}.")
        for file in found.files[:_MOST_FILES]:
            say(f"  {file}")
        if found.remedy:
            show_paragraph(f"Remedy: {found.remedy.summary}")
        elif "SESSION" in found.hint and session.home:
            say(found.hint.replace("SESSION", shell.join(words_for(session))))
        elif found.hint:
            show_paragraph(found.hint)


def fix_session(session: Session, diagnosis: Diagnosis, given: dict[str, Any]) -> dict[str, Any]:
    """Treat one session in the terminal, and return its JSON document."""
    from dshslim.ops.doctor import treat

    as_json, run = given["as_json"], read_run(given)
    is_shown = not (as_json and (given["yes"] or run.dry_run))  # with --json, only ahead of a question
    if is_shown:
        aside(lambda _: show_diagnosis(session, diagnosis), as_json)(None)

    def show(remedy: Remedy, job: Any) -> None:
        if is_shown:
            aside(lambda _: _show_job(remedy, job, is_announced=diagnosis.remedies == [remedy]), as_json)(None)

    def ask(remedy: Remedy, job: Any) -> None:
        confirm(f"Back up {session.log.parent.name} and apply this remedy?", yes=given["yes"])

    done = treat(session, run, show, ask, before=diagnosis, salvage=given.get("salvage", False))
    backups = done.backups
    undo = command_for(session, "rollback", *(("--to", backups[0]) if backups[1:] else ())) if backups else None
    if run.dry_run and done.steps and in_use(session):
        warn("the session is in use; DSH must let go of it before its log can be replaced")
    if not as_json:
        say()
        for applied in filter(None, (step.applied for step in done.steps)):
            say(f"Backup {applied.backup} holds the old log: {applied.backup_folder}")
            if applied.verification and not applied.verification.ok:
                show_verification(applied.verification)
        if not done.changed:
            say("Dry run: nothing was changed." if run.dry_run else "Nothing was changed.")
        elif done.after.is_well:
            say("Done. Send the session a message. If that fails, run this command again: it then goes further.")
        else:
            show_diagnosis(session, done.after)
        if done.changed:
            say(RESTART)
        if undo:
            say(f"To undo: {undo}")
    steps = [
        {"rule": step.rule, "treatment": step.treatment, "preview": step.preview}
        | {"backup": step.applied and step.applied.backup, "verification": step.applied and step.applied.verification}
        for step in done.steps
    ]
    outcome = {"steps": steps, "after": as_document(done.after), "ok": done.ok, "changed": done.changed, "undo": undo}
    return as_document(diagnosis) | outcome


def _show_job(remedy: Remedy, job: Any, *, is_announced: bool) -> None:
    from dshslim.cli.preview import show_preview, show_warnings
    from dshslim.cli.repair import show_repair

    say()
    if not is_announced:
        show_paragraph(f"Next: {remedy.summary}")
    if remedy.treatment is Treatment.MEND:
        show_repair(job.preview, job.run.zone)
    else:
        show_warnings(job.preview)
        show_preview(job.preview)


def _advise(session: Session, diagnosis: Diagnosis, as_json: bool) -> str | None:
    """Show the diagnosis, and return the one command that helps."""
    command, lead = _command(session, diagnosis)
    if not as_json:
        show_diagnosis(session, diagnosis)
        if lead:
            say()
            show_paragraph(lead)
        if command:
            say(f"  {command}")
    return command


def _command(session: Session, diagnosis: Diagnosis) -> tuple[str | None, str]:
    if not diagnosis.remedies:
        return None, ""
    needs_mending = diagnosis.remedies[0].treatment is Treatment.MEND
    if session.home is None:
        if needs_mending:
            return shell.join(["dshslim", "repair", session.log, "repaired.jsonl.zstd"]), "This writes a mended copy:"
        return None, "This file is not the live log of a session. Run `dshslim doctor --fix` on that session."
    if needs_mending:
        from dshslim.ops.doctor import repair_refusal

        if repair_refusal(session, salvage=False):
            if refusal := repair_refusal(session, salvage=True):
                return None, f"That would be refused: {refusal.message}. {refusal.hint}"
            lead = "Part of the log is lost. This lists what, asks, and keeps all the rest:"
            return command_for(session, "doctor", "--fix", "--salvage"), lead
    return command_for(session, "doctor", "--fix"), "This shows a preview, asks, and can be undone:"
