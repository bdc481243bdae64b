"""Until its users have switched."""

from dshslim.history.export import Export

__all__ = ["Export"]
