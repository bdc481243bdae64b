"""The terminal's side of a job: its options, steps, question and last words."""

import contextlib
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import click

from dshslim.cli.cut_options import Command
from dshslim.cli.output import emit_json, json_option, say, show_reading, warn
from dshslim.cli.session_argument import home_option, not_in_use_option
from dshslim.home.lease import in_use
from dshslim.ops.pipeline import Job, Run
from dshslim.ops.verify import Verification

J = TypeVar("J")

RESTART = "If DSH is running, restart it before you open this session, and reload its browser tabs."
_STEPS = {
    "analyze": "Reading the log ...",
    "rewrite": "Writing and checking the new log ...",
    "dsh": "Having DSH resume a copy ...",
    "backup": "Backing up ...",
    "swap": "Swapping ...",
    "verify": "Verifying ...",
}

yes_option = click.option("--yes", "-y", is_flag=True, help="Go ahead without asking.")
wait_option = click.option("--wait", is_flag=True, help="If the session is in use, wait until it is released.")


def run_options(command: Command) -> Command:
    """The command takes `yes`, `home` and `as_json`, and passes its remaining keywords to `read_run`."""
    return yes_option(wait_option(not_in_use_option(home_option(json_option(command)))))


def read_run(given: dict[str, Any]) -> Run:
    named = {name: given[name] for name in ("dry_run", "wait", "not_in_use", "zone") if name in given}
    return Run(progress=show_reading, on_step=_show_step, **named)


def aside(show: Callable[[J], object], as_json: bool) -> Callable[[J], None]:
    """With --json a preview goes to stderr, since stdout is for the one document."""

    def shown(job: J) -> None:
        with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
            show(job)

    return shown


def conclude(job: Job[Any], document: dict[str, Any], as_json: bool, *, undoes: str = "") -> None:
    """`document` has `changed` and `undo`. `undoes` says what the latter undoes, where that is not plain."""
    if job.run.dry_run and in_use(job.session):
        warn("the session is in use; DSH must let go of it before its log can be replaced")
    if as_json:
        emit_json(document)
    elif document["changed"]:
        say(RESTART)
        if document["undo"]:
            say(f"To undo{undoes}: {document['undo']}")
    else:
        say("Dry run: nothing was changed." if job.run.dry_run else "Nothing was changed.")


def show_verification(result: Verification) -> None:
    for found in result.findings:
        say(f"  {'ok' if found.ok else 'FAIL':<5}{found.check}: {found.message}")
        if found.hint:
            say(f"{'':7}{found.hint}")


def _show_step(step: str) -> None:
    if step == "wait":
        say("The session is in use. Waiting for it: send /new in the chat plugin, or quit DSH.", err=True)
    elif sys.stderr.isatty():
        say(_STEPS[step], err=True)
