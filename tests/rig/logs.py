"""Read, write and place log files as plain JSON, with no validation."""

from __future__ import annotations

import io
import json
import re
import shutil
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import zstandard

Json = dict[str, Any]
LOG_NAME = "session.v4.jsonl.zstd"


def plaintext(log: Path) -> bytes:
    """A log's text. Of a torn last frame, only the complete lines."""
    raw = log.read_bytes()
    if raw.startswith(b"{"):
        return raw
    text = zstandard.ZstdDecompressor().stream_reader(io.BytesIO(raw), read_across_frames=True).read()
    return text[: text.rfind(b"\n") + 1]


def frames(raw: bytes) -> Iterator[bytes]:
    """Each frame's text. Raises ZstdError on a torn or damaged one."""
    view = memoryview(raw)
    decompressor = zstandard.ZstdDecompressor()
    while view:
        decoder, used, text = decompressor.decompressobj(), 0, []
        while not decoder.eof:
            # In chunks, or `unused_data` would copy the rest of the file for every frame.
            chunk = view[used : used + 65536]
            if not chunk:
                raise zstandard.ZstdError("the last frame is torn")
            text.append(decoder.decompress(chunk))
            used += len(chunk)
        view = view[used - len(decoder.unused_data) :]
        yield b"".join(text)


def rows(log: Path) -> list[Json]:
    """The header, then every event."""
    return [json.loads(line) for line in plaintext(log).split(b"\n") if line]


def encode(lines: Iterable[Json]) -> bytes:
    """Rows as DSH spells them: compact UTF-8, with lone surrogates escaped."""
    text = "".join(json.dumps(row, ensure_ascii=False, separators=(",", ":")) + "\n" for row in lines)
    return text.encode(errors="backslashreplace")


def write_log(path: Path, lines: Iterable[Json], per_frame: int = 8) -> Path:
    """Write a header and its events: in checksummed frames if the name ends in `.zstd`, else as text."""
    header, *events = lines
    batches = [[header], *(events[at : at + per_frame] for at in range(0, len(events), per_frame))]
    pack = zstandard.ZstdCompressor(write_checksum=True).compress if path.suffix == ".zstd" else bytes
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(pack(encode(batch)) for batch in batches))
    return path


def _escape(name: str) -> str:
    def units(match: re.Match[str]) -> str:
        utf16 = match[0].encode("utf-16-be", "surrogatepass")
        return "".join(f"~{unit:04X}" for (unit,) in struct.iter_unpack(">H", utf16))

    return re.sub(r"[^A-Za-z0-9._-]+", units, name)


def log_path(home: Path, header: Json) -> Path:
    """Where DSH looks for the session with this header."""
    project = "_no-cwd"
    if "cwd" in header:
        name = _escape(re.sub(r"[/\\:]+", "-", header["cwd"])).lstrip("-") or "root"
        project = f"--{name[:251]}--"
    id = header["id"]
    folder = "~002E" * len(id) if id in (".", "..") else _escape(id)
    return home / "sessions" / project / folder / LOG_NAME


def install(home: Path, log: Path, header: Json | None = None) -> Path:
    """Copy a compressed log to its place in `home`. Pass `header` for a log too damaged to give its own."""
    target = log_path(home, header or json.loads(plaintext(log).partition(b"\n")[0]))
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(log, target)
    return target


def install_attachments(home: Path, source: Path) -> None:
    """Copy the attachments of the home `source` that `home` lacks. DSH needs them to send a log's images."""
    for file in source.glob("attachments/**/*"):
        target = home / file.relative_to(source)
        if file.is_file() and not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, target)
