"""DSH's upload watermark: its markers say how far the log has been sent, and all the rest rides on the next request.

A new log must carry it, or that request may grow past what a gateway takes, and then fails on every turn.
"""

from collections.abc import Callable

from dshslim.log.jsontext import Json
from dshslim.log.rows import Row

UPLOAD_MARKER = "session-log-deepseek/delivery-accepted"
COUNTED_FORMAT = 4  # DSH ignores a marker that counts the seqs of another format


def marker_payload(session_id: str, through: int) -> Json:
    return {"sessionId": session_id, "sessionFormatVersion": COUNTED_FORMAT, "throughSeq": through}


def moved_watermark(through: int, new_seq: Callable[[int], int | None]) -> int:
    """The new seq of the last sent event that is still there."""
    return next((new for old in range(through, -1, -1) if (new := new_seq(old)) is not None), 0)


def move_marker(row: Row, new_seq: Callable[[int], int | None]) -> None:
    """Use this in place of `remap` for a sound upload marker, be it the session's own or an inherited one."""
    payload = row.payload()
    if payload.get("sessionFormatVersion") == COUNTED_FORMAT:
        row.set_payload(payload | {"throughSeq": moved_watermark(payload["throughSeq"], new_seq)})
