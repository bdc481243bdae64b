"""The size of a request, against the requests that the real DSH sends."""

import json
import re
import shutil

import pytest

from dshslim.check.request import request_size
from dshslim.session.scan import open_log
from tests.builder import Log
from tests.rig import install, recording, rows, write_log


def size(value):
    return len(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode())


def send(dsh, source):
    """DSH's next request, and our figure for it as of its reply."""
    log = install(dsh.home, source)
    try:
        dsh.next_turn(rows(log)[0]["id"])
        with open_log(log) as index:
            return dsh.model.requests[-1], request_size(index, index.last_of("assistant/message"))
    finally:
        shutil.rmtree(log.parent)


@pytest.mark.parametrize("name", ["chat-bot", "never-compacted", "retries"])
def test_an_earlier_request_is_met_within_three_percent_and_the_next_within_ten(dsh, name):
    request, ours = send(dsh, recording(name))
    assert ours.total == pytest.approx(size(request), rel=0.03)
    with open_log(recording(name)) as index:
        upload = size(request["dsh_session_log"]) - request_size(index).upload  # the turn's own first events
        assert request_size(index).total == pytest.approx(size(request) - upload, rel=0.1)


def test_images_count_as_base64(dsh, tmp_path):
    asked = (row["data"]["content"] for row in rows(recording("odd-content")) if row["type"] == "user/message")
    images = [block for content in asked for block in content if block["type"] == "image"]
    log = Log(cwd=str(tmp_path)).chat(2, images)
    request, ours = send(dsh, log.write(tmp_path / "images.jsonl.zstd"))
    sent = re.findall(r'"type": "base64", "media_type": "[^"]+", "data": "([^"]+)"', json.dumps(request["messages"]))
    assert ours.image_count == len(sent) > 0
    assert ours.images == sum(map(len, sent))
    assert ours.total == pytest.approx(size(request), rel=0.03)


def test_a_limit_skips_the_unsent_upload_before_it_drops_a_turn(cut, dsh, tmp_path):
    header, *events = rows(recording("never-compacted"))
    for event in events:
        if event["type"] == "session-log-deepseek/delivery-accepted":
            event["data"]["throughSeq"] = 0
    source = write_log(tmp_path / "unsent.jsonl.zstd", [header, *events])
    heavy, ours = send(dsh, source)
    limit = size(heavy) - ours.upload // 2
    made = cut(source, max_request=limit)
    assert made.preview.request_bytes[0] > limit > size(light := send(dsh, made.out)[0])
    assert (made.preview.context_changes, light["messages"][:-1]) == (False, heavy["messages"][:-1])


def test_a_cut_meets_the_limit(cut, dsh):
    whole = send(dsh, recording("chat-bot"))[1].context
    made = cut(recording("chat-bot"), max_request=whole * 9 // 10)
    request = send(dsh, made.out)[0]
    del request["dsh_session_log"]  # only the new turn's own events
    assert made.preview.context_changes
    assert size(request) == pytest.approx(made.preview.request_bytes[1], rel=0.05)
    assert made.preview.request_bytes[1] <= whole * 9 // 10
