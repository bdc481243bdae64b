"""Events of a type that DSH 0.2.1rc2 does not know: what `LATER` says of them, or else what can be guessed."""

import re
from collections.abc import Callable
from typing import Any

from msgspec import UNSET, Struct

from dshslim.log.jsontext import dig
from dshslim.session.catalog import LATER_BY_NAME, Carry, WhenGone
from dshslim.session.decode import OddEvent

KeyPath = tuple[str | int, ...]

_DSH_SEQ_KEY = re.compile(r".+Seqs?")
_OTHER_SEQ_KEY = re.compile(r"(.+[_-])?seqs?", re.IGNORECASE)


class Suspect(Struct, frozen=True):
    """A number in the payload that seems to be a seq. It `is_sure` if its key is spelled as DSH spells them."""

    path: KeyPath
    value: int
    is_sure: bool
    when_gone: WhenGone | None = None  # None: nobody knows what a stale value does

    @property
    def name(self) -> str:
        return ".".join(map(str, self.path))


class Unknown(Struct, frozen=True):
    type: str
    required: bool
    turn: int | None
    suspects: tuple[Suspect, ...]
    carry: Carry = Carry.ALL

    def is_orphan(self, new_seq: Callable[[int], int | None]) -> bool:
        """Whether an event that it may not outlive is gone."""
        return any(s.when_gone is WhenGone.DROP and new_seq(s.value) is None for s in self.suspects)


def describe(event: OddEvent) -> Unknown:
    required = event.ignorable is not True
    if row := LATER_BY_NAME.get(event.type):
        seqs = ((field, dig(event.data, *field.path)) for field in row.seq_fields)
        listed = tuple(Suspect(field.path, seq, True, field.when_gone) for field, seq in seqs if type(seq) is int)
        return Unknown(event.type, required, None, listed, row.carry)
    turn = dig(event.data, "turn")
    suspects = _suspects(event.data, event.seq)
    if event.source_event_seqs is not UNSET or isinstance(event.surface_op, dict):
        suspects.append(Suspect(("sourceEventSeqs",), event.seq, is_sure=False))
    return Unknown(event.type, required, turn if type(turn) is int and turn > 0 else None, tuple(suspects))


def _suspects(payload: Any, own_seq: int) -> list[Suspect]:
    found = []
    pending: list[tuple[KeyPath, str, Any]] = [((), "", payload)]
    while pending:
        path, key, value = pending.pop()
        if isinstance(value, dict):
            # capturedThroughSeq belongs to another session.
            pending += [((*path, name), name, item) for name, item in value.items() if name != "capturedThroughSeq"]
        elif isinstance(value, list):
            pending += [((*path, position), key, item) for position, item in enumerate(value)]
        elif type(value) is int and value >= 0:
            if _DSH_SEQ_KEY.fullmatch(key):
                found.append(Suspect(path, value, is_sure=True))
            elif value < own_seq and _OTHER_SEQ_KEY.fullmatch(key):
                found.append(Suspect(path, value, is_sure=False))
    return found
