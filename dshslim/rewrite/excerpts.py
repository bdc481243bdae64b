"""What a digest could quote of a log: requests, notices, each turn's last answer, and notes on the work."""

from collections.abc import Iterator
from datetime import UTC
from functools import cache

from dshslim.log.jsontext import dig, loads, well_formed
from dshslim.rewrite.digest import ANSWER, CHAT, FILES, NOTICE, REQUEST, SKILLS, TODOS, Entry, quote
from dshslim.session.catalog import KIND
from dshslim.session.clock import format_time
from dshslim.session.content import readable_text
from dshslim.session.index import Index
from dshslim.session.sources import Voice, voice_of
from dshslim.session.taken_out import OWN_SOURCE, is_from_taken_out

_TAGS = {Voice.OWNER: REQUEST, Voice.CHAT: CHAT, Voice.NOTICE: NOTICE}


class Excerpts:
    """Remembers what it has read, since a search for the best cut asks for many digests."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._place, self._entry = cache(self._place_of), cache(self._entry_of)
        self._touched: dict[int, list[tuple[str, str]]] = {}

    def said(self, seqs: list[int]) -> list[Entry]:
        """What was said in these messages, in order."""
        last = dict(zip(map(self._place, seqs), seqs, strict=True))
        return [entry for entry in map(self._entry, sorted(last.values())) if entry is not None]

    def _place_of(self, seq: int) -> tuple[int, str] | None:
        """A seq and a tag. The answers of one turn share a place, so that only the last is quoted."""
        index = self._index
        if (source := index.sources.get(seq)) is not None:
            return (seq, tag) if source != OWN_SOURCE and (tag := _TAGS.get(voice_of(source))) else None
        if index.kinds[seq] == KIND["assistant/message"] and (turn := index.turn_at(seq)):
            return turn.start, ANSWER
        return None

    def _entry_of(self, seq: int) -> Entry | None:
        if (place := self._place(seq)) is None:
            return None
        tag, text = place[1], readable_text(self._index.message(seq)["content"], between="").strip()
        if text and tag == NOTICE:
            text = f"({self._index.sources[seq]}) {text}"
        return self._note(seq, tag, text) if text else None

    def _note(self, seq: int, tag: str, text: str) -> Entry:
        return Entry((seq, tag != ANSWER), format_time(self._index.times[seq], UTC), tag, quote(text))

    def notes(self, leaving: list[int], old: list[Entry], cut: int) -> list[Entry]:
        """Open todos, skills, then files; the newest of each first."""
        index = self._index
        seen: set[tuple[str, str]] = set()
        by_turn: dict[tuple[str, int], list[tuple[int, str]]] = {}
        for seq in reversed(leaving):
            for tag, name in self._names(seq):
                if (tag, name) not in seen and (turn := index.turn_at(seq)):
                    seen.add((tag, name))
                    by_turn.setdefault((tag, turn.start), []).append((seq, name))
        notes = [
            self._note(found[0][0], tag, ", ".join(name for _, name in reversed(found)))
            for (tag, _), found in by_turn.items()
        ]
        todos = index.last_of("todo/write")
        is_leaving = todos is not None and todos < cut and not is_from_taken_out(index, todos)
        if todos is not None and is_leaving and (still_open := _open_todos(index, todos)):
            notes.append(self._note(todos, TODOS, still_open))
        notes += [e for e in reversed(old) if e.tag in (FILES, SKILLS) or (e.tag == TODOS and todos is None)]
        return sorted(notes, key=lambda entry: (TODOS, SKILLS, FILES).index(entry.tag))

    def _names(self, seq: int) -> list[tuple[str, str]]:
        """The files and skills that a message touches."""
        index = self._index
        if seq not in self._touched:
            self._touched[seq] = []
            if index.sources.get(seq) == "skill-invocation":
                self._touched[seq] = [(SKILLS, str(index.message(seq)["source"].get("name", "(unnamed)")))]
            elif index.kinds[seq] == KIND["assistant/message"] and b'"tool-call"' in index.line(seq):
                self._touched[seq] = list(_touched_by(index.message(seq)["content"]))
        return self._touched[seq]


def _touched_by(content: list[dict[str, object]]) -> Iterator[tuple[str, str]]:
    for block in content:
        try:
            arguments = loads(well_formed(str(block["arguments"])).encode())
            is_skill = block["name"] == "skill"
            name = arguments["name" if is_skill else "path" if block["name"] == "str_replace_editor" else "file_path"]
        except (ValueError, LookupError, TypeError):
            continue
        yield SKILLS if is_skill else FILES, str(name)


def _open_todos(index: Index, seq: int) -> str:
    payload = index.payload(seq)
    todos = dig(payload, "todos")
    items = [todo for todo in todos if isinstance(todo, dict)] if isinstance(todos, list) else []
    return "; ".join(str(todo.get("content")) for todo in items if todo.get("status") != "completed")
