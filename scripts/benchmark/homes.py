"""Build a home of many small sessions:  python homes.py HOME SESSIONS"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from tests.builder import Log
from tests.rig import log_path

WORKSPACES = 10


def build_home(home: Path, sessions: int) -> list[Path]:
    logs = []
    for number in range(sessions):
        (workspace := home / f"workspace-{number % WORKSPACES}").mkdir(parents=True, exist_ok=True)
        log = Log(id=f"session-{number:04}", cwd=str(workspace)).chat(3)
        logs.append(log.write(log_path(home, log.header)))
        logs[-1].with_name("session.lock").touch()
    return logs


if __name__ == "__main__":
    build_home(Path(sys.argv[1]), int(sys.argv[2]))
