"""The messages in one log. It decodes only what was said, which is cheaper than building the index."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from dshslim.errors import LogError
from dshslim.history.message import Message, Role
from dshslim.log.jsontext import loads, mask_lone_surrogates, well_formed
from dshslim.log.reader import LogFile
from dshslim.session.index import OPENING_RECORD, OPENING_VERSION
from dshslim.session.sources import PEOPLE, Voice, source_name, voice_of

_LINE_START = b'{"type":"'
_RECALL = re.compile(r"""\bdshslim(?:\.exe)?["']?\s+["']?(?:search|export)\b""")
_ID_WITH_SEQ = re.compile(r"((?:forked|interrupted)-tool-result-.*)-\d+")


class _View(Struct, rename="camel", gc=False):
    pass


class _Block(_View):
    type: Any = None
    text: Any = None
    id: Any = None
    name: Any = None
    arguments: Any = None


class _Source(_View):
    kind: Any = None
    form: Any = None


class _Body(_View):
    id: Any = None
    source: _Source | None = None
    content: list[_Block] = []
    tool_call_id: Any = None


class _Data(_Body):
    """The fields of every type that is read here."""

    turn: int | None = None
    message: _Body | None = None
    name: Any = None
    args: Any = None
    arguments: Any = None
    command_id: Any = None
    sub_call_id: Any = None
    compaction_id: Any = None
    provider: Any = None
    summary: list[_Block] = []


class _Event(_View):
    time: int
    data: _Data
    surface_op: Any = None


_decode = msgspec.json.Decoder(_Event).decode


class TurnStart(Struct, frozen=True):
    """`time` tells apart two turns that had the same number, before and after a rollback."""

    turn: int
    time: int | None = None


def turns_dropped(log: LogFile) -> int | None:
    """How many turns earlier cuts took from this log; None if it has no opening turn."""
    for lines in log.batches():
        for line in lines:
            if (kind := type_of(line)) == OPENING_RECORD.encode():
                return _read_opening(log, line)
            if kind in (b"step/start", b"turn/end"):
                return None
    return None


def _read_opening(log: LogFile, line: bytes) -> int:
    try:
        record = loads(line)
    except ValueError:
        record = None
    match record:
        case {"data": {"version": int(version), "turnsDropped": int(turns)}} if version <= OPENING_VERSION:
            return turns
    raise LogError("newer-cut", f"{log.path} was cut by a newer dshslim, or is damaged", "Upgrade dshslim.")


class MessageReader:
    """Yields a TurnStart ahead of each turn's messages. What stands between two turns goes with the earlier one."""

    def __init__(self, log: LogFile, dropped: int | None) -> None:
        self.bad_rows = 0
        self._log = log
        self._turn = dropped or 0
        self._shift = None if dropped is None else dropped - 1
        self._in_opening = False
        self._calls: dict[str, tuple[str, bool]] = {}
        self._readers = {
            b"turn/start": None,
            b"turn/end": None,
            b"user/message": self._user,
            b"assistant/message": self._assistant,
            b"tool/result": self._result,
            b"tool/ptc-dispatch": self._dispatch,
            b"command/run": self._command,
            b"compaction/summary": self._summary,
        }

    def __iter__(self) -> Iterator[TurnStart | Message]:
        for lines in self._log.batches():
            for line in lines:
                if (kind := type_of(line)) is None:
                    self.bad_rows += 1
                elif kind in self._readers and (event := self._event(line)):
                    yield from self._take(kind, event)

    def _event(self, line: bytes) -> _Event | None:
        try:
            try:
                return _decode(line)
            except msgspec.DecodeError:
                return _decode(mask_lone_surrogates(line))
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            self.bad_rows += 1
            return None

    def _take(self, kind: bytes, event: _Event) -> Iterator[TurnStart | Message]:
        # Every event that names its turn counts, since a turn/start may lie in a damaged frame.
        if (turn := event.data.turn) is not None:
            if turn == 1 and self._shift is not None:
                self._in_opening = kind != b"turn/end"
                return
            self._in_opening = False
            if (number := turn + (self._shift or 0)) > self._turn:
                self._turn = number
                yield TurnStart(number, event.time if kind == b"turn/start" else None)
        if not self._in_opening and (read := self._readers[kind]):
            yield from (message for message in read(event) if message.text)

    def _message(self, event: _Event, role: Role, id: object, text: str, name: str = "") -> Message:
        return Message(self._turn, event.time, role, str(id), text, name)

    def _user(self, event: _Event) -> Iterator[Message]:
        data = event.data
        source = source_name(str(data.source.kind), data.source.form) if data.source else "user"
        if source in PEOPLE:
            name = source if voice_of(source) is Voice.CHAT else ""
            yield self._message(event, "user", data.id, _text(data.content), name)
        elif source != "compact-checkpoint":  # its text comes with the compaction/summary
            yield self._message(event, "notice", data.id, _text(data.content), source)

    def _assistant(self, event: _Event) -> Iterator[Message]:
        if body := event.data.message:
            thoughts = [str(block.text) for block in body.content if block.type == "reasoning" and block.text]
            yield self._message(event, "reasoning", body.id, "\n".join(thoughts))
            yield self._message(event, "assistant", body.id, _text(body.content))
            for block in body.content:
                if block.type == "tool-call":
                    yield self._call(event, block.id, block.name, block.arguments)

    def _call(self, event: _Event, id: object, name: object, arguments: object) -> Message:
        call = self._message(event, "call", id, _arguments_text(arguments) or "(no arguments)", str(name))
        call.is_recall = _RECALL.search(call.text) is not None
        self._calls[call.id] = call.name, call.is_recall
        return call

    def _result(self, event: _Event) -> Iterator[Message]:
        # A replacement is a pruned copy, and always follows its original.
        if (body := event.data.message) and not isinstance(event.surface_op, dict):
            stable = _ID_WITH_SEQ.fullmatch(str(body.id))  # a cut renumbers these
            yield self._output(event, stable[1] if stable else body.id, body.tool_call_id, body.content)

    def _dispatch(self, event: _Event) -> Iterator[Message]:
        data = event.data
        yield self._call(event, data.sub_call_id, data.name, data.arguments)
        yield self._output(event, data.sub_call_id, data.sub_call_id, data.content)

    def _output(self, event: _Event, id: object, call_id: object, content: list[_Block]) -> Message:
        output = self._message(event, "tool", id, _text(content))
        output.name, output.is_recall = self._calls.pop(str(call_id), ("", False))
        return output

    def _command(self, event: _Event) -> Iterator[Message]:
        data = event.data
        yield self._message(event, "user", data.command_id, f"/{data.name} {str(data.args or '').strip()}".strip())

    def _summary(self, event: _Event) -> Iterator[Message]:
        if event.data.provider != "dshslim":
            yield self._message(event, "summary", event.data.compaction_id, _text(event.data.summary))


def type_of(line: bytes) -> bytes | None:
    start = len(_LINE_START)
    return line[start : line.find(b'"', start)] if line.startswith(_LINE_START) else None


def _text(blocks: list[_Block]) -> str:
    texts = [
        str(block.text or "") if block.type == "text" else f"[{block.type}]"
        for block in blocks
        if block.type not in ("reasoning", "tool-call")
    ]
    return "\n".join(texts)


def _arguments_text(arguments: object) -> str:
    """Arguments are JSON inside JSON; decoded, a path or Chinese text reads as it was meant."""
    try:
        fields = loads(arguments.encode()) if isinstance(arguments, str) else arguments
        return well_formed("\n".join(_fields(fields, "")))
    except (ValueError, RecursionError, LogError):
        return str(arguments)


def _fields(value: object, key: str) -> Iterator[str]:
    if isinstance(value, dict):
        for inner, item in value.items():
            yield from _fields(item, f"{key}.{inner}" if key else inner)
    elif isinstance(value, list):
        for item in value:
            yield from _fields(item, key)
    else:
        text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
        yield f"{key}: {text}" if key else text
