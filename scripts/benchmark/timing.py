"""Time whole processes, in alternation, so that a busy machine slows all of them alike."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

Words = Sequence[str | int | Path]


class Run(NamedTuple):
    seconds: float
    mebibytes: float


class Job(NamedTuple):
    words: Words
    prepare: Callable[[], object] = lambda: None


def run(job: Job) -> Run:
    """A child's peak memory is never reported below this process's own, so keep this process small."""
    job.prepare()
    with tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, job.words)), stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            errors.seek(0)
            sys.exit(f"{job.words} failed:\n{errors.read().decode(errors='replace')}")
    return Run(seconds, usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10))


def against(floor: Job, job: Job, rounds: int) -> tuple[Run, float]:
    """The job's median time and highest memory, and the median of its ratios to the floor."""
    pairs = [(run(floor), run(job)) for _ in range(rounds)]
    measured = Run(statistics.median(own.seconds for _, own in pairs), max(own.mebibytes for _, own in pairs))
    return measured, statistics.median(own.seconds / base.seconds for base, own in pairs)
