"""The terminal's side of moving files out of DSH's way, and of putting them back."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from dshslim import shell
from dshslim.cli.output import confirm, emit_json, say
from dshslim.cli.running import aside
from dshslim.home.aside import Move
from dshslim.home.locate import Session, resolve_home
from dshslim.ops.tidy import PutBack, Tidy

_RESTART = "If DSH is running, restart it: it keeps what it found at its start."


def home_command(home: Path, *words: object) -> str:
    return shell.join(["dshslim", *words, *(() if home == resolve_home() else ("--home", home))])


def tidy_home(home: Path, sessions: Iterable[Session], given: dict[str, Any]) -> tuple[Tidy, dict[str, Any] | None]:
    """Show, ask and move, by `yes`, `dry_run` and `as_json`. The document for --json is None if nothing is to do."""
    tidy, as_json = Tidy(home, sessions), bool(given.get("as_json"))
    if not tidy.is_needed:
        return tidy, None
    aside(show_tidy, as_json)(tidy)
    if not given.get("dry_run"):
        confirm("Go ahead?", yes=bool(given.get("yes")))
        tidy.apply()
        say(_RESTART, err=as_json)
        say(f"To undo: {undo_command(tidy)}", err=as_json)
    return tidy, {"changed": tidy.number is not None, "preview": tidy.preview, "undo": undo_command(tidy)}


def undo_command(tidy: Tidy) -> str | None:
    return home_command(tidy.home, "doctor", "--put-back", tidy.number) if tidy.number else None


def show_tidy(tidy: Tidy) -> None:
    say("The plan, which deletes nothing:")
    _show_moves(tidy.preview.moves)
    for path in tidy.preview.converted:
        say(f"  Write that session's log in the encoding that DSH expects, as {path}")
    for id in tidy.preview.unretired:
        say(f"  Take {id} off the chat plugin's retired list.")


def put_back(home: Path, number: int, given: dict[str, Any]) -> None:
    job, as_json = PutBack(home, number), bool(given.get("as_json"))
    changes = bool(job.moves or job.retired) and not given.get("dry_run")
    aside(_show_put_back, as_json)(job)
    if changes:
        confirm("Go ahead?", yes=bool(given.get("yes")))
        job.apply()
    if as_json:
        emit_json({"changed": changes, "moves": job.moves, "retired": job.retired})
    else:
        say("All is back where it was." if changes else "Nothing was changed.")


def _show_put_back(job: PutBack) -> None:
    _show_moves(job.moves)
    for id in job.retired:
        say(f"  Put {id} back on the chat plugin's retired list.")
    say("DSH will then fail as it did before." if job.moves or job.retired else "These files are back already.")


def _show_moves(moves: list[Move]) -> None:
    for move in moves:
        say(f"  Move {move.source}")
        say(f"    to {move.target}")
