"""Copy the plugin into a home and name it in the home's patch file; and undo both."""

from pathlib import Path

import msgspec
from msgspec import Struct

from dshslim import __version__
from dshslim.history.recall import interpreter
from dshslim.home.owner import make_shared_folder, usual_owner
from dshslim.log.durable import hand_over, write_whole
from dshslim.plugin.patch import Patch

SOURCE = Path(__file__).with_name("js")


class Record(Struct, kw_only=True):
    """`install.json`. The plugin reads it before each request."""

    version: int = 1
    python: str
    dshslim: str


def install(home: Path) -> None:
    folder, owner, patch = home / "dshslim" / "plugin", usual_owner(home), home / "cordis.patch.yml"
    changed = Patch(patch, patch.read_bytes() if patch.exists() else b"").with_row()
    make_shared_folder(home, folder, owner)
    files = {file.name: file.read_bytes() for file in SOURCE.glob("*.mjs")}
    files["install.json"] = msgspec.json.encode(Record(python=str(interpreter()), dshslim=__version__))
    for name, content in files.items():
        write_whole(folder / name, content)
        hand_over(folder / name, owner)
    write_whole(patch, changed)
