"""Whatever the bytes, reading gives a result or a typed error."""

import contextlib
import json
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dshslim.check.derive import derive_check
from dshslim.check.verdict import check
from dshslim.errors import LogError
from dshslim.log.frames import MAGIC
from dshslim.log.rows import parse_row
from dshslim.session.catalog import BY_NAME
from dshslim.session.scan import open_log
from tests.check.mutations import slots
from tests.check.rare_types import rare_types
from tests.log.extreme_logs import HEADER, pack, record
from tests.rig.logs import encode

_log = rare_types()
_log.compact()
TEXT = encode(_log.rows)
LINES = TEXT.splitlines(keepends=True)
PACKED = b"".join(map(pack, LINES))

many = settings(max_examples=settings.default.max_examples * 5)
words = st.sampled_from([*BY_NAME, "append", "chunk", "usage", "text", "tool-call", "image", "user", "\ud83d"])
keys = st.sampled_from(["type", "turn", "step", "kind", "content", "message", "text", "id", "source", "\ud83d"])
values = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 80) | st.integers() | st.floats(allow_nan=False) | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=5,
)
scraps = st.binary(max_size=12) | st.sampled_from([MAGIC, b"\x50\x2a\x4d\x18", bytes(70), b"\n", b"\xef\xbb\xbf"])


@pytest.fixture(scope="module")
def path(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tmp_path_factory.mktemp("fuzz") / "log"


def survives(path: Path, content: bytes) -> None:
    path.write_bytes(content)
    with contextlib.suppress(LogError):
        verdict = check(path)
        assert verdict.ok != any(found.is_error for found in verdict.codec.faults)
        msgspec.json.encode(verdict)
        with open_log(path) as index:
            msgspec.json.encode(derive_check(index))


@many
@given(st.lists(scraps | scraps.map(pack) | st.integers(0, 3).map(record).map(pack), max_size=8), st.booleans())
def test_any_run_of_frames_and_scraps(path: Path, parts: list[bytes], has_header: bool) -> None:
    survives(path, HEADER * has_header + b"".join(parts))


@many
@given(st.sampled_from([TEXT, PACKED]), st.lists(st.tuples(st.floats(0, 1), st.integers(0, 40), scraps), max_size=4))
def test_any_splices_of_a_file(path: Path, content: bytes, splices: list[tuple[float, int, bytes]]) -> None:
    for share, removed, inserted in splices:
        at = int(share * len(content))
        content = content[:at] + inserted + content[at + removed :]
    survives(path, content)


@many
@given(st.randoms(use_true_random=False), st.lists(values, min_size=1, max_size=6))
def test_any_values_in_any_fields(path: Path, random, replacements: list[object]) -> None:
    rows = [json.loads(line) for line in LINES]
    for value in replacements:
        parent, key, *_ = random.choice(list(slots(random.choice(rows[1:]))))
        parent[key] = json.loads(json.dumps(value))
    survives(path, HEADER + pack(encode(rows[1:])))


@many
@given(st.binary(max_size=40) | st.builds(lambda data: record(0, json.dumps(data).encode()), values))
def test_any_row_is_refused_or_kept_whole(line: bytes) -> None:
    try:
        row = parse_row(line)
    except ValueError:
        return
    assert json.loads(row.line()) == json.loads(line)
