"""What is drawn equals a whole parse, however the text arrives."""

import re

import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from duale_tui.ui.text import answer
from duale_tui.ui.text.answer import MAX_ANSWER, MAX_LINE
from duale_tui.ui.text.layout import copied_text
from duale_tui.ui.text.pieces import MAX_PROSE_PIECE, Kind
from duale_tui.ui.text.runs import text_of, width_of
from duale_tui.ui.text.scanner import MAX_NESTING

from .drawing import drawn, rows_of, streamed, styled
from .sample import SAMPLE
from .whole_parse import drawn_blocks, parsed_blocks

SENTENCE = "A **bold claim. And** `some code. Here` with [a link. Too](https://example.com/a). "
TRAPS = {
    "reference defined later": "See [the text][A  b] and [c].\n\nMore.\n\n[a B]: https://x.example/1\n[c]: <https://y.example>",
    "first definition wins": "[a]: https://x.example\n\n[a]\n\n[a]: https://y.example",
    "loose list numbering": "3. one\n\n1. two\n\n   more\n\n1. three\n\n1) anew\n",
    "long list": "".join(f"1. item {n}\n   - inner\n" for n in range(150)),
    "cut paragraph": SENTENCE * 130,
    "cut paragraph in a quoted item": "> - " + f"{SENTENCE}\n" * 40,
    "fence on a bullet's line": "- ```py\n  a\n\n  # b\n  ```\n- c\n\n# d",
    "fence left by its item": "1. ```\n   a\nb\n",
    "long fence in a quote": "> ~~~c\n" + "> int\tx;\n>\n> ```\n" * 200 + "> ~~~\nafter",
    "long line in a fence": "```\n" + "x" * (2 * MAX_LINE + 5) + "\ny\n```\nafter",
    "long table": "Intro\n| a | b |\n|:-|-:|\n" + "".join(f"| {n} | *x* \\| y |\n" for n in range(150)) + "\nafter",
    "table in an item": "- x\n  a | b\n  --|--\n  1 | 2\n- next",
    "indented code": "    a\n\n\n    b\n\nc\n\n-\tx\n\n\t\ty",
    "underlined headings": "One\ntwo\n===\nThree\n---\n---",
    "lazy lines": "> a\nb\n- c\nd\n14. e",
    "empty items": "-\n\n  a\n1.\n2. b\n>",
}

# markdown-it departs from CommonMark on a marker that is indented by four spaces under a quote or an item.
# The scanner departs from it on a single dash under a line of text, which it does not take for an underline.
DEPARTURES = re.compile(r"(?m) {4}>|^ {4,}[-*#`~0-9].*|\S\s*?\n[ >]*- *$")
MARKERS = st.lists(st.sampled_from(["- ", "* ", "1. ", "7) ", "> ", ">", "  ", "   ", " "]), max_size=3).map("".join)
WORDS = ["word", "two **bold** words", "*open", "close*", "`a b`", "~~gone~~", "契約 é", "[l](https://e.example/a)"]
BLOCKS = ["", "", "", "# Title", "## T ##", "```", "```py", "~~~", "````", "---", "===", "***", "a <b>x</b>", "x\ty  "]
TABLE = "\n\n| a | b |\n|---|--:|\n| *c* | 契約 d |\n| e |\n"
LINES = st.builds(str.__add__, MARKERS, st.sampled_from(WORDS + BLOCKS)) | st.just(TABLE)
MARKDOWN = st.lists(LINES, max_size=10).map(lambda lines: "\n".join(lines) + "\n")
SCRAPS = [*"\n\n\n\t  ->*_`~#|:=[]()!<\\&\r\x1b\ufeff\ufe0f", "1. ", "```", "|-|-|", "Q", "Q", "Ж", "契", "]: ", "👩‍💻"]
ANYTHING = st.lists(st.sampled_from(SCRAPS), max_size=60).map("".join)
SIZES = st.lists(st.integers(1, 40), min_size=1, max_size=8)
WIDTHS = st.integers(6, 90)


def chunks(text, sizes):
    at = 0
    while at < len(text):
        for size in sizes:
            yield text[at : at + size]
            at += size


@settings(max_examples=settings.default.max_examples * 4)
@given(MARKDOWN, SIZES, WIDTHS)
def test_streamed_markdown_is_drawn_as_a_whole_parse_reads_it(text, sizes, width):
    assume(not DEPARTURES.search(text))
    assert drawn_blocks(streamed(*chunks(text, sizes)), width) == parsed_blocks(text)


@pytest.mark.parametrize("size", [7, 1_000_000])
@pytest.mark.parametrize("trap", TRAPS)
def test_blocks_that_span_pieces_are_drawn_as_a_whole_parse_reads_them(trap, size):
    text = TRAPS[trap]
    assert drawn_blocks(streamed(*chunks(text, [size])), 50) == parsed_blocks(text)


@given(ANYTHING | st.sampled_from([SAMPLE, *TRAPS.values()]), SIZES)
def test_any_chunking_gives_the_same_rows(text, sizes):
    sizes = [size * (1 + len(text) // 1000) for size in sizes]
    assert rows_of(streamed(*chunks(text, sizes))) == rows_of(streamed(text))


@settings(max_examples=settings.default.max_examples * 3)
@given(ANYTHING, WIDTHS)
@example("> " * 200 + "Q", 40)
@example("- " * 200 + "Q", 6)
@example("".join(f"{'  ' * depth}- Q\n" for depth in range(40)), 38)
@example("[" * 200 + "Q" + "](Ж)" * 200, 40)
@example("![" * 200 + "Q" + "](Ж)" * 200, 40)
@example("Q Q Q Q Q Q \ufe0f", 11)
@example("|Q|\n|-|\n|Q|Q|Ж|", 40)
@example('[^1]: Q\n\n[Q]: Ж "Q"\n\n[Q](a "Ж") ![Q](a "Ж")\n```Q Ж', 40)
def test_no_letter_is_dropped_and_no_row_overflows(text, width):
    rows = rows_of(streamed(text), width)
    shown = "".join(map(text_of, rows))
    assert shown.count("Q") >= text.count("Q")
    assert shown.count("Ж") >= text.count("Ж") or "%D0%96" in "".join(
        run.text for row in rows for run in row if run.offset
    )
    assert max(map(width_of, rows), default=0) <= width


@given(st.lists(st.tuples(st.floats(0, 1), MARKDOWN | st.sampled_from([SAMPLE, TRAPS["reference defined later"]]))))
@settings(max_examples=settings.default.max_examples * 3 // 5)
def test_replacing_gives_the_same_rows_as_starting_afresh(edits):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(answer, "_CHECKPOINT_EVERY", 50)
        document, text = streamed(), ""
        for kept, ending in edits:
            text = text[: int(kept * len(text))] + ending
            document.replace(text[:-5])
            document.append(text[-5:])
            document.scan()
    assert rows_of(document) == rows_of(streamed(text))


@pytest.mark.parametrize("text", ["x" * 50_000, "a b\n" * 9_000, "```\n" + "\n" * 9_000, "- " + "契" * 20_000], ids=len)
def test_pieces_are_bounded_and_join_up_again(text):
    document = streamed(text)
    assert max(len(piece.text) for piece in document) <= MAX_PROSE_PIECE
    joined = "".join(copied_text(document, index) for index in range(len(document)))
    assert "".join(joined.split()) == "".join(text.strip("`-").split())


def test_a_heading_past_the_line_limit_goes_on_as_a_paragraph():
    document = streamed("# " + "x" * MAX_LINE + " end")
    assert [(piece.kind, piece.text[-6:]) for piece in document] == [
        (Kind.HEADING, "xxxxxx"),
        (Kind.PARAGRAPH, "xx end"),
    ]


def test_markers_past_the_nesting_limit_show_as_typed():
    assert drawn("> " * (MAX_NESTING + 2) + "deep", 80) == ["▌ " * MAX_NESTING + "> > deep"]


def test_a_notice_stands_for_text_past_the_size_limit():
    document = streamed("x" * MAX_ANSWER)
    assert document[-1].kind is Kind.PARAGRAPH
    document.append("more")
    document.scan()
    assert document[-1].text.startswith("Only the first 4,000,000 characters are shown")
    assert sum(len(piece.text) for piece in document if piece.kind is Kind.PARAGRAPH) == MAX_ANSWER


def test_a_bullet_half_arrived_does_not_turn_the_line_above_into_a_heading():
    assert styled("Steps:\n-", "h2") == ""
