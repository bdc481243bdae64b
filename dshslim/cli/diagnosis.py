"""A diagnosis as lines for a person, and as JSON."""

from typing import Any

from msgspec.structs import asdict

from dshslim import shell
from dshslim.analyze.subject import words_for
from dshslim.cli.output import say
from dshslim.cli.table import show_paragraph
from dshslim.diagnose.findings import Diagnosis, Finding, Severity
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


def as_document(diagnosis: Diagnosis) -> dict[str, Any]:
    findings = list(map(finding_document, diagnosis.findings))
    verdict = {"well": diagnosis.is_well, "opens": diagnosis.opens, "severity": diagnosis.severity}
    return {"session": diagnosis.session, "log": diagnosis.log, **verdict, "findings": findings}


def finding_document(found: Finding) -> dict[str, Any]:
    remedy = found.remedy and {"treatment": found.remedy.treatment, "summary": found.remedy.summary}
    return asdict(found) | {"remedy": remedy}


def show_diagnosis(session: Session, diagnosis: Diagnosis) -> None:
    say(_VERDICTS[diagnosis.severity].format(diagnosis.session))
    for found in diagnosis.findings:
        say()
        show_finding(found, session)


def show_finding(found: Finding, session: Session | None = None) -> None:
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
    elif "SESSION" in found.hint and "\n" not in found.hint and session and session.home:
        say(found.hint.replace("SESSION", shell.join(words_for(session))))
    elif found.hint:
        advice, _, command = found.hint.partition("\n")
        show_paragraph(advice)
        if command:
            say(f"  {command}")
