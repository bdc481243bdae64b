"""The public Python API. Everything else in the package may change without notice."""

import os
from datetime import tzinfo

from msgspec.structs import replace

from dshslim.analyze.breakdown import Breakdown, breakdown
from dshslim.analyze.cuts import Cuts
from dshslim.analyze.subject import Subject
from dshslim.check.verdict import Verdict, check
from dshslim.errors import DshslimError, InUseError, LimitError, LogError, RefusedError, UsageError
from dshslim.history.recall import recall_hint
from dshslim.home.backups import find_backed_up
from dshslim.home.locate import find_session
from dshslim.ops.rollback import RollbackPreview, prepare_rollback
from dshslim.ops.slim import Slimmed, prepare_slim
from dshslim.rewrite.choose import make_plan
from dshslim.rewrite.emit import planned_size
from dshslim.rewrite.execute import rewrite
from dshslim.rewrite.options import Options
from dshslim.rewrite.preview import Preview, preview
from dshslim.session.index import Index
from dshslim.session.scan import open_log

__all__ = [
    "Breakdown",
    "DshslimError",
    "InUseError",
    "Index",
    "LimitError",
    "LogError",
    "Options",
    "Preview",
    "RefusedError",
    "RollbackPreview",
    "Slimmed",
    "UsageError",
    "Verdict",
    "analyze",
    "check",
    "open_log",
    "plan",
    "rewrite",
    "rollback",
    "slim",
]

_Path = str | os.PathLike[str]


def analyze(log: Index) -> Breakdown:
    """What fills the log."""
    return breakdown(Cuts(log, Subject(log.log.path, log.log.compressed)))


def plan(log: Index, options: Options | None = None, *, zone: tzinfo | None = None) -> Preview:
    """What `rewrite` would do with these options. Nothing is written."""
    compress = log.log.compressed
    planned = make_plan(log, options, compress=compress)
    return preview(log, planned, planned_size(log, planned, compress=compress), zone)


def slim(
    session: _Path,
    options: Options | None = None,
    *,
    home: _Path | None = None,
    wait: bool = False,
    not_in_use: bool = False,
) -> Slimmed | None:
    """Back up, cut, check, swap and verify, without asking. Returns None if there is nothing to gain."""
    found = replace(find_session(session, home), not_in_use=not_in_use)
    with prepare_slim(found, replace(options or Options(), recall=recall_hint(found)), wait=wait) as job:
        return job.apply(wait=wait) if job.has_gain else None


def rollback(
    session: _Path,
    *,
    home: _Path | None = None,
    discard_newer: bool = False,
    wait: bool = False,
    not_in_use: bool = False,
) -> RollbackPreview:
    """Undo the session's latest swap, without asking. Turns since then are grafted onto the restored history."""
    found = replace(find_backed_up(os.fspath(session), home), not_in_use=not_in_use)
    with prepare_rollback(found, discard_newer=discard_newer, wait=wait) as job:
        job.apply(wait=wait)
        return job.preview
