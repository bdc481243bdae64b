"""The commands that are suggested for a log."""

import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import asdict, replace

from dshslim import shell
from dshslim.amounts import format_turns
from dshslim.home.locate import Session, list_logs, resolve_home
from dshslim.rewrite.options import Options, for_slim

_FLAGS = {
    "max_request": "--max-request",
    "drop_turns": "--drop-turn",
    "no_summary": "--no-summary",
    "digest_tokens": "--digest-tokens",
    "zone": "--tz",
    "drop_types": "--drop-type",
    "externalize": "--externalize",
    "external_dir": "--external-dir",
    "strip_streams": "--strip-streams",
    "empty_hidden": "--empty-hidden",
}


class Subject(Struct, frozen=True):
    """How a command names the log. `session` is SESSION and any `--home`; it is empty for a log outside a home."""

    log: Path
    compressed: bool
    session: tuple[str, ...] = ()
    recall: str | None = None  # what `slim` adds to the checkpoint
    home: Path | None = None

    def cut_command(self, options: Options) -> str:
        """The command that stands for these options: `slim` in a home, and else `rewrite`."""
        options = replace(options, recall=None)
        if not self.session:
            out = "slimmed.jsonl.zstd" if self.compressed else "slimmed.jsonl"
            return shell.join(["dshslim", "rewrite", self.log, out, *_words(options)])
        name, *where = self.session
        if options == for_slim(plain := Options(zone=options.zone)):
            options = plain
        return shell.join(["dshslim", "slim", name, *_words(options), *where])

    def command(self, command: str, *more: str) -> str:
        name, *where = self.session or (self.log,)
        return shell.join(["dshslim", command, name, *more, *where])

    def doctor_command(self, *, fix: bool) -> str:
        return self.command("doctor", *(["--fix"] if fix and self.session else []))

    def check_command(self) -> str:
        return shell.join(["dshslim", "check", self.log])


def words_for(session: Session) -> tuple[str, ...]:
    """SESSION and any `--home`, to find it from anywhere: by id where that is plain and certain, else by path."""
    home, id = session.require_home(), session.id
    is_plain = shell.quote(id) == id and id[0].isalnum() and "/" not in id
    is_certain = is_plain and sum(stored.session.id == id for stored in list_logs(home)) == 1
    return (id if is_certain else str(session.log), *(() if home == resolve_home() else ("--home", str(home))))


def with_name(text: str, session: Session) -> str:
    """Names the session in each command of a message that was written for any SESSION."""

    def named(command: re.Match[str]) -> str:
        name, *where = words_for(session) if session.home else (session.log,)
        return f"`{command[1]} {shell.join([name])}{command[2]} {shell.join(where)}".rstrip() + "`"

    return re.sub(r"`(dshslim [\w-]+) SESSION([^`]*)`", named, text)


def _words(options: Options) -> Iterator[object]:
    """An option without a row in `_FLAGS` raises, so that no command silently lacks one."""
    usual = asdict(Options())
    for name, value in asdict(options).items():
        if value == usual[name]:
            continue
        if name == "keep":
            yield value
        elif name == "drop_turns":
            yield from (_FLAGS[name], format_turns(value))
        elif value is True:
            yield _FLAGS[name]
        else:
            for item in sorted(value) if isinstance(value, frozenset) else [value]:
                yield from (_FLAGS[name], item)
