"""The interface between the plugin and dshslim. Every decision is made on this side.

A request is `{version, op, home, ...}`. A reply is `{version, result}` or `{version, error: {code, message, hint}}`.
"""

import importlib
import json
from pathlib import Path
from typing import Any, get_type_hints

import msgspec
from msgspec import Struct

from dshslim import __version__
from dshslim.errors import DshslimError, Problem
from dshslim.language import in_english, language, sentences, tr, translate_stored

VERSION = 1
# Operation -> the module and function that hold it, imported only when asked for.
# Each is `function(home: Path, request: SomeStruct)`, and returns what msgspec can encode.
OPERATIONS = {
    "hello": "operations:hello",
    "recall": "recall:recall",
    "rescue": "rescue:rescue",
    "held-plan": "held:plan",
    "held-apply": "held:apply",
    "held-undo": "held:undo",
}


class _Envelope(Struct):
    version: int
    op: str
    home: str


class Hello(Struct):
    pass


def hello(home: Path, request: Hello) -> dict[str, str]:
    return {"dshslim": __version__}


def answer(request: bytes) -> dict[str, Any]:
    """In English, which the model reads and the status stores. `said` is for the chat, if a person reads another."""
    with in_english():
        reply = _answer(request)
    if language() != "en":
        if error := reply.get("error"):
            error["said"] = sentences(translate_stored(error["message"]), translate_stored(error["hint"]))
        elif (result := reply["result"]).keys() >= {"outcome", "text"}:  # a held.Answer
            result["said"] = translate_stored(result["text"])
    return reply


def _answer(request: bytes) -> dict[str, Any]:
    try:
        return {"version": VERSION, "result": msgspec.to_builtins(_perform(json.loads(request)), enc_hook=str)}
    except DshslimError as error:
        problem = error.problem
    except (msgspec.ValidationError, json.JSONDecodeError) as error:
        problem = Problem("bad-request", tr("The request is not valid: {error}", error=error))
    except OSError as error:
        problem = Problem("file-error", str(error), tr("Check the path, its permissions and the free disk space."))
    return {"version": VERSION, "error": msgspec.to_builtins(problem)}


def _perform(request: object) -> object:
    envelope = msgspec.convert(request, _Envelope)
    if envelope.version != VERSION or envelope.op not in OPERATIONS:
        what = tr("The plugin is from another release of dshslim.")
        raise DshslimError("other-version", what, tr("Run `dshslim plugin install` again, then restart DSH."))
    module, name = OPERATIONS[envelope.op].split(":")
    handler = getattr(importlib.import_module(f"dshslim.plugin.{module}"), name)
    return handler(Path(envelope.home), msgspec.convert(request, get_type_hints(handler)["request"]))
