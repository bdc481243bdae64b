"""Make a home with COUNT backups that overlap: `backups.py HOME COUNT`. Each round is one turn and `slim heavy 60`."""

import random
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from tests.history.talk import Talk
from tests.rig.content import Words

KEEP = 60

if __name__ == "__main__":
    talk, words = Talk(Path(sys.argv[1]), "heavy"), Words(random.Random(0))
    for turn in range(KEEP + int(sys.argv[2])):
        talk.turn(words.english(300), words.english(3000), "cat notes.txt", words.english(40_000))
        if turn >= KEEP:
            talk.slim(KEEP)
