from datetime import tzinfo
from pathlib import Path

import click

from dshslim.analyze import report as library
from dshslim.analyze.page import check_page_destination, write_page
from dshslim.cli.analyzers.common import cuts_of
from dshslim.cli.output import byte_size, emit_json, json_option, say
from dshslim.cli.session_argument import home_option, session_argument
from dshslim.cli.values import PATH, zone_option


@click.command()
@session_argument
@click.option("-o", "--output", "target", required=True, metavar="FILE.html", type=PATH, help="The page.")
@click.option("--force", is_flag=True, help="Replace the file even if it is not an earlier report.")
@zone_option
@home_option
@json_option
def report(name: str, target: Path, force: bool, zone: tzinfo | None, home: str | None, as_json: bool) -> None:
    """Write a visual report as one offline page, with a slider for KEEP.

    The page holds the session's title, its path and the first words of its heaviest turns. Only you can read the file.
    """
    with cuts_of(name, home, zone) as cuts:
        check_page_destination(cuts.index, target, force=force)
        result = library.report(cuts)
    size = write_page(result, target)
    if as_json:
        emit_json({"out": target, "bytes": size, "report": result})
    else:
        say(f"Wrote {target} ({byte_size(size)}). Open it in a browser.")
