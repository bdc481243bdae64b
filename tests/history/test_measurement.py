from pathlib import Path

from scripts.measure_digest import measure

DOCS = Path(__file__).resolve().parents[2] / "docs" / "summaries.md"


def test_search_finds_every_fact_and_the_docs_give_the_digests_share() -> None:
    facts, held, found = measure(50)
    assert found == facts == 40
    assert f"| 50 | 40 | {held} ({held / facts:.0%}) | 40 (100%) |" in DOCS.read_text(encoding="utf-8")
