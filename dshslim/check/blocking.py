"""`check` fails a log with a broken goal, but DSH resumes it. So that fault may pass from a log to its successor."""

from dshslim.session.faults import Fault
from dshslim.session.index import Index


def blocking_errors(index: Index) -> list[Fault]:
    """The errors for which DSH refuses the log."""
    return [found for found in index.errors if found.code != "goal-chain"]


def own_errors(new: Index, old: Index | None) -> list[Fault]:
    """The errors of `new`, apart from a goal that was broken in `old` already."""
    return blocking_errors(new) if old is not None and old.errors != blocking_errors(old) else new.errors
