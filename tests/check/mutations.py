"""Seeded damage to sound logs: to their events, their header, their text and their frames."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from random import Random
from typing import Any, NamedTuple

import zstandard

from tests.check.rare_types import rare_types
from tests.rig import Json, mixed_logs, odd, recordings, rows
from tests.rig.logs import encode

_ODD_VALUES = (None, None, True, False, 0, -1, 1.5, "", "text", [], {})
_WORDS = ("plugin", "user", "developer", "tool-result", "tool-addition", "image", "goal", "append", "chunk", "usage")
_KEYS = ("extra", "ignorable", "surfaceOp", "sourceEventSeqs", "error", "headerSeq", "system", "inherited", "isError")
_SEQ_KEYS = ("startSeq", "endSeq", "headerSeq", "sourceEventSeq", "throughSeq", "messageSeqs", "sourceEventSeqs")
_SEQ_KEYS += ("shadowedSeqs", "shadowedRange", "targets")
_pack = zstandard.ZstdCompressor(write_checksum=True).compress


class Case(NamedTuple):
    what: str
    content: bytes
    compressed: bool
    header: Json  # says where DSH looks for the file


def make_case(seed: str) -> Case:
    random = Random(seed)
    name, seq = random.choice(random.choice(_places()))
    header, *events = _originals()[name]
    # Most logs end soon after the damage, which is quick and also tries an open last turn.
    end = len(events) if random.random() < 0.15 else seq + random.choice((1, 2, 5, 20, 60))
    events = events[:end]
    header = header | {"isSeeded": any(e["data"] == {"inherited": True} for e in events)}
    stored, compressed = dict(header), random.random() < 0.8
    what = f"{name}, {len(events)} events, {'zstd' if compressed else 'plain'}, {events[seq]['type']} at {seq}"
    level = random.choices(("field", "event", "header", "text", "frame"), (52, 24, 4, 10, 10))[0]
    if level == "field":
        events[seq] = json.loads(json.dumps(events[seq]))
        what += ": " + _edit_field(random, events[seq])
    elif level == "event":
        what += ": " + _move_event(random, events, seq)
    elif level == "header":
        what += ": header " + _edit_field(random, stored)
    lines = encode([stored, *events]).splitlines(keepends=True)
    if level == "text" or (level == "frame" and not compressed):
        what += ": " + _edit_text(random, lines, seq + 1 if random.random() < 0.9 else 0)
    header = _home_of(lines[0]) or header
    if not compressed:
        return Case(what, b"".join(lines), False, header)
    size = random.choice((1, 4, 16))
    frames = [_pack(lines[0]), *(_pack(b"".join(lines[at : at + size])) for at in range(1, len(lines), size))]
    if level == "frame":
        what += ": " + _edit_frames(random, frames, random.choice((seq // size + 1, -1, random.randrange(len(frames)))))
    return Case(what, b"".join(frames), True, header)


def _home_of(line: bytes) -> Json | None:
    """A log whose id or cwd was changed is stored where they now point, since `check` judges the file alone."""
    try:
        header = json.loads(line.decode(errors="replace"))
        return header if header["id"] and {type(header["id"]), type(header.get("cwd", ""))} == {str} else None
    except (ValueError, LookupError, TypeError):
        return None


@cache
def _originals() -> dict[str, list[Json]]:
    files = recordings() | mixed_logs() | {name: odd(name) for name in ("seq-ranges", "rare-state", "plugin-records")}
    return {name: _shortened(rows(log)) for name, log in files.items()} | {"rare-types": rare_types().rows}


def _shortened(value: Any, key: str = "") -> Any:
    """No rule looks at the middle of a long text or into a tool's parameters."""
    if isinstance(value, dict):
        return {} if key == "parameters" else {name: _shortened(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_shortened(item) for item in (value[:4] if key in ("texts", "args", "dt") else value)]
    return value[:30] + value[-30:] if isinstance(value, str) and len(value) > 120 else value


@cache
def _places() -> list[list[tuple[str, int]]]:
    """The events of all logs in groups of a kind, so that a rare kind is damaged as often as a common one."""
    groups = defaultdict(list)
    for name, (_, *events) in _originals().items():
        for event in events:
            data = event["data"]
            source = data.get("message", data).get("source")
            shape = source.get("kind") if isinstance(source, dict) else None, "error" in data, data.get("operation")
            groups[event["type"], event.get("surfaceOp") == "append", *shape].append((name, event["seq"]))
    heavy = [group for key, group in groups.items() if key[0] in ("assistant/message", "agent/inbox/spliced")]
    return [*groups.values(), *heavy * 4]


def slots(value: Any, path: str = "", depth: int = 0) -> Iterator[tuple[Any, Any, str, int]]:
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key, f"{path}.{key}", depth
        yield from slots(value[key], f"{path}.{key}", depth + 1)


def _edit_field(random: Random, row: Json) -> str:
    places = list(slots(row))
    weights = [0.3 if depth == 0 and key != "data" else 1 / (1 + len(parent) / 8) for parent, key, _, depth in places]
    parent, key, path, _ = random.choices(places, weights)[0]
    old, how = parent[key], random.choices(("delete", "retype", "edit", "add"), (3, 4, 3, 1))[0]
    if how == "delete":
        del parent[key]
        return f"delete {path}"
    if how == "add" and isinstance(parent, dict):
        key = random.choice(_KEYS)
        parent[key] = random.choice((*_ODD_VALUES, True, "append", [0]))
        return f"beside {path} add {key} = {json.dumps(parent[key])}"
    if how == "retype" or old is None:
        parent[key] = random.choice(_ODD_VALUES)
    elif isinstance(old, bool):
        parent[key] = not old
    elif isinstance(old, int | float):
        parent[key] = old + random.choice((-1, 1, 1, 7, 10**6))
    elif isinstance(old, str):
        known = [group[0] for group in _places()] if path == ".type" else []
        words = [_originals()[name][seq + 1]["type"] for name, seq in known] or _WORDS
        parent[key] = random.choice((old + "x", old + "\ud83d", random.choice(words), random.choice(words)))
    elif isinstance(old, list):
        parent[key] = random.choice((old[::-1], old + old[:1], old[1:], [*old, None]))
    else:
        parent[key] = [old]
    return f"set {path} = {json.dumps(parent[key])[:60]}"


def _move_event(random: Random, events: list[Json], seq: int) -> str:
    how = random.choice(("delete", "duplicate", "swap", "move", "delete a run"))
    other = max(0, min(len(events) - 1, seq + random.choice((-9, -3, -2, -1, 1, 2, 3, 9))))
    if how == "duplicate":
        events.insert(random.choice((seq, other)), events[seq])
    elif how == "swap":
        events[seq], events[other] = events[other], events[seq]
    elif how == "move":
        events.insert(other, events.pop(seq))
    else:
        del events[seq : seq + (1 if how == "delete" else random.randint(2, 12))]
    numbering = random.choices(("as it is", "renumbered", "renumbered with references"), (2, 1, 7))[0]
    new_seq = {event["seq"]: at for at, event in reversed(list(enumerate(events)))}
    follow = (lambda old: new_seq.get(old, old)) if "references" in numbering else (lambda old: old)
    if numbering != "as it is":
        events[:] = [_remapped(event, follow) | {"seq": at} for at, event in enumerate(events)]
    return f"{how} ({other}), {numbering}"


def _remapped(value: Any, follow: Callable[[int], int], holds_seqs: bool = False) -> Any:
    if isinstance(value, dict):
        return {
            key: _remapped(item, follow, key in _SEQ_KEYS or (holds_seqs and key != "imageIndexes"))
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_remapped(item, follow, holds_seqs) for item in value]
    return follow(value) if holds_seqs and type(value) is int else value


def _edit_text(random: Random, lines: list[bytes], row: int) -> str:
    line = lines[row]
    at = random.randrange(len(line))
    edits = {
        "flip a bit": line[:at] + bytes([line[at] ^ 1 << random.randrange(8)]) + line[at + 1 :],
        "drop a byte": line[:at] + line[at + 1 :],
        "cut the line": line[:at] + b"\n",
        "cut the file": line[:at],
        "drop the line end": line[:-1],
        "blank line before": b"\n" + line,
        "blank line after": line + b"\r\n",
        "garbage after": line + random.choice((b"\0" * 40, b"null\n", b"{}\n", b"[1]\n", b"oops\n")),
        "byte-order mark": b"\xef\xbb\xbf" + line,
        "CRLF and spaces": b" " + line[:-1] + b" \r\n",
    }
    how = random.choice([*edits, "flip a bit", "flip a bit"])
    lines[row] = edits[how]
    if how == "cut the file":
        del lines[row + 1 :]
    return f"{how} in line {row} at {at}"


def _edit_frames(random: Random, frames: list[bytes], number: int) -> str:
    number %= len(frames)
    frame = frames[number]
    plain = zstandard.decompress(frame)
    at, head, split = random.randrange(len(frame)), zstandard.frame_header_size(frame), random.randrange(len(plain))

    def flipped(at: int) -> bytes:
        return frame[:at] + bytes([frame[at] ^ 1 << random.randrange(8)]) + frame[at + 1 :]

    edits = {
        "flip a bit": flipped(at),
        "flip a frame header bit": flipped(random.randrange(head)),
        "flip a block length bit": flipped(head + random.randrange(3)),
        "drop bytes": frame[:at] + frame[at + random.choice((1, 30)) :],
        "drop the frame": b"",
        "repeat the frame": frame * 2,
        "cut the file": frame[:at],
        "cut the file, zeros after": frame[: random.choice((at, head))] + bytes(200),
        "cut the file, a torn frame after half a line": _pack(plain[:split]) + _pack(plain[split:])[:-2],
        "cut the file, a torn frame with a bad row": _pack(plain[:split] + b"\n" + plain[split:])[:-2],
        "split a line": _pack(plain[:split]) + _pack(plain[split:]),
        "no checksum": zstandard.compress(plain),
        "empty frame after": frame + _pack(b""),
        "skippable frame after": frame + b"\x50\x2a\x4d\x18\x02\0\0\0ab",
        "stray bytes after": frame + random.choice((bytes, random.randbytes))(random.choice((1, 3, 4, 100))),
    }
    how = random.choice(list(edits))
    frames[number] = edits[how]
    if how.startswith("cut the file"):
        del frames[number + 1 :]
    return f"{how} in frame {number} at {at}"
