from pathlib import Path

from scripts.measure_digest import measure

DOCS = Path(__file__).resolve().parents[2] / "docs" / "REPORT.md"


def test_the_docs_say_what_the_digest_holds() -> None:
    assert f"| English {measure()}" in DOCS.read_text(encoding="utf-8")
