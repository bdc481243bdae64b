"""What to append to a live session whose request has just failed, so that a retry passes. Nothing is written here."""

import re
from functools import cache
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from dshslim.check.request import message_bytes, request_size
from dshslim.errors import RefusedError
from dshslim.history.recall import recall_hint
from dshslim.language import tr
from dshslim.log.jsontext import Json, dig
from dshslim.plugin.record import read_record
from dshslim.plugin.sessions import session_with_id
from dshslim.plugin.shedding import Scale, Shedder
from dshslim.rewrite.checkpoint import Checkpoint
from dshslim.session.content import RESCUE
from dshslim.session.failures import Cause, Failure, classify, last_success, read_failure
from dshslim.session.faults import NEWER
from dshslim.session.index import Index
from dshslim.session.scan import open_log
from dshslim.session.state import context_window, request_config
from dshslim.session.tokens import Size, price_message
from dshslim.session.watermark import UPLOAD_MARKER, marker_payload

Outcome = Literal["compacted", "marked-sent", "no-cure", "not-ours"]

_UPLOAD_SHARE = 0.1  # of the request; from here on, a retry without it is worth trying first
_BYTES_A_TOKEN = 5
_STATED_LIMIT = re.compile(r"maximum context length is (\d{1,9})")


class Rescue(Struct):
    session: str
    failure: Any
    events: int  # that DSH has in memory
    tried: list[Outcome] = []  # in this turn


class Compaction(Struct, frozen=True):
    span: list[int]
    summary: Json  # for `compaction/summary`
    content: list[Json]


class Cure(Struct, frozen=True):
    outcome: Outcome
    compactions: list[Compaction] = []
    marker: Json | None = None  # an event that moves the upload watermark; the plugin fills in `throughSeq`


def rescue(home: Path, request: Rescue) -> Cure:
    failure, record = read_failure(request.failure), read_record(home)
    cause = classify(failure)
    if cause not in (Cause.OVERFLOW, Cause.TOO_LARGE) or "compacted" in request.tried or not (record and record.rescue):
        return Cure("not-ours")
    session = session_with_id(home, request.session)
    with open_log(session.log) as index:
        _require_understood(index, request.events)
        marker = None
        if cause is Cause.TOO_LARGE and (size := request_size(index)).upload:
            marker = {"type": UPLOAD_MARKER, "data": marker_payload(session.id, -1)}
            if size.upload >= _UPLOAD_SHARE * size.total and "marked-sent" not in request.tried:
                return Cure("marked-sent", marker=marker)
        scale = _in_tokens(index, failure) if cause is Cause.OVERFLOW else _in_bytes(index)
        compactions = [
            Compaction(shed.span, {"summary": shed.checkpoint.summary, **RESCUE}, shed.checkpoint.content)
            for shed in Shedder(index, scale, recall_hint(session)).choose()
        ]
    return Cure("compacted", compactions, marker) if compactions else Cure("no-cure")


def _require_understood(index: Index, events: int) -> None:
    if len(index) < events or not index.all_turns or index.all_turns[-1].end is not None:
        raise RefusedError("log-behind", tr("The log on disk does not show the turn that failed."))
    if newer := next((found for found in index.errors if found.code in NEWER), None):
        raise RefusedError(newer.code, str(newer), newer.fix)
    if any(bracket.end is None and bracket.start > index.all_turns[-1].start for bracket in index.compactions):
        raise RefusedError("compacting", tr("DSH is compacting this session."))


def _in_tokens(index: Index, failure: Failure) -> Scale:
    rates, failed = index.rates, index.context_tokens

    def of_event(seq: int) -> int:
        tokens, wide = index.tokens[seq], index.wide[seq]
        return rates.tokens(Size(tokens, 0, wide) if index.is_fixed(seq) else Size(0, tokens, wide))

    def of_checkpoint(checkpoint: Checkpoint) -> int:
        tokens, wide = price_message({"role": "user", "content": checkpoint.content})
        return rates.tokens(Size(tokens, 0, wide))

    stated = _STATED_LIMIT.search(failure.message)
    window = int(stated[1]) if stated else context_window(index) or 0
    reply = dig(request_config(index), "maxTokens")
    limit = window - reply if type(reply) is int and reply < window else window
    passed = rates.tokens(index.samples[-1].size) if index.samples else 0
    return Scale(of_event, of_checkpoint, 1, failed, passed, limit if 0 < limit < failed else None)


def _in_bytes(index: Index) -> Scale:
    """Without the upload, which a cure for too many bytes always skips."""
    now, success = request_size(index), last_success(index)
    return Scale(
        cache(lambda seq: message_bytes(index.message(seq))),
        lambda checkpoint: message_bytes({"content": checkpoint.content}),
        _BYTES_A_TOKEN,
        now.total - now.upload,
        0 if success is None else request_size(index, success).total,
    )
