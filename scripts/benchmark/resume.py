"""What the real DSH spends on resuming a log:  python resume.py LOG  prints seconds and peak MiB. Linux only."""

import json
import re
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from dshslim.log.reader import LogFile
from tests.rig import Dsh, install


def peak_of_children() -> float:
    children = [pid for task in Path("/proc/self/task").iterdir() for pid in (task / "children").read_text().split()]
    peaks = (re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()) for pid in children)
    return max(int(peak[1]) for peak in peaks if peak) / 1024


def resume(log: Path) -> tuple[float, float]:
    with LogFile(log) as file:
        header = json.loads(file.header_line)
    Path(header["cwd"]).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as home:
        install(Path(home), log, header)
        with Dsh(Path(home), Path(header["cwd"])) as dsh:
            start = time.perf_counter()
            dsh.resume(header["id"])
            return time.perf_counter() - start, peak_of_children()


if __name__ == "__main__":
    print(*resume(Path(sys.argv[1])))
