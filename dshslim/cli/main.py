"""The command group. A command's module is imported only when it runs, so that start-up stays quick."""

import gc
import importlib
import io
import os
import sys
from typing import Any

import click

from dshslim import __version__
from dshslim.language import tr

# Section -> command -> the module and function that hold it, and one line of help.
COMMANDS: dict[str, dict[str, tuple[str, str]]] = {
    "All at once": {
        "slim": ("slim:slim", "Back up, cut, check, swap and verify a session."),
        "doctor": ("doctor:doctor", "Say why a session is stuck, and get it talking again."),
        "demo": ("demo:demo", "Slim a bundled sample in a scratch home."),
        "ls": ("sessions:ls", "List the sessions, largest first."),
    },
    "Back up": {
        "backup": ("backups:backup", "Back up a session."),
        "backups": ("backups:backups", "List backups, or prune them."),
    },
    "Analyze": {
        "analyze": ("analyzers:analyze", "Show what fills a log."),
        "overview": ("analyzers:overview", "Show title, model, context use and compactions."),
        "turnstats": ("analyzers:turnstats", "Show each turn, and what several KEEP values give."),
        "keptstats": ("analyzers:keptstats", "Show what a cut keeps, carries and drops."),
        "stateevents": ("analyzers:stateevents", "Show permissions and all other state."),
        "refcheck": ("analyzers:refcheck", "Show references that dangle or cross the cut."),
        "samples": ("analyzers:samples", "Show one whole event of each type."),
        "byday": ("analyzers:byday", "Show activity per day, and what a cut does to each day."),
        "tail": ("analyzers:tail", "Show the last events."),
        "report": ("report:report", "Write a visual report as one offline page."),
    },
    "Rewrite": {
        "rewrite": ("rewrite:rewrite", "Cut a log into a new file."),
        "repair": ("repair:repair", "Mend a damaged log into a new file."),
    },
    "Check": {
        "check": ("check:check", "Check that DSH would resume a log."),
        "codec-check": ("check:codec_check", "Check frames, rows and the loader's rules."),
        "derive-check": ("check:derive_check", "Show the messages that the model will receive."),
    },
    "Swap, verify, undo": {
        "swap": ("surgery:swap", "Install a file as a session's log."),
        "evict": ("surgery:evict", "Reset a session's projection cache."),
        "verify": ("surgery:verify", "Verify a session after a swap."),
        "rollback": ("surgery:rollback", "Undo a swap, keeping what was said since."),
    },
    "Recall and guard": {
        "search": ("recall:search", "Search a session's whole history, backups included."),
        "export": ("recall:export", "Write a session's whole history as Markdown or JSONL."),
        "watch": ("watch:watch", "Rate every session, and keep them in bounds."),
        "plugin": ("plugin:plugin", "Run inside DSH: recall, rescue, and slim while held."),
    },
}
_PLACES = {name: place for section in COMMANDS.values() for name, (place, _) in section.items()}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_PLACES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _PLACES:
            return None
        module, function = _PLACES[cmd_name].split(":")
        command: click.Command = getattr(importlib.import_module(f"dshslim.cli.{module}"), function)
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] in _PLACES or ctx.resilient_parsing:
            return super().resolve_command(ctx, args)
        from dshslim.cli.near_misses import commands_like

        if meant := " / ".join(f"`dshslim {name}`" for name in commands_like(args[0], list(_PLACES))):
            ctx.fail(tr("There is no command {word}. Did you mean {commands}?", word=args[0], commands=meant))
        ctx.fail(tr("There is no command {word}. The command comes first, as in `dshslim slim SESSION`.", word=args[0]))

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, section in COMMANDS.items():
            with formatter.section(heading):
                formatter.write_dl([(f"{name:<12}", summary) for name, (_, summary) in section.items()])

    def invoke(self, ctx: click.Context) -> Any:
        from dshslim.cli.failure import reported

        with reported(as_json="--json" in ctx.args):
            return super().invoke(ctx)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="dshslim")
@click.option("--home", metavar="DIR", help="The DSH home. Default: DSH_HOME, else ~/.dsh.")
def cli(home: str | None) -> None:
    """Make a DeepSeek Harness session small again, offline, with an undo.

    Start with `dshslim ls`, then `dshslim slim SESSION`. If a session is stuck, `dshslim doctor SESSION`.
    """


def main() -> None:
    gc.set_threshold(200_000)  # an index holds many small objects and no cycles to find
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a GBK console cannot show every character of a log
            if b"?" in "简体".encode(stream.encoding, "replace"):
                os.environ["DSHSLIM_LANG"] = "en"  # better than a screen of escapes
    cli(prog_name="dshslim", windows_expand_args=False)
