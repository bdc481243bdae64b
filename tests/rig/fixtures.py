"""Where the committed logs are. They are shared by all tests: copy one before changing it."""

from __future__ import annotations

from pathlib import Path

from .logs import LOG_NAME

FIXTURES = Path(__file__).resolve().parents[2] / "fixtures"
HOME = FIXTURES / "home"
MIXED = FIXTURES / "mixed"
ODD = FIXTURES / "odd"
LATER = FIXTURES / "later"


def recordings(home: Path = HOME) -> dict[str, Path]:
    """Every log in a home, by the name of its session folder."""
    return {log.parent.name: log for log in sorted(home.glob(f"sessions/*/*/{LOG_NAME}"))}


def recording(id: str, home: Path = HOME) -> Path:
    return recordings(home)[id]


def mixed_logs() -> dict[str, Path]:
    return recordings(MIXED)


def odd(name: str) -> Path:
    (log,) = ODD.glob(f"{name}.jsonl*")
    return log
