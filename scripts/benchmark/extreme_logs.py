"""Write a log of an extreme shape:  python extreme_logs.py frames|line|surface SIZE OUT"""

import random
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from tests.builder import Log
from tests.rig import write_log


def write_shape(shape: str, size: int, out: Path) -> None:
    log = Log()
    log.chat(61)
    if shape == "line":
        with log.exchange():
            log.tool(random.Random(0).randbytes(size // 2).hex())
    while (shape == "frames" and len(log.events) < size) or (shape == "surface" and len(log.surface) < size):
        log.chat()
    write_log(out, [log.header, *log.events], per_frame=1 if shape == "frames" else 8)


if __name__ == "__main__":
    write_shape(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
