"""`search` and `export`: a session's whole history, backups included."""

import re
import sys
from datetime import tzinfo
from pathlib import Path
from typing import Any

import click
import msgspec

from dshslim.cli.options import together
from dshslim.cli.output import emit_json, json_option, say, warn
from dshslim.cli.search_output import print_hits, print_messages
from dshslim.cli.session_argument import home_option, session_argument
from dshslim.cli.values import PATH, moment_option, zone_option
from dshslim.errors import RefusedError, UsageError
from dshslim.history.export import Export, as_record, iso_time
from dshslim.history.search import DEFAULT_LIMIT, Line, make_query, surroundings
from dshslim.history.search import search as search_history
from dshslim.history.timeline import History, Selection, open_history
from dshslim.language import tr, trn
from dshslim.session.messages import ROLES


def _read_roles(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> list[str]:
    choice = click.Choice(ROLES, case_sensitive=False)
    return [choice.convert(role.strip(), option, context) for roles in given for role in re.split("[,\uff0c]", roles)]


def _read_turns(context: click.Context, option: click.Parameter, given: str | None) -> tuple[int, int] | None:
    if given is None:
        return None
    if not (match := re.fullmatch(r"\s*(\d{1,18})\s*(?:(?:[-~\u2013\uff0d\uff5e]|\.\.)\s*(\d{1,18})\s*)?", given)):
        raise click.BadParameter(tr("Give a turn such as 41, or a range such as 41-43."))
    first, last = sorted((int(match[1]), int(match[2] or match[1])))
    return first, last


_filter_options = together(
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


def _selection(given: dict[str, Any], zone: tzinfo | None, turns: tuple[int, int] | None = None) -> Selection:
    since = moment_option(given["since"], zone, "--since")
    until = moment_option(given["until"], zone, "--until", end_of_day=True)
    return Selection(since, until, given["roles"] or ROLES, *(turns or ()))


@click.command()
@session_argument
@click.argument("words", nargs=-1)
@click.option("--regex", is_flag=True, help="Take each of WORDS as a regular expression.")
@click.option("--exact", is_flag=True, help="Only messages that hold all WORDS as typed, in any case.")
@click.option(
    "--turn", "turns", metavar="N[-M]", callback=_read_turns, help="Print these turns; with WORDS, search only them."
)
@click.option(
    "-C", "--context", "around", metavar="N", type=click.IntRange(min=0), help="Also show N turns before and after."
)
@_filter_options
@click.option("--limit", type=click.IntRange(min=1), default=DEFAULT_LIMIT, show_default=True, help="Matches to show.")
@click.option("--all", "show_all", is_flag=True, help="Show every message that holds all WORDS.")
@click.option("--include-searches", is_flag=True, help="Also match the agent's own searches and their output.")
@home_option
@json_option
def search(
    name: str,
    words: tuple[str, ...],
    regex: bool,
    exact: bool,
    turns: tuple[int, int] | None,
    around: int | None,
    zone: tzinfo | None,
    limit: int,
    show_all: bool,
    include_searches: bool,
    home: str | None,
    as_json: bool,
    **filters: Any,
) -> None:
    """Search a session's whole history: its live log and all its backups.

    WORDS are key words or a whole question, in English or Chinese. Messages that hold all of them come first, and the
    best partial matches follow. Quote a phrase, and put `--` ahead of a word that starts with a dash.
    """
    if not words and turns:
        widened = max(0, turns[0] - (around or 0)), turns[1] + (around or 0)
        _print_turns(open_history(name, home), _selection(filters, zone, widened), turns[0], zone, as_json)
        return
    selection, query = _selection(filters, zone, turns), make_query(words, regex=regex, exact=exact, zone=zone)
    history = open_history(name, home)
    found = search_history(
        history, query, selection, limit=None if show_all else limit, include_searches=include_searches
    )
    context = [] if around is None else list(surroundings(history, found.hits, around))
    _warn_of(history)
    if as_json:
        hits, lines = [_dated(hit, zone) for hit in found.hits], [_dated(line, zone) for line in context]
        facts = {"total": found.total, "own_searches": found.own_searches, "problems": history.problems}
        emit_json({"session": history.session.id, "hits": hits, "context": lines, **facts})
    else:
        print_hits(found, context, around, zone)


def _dated(line: Line, zone: tzinfo | None) -> dict[str, Any]:
    return {**msgspec.structs.asdict(line), "date": iso_time(line.time, zone)}


def _print_turns(history: History, selection: Selection, first: int, zone: tzinfo | None, as_json: bool) -> None:
    messages = list(history.messages(selection))
    _warn_of(history)
    if not messages:
        if first > history.last_turn:
            what = tr("there is no turn {turn}", turn=first)
            raise RefusedError(
                "no-turn", what, tr("The history ends with turn {last_turn}.", last_turn=history.last_turn)
            )
        raise RefusedError(
            "no-turn", tr("no message of turn {turn} was found", turn=first), tr("Check the filters, if any.")
        )
    if as_json:
        records = [as_record(message, zone) for message in messages]
        emit_json({"session": history.session.id, "messages": records, "problems": history.problems})
    else:
        print_messages(messages, zone)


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
        raise UsageError(
            "two-formats",
            tr("--json and --format cannot both write to standard output"),
            tr("Add -o FILE, or give one."),
        )
    selection, history = _selection(filters, zone), open_history(name, home)
    written = Export(history, selection, zone)
    if target is None:
        written.write(sys.stdout.buffer, "json" if as_json else form)
    else:
        written.save(target, form, force=force)
    count = written.messages
    _warn_of(history)
    if not count:
        warn(tr("no message was found; check the filters, if any"))
    if target and as_json:
        emit_json({"session": history.session.id, "out": target, "messages": count, "problems": history.problems})
    elif target:
        say(trn("Wrote {count:,} message to {target}", "Wrote {count:,} messages to {target}", count, target=target))


def _warn_of(history: History) -> None:
    for problem in history.problems:
        warn(problem)
