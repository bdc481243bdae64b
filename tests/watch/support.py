"""Sessions of a chosen size, and the watcher's lines as data."""

import json
import os
import random
import time

from tests.builder import Log
from tests.command import run
from tests.rig import log_path

WINDOW = 100_000  # of a built log


def chat(log, turns, tokens=2000):
    """Turns of about so many tokens, in text that does not compress away."""
    for _ in range(turns):
        log.chat(answer=random.Random(log.turns).randbytes(tokens * 2).hex())
    return log


def full(id="full", **header):
    """At 90% of its window."""
    return chat(Log(id=id, **header), 45)


def without_window(log):
    for event in log.events:
        event["data"].pop("contextWindow", None)
    return log


def place(home, log, age=3600):
    path = log.write(log_path(home, log.header))
    os.utime(path, (time.time() - age,) * 2)
    return path


def once(home, *flags, code=0):
    return [json.loads(line) for line in run(home, "watch", "--once", "--json", *flags, code=code).stdout.splitlines()]


def gist(lines):
    """Each line as its kind or rating, its session and its code."""
    parts = (
        (line.get("rating", line["event"]), line.get("session"), line.get("note", {}).get("code"))
        for line in lines
        if line["event"] not in ("pass", "watching")
    )
    return [" ".join(filter(None, part)) for part in parts]


def news(home, *flags, code=0):
    return gist(once(home, *flags, code=code))


def action(home, strategy, *flags):
    (done,) = [line["action"] for line in once(home, "--strategy", strategy, *flags) if line["event"] == "slimmed"]
    return done


def backups(home):
    return sorted((home / "dshslim" / "backups").glob("*/*"))


def configure(home, content):
    path = home / "dshslim" / "config.toml"
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path
