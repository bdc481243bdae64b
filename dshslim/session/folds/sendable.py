"""Faults with which DSH resumes a log, and then fails every turn. Only a thorough scan looks inside blocks for them."""

import re
from typing import Any

from dshslim.log.jsontext import mask_lone_surrogates
from dshslim.log.models import Event, MessageData
from dshslim.session.catalog import TABLE
from dshslim.session.folds.base import Fold, Handler, is_name
from dshslim.session.folds.inbox import InboxFold
from dshslim.session.index import Index, QueuedMessage

SANDBOX_MODES = ("read-only", "workspace-write", "danger-full-access")  # the narrowest first
_MESSAGES = {
    "lone-surrogate": "holds half of a surrogate pair",
    "bad-block": "holds a block without a type, or an image without its attachment",
}


class SendableFold(Fold):
    def __init__(self, index: Index, inbox: InboxFold, thorough: bool) -> None:
        super().__init__(index)
        self._inbox, self._thorough = inbox, thorough
        self._suspects: dict[str, set[int]] = {"lone-surrogate": set(), "bad-block": set()}

    def handlers(self) -> dict[str, Handler]:
        if not self._thorough:
            return {}
        return {
            "user/message": lambda event: self._look(event.seq, event.data),
            **dict.fromkeys(("developer/message", "assistant/message", "tool/result"), self._step_message),
        }

    def finish(self) -> None:
        index, queued = self.index, self._inbox.queued()
        if self._thorough:
            self._check_updates()
            self._check_sandbox()
            self._suspects["bad-block"].update(item.seq for item in queued if not self._can_be_sent(item))
        self._suspects["lone-surrogate"] |= index.surrogates
        for code, seqs in self._suspects.items():
            for seq in seqs.intersection(index.surface) if seqs else ():
                self.report(code, seq, f"a message that the model sees {_MESSAGES[code]}")
            for seq in seqs.intersection(item.seq for item in queued):
                self.report(code, seq, f"queued input {_MESSAGES[code]}")

    def _step_message(self, event: Event[Any]) -> None:
        self._look(event.seq, event.data.message)

    def _can_be_sent(self, item: QueuedMessage) -> bool:
        content = self.index.payload(item.seq)["inserted"][item.position].get("content")
        return all(map(is_sendable, content)) if isinstance(content, list) else not isinstance(content, str)

    def _look(self, seq: int, message: MessageData) -> None:
        for at, block in enumerate(message.content):
            if block.type == "tool-call":
                # Arguments are JSON inside a string, and DSH parses them before it sends them.
                if type(block.arguments) is str and "\\u" in block.arguments:
                    arguments = block.arguments.encode()
                    if mask_lone_surrogates(arguments) != arguments:
                        self._suspects["lone-surrogate"].add(seq)
            elif not is_name(block.type) or (
                block.type == "image" and not is_sendable(self.index.message(seq)["content"][at])
            ):
                self._suspects["bad-block"].add(seq)

    def _check_updates(self) -> None:
        index = self.index
        if index.errors:  # a lost result or input has been reported for what it is
            return
        sent = index.visible_seqs()
        roles = "".join((TABLE[index.kinds[seq]].role or "?")[0] for seq in sent)
        for found in re.finditer("(?<=a)[sd]+a", roles):  # assistant, system or developer, assistant
            self.report(
                "stranded-update", sent[found.start()], "a change of prompt or tools stands between two replies"
            )

    def _check_sandbox(self) -> None:
        index = self.index
        seq = index.last_of("sandbox/mode")
        if seq is not None and not any(found.code == "newer-dsh" for found in index.faults):
            setting = index.payload(seq)
            if isinstance(setting, dict) and setting.get("mode") not in (None, *SANDBOX_MODES):
                self.report("unknown-sandbox", seq, "DSH knows no such sandbox mode")


def is_sendable(block: Any) -> bool:
    """A type that is not known here may be a plugin's, or a newer DSH's."""
    if not isinstance(block, dict) or not is_name(block.get("type")):
        return False
    return block["type"] != "image" or isinstance(block.get("attachment"), dict)
