"""The one streaming pass: decode each line, fill the index's columns, and hand the event to the folds."""

import contextlib
import os
from array import array
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import Any

import msgspec

from dshslim.log.limits import MAX_FAULTS, MAX_ROWS, over_limit
from dshslim.log.reader import LogFile
from dshslim.session.catalog import KIND, MISSING, UNKNOWN
from dshslim.session.decode import EVENT_CLASSES, BadRow, OddEvent, decode_carefully, decode_event
from dshslim.session.faults import fault
from dshslim.session.folds import Folds
from dshslim.session.index import Index

Progress = Callable[[int, int], None]

_KIND_OF_CLASS = {event_class: kind for kind, event_class in enumerate(EVENT_CLASSES)}
_seq, _time = attrgetter("seq"), attrgetter("time")


@contextlib.contextmanager
def open_log(
    path: str | os.PathLike[str], *, thorough: bool = False, progress: Progress | None = None
) -> Iterator[Index]:
    """Index a log, damaged or not. `thorough` also looks inside replay streams, which only a full check needs."""
    with LogFile(path) as log:
        yield build_index(log, thorough=thorough, progress=progress)


def build_index(log: LogFile, *, thorough: bool = False, progress: Progress | None = None) -> Index:
    """`progress` is called with the bytes read and the file's size."""
    scan = _Scan(log, thorough)
    for lines in log.batches():
        scan.take(lines)
        if progress:
            progress(log.offset(log.rows), log.size)
    if progress:
        progress(log.size, log.size)
    return scan.finish()


class _Scan:
    def __init__(self, log: LogFile, thorough: bool) -> None:
        self._index = Index(log)
        self._folds = Folds(self._index, thorough)
        self._handlers = {cls: self._folds.handlers(cls.__name__) for cls in EVENT_CLASSES}
        self._handlers[OddEvent] = (self._folds.odd_event,)
        self._rows = self._bad_rows = 0
        self._repeating = False

    def take(self, lines: list[bytes]) -> None:
        first = len(self._index)
        try:
            events = list(map(decode_event, lines))
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            self._take_carefully(lines)
            return
        if list(map(_seq, events)) != list(range(first, first + len(events))):
            self._take_carefully(lines)
            return
        self._fold(events, lines, bytes(map(_KIND_OF_CLASS.__getitem__, map(type, events))))
        self._rows += len(lines)

    def finish(self) -> Index:
        index = self._index
        self._folds.finish()
        index.faults.sort(key=lambda found: found.seq or 0)
        index.faults[:0] = [fault(flaw.code, flaw.message, offset=flaw.offset) for flaw in index.log.flaws]
        return index

    def _fold(self, events: list[Any], lines: list[bytes], kinds: bytes) -> None:
        index, handlers = self._index, self._handlers
        self._grow(kinds, array("q", map(_time, events)), array("I", map(len, lines)))
        for event in events:
            for handle in handlers[type(event)]:
                handle(event)
        index.size = self._folds.size()

    def _grow(self, kinds: bytes, times: "array[int]", sizes: "array[int]") -> None:
        index, zeros = self._index, array("I", [0]) * len(kinds)
        index.kinds += kinds
        index.times += times
        index.sizes += sizes
        for column in (index.tokens, index.wide, index.stream_bytes, index.reasoning_bytes):
            column += zeros

    def _take_carefully(self, lines: list[bytes]) -> None:
        index = self._index
        decoded = [decode_carefully(line) for line in lines]
        following = [getattr(event, "seq", None) for event, _ in decoded[1:]] + [None]
        for line, (event, has_surrogate), next_seq in zip(lines, decoded, following, strict=True):
            if isinstance(event, BadRow):
                self._skip_row(event.code, f"{event.message} (line {self._rows + 2:,})")
            elif self._place(event, next_seq):
                if has_surrogate:
                    index.surrogates.add(event.seq)
                kind = KIND.get(event.type, UNKNOWN) if isinstance(event, OddEvent) else _KIND_OF_CLASS[type(event)]
                self._fold([event], [line], bytes([kind]))
            self._rows += 1

    def _place(self, event: Any, next_seq: int | None) -> bool:
        """Make the event's seq the next one, and say whether it is to be folded."""
        index, expected = self._index, len(self._index)
        was_repeating, self._repeating = self._repeating, False
        if event.seq < 0 or event.seq > MAX_ROWS or (event.seq > expected and next_seq == expected + 1):
            index.report("seq-gap", expected, f"the event here says that it is seq {event.seq}")
            event.seq = expected
        elif event.seq < expected:
            if not was_repeating:
                index.report("seq-repeat", event.seq, f"the seqs go back from {expected - 1} to {event.seq}")
            self._repeating = True
            return False
        elif missing := event.seq - expected:
            index.report("seq-gap", expected, f"the seqs jump from {expected - 1} to {event.seq}")
            self._grow(bytes([MISSING]) * missing, array("q", [event.time]) * missing, array("I", [0]) * missing)
        shift = self._rows - event.seq
        if shift != (index.row_shifts[-1][1] if index.row_shifts else 0):
            index.row_shifts.append((event.seq, shift))
        return True

    def _skip_row(self, code: str, message: str) -> None:
        self._index.report(code, len(self._index), message)
        self._bad_rows += 1
        if self._bad_rows > MAX_FAULTS:
            raise over_limit("too-damaged", f"{self._index.log.path} has more than {MAX_FAULTS:,} unreadable rows")
