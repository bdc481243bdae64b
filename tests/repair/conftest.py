from pathlib import Path

import pytest

from tests.repair.support import Mend, mender
from tests.rig import Judge


@pytest.fixture
def mend(judge: Judge, tmp_path: Path) -> Mend:
    return mender(judge, tmp_path)
