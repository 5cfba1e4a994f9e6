import pytest

from duale_tui.documents.readers import UnreadableError
from duale_tui.documents.readers.ocr import NO_TESSERACT
from tests.documents.readers.files import SCAN, pdf, text_at

FULL = "The tenant pays the rent on the first day of each month, by bank"


def place_of(document, words):
    start = document.text.index(words)
    return document.place(start, start + len(words))


def test_a_sentence_runs_over_a_page_and_its_footer(read):
    lines = [[FULL, "transfer and without any"], ["deduction.", "1. Keys"], ["The end."]]
    pages = [text_at(700, each) + text_at(30, [f"Lease, page {number}"]) for number, each in enumerate(lines, 1)]
    document = read("a.pdf", pdf(*pages))
    body, footers = document.text.split("\n\n# Headers and footers\n\n")
    assert body == f"{FULL} transfer and without any deduction.\n\n1. Keys\n\nThe end."
    assert footers == "Lease, page 1 · Lease, page 2 · Lease, page 3"
    assert [place_of(document, words) for words in ("any deduction", "Keys", "Lease")] == ["pages 1–2", "page 2", ""]


def test_a_clause_at_the_top_of_each_page_is_not_taken_for_a_header(read):
    pages = [text_at(800, [f"Article {number}"]) + text_at(700, [f"Text {'i' * number}."]) for number in range(1, 7)]
    assert "Headers" not in read("a.pdf", pdf(*pages)).text


def test_a_line_end_hyphen_goes_only_if_the_word_has_none(read):
    text = read("a.pdf", pdf(["the agree-", "ment is non-", "exclusive, as an agreement may be"])).text
    assert " ".join(text.split()) == "the agreement is non-exclusive, as an agreement may be"


def test_a_footnote_mark_does_not_join_a_number(read):
    page = "BT /F1 10 Tf 50 700 Td (It costs 1,500) Tj /F1 6 Tf 4 Ts (12) Tj /F1 10 Tf 0 Ts ( a year.) Tj ET"
    assert read("a.pdf", pdf(page)).text == "It costs 1,500[^12] a year."


def test_form_values_and_comments_are_read(read):
    field = "<</Type/Annot/Subtype/Widget/FT/Tx/T(Tenant)/V(Alice)/Rect[50 50 200 70]>>"
    note = "<</Type/Annot/Subtype/Text/Contents(Check this)/Rect[0 0 9 9]>>"
    content = pdf(["Form"], extra=[field, note], catalog="/AcroForm<</Fields[4 0 R]>>", annotations="4 0 R 5 0 R")
    assert read("a.pdf", content).text == "Form\n\nTenant: Alice\n\nComment: Check this"


def test_a_bookmark_makes_its_line_a_heading(read):
    outline = ["<</First 5 0 R/Last 5 0 R>>", "<</Title(Rent)/Parent 4 0 R/Dest[6 0 R/Fit]>>"]
    content = pdf(["LEASE", "2 Rent", "It is due."], extra=outline, catalog="/Outlines 4 0 R")
    assert read("a.pdf", content).text == "LEASE\n\n## 2 Rent\n\nIt is due."


def test_scanned_pages_are_named_even_with_a_stamp_and_blank_ones_are_not(read, without_tesseract):
    document = read("a.pdf", pdf(["Text"], SCAN, f"{SCAN} {text_at(800, ['Envelope 7'])}", [], SCAN))
    assert document.unread == (f"pages 2–3, 5 were not read: a scan or a picture, and {NO_TESSERACT}",)


@pytest.mark.parametrize(
    ("content", "reason"),
    [(pdf(SCAN), "a scan or a picture"), (pdf(["a"], locked=True), "encrypted"), (pdf(["a"])[:60], "damaged")],
    ids=["scan", "locked", "cut"],
)
def test_a_pdf_that_cannot_be_read_says_why(read, content, reason):
    with pytest.raises(UnreadableError, match=reason):
        read("a.pdf", content)


def test_the_dashes_and_ligatures_of_a_tex_font_are_not_lost(read):
    assert read("a.pdf", pdf(["The \x1crst takes e\x1bect in 12\x1524 months."])).text == (
        "The first takes effect in 12\u201324 months."
    )
