"""The terminal's side of moving files out of DSH's way, and of putting them back."""

from pathlib import Path
from typing import Any

from dshslim import shell
from dshslim.cli.output import confirm, emit_json, say
from dshslim.cli.running import aside
from dshslim.home.aside import Move, aside_root
from dshslim.home.locate import resolve_home
from dshslim.home.view import HomeView
from dshslim.ops.tidy import PutBack, Tidy

QUESTION = "Go ahead?"
RESTART_AFTER_TIDY = "If DSH is running, restart it: it keeps what it found at its start."


def home_command(home: Path, *words: object) -> str:
    return shell.join(["dshslim", *words, *(() if home == resolve_home() else ("--home", home))])


def tidy_home(home: Path, given: dict[str, Any]) -> dict[str, Any] | None:
    """Show, ask and move. The document for --json is None if nothing is stray."""
    tidy, as_json = Tidy(HomeView(home)), given["as_json"]
    if not tidy.is_needed:
        return None
    aside(show_tidy, as_json)(tidy)
    if not given["dry_run"]:
        confirm(QUESTION, yes=given["yes"])
        tidy.apply()
        say(RESTART_AFTER_TIDY, err=as_json)
        say(f"To undo: {put_back_command(home, tidy.number)}", err=as_json)
    say(err=as_json)
    return {"changed": tidy.number is not None, "preview": tidy.preview, "undo": put_back_command(home, tidy.number)}


def put_back_command(home: Path, number: int | None) -> str | None:
    return home_command(home, "doctor", "--put-back", number) if number else None


def show_tidy(tidy: Tidy) -> None:
    say("The plan, which deletes nothing:")
    _show_moves(tidy.preview.moves)
    for path in tidy.preview.converted:
        say(f"  Write that session's log in the encoding that DSH expects, as {path}")
    for id in tidy.preview.unretired:
        say(f"  Take {id} off the chat plugin's retired list.")


def put_back(home: Path, number: int, given: dict[str, Any]) -> None:
    job, as_json = PutBack(home, number), given["as_json"]
    changes = bool(job.moves or job.retired) and not given["dry_run"]
    aside(_show_put_back, as_json)(job)
    if changes:
        confirm(QUESTION, yes=given["yes"])
        job.apply()
    if as_json:
        emit_json({"changed": changes, "moves": job.moves, "retired": job.retired})
    else:
        say("All is back where it was." if changes else "Nothing was changed.")


def _show_put_back(job: PutBack) -> None:
    _show_moves(job.moves)
    for move in job.moves:
        if move.target.is_relative_to(aside_root(job.home)):
            say(f"  Whatever the session has said since the fix is then only in {move.target}")
    for id in job.retired:
        say(f"  Put {id} back on the chat plugin's retired list.")
    say("DSH will then fail as it did before." if job.moves or job.retired else "These files are back already.")


def _show_moves(moves: list[Move]) -> None:
    for move in moves:
        say(f"  Move {move.source}")
        say(f"    to {move.target}")
