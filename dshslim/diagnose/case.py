"""What a rule is, and what it gets to look at."""

from collections.abc import Callable

from msgspec import Struct

from dshslim.diagnose.findings import Finding, Remedy, Severity, Symptom
from dshslim.errors import DshslimError
from dshslim.home.locate import Session
from dshslim.session.index import Index


class Case:
    """One session. `index` is None if its log cannot be read, and `error` then says why. It may lie outside a home."""

    def __init__(self, session: Session, index: Index | None, error: DshslimError | None = None) -> None:
        self.session, self.index, self.error = session, index, error
        self.findings: list[Finding] = []  # of the rules that stand earlier in the list


class Rule(Struct, frozen=True):
    id: str
    severity: Severity
    symptom: Callable[[Case], Symptom | None]
    remedy: Callable[[Case, Symptom], Remedy | None] | None = None

    def examine(self, case: Case) -> Finding | None:
        seen = self.symptom(case)
        if seen is None:
            return None
        remedy = self.remedy(case, seen) if self.remedy else None
        said = seen.message, seen.hint, seen.since, seen.words, seen.files
        return Finding(*said, rule=self.id, severity=self.severity, remedy=remedy)
