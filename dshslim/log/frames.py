"""Find zstd frames without decompressing them (RFC 8878, section 3.1)."""

from collections.abc import Iterator
from typing import BinaryIO

import zstandard

from dshslim.log.limits import MAX_FRAME_BYTES, frame_too_large

MAGIC = b"\x28\xb5\x2f\xfd"
PIECE_BYTES = 1 << 20
TORN = -1
INVALID = -2

_LONGEST_HEADER = 18
_RESERVED_BITS, _SINGLE_SEGMENT, _CHECKSUM = 0x18, 0x20, 0x04
_RLE_BLOCK, _RESERVED_BLOCK = 2, 6
_HEADER_BYTES = [
    5 + (not flags & _SINGLE_SEGMENT) + (0, 1, 2, 4)[flags & 3] + (bool(flags & _SINGLE_SEGMENT), 2, 4, 8)[flags >> 6]
    for flags in range(256)
]


class Frames:
    """The frames in the first `size` bytes of a file. What DSH appends meanwhile is not seen."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self._file = file
        self._size = size
        self._decompressor = zstandard.ZstdDecompressor()

    def end_of(self, start: int) -> int:
        """Where the frame at `start` ends, or TORN or INVALID."""
        file, size = self._file, self._size
        file.seek(start)
        head = file.read(_LONGEST_HEADER + 3)
        if size - start < 4 or head == MAGIC:
            return TORN
        if head[:4] != MAGIC or head[4] & _RESERVED_BITS:
            return INVALID
        at = _HEADER_BYTES[head[4]]
        block = int.from_bytes(head[at : at + 3], "little")
        at += start
        while at + 3 <= size:
            if block & 6 == _RESERVED_BLOCK or (not block and self.is_zero(at, min(at + 64, size))):
                return INVALID
            at += 4 if block & 6 == _RLE_BLOCK else 3 + (block >> 3)
            if block & 1:
                at += head[4] & _CHECKSUM
                return at if at <= size else TORN
            file.seek(at)
            block = int.from_bytes(file.read(3), "little")
        return TORN

    def run_from(self, start: int, at_least: int) -> tuple[int, int]:
        """The end and number of the whole frames that follow `start`, stopping once they span `at_least` bytes."""
        end, count = start, 0
        while end - start < at_least and end < self._size and (after := self.end_of(end)) >= 0:
            end, count = after, count + 1
        return end, count

    def skippable_end(self, start: int) -> int | None:
        head = self.read(start, start + 8)
        if len(head) < 8 or head[0] >> 4 != 5 or head[1:4] != b"\x2a\x4d\x18":
            return None
        end = start + 8 + int.from_bytes(head[4:], "little")
        return end if end <= self._size else None

    def next_after(self, start: int) -> int:
        """Where the next whole frame after a damaged one starts, or the end of the file."""
        for at in range(start + 1, self._size, PIECE_BYTES):
            window, found = self.read(at, at + PIECE_BYTES + 3), -1
            while (found := window.find(MAGIC, found + 1)) >= 0:
                if self.end_of(at + found) >= 0:
                    return at + found
        return self._size

    def is_zero(self, start: int, end: int) -> bool:
        return not any(self.read(at, min(at + PIECE_BYTES, end)).strip(b"\0") for at in range(start, end, PIECE_BYTES))

    def read(self, start: int, end: int) -> bytes:
        self._file.seek(start)
        return self._file.read(min(end, self._size) - start)

    def text(self, start: int, end: int, piece_bytes: int = PIECE_BYTES) -> Iterator[bytes]:
        """The decompressed bytes of a run, in pieces. Raises ZstdError at damage."""
        total = 0
        # A run may be read while a longer one is half done, and a decompressor holds one stream.
        decompressor, self._decompressor = self._decompressor, zstandard.ZstdDecompressor()
        reader = decompressor.stream_reader(_Slice(self, start, end), read_across_frames=True)  # type: ignore[arg-type]
        while piece := reader.read(piece_bytes):
            total += len(piece)
            if total > MAX_FRAME_BYTES:
                raise frame_too_large(start)
            yield piece
        self._decompressor = decompressor


class _Slice:
    def __init__(self, frames: Frames, start: int, end: int) -> None:
        self._frames, self._at, self._end = frames, start, end

    def read(self, size: int) -> bytes:
        data = self._frames.read(self._at, min(self._at + size, self._end))
        self._at += len(data)
        return data
