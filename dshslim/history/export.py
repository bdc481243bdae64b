"""A history as a stream of Markdown, JSON lines or one JSON document."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from datetime import tzinfo

from dshslim.history.timeline import History
from dshslim.language import tr, translatable
from dshslim.log.jsontext import Json, dumps
from dshslim.session.clock import format_time
from dshslim.session.messages import QUEUED, Message, Role

FORMAT, VERSION = "dshslim-history", 1

Escape = Callable[[str], str]

_ROLES: dict[Role, str] = {
    "user": translatable("user"),
    "assistant": translatable("assistant"),
    "summary": translatable("summary"),
    "notice": translatable("notice"),
    "call": translatable("call"),
    "tool": translatable("tool"),
    "reasoning": translatable("reasoning"),
}

# JSON lets these stand, but a terminal acts on them and some readers take them for line ends.
_ACTIVE_IN_JSON = re.compile("[\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def iso_time(milliseconds: int, zone: tzinfo | None) -> str:
    return re.sub(r"(?<=[+-]\d\d)(?=\d\d$)", ":", format_time(milliseconds, zone, "%Y-%m-%dT%H:%M:%S%z"))


def role_label(role: Role, name: str) -> str:
    """Only the owner is called the user."""
    return tr("chat member") if role == "user" and name not in ("", QUEUED) else tr(_ROLES[role])


def speaker(role: Role, name: str, undone: bool) -> str:
    return _marked(f"{role_label(role, name)} {name}".strip(), undone)


def _marked(heading: str, undone: bool) -> str:
    return tr("{heading} (undone)", heading=heading) if undone else heading


def as_record(message: Message, zone: tzinfo | None) -> Json:
    return {
        "turn": message.turn,
        "time": message.time,
        "date": iso_time(message.time, zone),
        "role": message.role,
        "name": message.name,
        "undone": message.undone,
        "id": message.id,
        "text": message.text,
    }


def json_lines(history: History, messages: Iterable[Message], zone: tzinfo | None) -> Iterator[str]:
    yield _json_line({"type": "header", **_heading(history)})
    for message in messages:
        yield _json_line({"type": "message", **as_record(message, zone)})
    for problem in history.problems_in_english():
        yield _json_line({"type": "problem", "text": problem})


def json_document(history: History, messages: Iterable[Message], zone: tzinfo | None) -> Iterator[str]:
    """ASCII only, like the JSON of every command."""
    yield json.dumps(_heading(history)).removesuffix("}") + ', "messages": ['
    for position, message in enumerate(messages):
        yield f"{',' if position else ''}\n{json.dumps(as_record(message, zone))}"
    yield f'\n], "problems": {json.dumps(history.problems_in_english())}}}\n'


def markdown(history: History, messages: Iterable[Message], zone: tzinfo | None, escape: Escape) -> Iterator[str]:
    """Every text stands in a code block, so that no link, image or HTML in it is live."""
    yield "# " + tr("Session {session}", session=_name(history.session.id)) + "\n"
    turn = None
    for message in messages:
        if message.turn != turn:
            turn = message.turn
            title = tr("Turn {turn}", turn=turn) if turn else tr("Before the first turn")
            yield f"\n## {title}\n"
        who = role_label(message.role, message.name).capitalize() + (f" {_name(message.name)}" if message.name else "")
        when = format_time(message.time, zone, "%Y-%m-%d %H:%M:%S %z")
        heading = _marked(tr("{who}, {when}", who=who, when=when), message.undone)
        yield f"\n### {heading}\n\n{_fenced(message.text, escape)}"
    if history.problems:
        title = tr("This history is incomplete")
        yield f"\n## {title}\n\n" + _fenced("\n".join(history.problems), escape)


def plain_text(text: str, escape: Escape) -> str:
    """`escape` is applied to all but line ends and tabs."""
    text = text.replace("\r\n", "\n")
    if text.replace("\n", "").replace("\t", "").isprintable():
        return text
    return re.sub(r"[^\n\t]+", lambda run: escape(run[0]), text)


def _fenced(text: str, escape: Escape) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("``+", text)), default=0))
    return f"{fence}text\n{plain_text(text, escape)}\n{fence}\n"


def _name(text: str) -> str:
    return "`" + re.sub(r"[^\w .:/@~-]", "?", text) + "`"


def _heading(history: History) -> Json:
    return {"format": FORMAT, "version": VERSION, "session": history.session.id}


def _json_line(record: Json) -> str:
    return _ACTIVE_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", dumps(record).decode()) + "\n"
