"""Plant one fact in each user message of generated sessions, slim them, and count the facts that are left.

Prints a Markdown table, and exits with 1 unless `search` finds every fact of the dropped turns.
"""

from __future__ import annotations

import argparse
import random
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.history.talk import Talk
from tests.rig import rows
from tests.rig.content import Words

KEEP = 10
HOUR_MS = 3_600_000
LONG_SHARE = 0.1


def plant(talk: Talk, turns: int) -> list[tuple[str, str]]:
    """Each turn's key word and fact. The fact stands anywhere in a short message or, now and then, in a long paste."""
    rng = random.Random(turns)
    words, facts = Words(rng), []
    for number in range(1, turns + 1):
        value = rng.randrange(100_000, 1_000_000)
        if number % 2:
            filler, key = words.english, f"locker-{number:04}"
            fact = f"{key} opens with {value}"
        else:
            filler, key = words.chinese, f"{number:04}号柜"
            fact = f"{key}的密码是{value}"
        length = rng.randint(200, 600) if rng.random() < LONG_SHARE else rng.randint(5, 40)
        before = rng.randint(0, length)
        talk.turn(f"{filler(before)} {fact} {filler(length - before)}", filler(150), "cat notes", words.source(20))
        facts.append((key, fact))
    return facts


def checkpoint(talk: Talk) -> str:
    messages = [row["data"] for row in rows(talk.log) if row["type"] == "user/message"]
    (found,) = [message for message in messages if message["source"]["kind"] == "compact-checkpoint"]
    return "".join(block["text"] for block in found["content"])


def is_found(talk: Talk, turn: int, key: str, fact: str) -> bool:
    return any(hit["turn"] == turn and fact in hit["snippet"] for hit in talk.json("search", key)["hits"])


def measure(turns: int) -> tuple[int, int, int]:
    """Facts in the dropped turns, how many of them the digest holds, and how many a search for their key shows."""
    with tempfile.TemporaryDirectory() as home:
        talk = Talk(Path(home), gap=HOUR_MS)
        dropped = plant(talk, turns)[:-KEEP]
        talk.slim(KEEP)
        digest = checkpoint(talk)
        held = sum(fact in digest for _, fact in dropped)
        return len(dropped), held, sum(is_found(talk, turn, *planted) for turn, planted in enumerate(dropped, 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("turns", type=int, nargs="*", default=[50, 200, 1000], help="session lengths")
    lengths = parser.parse_args().turns
    if min(lengths) < 2 * KEEP:
        parser.error(f"a session needs at least {2 * KEEP} turns")
    print("| Turns | Facts in dropped turns | In the digest | Found by `search` |\n|---:|---:|---:|---:|")
    missed = 0
    for turns in lengths:
        facts, held, found = measure(turns)
        print(f"| {turns:,} | {facts} | {held} ({held / facts:.0%}) | {found} ({found / facts:.0%}) |", flush=True)
        missed += facts - found
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
