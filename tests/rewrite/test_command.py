"""`dshslim rewrite` as a user meets it."""

import codecs
import json
import shutil
import stat
import sys
from datetime import UTC

import pytest

from dshslim.cli import values
from tests.builder import Log
from tests.command import run
from tests.rig import log_path, odd, plaintext, recording, rows

LOG = recording("stateful")


def test_it_reports_figures_dates_and_what_was_carried(tmp_path):
    log = Log()
    log.chat(2)
    log.time += 86_400_000
    log.chat(3)
    result = run("rewrite", log.write(tmp_path / "in.zstd"), tmp_path / "out.zstd", 2, "--tz", "Asia/Shanghai", "-v")
    assert ["turns", "5", "2"] in [line.split() for line in result.stdout.splitlines()]
    assert "2026-09-21: 2 turns, 2 user messages, 2 of them still in the context" in result.stdout
    assert "2026-09-22: 1 turn, 1 user message" in result.stdout
    assert "will no longer see 3 user messages" in result.stdout
    assert "Kept from the dropped turns: permissions, sandbox, approval policy" in result.stdout
    assert sys.platform == "win32" or stat.S_IMODE((tmp_path / "out.zstd").stat().st_mode) == 0o600


def test_a_dry_run_prints_the_same_and_writes_nothing(tmp_path):
    words = ["rewrite", recording("auto-compacted"), tmp_path / "out.jsonl.zstd", 3, "--externalize", "4k", "--json"]
    dry = json.loads(run(*words, "--dry-run").stdout)
    assert list(tmp_path.iterdir()) == []
    assert json.loads(run(*words).stdout) == dry | {"written": True}
    assert dry["after"]["bytes"] == (tmp_path / "out.jsonl.zstd").stat().st_size
    assert dry["after"]["events"] == len(rows(tmp_path / "out.jsonl.zstd")) - 1


def test_a_name_ending_in_jsonl_gives_plain_text(tmp_path):
    run("rewrite", LOG, tmp_path / "out.zstd", 2)
    run("rewrite", LOG, tmp_path / "out.jsonl", 2)
    assert (tmp_path / "out.jsonl").read_bytes() == plaintext(tmp_path / "out.zstd")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "cannot read"),
        (b"", "is empty"),
        (b"hello\n", "not a session log"),
        (b'{"a": 1}\n', "no session header"),
        (odd("version-3").read_bytes(), "migrate"),
        (odd("version-5").read_bytes(), "Upgrade dshslim"),
        (odd("flipped-bit").read_bytes(), "byte 15,370"),
    ],
    ids=range(7),
)
def test_bad_input_gets_one_message_and_no_output(content, cause, tmp_path):
    source = tmp_path / "in.jsonl.zstd"
    if content is not None:
        source.write_bytes(content)
    result = run("rewrite", source, tmp_path / "out", "--json", code=1)
    assert cause in result.stderr
    assert "Nothing was changed" in result.stderr
    assert json.loads(result.stdout)["error"]["changed"] is False
    assert [path.read_bytes() for path in tmp_path.iterdir()] == ([] if content is None else [content])


@pytest.mark.parametrize(
    "words",
    [
        ["many"],
        ["1.5"],
        ["--", "-3"],
        ["--max-size", "5XB"],
        ["--max-size", "1,5MB"],
        ["--max-tokens", "0"],
        ["--max-tokens", "140%"],
        ["--max-tokens", "0.4"],
        ["--since", "01/02/2026"],
        ["--since", "2026-02-30"],
        ["--since", "7"],
        ["--tz", "Mars/Base"],
        ["--tz", "../x"],
        ["--externalize", "10"],
    ],
)
def test_a_bad_value_is_a_usage_error(words, tmp_path):
    run("rewrite", LOG, tmp_path / "out", *words, code=2)
    assert list(tmp_path.iterdir()) == []


def test_values_as_people_type_them():
    assert [values.parse_size(text) for text in ("16k", "5MB", "5 mb", "1.5M", "1KiB", "２０００", "1,000")] == [
        16_000,
        5_000_000,
        5_000_000,
        1_500_000,
        1024,
        2000,
        1000,
    ]
    assert [values.parse_tokens(text) for text in ("50K", "5万", "40%", "４０％")] == [50_000, 50_000, 0.4, 0.4]
    assert [values.parse_keep(text) for text in (" 60", "６０", "Visible", "ALL")] == [60, 60, "visible", "all"]
    midnight = 1_772_323_200_000
    assert {
        values.parse_moment(text, UTC)
        for text in ("2026-03-01", "2026/3/1", "2026年3月1日", "2026-03-01 0:00", "2026-03-01T08:00+08:00")
    } == {midnight}
    zones = [values.parse_zone(text) for text in ("Asia/Shanghai", "+08:00", "UTC+8", "+0800")]
    assert {values.parse_moment("2026-03-01 08:00", zone) for zone in zones} == {midnight}


def test_a_summary_file_as_notepad_saves_it(tmp_path):
    def result_for(name, content):
        (tmp_path / name).write_bytes(content)
        return run("rewrite", LOG, tmp_path / f"{name}.jsonl", 1, "--summary-file", tmp_path / name, code=None)

    words = "我的摘要\nsecond line"
    result_for("clean", words.encode())
    result_for("notepad", codecs.BOM_UTF8 + words.replace("\n", "\r\n").encode() + b"\r\n")
    assert "摘要\\nsecond line".encode() in (tmp_path / "clean.jsonl").read_bytes()
    assert (tmp_path / "notepad.jsonl").read_bytes() == (tmp_path / "clean.jsonl").read_bytes()
    for name, content in (
        ("gbk", words.encode("gbk")),
        ("bare", "abc".encode("utf-16-le")),
    ):
        assert "not UTF-8" in result_for(name, content).stderr


def test_out_may_not_be_in_and_is_replaced_only_with_force(tmp_path):
    source, out = shutil.copyfile(LOG, tmp_path / "in.zstd"), tmp_path / "out.zstd"
    (tmp_path / "link.zstd").hardlink_to(source)
    for same in (source, tmp_path / "link.zstd"):
        assert "the input itself" in run("rewrite", source, same, "--force", code=1).stderr
    out.write_text("mine")
    assert "--force" in run("rewrite", source, out, code=1).stderr
    assert out.read_text() == "mine"
    run("rewrite", source, out, "--force")
    assert source.read_bytes() == LOG.read_bytes()


@pytest.mark.parametrize(
    "place",
    [
        "--tmp-dsh-demo--/small.jsonl.zstd",
        "--tmp-dsh-demo--/stateful/session.v4.jsonl",
        "--tmp-dsh-demo--/stateful/session.v5.jsonl.zstd",
        "--tmp-dsh-demo--/retries/session.v4.jsonl.zstd",
        "--tmp-dsh-demo--/stateful.bak/session.v4.jsonl.zstd",
        "backup/stateful/session.v4.jsonl.zstd",
        "--tmp-dsh-demo--/stateful/session.lock",
    ],
)
def test_a_place_that_would_disturb_dsh_is_refused(place, home):
    target = home / "sessions" / place
    target.parent.mkdir(parents=True, exist_ok=True)
    before = target.read_bytes() if target.exists() else None
    assert "would disturb DSH" in run("rewrite", LOG, target, "--force", code=1).stderr
    assert (target.read_bytes() if target.exists() else None) == before


def test_places_that_dsh_ignores_or_expects_are_allowed(home, tmp_path):
    own = log_path(tmp_path / "new", rows(LOG)[0])
    own.parent.mkdir(parents=True)
    for target in (
        own,
        home / "sessions/--tmp-dsh-demo--/stateful/small.jsonl.zstd",
        home / "sessions/small.jsonl.zstd",
    ):
        run("rewrite", LOG, target)


def test_derive_check_shows_dshs_messages_as_text(dsh):
    log = recording("odd-content")
    derived = json.loads(run("derive-check", log, "--json", "--all").stdout)
    assert [message["content"] for message in derived["messages"]] == [
        message["content"] for message in dsh.load(log)["messages"]
    ]
    shown = run("derive-check", log).stdout
    assert "[bold red]x[/] <script>" in shown
    assert "\x1b" not in shown
