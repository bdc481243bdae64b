"""DSH's upload watermark: its markers say how far the log has been sent, and all the rest rides on the next request.

A new log must carry it, or that request may grow past what a gateway takes, and then fails on every turn.
"""

from dshslim.log.jsontext import Json

UPLOAD_MARKER = "session-log-deepseek/delivery-accepted"
COUNTED_FORMAT = 4  # DSH ignores a marker that counts the seqs of another format


def marker_payload(session_id: str, through: int) -> Json:
    return {"sessionId": session_id, "sessionFormatVersion": COUNTED_FORMAT, "throughSeq": through}
