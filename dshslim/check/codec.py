"""Would DSH resume this file? The rules themselves are the folds of the one pass."""

from msgspec import Struct

from dshslim.check.follow_ons import split_follow_ons
from dshslim.check.torn import as_dsh_reads
from dshslim.session.faults import Fault
from dshslim.session.index import Index


class CodecReport(Struct, frozen=True):
    ok: bool
    compressed: bool
    frames: int
    events: int
    turns: int
    faults: list[Fault]
    follow_ons: list[Fault] = []  # those that may well go away with one of `faults`


def codec_check(index: Index) -> CodecReport:
    """For a full verdict, open the log with `thorough=True`."""
    index = as_dsh_reads(index)
    log = index.log
    return CodecReport(
        not index.errors, log.compressed, log.frames, log.rows, len(index.turns), *split_follow_ons(index)
    )
