"""All checks of one file together."""

import os

from msgspec import Struct

from dshslim.check.codec import CodecReport, codec_check
from dshslim.check.compare import Comparison, compare
from dshslim.check.derive import DeriveReport, derive_check
from dshslim.check.torn import as_dsh_reads
from dshslim.session.scan import open_log


class Verdict(Struct, frozen=True):
    ok: bool
    codec: CodecReport
    derive: DeriveReport
    against: Comparison | None = None


def check(path: str | os.PathLike[str], against: str | os.PathLike[str] | None = None) -> Verdict:
    """Check that DSH would resume the log and, given the original, that it is the same session."""
    with open_log(path, thorough=True) as index:
        resumed = as_dsh_reads(index)
        codec, derive, comparison = codec_check(resumed), derive_check(resumed, listed=False), None
        if against is not None:
            with open_log(against) as original:
                comparison = compare(original, resumed)
    return Verdict(codec.ok and derive.ok and (comparison is None or comparison.ok), codec, derive, comparison)
