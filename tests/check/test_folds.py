"""What the one pass folds, against DSH's own view of the same logs."""

import pytest

from dshslim.check.derive import derive_check
from dshslim.session.folds.inbox import inbox_before
from dshslim.session.scan import open_log
from dshslim.session.state import title
from tests.rig import Dsh, mixed_logs, recordings

LOGS = recordings() | mixed_logs()


@pytest.mark.parametrize("name", LOGS)
def test_the_folds_give_what_dsh_derives(name: str, dsh: Dsh) -> None:
    view = dsh.load(LOGS[name])
    state = view["state"]
    with open_log(LOGS[name]) as index:
        messages = derive_check(index, whole=True).messages
        assert [(found.role, found.content) for found in messages] == [
            (message["role"], message["content"]) for message in view["messages"]
        ]
        assert index.size.estimate == sum(state["contextBreakdown"]["breakdown"].values())
        assert [(turn.number, turn.start) for turn in index.turns] == [
            (turn["turn"], turn["seq"]) for turn in state["turnOutline"]["turns"]
        ]
        queued = {target: [item.id for item in queue] for target, queue in inbox_before(index, len(index)).items()}
        assert queued == {target: [item["id"] for item in queue] for target, queue in state["inbox"].items()}
        assert title(index) == state["title"]
