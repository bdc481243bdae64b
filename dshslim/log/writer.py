"""Write lines as a log that DSH reads: the header alone in the first frame, whole lines in each later one."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import zstandard

_FRAME_BYTES = 2 << 20
_LEVEL = 3


def wants_compression(path: Path) -> bool:
    return path.suffix.lower() != ".jsonl"


def write_log(write: Callable[[bytes], object], header_line: bytes, lines: Iterable[bytes], *, compress: bool) -> int:
    """Returns the number of bytes written. The same lines always give the same bytes."""
    compressor = zstandard.ZstdCompressor(level=_LEVEL, write_checksum=True)
    size = 0
    for text in _frames(header_line, lines):
        data = compressor.compress(text) if compress else text
        write(data)
        size += len(data)
    return size


def _frames(header_line: bytes, lines: Iterable[bytes]) -> Iterator[bytes]:
    yield header_line
    batch: list[bytes] = []
    size = 0
    for line in lines:
        batch.append(line)
        size += len(line)
        if size >= _FRAME_BYTES:
            yield b"".join(batch)
            batch, size = [], 0
    if batch:
        yield b"".join(batch)
