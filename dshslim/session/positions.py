"""Read and change the seqs that an event holds, as the table lists them."""

from collections.abc import Callable, Iterator
from typing import Any

from msgspec import UNSET

from dshslim.log.jsontext import Json
from dshslim.log.rows import Row, expand_seqs
from dshslim.session.catalog import BY_NAME
from dshslim.session.folds.tools import FORKED_RESULT
from dshslim.session.sources import CLEARING_SOURCE
from dshslim.session.unknown import Unknown

Lookup = Callable[[int], int | None]
_GONE = object()


def seqs_at(value: Any, path: tuple[str, ...]) -> Iterator[int]:
    if not path:
        if type(value) is int:
            yield value
    elif path[0] == "*" and isinstance(value, list):
        for item in value:
            yield from seqs_at(item, path[1:])
    elif isinstance(value, dict):
        yield from seqs_at(value.get(path[0]), path[1:])


def remap(row: Row, new_seq: Lookup, unknown: Unknown | None = None) -> None:
    """Move every reference in the row. One whose target is gone is left out; in an unknown type it is left alone."""
    if unknown is not None:
        _remap_unknown(row, new_seq, unknown)
        return
    if isinstance(row.source_event_seqs, list):
        moved = [new for old in expand_seqs(row.source_event_seqs, row.seq) if (new := new_seq(old)) is not None]
        row.source_event_seqs = moved or UNSET
    if isinstance(row.surface_op, dict):
        row.surface_op |= {end: new_seq(row.surface_op[end]) for end in ("startSeq", "endSeq")}
    if fields := BY_NAME[row.type].seq_fields:
        payload = row.payload()
        for field in fields:
            _move(payload, field.path, new_seq)
        if row.type == "session/title" and not payload["messageSeqs"]:
            pin_title(payload)
        row.set_payload(payload)
    elif row.type == "tool/result" and FORKED_RESULT.encode() in bytes(row.data):
        _remap_forked_id(row, new_seq)
    elif row.type == "user/message" and b'"through"' in bytes(row.data):
        payload = row.payload()
        if bound := moved_notice(payload.get("source"), row.seq, new_seq):
            row.set_payload(payload | {"source": payload["source"] | bound})


def span_fields(payload: Json, span: list[Any]) -> Json:
    """The fields with which a summary or prune names `span`. Keys that a newer DSH put in its range stay."""
    ends = payload["shadowedRange"] if isinstance(payload.get("shadowedRange"), dict) else {}
    return {"shadowedRange": ends | {"start": span[0], "end": span[-1]}, "shadowedSeqs": span}


def pin_title(payload: Json) -> None:
    """DSH lets only a title that the user set stand without citations."""
    if payload.get("source", {}).get("kind") != "user":
        payload["source"] = {"kind": "user"}
    payload["messageSeqs"] = []


def _move(value: Any, path: tuple[str, ...], new_seq: Lookup) -> Any:
    """A seq that is gone takes with it the list item, or else the field, that holds it."""
    if not path:
        new = new_seq(value) if type(value) is int else None
        return _GONE if new is None else new
    if path[0] == "*":
        return [moved for item in value if (moved := _move(item, path[1:], new_seq)) is not _GONE]
    if path[0] in value:
        value[path[0]] = _move(value[path[0]], path[1:], new_seq)
        if value[path[0]] is _GONE:
            del value[path[0]]
            return _GONE
    return value


def _remap_forked_id(row: Row, new_seq: Lookup) -> None:
    payload = row.payload()
    stem, _, seq = payload["message"]["id"].rpartition("-")
    error = payload.get("error")
    # DSH reads the suffix as a seq only for a call that never started.
    if stem.startswith(FORKED_RESULT) and isinstance(error, dict) and error.get("code") == "TOOL_NOT_STARTED":
        payload["message"]["id"] = f"{stem}-{new_seq(int(seq))}"
        row.set_payload(payload)


def moved_notice(source: Any, own_seq: int, new_seq: Lookup) -> Json:
    """The fields of a source that hold a seq, moved. `through` is a bound, so an earlier event may stand in."""
    match source:
        case {"kind": kind, "through": int(through)} if kind == CLEARING_SOURCE and through >= 0:
            moved = map(new_seq, range(min(through, own_seq), -1, -1))
            return {"through": next((new for new in moved if new is not None), 0)}
    return {}


def _remap_unknown(row: Row, new_seq: Lookup, unknown: Unknown) -> None:
    moves = [(s.path, new) for s in unknown.suspects if s.is_sure and (new := new_seq(s.value)) is not None]
    if moves:
        payload = row.payload()
        for path, new in moves:
            holder = payload
            for key in path[:-1]:
                holder = holder[key]
            holder[path[-1]] = new
        row.set_payload(payload)
