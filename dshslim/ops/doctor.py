"""Apply the remedies of a diagnosis, the one that loses least first, each as a job with its own backup."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from dshslim.diagnose.findings import Diagnosis, Finding, Remedy, Severity, Treatment
from dshslim.diagnose.rules import diagnose
from dshslim.errors import DshslimError, RefusedError
from dshslim.home.locate import Session
from dshslim.ops.edit import Edit
from dshslim.ops.pipeline import Applied, Job, Run
from dshslim.ops.repair import Repair
from dshslim.ops.slim import Slim

OnJob = Callable[[Remedy, Any], object]


class Step(Struct, frozen=True):
    rule: str
    treatment: Treatment
    preview: Any
    applied: Applied[Any] | None  # None in a dry run


class Treated(Struct, frozen=True):
    before: Diagnosis
    after: Diagnosis
    steps: list[Step]

    @property
    def backups(self) -> list[int]:
        return [step.applied.backup for step in self.steps if step.applied and step.applied.backup]

    @property
    def changed(self) -> bool:
        return any(step.applied for step in self.steps)

    @property
    def ok(self) -> bool:
        """An error from outside that was recorded before the treatment may well have passed since."""
        if any(step.applied and step.applied.verification and not step.applied.verification.ok for step in self.steps):
            return False
        return self.after.is_well or (self.changed and self.after.severity is Severity.OUTSIDE)


def _nothing(remedy: Remedy, job: Any) -> None:
    pass


def treat(
    session: Session,
    run: Run | None = None,
    show: OnJob = _nothing,
    confirm: OnJob = _nothing,
    *,
    before: Diagnosis | None = None,
    salvage: bool = False,
) -> Treated:
    """The session is examined again after each remedy, since one fault can hide another. A dry run shows the first.

    `confirm` declines by raising. `before` is the session's diagnosis, if the caller has one.
    """
    run = run or Run()
    now = before = before or diagnose(session, progress=run.progress)
    steps: list[Step] = []
    while found := _next(now, {step.rule for step in steps}):
        rule, remedy = found
        try:
            steps.append(_take_step(rule, remedy, job_for(session, remedy, run, salvage=salvage), show, confirm))
        except DshslimError as error:
            if any(step.applied for step in steps):
                error.changed, error.hint = True, f"The earlier remedies are in place. {error.hint}".strip()
            raise
        if run.dry_run:
            break
        now = diagnose(session, progress=run.progress)
    return Treated(before, now, steps)


def job_for(session: Session, remedy: Remedy, run: Run, *, salvage: bool = False) -> Job[Any]:
    if remedy.options:
        return Slim(session, remedy.options, run, remedy.edits)
    return Edit(session, remedy.edits, run) if remedy.edits else Repair(session, run, salvage=salvage)


def repair_refusal(session: Session, *, salvage: bool) -> RefusedError | None:
    """Why mending would be refused, so that no command is advised that would not work."""
    try:
        Repair(session, Run(dry_run=True), salvage=salvage).perform()
    except RefusedError as error:
        return error
    return None


def _next(diagnosis: Diagnosis, done: set[str]) -> tuple[str, Remedy] | None:
    """No rule gets two tries without a new failure between them."""
    due: list[Finding] = [each for each in diagnosis.findings if each.rule not in done]
    remedies = ((each.rule, remedy) for remedy in diagnosis.remedies for each in due if each.remedy is remedy)
    return next(remedies, None)


def _take_step(rule: str, remedy: Remedy, job: Job[Any], show: OnJob, confirm: OnJob) -> Step:
    applied = None
    with job.prepared():
        show(remedy, job)
        if job.has_gain and not job.run.dry_run:
            confirm(remedy, job)
            applied = job.apply(remedy.treatment.reason)
        return Step(rule, remedy.treatment, job.preview, applied)
