"""Runs the real DSH offline, as the oracle that dshslim is tested against.

Nothing here may import `dshslim`: a mistake shared by both sides would go unnoticed.
"""

from .driver import Dsh, Refused, window
from .fixtures import FIXTURES, HOME, MIXED, ODD, mixed_logs, odd, recording, recordings
from .judge import Judge
from .logs import Json, frames, install, install_attachments, log_path, plaintext, rows, write_log
from .model import Model, call, say, think

__all__ = [
    "FIXTURES",
    "HOME",
    "MIXED",
    "ODD",
    "Dsh",
    "Json",
    "Judge",
    "Model",
    "Refused",
    "call",
    "frames",
    "install",
    "install_attachments",
    "log_path",
    "mixed_logs",
    "odd",
    "plaintext",
    "recording",
    "recordings",
    "rows",
    "say",
    "think",
    "window",
    "write_log",
]
