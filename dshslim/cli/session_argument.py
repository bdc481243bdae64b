"""SESSION and `--home`, as every command takes them."""

import click

from dshslim import shell
from dshslim.home.locate import Session, find_session, resolve_home

session_argument = click.argument("name", metavar="SESSION")
home_option = click.option("--home", metavar="DIR", help="The DSH home. Default: DSH_HOME, else ~/.dsh.")


def read_session(name: str, home: str | None) -> Session:
    """`.log` is the file to read. `.home` is None for a log outside any home; `.require_home()` refuses that."""
    return find_session(name, home)


def command_for(session: Session, command: str, *more: object) -> str:
    """A command line to suggest, which finds the same session from anywhere."""
    name = session.log.parent.name
    where = [] if session.home == resolve_home() else ["--home", session.home]
    return shell.join(["dshslim", command, *([session.log] if name.startswith("-") else [name]), *more, *where])
