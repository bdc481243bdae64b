"""Write docs/commands.md from the commands' own help."""

from collections.abc import Iterator
from pathlib import Path

import click

from dshslim.cli.main import cli

PAGE = Path(__file__).resolve().parent.parent / "docs" / "commands.md"
INTRODUCTION = """\
# Commands

<!-- Written by scripts/command_reference.py; change the help texts instead. -->

SESSION is a log file, its folder, a session id or a unique prefix of one. The home is `--home`, else `DSH_HOME`, else
`~/.dsh`. Options follow the command's name.

Results go to stdout, and progress and warnings to stderr. With `--json`, stdout is one JSON document; for an error it
is `{"error": {"code", "message", "hint", "changed"}}`. A command that replaces a log or deletes a backup shows what it
will do and asks, unless given `--yes`; without a terminal it refuses.

| Exit code | Meaning |
|---|---|
| 0 | Done |
| 1 | Refused, or a check failed |
| 2 | Bad usage |
| 3 | The session is in use |
"""


def sections(group: click.Group, parent: click.Context) -> Iterator[str]:
    for name in group.list_commands(parent):
        command = group.get_command(parent, name)
        if command is None or command.hidden:
            continue
        context = click.Context(command, parent, name)
        yield f"\n## {context.command_path.removeprefix('dshslim ')}\n\n```text\n{command.get_help(context)}\n```\n"
        if isinstance(command, click.Group):
            yield from sections(command, context)


def reference() -> str:
    root = click.Context(cli, info_name="dshslim", terminal_width=100, **cli.context_settings)
    return INTRODUCTION + "".join(sections(cli, root))


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8", newline="\n")
