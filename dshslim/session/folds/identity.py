"""Whose events these are: the header, the fork marker, upload markers, subagents, and types from elsewhere."""

from typing import Any

import msgspec

from dshslim.log.header import Header
from dshslim.log.jsontext import loads
from dshslim.log.models import Delivery, EndSeed, Event
from dshslim.session.catalog import BY_NAME, RETIRED
from dshslim.session.decode import OddEvent
from dshslim.session.faults import fault, newer_fault
from dshslim.session.folds.base import Fold, Handler, is_count, is_name
from dshslim.session.folds.settings import is_absolute
from dshslim.session.index import OPENING_RECORD, OPENING_VERSION, Index, Opening
from dshslim.session.later_releases import newer_sign
from dshslim.session.unknown import describe
from dshslim.session.watermark import COUNTED_FORMAT, UPLOAD_MARKER

_CHILD_MODES = {0: ("continuable", "one-shot"), 1: ("continuable", "one-shot", "unknown"), 2: ("external",)}


class IdentityFold(Fold):
    def __init__(self, index: Index) -> None:
        super().__init__(index)
        self._foreign_uploads: list[int] = []
        self._children: list[tuple[int, Any]] = []

    def handlers(self) -> dict[str, Handler]:
        return {
            "session/end-seed": self._end_seed,
            UPLOAD_MARKER: self._upload,
            "subagent/catalog": lambda event: self._children.append((event.seq, self.index.payload(event.seq))),
        }

    def odd_event(self, event: OddEvent) -> None:
        index = self.index
        if event.type == "session/end-seed" and not isinstance(event.data, dict):
            index.reject_row(event.seq)
        if event.type in BY_NAME:
            return
        index.unknown[event.seq] = describe(event)
        if event.type == OPENING_RECORD and len(index.all_turns) == 1:
            self._opening(event)
        if event.ignorable is True:
            return
        if event.type in RETIRED or event.surface_op is not None or event.source_event_seqs is not msgspec.UNSET:
            self.report("bad-payload", event.seq, f"{event.type} is retired, or is no message but acts as one")
        else:
            index.report_newer(event.seq, f"the event type {event.type}")

    def finish(self) -> None:
        index = self.index
        self._check_header()
        if index.header.is_seeded != bool(index.fork_markers):
            self.report(
                "fork-marker", index.own_from, "the header's isSeeded and the inherited session/end-seed disagree"
            )
        for seq in self._foreign_uploads:
            if seq >= index.own_from:
                self.report("upload-marker", seq, "the upload marker names another session")
            elif index.header.parent_session is None:
                index.report_newer(seq, "a fork whose header names no parent")
        seen = set()
        for seq, child in self._children:
            if seq < index.own_from or newer_sign("subagent/catalog", child):
                continue
            if not _is_child(child) or child["childId"] in seen:
                self.report("subagent-catalog", seq, "the subagent is listed twice or its entry is not valid")
            else:
                seen.add(child["childId"])

    def _opening(self, event: OddEvent) -> None:
        try:
            opening = msgspec.convert(event.data, Opening)
        except msgspec.ValidationError:
            return  # then turn 1 counts as an ordinary turn, which loses nothing
        if opening.version <= OPENING_VERSION:
            self.index.opening = opening

    def _end_seed(self, event: Event[EndSeed]) -> None:
        if event.data.inherited is True:
            self.index.fork_markers.append(event.seq)

    def _upload(self, event: Event[Delivery]) -> None:
        marker = event.data
        if marker.session_format_version != COUNTED_FORMAT:
            return
        if not is_count(marker.through_seq) or marker.through_seq >= event.seq or not is_name(marker.session_id):
            self.report("upload-marker", event.seq, "the upload marker does not name a session and an earlier seq")
        elif marker.session_id != self.index.header.id:
            self._foreign_uploads.append(event.seq)
        else:
            self.index.sent_through = max(self.index.sent_through, marker.through_seq)
            self.index.last_upload = event.seq

    def _check_header(self) -> None:
        header, fields = self.index.header, loads(self.index.log.header_line)
        known = {field.encode_name for field in msgspec.structs.fields(Header)}
        problems = [f"the header's {key} is null" for key in fields if key in known and fields[key] is None]
        signs = [f"the key {key} in the header" for key in fields if key not in known]
        if header.cwd is not None and not is_absolute(header.cwd):
            problems.append("the header's cwd is not an absolute path")
        if header.origin == "":
            problems.append("the header's origin is empty")
        elif header.origin not in (None, "subagent"):
            signs.append(f'the origin "{header.origin}"')
        self.index.faults += [newer_fault(sign, offset=0) for sign in signs]
        self.index.faults += [fault("bad-header", problem, offset=0) for problem in problems]


def _is_child(child: Any) -> bool:
    return (
        isinstance(child, dict)
        and is_count(child.get("version"))
        and child.get("mode") in _CHILD_MODES.get(child["version"], ())
        and isinstance(child.get("childId"), str)
        and is_count(child.get("childCreatedAt"))
        and isinstance(child.get("label", None if child["mode"] == "continuable" else ""), str)
    )
