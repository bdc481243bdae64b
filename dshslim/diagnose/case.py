"""What a rule is, and what it gets to look at."""

from collections.abc import Callable
from functools import cached_property

from msgspec import Struct

from dshslim.diagnose.findings import Finding, Remedy, Severity, Symptom
from dshslim.diagnose.record import Record
from dshslim.errors import DshslimError
from dshslim.home.locate import Session
from dshslim.home.view import HomeView
from dshslim.session.index import Index


class Case:
    """One session. `index` is None if its log cannot be read, and `error` then says why. It may lie outside a home."""

    def __init__(
        self, session: Session, index: Index | None, error: DshslimError | None = None, home: HomeView | None = None
    ) -> None:
        self.session, self.index, self.error, self.home = session, index, error, home
        self.findings: list[Finding] = []  # of the rules that stand earlier in the list

    @cached_property
    def record(self) -> Record | None:
        """None while the log is too damaged to tell what the model would be sent."""
        index = self.index
        return Record(self.session, index) if index is not None and not any(f.spoils(0) for f in index.faults) else None


class Rule(Struct, frozen=True):
    id: str
    severity: Severity
    symptom: Callable[[Case], Symptom | None]
    remedy: Callable[[Case, Symptom], Remedy | None] | None = None
    is_final: bool = False  # if it finds something, the later rules have nothing to add

    def examine(self, case: Case) -> Finding | None:
        seen = self.symptom(case)
        if seen is None:
            return None
        remedy = self.remedy(case, seen) if self.remedy else None
        said = seen.message, "" if remedy else seen.hint, seen.since, seen.words, seen.files
        return Finding(*said, rule=self.id, severity=self.severity, remedy=remedy)


def on_record(symptom: Callable[[Record], Symptom | None]) -> Callable[[Case], Symptom | None]:
    return lambda case: symptom(case.record) if case.record else None


def by_record(remedy: Callable[[Record], Remedy | None]) -> Callable[[Case, Symptom], Remedy | None]:
    return lambda case, _: remedy(case.record) if case.record else None
