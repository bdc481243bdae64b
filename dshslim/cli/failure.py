"""Turn an error into one message and an exit code."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from dshslim.cli.output import emit_json, say
from dshslim.errors import DshslimError
from dshslim.log.limits import too_deep


@contextmanager
def reported(*, as_json: bool) -> Iterator[None]:
    try:
        yield
    except click.UsageError as error:
        if as_json:
            emit_json({"error": {"code": "usage", "message": error.format_message(), "hint": "", "changed": False}})
        raise
    except DshslimError as error:
        _fail(error, as_json)
    except click.Abort:
        _fail(DshslimError("declined", "not confirmed"), as_json)
    except KeyboardInterrupt:
        hint = "Every log is whole, either as it was or as planned; `dshslim backups` shows whether a swap took place."
        _fail(DshslimError("interrupted", "interrupted", hint, changed=True), as_json)
    except RecursionError:
        _fail(too_deep(), as_json)
    except MemoryError:
        _fail(
            DshslimError("out-of-memory", "there is not enough memory", "Close other programs and try again."), as_json
        )
    except OSError as error:
        if _is_closed_pipe(error):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the last flush would complain
            sys.exit(1)
        what = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        _fail(DshslimError("file-error", what, "Check the path, its rights and the free space."), as_json)


def _is_closed_pipe(error: OSError) -> bool:
    """The reader has gone, as `head` does. Windows calls that an invalid argument."""
    return error.errno == errno.EPIPE or (os.name == "nt" and error.errno == errno.EINVAL and error.filename is None)


def _fail(error: DshslimError, as_json: bool) -> None:
    if as_json:
        emit_json(
            {"error": {"code": error.code, "message": error.message, "hint": error.hint, "changed": error.changed}}
        )
    say(f"error: {error.message}", err=True)
    say(error.hint if error.changed else f"Nothing was changed. {error.hint}".strip(), err=True)
    sys.exit(error.exit_code)
