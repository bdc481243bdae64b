"""Count turns and steps afresh, and open or close one wherever an event needs it."""

from typing import Any

from dshslim.rewrite.repair.bracket import Bracket
from dshslim.rewrite.repair.calls import Calls
from dshslim.rewrite.repair.draft import Draft
from dshslim.rewrite.repair.event import Event
from dshslim.rewrite.repair.gaps import Gap
from dshslim.session.folds.base import is_count, is_same


class Turns:
    def __init__(self, draft: Draft, calls: Calls, bracket: Bracket) -> None:
        self._draft, self._calls, self._bracket = draft, calls, bracket
        self.count = self.last_step = 0
        self.numbers: dict[int, int] = {}  # old -> new
        self.is_answered = False  # whether the turn's last message is a reply that calls no tool
        self._old_step: Any = None
        self._made_turn = self._made_step = False
        self._shift = 0

    def start_turn(self, event: Event) -> None:
        draft, number = self._draft, event.data.get("turn")
        is_ours = self._made_turn and (draft.old_turn is None or is_same(number, draft.old_turn))
        if draft.turn is not None and (is_ours or (is_same(number, draft.old_turn) and not self.last_step)):
            draft.drop(event, "turn-order", "dropped the start of a turn that is already open")
            self._name_turn(number)
            self._made_turn = False
            return
        self.close_turn()
        self._open_turn(number)
        if event.set(turn=draft.turn) and not is_count(number):
            draft.note("turn-order", "gave the turn its number", event)
        draft.emit(event)

    def end_turn(self, event: Event) -> None:
        draft = self._draft
        if draft.turn is None:
            draft.drop(event, "turn-order", "dropped the end of a turn that is not open")
            return
        self.close_step()
        self._bracket.before_turn_boundary()
        self._relabel(event, "turn-order")
        reason = event.data.get("reason")
        if not isinstance(reason, dict) or not isinstance(reason.get("kind"), str):
            event.set(reason={"kind": self._ending})
            draft.note("null-reason", f'gave the turn the reason "{self._ending}"', event)
        draft.emit(event)
        draft.turn = None

    def start_step(self, event: Event) -> None:
        draft, data = self._draft, event.data
        is_open = draft.step is not None and is_same(data.get("turn"), draft.old_turn)
        if is_open and is_same(data.get("step"), self._old_step) and (self._made_step or self._is_step_empty):
            draft.drop(event, "step-order", "dropped the start of a step that is already open")
            self._made_step = False
            return
        self.close_step()
        self.require_turn(data.get("turn"))
        self._open_step(data.get("step"))
        if not is_same(data.get("step"), draft.step):
            draft.note("step-order", "numbered the step after the one before it", event)
        self._relabel(event, "step-order")
        event.set(step=draft.step)
        draft.emit(event)

    def end_step(self, event: Event) -> None:
        draft = self._draft
        if draft.step is None:
            draft.drop(event, "outside-step", "dropped the end of a step that is not open")
            return
        self._calls.settle()
        self.put_in_step(event)
        draft.emit(event)
        draft.step = None

    def require_turn(self, old_number: Any = None) -> None:
        draft = self._draft
        if draft.turn is None:
            self._open_turn(old_number if is_count(old_number) else None)
            self._made_turn = True
            draft.add("turn/start", {"turn": draft.turn})
            draft.note("outside-turn", "started a turn for events that need one")
        elif draft.old_turn is None:
            self._name_turn(old_number)

    def require_step(self, old_turn: Any = None, old_step: Any = None) -> None:
        draft = self._draft
        if draft.step is None:
            self.require_turn(old_turn)
            self._open_step(old_step)
            self._made_step = True
            draft.add("step/start", draft.place)
            draft.note("outside-step", "started a step for events that need one")

    def put_in_step(self, event: Event) -> None:
        draft, data = self._draft, event.data
        self.require_step(data.get("turn"), data.get("step"))
        if not is_same(data.get("step"), self._old_step) and not is_same(data.get("step"), draft.step):
            draft.note("outside-step", "made the event name the open step", event)
        self._relabel(event, "outside-step")
        event.set(step=draft.step)

    def close_step(self) -> None:
        draft = self._draft
        if draft.step is not None:
            self._calls.settle()
            draft.add("step/end", draft.place)
            draft.note("step-order", "ended a step that was left open")
            draft.step = None

    def close_turn(self) -> None:
        draft = self._draft
        if draft.turn is not None:
            self.close_step()
            self._bracket.before_turn_boundary()
            draft.add("turn/end", {"turn": draft.turn, "reason": {"kind": "interrupted"}})
            draft.note("turn-order", "ended a turn that was left open, as interrupted")
            draft.turn = None

    def cross(self, gap: Gap) -> None:
        """Close what ended in the gap, and open what began in it."""
        after = gap.after
        if gap.is_inside_step or after is None:
            return
        self.close_step()
        if not gap.is_inside_turn:
            self.close_turn()
        if after.type != "turn/start":
            self.require_turn(after.turn)
        if after.step is not None and after.type != "step/start":
            self.require_step(after.turn, after.step)

    @property
    def _ending(self) -> str:
        return "completed" if self.is_answered else "interrupted"

    @property
    def _is_step_empty(self) -> bool:
        return self._draft.types[-1] == "step/start"

    def _relabel(self, event: Event, code: str) -> None:
        draft, number = self._draft, event.data.get("turn")
        if not is_same(number, draft.old_turn) and not is_same(number, draft.turn):
            draft.note(code, "made the event name the open turn", event)
        event.set(turn=draft.turn)

    def _open_turn(self, old_number: Any) -> None:
        self._bracket.before_turn_boundary()
        self.count += 1
        self._draft.turn, self.last_step, self.is_answered, self._made_turn = self.count, 0, False, False
        self._name_turn(old_number)

    def _name_turn(self, old_number: Any) -> None:
        self._draft.old_turn = old_number
        if is_count(old_number):
            self.numbers[old_number] = self.count
            if self.count - old_number != self._shift:
                self._shift = self.count - old_number
                self._draft.note("turn-order", f"turn {old_number} is now turn {self.count}, and later ones follow it")

    def _open_step(self, old_number: Any) -> None:
        self.last_step += 1
        self._draft.step, self._old_step, self._made_step = self.last_step, old_number, False
