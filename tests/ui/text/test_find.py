"""One search serves answers and documents."""

import pytest

from duale_tui.documents.readers import Document
from duale_tui.ui.documents.layout import DocumentPieces
from duale_tui.ui.text import find as finding
from duale_tui.ui.text.find import find
from duale_tui.ui.text.sections import Markdown
from duale_tui.ui.text.viewport import Place

START = Place(0, 0, 0)


def answer(text):
    section = Markdown()
    section.replace(text)
    section.scan(whole=True)
    return section


def document(text):
    return DocumentPieces(Document(text))


either = pytest.mark.parametrize("section_of", [answer, document])


@either
@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("Give ninety days’ NOTICE.", "days' notice"),
        ("A twelve–month term", "twelve-month"),
        ("It is **not** due", "is not due"),
        ("| Item | Price |\n|---|---|\n| Nut | 10 |", "nut 10"),
        ("Le café (net)", "cafe\u0301 (net)"),
        ("契約は終了する", "終了"),
        ("See § 4", "§"),
    ],
)
async def test_text_is_found_as_it_reads(section_of, text, query):
    assert len(await find([section_of(text)], query, START)) == 1


@either
async def test_a_phrase_is_found_once_wherever_the_pieces_are_cut(section_of):
    section = section_of("omega alpha\n" * 600)
    hits = await find([section], "alpha omega", START)
    assert len(hits) == 599
    assert [hit.overhang for hit in hits if hit.overhang] == [len("omega")] * (len(section) - 1) != []


@either
async def test_of_too_many_matches_those_after_the_reader_are_kept(section_of, monkeypatch):
    monkeypatch.setattr(finding, "MAX_MATCHES", 5)
    section = section_of("word\n" * 2_000)
    last = len(section) - 1
    hits = await find([section], "word", Place(0, last, 0))
    assert [hit.start.piece for hit in hits] == [last] * 5
