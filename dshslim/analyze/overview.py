"""`overview`: which session this is, and how its context came to be what it is."""

from collections import Counter
from pathlib import Path
from typing import Literal

from msgspec import Struct

from dshslim.analyze.breakdown import count_events
from dshslim.analyze.event_summary import session_turn_at, summary_of, turn_number
from dshslim.log import layout
from dshslim.log.header import Header
from dshslim.log.jsontext import dig
from dshslim.session.catalog import TABLE
from dshslim.session.faults import Fault
from dshslim.session.index import Compaction, Index
from dshslim.session.state import context_window, request_config, title

Status = Literal["done", "failed", "unfinished", "dshslim"]


class SurfaceOperations(Struct, frozen=True):
    appended: int
    checkpoints: int
    pruned_results: int
    prompt_rewrites: int
    other_replacements: int
    images_offloaded: int


class CompactionFacts(Struct, frozen=True):
    seq: int
    time: int
    turn: int | None
    session_turn: int | None
    status: Status
    messages_hidden: int
    tokens_hidden: int
    error: str | None


class OlderFile(Struct, frozen=True):
    name: str
    version: int
    bytes: int


class Overview(Struct, frozen=True):
    header: Header
    log: Path
    bytes: int
    title: str | None
    provider: str | None
    model: str | None
    events: int
    turns: int
    turns_dropped_earlier: int
    visible_messages: int
    tokens: int
    window: int | None
    first_activity: int | None
    last_activity: int | None
    surface: SurfaceOperations
    compactions: list[CompactionFacts]
    older_files: list[OlderFile]
    faults: list[Fault]


def overview(index: Index) -> Overview:
    config = request_config(index)
    provider, model = dig(config, "provider"), dig(config, "model")
    return Overview(
        header=index.header,
        log=index.log.path,
        bytes=index.log.size,
        title=title(index),
        provider=provider if isinstance(provider, str) else None,
        model=model if isinstance(model, str) else None,
        events=count_events(index),
        turns=len(index.turns),
        turns_dropped_earlier=index.opening.turns_dropped if index.opening else 0,
        visible_messages=len(index.visible_seqs()),
        tokens=index.context_tokens,
        window=context_window(index),
        first_activity=index.times[index.turns[0].start] if index.turns else None,
        last_activity=index.times[-1] if len(index) else None,
        surface=_operations(index),
        compactions=[_compaction(index, bracket) for bracket in index.compactions],
        older_files=_older_files(index.log.path),
        faults=index.faults,
    )


def _operations(index: Index) -> SurfaceOperations:
    replacing = Counter("checkpoint" if index.is_checkpoint(seq) else index.type_of(seq) for seq in index.replaced)
    messages = sum(index.kinds.count(kind) for kind, row in enumerate(TABLE) if row.role)
    return SurfaceOperations(
        appended=messages - len(index.replaced),
        checkpoints=replacing.pop("checkpoint", 0),
        pruned_results=replacing.pop("tool/result", 0),
        prompt_rewrites=replacing.pop("system/message", 0),
        other_replacements=replacing.total(),
        images_offloaded=sum(map(len, index.offloaded.values())),
    )


def _compaction(index: Index, bracket: Compaction) -> CompactionFacts:
    hidden = [] if bracket.checkpoint is None else index.replaced.get(bracket.checkpoint, [])
    return CompactionFacts(
        seq=bracket.start,
        time=index.times[bracket.start],
        turn=turn_number(index, bracket.start),
        session_turn=session_turn_at(index, bracket.start),
        status=_status(index, bracket),
        messages_hidden=len(hidden),
        tokens_hidden=index.talk_tokens(hidden),
        error=summary_of(index, bracket.end) if bracket.failed and bracket.end is not None else None,
    )


def _status(index: Index, bracket: Compaction) -> Status:
    if bracket.failed:
        return "failed"
    if bracket.end is None:
        return "unfinished"
    if index.opening is None or bracket.summary is None or bracket is not index.compactions[0]:
        return "done"
    return "dshslim" if dig(index.payload(bracket.summary), "provider") == "dshslim" else "done"


def _older_files(log: Path) -> list[OlderFile]:
    return [
        OlderFile(path.name, layout.generation(path.name) or 0, path.stat().st_size) for path in layout.older_files(log)
    ]
