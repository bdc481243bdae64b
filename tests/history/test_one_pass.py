"""After a rollback, search reads each log once, and finds what an export holds."""

import random

import pytest

from dshslim.history.sources import Source

from .conftest import chat


def searched(talk):
    found = talk.json("search", "request", "--all", "--role", "user")
    assert found["problems"] == []
    return sorted((hit["turn"], hit["undone"], hit["snippet"]) for hit in found["hits"] if not hit["name"])


def exported(talk):
    return sorted(
        (one["turn"], one["undone"], one["text"]) for one in talk.json("export", "--role", "user")["messages"]
    )


@pytest.mark.parametrize("flags", [(), ("--discard-newer",)])
def test_no_log_is_read_twice(talk, monkeypatch, flags):
    chat(talk, 1, 5)
    talk.slim(2)
    chat(talk, 6, 7)
    talk.json("rollback", "--yes", *flags)
    chat(talk, 8, 9)
    talk.slim(1)
    expected, read, messages = exported(talk), [], Source.messages
    monkeypatch.setattr(Source, "messages", lambda source, *more: read.append(source.label) or messages(source, *more))
    assert searched(talk) == expected
    assert [label for label in read if label.startswith("backup")] == ["backup 3", "backup 2"]


@pytest.mark.parametrize("seed", range(3))
def test_random_slims_and_rollbacks(talk, seed):
    chance = random.Random(seed)
    chat(talk, 1, 3)
    for step in range(2, 9):
        chat(talk, 2 * step, 2 * step + chance.randint(-1, 1))
        if step == 2 or chance.random() < 0.4:
            talk.run("slim", chance.randint(0, 2), "--yes")
        else:
            talk.run(
                "rollback", "--yes", *chance.choice([(), ("--discard-newer",), ("--to", chance.randint(1, step - 2))])
            )
        assert searched(talk) == exported(talk)
