"""DSH's own write lease. Replacing a log under a writer corrupts it.

DSH cannot resume a session while we hold its lease, and a chat plugin retires a session after one failed resume. So
the lease is held only for the swap itself.
"""

import contextlib
import hashlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from dshslim.errors import InUseError
from dshslim.home.files import explained
from dshslim.home.locate import Session, resolve_home
from dshslim.log.durable import hand_over, make_private_folder

LOCK_NAME = "session.lock"
_POLL_SECONDS = 0.5
_HOW_TO_RELEASE = "Send /new in the chat plugin that uses it, or quit DSH. With --wait, dshslim waits for that."


def in_use(session: Session) -> bool:
    """Whether a process holds the lease right now. Nothing is written."""
    with explained(f"tell whether {session.id} is in use"):
        return session.home is not None and _is_held(session)


def await_release(session: Session, *, wait: bool, on_wait: Callable[[], object] | None = None) -> None:
    """Return once nobody holds the lease. Without `wait`, raise InUseError instead of waiting."""
    if in_use(session):
        if not wait:
            raise _refusal(session)
        if on_wait:
            on_wait()
        while in_use(session):
            time.sleep(_POLL_SECONDS)


@contextlib.contextmanager
def lease(session: Session, *, wait: bool = False) -> Iterator[None]:
    patience = 3  # another dshslim's probe holds the lock for an instant
    while True:
        with contextlib.ExitStack() as held:
            if _acquire(session, held):
                yield
                return
        patience -= 1
        if patience < 0 and not wait:
            raise _refusal(session)
        time.sleep(_POLL_SECONDS if patience < 0 else 0.01)


@contextlib.contextmanager
def taking_turns(home: Path) -> Iterator[None]:
    """The same kind of lock in our own folder, for what no session's lease covers. It is held only for an instant."""
    make_private_folder(home / "dshslim", owner=home.stat())
    with lease(Session("", home / "dshslim" / LOCK_NAME, home), wait=True):
        yield


def semaphore_names(session: Session) -> list[str]:
    """Windows names the lease after the path as DSH spells it, which may or may not go through a link."""
    home, lock = session.require_home(), session.log.with_name(LOCK_NAME)
    known = (resolve_home(), resolve_home("~/.dsh"))
    homes = [home, home.resolve(), *(other for other in known if os.path.isdir(other) and other.samefile(home))]
    spellings = {str(path).lower() for path in (lock.resolve(), *(root / lock.relative_to(home) for root in homes))}
    digests = (hashlib.sha256(text.encode(errors="replace")).hexdigest() for text in spellings)
    return sorted(f"Local\\dsh-session-lock-{digest}" for digest in digests)


def _refusal(session: Session) -> InUseError:
    return InUseError("in-use", f"the session {session.id} is in use: another process has it open", _HOW_TO_RELEASE)


if sys.platform == "win32":
    import ctypes
    from ctypes import wintypes

    _SYNCHRONIZE, _ACCESS_DENIED, _WAIT_TIMEOUT = 0x100000, 5, 0x102
    _kernel = ctypes.WinDLL("kernel32", use_last_error=True)
    _kernel.CreateSemaphoreW.argtypes = (wintypes.LPVOID, wintypes.LONG, wintypes.LONG, wintypes.LPCWSTR)
    _kernel.OpenSemaphoreW.argtypes = (wintypes.DWORD, wintypes.BOOL, wintypes.LPCWSTR)
    _kernel.CreateSemaphoreW.restype = _kernel.OpenSemaphoreW.restype = wintypes.HANDLE
    _kernel.WaitForSingleObject.argtypes = (wintypes.HANDLE, wintypes.DWORD)
    _kernel.ReleaseSemaphore.argtypes = (wintypes.HANDLE, wintypes.LONG, wintypes.LPVOID)
    _kernel.CloseHandle.argtypes = (wintypes.HANDLE,)

    def _is_held(session: Session) -> bool:
        # The semaphore exists only while someone has it open, so there is no need to take it.
        for name in semaphore_names(session):
            if handle := _kernel.OpenSemaphoreW(_SYNCHRONIZE, False, name):
                _kernel.CloseHandle(handle)
                return True
            if ctypes.get_last_error() == _ACCESS_DENIED:  # DSH runs elevated
                return True
        return False

    def _acquire(session: Session, held: contextlib.ExitStack) -> bool:
        for name in semaphore_names(session):
            handle = _kernel.CreateSemaphoreW(None, 1, 1, name)
            if not handle:
                if ctypes.get_last_error() == _ACCESS_DENIED:
                    return False
                raise ctypes.WinError(ctypes.get_last_error())
            held.callback(_kernel.CloseHandle, handle)
            if outcome := _kernel.WaitForSingleObject(handle, 0):
                if outcome == _WAIT_TIMEOUT:
                    return False
                raise ctypes.WinError(ctypes.get_last_error())
            held.callback(_kernel.ReleaseSemaphore, handle, 1, None)
        return True

else:
    import fcntl

    def _is_held(session: Session) -> bool:
        try:
            with session.log.with_name(LOCK_NAME).open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except (FileNotFoundError, BlockingIOError) as error:
            return isinstance(error, BlockingIOError)
        return False

    def _acquire(session: Session, held: contextlib.ExitStack) -> bool:
        path = session.log.with_name(LOCK_NAME)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        held.callback(os.close, descriptor)
        if os.fstat(descriptor).st_uid == 0:
            hand_over(path, path.parent.stat())
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # A lock on a file that was deleted meanwhile keeps nobody out.
            return os.path.samestat(os.fstat(descriptor), path.stat())
        except (BlockingIOError, FileNotFoundError):
            return False
