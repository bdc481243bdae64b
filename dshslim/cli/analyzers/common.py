"""What the analyzers share: their options, opening the log, and the words for a cut."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import tzinfo

import click

from dshslim.analyze.cuts import Cut, Cuts
from dshslim.cli import values
from dshslim.cli.cut_options import Command
from dshslim.cli.output import json_option, plural, say, show_reading, warn
from dshslim.cli.session_argument import home_option, read_session, session_argument, subject_of
from dshslim.cli.table import show_paragraph
from dshslim.cli.values import zone_option
from dshslim.home.locate import Session
from dshslim.rewrite.fates import Fates
from dshslim.rewrite.options import DEFAULT_KEEP
from dshslim.session.clock import format_time
from dshslim.session.index import Index
from dshslim.session.scan import open_log

_MOST_FAULTS = 3

keep_argument = values.keep_argument(DEFAULT_KEEP)


def analyzer(command: Command) -> Command:
    """The command takes `name`, `home`, `zone`, `show_all` and `as_json`."""
    all_option = click.option("--all", "show_all", is_flag=True, help="List everything, not just a screenful.")
    for decorate in (json_option, home_option, zone_option, all_option, session_argument):
        command = decorate(command)
    return command


@contextmanager
def opened(name: str, home: str | None) -> Iterator[tuple[Index, Session]]:
    session = read_session(name, home)
    with open_log(session.log, progress=show_reading) as index:
        for found in sorted(index.faults, key=lambda found: not found.is_error)[:_MOST_FAULTS]:
            warn(str(found))
        if len(index.faults) > _MOST_FAULTS:
            warn(f"{plural(len(index.faults) - _MOST_FAULTS, 'more fault')}; `dshslim check` lists them")
        yield index, session


@contextmanager
def cuts_of(name: str, home: str | None, zone: tzinfo | None) -> Iterator[Cuts]:
    with opened(name, home) as (index, session):
        yield Cuts(index, subject_of(session, index), zone)


def when(time: int | None, zone: tzinfo | None) -> str | None:
    return None if time is None else format_time(time, zone)


def bare(number: int | None) -> str | None:
    """A seq or turn number as it is typed, without separators."""
    return None if number is None else str(number)


def fates_in_words(fates: Fates) -> list[str]:
    """With counts only if the turns fare differently."""
    counts = {name.replace("_", " "): getattr(fates, name) for name in Fates.__struct_fields__}
    present = {word: count for word, count in counts.items() if count}
    return [f"{count:,} {word}" for word, count in present.items()] if len(present) > 1 else list(present) or [""]


def show_cut(cut: Cut, zone: tzinfo | None) -> None:
    """Where the cut falls, and why it would not be made."""
    if not cut.turns_dropped:
        place = f"drops no turn: the log has {plural(cut.turns_kept, 'turn')}"
    elif not cut.turns_kept:
        place = f"drops all {plural(cut.turns_dropped, 'turn')} and keeps only a checkpoint"
    else:
        place = f"drops {plural(cut.turns_dropped, 'turn')} and keeps {cut.turns_kept:,}"
    say(f"KEEP {cut.keep} {place}.")
    if cut.turns_dropped and cut.turns_kept:
        say(f"The cut falls before turn {cut.first_session_turn}, at seq {cut.seq}, {when(cut.kept_from, zone)}.")
    if cut.refused:
        show_paragraph(f"This cut would be refused: {cut.refused.message}. {cut.refused.hint}")
    if cut.no_gain:
        show_paragraph(cut.no_gain.message)
    for warning in cut.preview.warnings if cut.preview else ():
        warn(warning)
