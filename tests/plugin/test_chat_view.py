"""`/slim` and the slim that nobody asked for, in DSH's own chat view."""

import pytest

from dshslim.plugin.install import install
from tests.plugin.holding import backups, said, until
from tests.plugin.trip import ID, LAST_WORDS, store_trip
from tests.rig import say
from tests.rig.web import chat_view, open_session, send

pytestmark = pytest.mark.dsh


def test_the_tab_says_what_to_do_and_the_chat_goes_on(tmp_path):
    home = tmp_path / "home"
    log = store_trip(home, tmp_path)
    install(home)
    with chat_view(home) as (page, model):
        open_session(page, ID, LAST_WORDS)
        send(page, "/slim 4")
        page.get_by_text("Session unavailable").wait_for()
        assert page.get_by_text("Reload this page").is_visible()
        page.reload(wait_until="commit")  # at once, as told
        page.get_by_text("keeping 4 of 6 turns").wait_for()

        page.get_by_text("Context compacted").click()
        page.get_by_text("moved the first 2 turns").wait_for()

        (home / "dshslim/config.toml").write_text('strategy = "aggressive"\nidle = "1s"\ncritical = "200k"\n')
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
    assert said(log)[-2:] == ["hello", "again"]
