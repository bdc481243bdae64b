"""What a backup's `manifest.json` holds. Every later release must read version 1."""

from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from dshslim.errors import RefusedError
from dshslim.log.jsontext import dig, dumps, loads

MANIFEST_NAME = "manifest.json"
VERSION = 1

Count = Annotated[int, Meta(ge=0)]
FileName = Annotated[str, Meta(pattern=r"^\w[\w.-]*$")]


class _Stored(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Digest(_Stored, frozen=True):
    bytes: Count
    sha256: str


class Promise(_Stored, frozen=True):
    """What `verify` holds an installed log to, as of its last installed event."""

    turns: Count
    permissions: dict[str, Any]
    queued: dict[str, list[str]]


class Swap(_Stored, frozen=True):
    """The log that took the place of the backed-up one."""

    installed: Digest
    stable: Digest  # its bytes before any torn tail: DSH only ever appends to these
    events: Count
    promise: Promise | None  # None if it was unreadable
    tokens: Count = 0
    window: int | None = None
    seq_runs: list[tuple[Count, Count, Count]] = []  # seq there, seq here, length
    restores: int | None = None  # for a rollback, the backup that it put back
    next_undo: int | None = None  # for a rollback, the backup that one more would put back
    confirmed: bool = False  # until then, only the live log tells whether the swap took place


class Manifest(_Stored, frozen=True, kw_only=True):
    version: int = VERSION
    session: str
    project: str  # the name of the project folder
    created: int  # milliseconds since the epoch
    reason: str
    log: FileName
    files: dict[FileName, Digest]
    previous_swap: int | None = None  # the backup that a rollback would have put back at the time
    swap: Swap | None = None


def encode_manifest(manifest: Manifest) -> bytes:
    return dumps(msgspec.to_builtins(manifest)) + b"\n"


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST_NAME
    try:
        document = loads(path.read_bytes())
        version = dig(document, "version")
        if isinstance(version, int) and version > VERSION:
            what = f"{path} has version {version}; this dshslim reads version {VERSION}"
            raise RefusedError("newer-backup", what, "Upgrade dshslim.")
        manifest = msgspec.convert(document, Manifest)
        if manifest.log not in manifest.files:
            raise ValueError("it gives no digest for the log")
    except (OSError, ValueError, msgspec.ValidationError) as error:
        why = error.strerror if isinstance(error, OSError) else error
        hint = "The log in that folder may still be whole: `dshslim check` tells, and `dshslim swap` installs it."
        raise RefusedError("bad-backup", f"cannot read {path}: {why}", hint) from None
    return manifest
