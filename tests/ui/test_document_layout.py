"""A document as rows: nothing is lost, each character knows its offset, and any place can be reached directly."""

import random
import re

import pytest

from duale_tui.documents.readers import Anchor, Document, Unit
from duale_tui.text.cleaning import clean
from duale_tui.ui.documents.layout import MAX_BLOCK, DocumentPieces
from duale_tui.ui.text.runs import text_of, width_of
from duale_tui.ui.text.viewport import Place, Viewport

BLOCKS = [
    "# Title",
    "## 合同 条款",
    "3.3. Effect of Termination. Upon expiration of the Agreement, all of its rights end at once and for good.",
    "    (a) Partner will no longer\nhave any **bold** right, `code` or [link](u) here.",
    "- one\n- two\n> quoted words",
    "| Item | Price |\n| --- | ---: |\n| Widget \\| large | 10 |\n| Short |\n| a | b | extra |",
    "| " + " | ".join(f"Column{n}" for n in range(20)) + " |\n" + "| --- " * 20 + "|\n" + "| value " * 20 + "|",
    "```\n# no heading\n\tindented | x\n```",
    "\\# escaped, with \x1b[2J and \u202e",
    "long " * (MAX_BLOCK // 2),
    "x" * (MAX_BLOCK + 7),
    "---",
    "|",
]


def in_view(pieces, width, height=100_000):
    viewport = Viewport([pieces])
    viewport.update(width, height)
    return viewport


def drawn(text, width=60, is_markdown_file=False, **fields):
    pieces = DocumentPieces(Document(text, **fields), is_markdown_file=is_markdown_file)
    return [text_of(row).rstrip() for _, row in in_view(pieces, width).shown]


@pytest.mark.parametrize("seed", range(24))
def test_every_letter_is_drawn_once_at_its_own_offset_and_can_be_reached_from_anywhere(seed):
    chance = random.Random(seed)
    text = "".join(block + chance.choice(["\n", "\n\n", "\n\n"]) for block in chance.sample(BLOCKS, 7))
    text = text.replace("[link](u)", "link") if seed % 3 == 1 else text
    anchors = tuple(Anchor(match.start(), Unit.PAGE, "2") for match in re.finditer("Upon|## ", text))
    pieces = DocumentPieces(Document(text, anchors, is_plain=seed % 3 == 0), is_markdown_file=seed % 3 == 1)
    width = chance.choice([24, 70, 150])
    placed = in_view(pieces, width).shown
    where = {}
    for position, row in placed:
        assert width_of(row) <= width
        assert clean(text_of(row)) == text_of(row)
        for run in (run for run in row if run.offset is not None):
            for offset, character in enumerate(run.text, pieces.starts[position.piece] + run.offset):
                if character.isalnum():
                    assert text[offset] == character
                    assert where.setdefault(offset, position) is position
    assert sorted(where) == [offset for offset, character in enumerate(text) if character.isalnum()]
    one_row = in_view(pieces, width, height=1)
    for offset in chance.sample(sorted(where), 20):
        piece = pieces.piece_at(offset)
        one_row.reveal(Place(0, piece, offset - pieces.starts[piece]))
        one_row.update(width, 1)
        assert one_row.top == where[offset]
    one_row.jump(1)
    one_row.scroll(1 - len(placed))
    one_row.update(width, 1)
    assert one_row.top == placed[0][0]


def test_clauses_hang_tables_line_up_and_pages_are_named():
    text = "## Fees\n2.1. Payment. The customer pays within thirty days.\n| Item | Price |\n| --- | --- |\n| Nut | 10 |"
    assert drawn(text, 36, anchors=(Anchor(0, Unit.SHEET, "Prices"),)) == [
        "── sheet Prices ────────────────────",
        "",
        "Fees",
        "2.1. Payment. The customer pays",
        "     within thirty days.",
        "Item │ Price",
        "━━━━━┿━━━━━━",
        "Nut  │ 10",
    ]


def test_plain_text_and_a_readers_stars_are_shown_as_they_are():
    assert drawn("# not a heading\n**a**", is_plain=True) == ["# not a heading", "**a**"]
    assert drawn("2 **3** 4") == ["2 **3** 4"]


@pytest.mark.parametrize("paragraph", ["word word\n" * 70, "word " * 1_800 + "\n"], ids=["hard-wrapped", "one line"])
def test_a_paragraph_has_no_short_row_wherever_it_lies_in_a_long_document(paragraph):
    rows = drawn(f"{paragraph}\n" * (3 * MAX_BLOCK // len(paragraph)), 50, is_markdown_file=True)
    assert set(rows) == {"", " ".join(["word"] * 10)}


def test_an_endless_paragraph_is_laid_out_a_part_at_a_time():
    pieces = DocumentPieces(Document("word word\n" * MAX_BLOCK), is_markdown_file=True)
    assert max(len(pieces.source(piece)) for piece in range(len(pieces))) <= 2 * MAX_BLOCK
