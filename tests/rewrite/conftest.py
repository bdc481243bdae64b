import itertools

import pytest

from dshslim.rewrite.execute import rewrite
from dshslim.rewrite.options import Options
from tests.builder import Log
from tests.rig import rows


class Cut:
    """One rewrite and its output, read back independently."""

    def __init__(self, source, out, preview):
        self.source, self.out, self.preview = source, out, preview
        self.events = rows(out)[1:]

    def of(self, type):
        return [event for event in self.events if event["type"] == type]

    @property
    def checkpoint(self):
        """The text of the newest checkpoint."""
        found = [e["data"] for e in self.of("user/message") if e["data"]["source"]["kind"] == "compact-checkpoint"]
        return "".join(block["text"] for block in found[-1]["content"])


@pytest.fixture
def cut(tmp_path):
    numbers = itertools.count()

    def run(source, keep=None, **options):
        if isinstance(source, Log):
            source = source.write(tmp_path / f"in-{next(numbers)}.jsonl.zstd")
        out = tmp_path / f"out-{next(numbers)}.jsonl.zstd"
        return Cut(source, out, rewrite(source, out, Options(keep=keep, **options)))

    return run


@pytest.fixture
def sweep(cut, judge):
    """Have DSH judge every KEEP of a built log; returns the cuts by KEEP."""

    def run(log):
        cuts = {keep: cut(log, keep) for keep in [*range(log.turns + 1), "visible"]}
        assert {
            keep: faults for keep, made in cuts.items() if (faults := judge.faults(made.source, made.out, keep))
        } == {}
        return cuts

    return run
