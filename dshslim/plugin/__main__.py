"""What the plugin runs: one JSON request on standard input, one JSON reply on standard output."""

import contextlib
import gc
import json
import sys

from dshslim.plugin.operations import answer

if __name__ == "__main__":
    gc.set_threshold(200_000)  # an index holds many small objects and no cycles to find
    with contextlib.redirect_stdout(sys.stderr):
        reply = answer(sys.stdin.buffer.read())
    print(json.dumps(reply))
