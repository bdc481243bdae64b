"""Sessions grow in the real DSH, get slimmed, resume and grow again."""

import json
import random

import pytest

from tests.command import ask, run
from tests.home.support import log_of, prompts
from tests.rig import Dsh, say, window

from .support import news

pytestmark = pytest.mark.dsh

# One session for each, named after it.
STRATEGIES = ("gentle", "moderate", "aggressive", "task-boundary")
ROUNDS = 3
# A turn is about 5% of the window. So many of them take a session from empty, or from half, past the limit.
FROM_EMPTY, FROM_HALF = 11, 5


def test_over_several_rounds_every_session_resumes_and_no_message_is_lost(tmp_path):
    home, said = tmp_path / "home", {id: [] for id in STRATEGIES}
    # DSH must not get in first with a compaction of its own, so the limit lies below the 80% at which it would.
    limits = ("--idle", 0, "--critical-context", "62%", "--critical", "1MB")

    def exchange(id):
        number = len(said[id])
        prompt, answer = f"{id} 第{number}问 " + random.Random(number).randbytes(4600).hex(), f"{id} 第{number}答"
        said[id] += [prompt, answer]
        return prompt, [say(answer)]

    def slim(id):
        return news(home, "--include", id, "--strategy", id, *limits, *(["--critical", "30k"] * (id == "gentle")))

    with Dsh(home, tmp_path, window(48_000)) as dsh:
        for id in STRATEGIES:
            for _ in range(FROM_EMPTY):
                assert dsh.turn(id, *exchange(id)) == "completed"
            dsh.settle(id)
        assert slim("moderate") == ["critical moderate", "waiting moderate in-use"]

    with Dsh(home, tmp_path, window(48_000)) as dsh:  # it keeps running, as under a chat bot
        for _ in range(ROUNDS):
            dsh.next_turn("gentle", then="/compact")
            seen = dsh.load(dsh.log("gentle"))["messages"]
            for id in STRATEGIES:
                assert f"slimmed {id}" in slim(id)
            assert dsh.load(dsh.log("gentle"))["messages"] == seen
            for id in STRATEGIES:
                for _ in range(FROM_EMPTY if id == "aggressive" else FROM_HALF):
                    prompt, reply = exchange(id)
                    dsh.model.script.append(reply)
                    dsh.next_turn(id, prompt)
                assert said[id][-3] in json.dumps(dsh.model.requests[-1], ensure_ascii=False)
                assert ask(home, "verify", id)["ok"]

    for id in STRATEGIES:
        lines = run(home, "export", id, "--format", "jsonl", "--role", "user", "--role", "assistant").stdout
        texts = [json.loads(line)["text"] for line in lines.splitlines()[1:]]
        assert [text for text in texts if text not in ("continue", "ok", "/compact")] == said[id]
        assert said[id][0] not in prompts(log_of(home, id))
    assert ask(home, "watch", "--status")["backups"] == ROUNDS * len(STRATEGIES)
