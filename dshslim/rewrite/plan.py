"""The plan of one cut: plain data, shared by previews, analyzers and the writer."""

import bisect

from msgspec import Struct

from dshslim.log.rows import Row
from dshslim.rewrite.checkpoint import Checkpoint
from dshslim.rewrite.narrow import SurfaceCut
from dshslim.rewrite.options import Options


class SeqMap(Struct):
    """Where each old event goes: those before `cut` only if `carried`, the others unless `dropped`."""

    cut: int
    end: int
    first_kept: int  # the new seq of the event at `cut`
    carried: dict[int, int]
    dropped: list[int]  # ascending
    opening_sent: int = 0  # the new seq through which the events ahead of the kept turns count as uploaded

    def get(self, seq: int) -> int | None:
        if not self.cut <= seq < self.end:
            return self.carried.get(seq)
        before = bisect.bisect_left(self.dropped, seq)
        if before < len(self.dropped) and self.dropped[before] == seq:
            return self.carried.get(seq)
        return self.first_kept + seq - self.cut - before

    def watermark(self, seq: int) -> int | None:
        """Like `get`, for a seq that stands for all events up to it."""
        if seq < self.cut:
            return self.opening_sent
        return None if seq in self.carried else self.get(seq)

    @property
    def events(self) -> int:
        """The length of the new log."""
        return self.first_kept + self.end - self.cut - len(self.dropped)


class Plan(Struct, kw_only=True):
    options: Options
    seqs: SeqMap
    turns_kept: int
    turns_dropped: int
    tokens: int = 0  # of the next request, calibrated
    exact: bool = False  # planned as KEEP `visible`
    first_turn: int = 1  # the old number of the first turn that stays
    turn_shift: int = 0

    opening: list[Row | int] = []  # a new event, or the old seq of a carried one
    carried: dict[str, list[int]] = {}  # the old events whose state the opening holds, by label
    surface: SurfaceCut
    checkpoint: Checkpoint | None = None
    checkpoint_seq: int | None = None

    amended: dict[int, Checkpoint] = {}  # new text for kept checkpoints
    emptied: set[int] = set()  # events that lose what a compaction hid
    externalized: set[int] = set()
    prices: dict[int, tuple[int, int]] = {}  # tokens and wide characters of the messages that change
    usage: dict[int, int] = {}  # corrected input tokens
    warnings: list[str] = []

    @property
    def moves_events(self) -> bool:
        return bool(self.seqs.cut or self.seqs.dropped)

    @property
    def leaving(self) -> list[int]:
        """The old seqs of the messages that the model sees now and will not see afterwards."""
        return [] if self.exact or self.surface.absorber is not None else self.surface.leaving
