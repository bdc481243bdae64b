"""A pruned tool result may differ from its original only in content."""

import hashlib
from typing import Any

import msgspec

from dshslim.language import tr
from dshslim.log.models import SurfaceEvent
from dshslim.session.catalog import KIND
from dshslim.session.folds.base import Fold, Handler
from dshslim.session.index import Index

_RESULT = KIND["tool/result"]


class PrunedFold(Fold):
    """Only a thorough scan has it. A pair whose lines are no longer at hand is read again at the end, in log order."""

    def __init__(self, index: Index) -> None:
        super().__init__(index)
        self._digests: dict[int, bytes] = {}

    def handlers(self) -> dict[str, Handler]:
        return {"tool/result": self._result}

    def finish(self) -> None:
        index, digests = self.index, self._digests
        pairs = {
            seq: gone[0] for seq, gone in index.replaced.items() if index.kinds[seq] == _RESULT == index.kinds[gone[0]]
        }
        for seq in sorted({*pairs, *pairs.values()} - digests.keys()):
            self._digest(seq)
        for seq, original in pairs.items():
            if digests[seq] != digests[original]:
                self.report(
                    "result-rewrite",
                    seq,
                    tr("the replacement of seq {original} changes more than its content", original=original),
                )

    def _result(self, event: SurfaceEvent[Any]) -> None:
        if gone := self.index.replaced.get(event.seq):
            for seq in (gone[0], event.seq):
                if self.index.kinds[seq] == _RESULT and self.index.log.is_at_hand(seq):
                    self._digest(seq)

    def _digest(self, seq: int) -> None:
        data = self.index.readable_payload(seq)
        if isinstance(data, dict) and isinstance(data.get("message"), dict):
            data["message"].pop("content", None)
        self._digests[seq] = hashlib.sha256(msgspec.json.encode(data, order="sorted")).digest()
