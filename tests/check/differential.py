"""Compare `check` with the real DSH on damaged logs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from dshslim.check.verdict import check
from dshslim.errors import DshslimError
from tests.check.mutations import Case, make_case
from tests.check.oracle import Oracle

UNOPENED = ("plugin-event", "surplus-header-key")


class Outcome(StrEnum):
    BOTH_PASS = "DSH resumes, check passes"
    BOTH_REFUSE = "DSH refuses, check fails"
    NEWER = "DSH refuses what a newer DSH may have written, check passes with a warning"
    EDITED = "DSH refuses an editor's marks in a plain copy, check passes with a warning"
    LOST_FRAMES = "DSH resumes by dropping sound frames, check fails"
    NOT_UTF8 = "DSH resumes with garbled text, check fails"
    MISSED = "WRONG: DSH refuses, check passes"
    FALSE_ALARM = "WRONG: DSH resumes, check fails"


class Result(NamedTuple):
    seed: str
    case: Case
    outcome: Outcome
    refusal: str | None
    faults: list[str]

    @property
    def is_wrong(self) -> bool:
        return self.outcome in (Outcome.MISSED, Outcome.FALSE_ALARM)

    def __str__(self) -> str:
        return (
            f"{self.seed}: {self.case.what}\n  DSH: {(self.refusal or 'resumes')[:300]!r}\n  check: {self.faults[:3]}"
        )


def compare_all(seeds: Iterable[str], oracles: dict[bool, Oracle], scratch: Path) -> Iterator[Result]:
    """`oracles` has one for compressed logs, under True, and one for plain logs."""
    for seed in seeds:
        case = make_case(seed)
        scratch.write_bytes(case.content)
        try:
            verdict = check(scratch)
            found = verdict.codec.faults
            # The oracle runs no turn, so it cannot see what only makes turns fail.
            only_turns_fail = all(not one.is_error and one.code not in UNOPENED for one in found)
            passes, faults = verdict.ok or only_turns_fail, [str(one) for one in found]
        except DshslimError as error:
            passes, faults = False, [f"{error.message} [{error.code}]"]
        refusal = oracles[case.compressed](case.content, case.header)
        yield Result(seed, case, _outcome(passes, "\n".join(faults), refusal), refusal, faults)


def _outcome(passes: bool, faults: str, refusal: str | None) -> Outcome:
    if refusal is not None:
        if not passes:
            return Outcome.BOTH_REFUSE
        if "[edited]" in faults or "[blank-line]" in faults:
            return Outcome.EDITED
        return Outcome.NEWER if "[newer-" in faults else Outcome.MISSED
    if passes:
        return Outcome.FALSE_ALARM if "[newer-" in faults else Outcome.BOTH_PASS
    if "for an unfinished write" in faults and "[damaged-frame]" in faults:
        return Outcome.LOST_FRAMES
    return Outcome.NOT_UTF8 if "[not-utf8]" in faults else Outcome.FALSE_ALARM
