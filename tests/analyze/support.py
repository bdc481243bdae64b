"""Make the logs that no recording offers."""

from __future__ import annotations

import json
from datetime import UTC, datetime
from pathlib import Path

from tests.rig import Json, rows, write_log

ANALYZERS = ("analyze", "overview", "turnstats", "keptstats", "stateevents", "refcheck", "samples", "byday", "tail")
START = int(datetime(2026, 3, 1, 9, tzinfo=UTC).timestamp() * 1000)
HOUR = 3_600_000


def of_type(events: list[Json], name: str) -> list[Json]:
    return [event for event in events if event["type"] == name]


def over_days(log: Path, turns_per_day: list[int]) -> list[Json]:
    """The log's rows, with its turns ten minutes apart from 09:00 UTC on successive days from 1 March 2026."""
    starts = [START + (24 * day * 6 + n) * HOUR // 6 for day, turns in enumerate(turns_per_day) for n in range(turns)]
    header, *events = rows(log)
    time = START
    for event in events:
        if event["type"] == "turn/start":
            time = starts[event["data"]["turn"] - 1]
        event["time"] = time
    return [header | {"createdAt": START}, *events]


def view_of(page: Path) -> Json:
    """What the page's script is given to show."""
    return json.loads(page.read_text(encoding="utf-8").partition('"application/json">')[2].partition("</script>")[0])


def written(folder: Path, lines: list[Json]) -> Path:
    return write_log(folder / "edited.jsonl.zstd", lines, per_frame=50)
