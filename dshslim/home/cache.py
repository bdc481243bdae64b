"""DSH's projection cache. Nothing ties a record to a log's content, so DSH would trust one made from the old log."""

import re
from pathlib import Path
from typing import Any

from dshslim.home.lease import taking_turns
from dshslim.home.locate import Session
from dshslim.log.durable import sync_folder, write_whole
from dshslim.log.jsontext import Json, dig, dumps, loads
from dshslim.rewrite.closers import closers
from dshslim.rewrite.inherited import blocking_errors
from dshslim.session.index import Index

_KNOWN_VERSION = 7
# DSH's session list shows these. From seq -1 it replays the whole log on top of them, so they suit any log.
_LISTED_ROWS = ("title", "sessionListMetadata")


def record_path(session: Session) -> Path | None:
    """None for an id that DSH never caches."""
    folder = session.require_home() / "storages" / "session_projcache" / "sessions"
    return folder / f"{session.id}.json" if re.fullmatch(r"[A-Za-z0-9_-]+", session.id) else None


def legacy_path(home: Path) -> Path:
    return home / "storages" / "session_projcache.json"


def read_json(path: Path | None) -> Any:
    """None for a file that is missing or no JSON, both of which DSH passes over."""
    try:
        return loads(path.read_bytes()) if path else None
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None


def legacy_records(home: Path) -> Json:
    records = dig(read_json(legacy_path(home)), "tables", "sessions")
    return records if isinstance(records, dict) else {}


def cached_record(session: Session, legacy: Json) -> Any:
    return dig(read_json(record_path(session)), "record") or legacy.get(session.id)


def evict(session: Session) -> list[Path]:
    """Returns the files that had to change. Deleting the record would untitle the session and revive legacy ones."""
    changed, home = [], session.require_home()
    if _reset(legacy_records(home).get(session.id)):
        with taking_turns(home):  # one file holds every session's record
            document = read_json(legacy := legacy_path(home))
            if _reset(dig(document, "tables", "sessions", session.id)):
                write_whole(legacy, dumps(document), like=legacy.stat())
                changed.append(legacy)
    path = record_path(session)
    document = read_json(path)
    version = dig(document, "version")
    if path and isinstance(version, int) and version > _KNOWN_VERSION:
        path.unlink()  # what its rows mean is unknown, and a missing record is always right
        sync_folder(path.parent)
        changed.append(path)
    elif path and _reset(dig(document, "record")):
        write_whole(path, dumps(document), like=path.stat())
        changed.append(path)
    return changed


def _reset(record: Any) -> bool:
    rows = dig(record, "rows")
    if not isinstance(rows, dict):
        return False
    record["rows"] = {key: rows[key] | {"seq": -1} for key in _LISTED_ROWS if isinstance(rows.get(key), dict)}
    return bool(record["rows"] != rows)


def folded_rows(record: Any) -> dict[str, Json]:
    """The rows that stand for part of a log. An evicted record has none."""
    rows = dig(record, "rows")
    found = rows.items() if isinstance(rows, dict) else ()
    return {key: row for key, row in found if type(dig(row, "seq")) is int and row["seq"] >= 0}


def disagreement(record: Any, index: Index) -> str | None:
    """How the record shows that it was folded from another log, if it does."""
    if dig(record, "identity", "createdAt") != index.header.created_at:
        return None  # DSH does not use it
    rows = folded_rows(record)
    last = max((row["seq"] for row in rows.values()), default=-1)
    # Reading a session without resuming it closes an open turn in memory, and DSH may cache that.
    if last >= len(index) and (blocking_errors(index) or last >= len(index) + len(closers(index))):
        return f"it reaches seq {last:,}, but the log ends at seq {len(index) - 1:,}"
    if boundary := rows.get("turnBoundary"):
        end = boundary["seq"] + 1
        turns = sum(turn.start < end for turn in index.all_turns)
        for field, value in (("lastTurn", turns), ("lastStepStartSeq", index.last_of("step/start", end))):
            if (cached := dig(boundary, "val", field)) not in (None, value):
                return f"its {field} is {cached}, but the log gives {value}"
    prompt = dig(rows, "titleInput", "val", "lastSeq")
    if type(prompt) is int and index.sources.get(prompt) != "user":
        return f"it has a prompt at seq {prompt:,}, where the log has none"
    return None
