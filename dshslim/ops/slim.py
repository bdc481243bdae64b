"""All six steps on one session. `prepare_slim` only reads; `Slim.apply` does the rest.

    with prepare_slim(session, Options(keep=60)) as job:
        if job.has_gain:
            result = job.apply(reason="watch")

An exception of any kind, at any point, leaves the whole old log or the whole new one, and releases the lease.
"""

import contextlib
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import tzinfo
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from dshslim.errors import DshslimError, RefusedError
from dshslim.home.dsh_resume import ResumeResult, try_with_dsh
from dshslim.home.expectation import expectation_of
from dshslim.home.external import external_folder
from dshslim.home.files import explained
from dshslim.home.install import OnStep, describe, install, quietly, require_unchanged, staged_log
from dshslim.home.lease import await_release
from dshslim.home.locate import Session
from dshslim.home.manifest import Swap
from dshslim.home.owner import make_folder_for, owner_of
from dshslim.home.store import pending_backup
from dshslim.log.durable import hand_over
from dshslim.ops.verify import Verification, verify
from dshslim.rewrite.choose import make_plan
from dshslim.rewrite.emit import planned_output
from dshslim.rewrite.execute import write_checked
from dshslim.rewrite.options import Options, for_slim, is_worth_a_backup
from dshslim.rewrite.plan import Plan
from dshslim.rewrite.preview import Preview, preview
from dshslim.session.index import Index
from dshslim.session.scan import Progress, open_log

NEAR_WINDOW = 0.6
SUGGESTED_SHARE = 0.3


class Swapped(Struct, frozen=True):
    backup: int
    backup_folder: Path
    verification: Verification  # the log is swapped even if this fails
    dsh: ResumeResult | None


class Slimmed(Swapped, frozen=True):
    preview: Preview


class Slim:
    """A planned cut. `plan` may be replaced by another one for the same `index`."""

    def __init__(
        self, session: Session, seen: os.stat_result, index: Index, plan: Plan, zone: tzinfo | None, on_step: OnStep
    ) -> None:
        self.session, self.index, self.plan = session, index, plan
        self._seen, self._zone, self._on_step = seen, zone, on_step
        self._previewed: tuple[Plan, Preview] | None = None
        self._output: list[bytes] | None = None  # of the previewed plan

    @property
    def preview(self) -> Preview:
        if self._previewed is None or self._previewed[0] is not self.plan:
            self._previewed = self._output = None
            size, self._output = planned_output(self.index, self.plan, compress=self.session.compressed)
            self._previewed = self.plan, preview(self.index, self.plan, size, self._zone)
        return self._previewed[1]

    @property
    def has_gain(self) -> bool:
        """Whether a swap is worth its backup. Merely packing the same events tighter is not, unless asked for."""
        plan, shown, options = self.plan, self.preview, self.plan.options
        if options.has_own_summary and shown.context_changes:
            return True
        if any(unknown.type in options.drop_types for unknown in self.index.unknown.values()):
            return True
        if options.is_default_slim:
            return is_worth_a_backup(shown.before.bytes, shown.after.bytes)
        is_smaller = shown.after.bytes < shown.before.bytes or shown.after.tokens < shown.before.tokens
        wants_packing = options.keep == "all" or shown.before.bytes > (options.max_bytes or shown.before.bytes)
        shrinks_events = plan.externalized or plan.emptied or options.strip_streams
        return is_smaller and bool(plan.turns_dropped or shrinks_events or wants_packing)

    def suggested_keep(self) -> int | None:
        """A KEEP that leaves room to talk, if the context would still be near the model's window."""
        window, plan = self.preview.window, self.plan
        if not window or plan.tokens < NEAR_WINDOW * window or not plan.turns_kept:
            return None
        options = replace(plan.options, keep=plan.turns_kept, max_window_share=SUGGESTED_SHARE, max_bytes=None)
        try:
            return make_plan(self.index, options).turns_kept
        except RefusedError:  # the last turn alone is too large
            return 0

    def require_applicable(self, *, wait: bool = False) -> None:
        """Refuse now what `apply` would refuse at its end; for use before anything is paid for."""
        await_release(self.session, wait=wait, on_wait=lambda: self._on_step("wait"))
        require_unchanged(self.session, self._seen)

    def apply(self, *, reason: str = "slim", wait: bool = False, dsh: list[str] | None = None) -> Slimmed:
        """`reason` goes into the backup's manifest. `dsh`, from `find_dsh`, must resume the new log first."""
        session, on_step, size = self.session, self._on_step, self.preview.after.bytes
        with (
            explained(f"slim {session.id}"),
            staged_log(session, lambda: size) as stage,
            pending_backup(session) as pending,
        ):
            with ThreadPoolExecutor(1) as thread:  # copying and hashing leave the interpreter to the rewrite
                on_step("backup")
                copying = thread.submit(pending.copy_log)
                on_step("rewrite")
                record = self._write(stage)
                copying.result()
            if self.plan.options.summary is not None:
                pending.keep_summary(self.plan.options.summary)
            shown = preview(self.index, self.plan, record.installed.bytes, self._zone)
            self.index.log.close()
            trial = require_dsh_resumes(stage, dsh, on_step) if dsh else None
            backup = install(
                session, stage, self._seen, record, reason=reason, pending=pending, wait=wait, on_step=on_step
            )
        return Slimmed(backup.number, backup.folder, verify_swapped(session, on_step), trial, shown)

    def _write(self, stage: Path) -> Swap:
        index, plan, owner = self.index, self.plan, owner_of(self.session)
        folder = plan.options.external_dir if plan.externalized else None
        earlier = set()
        if folder:
            make_folder_for(self.session, folder)
            earlier = set(folder.iterdir())
        try:
            ready = self._output if self._previewed and self._previewed[0] is plan else None
            write_checked(index, plan, stage, compress=self.session.compressed, ready=ready)
        finally:
            for file in set(folder.iterdir()) - earlier if folder else ():
                hand_over(file, owner)
        with open_log(stage) as new:
            # The promise comes from the old log and the plan, so that verify does not compare the new log with itself.
            promise = replace(expectation_of(index, len(index)), turns=plan.turns_kept)
            return replace(describe(new, None), promise=promise, seq_runs=plan.seqs.inverted())


def require_dsh_resumes(stage: Path, dsh: list[str], on_step: OnStep) -> ResumeResult:
    on_step("dsh")
    trial = try_with_dsh(stage, dsh)
    if not trial.ok:
        hint = "See whether it resumes the present log (`dshslim check --with-dsh`); if so, please report this."
        raise RefusedError("dsh-refused", f"DSH refuses the new log: {trial.refusal}", hint)
    return trial


def verify_swapped(session: Session, on_step: OnStep) -> Verification:
    on_step("verify")
    try:
        return verify(session)
    except OSError as error:
        what, hint = f"swapped, but not verified: {error.strerror}", "Run `dshslim verify`."
        raise DshslimError("unverified", what, hint, changed=True) from error


@contextlib.contextmanager
def prepare_slim(
    session: Session,
    options: Options | None = None,
    *,
    dry_run: bool = False,
    wait: bool = False,
    zone: tzinfo | None = None,
    progress: Progress | None = None,
    on_step: OnStep = quietly,
) -> Iterator[Slim]:
    """Index the live log once and plan the cut. Unless `dry_run`, a session in use is refused or waited for."""
    options = with_defaults(session, options or Options())
    if not dry_run:
        await_release(session, wait=wait, on_wait=lambda: on_step("wait"))
    on_step("analyze")
    with explained(f"read {session.log}"):
        seen = session.log.stat()
    with open_log(session.log, progress=progress) as index:
        yield Slim(session, seen, index, make_plan(index, options, compress=session.compressed), zone, on_step)


def with_defaults(session: Session, options: Options) -> Options:
    """Externalized text goes into the home."""
    session.require_home()
    options = for_slim(options)
    if options.externalize is not None:
        folder = (options.external_dir or external_folder(session)).resolve()
        options = replace(options, external_dir=folder)
    return options
