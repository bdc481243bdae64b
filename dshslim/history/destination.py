"""One export of a history, to a file or a stream."""

from collections.abc import Iterator
from datetime import tzinfo
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

from dshslim.history.export import json_document, json_lines, markdown
from dshslim.history.timeline import History, Selection
from dshslim.log.durable import synced
from dshslim.session.messages import Message
from dshslim.shell import printable
from dshslim.transform.destination import check_destination, output_file


class Export(Struct):
    history: History
    selection: Selection
    zone: tzinfo | None
    messages: int = 0  # written so far

    def save(self, target: Path, form: str | None = None, *, force: bool = False) -> None:
        """The file's suffix is the default `form`."""
        check_destination(self.history.newest_log, target, None, force=force, home=self.history.session.home)
        with output_file(target) as stage, synced(stage) as file:
            self.write(file, form or target.suffix.lower().removeprefix("."))

    def write(self, file: BinaryIO, form: str | None) -> None:
        """As "json" or "jsonl", and else as Markdown. It is UTF-8 whatever the code page."""
        if form in ("json", "jsonl"):
            pieces = (json_document if form == "json" else json_lines)(self.history, self._counted(), self.zone)
        else:
            pieces = markdown(self.history, self._counted(), self.zone, printable)
        file.writelines(piece.encode(errors="backslashreplace") for piece in pieces)
        file.flush()

    def _counted(self) -> Iterator[Message]:
        for message in self.history.messages(self.selection):
            self.messages += 1
            yield message
