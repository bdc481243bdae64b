from __future__ import annotations

import random
from pathlib import Path

import pytest

from tests.rig.content import Words

from .talk import Talk


@pytest.fixture
def talk(tmp_path: Path) -> Talk:
    return Talk(tmp_path / "a home")


def chat(talk: Talk, first: int, last: int, word: str = "request") -> None:
    """Turns with answers long enough for a cut to gain something."""
    words = Words(random.Random(first))
    for number in range(first, last + 1):
        talk.turn(f"{word} {number}.", words.english(1500))
