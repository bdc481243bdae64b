"""Lines to typed events. One decoder takes every sound row; the rest are looked at one by one."""

from typing import Any, Union

import msgspec
from msgspec import Struct

from dshslim.language import tr
from dshslim.log.jsontext import dumps, loads, mask_lone_surrogates
from dshslim.log.models import Event, SafeInteger, SurfaceEvent
from dshslim.session.catalog import BY_NAME, TABLE, EventType
from dshslim.session.odd_payloads import as_dsh_coerces


def _event_class(row: EventType) -> type[Any]:
    base = SurfaceEvent if row.role else Event
    return msgspec.defstruct(row.name, [("data", row.payload)], bases=(base,), tag=row.name)


EVENT_CLASSES = [_event_class(row) for row in TABLE]
decode_event = msgspec.json.Decoder(Union[tuple(EVENT_CLASSES)]).decode  # noqa: UP007


class OddEvent(Struct):
    """An event of an unknown type, or one whose payload or envelope has a `problem`."""

    type: str
    seq: SafeInteger
    time: Any = None
    data: Any = None
    surface_op: Any = msgspec.field(default=None, name="surfaceOp")
    source_event_seqs: Any = msgspec.field(default=msgspec.UNSET, name="sourceEventSeqs")
    ignorable: Any = None
    problem: tuple[str, str] | None = None  # a fault's code and message


class BadRow(Struct):
    code: str
    message: str
    is_json: bool = True


class _Envelope(Struct, forbid_unknown_fields=True, rename="camel"):
    type: str
    seq: SafeInteger
    time: SafeInteger
    data: Any
    surface_op: Any = None
    source_event_seqs: Any = None


def decode_carefully(line: bytes) -> tuple[Event[Any] | OddEvent | BadRow, bool]:
    """What a line holds, whatever is wrong with it, and whether it has a lone surrogate."""
    try:
        line.decode()  # the decoder does not look at the text that it skips
        return decode_event(line), False
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        masked = mask_lone_surrogates(line)
    try:
        return _inspect(loads(masked)), masked != line
    except UnicodeDecodeError:
        return BadRow("not-utf8", tr("a row is not UTF-8 text")), False
    except ValueError:
        return BadRow("bad-row", tr("a row is not JSON"), is_json=False), False


def _inspect(row: Any) -> Event[Any] | OddEvent | BadRow:
    try:
        odd = msgspec.convert({**row, "problem": None} if isinstance(row, dict) else row, OddEvent)
    except msgspec.ValidationError as error:
        return BadRow("bad-row", tr("a row is no event: {error}", error=error))
    if odd.ignorable is True:
        del row["ignorable"]
    try:
        msgspec.convert(row, _Envelope)
    except msgspec.ValidationError as error:
        odd.time = odd.time if type(odd.time) is int and abs(odd.time) < 2**53 else 0
        odd.problem = "bad-envelope", tr("{type} is not as DSH expects it: {error}", type=odd.type, error=error)
        return odd
    if odd.type in BY_NAME:
        row["data"] = as_dsh_coerces(odd.type, row["data"])
        try:
            event: Event[Any] = decode_event(dumps(row))
        except msgspec.DecodeError as error:
            odd.problem = "bad-payload", tr("{type} is not as DSH expects it: {error}", type=odd.type, error=error)
        else:
            return event
    return odd
