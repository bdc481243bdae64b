"""Damage logs at random and compare `dshslim check` with what the real DSH does when asked to resume them."""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.check.differential import Outcome, compare_all
from tests.check.oracle import resume_oracle


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=10_000)
    parser.add_argument("--seed", default="0", help="the same seed gives the same cases")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="save the logs on which the two disagree")
    arguments = parser.parse_args()
    seeds = (f"{arguments.seed}-{number}" for number in range(arguments.cases))
    counts: Counter[Outcome] = Counter()
    with (
        tempfile.TemporaryDirectory() as scratch,
        resume_oracle(compressed=True) as packed,
        resume_oracle(compressed=False) as plain,
    ):
        for result in compare_all(seeds, {True: packed, False: plain}, Path(scratch, "log")):
            counts[result.outcome] += 1
            if result.is_wrong:
                print(result, flush=True)
                if arguments.keep:
                    arguments.keep.mkdir(parents=True, exist_ok=True)
                    (arguments.keep / result.seed).write_bytes(result.case.content)
    for outcome in Outcome:
        print(f"{counts[outcome]:>7,}  {outcome}")
    return 1 if counts[Outcome.MISSED] or counts[Outcome.FALSE_ALARM] else 0


if __name__ == "__main__":
    sys.exit(main())
