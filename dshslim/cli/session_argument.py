"""SESSION and `--home`, as every command takes them."""

from pathlib import Path

import click

from dshslim import shell
from dshslim.analyze.subject import Subject
from dshslim.cli.output import warn
from dshslim.history.recall import recall_hint
from dshslim.home.database import missing_turns
from dshslim.home.locate import Session, find_session, list_logs, resolve_home
from dshslim.session.index import Index

session_argument = click.argument("name", metavar="SESSION")
home_option = click.option("--home", metavar="DIR", help="The DSH home. Default: DSH_HOME, else ~/.dsh.")
not_in_use_option = click.option(
    "--not-in-use", is_flag=True, help="Vouch that no DSH has it open where dshslim cannot look, such as in WSL."
)


def read_session(name: str, home: str | None) -> Session:
    """`.log` is the file to read. `.home` is None for a log outside any home; `.require_home()` refuses that."""
    session = find_session(name, home)
    warn_if_left_behind(session.log)
    return session


def warn_if_left_behind(log: Path) -> None:
    if problem := missing_turns(log):
        warn(problem)


def words_for(session: Session) -> tuple[str, ...]:
    """SESSION and any `--home`, to find it from anywhere: by id where that is plain and certain, else by path."""
    home, id = session.require_home(), session.id
    is_plain = shell.quote(id) == id and id[0].isalnum() and "/" not in id
    is_certain = is_plain and sum(stored.session.id == id for stored in list_logs(home)) == 1
    return (id if is_certain else str(session.log), *(() if home == resolve_home() else ("--home", str(home))))


def subject_of(session: Session, index: Index) -> Subject:
    in_home = (words_for(session), recall_hint(session)) if session.home else ()
    return Subject(session.log, index.log.compressed, *in_home)


def command_for(session: Session, command: str, *more: object) -> str:
    """A command line to suggest."""
    name, *where = words_for(session)
    return shell.join(["dshslim", command, name, *more, *where])
