"""A log large enough for the second thread reads as it does without it."""

import random

import pytest
import zstandard

from dshslim.log import blocks
from dshslim.log.reader import LogFile
from tests.builder import Log
from tests.rig.logs import encode

pack = zstandard.ZstdCompressor(write_checksum=True, write_content_size=False).compress


def frames():
    log, rng = Log(), random.Random(0)
    for _ in range(900):
        log.add("feedback/record", text=rng.randbytes(4000).hex())
    return [pack(encode([row])) for row in (log.header, *log.events)]


def split_line(packed):
    line = zstandard.ZstdDecompressor().decompressobj().decompress(packed)
    return pack(line[:50]) + pack(line[50:])


CHANGES = {
    "none": lambda frame: frame,
    "flipped bit": lambda frame: frame[:99] + bytes([frame[99] ^ 1]) + frame[100:],
    "bad checksum": lambda frame: frame[:-1] + bytes([frame[-1] ^ 1]),
    "zeros": lambda frame: frame + bytes(100),
    "cut short": lambda frame: frame[:99],
    "line across frames": split_line,
    "huge frame": lambda frame: frame + pack(b'{"type":"%s"}\n' % (b"x" * 6_000_000)),
}


def read(path):
    with LogFile(path) as log:
        lines = [line for batch in log.batches() for line in batch]
        assert [log.line(row) for row in range(log.rows)] == lines
        return lines, log.flaws, log.frames


@pytest.mark.parametrize("change", CHANGES)
def test_same_lines_and_flaws(change, tmp_path, monkeypatch):
    parts = frames()
    for at in (4, 300, 301, 600):
        parts[at] = CHANGES[change](parts[at])
    (tmp_path / "log").write_bytes(b"".join(parts))
    assert (tmp_path / "log").stat().st_size > 3 * blocks._WORTH_A_THREAD
    ahead = read(tmp_path / "log")
    assert len(ahead[0]) >= 899
    monkeypatch.setattr(blocks, "_WORTH_A_THREAD", 1 << 40)
    assert read(tmp_path / "log") == ahead
