"""Carry out a plan: the lines of the new log."""

from collections.abc import Callable, Iterator
from itertools import takewhile

from dshslim.log.rows import Row, parse_row
from dshslim.log.writer import write_log
from dshslim.rewrite import shrink
from dshslim.rewrite.meter import span_tokens
from dshslim.rewrite.narrow import CHECKPOINT
from dshslim.rewrite.plan import Plan
from dshslim.session.catalog import BY_NAME
from dshslim.session.content import usage_in
from dshslim.session.emptied import Hidden, spare_streams, without_stream
from dshslim.session.index import Index
from dshslim.session.positions import remap, span_fields
from dshslim.session.watermark import UPLOAD_MARKER, move_marker

_MOST_HELD_BYTES = 64 << 20


def write_planned(index: Index, plan: Plan, write: Callable[[bytes], object], *, compress: bool) -> int:
    """Write the new log, and the files of any externalized text. Returns the log's size."""
    return write_log(write, index.log.header_line, _lines(index, plan, shrink.file_store), compress=compress)


def planned_size(index: Index, plan: Plan, *, compress: bool) -> int:
    """The exact size of the new log. Nothing is written."""
    return write_log(len, index.log.header_line, _lines(index, plan, shrink.address_only), compress=compress)


def planned_output(index: Index, plan: Plan, *, compress: bool) -> tuple[int, list[bytes] | None]:
    """`planned_size`, and the log's bytes if they can stand in for `write_planned` and are few enough to hold."""
    pieces: list[bytes] = []
    room = -1 if plan.externalized else _MOST_HELD_BYTES

    def hold(data: bytes) -> None:
        nonlocal room
        room -= len(data)
        if room >= 0:
            pieces.append(bytes(memoryview(data)))  # the copy lets go of the compressor's larger buffer

    size = write_log(hold, index.log.header_line, _lines(index, plan, shrink.address_only), compress=compress)
    return size, pieces if room >= 0 else None


def fits_in(index: Index, plan: Plan, limit: int, *, compress: bool) -> bool:
    """Whether the new log has at most `limit` bytes. It reads no further than it must to tell."""
    size = 0

    def count(data: bytes) -> None:
        nonlocal size
        size += len(data)

    lines = takewhile(lambda _: size <= limit, _lines(index, plan, shrink.address_only))
    return write_log(count, index.log.header_line, lines, compress=compress) <= limit


def _lines(index: Index, plan: Plan, store_in: shrink.StoreFactory) -> Iterator[bytes]:
    options, dropped = plan.options, plan.dropped
    store = store_in(options.external_dir) if options.external_dir else None
    amended_summaries = {
        c.summary: plan.amended[c.checkpoint] for c in index.compactions if c.checkpoint in plan.amended
    }
    streams, hidden = spare_streams(index, plan.cut) if options.strip_streams else set(), Hidden(index)
    edited = {*plan.prices, *plan.usage, *amended_summaries, *(plan.surface.spans if plan.prices else ())}

    for event in plan.opening:
        yield (_moved(index, plan, parse_row(index.line(event))) if isinstance(event, int) else event).line()
    moves_events = plan.moves_events
    for seq in range(plan.cut, len(index)):
        if seq in dropped:
            continue
        line = without_stream(index.line(seq), index.kinds[seq]) if seq in streams else index.line(seq)
        if not moves_events and seq not in edited:
            yield line
            continue
        row = parse_row(line)
        if seq in plan.emptied or seq in plan.externalized:
            payload = row.payload()
            if seq in plan.emptied:
                hidden.empty(seq, payload)
            if seq in plan.externalized and store and options.externalize:
                shrink.externalize(row.type, payload, options.externalize, store)
            row.set_payload(payload)
        if seq in plan.amended:
            row.set_payload(row.payload() | {"content": plan.amended[seq].content})
        elif seq in amended_summaries:
            payload = row.payload() | {"summary": amended_summaries[seq].summary}
            if options.no_summary and "rawOutput" in payload:
                payload["rawOutput"] = []
            row.set_payload(payload)
        if seq in plan.usage:
            _correct_usage(row, plan.usage[seq])
        yield _moved(index, plan, row).line()


def _moved(index: Index, plan: Plan, row: Row) -> Row:
    seq = row.seq
    if plan.moves_events and row.type == UPLOAD_MARKER:
        move_marker(row, plan.watermark)
    elif plan.moves_events and seq in index.notices:
        # Of the carried events, only card decisions are sure to keep their order among each other.
        remap(row, lambda old: plan.seqs.get(old) if old >= plan.cut or old in index.unknown else None)
    elif plan.moves_events:
        remap(row, plan.seqs.get, index.unknown.get(seq))
    if seq in plan.surface.spans:
        _narrow(index, plan, row)
    has_turn = row.type not in BY_NAME or BY_NAME[row.type].has_turn
    if plan.turn_shift and has_turn and (turn := row.turn()) is not None and turn >= plan.first_turn:
        row.set_turn(turn + plan.turn_shift)
    row.seq = plan.seqs.get(seq) or 0
    return row


def _narrow(index: Index, plan: Plan, row: Row) -> None:
    old_span = plan.surface.spans[row.seq]
    span = [plan.checkpoint_seq if node == CHECKPOINT else plan.seqs.get(node) for node in old_span]
    if row.seq in index.replaced:
        row.surface_op |= {"startSeq": span[0], "endSeq": span[-1]}
        if old_span[0] == CHECKPOINT:
            row.source_event_seqs.append(span[0])
        return
    payload = row.payload()
    payload |= span_fields(payload, span)
    if old_span != index.priced[row.seq] or not plan.prices.keys().isdisjoint(old_span):
        payload["shadowedTokenCount"] = span_tokens(index, plan, old_span)
    row.set_payload(payload)


def _correct_usage(row: Row, input_tokens: int) -> None:
    payload = row.payload()
    figures = [usage for record in payload["stream"] if (usage := usage_in(record))]
    if row.type == "assistant/message" and (not figures or "usage" in payload):
        if not isinstance(payload.get("usage"), dict):
            payload["usage"] = {}
        figures.append(payload["usage"])
    for usage in figures:
        if type(usage.get("outputTokens")) is not int:
            usage["outputTokens"] = 0
        usage["inputTokens"] = input_tokens
        usage.update({key: 0 for key in ("cacheReadTokens", "cacheWriteTokens") if key in usage})
        if "totalTokens" in usage:
            usage["totalTokens"] = input_tokens + usage["outputTokens"]
    row.set_payload(payload)
