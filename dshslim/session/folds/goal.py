"""The goal: a strict chain of changes and rounds. DSH stops reading it at the first break."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, Raw, UnsetType

from dshslim.language import tr
from dshslim.log.jsontext import dig
from dshslim.log.models import Count, Event, MessageData, Name, Payload
from dshslim.session.folds.base import Fold, Handler, is_same
from dshslim.session.index import Index
from dshslim.session.later_releases import has_higher_version, newer_sign

_Positive = Annotated[int, Meta(ge=1, le=2**53 - 1)]
_Trimmed = Annotated[str, Meta(pattern=r"(?s)\A\S(.*\S)?\Z")]

# The phases in which an operation is allowed, and the one that it leads to.
_MOVES = {
    "pause": (("active",), "paused"),
    "resume": (("active", "paused", "blocked"), "active"),
    "complete": (("active", "paused", "blocked"), "complete"),
    "block": (("active",), "blocked"),
}


class _Reference(Payload):
    id: Name
    revision: _Positive


class _Blocker(Payload):
    code: Annotated[str, Meta(pattern=r"\A[a-z][a-z0-9]*(-[a-z0-9]+)*\Z")]
    message: _Trimmed


class _Goal(_Reference):
    objective: _Trimmed
    phase: Literal["active", "paused", "blocked", "complete"]
    max_goal_rounds: _Positive
    blocked_reason: _Blocker | UnsetType = UNSET


class _Change(Payload):
    kind: Literal["goal/change"]
    version: _Positive


class _Snapshot(_Change):
    operation: Literal["create", "edit", "pause", "resume", "complete", "block"]
    goal: _Goal
    rounds_started: Count
    created_at: Count
    updated_at: Count


class _Clear(_Change):
    operation: Literal["clear"]
    cleared: _Reference
    cleared_at: Count


class GoalFold(Fold):
    def __init__(self, index: Index) -> None:
        super().__init__(index)
        self._current: _Snapshot | None = None
        self._seen: set[str] = set()
        self._broken = self._is_foreign = False

    def handlers(self) -> dict[str, Handler]:
        return {"goal/change": self._change, "user/message": self._round}

    def _record(self, seq: int, operation: str, problem: str | None) -> None:
        if self._broken:
            return
        if self._is_foreign:
            operation, problem = "newer", None
        if problem:
            self._broken = True
            self.report("goal-chain", seq, problem)
        self.index.goal_events.append((seq, "broken" if problem else operation))

    def _round(self, event: Event[MessageData]) -> None:
        source, current = event.data.source, self._current
        if source.kind != "goal":
            return
        problem: str | None = tr("the goal round is not the next one of an active goal")
        if current and current.goal.phase == "active" and current.rounds_started < current.goal.max_goal_rounds:
            current.rounds_started += 1
            named = source.goal_id, source.revision, source.round
            if all(map(is_same, named, (current.goal.id, current.goal.revision, current.rounds_started))):
                problem = None
        self._record(event.seq, "round", problem)

    def _change(self, event: Event[Raw]) -> None:
        fields = self.index.readable_payload(event.seq)
        self._is_foreign |= follows_newer_rules(fields)
        try:
            if dig(fields, "operation") == "clear":
                self._record(event.seq, "clear", self._clear(msgspec.convert(fields, _Clear)))
            else:
                change = msgspec.convert(fields, _Snapshot)
                self._record(event.seq, change.operation, self._problem(change))
                self._current = change
                self._seen.add(change.goal.id)
        except msgspec.ValidationError as error:
            self._record(event.seq, "broken", tr("the goal change is not valid: {error}", error=error))

    def _clear(self, change: _Clear) -> str | None:
        current, self._current = self._current, None
        if current is None or not _follows(current.goal, change.cleared) or change.cleared_at < current.updated_at:
            return tr("the goal that is cleared is not the current one")
        return None

    def _problem(self, change: _Snapshot) -> str | None:
        current, goal = self._current, change.goal
        if (goal.phase == "blocked") == (goal.blocked_reason is UNSET) or change.updated_at < change.created_at:
            return tr("the goal change contradicts itself")
        if change.operation == "create":
            is_fresh = (goal.revision, goal.phase, change.rounds_started) == (
                1,
                "active",
                0,
            ) and goal.id not in self._seen
            is_free = current is None or current.goal.phase == "complete"
            return (
                None
                if is_fresh and is_free
                else tr("a new goal does not start from the beginning, or another is still unfinished")
            )
        if current is None or not _follows(current.goal, goal):
            return tr("goal revision {revision} does not follow the current one", revision=goal.revision)
        if (change.created_at, change.rounds_started) != (
            current.created_at,
            current.rounds_started,
        ) or change.updated_at < current.updated_at:
            return tr("the goal change does not keep the round count and the times")
        return (
            None
            if _may_become(current, change)
            else tr("the goal cannot take the operation {operation} here", operation=change.operation)
        )


def follows_newer_rules(change: Any) -> bool:
    """Whether a newer DSH wrote what the known rules do not cover. From there on, the whole chain stays as it is."""
    if has_higher_version("goal/change", change):
        return True
    try:
        msgspec.convert(change, _Clear if dig(change, "operation") == "clear" else _Snapshot)
    except msgspec.ValidationError:
        return newer_sign("goal/change", change) is not None
    return False


def _follows(current: _Goal, later: _Reference) -> bool:
    return (later.id, later.revision) == (current.id, current.revision + 1)


def _may_become(current: _Snapshot, change: _Snapshot) -> bool:
    old, new = current.goal, change.goal
    if change.operation == "edit":
        return (old.phase, old.blocked_reason) == (new.phase, new.blocked_reason)
    allowed, result = _MOVES[change.operation]
    is_exhausted = change.operation == "resume" and current.rounds_started >= new.max_goal_rounds
    is_same = (old.objective, old.max_goal_rounds) == (new.objective, new.max_goal_rounds)
    return old.phase in allowed and new.phase == result and is_same and not is_exhausted
