"""All checks of one file together."""

import os

from msgspec import Struct

from dshslim.check.codec import CodecReport, codec_check
from dshslim.check.compare import Comparison, compare
from dshslim.check.derive import DeriveReport, derive_check
from dshslim.session.scan import open_log


class Verdict(Struct, frozen=True):
    ok: bool
    codec: CodecReport
    derive: DeriveReport
    against: Comparison | None = None


def check(path: str | os.PathLike[str], against: str | os.PathLike[str] | None = None) -> Verdict:
    """Check that DSH would resume the log and, given the original, that it is the same session."""
    with open_log(path, thorough=True) as index:
        codec, derive, comparison = codec_check(index), derive_check(index, listed=False), None
        if against is not None:
            with open_log(against) as original:
                comparison = compare(original, index)
    return Verdict(codec.ok and derive.ok and (comparison is None or comparison.ok), codec, derive, comparison)
