"""A document as rows: nothing is lost, each character knows its offset, and any place can be reached directly."""

import random
import re

import pytest

from duale_tui.documents.readers import Anchor, Document, Unit
from duale_tui.text.cleaning import clean
from duale_tui.ui.documents.layout import PIECE, Layout, Position
from duale_tui.ui.text.runs import text_of, width_of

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
    "long " * (PIECE // 2),
    "x" * (PIECE + 7),
    "---",
    "|",
]


def rows_of(layout):
    return [row for _, row in layout.rows_from(Position(0))]


def drawn(text, width=60, **fields):
    layout = Layout(Document(text, **fields))
    layout.width = width
    return [text_of(row).rstrip() for row in rows_of(layout)]


@pytest.mark.parametrize("seed", range(24))
def test_every_letter_is_drawn_once_at_its_own_offset_and_can_be_reached_from_anywhere(seed):
    chance = random.Random(seed)
    text = "".join(block + chance.choice(["\n", "\n\n", "\n\n"]) for block in chance.sample(BLOCKS, 7))
    text = text.replace("[link](u)", "link") if seed % 3 == 1 else text
    anchors = tuple(Anchor(match.start(), Unit.PAGE, "2") for match in re.finditer("Upon|## ", text))
    layout = Layout(Document(text, anchors, is_plain=seed % 3 == 0), is_markdown_file=seed % 3 == 1)
    layout.width = chance.choice([24, 70, 150])
    placed = [*layout.rows_from(Position(0))]
    where = {}
    for position, row in placed:
        assert width_of(row) <= layout.width
        assert clean(text_of(row)) == text_of(row)
        for run in (run for run in row if run.offset is not None):
            for offset, character in enumerate(run.text, run.offset):
                if character.isalnum():
                    assert text[offset] == character
                    assert where.setdefault(offset, position) is position
    assert sorted(where) == [offset for offset, character in enumerate(text) if character.isalnum()]
    for offset in chance.sample(sorted(where), 20):
        assert layout.position_of(offset) == where[offset]
    assert layout.moved(placed[-1][0], 1 - len(placed)) == placed[0][0]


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
    layout = Layout(Document(f"{paragraph}\n" * (3 * PIECE // len(paragraph))), is_markdown_file=True)
    layout.width = 50
    assert {text_of(row).strip() for row in rows_of(layout)} == {"", " ".join(["word"] * 10)}


def test_an_endless_paragraph_is_laid_out_a_part_at_a_time():
    piece = Layout(Document("word word\n" * PIECE), is_markdown_file=True).piece(5 * PIECE)
    assert piece.end - piece.start <= 2 * PIECE
