"""What a live log holds beyond some other version of it."""

import copy

from dshslim.rewrite.graft import is_upload_marker
from dshslim.session.clock import format_time
from dshslim.session.index import Index


def substantial(live: Index, start: int) -> list[int]:
    """The events from `start` on, apart from the markers that DSH adds when it merely opens or uploads a session."""
    return [seq for seq in range(start, len(live)) if not _is_marker(live.type_of(seq))]


def _is_marker(name: str) -> bool:
    return name == "session/end-seed" or is_upload_marker(name)


def before_late_markers(live: Index, other: Index) -> Index:
    """A view of `live` that ends before the markers which it gained after `other` was made."""
    end, known = len(live), set(zip(other.times, other.kinds, strict=True))
    while end and _is_marker(live.type_of(end - 1)) and (live.times[end - 1], live.kinds[end - 1]) not in known:
        end -= 1
    view = copy.copy(live)
    view.kinds = live.kinds[:end]  # which gives an index its length; no fold holds a marker
    return view


def missing_from(other: Index, live: Index) -> list[int]:
    """The last events of `live`, which came after `other` was made."""
    cut = other.opening
    if (
        cut
        and cut != live.opening
        and 0 < cut.source_events <= len(live)
        and live.times[cut.source_events - 1] == cut.cut_at
    ):
        start = cut.source_events
    else:
        # Times survive every rewrite. The last one is looked for, not compared, since clocks get set back.
        known = {*other.times, *([cut.cut_at] if cut else [])}
        start = next((seq + 1 for seq in reversed(range(len(live))) if live.times[seq] in known), 0)
    held = set(zip(other.times, other.kinds, strict=True)) if start < len(live) else set()
    return [seq for seq in substantial(live, start) if (live.times[seq], live.kinds[seq]) not in held]


def in_words(live: Index, seqs: list[int]) -> str:
    turns = sum(turn.start >= seqs[0] for turn in live.turns)
    return f"events: {len(seqs):,}, turns: {turns:,}, since {format_time(live.times[seqs[0]])}"
