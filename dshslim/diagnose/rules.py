"""The one list of rules, each with its symptom and its remedy."""

from dshslim.diagnose.case import Case, Rule
from dshslim.diagnose.findings import Diagnosis
from dshslim.errors import LogError
from dshslim.home.locate import Session
from dshslim.session.index import Index
from dshslim.session.scan import Progress, open_log

RULES: list[Rule] = []


def diagnose(session: Session, index: Index | None = None, *, progress: Progress | None = None) -> Diagnosis:
    """Give `index` if the log is open already. A log that cannot be read is a finding, not an error."""
    if index is not None:
        return _examined(Case(session, index))
    try:
        with open_log(session.log, thorough=True, progress=progress) as opened:
            return _examined(Case(session, opened))
    except LogError as error:
        return _examined(Case(session, None, error))


def _examined(case: Case) -> Diagnosis:
    for rule in RULES:
        if found := rule.examine(case):
            case.findings.append(found)
    return Diagnosis(case.session.id, case.session.log, sorted(case.findings, key=lambda found: found.severity.rank))
