"""One pass that hands each event to the mender of its kind. A sound log passes through unchanged."""

from collections.abc import Callable, Iterator

from dshslim.rewrite.repair.bracket import Bracket
from dshslim.rewrite.repair.calls import Calls
from dshslim.rewrite.repair.draft import Draft
from dshslim.rewrite.repair.event import Event
from dshslim.rewrite.repair.gaps import Gap
from dshslim.rewrite.repair.goal import Goal
from dshslim.rewrite.repair.inbox import Inbox
from dshslim.rewrite.repair.messages import Messages
from dshslim.rewrite.repair.pairs import Commands, Dispatches, Retries
from dshslim.rewrite.repair.records import Records
from dshslim.rewrite.repair.replacements import Replacements
from dshslim.rewrite.repair.sandbox import settle_sandbox
from dshslim.rewrite.repair.surface import Surface
from dshslim.rewrite.repair.turns import Turns
from dshslim.session.catalog import TABLE
from dshslim.session.watermark import UPLOAD_MARKER


class Mender:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        surface = Surface(draft)
        self._calls = calls = Calls(draft, surface)
        self._bracket = bracket = Bracket(draft)
        self._turns = turns = Turns(draft, calls, bracket)
        self._inbox = inbox = Inbox(draft)
        goal, dispatches, commands = Goal(draft), Dispatches(draft, turns), Commands(draft)
        self._messages = Messages(draft, surface, turns, calls, inbox, goal)
        self._replacements = replacements = Replacements(draft, surface, turns, calls, bracket, self._messages)
        self._retries = retries = Retries(draft, turns)
        self._records = records = Records(draft, surface, turns)
        self._handlers: dict[str, Callable[[Event], None]] = {
            **{row.name: self._message for row in TABLE if row.role},
            "turn/start": turns.start_turn,
            "turn/end": self._turn_end,
            "step/start": turns.start_step,
            "step/end": turns.end_step,
            "assistant/attempt": self._attempt,
            "tool/call": self._call,
            "tool/ptc-dispatch-start": dispatches.start,
            "tool/ptc-dispatch": dispatches.end,
            "request/header": self._request,
            "request/context": self._request,
            "llm/retry": retries.schedule,
            "llm/retry-started": retries.start,
            "agent/inbox/spliced": inbox.splice,
            "session/end-seed": self._end_seed,
            "compaction/start": bracket.start,
            "compaction/summary": replacements.record,
            "compaction/prune": replacements.record,
            "compaction/end": bracket.end,
            "image/offload": records.offload,
            "session/title": records.title,
            "session/title-llm-request": records.title,
            "goal/change": goal.change,
            "subagent/catalog": records.child,
            "command/run": commands.run,
            "command/done": commands.done,
            UPLOAD_MARKER: records.upload_marker,
        }

    def lines(self) -> Iterator[bytes]:
        draft = self._draft
        for item in draft.feed:
            if isinstance(item, Gap):
                self._cross(item)
            else:
                self._take(item)
            yield from draft.lines
            draft.lines.clear()
        self._messages.finish()
        self._records.before(None)
        self._records.settle_watermark()
        self._inbox.finish()
        settle_sandbox(draft)
        yield from draft.lines

    def _cross(self, gap: Gap) -> None:
        self._draft.at, self._draft.has_moved = gap.loss.first_seq, True
        self._replacements.rebuild_checkpoint()
        self._inbox.cross(gap)
        self._turns.cross(gap)

    def _take(self, event: Event) -> None:
        draft = self._draft
        draft.at, draft.time = event.seq, event.row.time
        if self._records.before(event):
            self._bracket.abandon()
        if event.problem:
            self._replacements.rebuild_checkpoint()
            draft.discard(event, *event.problem)
        else:
            self._handlers.get(event.type, self._records.other)(event)

    def _message(self, event: Event) -> None:
        if self._replacements.is_replacement(event):
            self._replacements.replace(event)
        else:
            self._messages.append(event)

    def _turn_end(self, event: Event) -> None:
        self._replacements.before_turn_end()
        self._turns.end_turn(event)

    def _attempt(self, event: Event) -> None:
        self._turns.put_in_step(event)
        self._draft.emit(event)

    def _call(self, event: Event) -> None:
        if self._calls.is_open(event.data.get("callId")):
            self._turns.put_in_step(event)
        self._calls.start(event)

    def _request(self, event: Event) -> None:
        self._turns.require_turn()
        if event.type == "request/header":
            self._retries.provider = event.data["header"]["config"]["provider"]
        self._draft.emit(event)

    def _end_seed(self, event: Event) -> None:
        self._records.end_seed(event)
        self._bracket.abandon()
