"""Refuse an output path that would overwrite the input, or that would disturb DSH."""

import os
from pathlib import Path

from dshslim.errors import RefusedError
from dshslim.log import layout
from dshslim.log.header import Header

_ELSEWHERE = "Write it outside DSH's sessions folder, then install it with `dshslim swap`."


def check_destination(source: Path, target: Path, header: Header, *, force: bool) -> None:
    if target.exists() and target.samefile(source):
        raise RefusedError(
            "out-is-in", f"OUT is the input itself: {target}", "Name another file; `dshslim slim` works in place."
        )
    if target.is_dir():
        raise RefusedError("out-is-folder", f"OUT is a folder: {target}", "Name a file.")
    if not target.parent.is_dir():
        raise RefusedError("no-folder", f"the folder {target.parent} does not exist", "Create it first.")
    for place in {target.parent.resolve() / target.name, target.resolve()}:
        if problem := _disturbance(place, header):
            raise RefusedError("would-disturb-dsh", f"{target} would disturb DSH: {problem}", _ELSEWHERE)
    if os.path.lexists(target) and not force:
        raise RefusedError("out-exists", f"{target} exists", "Name another file, or give --force to replace it.")
    if target.exists() and not target.is_file():
        raise RefusedError(
            "out-is-special", f"OUT is not a regular file: {target}", "Name a file; --dry-run writes none."
        )


def _is_project(folder: Path) -> bool:
    """DSH takes every folder directly below its sessions root for a project, whatever its name."""
    root = folder.parent
    is_root = root.name == "sessions" and any(layout.is_project_folder(child.name) for child in root.iterdir())
    return is_root or layout.is_project_folder(folder.name)


def _disturbance(target: Path, header: Header) -> str | None:
    name, folder = target.name.lower(), target.parent
    if name.endswith((".jsonl", ".jsonl.zstd")) and _is_project(folder):
        return "a log directly in a project folder stops every session from opening"
    if not _is_project(folder.parent):
        return None
    if name == "session.lock":
        return "that is the file which DSH locks"
    if layout.generation(name) is None:
        return None
    if any(layout.generation(other.name) is not None for other in folder.iterdir()):
        return "that folder holds a session's log, which only a swap may replace or add to"
    root, compressed = folder.parent.parent, name.endswith(".zstd")
    own_folder = layout.session_folder(header.id)
    if target != root / layout.project_folder(header.cwd) / own_folder / layout.log_name(compressed=compressed):
        return "a log under another session's name, or under another version, stops DSH from listing any session"
    for other in root.glob("*/*/session*.jsonl*"):
        if layout.generation(other.name) is not None and (
            other.parent.name == own_folder or other.name.endswith(".zstd") != compressed
        ):
            return f"it conflicts with {other}"
    return None
