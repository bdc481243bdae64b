"""The watcher's log lines, and its status."""

from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from dshslim.cli.output import byte_size, emit_json, plural, say
from dshslim.errors import Problem
from dshslim.session.clock import format_time
from dshslim.watch.records import Action, Pass, Reading, WatchEvent
from dshslim.watch.settings import Settings
from dshslim.watch.status import Status

LINE_VERSION = 1
_ACTIONS_SHOWN = 10


class Journal:
    """One line for each thing that happens, whatever an id or a message holds."""

    def __init__(self, *, as_json: bool, dry_run: bool) -> None:
        self._as_json, self._dry_run = as_json, dry_run

    def settings(self, home: Path, settings: Settings) -> None:
        words = "; ".join(f"{name} {value}" for name, value in _settings_in_words(settings))
        self._write("watching", f"{home}: {words}", home=home, settings=settings, dry_run=self._dry_run)

    def event(self, event: WatchEvent) -> None:
        fields = msgspec.to_builtins(event)
        del fields["event"]
        parts = [
            event.session,
            _reading_in_words(event.reading) if event.reading else None,
            _action_in_words(event.action) if event.action else None,
            _note_in_words(event.note) if event.note else None,
        ]
        self._write(event.event, ": ".join(filter(None, parts)), label=event.rating, **fields)

    def summary(self, summary: Pass) -> None:
        text = _pass_in_words(summary, "would be slimmed" if self._dry_run else "slimmed")
        self._write("pass", text + (". Dry run: nothing was changed." if self._dry_run else ""), summary=summary)

    def stopped(self) -> None:
        self._write("stopped", "on a signal")

    def _write(self, event: str, text: str, label: str | None = None, **fields: Any) -> None:
        time = datetime.now().astimezone().isoformat(timespec="seconds")
        if self._as_json:
            emit_json({"version": LINE_VERSION, "time": time, "event": event, **fields}, indent=None)
        else:
            say(f"{time} {label or event:<10} {text}")


def show_status(status: Status) -> None:
    last = status.last_pass
    watcher = "not running" if not status.running else f"running, process {status.pid}" if status.pid else "running"
    passed = last and f"{format_time(last.time)}, strategy {last.strategy or 'none'}: {_pass_in_words(last, 'slimmed')}"
    say(f"Home       {status.home}")
    say(f"Watcher    {watcher}")
    say(f"Last pass  {passed or 'none yet'}")
    say(f"Backups    {status.backups:,}, taking {byte_size(status.backup_bytes)}")
    lists = {
        "Settings of the running watcher" if status.running else "Settings that a new watcher would have": [
            f"{name:<9} {value}" for name, value in _settings_in_words(status.settings)
        ],
        "Sessions that are not ok": [
            f"{rated.rating:<9} {rated.session}"
            + (f": {_reading_in_words(rated.reading)}" if rated.reading else "")
            + (f": {_note_in_words(rated.note)}" if rated.note else "")
            + (f" Next try from {format_time(rated.retry_at)}." if rated.retry_at else "")
            for rated in status.sessions
            if rated.rating not in ("ok", "excluded")
        ],
        "Recent actions": [
            f"{format_time(action.time)}  {action.session}: {_action_in_words(action)}"
            for action in status.actions[-_ACTIONS_SHOWN:]
        ],
        "Problems": [_note_in_words(note) for note in status.problems],
    }
    for heading, lines in lists.items():
        if lines:
            say()
            say(heading)
            for line in lines:
                say(f"  {line}")


def _settings_in_words(settings: Settings) -> list[tuple[str, str]]:
    pairs = [
        ("strategy", settings.strategy or "none (reports only)"),
        ("interval", _duration(settings.interval)),
        ("idle", _duration(settings.idle)),
        ("warn", f"{byte_size(settings.warn)} or {settings.warn_context * 100:g}% of the window"),
        ("critical", f"{byte_size(settings.critical)} or {settings.critical_context * 100:g}% of the window"),
        ("digest", f"{settings.digest_tokens:,} tokens"),
        ("include", ", ".join(settings.include)),
        ("exclude", ", ".join(settings.exclude)),
    ]
    return [(name, value) for name, value in pairs if value]


def _duration(seconds: float) -> str:
    for unit, length in (("d", 86_400), ("h", 3600), ("m", 60)):
        if seconds and not seconds % length:
            return f"{seconds / length:g}{unit}"
    return f"{seconds:g}s"


def _context(tokens: int, window: int | None) -> str:
    return f"{tokens:,} tokens" + (f" ({tokens / window:.0%})" if window else "")


def _reading_in_words(reading: Reading) -> str:
    unknown = "" if reading.window else ", window unknown"
    return f"{byte_size(reading.bytes)}, {_context(reading.tokens, reading.window)}{unknown}"


def _action_in_words(action: Action) -> str:
    before, after, window = action.before, action.after, action.window
    figures = (
        f"{byte_size(before.bytes)} -> {byte_size(after.bytes)}, "
        f"{_context(before.tokens, window)} -> {_context(after.tokens, window)}, "
        f"{before.turns:,} -> {plural(after.turns, 'turn')}"
    )
    backup = [f"backup {action.backup}"] if action.backup else []
    warnings = [f"warning: {warning}" for warning in action.warnings]
    return "; ".join([figures, f"{action.strategy} keeps {action.cut}", *backup, *warnings])


def _note_in_words(note: Problem) -> str:
    return f"{note.message.rstrip('.')}. {note.hint}".rstrip()


def _pass_in_words(summary: Pass, slimmed: str) -> str:
    ratings = ", ".join(f"{count:,} {rating}" for rating, count in summary.ratings.items() if count)
    sessions = plural(sum(summary.ratings.values()), "session") + (f" ({ratings})" if ratings else "")
    failed = f", {summary.failed:,} failed" if summary.failed else ""
    return f"{sessions}, {summary.read:,} read, {summary.slimmed:,} {slimmed}{failed}"
