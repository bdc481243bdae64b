"""All logs of a session as one run of messages: turn by turn, each message once, in its oldest form."""

import os
from collections.abc import Collection, Generator, Iterator
from contextlib import closing, suppress
from itertools import chain

from msgspec import Struct

from dshslim.errors import LogError, UsageError
from dshslim.history.events import MessageReader, TurnStart, turns_dropped
from dshslim.history.lineage import forebears
from dshslim.history.message import ROLES, Message
from dshslim.history.originals import Copies, Originals
from dshslim.history.sources import Report, Source, find_sources
from dshslim.home.backups import all_backups, find_backed_up, pass_over, shelf_of
from dshslim.home.external import MovedTexts, external_folder
from dshslim.home.locate import Session, list_logs
from dshslim.log.reader import LogFile
from dshslim.session.content import MOVED_MARK, moved_paths, restore_moved
from dshslim.session.emptied import is_emptied


class Selection(Struct, frozen=True):
    """Times are milliseconds since the epoch; both ends count."""

    since: int | None = None
    until: int | None = None
    roles: Collection[str] = ROLES
    turn: int | None = None

    def __post_init__(self) -> None:
        if self.since is not None and self.until is not None and self.since > self.until:
            raise UsageError("bad-range", "--since is later than --until", "Swap them.")

    def admits(self, message: Message) -> bool:
        return (
            message.role in self.roles
            and self.turn in (None, message.turn)
            and (self.since is None or message.time >= self.since)
            and (self.until is None or message.time <= self.until)
        )


EVERYTHING = Selection()


class History:
    """Reads without a lock and writes nothing. `problems` and `last_turn` are complete once the messages are read."""

    def __init__(self, session: Session, descendants: tuple[str, ...] = ()) -> None:
        self.session, self._lineage = session, (*descendants, session.id)
        self.problems: list[str] = []
        self.last_turn = 0
        self._sources = find_sources(session, self._report)
        self.header, self.newest_log = self._sources[-1].header, self._sources[-1].path

    def messages(self, selection: Selection = EVERYTHING) -> Iterator[Message]:
        seen: set[int] = set()
        moved, missing = MovedTexts(self.session), []
        with closing(Originals(self._copies_in_the_family)) as originals:
            for message in self._all_copies(selection.turn):
                # Not by seq, which cuts and rollbacks change, nor by text: the same words may be sent twice.
                if selection.admits(message) and (key := hash((message.id, message.role, message.time))) not in seen:
                    seen.add(key)
                    if message.role in ("tool", "reasoning") and is_emptied(message.text):
                        message.text = originals.text_of(message)
                    if MOVED_MARK in message.text:
                        message.text = restore_moved(message.text, moved.read)
                        # The agent's own searches may quote a stub.
                        missing += [(message.turn, path) for path in moved_paths(message.text) if not message.is_recall]
                    yield message
        if missing:
            self._report_missing_files(missing)
        if lost := originals.lost_turns:
            what = f"a slim emptied tool output or reasoning in {_span(lost[0], lost[-1])} (messages: {len(lost):,})"
            self._report(f"{what}, and no log that can be read has the originals; {self._where_to_look()}")

    def _report_missing_files(self, missing: list[tuple[int, str]]) -> None:
        turns, (_, example) = _span(missing[0][0], missing[-1][0]), missing[0]
        what = f"text that --externalize moved out of {turns} is missing or damaged (files: {len(missing):,})"
        place = f" into {external_folder(self.session)}" if self.session.home else ""
        self._report(f"{what}; if you have the files, such as {example}, put them back{place}")

    def _copies_in_the_family(self) -> list[Copies]:
        """A fork inherits the notes of a slim, and the backups of its parent hold the originals."""
        family = [History(self.session)]
        for member in family:
            known = {history.session.id for history in family}
            family += [history for history in member._forebears() if history.session.id not in known]
        return [history._all_copies(None) for history in family]

    def _all_copies(self, last: int | None) -> Copies:
        cursors = [_Cursor(source, self._report) for source in self._sources]
        # A displaced log may hold shortened copies of what the restored one holds whole.
        originals_first = sorted(cursors, key=lambda cursor: cursor.source.displaced)
        self.last_turn = 0
        yield from self._inherited(last)
        try:
            while turns := [cursor.next.turn for cursor in cursors if cursor.next]:
                turn = min(turns)
                here = [(cursor, cursor.next) for cursor in originals_first if cursor.next and cursor.next.turn == turn]
                self._reach(turn, is_held=any(cursor.is_open for cursor, _ in here))
                if last is not None and turn > last:
                    return
                # The newest log that was not cut after this turn knows whether the turn still stands.
                standing = next((c.next for c in reversed(cursors) if (c.source.dropped or 0) < turn), None)
                for cursor, start in here:
                    undone = cursor.is_open and cursor.source.precedes_rollback and start != standing
                    yield from cursor.take_turn(undone)
        finally:
            for cursor in cursors:
                cursor.close()

    def _inherited(self, last: int | None) -> Iterator[Message]:
        """A fork of a session that was cut starts without the dropped turns; the parent's backups hold them."""
        missing = min(source.dropped or 0 for source in self._sources)
        if not missing or (parent := next(self._forebears(), None)) is None:
            return  # `_reach` names the turns that are missing, and the parent
        wanted = missing if last is None else min(missing, last)
        for message in parent._all_copies(wanted):
            if message.time <= self.header.created_at:
                self.last_turn = message.turn
                yield message
        if self.last_turn == wanted:
            self.last_turn = missing
        for problem in parent.problems:
            self._report(f"in the parent session {parent.session.id}, {problem}")

    def _forebears(self) -> Iterator["History"]:
        """Those that the home still has, the surest first."""
        home = self.session.home
        for name in forebears(self._sources[0]):
            if home and name not in self._lineage:
                known = chain((stored.session for stored in list_logs(home)), all_backups(home, pass_over))
                if found := next((session for session in known if session.id == name), None):
                    with suppress(LogError):
                        yield History(found, self._lineage)

    def _reach(self, turn: int, *, is_held: bool) -> None:
        first, last = self.last_turn + 1, turn - is_held
        if first <= last:
            turns = f"turn {first} is" if first == last else f"turns {first} to {last} are"
            self._report(f"{turns} in no log that can be read; {self._where_to_look()}")
        self.last_turn = turn

    def _where_to_look(self) -> str:
        if self.session.home is None:
            return "this file is not a session's live log, so no backups were read"
        places = f"a backup in {shelf_of(self.session)} is missing, pruned or damaged"
        parent = next(forebears(self._sources[0]), None)
        return f"{places}, or they belong to the parent session {parent}" if parent else places

    def _report(self, problem: str) -> None:
        if problem not in self.problems:
            self.problems.append(problem)


def _span(first: int, last: int) -> str:
    return f"turn {first}" if first == last else f"turns {first} to {last}"


def open_history(name: str | os.PathLike[str], home: str | os.PathLike[str] | None = None) -> History:
    """`name` is what `find_session` takes, or the id of a session that DSH has deleted and that has backups."""
    return History(find_backed_up(name, home))


class _Cursor:
    """A place in one log. The file is opened only when the history gets to where the log was cut."""

    def __init__(self, source: Source, report: Report) -> None:
        self.source, self._report = source, report
        self.next: TurnStart | None = TurnStart(source.dropped or 0)
        self.is_open = False
        self._items = self._read()

    def take_turn(self, undone: bool) -> Iterator[Message]:
        self.is_open, self.next = True, None
        for item in self._items:
            if isinstance(item, TurnStart):
                self.next = item
                return
            item.undone = undone
            yield item

    def close(self) -> None:
        self._items.close()

    def _read(self) -> Generator[TurnStart | Message, None, None]:
        source = self.source
        try:
            with LogFile(source.path) as log:
                if turns_dropped(log) != (None if source.has_lost_start else source.dropped):
                    raise LogError("changed", "it was replaced while the history was being read; run this again")
                reader = MessageReader(log, source.dropped)
                yield from reader
                lost = reader.bad_rows + sum(flaw.code == "damaged-frame" for flaw in log.flaws)
        except LogError as error:
            self._report(f"{source.label} cannot be read to its end: {error}")
            return
        if lost:
            self._report(f"{source.label} is damaged, so messages may be missing: {source.path}")
