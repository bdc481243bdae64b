"""The strategy in `config.toml`, which `plugin install` offers to set. The rest of the file stays as it was saved."""

import codecs
from pathlib import Path

import tomlkit

from dshslim.home.owner import make_shared_folder, usual_owner
from dshslim.plugin.install import write_if_changed
from dshslim.watch.config import CONFIG_VERSION, config_path, read_settings
from dshslim.watch.settings import Strategy

_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


def current_strategy(home: Path) -> Strategy | None:
    return read_settings(home, {}).strategy


def set_strategy(home: Path, name: str | None) -> None:
    """None and "none" turn it off. A file that `watch` would refuse is refused here too."""
    wanted = read_settings(home, {"strategy": name or "none"}).strategy
    if wanted == current_strategy(home):
        return
    path, owner = config_path(home), usual_owner(home)
    raw = path.read_bytes() if path.exists() else f"version = {CONFIG_VERSION}\n".encode()
    encoding = next((name for mark, name in _MARKS.items() if raw.startswith(mark)), "utf-8")
    text = raw.decode(encoding)
    mark = "\ufeff" if text.startswith("\ufeff") else ""
    config = tomlkit.parse(text.removeprefix(mark))
    value = tomlkit.string(wanted or "none")
    value.trivia.trail = "\r\n" if "\r\n" in text else "\n"
    config["strategy"] = value
    make_shared_folder(home, path.parent, owner)
    write_if_changed(path, (mark + config.as_string()).encode(encoding), owner)
