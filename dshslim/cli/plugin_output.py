"""The plugin's status in words. A code without words here is shown as it is."""

from dshslim.cli.output import say
from dshslim.plugin.status import Deed, Part, PluginStatus, Process
from dshslim.session.clock import format_time

_WHY_OFF = {
    "no-service": "This profile of DSH lacks what it needs.",
    "failed": "It could not start.",
    "other-dsh": "This release of DSH differs in what slimming an open session relies on:",
    "turned-off": "`dshslim plugin install --rescue` turns it on.",
}
_DEEDS = {
    "searched": "It searched the history.",
    "compacted": "It compacted the context and retried.",
    "marked-sent": "It skipped DSH's upload of the log, which made the request too large, and retried.",
    "no-cure": "It left the context alone, since a smaller one would not have cured the error.",
    "overtaken": "It left the context alone, since the conversation had changed meanwhile.",
    "slimmed": "It slimmed the session and reopened it.",
    "not-slimmed": "It reopened the session unchanged.",
    "slim-failed": "It could not slim the session.",
    "waiting-to-reopen": "It waits to reopen the session, which another process has taken.",
    "error": "It failed, and DSH went on without it.",
}


def show_status(status: PluginStatus) -> None:
    if not status.installed:
        say("The plugin is not installed. `dshslim plugin install` installs it.")
    elif not status.processes:
        say("The plugin is installed, but no DSH has loaded it yet. Start or restart DSH.")
    for process in status.processes if status.installed else ():
        say(_heading(process))
        for name, part in process.parts.items():
            say(f"  {name:<8}{_state(part)}")
    if status.installed:
        show_strategy(status.strategy)
    if status.last:
        say("What it last did:")
    for name, deed in status.last.items():
        say(f"  {name:<8}{_deed(deed)}")
    for problem in status.problems:
        say(f"{problem.message} {problem.hint}")


def show_strategy(strategy: str | None) -> None:
    if strategy:
        say(f"DSH slims large sessions by itself, with the strategy {strategy}.")
    else:
        say("DSH slims only on /slim. After `dshslim plugin install --strategy moderate` it does so by itself.")


def _heading(process: Process) -> str:
    which = f"{process.profile or '?'}, process {process.pid}"
    if process.running:
        return f"DSH ({which}) has had the plugin loaded since {format_time(process.loaded, None)}."
    return f"The plugin is installed, but no DSH is running it. The last stopped at {format_time(process.seen, None)}."


def _state(part: Part) -> str:
    if part.on:
        return "on"
    return _joined("off", _WHY_OFF.get(part.code or "", part.code), part.detail)


def _deed(deed: Deed) -> str:
    return _joined(format_time(deed.time, None), deed.session, _DEEDS.get(deed.code, deed.code), deed.detail)


def _joined(*columns: str | None) -> str:
    return "  ".join(filter(None, columns))
