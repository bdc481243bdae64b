"""`/slim` and the slim that nobody asked for, in DSH's own chat view."""

import random

import pytest

from dshslim.plugin.install import install
from tests.plugin.holding import Python, backups, said, until
from tests.plugin.support import use_python
from tests.plugin.trip import ID, LAST_WORDS, store_trip
from tests.rig import say
from tests.rig.web import chat_view, open_session, send

pytestmark = pytest.mark.dsh


def test_the_tab_says_what_to_do_and_the_chat_goes_on(tmp_path):
    home, python = tmp_path / "home", Python(tmp_path)
    log = store_trip(home, tmp_path)
    install(home)
    use_python(home, python.path)
    with chat_view(home) as (page, model):
        open_session(page, ID, LAST_WORDS)
        python.hold.touch()
        send(page, "/slim 1")
        python.await_gap()
        page.get_by_text("Reload this page").wait_for()
        page.reload(wait_until="commit")  # at once, as told: the old log must not reach the page
        page.wait_for_timeout(2000)
        python.hold.unlink()
        page.get_by_text("keeping 1 of 6 turns").wait_for()

        page.get_by_text("Context compacted").click()
        page.get_by_text("moved the first 5 turns").wait_for()

        (home / "dshslim/config.toml").write_text('strategy = "gentle"\nidle = "1s"\ncritical = "20k"\n')
        model.script.append([say(random.Random(1).randbytes(9000).hex())])
        send(page, "hello")
        page.get_by_text("Reload this page").nth(1).wait_for()
        until(lambda: len(backups(home, ID)) == 2)
        (home / "dshslim/config.toml").unlink()
        page.reload(wait_until="commit")
        page.get_by_text("Backup 2").wait_for()
        model.script.append([say("Still here.")])
        send(page, "again")
        page.get_by_text("Still here.").last.wait_for()
        assert "To undo" not in str(model.requests[-1])
    assert said(log)[1:] == ["hello", "again"]
