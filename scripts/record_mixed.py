"""Have the real DSH write sessions that mix its features at random into the home OUT."""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.rig.mixer import Mixer
from tests.rig.stage import staged


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, metavar="OUT")
    parser.add_argument("--seed", type=int, default=1, metavar="N", help="of the first session, which is named mixed-N")
    parser.add_argument("--count", type=int, default=1, metavar="K", help="sessions, not counting forks and subagents")
    options = parser.parse_args()
    # The judge only resumes logs whose working directory is under /tmp.
    with tempfile.TemporaryDirectory(prefix="dsh-mixed-", dir="/tmp") as workspace:
        for seed in range(options.seed, options.seed + options.count):
            with staged(f"mixed-{seed}", Path(workspace), options.out) as stage:
                Mixer(stage).play()
            print(f"recorded mixed-{seed}", flush=True)


if __name__ == "__main__":
    main()
