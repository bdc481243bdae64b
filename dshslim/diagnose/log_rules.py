"""Faults of the log itself, as `check` finds them."""

from collections.abc import Callable

from dshslim.check.blocking import blocking_errors
from dshslim.diagnose.case import Case
from dshslim.diagnose.findings import Remedy, Severity, Symptom, Treatment
from dshslim.home.backups import pass_over
from dshslim.home.ledger import judged_backups
from dshslim.language import tr
from dshslim.session.failures import Cause, classify, failed_turns
from dshslim.session.faults import BLEMISHES, NEWER, Fault, fix_for
from dshslim.session.mending import Mending

_NOT_OPENED = ("plugin-event", "surplus-header-key")


def unreadable(case: Case) -> Symptom | None:
    is_explained = any(found.severity is Severity.CLOSED for found in case.findings)
    if case.error is None or is_explained:
        return None
    return Symptom(tr("The log cannot be read: {message}.", message=case.error.message), case.error.hint)


def restore_header(case: Case, _: Symptom) -> Remedy | None:
    is_header = case.error is not None and case.error.code in ("no-header", "bad-header", "not-a-log")
    return _mending() if is_header and judged_backups(case.session, pass_over) else None


def damaged(case: Case) -> Symptom | None:
    errors = [] if case.index is None else blocking_errors(case.index)
    errors += _faults(case, lambda found: found.code in _NOT_OPENED)
    return _symptom(case, errors, tr("The log is damaged at {fault}."))


def unsendable(case: Case) -> Symptom | None:
    def fails(found: Fault) -> bool:
        # Only some providers mind half a character.
        if found.code == "lone-surrogate":
            return Cause.REFUSED in map(classify, failures)
        return found.fails_turns and found.code not in _NOT_OPENED

    failures = [] if case.index is None else failed_turns(case.index)
    seen = _symptom(case, _faults(case, fails), tr("DSH cannot make a valid request, because of {fault}."))
    return Symptom(seen.message, seen.hint, failures[0].turn, str(failures[-1])) if seen and failures else seen


def doomed(case: Case) -> Symptom | None:
    faults = _faults(case, lambda found: found.code == "no-system-prompt")
    return _symptom(case, faults, tr("DSH will open the session once and then never again, because of {fault}."))


def newer(case: Case) -> Symptom | None:
    faults = _faults(case, lambda found: found.code in NEWER)
    return _symptom(case, faults, tr("A later DSH has written to this session: {fault}."))


def blemish(case: Case) -> Symptom | None:
    if any(found.remedy and found.remedy.treatment is Treatment.MEND for found in case.findings):
        return None
    faults = _faults(case, lambda found: found.code in BLEMISHES)
    return _symptom(case, faults, tr("The log has a fault that does not stop its turns, at {fault}."))


def mend(case: Case, _: Symptom) -> Remedy | None:
    return None if _faults(case, lambda found: found.code == "newer-layout") else _mending()


def _mending() -> Remedy:
    return Remedy(Treatment.MEND, tr("Mend the damaged rows, as `dshslim repair` does."))


def _faults(case: Case, fits: Callable[[Fault], bool]) -> list[Fault]:
    return [] if case.index is None else list(filter(fits, case.index.faults))


def _symptom(case: Case, faults: list[Fault], message: str) -> Symptom | None:
    if case.index is None or not faults:
        return None
    first = faults[0]
    turn = None if first.seq is None else case.index.turn_at(first.seq)
    message = message.format(fault=first)
    if faults[1:]:
        message = tr("{first} `dshslim check SESSION` lists {count:,} more.", first=message, count=len(faults) - 1)
    fix = fix_for(first.code, Mending(case.session.log, is_live=True)) if case.session.home else first.fix
    return Symptom(message, fix, case.index.session_turn(turn.number) if turn else None)
