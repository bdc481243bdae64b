"""Would DSH resume this file? The rules themselves are the folds of the one pass."""

from msgspec import Struct
from msgspec.structs import replace

from dshslim.check.root_causes import split_by_cause
from dshslim.check.torn import as_dsh_reads
from dshslim.session.faults import EDITOR_MARKS, Fault, Weight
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
    """For a full verdict, open the log with `thorough=True`.

    A decompressed copy that went through an editor is judged by its events, with a warning about its form.
    """
    index = as_dsh_reads(index)
    log = index.log
    faults, consequences = split_by_cause(index)
    if not log.compressed:
        faults = [replace(found, weight=Weight.WARNING) if found.code in EDITOR_MARKS else found for found in faults]
    ok = not any(found.fails_check for found in (*faults, *consequences))
    return CodecReport(ok, log.compressed, log.frames, log.rows, len(index.turns), faults, consequences)
