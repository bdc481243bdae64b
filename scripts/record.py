"""Have the real DSH write the sessions of `fixtures/home` into the home OUT."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.rig.scenarios import SCENARIOS
from tests.rig.stage import staged


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, metavar="OUT")
    parser.add_argument("names", nargs="*", metavar="SCENARIO", help=f"{', '.join(SCENARIOS)} (default: all but heavy)")
    parser.add_argument(
        "--workspace",
        type=Path,
        default=Path("/tmp/dsh-demo"),
        help="an empty folder for DSH to work in; the logs name it (default: %(default)s)",
    )
    options = parser.parse_intermixed_args()
    if unknown := [name for name in options.names if name not in SCENARIOS]:
        parser.error(f"no such scenario: {', '.join(unknown)}")
    for name in options.names or [name for name in SCENARIOS if name != "heavy"]:
        try:
            with staged(name, options.workspace.resolve(), options.out) as stage:
                SCENARIOS[name](stage)
        except FileExistsError as error:
            parser.error(str(error))
        print("recorded", name, flush=True)


if __name__ == "__main__":
    main()
