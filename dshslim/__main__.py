import sys
from contextlib import nullcontext

from dshslim.cli.main import main
from dshslim.language import in_english

# So starts the command that a checkpoint gives the agent (history/recall.py). The model reads what that prints.
_AGENTS_SEARCH = ["-P", "-X", "utf8", "-m", "dshslim", "search"]

if __name__ == "__main__":
    with in_english() if sys.orig_argv[1:7] == _AGENTS_SEARCH else nullcontext():
        main()
