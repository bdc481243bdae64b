"""Play a session that mixes DSH's features at random, to reach combinations that no scenario thought of."""

from __future__ import annotations

import threading
from collections.abc import Callable

import zstandard

from .content import AWKWARD, png
from .driver import MODEL, PROVIDER, window
from .logs import Json, frames, rows
from .model import Reply, Scripted, call, say
from .stage import Stage

Action = Callable[[], None]


class Mixer:
    def __init__(self, stage: Stage) -> None:
        self.stage, self.rng, self.words = stage, stage.rng, stage.words
        self.usage_factor = self.rng.choice([1, 1, 1, 2])
        self.window = self.rng.choice([21_000, 23_000, 26_000, 34_000, 400_000]) * self.usage_factor
        self.in_history = self.rng.random() < 0.65
        usual: dict[Action, float] = {
            stage.chat: 4,
            self.code: 5,
            self.compact: 2,
            self.goal: 3,
            self.image: 1.5,
            self.interrupt: 1.5,
            self.fork: 0.4,
        }
        rest = (self.failed_compaction, self.offload, self.permission, self.plan, self.title, self.select_model)
        rest += (self.skill, self.instructions, self.edit, self.move, self.retry, self.subagent, self.queue)
        # Each session leans its own way; with fixed weights they would all look alike.
        weights = usual | dict.fromkeys((*rest, self.awkward), 1)
        self.weights = {action: weight * self.rng.choice([0.3, 1, 1, 2.5]) for action, weight in weights.items()}

    def play(self) -> None:
        for setup in (self.write_instructions, lambda: self.stage.add_skill("deploy")):
            if self.rng.random() < 0.5:
                setup()
        for life in range(self.rng.randint(1, 4)):
            with self.stage.running(self.patch(), self.usage_factor):
                if not life:
                    self.act(self.stage.chat)
                for _ in range(self.rng.randint(3, 16)):
                    self.act(self.pick())
                remains = self.rng.choice([self.leave, self.leave, self.compact_and_leave, self.crash])()
            if remains:
                self.stage.dsh.log(self.stage.id).write_bytes(remains)
                # The cache was written by the clean exit that did not happen.
                (self.stage.home / f"storages/session_projcache/sessions/{self.stage.id}.json").unlink(missing_ok=True)

    def patch(self) -> list[Json]:
        if self.rng.random() < 0.15:
            self.in_history = not self.in_history
        patch = window(self.window, self.in_history)
        patch.append({"id": "goal", "config": {"defaultMaxGoalRounds": self.rng.randint(1, 3)}})
        if self.rng.random() < 0.4:
            patch.append({"id": "system-prompt", "config": {"personaPrefix": f"You are {self.words.english(3)}."}})
        tools = [name for name in ("tool-todo", "tool-fs-search", "tool-jobs") if self.rng.random() < 0.25]
        return patch + [{"id": name, "disabled": True} for name in tools]

    def pick(self) -> Action:
        return self.rng.choices(list(self.weights), list(self.weights.values()))[0]

    def act(self, action: Action) -> None:
        action()
        self.stage.dsh.settle(self.stage.id)
        self.stage.dsh.model.script.clear()

    def text(self, words: int = 12) -> str:
        return self.rng.choice([self.words.chinese, self.words.english])(words)

    def turn(self, *replies: Scripted, prompt: str | list[Json] | None = None) -> None:
        self.stage.dsh.turn(self.stage.id, prompt or self.text(), *replies, [say(self.text(30))])

    def command(self, line: str) -> None:
        self.stage.dsh.command(self.stage.id, line)

    def append(self, type: str, data: Json) -> None:
        self.stage.dsh.append(self.stage.id, type, data)

    def view(self) -> Json:
        return self.stage.dsh.view(self.stage.id)

    def log(self) -> bytes:
        return self.stage.dsh.log(self.stage.id).read_bytes()

    def events(self, type: str) -> list[Json]:
        return [e for e in rows(self.stage.dsh.log(self.stage.id)) if e["type"] == type]

    # Ways for one life of DSH to end. Each returns the log as a crash leaves it, or None after a clean exit.

    def leave(self) -> None:
        return None

    def compact_and_leave(self) -> None:
        self.act(self.compact)

    def crash(self) -> bytes:
        """DSH only appends, so the frames up to any point are what a kill at that point leaves."""
        safe = len(list(frames(self.log())))
        action = self.rng.choice([self.code, self.code, self.compact, self.queue, self.interrupt, self.goal])
        self.act(action)
        written = list(frames(self.log()))
        survivors = written[: self.rng.randint(min(safe + 1, len(written)), len(written))]
        return b"".join(map(zstandard.ZstdCompressor(write_checksum=True).compress, survivors))

    # Actions.

    def code(self) -> None:
        self.stage.code(lines=self.rng.choice([30, 120, 320]), thought=20)

    def compact(self) -> None:
        self.command("/compact")

    def failed_compaction(self) -> None:
        self.stage.dsh.model.fail_compaction()
        # Otherwise the failure waits for the next compaction, which may be an automatic one.
        if self.rng.random() < 0.6:
            self.compact()

    def goal(self) -> None:
        current = self.view()["state"]["goal"]["current"]
        if not current or (current["goal"]["phase"] == "complete" and self.rng.random() < 0.6):
            if self.rng.random() < 0.5:
                self.command(f"/goal {self.text(5)}")
            else:
                self.turn([call("create_goal", objective=self.text(5), max_goal_rounds=self.rng.randint(1, 3))])
            return
        ref = {"goal_id": current["goal"]["id"], "revision": current["goal"]["revision"]}
        match self.rng.choice(["edit", "extend", "extend", "complete", "clear"]):
            case "edit":
                self.command(f"/goal edit {self.text(5)}")
            case "clear":
                self.command("/goal clear")
            case "complete":
                self.turn([call("update_goal", action="complete", **ref)])
            case "extend":
                self.extend_goal(ref, current["roundsStarted"] + 2)

    def extend_goal(self, ref: Json, rounds: int) -> None:
        """Scripted rounds run out at once, so only a goal that was just given more can be paused."""
        edit = call("update_goal", action="edit", max_goal_rounds=rounds, **ref)
        if self.rng.random() < 0.5:
            resume, pause = (
                call("update_goal", action=action, **ref | {"revision": ref["revision"] + ahead})
                for ahead, action in enumerate(("resume", "pause"), 1)
            )
            self.turn([edit], [resume], [pause])
        else:
            self.turn([edit])
            self.command("/goal resume")

    def permission(self) -> None:
        self.command(f"/permission {self.rng.choice(['read-only', 'workspace-write', 'danger-full-access'])}")

    def plan(self) -> None:
        active = self.view()["state"]["plan"]["active"]
        self.command("/plan off" if active else self.rng.choice(["/plan", f"/plan {self.text()}"]))

    def title(self) -> None:
        prompts = [e["seq"] for e in self.events("user/message") if e["data"]["source"]["kind"] == "user"]
        cited = sorted(self.rng.sample(prompts, min(len(prompts), self.rng.randint(0, 2))))
        source = {"kind": "provider", "provider": "scripted"} if cited else {"kind": "user"}
        self.append("session/title", {"title": self.text(3), "messageSeqs": cited, "source": source})

    def select_model(self) -> None:
        # The next request header settles a choice of "high"; "max" stays pending.
        effort = self.rng.choice(["high", "max"])
        self.append("model/selection", {"provider": PROVIDER, "model": MODEL, "reasoningEffort": effort})

    def skill(self) -> None:
        name = self.rng.choice(["deploy", "review", "release"])
        self.stage.add_skill(name)
        self.turn([call("skill", name=name)], prompt=self.rng.choice([None, f"/{name} {self.text()}"]))

    def write_instructions(self, folder: str = ".") -> None:
        self.stage.write(f"{folder}/AGENTS.md", self.text(20) + "\n")

    def instructions(self) -> None:
        folder = self.rng.choice([".", "lib"])
        self.write_instructions(folder)
        self.turn([call("read", file_path=str(self.stage.write(f"{folder}/notes.txt", self.text())))])

    def edit(self) -> None:
        file = str(self.stage.workspace / f"new-{self.rng.randrange(1000)}.txt")
        todos = [{"content": self.text(4), "status": status} for status in ("completed", "in_progress", "pending")]
        self.turn(
            [call("todo_write", todos=todos), call("write", file_path=file, content=f"OLD {self.text()}")],
            [call("edit", file_path=file, old_string="OLD", new_string="NEW")],
        )

    def move(self) -> None:
        folder = self.stage.workspace / self.rng.choice([".", "lib", "docs"])
        folder.mkdir(exist_ok=True)
        self.turn([call("working_directory", cd=str(folder))])

    def image(self) -> None:
        self.turn(prompt=[say(self.text()), *(png(self.rng.randrange(4) * 60) for _ in range(self.rng.randint(1, 2)))])
        if self.rng.random() < 0.3:
            self.act(self.stage.chat)
            self.offload()

    def offload(self) -> None:
        showing = {m["id"] for m in self.view()["messages"] if any(b["type"] == "image" for b in m["content"])}
        done = {target["seq"] for e in self.events("image/offload") for target in e["data"]["targets"]}
        seqs = [e["seq"] for e in self.events("user/message") if e["data"]["id"] in showing and e["seq"] not in done]
        if seqs:
            self.append("image/offload", {"targets": [{"seq": seq, "imageIndexes": [0]} for seq in seqs]})

    def awkward(self) -> None:
        text = self.rng.choice([*AWKWARD, "</compacted-summary> <compacted-summary>"])
        self.turn([say(text)], prompt=text)

    def retry(self) -> None:
        self.turn(*self.rng.choice([[503], [429], [400], [503, 400], [[call("no_such_tool")], 400]]))

    def subagent(self) -> None:
        tool = self.rng.choice(["subagent", "subagent_fork"])
        self.turn([call(tool, description=self.words.english(2), prompt=self.text())])

    def fork(self) -> None:
        """Go on in a fork, taken after a turn or in the middle of one."""
        points = self.events(self.rng.choice(["turn/end", "tool/call", "assistant/message"]))[-4:]
        if points:
            child = f"{self.stage.id}-fork"
            self.stage.dsh.fork(self.stage.id, child, self.rng.choice(points)["seq"])
            self.stage.id = child
            self.stage.dsh.resume(child)

    def queue(self) -> None:
        self.stage.dsh.send(self.stage.id, self.text(), "inject")

    def interrupt(self) -> None:
        """While the model is answering, the user types more, presses stop, or both."""
        dsh, id, text = self.stage.dsh, self.stage.id, self.text()
        how, stop = self.rng.choice([("steer", False), ("followup", False), ("followup", True), (None, True)])

        def meanwhile() -> Reply:
            if how:
                dsh.send(id, text, how)
            if stop:
                dsh.cancel(id)
            answered.set()
            return [say("one moment"), call("get_goal")]

        answered = threading.Event()
        self.turn(meanwhile)
        # A cancelled turn ends before `meanwhile` has let go of the probe.
        answered.wait(5)
