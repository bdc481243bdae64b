"""Payloads that DSH never writes but does resume, because it does not read the odd part or JavaScript coerces it."""

import math
import re
from collections.abc import Callable
from typing import Any

from dshslim.log import models
from dshslim.log.jsontext import Json, dumps
from dshslim.session.catalog import BY_NAME, Is


def as_dsh_coerces(event_type: str, data: Any) -> Any:
    """The payload with something harmless in place of each part that DSH lets pass. For the folds, never to write."""
    if isinstance(data, dict):
        return _VIEWS[event_type](data) if event_type in _VIEWS else data
    row = BY_NAME[event_type]
    is_record = row.payload in (models.InTurn, models.Workflow) and event_type != "turn/start"
    return {} if is_record or Is.UNCHECKED in row.traits or (Is.ONE_FIELD in row.traits and data is not None) else data


def as_number(value: Any) -> float:
    """What JavaScript's arithmetic makes of a JSON value."""
    if isinstance(value, int | float):
        return value if abs(value) < 2**63 else math.inf
    if value is None or value in ("", []):
        return 0
    return float(value) if isinstance(value, str) and re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", value) else math.nan


def _with_blocks(message: Any) -> Any:
    if not isinstance(message, dict) or not isinstance(message.get("content"), list):
        return message
    return message | {"content": [block if isinstance(block, dict | None) else {} for block in message["content"]]}


def _inner_message(data: Json) -> Json:
    return data | {"message": _with_blocks(data.get("message"))}


def _reply(data: Json) -> Json:
    usage = data.get("usage")
    counts = ("inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens")
    if not isinstance(usage, dict):
        return data
    sound = {key: usage[key] for key in counts if type(usage.get(key)) is int and usage[key] >= 0}
    return data | {"usage": {"inputTokens": 0, "outputTokens": 0, **sound, "isOdd": True}}


def _splice(data: Json) -> Json:
    inserted = data.get("inserted")
    return data | {"inserted": list(map(_queued, inserted))} if isinstance(inserted, list) else data


def _queued(message: Any) -> Any:
    """DSH looks at little more than the source of a message until it takes it from the queue."""
    if not isinstance(message, dict):
        return message
    name, content = message.get("id"), message.get("content")
    return message | {
        "id": name if isinstance(name, str) and name else f"({dumps(name).decode() if 'id' in message else 'no id'})",
        "role": str(message.get("role")),
        "content": [block for block in content if isinstance(block, dict)] if isinstance(content, list) else [],
    }


_VIEWS: dict[str, Callable[[Json], Any]] = {
    "user/message": _with_blocks,
    "developer/message": _inner_message,
    "tool/result": _inner_message,
    "assistant/message": _reply,
    "agent/inbox/spliced": _splice,
}
