"""Make a backup. It is built in a folder of another name, and appears only whole, synced and read back."""

import contextlib
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from datetime import UTC
from pathlib import Path

from dshslim.home import cache
from dshslim.home.backups import Backup, next_order, numbered_folders, pass_over, session_created, shelf_of
from dshslim.home.files import clear_leftovers, copy_verified, digest_of, explained
from dshslim.home.lease import taking_turns
from dshslim.home.ledger import judged_backups, next_undo
from dshslim.home.locate import Session
from dshslim.home.manifest import MANIFEST_NAME, Digest, Manifest, Swap, encode_manifest
from dshslim.home.retired import retired_path
from dshslim.log.durable import hand_over, make_private_folder, sync_folder, synced
from dshslim.log.jsontext import dumps
from dshslim.session.clock import format_time

ABANDONED_SECONDS = 3600


class Draft:
    """A backup in the making."""

    def __init__(self, session: Session, folder: Path) -> None:
        self._session, self._folder = session, folder
        self._owner = session.require_home().stat()
        self._files: dict[str, Digest] = {}
        self.place: Path | None = None  # known just before it appears there
        hand_over(folder, self._owner)

    def copy_log(self) -> None:
        self._copy(self._session.log, self._session.log.name)

    def publish(self, reason: str, previous_swap: int | None, swap: Swap | None = None) -> Backup:
        session, shelf = self._session, self._folder.parent
        self._copy_side_files()
        manifest = Manifest(
            session=session.id,
            project=session.log.parent.parent.name,
            created=time.time_ns() // 1_000_000,
            order=next_order(session.require_home()),
            session_created=session_created(self._folder / session.log.name),
            reason=reason,
            log=session.log.name,
            files=dict(self._files),
            previous_swap=previous_swap,
            swap=swap,
        )
        self._write(MANIFEST_NAME, encode_manifest(manifest))
        sync_folder(self._folder)
        with taking_turns(session.require_home()):
            number = max((number for number, _ in numbered_folders(shelf)), default=0) + 1
            self.place = shelf / f"{number:04}-{format_time(manifest.created, UTC, '%Y%m%dT%H%M%SZ')}"
            os.rename(self._folder, self.place)
        sync_folder(shelf)
        return Backup(number, self.place, manifest)

    def _copy_side_files(self) -> None:
        home = self._session.require_home()
        for source, name in ((cache.record_path(self._session), "cache.json"), (retired_path(home), None)):
            if source and source.is_file():
                self._copy(source, name or source.name)
        if record := cache.legacy_records(home).get(self._session.id):
            self._files["legacy-cache.json"] = digest_of(self._write("legacy-cache.json", dumps(record)))

    def _copy(self, source: Path, name: str) -> None:
        self._files[name] = copy_verified(source, self._create(name))

    def _write(self, name: str, content: bytes) -> Path:
        with synced(self._create(name)) as file:
            file.write(content)
        return self._folder / name

    def _create(self, name: str) -> Path:
        path = self._folder / name
        path.touch(0o600, exist_ok=False)
        hand_over(path, self._owner)
        return path


@contextlib.contextmanager
def drafted(session: Session) -> Iterator[Draft]:
    """The draft is removed unless published."""
    shelf = shelf_of(session)
    make_private_folder(shelf, owner=session.require_home().stat())
    clear_leftovers(shelf, older_than=ABANDONED_SECONDS)
    folder = Path(tempfile.mkdtemp(dir=shelf, prefix=".dshslim-", suffix=".tmp"))
    try:
        yield Draft(session, folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def back_up(session: Session, reason: str = "backup") -> Backup:
    """Needs no lease: DSH only appends, so a copy of a session in use is the log as of some moment."""
    with explained(f"back up {session.id}"):
        with contextlib.suppress(FileNotFoundError):  # a swap that ends meanwhile clears every draft away
            return _back_up(session, reason)
        return _back_up(session, reason)


def _back_up(session: Session, reason: str) -> Backup:
    with drafted(session) as draft:
        draft.copy_log()
        return draft.publish(reason, next_undo(judged_backups(session, pass_over)))
