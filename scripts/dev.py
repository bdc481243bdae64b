"""Run a command from the project's own environment, setting that up first if need be.

python scripts/dev.py dshslim demo
python scripts/dev.py pytest -n auto
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")


def install(extras: str) -> None:
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + os.fsencode(ROOT)).hexdigest()
    stamps = [ENVIRONMENT / f"installed{name}" for name in (extras, "[dev]")]
    if any(stamp.exists() and stamp.read_text() == wanted for stamp in stamps):
        return
    print(f"Setting up {ENVIRONMENT} ...", file=sys.stderr)
    venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    pip = [PROGRAMS / "python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    if subprocess.call([*pip, "--editable", f".{extras}"], cwd=ROOT, stdout=sys.stderr):
        sys.exit("The installation failed; pip's message is above.")
    stamps[0].write_text(wanted)


def main() -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("dshslim needs Python 3.11 or later.")
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    program, *arguments = sys.argv[1:]
    # The development tools include DSH itself, about 300 MB, which the command does not need.
    install("" if program == "dshslim" else "[dev]")
    path = os.pathsep.join([str(PROGRAMS), os.environ.get("PATH", "")])
    return subprocess.call([PROGRAMS / program, *arguments], env=os.environ | {"PATH": path})


if __name__ == "__main__":
    sys.exit(main())
