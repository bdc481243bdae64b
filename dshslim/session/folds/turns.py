"""Turns count from 1, and steps from 1 in each turn."""

from typing import Any

from dshslim.language import tr
from dshslim.log.jsontext import dig
from dshslim.log.models import Event, InStep, InTurn, TurnEnd
from dshslim.session.catalog import TABLE, Is, types_that
from dshslim.session.decode import OddEvent
from dshslim.session.folds.base import Fold, Handler, is_count, is_same
from dshslim.session.index import Index, Turn


class TurnFold(Fold):
    def __init__(self, index: Index) -> None:
        super().__init__(index)
        self.turn: int | None = None
        self.step: int | None = None
        self.last_step = 0
        self._is_subagent = False

    def handlers(self) -> dict[str, Handler]:
        return {
            **{row.name: self._record for row in TABLE if row.payload is InTurn},
            "llm/retry-started": self._record,
            "subagent/descriptor": self._descriptor,
            "turn/start": self._turn_start,
            "turn/end": self._turn_end,
            "step/start": self._step_start,
            "step/end": self._step_end,
            **dict.fromkeys((*types_that(Is.INSTRUCTION), "assistant/attempt"), self.require_step),
            **dict.fromkeys(("request/header", "request/context"), self.require_turn),
        }

    def odd_event(self, event: OddEvent) -> None:
        if event.type == "turn/start":
            self._open(event.seq, self._next_turn())
        elif event.type == "turn/end" and self.turn is not None:
            self._close(event.seq, "unknown")
        elif event.type == "step/end":
            self.step = None
        elif event.type == "step/start" and self.turn is not None:
            self._open_step(self.last_step + 1)

    def require_turn(self, event: Event[Any]) -> None:
        if self.turn is None:
            self.report(
                "outside-turn", event.seq, tr("{type} is outside an open turn", type=self.index.type_of(event.seq))
            )

    def require_step(self, event: Event[Any]) -> None:
        data = event.data
        turn, step = data.turn, data.step
        if self.step is None or turn != self.turn or step != self.step or turn is True or step is True:
            what = tr(
                "{type} names turn {turn}, step {step}, which is not open",
                type=self.index.type_of(event.seq),
                turn=self._shown(data.turn),
                step=data.step,
            )
            self.report("outside-step", event.seq, what)

    def _descriptor(self, _: Event[Any]) -> None:
        self._is_subagent = True

    def _record(self, event: Event[InTurn]) -> None:
        if is_count(event.data.turn, 1) and event.data.turn < self._next_turn() - 1:
            self.index.late[event.seq] = event.data.turn

    def _shown(self, number: Any) -> str:
        return str(self.index.session_turn(number) if is_count(number) else number)

    def _next_turn(self) -> int:
        return self.index.all_turns[-1].number + 1 if self.index.all_turns else 1

    def _open(self, seq: int, number: int) -> None:
        self.index.all_turns.append(Turn(number, seq))
        self.turn, self.step, self.last_step = number, None, 0

    def _turn_start(self, event: Event[InTurn]) -> None:
        number, expected = event.data.turn, self._next_turn()
        if self.turn is not None:
            self.report(
                "turn-order",
                event.seq,
                tr(
                    "turn {turn} starts while turn {open} is open",
                    turn=self._shown(number),
                    open=self._shown(self.turn),
                ),
            )
        elif not is_same(number, expected):
            self.report(
                "turn-order",
                event.seq,
                tr("turn {turn} starts where turn {due} is due", turn=self._shown(number), due=self._shown(expected)),
            )
        self._open(event.seq, number if is_count(number) else expected)

    def _turn_end(self, event: Event[TurnEnd]) -> None:
        number, reason = event.data.turn, event.data.reason
        if self.turn is None:
            self.report("turn-order", event.seq, tr("turn {turn} ends, but no turn is open", turn=self._shown(number)))
            return
        if not is_same(number, self.turn):
            self.report(
                "turn-order",
                event.seq,
                tr("turn {turn} ends, but turn {open} is open", turn=self._shown(number), open=self._shown(self.turn)),
            )
        elif self.step is not None:
            self.report(
                "step-order",
                event.seq,
                tr("turn {turn} ends while step {step} is open", turn=self._shown(number), step=self.step),
            )
        kind = dig(reason, "kind")
        if reason is None and self._is_subagent:  # DSH times a subagent's turns by their reasons
            self.report(
                "bad-payload",
                event.seq,
                tr("turn {turn} of a subagent ends without a reason", turn=self._shown(number)),
            )
        if not isinstance(kind, str):
            self.report("null-reason", event.seq, tr("turn {turn} ends without a reason", turn=self._shown(number)))
        self._close(event.seq, kind if isinstance(kind, str) else "unknown")

    def _close(self, seq: int, ending: str) -> None:
        turn = self.index.all_turns[-1]
        turn.end, turn.ending = seq, ending
        self.turn = self.step = None

    def _step_start(self, event: Event[InStep]) -> None:
        data = event.data
        is_next = is_same(data.turn, self.turn) and is_same(data.step, self.last_step + 1)
        if self.turn is None or self.step is not None or not is_next:
            self.report(
                "step-order",
                event.seq,
                tr("step {step} of turn {turn} is not the next step", step=data.step, turn=self._shown(data.turn)),
            )
            if self.turn is None:
                return
        self._open_step(data.step if type(data.step) is int else self.last_step + 1)

    def _open_step(self, number: int) -> None:
        self.step = self.last_step = number
        self.index.all_turns[-1].steps += 1

    def _step_end(self, event: Event[InStep]) -> None:
        self.require_step(event)
        self.step = None
