"""Would DSH resume this file? The rules themselves are the folds of the one pass."""

from msgspec import Struct

from dshslim.session.faults import Fault
from dshslim.session.index import Index


class CodecReport(Struct, frozen=True):
    ok: bool
    compressed: bool
    frames: int
    events: int
    turns: int
    faults: list[Fault]


def codec_check(index: Index) -> CodecReport:
    """For a full verdict, open the log with `thorough=True`."""
    log = index.log
    return CodecReport(not index.errors, log.compressed, log.frames, log.rows, len(index.turns), index.faults)
