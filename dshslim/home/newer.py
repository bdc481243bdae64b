"""What a live log holds beyond some other version of it."""

from dshslim.session.catalog import BY_NAME, Carry
from dshslim.session.clock import format_time
from dshslim.session.index import Index


def substantial(live: Index, start: int) -> list[int]:
    """The events from `start` on, apart from the markers that DSH adds when it merely opens or uploads a session."""
    return [seq for seq in range(start, len(live)) if not _is_marker(live.type_of(seq))]


def _is_marker(name: str) -> bool:
    return name == "session/end-seed" or (name in BY_NAME and BY_NAME[name].carry is Carry.NEVER)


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
