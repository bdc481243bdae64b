"""Read a log's lines: all of them once, in order, and afterwards any of them by row."""

import bisect
import codecs
import io
import os
import stat
from collections.abc import Iterator
from itertools import repeat
from pathlib import Path
from typing import Self

import zstandard
from msgspec.structs import replace

from dshslim.errors import LogError
from dshslim.log.blocks import Block, Flaw, PlainBlocks, ZstdBlocks
from dshslim.log.header import is_compressed, missing_header, parse_header
from dshslim.log.jsontext import dumps, loads
from dshslim.log.limits import MAX_FAULTS, MAX_ROWS, over_limit

_AS_DSH_STARTS = b'{"type":"'
_ENVELOPE_FIRST = dict.fromkeys(("type", "seq", "time", "data"))
_CACHED_BLOCKS = 3


class LogFile:
    """An open log, compressed or plain, as it was when opened. Rows count the event lines from 0."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        try:
            if not stat.S_ISREG(self.path.stat().st_mode):
                raise LogError("not-a-log", f"{path} is not a file", "Name the session log itself.")
            self._file = self.path.open("rb", buffering=1 << 16)
        except OSError as error:
            raise LogError("unreadable", f"cannot read {path}: {error.strerror}", "Check the path.") from error
        try:
            self.size = os.fstat(self._file.fileno()).st_size
            self.compressed = is_compressed(self.path, self._file.read(64))
            self._source = (ZstdBlocks if self.compressed else PlainBlocks)(self._file, self.size)
            self.header_line = self._first_line()
            self.header = parse_header(self.path, self.header_line)
        except BaseException:
            self.close()
            raise
        self.flaws: list[Flaw] = []
        self.plain_bytes = self.rows = 0
        self._blocks: list[Block] = []
        self._first_rows: list[int] = []
        self._cache: dict[int, list[bytes]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._file.close()

    @property
    def frames(self) -> int:
        return self._source.frames

    def batches(self) -> Iterator[list[bytes]]:
        """Every event line with its line end. Damage is stepped over and listed in `flaws`."""
        self.flaws, self._blocks, self._first_rows, self._cache = [], [], [], {}
        self.plain_bytes = self.rows = all_lines = 0
        for piece in self._source:
            if isinstance(piece, Flaw):
                self._note(piece)
                continue
            block, text = piece
            self.plain_bytes += len(text)
            if not self._blocks and text.startswith(codecs.BOM_UTF8):
                self._note(Flaw("edited", "the file starts with a byte-order mark", 0))
            lines = io.BytesIO(text).readlines()
            all_lines += len(lines)
            if all_lines > MAX_ROWS:
                raise over_limit("too-many-rows", f"{self.path} has more than {MAX_ROWS:,} lines")
            if any(map(bytes.isspace, lines)) and not any(flaw.code == "blank-line" for flaw in self.flaws):
                self._note(Flaw("blank-line", "the file has blank lines", block.start))
            lines = _tidy(lines)
            if not lines:
                continue
            if not self._blocks:
                del lines[0]
            self._blocks.append(block)
            self._first_rows.append(self.rows)
            self.rows += len(lines)
            yield lines

    def line(self, row: int) -> bytes:
        """One line that `batches` has passed. Rows that lie close together are cheap."""
        number = bisect.bisect_right(self._first_rows, row) - 1
        return self._block_lines(number)[row - self._first_rows[number]]

    def offset(self, row: int) -> int:
        """Where in the file the block that holds the row starts."""
        return self._blocks[bisect.bisect_right(self._first_rows, row) - 1].start

    def _block_lines(self, number: int) -> list[bytes]:
        if number not in self._cache:
            if len(self._cache) >= _CACHED_BLOCKS:
                del self._cache[next(iter(self._cache))]
            try:
                lines = _tidy(io.BytesIO(self._source.text(self._blocks[number])).readlines())[number == 0 :]
            except zstandard.ZstdError:
                lines = []
            end = self._first_rows[number + 1] if number + 1 < len(self._blocks) else self.rows
            if len(lines) != end - self._first_rows[number]:
                raise LogError("changed", f"{self.path} was overwritten while it was being read", "Run it again.")
            self._cache[number] = lines
        return self._cache[number]

    def _first_line(self) -> bytes:
        for piece in self._source:
            if isinstance(piece, Flaw):
                if piece.code in ("damaged-frame", "torn-tail") and self.compressed:
                    raise missing_header(self.path, piece.message)
            elif line := piece[1].removeprefix(codecs.BOM_UTF8).lstrip().partition(b"\n")[0]:
                return _tidy([line + b"\n"])[0]
        self._file.seek(0)
        return self._file.read(64)  # no whole line: parse_header says what it is instead

    def _note(self, flaw: Flaw) -> None:
        self.flaws.append(replace(flaw, row=self.rows))
        if len(self.flaws) > MAX_FAULTS:
            raise over_limit("too-damaged", f"{self.path} has more than {MAX_FAULTS:,} damaged places")


def _tidy(lines: list[bytes]) -> list[bytes]:
    """Lines as DSH would have written them, whatever an editor did to them."""
    if all(map(bytes.startswith, lines, repeat(_AS_DSH_STARTS))) and all(map(bytes.endswith, lines, repeat(b"}\n"))):
        return lines
    stripped = (line.removeprefix(codecs.BOM_UTF8).strip() for line in lines if not line.isspace())
    return [(line if line.startswith(_AS_DSH_STARTS) else _compact(line)) + b"\n" for line in stripped if line]


def _compact(line: bytes) -> bytes:
    try:
        row = loads(line)
    except ValueError:
        return line
    if not isinstance(row, dict):
        return line
    return dumps({key: row[key] for key in _ENVELOPE_FIRST if key in row} | row)
