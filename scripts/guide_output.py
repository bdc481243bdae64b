"""Run the commands of the guide's `console` blocks on the bundled sample, and write their output into both guides."""

import os
import re
import shlex
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from dshslim.sample import install_sample
from tests.builder import Log
from tests.command import run
from tests.diagnose.support import failing

DOCS = Path(__file__).resolve().parents[1] / "docs"
GUIDES = {"en": DOCS / "guide.md", "zh": DOCS / "guide.zh-CN.md"}
STUCK_AT = "dshslim doctor bakery"


def get_stuck(path: Path) -> None:
    """The story of the guide: a huge paste, which the provider refuses with every request from then on."""
    log = Log()
    log.reload(path)
    log.time = log.events[-1]["time"]
    Path(log.header["cwd"]).mkdir(exist_ok=True)  # or doctor would report that too
    table = "Here are all of this year's sales:\n" + "2026-03-01,rye loaf,12,3.50\n" * 40_000
    failing(log, "INVALID_REQUEST", 413, turns=2, content=table, message="request failed (413)").write(path)


def with_output(language: str) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch).resolve()
        session = install_sample(home)

        def output(command: str) -> str:
            if command == STUCK_AT:
                get_stuck(session.log)
            env = {"DSHSLIM_LANG": language, "COLUMNS": "100"}
            result = run(home, *shlex.split(command)[1:], code=int(command == STUCK_AT), env=env)
            return f"$ {command}\n" + result.stdout.replace(str(home), "~/.dsh").replace(os.sep, "/")

        def block(found: re.Match[str]) -> str:
            return "```console\n" + "\n".join(map(output, re.findall(r"^\$ (.*)", found[1], re.MULTILINE))) + "```"

        return re.sub(r"```console\n(.*?)```", block, GUIDES[language].read_text(encoding="utf-8"), flags=re.DOTALL)


if __name__ == "__main__":
    for language, page in GUIDES.items():
        page.write_text(with_output(language), encoding="utf-8", newline="\n")
