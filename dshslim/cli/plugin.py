"""`plugin install`, `uninstall` and `status`."""

import click

from dshslim.cli.output import emit_json, json_option, say
from dshslim.cli.plugin_output import show_status
from dshslim.cli.session_argument import home_option
from dshslim.home.locate import resolve_home
from dshslim.plugin import install as installer
from dshslim.plugin.status import read_status


@click.group()
def plugin() -> None:
    """Run dshslim inside DSH, for sessions that DSH holds day and night."""


@plugin.command()
@click.option(
    "--rescue/--no-rescue",
    default=None,
    help="Compact a session whose request has grown too large, and retry. Default: as before, or else on.",
)
@home_option
@json_option
def install(rescue: bool | None, home: str | None, as_json: bool) -> None:
    """Copy the plugin into the home, and add one row to its cordis.patch.yml. Run it again after an upgrade."""
    change = installer.install(resolve_home(home), rescue=rescue)
    if as_json:
        emit_json(change)
    elif change.changed:
        say(f"The plugin is installed in {change.folder}, and {change.patch} names it.")
        say("Restart DSH. `dshslim plugin status` then shows that it is loaded.")
    else:
        say("The plugin is already installed and up to date.")


@plugin.command()
@home_option
@json_option
def uninstall(home: str | None, as_json: bool) -> None:
    """Remove the plugin and its row. Your own rows and comments, the backups and config.toml stay."""
    change = installer.uninstall(resolve_home(home))
    if as_json:
        emit_json(change)
    elif change.changed:
        say("The plugin is removed. Your sessions and backups are as they were. Restart DSH to unload it.")
    else:
        say("The plugin is not installed.")


@plugin.command()
@home_option
@json_option
def status(home: str | None, as_json: bool) -> None:
    """Show whether DSH has loaded the plugin, what is on, and what it last did. Exits 1 if something needs mending."""
    found = read_status(resolve_home(home))
    (emit_json if as_json else show_status)(found)
    if found.problems:
        raise SystemExit(1)
