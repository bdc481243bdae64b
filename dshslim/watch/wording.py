"""The watcher's own words. Its state holds their ids, and gets the words when it is read."""

from msgspec import Struct

from dshslim.analyze.policy import UNATTENDED_GAIN
from dshslim.errors import Problem

NOTES = {
    note.code: note
    for note in (
        Problem("active", "it was active a short while ago"),
        Problem("in-use", "it is in use", "After `dshslim plugin install`, DSH slims the sessions that it holds."),
        Problem("little-gain", f"the strategy would gain less than {UNATTENDED_GAIN:.0%} of its size or context"),
        Problem("already-slimmed", "it has not changed since it was slimmed"),
        Problem("rolled-back", "it was rolled back and has not changed since", "Exclude it to keep it so."),
    )
}
KEPT = {
    "visible": "what the model still sees",
    "no-window": "what the model still sees (the log records no window)",
    "checkpoint": "the checkpoint alone, as the last turn does not fit in {:.0%} of the window",
    "window": "{:.0%} of the window",
    "critical-size": "{:.0%} of the critical size",
    "goal": "the turns after a finished goal",
    "pause": "the turns after a pause of {:,.0f} minutes",
}


class CutRule(Struct, frozen=True):
    """What decided the place of a cut."""

    id: str
    figure: float = 0  # a share, or minutes
    no_break: bool = False

    def in_words(self) -> str:
        kept = KEPT.get(self.id, "").format(self.figure) or self.id  # a later release may have more rules
        return f"{kept}, with no natural break nearby" if self.no_break else kept
