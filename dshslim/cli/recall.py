"""`search` and `export`: a session's whole history, backups included."""

import re
import sys
from collections.abc import Iterator
from datetime import tzinfo
from pathlib import Path
from typing import Any

import click
import msgspec

from dshslim.cli.cut_options import Command
from dshslim.cli.output import emit_json, json_option, plural, say, warn
from dshslim.cli.session_argument import home_option, session_argument
from dshslim.cli.values import PATH, moment_option, zone_option
from dshslim.errors import RefusedError, UsageError
from dshslim.history import export as formats
from dshslim.history.destination import Export
from dshslim.history.matching import Patterns, Words
from dshslim.history.search import DEFAULT_LIMIT, SearchResult
from dshslim.history.search import search as search_history
from dshslim.history.timeline import History, Selection, open_history
from dshslim.session.clock import format_time
from dshslim.session.messages import ROLES
from dshslim.shell import printable


def _read_roles(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> list[str]:
    choice = click.Choice(ROLES, case_sensitive=False)
    return [choice.convert(role.strip(), option, context) for roles in given for role in re.split("[,\uff0c]", roles)]


_FILTERS = (
    click.option("--since", metavar="WHEN", help="Only from this age (7d) or date (2026-03-01) on."),
    click.option("--until", metavar="WHEN", help="Only up to this age or date; a date counts to its end."),
    zone_option,
    click.option(
        "--role",
        "roles",
        metavar="ROLE,...",
        multiple=True,
        callback=_read_roles,
        help=f"Only these roles: {', '.join(ROLES)}.",
    ),
)


def _filter_options(command: Command) -> Command:
    for option in reversed(_FILTERS):
        command = option(command)
    return command


def _selection(given: dict[str, Any], zone: tzinfo | None, turn: int | None = None) -> Selection:
    since = moment_option(given["since"], zone, "--since")
    until = moment_option(given["until"], zone, "--until", end_of_day=True)
    return Selection(since, until, given["roles"] or ROLES, turn)


@click.command()
@session_argument
@click.argument("words", nargs=-1)
@click.option("--regex", is_flag=True, help="Take each of WORDS as a regular expression.")
@click.option("--turn", type=click.IntRange(min=0), help="Print this whole turn; with WORDS, search only it.")
@_filter_options
@click.option("--limit", type=click.IntRange(min=1), default=DEFAULT_LIMIT, show_default=True, help="Matches to show.")
@click.option("--all", "show_all", is_flag=True, help="Show every match.")
@click.option("--include-searches", is_flag=True, help="Also match the agent's own searches and their output.")
@home_option
@json_option
def search(
    name: str,
    words: tuple[str, ...],
    regex: bool,
    turn: int | None,
    zone: tzinfo | None,
    limit: int,
    show_all: bool,
    include_searches: bool,
    home: str | None,
    as_json: bool,
    **filters: Any,
) -> None:
    """Search a session's whole history: its live log and all its backups.

    A message matches if it holds all WORDS, in any order and any case. Quote a phrase, and put `--` ahead of a word
    that starts with a dash. When there are too many matches, the user's own messages come first, then the newest.
    """
    selection = _selection(filters, zone, turn)
    if not words and turn is not None:
        _print_turn(open_history(name, home), selection, zone, as_json)
        return
    matcher = Patterns(words) if regex and words else Words(words)
    history = open_history(name, home)
    found = search_history(
        history, matcher, selection, limit=None if show_all else limit, include_searches=include_searches
    )
    _warn_of(history)
    if as_json:
        hits = [{**msgspec.structs.asdict(hit), "date": formats.iso_time(hit.time, zone)} for hit in found.hits]
        facts = {"total": found.total, "own_searches": found.own_searches, "problems": history.problems}
        emit_json({"session": history.session.id, "hits": hits, **facts})
        return
    for hit in found.hits:
        who = formats.speaker(hit.role, hit.name, hit.undone)
        say(f"turn {hit.turn}  {format_time(hit.time, zone)}  {who}: {hit.snippet}")
    say(" ".join(_closing(found)))


def _closing(found: SearchResult) -> Iterator[str]:
    if not found.total:
        yield "No match. Try fewer or shorter words."
    elif len(found.hits) < found.total:
        yield f"{len(found.hits):,} of {found.total:,} matching messages; add words or filters, or raise --limit."
    else:
        yield f"{plural(found.total, 'matching message')}."
    if found.total:
        yield "`--turn N` without words prints a whole turn."
    if found.own_searches:
        yield f"Not counted: {found.own_searches:,} in the agent's own searches (--include-searches)."


def _print_turn(history: History, selection: Selection, zone: tzinfo | None, as_json: bool) -> None:
    messages = list(history.messages(selection))
    _warn_of(history)
    if not messages:
        if (selection.turn or 0) > history.last_turn:
            what = f"there is no turn {selection.turn}"
            raise RefusedError("no-turn", what, f"The history ends with turn {history.last_turn}.")
        raise RefusedError("no-turn", f"no message of turn {selection.turn} was found", "Check the filters, if any.")
    if as_json:
        records = [formats.as_record(message, zone) for message in messages]
        emit_json({"session": history.session.id, "messages": records, "problems": history.problems})
        return
    for message in messages:
        who = formats.speaker(message.role, message.name, message.undone)
        say(f"turn {message.turn}  {format_time(message.time, zone)}  {who}:")
        # Indented, so that no text can pose as another message.
        click.echo("  " + formats.plain_text(message.text.rstrip(), printable).replace("\n", "\n  "))


@click.command()
@session_argument
@click.option(
    "-o",
    "--output",
    "target",
    metavar="FILE",
    type=PATH,
    help="Write this UTF-8 file. Default: standard output.",
)
@click.option(
    "--format",
    "form",
    type=click.Choice(["markdown", "md", "jsonl", "json"], case_sensitive=False),
    help="Default: jsonl or json if FILE ends so, else markdown.",
)
@_filter_options
@click.option("--force", is_flag=True, help="Replace FILE if it exists, unless it is a log.")
@home_option
@json_option
def export(
    name: str,
    target: Path | None,
    form: str | None,
    zone: tzinfo | None,
    force: bool,
    home: str | None,
    as_json: bool,
    **filters: Any,
) -> None:
    """Write a session's whole history, backups included, as Markdown or JSONL.

    --json prints the history as one JSON document instead or, with -o, what was written.
    """
    target = None if target == Path("-") else target
    if as_json and form not in (None, "json") and target is None:
        raise UsageError("two-formats", "--json and --format both claim standard output", "Add -o FILE, or give one.")
    selection, history = _selection(filters, zone), open_history(name, home)
    written = Export(history, selection, zone)
    if target is None:
        written.write(sys.stdout.buffer, "json" if as_json else form)
    else:
        written.save(target, form, force=force)
    count = written.messages
    _warn_of(history)
    if not count:
        warn("no message was found; check the filters, if any")
    if target and as_json:
        emit_json({"session": history.session.id, "out": target, "messages": count, "problems": history.problems})
    elif target:
        say(f"Wrote {plural(count, 'message')} to {target}")


def _warn_of(history: History) -> None:
    for problem in history.problems:
        warn(problem)
