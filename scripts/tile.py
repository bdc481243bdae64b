"""Make a large valid log by repeating UNIT, a recording of the `heavy` or `auto-compacted` scenario.

16 copies of `heavy` give about 75 MB and 83,000 events, in frames as small as DSH writes them.
"""

from __future__ import annotations

import argparse
import json
import re
import sys
from pathlib import Path
from typing import Any

import zstandard

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.rig.logs import Json, encode, frames

# The last four digits of every UUID and call id give way to the number of the copy.
ID_TAIL = re.compile(rb'(-[0-9a-f]{8}|"call_[0-9a-f]{16})[0-9a-f]{4}"')
DAY_MS = 86_400_000


def shifted(value: Any, by: int) -> Any:
    return [shifted(item, by) for item in value] if isinstance(value, list) else value + by


def shift(event: Json, seqs: int, turns: int, days: int) -> None:
    data = event["data"]
    event["time"] += days * DAY_MS
    if data.get("turn"):
        data["turn"] += turns
    for holder, keys in (
        (event, ["seq", "sourceEventSeqs"]),
        (event.get("surfaceOp"), ["startSeq", "endSeq"]),
        (data, ["throughSeq", "messageSeqs", "shadowedSeqs"]),
        (data.get("shadowedRange"), ["start", "end"]),
    ):
        if isinstance(holder, dict):
            holder.update({key: shifted(holder[key], seqs) for key in keys if key in holder})


class Surface:
    """Joins the copies into one conversation, so that the context stays as small as the unit's."""

    def __init__(self) -> None:
        self.nodes: list[int] = []
        self.span: list[int] = []

    def add(self, event: Json) -> None:
        nodes, data, op = self.nodes, event["data"], event.get("surfaceOp")
        if event["type"] == "system/message" and nodes:  # later copies replace the head
            op = event["surfaceOp"] = {"op": "replace", "startSeq": nodes[0], "endSeq": nodes[0]}
            event["sourceEventSeqs"] = nodes[:1]
        elif event["type"] == "compaction/summary":  # a summary also covers what earlier copies left
            self.span = nodes[1 : nodes.index(data["shadowedRange"]["end"]) + 1]
            data["shadowedSeqs"], data["shadowedRange"]["start"] = self.span, self.span[0]
        elif event["type"] == "user/message" and op != "append":
            op["startSeq"], event["sourceEventSeqs"] = self.span[0], self.span
        if op == "append":
            nodes.append(event["seq"])
        elif op:
            nodes[nodes.index(op["startSeq"]) : nodes.index(op["endSeq"]) + 1] = [event["seq"]]


def tile(unit: Path, out: Path, copies: int) -> None:
    """Write `copies` of the unit, a day apart, the last on the unit's own date."""
    header, *batches = frames(unit.read_bytes())
    seqs = sum(batch.count(b"\n") for batch in batches)
    turns = sum(batch.count(b'{"type":"turn/start"') for batch in batches)
    compress = zstandard.ZstdCompressor(write_checksum=True).compress
    surface = Surface()
    with out.open("wb") as file:
        file.write(compress(header))
        for copy in range(copies):
            for batch in batches:
                events = [json.loads(line) for line in ID_TAIL.sub(rb'\g<1>%04x"' % copy, batch).splitlines()]
                for event in events:
                    shift(event, copy * seqs, copy * turns, copy - copies + 1)
                    surface.add(event)
                file.write(compress(encode(events)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("unit", type=Path, metavar="UNIT")
    parser.add_argument("out", type=Path, metavar="OUT")
    parser.add_argument("copies", type=int, metavar="COPIES")
    options = parser.parse_args()
    if not options.unit.is_file():
        parser.error(f"{options.unit} is not a file")
    if options.out.exists() and options.out.samefile(options.unit):
        parser.error("OUT is UNIT")
    tile(options.unit, options.out, options.copies)


if __name__ == "__main__":
    main()
