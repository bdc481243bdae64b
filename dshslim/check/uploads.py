"""Would DSH upload the same from a cut log as from its original?"""

from collections.abc import Iterator

from dshslim.check.difference import Difference
from dshslim.check.transcript import Alignment
from dshslim.language import tr
from dshslim.session.catalog import KIND
from dshslim.session.index import Index
from dshslim.session.watermark import UPLOAD_MARKER


def upload_differences(original: Index, cut: Index, alignment: Alignment) -> Iterator[Difference]:
    was, now = original.sent_through, cut.sent_through
    kept = alignment.pairs.items()
    again = sum(old <= was and new > now for old, new in kept)
    if was >= 0:
        # Ahead of the kept turns, only what was waiting in the original may wait.
        waiting = {(original.kinds[seq], original.times[seq]) for seq in range(was + 1, len(original))}
        again += sum(
            cut.kinds[seq] != KIND[UPLOAD_MARKER] and (cut.kinds[seq], cut.times[seq]) not in waiting
            for seq in range(now + 1, alignment.new_start)
        )
    if again:
        what = tr(
            "DSH's next request would upload {count:,} events that it would not have uploaded from the original",
            count=again,
        )
        yield Difference("upload", what)
    is_skipped = was < 0 <= now or any(old > was and new <= now for old, new in kept)
    if is_skipped and cut.last_upload not in alignment.edits:
        yield Difference("upload", tr("events that DSH has not uploaded yet are marked as uploaded"))
