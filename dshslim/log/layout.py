"""The names under which DSH keeps a log: `sessions/<project>/<id>/session.v4.jsonl.zstd`."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

_GENERATION = re.compile(r"session(?:\.v([1-9]\d*))?\.jsonl(\.zstd)?")
_PROJECT = re.compile(r"--.+--|_no-cwd")
_LONGEST_PROJECT = 251
SIGNS_OF_A_HOME = ("profiles", "storages", "attachments", "cordis.patch.yml", "dshslim")


def log_name(*, compressed: bool, version: int = 4) -> str:
    return f"session{f'.v{version}' if version else ''}.jsonl{'.zstd' if compressed else ''}"


def generation(name: str) -> int | None:
    """The format version that DSH reads from a file name, if it takes the file for a log."""
    match = _GENERATION.fullmatch(name)
    return int(match[1] or 0) if match else None


def live_name(names: Iterable[str]) -> str | None:
    """The highest generation among a folder's files, which is the only one that DSH reads."""
    logs = [(number, name) for name in names if (number := generation(name)) is not None]
    return max(logs)[1] if logs else None


def older_files(log: Path) -> list[Path]:
    """DSH leaves the log of an older format in place when it migrates a session."""
    versions = {path: generation(path.name) for path in sorted(log.parent.glob("session*.jsonl*"))}
    live = generation(log.name) or 0
    return [path for path, version in versions.items() if version is not None and version < live and path.is_file()]


def is_project_folder(name: str) -> bool:
    return _PROJECT.fullmatch(name) is not None


def is_live_in_a_home(log: Path) -> bool:
    """As far as its absolute path shows: a sessions folder that was moved out of its home is not recognised."""
    project = log.parent.parent
    return (
        is_project_folder(project.name)
        and project.parent.name == "sessions"
        and any(os.path.exists(project.parent.parent / sign) for sign in SIGNS_OF_A_HOME)
        and live_name(path.name for path in log.parent.glob("session*")) == log.name
    )


def session_folder(session_id: str) -> str:
    return "~002E" * len(session_id) if session_id in (".", "..") else _escape(session_id)


def session_id(folder: str) -> str:
    """The inverse of `session_folder`."""

    def text(match: re.Match[str]) -> str:
        return bytes.fromhex(match[0].replace("~", "")).decode("utf-16-be", "surrogatepass")

    return re.sub(r"(?:~[0-9A-F]{4})+", text, folder)


def project_folder(cwd: str | None) -> str:
    if cwd is None:
        return "_no-cwd"
    name = _escape(re.sub(r"[/\\:]+", "-", cwd)).lstrip("-") or "root"
    return f"--{name[:_LONGEST_PROJECT]}--"


def _escape(text: str) -> str:
    def units(match: re.Match[str]) -> str:
        return "~" + match[0].encode("utf-16-be", "surrogatepass").hex("~", 2).upper()

    return re.sub(r"[^A-Za-z0-9._-]+", units, text)
