"""End on a signal, at a point of our own choosing: a swap is either not begun, or finished and recorded."""

import contextlib
import signal
import time
from collections.abc import Iterator

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGBREAK", "SIGHUP") if hasattr(signal, name)]
_NAP_SECONDS = 0.25


class Stopped(BaseException):
    """Not an Exception, so that nothing takes it for a failed action."""


class StopSignal:
    def __init__(self) -> None:
        self.requested = False

    def request(self, *_: object) -> None:
        self.requested = True

    def check(self, *_: object) -> None:
        if self.requested:
            raise Stopped

    def sleep(self, seconds: float) -> None:
        """In naps, because Python resumes a sleep after a handler that returns."""
        end = time.monotonic() + seconds
        while not self.requested and (left := end - time.monotonic()) > 0:
            time.sleep(min(left, _NAP_SECONDS))
        self.check()


@contextlib.contextmanager
def stopped_by_signals() -> Iterator[StopSignal]:
    """The block ends quietly at the first `check` after a signal."""
    stop = StopSignal()
    with contextlib.ExitStack() as handlers, contextlib.suppress(Stopped):
        for number in _SIGNALS:
            if number.name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                handlers.callback(signal.signal, number, signal.signal(number, stop.request))
        yield stop
