"""What a person reads on unfolding our checkpoint in DSH's chat view.

The view shows the `compaction/summary` event, and the model gets the checkpoint message. Only the event has the note.
"""

from datetime import UTC

from dshslim import shell
from dshslim.log import layout
from dshslim.log.jsontext import Json
from dshslim.session.clock import day_of
from dshslim.session.content import text_block, text_of
from dshslim.session.index import Opening

_LEAD = "**dshslim moved "


def archive_note(record: Opening, ended: int) -> Json:
    """Dates are in UTC, so that a cut gives the same bytes anywhere."""
    count, first, last = record.turns_dropped, day_of(record.began or ended, UTC), day_of(ended, UTC)
    turns = "the first turn" if count == 1 else f"the first {count:,} turns"
    dates = f"on {first}" if first == last else f"from {first} to {last}"
    folder = layout.session_folder(record.session or "")  # unlike the id, it cannot hold Markdown's backtick
    name = f"-- {shell.quote(folder)}" if folder.startswith("-") else shell.quote(folder)
    return text_block(
        f"{_LEAD}{turns} of this session to an archive.** That part took place {dates} (UTC).\n\n"
        f"- To search it, run `dshslim search {name} WORDS` in a terminal.\n"
        f"- To undo the last slim, quit DSH and run `dshslim rollback {name}`. What was said since then is kept.\n\n"
        "In place of those turns, the model got the text below.\n\n---\n\n"
    )


def without_archive_note(summary_event: Json) -> list[Json]:
    blocks: list[Json] = summary_event["summary"]
    has_note = summary_event.get("provider") == "dshslim" and text_of(blocks[:1]).startswith(_LEAD)
    return blocks[1:] if has_note else blocks
