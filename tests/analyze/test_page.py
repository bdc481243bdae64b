"""The report: where it may be written, and how it behaves in Chromium."""

import os
import shutil
import stat
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from dshslim.cli.output import byte_size
from tests.analyze.browser import Page, browser, find_chromium
from tests.analyze.support import of_type, over_days, written
from tests.command import ask, run
from tests.rig import mixed_logs, odd, recording, rows

MARKUP = '</script><img src=x onerror="document.title=1"><!-- <script> $data ${style}'


@pytest.fixture(scope="module")
def page() -> Iterator[Page]:
    if not (program := find_chromium()):
        (pytest.fail if os.environ.get("CI") == "true" and sys.platform == "linux" else pytest.skip)("no chromium")
    with browser(program) as tab:
        yield tab


def show(page: Page, log: Path, folder: Path, **view: object) -> None:
    run("report", log, "-o", folder / "page.html", "--tz", "UTC")
    page.open(folder / "page.html", **view)


def assert_quiet(page: Page) -> None:
    assert page.reported("Runtime.exceptionThrown") + page.reported("Log.entryAdded") == []
    assert [sent["request"]["url"][-9:] for sent in page.reported("Network.requestWillBeSent")] == ["page.html"]
    assert not page.evaluate("/NaN|undefined|Infinity/.test(document.querySelector('main').innerHTML)")


def test_a_stop_with_nothing_to_gain_offers_no_command(page: Page, home: Path, tmp_path: Path) -> None:
    run(home, "slim", "never-compacted", "--yes")
    show(page, recording("never-compacted", home), tmp_path)
    is_offered = "getComputedStyle(document.getElementById('copy')).visibility == 'visible'"
    assert (page.text("#size"), page.evaluate(is_offered)) == ("-", False)
    assert page.text("#verdict").startswith("Nothing to gain")
    page.click("#keep", across=0.3)
    assert page.evaluate(is_offered)
    assert page.text("#command").startswith("dshslim slim never-compacted ")
    assert_quiet(page)


def test_the_slider_shows_what_rewrite_does(page: Page, tmp_path: Path) -> None:
    log, out = written(tmp_path, over_days(recording("chat-bot"), [20, 10, 60, 10])), tmp_path / "out.jsonl.zstd"
    show(page, log, tmp_path)

    def checked_keep() -> str:
        keep, *flags = page.text("#command").partition("slimmed.jsonl.zstd")[2].split()
        real = ask("rewrite", log, out, keep, *flags, "--dry-run")
        assert page.text("#keep-name") == f"KEEP {keep}"
        assert page.evaluate("keep.getAttribute('aria-valuetext')").startswith(f"KEEP {keep}:")
        assert page.text("#size") == byte_size(real["after"]["bytes"])
        assert page.text("#tokens").split()[0] == f"{real['after']['tokens']:,}"
        assert page.text("#turns") == str(real["after"]["turns"])
        leaving = f"{real['user_messages_leaving']} user message" if real["context_changes"] else "does not change"
        assert leaving in page.text("#verdict")
        return keep

    assert checked_keep() == "visible"
    page.press("Tab")
    page.press("Tab")
    page.press("Home")
    assert (checked_keep(), page.text("#from")) == ("0", "-")
    for _ in range(12):
        page.press("ArrowRight")
    assert (checked_keep(), page.text("#from")) == ("12", "2026-03-03 18:40")
    marks = page.evaluate("[...document.querySelectorAll('#day-rows td:last-child')].map((cell) => cell.textContent)")
    assert marks == ["summarised", "4 summarised, 6 digested", "58 digested, 2 kept", "kept"]
    page.press("End")
    assert (checked_keep(), page.text("#from")) == ("all", "2026-03-01 09:00")
    page.click("#keep", across=0.7)
    assert 12 < int(checked_keep()) < 76
    page.click("#advised")
    assert checked_keep() == "visible"
    page.click("#copy")
    assert page.evaluate("getSelection().toString()") == page.text("#command")
    assert_quiet(page)


def test_the_charts_hold_the_figures(page: Page, tmp_path: Path) -> None:
    log = mixed_logs()["mixed-1"]
    show(page, log, tmp_path)
    ends = of_type(rows(log), "compaction/end")
    failed = sum("error" in end["data"] for end in ends)
    marks = [page.evaluate(f"document.querySelectorAll('#context .{kind}').length") for kind in ("done", "failed")]
    assert marks == [len(ends) - failed, failed]
    for cause, size in ask("analyze", log)["causes"].items():
        assert cause.replace("_", " ") + byte_size(size) in page.text("#causes")
    heaviest = max(ask("turnstats", log)["turns"], key=lambda turn: turn["bytes"])
    assert page.text("#heaviest td") == str(heaviest["turn"])
    assert_quiet(page)


def test_markup_in_the_log_stays_text_and_nothing_can_be_loaded(page: Page, tmp_path: Path) -> None:
    lines = rows(recording("odd-content"))
    lines[0]["id"] = of_type(lines, "session/title")[-1]["data"]["title"] = MARKUP
    show(page, written(tmp_path, lines), tmp_path)
    assert page.text("h1") == MARKUP
    assert "[bold red]x[/] <script>alert(1)</script> \\u001b[2J" in page.text("#heaviest")
    assert page.evaluate("[document.images.length, document.scripts.length]") == [0, 2]
    assert_quiet(page)
    assert page.evaluate("fetch('data:,x').then(() => 'loaded', () => 'blocked')") == "blocked"


def test_damaged_and_empty_logs_have_a_page(page: Page, tmp_path: Path) -> None:
    show(page, odd("flipped-bit"), tmp_path)
    assert "cannot be decompressed" in page.evaluate("faults.innerText")
    assert page.text("#verdict").startswith("This cut would be refused")
    assert page.text("#command").startswith("dshslim check")
    assert_quiet(page)
    show(page, written(tmp_path, rows(recording("crashed"))[:1]), tmp_path)
    assert page.text("#turns") == "0"
    assert_quiet(page)


def test_the_page_follows_the_colour_scheme_and_fits_a_narrow_window(page: Page, tmp_path: Path) -> None:
    def brightness(colour: str) -> int:
        return int(page.evaluate(f"getComputedStyle(document.body).{colour}.match(/\\d+/g)[1]"))

    for scheme, sign in (("light", 1), ("dark", -1)):
        show(page, recording("crashed"), tmp_path, scheme=scheme, width=400)
        assert sign * (brightness("backgroundColor") - brightness("color")) > 180
        assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_the_page_is_private_and_replaces_only_an_earlier_report(tmp_path: Path) -> None:
    log, target = recording("crashed"), tmp_path / "page.html"
    target.write_text("my own page")
    assert "--force" in run("report", log, "-o", target, code=1).stderr
    assert target.read_text() == "my own page"
    run("report", log, "-o", target, "--force")
    first = target.read_bytes()
    assert ask("report", log, "-o", target)["bytes"] == len(first)
    assert (target.read_bytes(), os.listdir(tmp_path)) == (first, ["page.html"])
    assert sys.platform == "win32" or stat.S_IMODE(target.stat().st_mode) == 0o600


def test_the_page_never_takes_the_place_of_a_log_or_another_file_of_dsh(home: Path, tmp_path: Path) -> None:
    log = recording("crashed", home)
    before = {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}
    for target in (log, recording("retries", home), log.with_name("session.lock"), log.parent.with_name("a.jsonl")):
        assert ".html" in run("report", log, "-o", target, "--force", code=2).stderr
    assert {path: path.read_bytes() for path in home.rglob("*") if path.is_file()} == before
    renamed = shutil.copyfile(log, tmp_path / "log.html")
    run("report", renamed, "-o", renamed, "--force", code=1)
    assert renamed.read_bytes() == before[log]
    assert "does not exist" in run("report", log, "-o", tmp_path / "absent" / "page.html", code=1).stderr
