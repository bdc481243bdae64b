"""Ask the real DSH whether it resumes a stored file and can then read its projections."""

from __future__ import annotations

import json
import shutil
import socket
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.rig import Dsh, Json, log_path

# Takes the file's bytes and the header that says where it belongs. Returns DSH's reason if it refuses.
Oracle = Callable[[bytes, Json], str | None]


@contextmanager
def resume_oracle(*, compressed: bool) -> Iterator[Oracle]:
    """One DSH reads either compressed or plain logs, never both."""
    with tempfile.TemporaryDirectory(prefix="oracle") as scratch:
        home, address = Path(scratch, "home"), str(Path(scratch, "socket"))
        plugin = home / "profiles" / "sdk" / "oracle.mjs"
        plugin.parent.mkdir(parents=True)
        shutil.copyfile(Path(__file__).with_name(plugin.name), plugin)
        storage = {"root": str(home / "sessions"), "compression": "zstd" if compressed else "none"}
        plugins = [{"id": "resume-oracle", "name": str(plugin), "config": {"socket": address}}]
        plugins += [{"id": "oracle-team", "name": "@deepseek-ai/dsh-experimental-agent-team"}]
        patch = [{"insert": plugins}, {"id": "session-persistence-jsonl", "config": storage}]
        with Dsh(home, patch=patch), socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(120)
            connection.connect(address)
            with connection.makefile("rwb") as channel:

                def ask(content: bytes, header: Json) -> str | None:
                    shutil.rmtree(home / "sessions", ignore_errors=True)
                    path = log_path(home, header)
                    path.parent.mkdir(parents=True)
                    (path if compressed else path.with_suffix("")).write_bytes(content)
                    channel.write(json.dumps(header["id"]).encode() + b"\n")
                    channel.flush()
                    return json.loads(channel.readline())

                yield ask
