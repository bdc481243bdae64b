"""What the tests of a held session share: a chat bot, and a Python that can be stopped while the session is closed."""

import socket
import sys
import time
from pathlib import Path

from tests.rig import rows


class Bot:
    """Give `row` to DSH as a patch. `name` is the name of the plugin that then owns the session."""

    def __init__(self, folder, session, name="chat-bot"):
        source = Path(__file__).with_name("chat_bot.mjs").read_text()
        (file := folder / f"{name}.mjs").write_text(source.replace("'chat-bot'", repr(name)))
        self._socket = str(folder / name)
        self.row = {"insert": [{"id": name, "name": str(file), "config": {"socket": self._socket, "session": session}}]}

    def say(self, text):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(120)
            connection.connect(self._socket)
            connection.sendall(text.encode() + b"\n")
            assert connection.recv(1)


class Python:
    """The real one, behind a script that notes each request and holds up the slim for as long as `hold` exists."""

    def __init__(self, folder):
        self.path, self.hold, self.pid = folder / "python", folder / "hold", folder / "pid"
        self._requests = folder / "requests"
        self._requests.touch()
        self.path.write_text(f"""#!/bin/sh
request=$(cat)
printf '%s\\n' "$request" >> '{self._requests}'
case $request in *held-apply*) [ -e '{self.hold}' ] && echo $$ > '{self.pid}'
  while [ -e '{self.hold}' ]; do sleep 0.02 >&- 2>&-; done
esac
printf %s "$request" | '{sys.executable}' "$@"
""")
        self.path.chmod(0o700)

    def asked(self, about):
        return self._requests.read_text().count(about)

    def await_gap(self):
        pid = int(until(lambda: self.pid.exists() and self.pid.read_text()))
        self.pid.unlink()
        return pid


def until(condition, patience=120):
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.03)
    return value


def said(log):
    """The user's messages in a log."""
    messages = (row["data"] for row in rows(log) if row["type"] == "user/message")
    return [message["content"][0]["text"] for message in messages if message["source"]["kind"] == "user"]


def backups(home, id):
    return sorted(home.glob(f"dshslim/backups/{id}/0*"))
