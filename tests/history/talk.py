"""Write turns into a home as DSH would, without the cost of running it, and drive the command line in-process."""

from __future__ import annotations

import json
import uuid
from pathlib import Path
from typing import Any

import zstandard
from click.testing import CliRunner, Result

from dshslim.cli.main import cli
from tests.rig import Json, log_path, rows, write_log
from tests.rig.logs import encode

START = 1_772_366_400_000  # 2026-03-01 12:00 UTC
DAY = 86_400_000
ROUTE = {"provider": "deepseek-official", "model": "deepseek-flash"}


def run(*arguments: object) -> Result:
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


def _text(text: str) -> list[Json]:
    return [{"type": "text", "text": text}]


class Talk:
    """One session. Turns are `gap` apart, and reach the log when the next command runs."""

    def __init__(self, home: Path, id: str = "talk", gap: int = DAY) -> None:
        header = {"type": "session", "version": 4, "id": id, "createdAt": START, "cwd": "/project"}
        self.home, self.id, self._gap, self._time = home, id, gap, START
        self.log = write_log(log_path(home, header), [header | {"isSeeded": False, "delegationDepth": 0}])
        (home / "profiles").mkdir(exist_ok=True)  # DSH makes it in every home
        self._pending: list[Json] = []
        self._seq = self._turn = 0

    def turn(self, request: str, answer: str = "ok", command: str | None = None, output: str = "done") -> None:
        if not self._pending:
            events = rows(self.log)[1:]
            self._seq, self._turn = len(events), sum(event["type"] == "turn/start" for event in events)
        self._turn += 1
        step = {"turn": self._turn, "step": 1}
        self._add("turn/start", {"turn": self._turn})
        self._add("step/start", step)
        if self._turn == 1:
            prompt = self._message("system", _text("You are an agent."), {"kind": "system-prompt"})
            self._add("system/message", step | {"message": prompt}, surfaceOp="append")
            self._add("request/header", {"header": {"config": ROUTE}, "reason": "initial"})
        self._add("user/message", self._message("user", _text(request), {"kind": "user"}), surfaceOp="append")
        if command is not None:
            self._shell(step, command, output)
            self._add("step/end", step)
            self._add("step/start", step := step | {"step": 2})
        self._reply(step, _text(answer))
        self._add("step/end", step)
        self._add("turn/end", {"turn": self._turn, "reason": {"kind": "completed"}})
        self._time += self._gap

    def save(self) -> Path:
        pack = zstandard.ZstdCompressor(write_checksum=True).compress
        with self.log.open("ab") as file:
            file.writelines(pack(encode(self._pending[at : at + 4])) for at in range(0, len(self._pending), 4))
        self._pending = []
        return self.log

    def run(self, command: str, *arguments: object) -> Result:
        self.save()
        return run(command, "--home", self.home, self.id, *arguments)

    def json(self, command: str, *arguments: object) -> Any:
        result = self.run(command, "--json", *arguments)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    def slim(self, *arguments: object) -> None:
        assert self.json("slim", *arguments, "--yes")["changed"]

    def backup(self, number: int) -> Path:
        (log,) = self.home.glob(f"dshslim/backups/*/*{number}-*/session.v4.*")
        return log

    def _shell(self, step: Json, command: str, output: str) -> None:
        id, call = "call_0", {"name": "bash", "arguments": json.dumps({"command": command})}
        self._reply(step, [{"type": "tool-call", "id": id, **call}])
        self._add("tool/call", step | {"callId": id, **call})
        result = self._message("tool", _text(output), {"kind": "tool", "callId": id}) | {"toolCallId": id}
        self._add("tool/result", step | {"message": result}, surfaceOp="append", sourceEventSeqs=[self._seq - 1])

    def _reply(self, step: Json, content: list[Json]) -> None:
        message = self._message("assistant", content, {"kind": "model", **ROUTE})
        self._add("assistant/message", step | {"message": message, "stream": []}, surfaceOp="append")

    def _message(self, role: str, content: list[Json], source: Json) -> Json:
        id = uuid.uuid5(uuid.NAMESPACE_OID, f"{self._time}/{self._seq}")
        return {"id": str(id), "role": role, "content": content, "source": source}

    def _add(self, type: str, data: Json, **envelope: Any) -> None:
        self._pending.append({"type": type, "seq": self._seq, "time": self._time, "data": data, **envelope})
        self._seq += 1
