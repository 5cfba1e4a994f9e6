"""The reader's place, and the work that a frame takes. Work is counted, never timed."""

from unittest.mock import patch

import pytest

from duale_tui.ui.text import sections
from duale_tui.ui.text.pieces import MAX_PROSE_PIECE
from duale_tui.ui.text.runs import text_of
from duale_tui.ui.text.scanner import Scanner
from duale_tui.ui.text.viewport import Viewport

from .drawing import streamed

HEIGHT = 20
SHAPES = {
    "prose": ("", "## Title\n\nSome **bold** words, and then some more of them.\n\n- one\n- two\n\n"),
    "fence": ("```python\n", "total = total + 1  # and a comment of some length\n"),
    "table": ("| a | b |\n|---|---|\n", "| a cell of some length | *another* one |\n"),
    "paragraph": ("", "One more sentence with **bold** in it. "),
}
PARAGRAPHS = "".join(f"Paragraph {n}.\n\n" for n in range(100))


def opened(text):
    viewport = Viewport([sections.Markdown()])
    text_in(viewport).replace(text, None)
    viewport.update(40, HEIGHT)
    while viewport.is_catching_up:
        viewport.update(40, HEIGHT)
    return viewport


def text_in(viewport):
    return viewport.sections[0]


def lines(viewport):
    viewport.update(viewport.width, viewport.height)
    return [text_of(row) for _, row in viewport.shown]


def counting_layouts():
    return patch.object(sections, "lay_out", wraps=sections.lay_out)


def counting_lines():
    return patch.object(Scanner, "feed", autospec=True, side_effect=Scanner.feed)


@pytest.mark.parametrize("size", [10_000, 1_000_000])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_frame_does_the_same_work_however_much_is_held(shape, size):
    start, unit = SHAPES[shape]
    viewport = Viewport([sections.Markdown()])
    text_in(viewport).replace(start + unit * (size // len(unit)), None)
    with counting_layouts() as layouts:
        while not viewport.shown or viewport.is_catching_up:
            layouts.reset_mock()
            viewport.update(40, HEIGHT)
            assert layouts.call_count <= 2 * HEIGHT
        for _ in range(60):
            layouts.reset_mock()
            with counting_lines() as scanned:
                text_in(viewport).append(unit)
                viewport.update(40, HEIGHT)
            assert scanned.call_count <= unit.count("\n") + 1
            assert layouts.call_count <= 2
            assert all(len(piece.text) <= MAX_PROSE_PIECE for piece in text_in(viewport).answer[-2:])
        for move in (lambda: viewport.update(70, HEIGHT), lambda: viewport.jump(0.5), lambda: viewport.scroll(-HEIGHT)):
            layouts.reset_mock()
            move()
            lines(viewport)
            assert layouts.call_count <= HEIGHT + 1


def test_a_long_answer_that_is_followed_is_scanned_a_part_at_a_time():
    text = ("Words.\n\n```\n" + "code\n\n" * 300 + "```\n\n") * 200
    viewport = Viewport([sections.Markdown()])
    text_in(viewport).append(text)
    with counting_lines() as scanned:
        viewport.update(40, HEIGHT)
    assert scanned.call_count < text.count("\n") / 5
    text_in(viewport).append("More.")
    assert viewport.is_catching_up
    viewport.scroll(-1)
    assert lines(viewport)[1:] == lines(opened(text + "More."))[:-1]
    assert (len(text_in(viewport).answer), text_in(viewport).answer[-1].text) == (len(streamed(text)) + 1, "More.")


def test_a_replacement_scans_only_from_near_the_first_difference():
    text = SHAPES["prose"][1] * 3_000
    viewport = opened(text + "A draft.")
    first = text_in(viewport).answer[0]
    with counting_lines() as scanned, counting_layouts() as layouts:
        text_in(viewport).replace(text + "The answer.", None)
        assert lines(viewport)[-1] == "The answer."
    assert scanned.call_count < text.count("\n") / 20
    assert layouts.call_count == 1
    assert text_in(viewport).answer[0] is first


def test_scrolling_row_by_row_passes_every_row_once():
    viewport = opened(PARAGRAPHS)
    viewport.jump(0)
    seen = lines(viewport)
    while not viewport.following:
        viewport.scroll(1)
        seen.append(lines(viewport)[-1])
    assert seen == PARAGRAPHS.strip().split("\n")


@pytest.mark.parametrize("text", ["", "Short."])
def test_scrolling_up_in_a_short_answer_goes_on_following(text):
    viewport = opened(text)
    viewport.scroll(-3)
    viewport.jump(0)
    assert viewport.following


def test_the_place_is_found_again_when_a_replacement_moves_it():
    viewport = opened(PARAGRAPHS)
    viewport.scroll(-51)
    before = lines(viewport)
    text_in(viewport).replace("# A preface\n\nAnd more.\n\n" + PARAGRAPHS, None)
    assert lines(viewport) == before


def test_the_place_survives_a_new_generation_that_starts_empty():
    viewport = opened(PARAGRAPHS)
    viewport.scroll(-51)
    before = lines(viewport)
    text_in(viewport).replace("", None)
    assert lines(viewport) == []
    text_in(viewport).append(PARAGRAPHS[:30])
    assert lines(viewport)[0] == "Paragraph 0."
    text_in(viewport).append(PARAGRAPHS[30:])
    assert lines(viewport) == before


def test_a_link_already_drawn_gains_its_address_when_the_definition_arrives_and_loses_it_again():
    viewport = opened("See [a].\n\n")
    text_in(viewport).append("[a]: https://x.example\n")
    assert lines(viewport)[0] == "See a (https://x.example)."
    text_in(viewport).replace("See [a].\n\n", None)
    assert lines(viewport) == ["See [a]."]


def test_a_long_answer_read_from_its_start_is_scanned_a_part_at_a_time():
    viewport = Viewport([sections.Markdown()])
    text_in(viewport).replace("".join(f"Paragraph {number}\n\n" for number in range(20_000)), None)
    viewport.jump(0)
    viewport.update(40, 10)
    assert viewport.shown[0][0] == (0, 0, 0)
    assert viewport.is_catching_up
    assert len(text_in(viewport).answer) < 5_000
    viewport.scroll(1)
    assert len(text_in(viewport).answer) == 20_000
