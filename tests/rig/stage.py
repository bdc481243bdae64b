"""What every recording needs: a scratch home, a workspace, and everyday turns."""

from __future__ import annotations

import random
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .content import Words
from .driver import Dsh
from .fixtures import recordings
from .logs import Json
from .model import call, say, think


class Stage:
    """One session in the making. The same id gives the same words; DSH adds its own times and message ids."""

    dsh: Dsh

    def __init__(self, id: str, home: Path, workspace: Path) -> None:
        self.id, self.home, self.workspace = id, home, workspace
        self.rng = random.Random(id)
        self.words = Words(self.rng)

    @contextmanager
    def running(self, patch: list[Json] | None = None, usage_factor: float = 1) -> Iterator[Dsh]:
        """One life of DSH, with the session resumed if it exists."""
        with Dsh(self.home, self.workspace, patch, usage_factor) as self.dsh:
            if self.id in recordings(self.home):
                self.dsh.resume(self.id)
            yield self.dsh

    def write(self, name: str, text: str) -> Path:
        path = self.workspace / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    def add_skill(self, name: str) -> None:
        self.write(f".dsh/skills/{name}/SKILL.md", f"---\nname: {name}\ndescription: Ship it\n---\nRun make.\n")

    def source_file(self, lines: int) -> str:
        return str(self.write(f"{self.words.english(1)}{self.rng.randrange(50)}.py", self.words.source(lines)))

    def chat(self, turns: int = 1) -> None:
        """Short turns in Chinese, some with a shell command."""
        chinese = self.words.chinese
        for _ in range(turns):
            replies = [[think(chinese(25)), say(chinese(40))]]
            if self.rng.random() < 0.4:
                echo = call("bash", command=f"echo {self.words.english(30)}", description="look")
                replies.insert(0, [think(chinese(15)), echo])
            self.dsh.turn(self.id, chinese(12), *replies)

    def code(self, turns: int = 1, steps: int = 3, lines: int = 260, thought: int = 60) -> None:
        """Turns in English that read up to `steps` files of up to `lines` lines."""
        english = self.words.english
        for _ in range(turns):
            files = [self.source_file(self.rng.randint(lines // 8, lines)) for _ in range(self.rng.randint(1, steps))]
            reads = [[think(english(thought)), call("read", file_path=file)] for file in files]
            self.dsh.turn(self.id, english(20), *reads, [think(english(thought)), say(english(90))])


@contextmanager
def staged(id: str, workspace: Path, out: Path) -> Iterator[Stage]:
    """Record in a scratch home, then add its logs, caches and attachments to the home `out`."""
    workspace.mkdir(parents=True, exist_ok=True)
    if any(workspace.iterdir()):
        raise FileExistsError(f"{workspace} is not empty, and its files would end up in the recording")
    try:
        with tempfile.TemporaryDirectory() as scratch:
            home = Path(scratch) / "home"
            yield Stage(id, home, workspace)
            _export(home, out)
    finally:
        shutil.rmtree(workspace)
        workspace.mkdir()


def _export(home: Path, out: Path) -> None:
    for part in ("sessions", "storages", "attachments/v1/objects"):
        for file in home.glob(f"{part}/**/*"):
            if file.is_file() and file.name != "session.lock":
                target = out / file.relative_to(home)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, target)
