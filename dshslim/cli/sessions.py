import click

from dshslim.cli.output import byte_size, emit_json, json_option, plural, say, warn
from dshslim.cli.session_argument import home_option
from dshslim.cli.table import clip, show_table
from dshslim.home.listing import Listed, list_sessions
from dshslim.home.locate import resolve_home
from dshslim.log.header import VERSION
from dshslim.session.clock import format_time
from dshslim.shell import printable

_HEADINGS = (">size", ">context", "last activity", "in use", "id", "title", "workspace", "parent")
_TITLE_CELLS, _WORKSPACE_CELLS = 30, 30


@click.command()
@home_option
@json_option
def ls(home: str | None, as_json: bool) -> None:
    """List the sessions, largest first. Title and context use come from DSH's cache; no log is read whole."""
    listing = list_sessions(resolve_home(home))
    for problem in listing.problems:
        warn(f"{problem.message}. {problem.hint}".strip())
    if as_json:
        emit_json(listing)
        return
    for id in listing.only_in_database:
        say(f"{id} is only in DSH's SQLite database, which dshslim cannot read.")
    if not listing.sessions:
        say(f"No readable JSONL session is in {listing.home}. --home or DSH_HOME names another home.")
        return
    show_table(_HEADINGS, [_row(listed) for listed in listing.sessions])
    total = byte_size(sum(listed.bytes for listed in listing.sessions))
    say(f"{plural(len(listing.sessions), 'session')}, {total}, in {listing.home}")
    if any(listed.in_database for listed in listing.sessions):
        say("[SQLite]: DSH has moved it into its database. Its log lacks the newer turns, and cannot be slimmed.")
    if any(listed.format < VERSION for listed in listing.sessions):
        say("[format N]: an earlier DSH wrote it. It can be searched and exported, but not slimmed or repaired.")


def _mark(listed: Listed) -> str:
    if listed.in_database:
        return " [SQLite]"
    return f" [format {listed.format}]" if listed.format < VERSION else ""


def _row(listed: Listed) -> tuple[str, ...]:
    tokens, window = listed.context_tokens, listed.window
    context = "?" if tokens is None else f"{tokens / 1000:,.0f}k" + (f" {tokens / window:4.0%}" if window else "")
    return (
        byte_size(listed.bytes),
        context,
        format_time(listed.last_activity),
        "yes" if listed.in_use else "no",
        listed.id + _mark(listed),
        clip(printable(listed.title or "-"), _TITLE_CELLS),
        clip(printable(listed.workspace or "-")[::-1], _WORKSPACE_CELLS)[::-1],  # a path's end tells more
        listed.parent or "-",
    )
