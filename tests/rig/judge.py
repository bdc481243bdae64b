"""Ask the real DSH whether a slimmed log is right."""

from __future__ import annotations

import hashlib
import json
import re
import shutil
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from zstandard import ZstdError

from .driver import Dsh, Refused
from .logs import Json, frames, install, install_attachments, rows
from .model import context, tokens
from .promises import context_faults, first_kept, gauge, state_faults, transcript_faults

# In characters: what DSH injects again after a cut, such as workspace instructions, is uploaded too.
_UPLOAD_ALLOWANCE = 8000


class Original(NamedTuple):
    header: Json
    events: list[Json]
    view: Json
    request: Json | None
    """What DSH sends the model next, if the log can be resumed here."""
    uploaded: int
    """How many characters of the log ride on that request."""


class Judge:
    """Empties the `sessions` folder of `dsh`'s home for every verdict, so keep no live session there."""

    def __init__(self, dsh: Dsh) -> None:
        self.dsh = dsh
        self.upload: Json | None = None
        """The part of the log that rode on the latest `next_request`."""
        self._originals: dict[tuple[str, bytes], Original] = {}

    def faults(self, original: Path, slimmed: Path, keep: int | str) -> list[str]:
        """One line for each broken promise. `keep` is a number of turns, or "visible"."""
        return list(self._faults(self.original(original), slimmed, str(keep)))

    def original(self, log: Path) -> Original:
        """What DSH makes of a log. Remembered by content, since a sweep asks again for every KEEP."""
        key = log.suffix, hashlib.sha256(log.read_bytes()).digest()
        if key not in self._originals:
            header, *events = rows(log)
            view, request, uploaded = self.dsh.load(log), None, 0
            # Resuming creates the session's working directory, which is only acceptable under /tmp.
            if log.suffix == ".zstd" and re.fullmatch(r"/tmp/[\w./-]+", header.get("cwd", ""), re.A):
                if log.resolve().match("sessions/*/*/*"):
                    install_attachments(self.dsh.home, log.resolve().parents[3])
                request = self.next_request(log, header)
                uploaded = len(json.dumps(self.upload))
            else:
                need = "a compressed log whose cwd is under /tmp"
                warnings.warn(f"{log}: next turn not tried; that needs {need}", stacklevel=2)
            self._originals[key] = Original(header, events, view, request, uploaded)
        return self._originals[key]

    def next_request(self, log: Path, header: Json | None = None) -> Json:
        """Install the log, run one more turn in DSH, check that it loads again, and return the model's request."""
        header = header or rows(log)[0]
        shutil.rmtree(self.dsh.home / "sessions", ignore_errors=True)
        Path(header["cwd"]).mkdir(parents=True, exist_ok=True)
        target = install(self.dsh.home, log, header)
        self.dsh.model.reset()
        self.dsh.next_turn(header["id"])
        self.dsh.load(target)
        ending = [e for e in rows(target) if e["type"] == "turn/end"][-1]["data"]["reason"]
        if ending["kind"] != "completed" or not self.dsh.model.requests:
            raise Refused(f"the turn ended with {ending}")
        self.upload = self.dsh.model.requests[0].get("dsh_session_log")
        return context(self.dsh.model.requests[0])

    def _faults(self, original: Original, slimmed: Path, keep: str) -> Iterator[str]:
        try:
            first, *rest = frames(slimmed.read_bytes())
            if first.count(b"\n") != 1 or not all(frame.endswith(b"\n") for frame in (first, *rest)):
                yield "frames: the first must hold the header alone, and each whole lines"
            after = self.dsh.load(slimmed)
        except (Refused, ZstdError, ValueError) as refusal:
            yield f"load: {refusal}"
            return
        header, *new = rows(slimmed)
        if header != original.header:
            yield "header: changed"
        old, before = original.events, original.view
        cut = first_kept(old, before, keep)
        yield from state_faults(old, new, before, after, keep)
        yield from transcript_faults(old, new, cut, keep)
        yield from context_faults(old, before, after, cut, keep)
        yield from self._next_turn_faults(original, slimmed, after, keep)

    def _next_turn_faults(self, original: Original, slimmed: Path, after: Json, keep: str) -> Iterator[str]:
        if original.request is None:
            return
        try:
            request = self.next_request(slimmed, original.header)
        except Refused as refusal:
            yield f"next turn: {refusal}"
            return
        if keep == "visible" and request != original.request:
            yield "next turn: the request to the model differs from the original's"
        if (uploaded := len(json.dumps(self.upload))) > original.uploaded + _UPLOAD_ALLOWANCE:
            yield f"upload: the next request carries {uploaded} characters of the log, not {original.uploaded}"
        for name, read in (("meter", lambda view: view["meter"]), ("gauge", gauge)):
            # A log whose usage ran above four characters a token may go on doing so.
            density = max(1, read(original.view) / tokens(original.request))
            if read(after) > 1.2 * tokens(request) * density + 500:
                yield f"{name}: DSH believes the context holds {read(after)} tokens; it holds about {tokens(request)}"
