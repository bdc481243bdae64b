"""Turn an error into one message and an exit code."""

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
    except BrokenPipeError:
        raise  # click ends quietly when the reader of a pipe has gone
    except DshslimError as error:
        _fail(error, as_json)
    except RecursionError:
        _fail(too_deep(), as_json)
    except MemoryError:
        _fail(
            DshslimError("out-of-memory", "there is not enough memory", "Close other programs and try again."), as_json
        )
    except OSError as error:
        what = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        _fail(DshslimError("file-error", what, "Check the path, its rights and the free space."), as_json)


def _fail(error: DshslimError, as_json: bool) -> None:
    if as_json:
        emit_json(
            {"error": {"code": error.code, "message": error.message, "hint": error.hint, "changed": error.changed}}
        )
    say(f"error: {error.message}", err=True)
    say(error.hint if error.changed else f"Nothing was changed. {error.hint}".strip(), err=True)
    sys.exit(error.exit_code)
