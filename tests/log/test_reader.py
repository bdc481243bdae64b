"""Reading and writing files: frames, lines, and the forms in which people save a log."""

import gzip
import io
import json
import zipfile
from collections.abc import Callable
from pathlib import Path

import pytest
import zstandard

from dshslim.check.verdict import check
from dshslim.errors import LogError
from dshslim.log import writer
from dshslim.log.reader import LogFile
from dshslim.session.scan import open_log
from tests.builder import Log
from tests.log.extreme_logs import HEADER, one_frame, pack, record
from tests.rig import frames, plaintext, recordings
from tests.rig.logs import encode


def sample() -> list[dict]:
    log = Log(settings=False).chat(2)
    log.events[3]["data"]["header"]["tools"][0]["description"] = "运行命令"
    log.user("你好，café \u2028 😀")
    return log.chat().rows


CLEAN = encode(sample())


def respelled(**style: object) -> bytes:
    return "".join(json.dumps(row, **style) + "\n" for row in sample()).encode()


def read(folder: Path, content: bytes, name: str = "log") -> tuple[list[bytes], list[tuple[str, int]]]:
    (folder / name).write_bytes(content)
    with LogFile(folder / name) as log:
        lines = [line for batch in log.batches() for line in batch]
        assert [log.line(row) for row in reversed(range(log.rows))] == lines[::-1]
        return lines, [(flaw.code, flaw.offset) for flaw in log.flaws]


@pytest.mark.parametrize("name", ["auto-compacted", "odd-content"])
def test_a_recording_is_read_byte_for_byte(name: str, tmp_path: Path) -> None:
    log = recordings()[name]
    expected = io.BytesIO(plaintext(log)).readlines()[1:]
    assert read(tmp_path, log.read_bytes()) == read(tmp_path, plaintext(log)) == (expected, [])


SAVED = {
    "byte-order mark": (b"\xef\xbb\xbf" + CLEAN, ["edited"]),
    "CRLF": (CLEAN.replace(b"\n", b"\r\n"), []),
    "blank lines": (b"\n" + CLEAN.replace(b"\n", b"\n \t\r\n"), ["blank-line"]),
    "no last line end": (CLEAN[:-1], ["torn-tail"]),
    "indented lines": (b"  " + CLEAN.replace(b"\n{", b" \n\t{"), []),
    "spaces and sorted keys": (respelled(sort_keys=True, ensure_ascii=False), []),
    "escapes": (respelled(separators=(",", ":")), []),
    "one frame": (pack(CLEAN), ["header-frame"]),
    "edited, then one frame": (pack(b"\xef\xbb\xbf" + CLEAN.replace(b"\n", b"\r\n")), ["header-frame", "edited"]),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_saved_log_reads_like_the_clean_one(form: str, tmp_path: Path) -> None:
    content, flaws = SAVED[form]
    lines, found = read(tmp_path, content, "renamed.jsonl.zstd.txt")
    assert [json.loads(line) for line in lines] == sample()[1:]
    assert [code for code, _ in found] == flaws
    (tmp_path / "clean").write_bytes(CLEAN)
    with open_log(tmp_path / "clean") as clean, open_log(tmp_path / "renamed.jsonl.zstd.txt") as saved:
        assert (saved.header, saved.surface, saved.size) == (clean.header, clean.surface, clean.size)


def zipped() -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("session.v4.jsonl", CLEAN)
    return buffer.getvalue()


NOT_LOGS: dict[str, tuple[Callable[[], bytes], str]] = {
    "empty": (bytes, "is empty"),
    "PowerShell redirect": (lambda: CLEAN.decode().encode("utf-16"), "UTF-16"),
    "UTF-16 without a mark": (lambda: CLEAN.decode().encode("utf-16-be"), "UTF-16"),
    "UTF-16, compressed": (lambda: pack(CLEAN.decode().encode("utf-16")), "UTF-16"),
    "zip": (zipped, "zip archive"),
    "gzip": (lambda: gzip.compress(CLEAN), "gzip"),
    "other JSON": (lambda: b'{"version":7,"record":{}}', "is JSON, but not a session log"),
    "one array": (lambda: json.dumps(sample()).encode(), "not a session log"),
    "pretty-printed": (lambda: respelled(indent=2), "indented"),
    "CR line ends": (lambda: CLEAN.replace(b"\n", b"\r"), "CR alone"),
    "prose": (lambda: b"Dear reader", "neither zstd nor JSON"),
    "header gone": (lambda: CLEAN.partition(b"\n")[2], "starts with the event at seq 0"),
    "header torn": (lambda: HEADER[:20], "no session header"),
    "version 3": (lambda: CLEAN.replace(b'"version":4', b'"version":3'), "format version 3"),
    "no id": (lambda: CLEAN.replace(b'"id":"built"', b'"id":""'), "bad header"),
}


@pytest.mark.parametrize("form", NOT_LOGS)
def test_another_kind_of_file_is_named(form: str, tmp_path: Path) -> None:
    make, cause = NOT_LOGS[form]
    with pytest.raises(LogError, match=cause):
        read(tmp_path, make())


def test_a_log_saved_as_gbk_fails_and_says_so(tmp_path: Path) -> None:
    (tmp_path / "log").write_bytes(CLEAN.decode().encode("gbk", "replace"))
    report = check(tmp_path / "log").codec
    assert not report.ok
    assert [(found.code, found.seq) for found in report.faults] == [("not-utf8", 3), ("not-utf8", 15)]


A, B, C = (pack(record(seq)) for seq in range(3))
AT_B = len(HEADER + A)
BLOCK = zstandard.frame_header_size(B)
FRAMING = {
    "torn": (B[:-6], [0], [("torn-tail", AT_B)]),
    "torn checksum": (B[:-2], [0, 1], [("torn-tail", AT_B)]),
    "torn magic": (B[:3], [0], [("torn-tail", AT_B)]),
    "torn, then zeros": (B[:BLOCK] + bytes(500), [0], [("torn-tail", AT_B)]),
    "zeros": (bytes(9) + B, [0, 1], [("stray-bytes", AT_B)]),
    "skippable": (b"\x50\x2a\x4d\x18\1\0\0\0x" + B, [0, 1], [("stray-bytes", AT_B)]),
    "bad checksum": (B[:-1] + bytes([B[-1] ^ 1]) + C, [0, 2], [("damaged-frame", AT_B)]),
    "bad magic": (b"x" + B[1:] + C, [0, 2], [("damaged-frame", AT_B)]),
    "long block": (B[: BLOCK + 2] + b"\1" + B[BLOCK + 3 :] + C, [0, 2], [("damaged-frame", AT_B)]),
    "line across frames": (pack(record(1)[:9]) + pack(b"") + pack(record(1)[9:]), [0, 1], []),
    "half a line": (pack(record(1)[:9]), [0], [("partial-line", AT_B + len(pack(record(1)[:9])))]),
}


@pytest.mark.parametrize("name", FRAMING)
def test_damage_to_frames_costs_only_its_own_rows(name: str, tmp_path: Path) -> None:
    tail, seqs, flaws = FRAMING[name]
    assert read(tmp_path, HEADER + A + tail) == (list(map(record, seqs)), flaws)


def test_rows_of_a_huge_frame_can_be_read_again(tmp_path: Path) -> None:
    lines = [record(seq, b'"%s"' % (b"x" * 700_000)) for seq in range(16)]
    assert read(tmp_path, one_frame(lines)) == (lines, [])


def test_what_is_appended_after_opening_is_not_seen(tmp_path: Path) -> None:
    (tmp_path / "log").write_bytes(HEADER + A)
    with LogFile(tmp_path / "log") as log, (tmp_path / "log").open("ab", buffering=0) as writing:
        writing.write(B[:9])
        assert ([line for batch in log.batches() for line in batch], log.flaws) == ([record(0)], [])


@pytest.mark.parametrize("pack_line", [bytes, pack])
def test_a_file_that_shrinks_meanwhile_is_an_error(pack_line: Callable[[bytes], bytes], tmp_path: Path) -> None:
    lines = [CLEAN.partition(b"\n")[0] + b"\n", *map(record, range(5000))]
    (tmp_path / "log").write_bytes(b"".join(map(pack_line, lines)))
    with LogFile(tmp_path / "log") as log:
        (tmp_path / "log").write_bytes(pack_line(lines[0]))
        with pytest.raises(LogError, match="while it was being read"):
            list(log.batches())


def test_the_writer_frames_whole_lines_behind_a_lone_header(tmp_path: Path) -> None:
    header, lines = CLEAN.partition(b"\n")[0] + b"\n", [record(seq, b'"%s"' % (b"x" * 900_000)) for seq in range(5)]
    packed, plain = io.BytesIO(), io.BytesIO()
    assert writer.write_log(packed.write, header, lines, compress=True) == packed.tell()
    assert writer.write_log(plain.write, header, lines, compress=False) == plain.tell()
    assert list(frames(packed.getvalue())) == [header, b"".join(lines[:3]), b"".join(lines[3:])]
    assert zstandard.get_frame_parameters(packed.getvalue()).has_checksum
    assert read(tmp_path, packed.getvalue()) == read(tmp_path, plain.getvalue()) == (lines, [])
