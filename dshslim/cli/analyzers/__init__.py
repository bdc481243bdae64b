"""The nine commands that only read."""

from dshslim.cli.analyzers.cut import keptstats, refcheck, stateevents
from dshslim.cli.analyzers.events import samples, tail
from dshslim.cli.analyzers.timeline import byday, turnstats
from dshslim.cli.analyzers.whole import analyze, overview

__all__ = ["analyze", "byday", "keptstats", "overview", "refcheck", "samples", "stateevents", "tail", "turnstats"]
