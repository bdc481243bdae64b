"""Bring the Chinese catalog up to date with the source, compile it, and list what is left to translate.

Run it after changing a message, fill in each entry that it lists, and run it again.
"""

import ast
import io
import sys
from collections.abc import Iterator
from pathlib import Path
from string import Formatter

import click
from babel.messages import Catalog, mofile, pofile

from dshslim.cli.help import localized
from dshslim.cli.main import COMMANDS, cli
from dshslim.language import CATALOGS, CHINESE, DOMAIN, in_english

PACKAGE = Path(CATALOGS).parent
PO = Path(CATALOGS, CHINESE, "LC_MESSAGES", f"{DOMAIN}.po")
MO = PO.with_suffix(".mo")
MARKERS = {"tr": 1, "translatable": 1, "trn": 2}  # how many of the first arguments are messages

Id = str | tuple[str, str]

# What click itself says to a user, as its releases word it. A translation may leave out a place that click
# fills with an English word.
CLICK: list[Id] = [
    "Usage:",
    "Options",
    "Commands",
    "Show this message and exit.",
    "Aborted!",
    "required",
    "default: {default}",
    "Error: {message}",
    "Try '{command} {option}' for help.",
    "Missing command.",
    "Missing argument",
    "Missing option",
    "Choose from:\n\t{choices}",
    "Invalid value: {message}",
    "Invalid value for {param_hint}: {message}",
    "No such command {name!r}.",
    "No such option {name!r}.",
    "No such option: {name}",
    "Option {name!r} does not take a value.",
    "{value!r} is not a valid {number_type}.",
    "{value} is not in the range {range}.",
    "{name} {filename!r} does not exist.",
    "{name} {filename!r} is a file.",
    "{name} {filename!r} is a directory.",
    "{name} {filename!r} is not readable.",
    ("Did you mean {possibility}?", "(Did you mean one of: {possibilities}?)"),
    ("Got unexpected extra argument ({args})", "Got unexpected extra arguments ({args})"),
    ("Option {name!r} requires an argument.", "Option {name!r} requires {nargs} arguments."),
    ("{value!r} is not {choice}.", "{value!r} is not one of {choices}."),
]


def marked(source: str) -> Iterator[Id]:
    """Babel's own extractor misses a call inside an f-string on Python 3.11."""
    calls = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call))
    for call in sorted(calls, key=lambda call: (call.lineno, call.col_offset)):
        if count := MARKERS.get(getattr(call.func, "id", "")):
            texts = [argument.value for argument in call.args[:count] if isinstance(argument, ast.Constant)]
            if len(texts) == count:
                yield texts[0] if count == 1 else (texts[0], texts[1])


def help_texts(command: click.Command) -> Iterator[str]:
    options = [param for param in command.params if isinstance(param, click.Option) and not param.hidden]
    yield from filter(None, [command.help, *(option.help for option in options), command.epilog])
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            if (inner := command.get_command(context, name)) and not inner.hidden:
                yield from help_texts(inner)


@in_english()
def template() -> Catalog:
    """Every message, with the files that use it."""
    found = Catalog()
    for file in sorted(PACKAGE.rglob("*.py"), key=Path.as_posix):
        for id in marked(file.read_text(encoding="utf-8")):
            found.add(id, locations=[(file.relative_to(PACKAGE.parent).as_posix(), 0)])
    summaries = [summary for section in COMMANDS.values() for _, summary in section.values()]
    for text in (*COMMANDS, *summaries, *help_texts(localized(cli))):
        found.add(text, auto_comments=["--help"])
    for id in CLICK:
        found.add(id, auto_comments=["click"])
    for message in found:
        message.flags.discard("python-format")  # Babel's guess, from the likes of "40% of"
    return found


def read() -> Catalog:
    with PO.open("rb") as file:
        return pofile.read_po(file, abort_invalid=True)


def updated(catalog: Catalog) -> Catalog:
    catalog.update(template(), no_fuzzy_matching=True, update_creation_date=False)
    return catalog


def compiled(catalog: Catalog) -> bytes:
    mofile.write_mo(buffer := io.BytesIO(), catalog)
    return buffer.getvalue()


def write(catalog: Catalog) -> None:
    with PO.open("wb") as file:
        pofile.write_po(file, catalog, width=120, include_lineno=False, ignore_obsolete=True)
    MO.write_bytes(compiled(read()))


def places(text: str) -> set[tuple[str, str | None, str | None]]:
    return {(name, spec, conversion) for _, name, spec, conversion in Formatter().parse(text) if name is not None}


def faults(catalog: Catalog) -> Iterator[str]:
    for message in catalog:
        if not message.id:
            continue
        english, chinese = (message.id[1], message.string[0]) if message.pluralizable else (message.id, message.string)
        if not chinese:
            yield f"not translated: {english!r}"
        elif message.fuzzy:
            yield f"fuzzy: {english!r}"
        elif places(chinese) - places(english) or (places(english) - places(chinese) and message.id not in CLICK):
            yield f"the {{places}} differ: {english!r}"


if __name__ == "__main__":
    write(updated(read()))
    sys.exit("\n".join(faults(read())) or 0)
