"""Write lines as a log that DSH reads: the header alone in the first frame, whole lines in each later one."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import zstandard

_FRAME_BYTES = 2 << 20
_LEVEL = 3


def wants_compression(path: Path) -> bool:
    return path.suffix.lower() != ".jsonl"


def write_log(write: Callable[[bytes], object], header_line: bytes, lines: Iterable[bytes], *, compress: bool) -> int:
    """Returns the number of bytes written. The same lines always give the same bytes."""
    size, texts = 0, _frames(header_line, lines)
    for data in _compressed(texts) if compress else texts:
        write(data)
        size += len(data)
    return size


def _compressed(texts: Iterator[bytes]) -> Iterator[bytes]:
    """A second core compresses each frame while the lines of the next are made."""
    compress = zstandard.ZstdCompressor(level=_LEVEL, write_checksum=True).compress
    with ThreadPoolExecutor(max_workers=1) as worker:
        pending = worker.submit(compress, next(texts))
        for text in texts:
            earlier, pending = pending, worker.submit(compress, text)
            yield earlier.result()
        yield pending.result()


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
