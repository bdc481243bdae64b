"""One real DSH talks for many turns:  python endless.py TURNS [--without-plugin]  prints JSON. Linux only."""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from tests.plugin.support import parts, with_plugin
from tests.rig import Dsh, call, say, window
from tests.rig.content import Words

ID, WINDOW, BURST, SAMPLES = "endless", 64_000, 4, 5
LINES = 200  # of tool output in each turn
FACT = "The door code of the boathouse is 7391."


def resident_mebibytes() -> int:
    children = [pid for task in Path("/proc/self/task").iterdir() for pid in (task / "children").read_text().split()]
    sizes = (re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()) for pid in children)
    return round(max(int(size[1]) for size in sizes if size) / 1024)


def numbers_in(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"Message #(\d+)#", text)]


class Talk:
    """Messages come a few at a time and wait for no slim. The agent reads a new file for each, then answers."""

    def __init__(self, dsh: Dsh, workspace: Path) -> None:
        self.dsh, self.file, self.words = dsh, workspace / "notes.txt", Words(random.Random(1))
        self.sent: list[float] = []
        self.answered: list[int] = []

    def burst(self) -> None:
        for left in reversed(range(BURST)):
            self.dsh.model.script.extend([self._read, self._answer])
            self.sent.append(time.time() * 1000)
            text = f"Message #{len(self.sent)}#. {FACT if len(self.sent) == 2 else self.words.english(12)}"
            if left:
                self.dsh.harness.client.session_prompt(ID, [say(text)])
            else:
                self.dsh.turn(ID, text)

    def recalls_the_fact(self) -> bool:
        self.dsh.turn(ID, "Look it up.", [call("recall", query="What is the door code of the boathouse?")])
        return "7391" in json.dumps(self.dsh.model.requests[-1]["messages"][-1])

    def _read(self) -> list[dict]:
        self.file.write_text(self.words.source(LINES))
        return [call("read", file_path=str(self.file))]

    def _answer(self) -> list[dict]:
        self.answered += numbers_in(json.dumps(self.dsh.model.requests[-1]["messages"][-8:]))[-1:]
        return [say(self.words.english(60))]


def measure(work: Path, turns: int, limit: int, has_plugin: bool) -> dict:
    home, options = work / "home", {"workspace": work, "patch": window(WINDOW)}
    (home / "dshslim").mkdir(parents=True)
    (home / "dshslim/config.toml").write_text(f'strategy = "moderate"\ncritical = {limit}\n')
    memory, largest, gaps = {}, 0, {}
    with with_plugin(home, **options) if has_plugin else Dsh(home, **options) as dsh:
        talk = Talk(dsh, work)
        while len(talk.sent) < turns:
            talk.burst()
            time.sleep(0.02)
            largest = max(largest, dsh.log(ID).stat().st_size)
            if has_plugin and "pause" in (deed := parts(home)["held"].get("last", {})).get("facts", ()):
                gaps[deed["time"]] = deed["facts"]["pause"]
            if len(talk.sent) % (turns // SAMPLES) < BURST:
                memory[len(talk.sent)] = resident_mebibytes()
                print(memory, largest, gaps, file=sys.stderr)
        recalled = has_plugin and talk.recalls_the_fact()
    backups = list(home.glob(f"dshslim/backups/{ID}/*/session.*"))
    command = [sys.executable, "-m", "dshslim", "export", ID, "--home", home, "--format", "jsonl"]
    history = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
    stored = [n for row in map(json.loads, history) if row.get("role") == "user" for n in numbers_in(row["text"])]
    return {
        "turns": len(talk.sent),
        "limit": limit,
        "largest_log": max(largest, 0, *(backup.stat().st_size for backup in backups)),
        "slims": len(backups),
        "sent_during_slims": sum(end - pause <= sent <= end for sent in talk.sent for end, pause in gaps.items()),
        "longest_pause": max(gaps.values(), default=0) / 1000,
        "once_and_in_order": talk.answered == stored == list(range(1, len(talk.sent) + 1)),
        "recalled": recalled,
        "mebibytes": memory,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("turns", type=int)
    parser.add_argument("--limit", type=int, default=3_000_000, help="the critical size, in bytes")
    parser.add_argument("--without-plugin", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(measure(Path(folder), given.turns, given.limit, not given.without_plugin)))
