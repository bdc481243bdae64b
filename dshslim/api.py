"""The public Python API. Everything else in the package may change without notice."""

import os
from datetime import tzinfo

from dshslim.analyze.breakdown import Breakdown, breakdown
from dshslim.analyze.cuts import Cuts
from dshslim.analyze.subject import Subject
from dshslim.check.verdict import Verdict, check
from dshslim.errors import DshslimError, InUseError, LimitError, LogError, RefusedError, UsageError
from dshslim.home.backups import find_backed_up
from dshslim.home.locate import find_session
from dshslim.ops.pipeline import Applied, Run
from dshslim.ops.rollback import Rollback, RollbackPreview
from dshslim.ops.slim import Slim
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

Slimmed = Applied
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
) -> Applied[Preview] | None:
    """Back up, cut, check, swap and verify, without asking. Returns None if there is nothing to gain."""
    return Slim(find_session(session, home), options, Run(wait=wait, not_in_use=not_in_use)).perform()


def rollback(
    session: _Path,
    *,
    home: _Path | None = None,
    discard_newer: bool = False,
    wait: bool = False,
    not_in_use: bool = False,
) -> RollbackPreview:
    """Undo the session's latest swap, without asking. Turns since then are grafted onto the restored history."""
    run = Run(wait=wait, not_in_use=not_in_use)
    job = Rollback(find_backed_up(os.fspath(session), home), run, discard_newer=discard_newer)
    job.perform()
    return job.preview
