"""Put events that a damaged log has lost back in their places, from a sound copy of the log's start."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from dshslim.log.durable import synced
from dshslim.log.reader import LogFile
from dshslim.log.rows import parse_row
from dshslim.log.writer import write_log
from dshslim.repair.report import Notes
from dshslim.repair.survey import Survey
from dshslim.session.index import Index

_PIECE = 1 << 20


class Remains:
    """What can still be read of a log."""

    def __init__(self, log: LogFile) -> None:
        self._log, self._survey = log, Survey(log, Notes())
        self._rows = {self._survey.seqs[row]: row for row in self._survey.rows}

    def lacking(self, events: int) -> list[int]:
        """Of the first `events` seqs."""
        return [seq for seq in range(events) if seq not in self._rows]

    def fits(self, copy: Index) -> bool:
        """Whether each event that both hold is the same one, and no other row stands among them."""
        seqs, rows = self._survey.seqs, self._survey.rows
        shared = [row for row in rows if seqs[row] < len(copy)]
        is_in_order = shared == rows[: len(shared)] and len({seqs[row] for row in shared}) == len(shared)
        return is_in_order and copy.header == self._log.header and all(self._is_event_of(copy, row) for row in shared)

    def _is_event_of(self, copy: Index, row: int) -> bool:
        try:
            event, seq = parse_row(self._log.line(row)), self._survey.seqs[row]
        except ValueError:
            return False
        return (event.type, event.time) == (copy.type_of(seq), copy.times[seq])

    def write_refilled(self, copy: Index, target: Path, copied_bytes: int) -> None:
        """`copy` stands for the log's first `copied_bytes` bytes. Damage after those stays, for a repair to report."""
        log = self._log
        after, resume_at = self._seam(len(copy), copied_bytes)
        is_the_same = (copy.log.compressed, copy.log.flaws) == (log.compressed, []) and all(
            log.line(row) == copy.line(seq) for seq, row in self._rows.items() if seq < len(copy)
        )
        with synced(target) as file:
            if is_the_same:  # so that the digests in the manifests hold again
                _copy(copy.log.path, 0, copy.log.size, file)
            else:
                write_log(file.write, log.header_line, self._merged(copy), compress=log.compressed)
            if after:
                write_log(file.write, log.line(after[0]), map(log.line, after[1:]), compress=log.compressed)
            _copy(log.path, resume_at, log.size, file)

    def _merged(self, copy: Index) -> Iterator[bytes]:
        return (self._log.line(self._rows[seq]) if seq in self._rows else copy.line(seq) for seq in range(len(copy)))

    def _seam(self, events: int, copied_bytes: int) -> tuple[range, int]:
        """The later rows that share a block with copied ones, and the offset from which the file can stay as it is."""
        log, seqs = self._log, self._survey.seqs
        first = next((row for row in self._survey.rows if seqs[row] >= events), None)
        if first is None or (start := log.offset(first)) == copied_bytes:
            return range(0), copied_bytes
        if seqs[first] > events and start > copied_bytes:
            return range(0), copied_bytes
        # The damage may have changed the file's length, so the rows tell where it goes on.
        end = next((row for row in range(first, log.rows) if log.offset(row) > start), log.rows)
        flaws = (flaw.offset for flaw in log.flaws if flaw.offset > start and flaw.row >= end)
        return range(first, end), min([log.offset(end) if end < log.rows else log.size, *flaws])


def _copy(path: Path, start: int, end: int, target: BinaryIO) -> None:
    with path.open("rb") as source:
        source.seek(start)
        for at in range(start, end, _PIECE):
            target.write(source.read(min(_PIECE, end - at)))
