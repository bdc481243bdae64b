"""Include and exclude patterns. One fits a session by its id, its workspace, or a folder above that."""

import os
from fnmatch import fnmatchcase

from dshslim.log import layout
from dshslim.watch.settings import Settings


def is_watched(settings: Settings, session_id: str, workspace: str | None) -> bool:
    if any(fits(pattern, session_id, workspace) for pattern in settings.exclude):
        return False
    return not settings.include or any(fits(pattern, session_id, workspace) for pattern in settings.include)


def fits(pattern: str, session_id: str, workspace: str | None) -> bool:
    wanted = _loose(os.path.expanduser(pattern) if pattern.startswith(("~/", "~\\")) else pattern)
    names = [_loose(session_id), _loose(layout.session_folder(session_id))]
    if workspace:
        parts = _loose(workspace).split("/")
        names += ["/".join(parts[:depth]) for depth in range(1, len(parts) + 1)]
    # A name pasted as it is may hold brackets.
    return any(name == wanted or fnmatchcase(name, wanted) for name in names)


def _loose(text: str) -> str:
    return text.casefold().replace("\\", "/").rstrip("/")
