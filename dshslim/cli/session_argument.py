"""SESSION and `--home`, as every command takes them."""

import click

from dshslim.home.locate import Session, find_session

session_argument = click.argument("name", metavar="SESSION")
home_option = click.option("--home", metavar="DIR", help="The DSH home. Default: DSH_HOME, else ~/.dsh.")


def read_session(name: str, home: str | None) -> Session:
    """`.log` is the file to read. `.home` is None for a log outside any home; `.require_home()` refuses that."""
    return find_session(name, home)
