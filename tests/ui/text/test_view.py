from contextlib import asynccontextmanager
from itertools import count
from time import monotonic
from unittest.mock import patch

import pytest
from textual import events
from textual.app import App
from textual.geometry import Region
from textual.theme import BUILTIN_THEMES, Theme

from duale_tui.ui.text.sections import Markdown
from duale_tui.ui.text.view import TextView
from tests.clocks import eventually

from .sample import SAMPLE

ITEMS = "".join(f"- item {n}\n" for n in range(100))


class Host(App):
    def __init__(self, view):
        super().__init__()
        self.view, self.clicked = view, []

    def compose(self):
        yield self.view

    def on_text_view_link_clicked(self, message):
        self.clicked.append(message.url)


@asynccontextmanager
async def showing(text, size=(40, 10)):
    view = TextView([Markdown()])
    text_in(view).append(text)
    view.sync()
    async with Host(view).run_test(size=size) as pilot:
        await pilot.pause()
        yield view, pilot


def text_in(view):
    return view.viewport.sections[0]


def strips(view):
    return view.screen._compositor.render_strips()


def lines(view):
    return [strip.text.rstrip(" ▐") for strip in strips(view)]


def thumb(view):
    return [y for y, strip in enumerate(strips(view)) if strip.text.endswith("▐")]


def style_of(view, text):
    return next(segment.style for strip in strips(view) for segment in strip if text in segment.text)


async def mouse(pilot, kind, x, y, button=0):
    pilot.app.post_message(kind(None, x, y, 0, 0, button, False, False, False))
    await pilot.pause()
    await pilot.pause()


async def drag(pilot, start, *through):
    await mouse(pilot, events.MouseDown, *start, button=1)
    for point in through:
        await mouse(pilot, events.MouseMove, *point, button=1)
    await mouse(pilot, events.MouseUp, *through[-1], button=1)


async def test_it_follows_then_holds_through_completion_then_follows_again():
    async with showing("") as (view, _):
        text_in(view).append(ITEMS)
        view.sync()
        assert (lines(view)[-1], view.viewport.following, thumb(view)) == (" • item 99", True, [9])
        view.scroll_pages(-1)
        held = lines(view)
        assert (held[-1], view.viewport.following) == (" • item 90", False)
        text_in(view).append("- more\n" * 50)
        view.sync()
        assert lines(view) == held
        text_in(view).replace(ITEMS + "\nThe end.")
        view.sync()
        assert lines(view) == held
        view.jump(0)
        assert (lines(view)[0], thumb(view)) == (" • item 0", [0])
        view.jump(1)
        assert (lines(view)[-1], view.viewport.following) == (" The end.", True)


async def test_the_wheel_scrolls_and_the_end_follows_again():
    async with showing(ITEMS) as (view, pilot):
        await mouse(pilot, events.MouseScrollUp, 5, 5)
        assert (lines(view)[-1], view.viewport.following) == (" • item 96", False)
        await mouse(pilot, events.MouseScrollDown, 5, 5)
        assert (lines(view)[-1], view.viewport.following) == (" • item 99", True)


async def test_dragging_the_thumb_scrolls_and_selects_nothing():
    async with showing(ITEMS) as (view, pilot):
        view.jump(0)
        await drag(pilot, (39, 0), (30, 3), (30, 5))
        assert (thumb(view), view.screen.get_selected_text()) == ([5], None)
        await drag(pilot, (39, 5), (39, 9))
        assert view.viewport.following
        assert pilot.app.mouse_captured is None


async def test_a_resize_rewraps_around_the_words_being_read():
    async with showing(" ".join(f"w{n}" for n in range(4000)), size=(160, 48)) as (view, pilot):
        view.scroll_rows(-31)
        before = lines(view)
        await pilot.resize_terminal(40, 10)
        await pilot.pause()
        assert before[0].split()[0] in lines(view)[0].split()
        await pilot.resize_terminal(160, 48)
        await pilot.pause()
        assert lines(view) == before


async def test_a_long_answer_is_scanned_to_the_end_without_further_frames():
    text = "[a]: https://a.example\n\n" + f"{'Words. ' * 50}\n\n" * 1000 + "See [a]."
    async with showing(text) as (view, pilot):
        while lines(view)[-1] != " See a (https://a.example).":
            await pilot.pause()
        view.jump(0)
        assert lines(view)[0] == " [a]: https://a.example"


async def test_text_taken_while_hidden_is_there_when_shown():
    async with showing("one") as (view, pilot):
        view.display = False
        await pilot.pause()
        text_in(view).append(" two")
        view.sync()
        view.display = True
        await pilot.pause()
        assert lines(view)[0] == " one two"


async def test_only_rows_that_changed_are_repainted():
    async with showing("one\n\ntwo") as (view, _):
        with patch.object(view, "refresh") as refresh:
            view.sync()
            text_in(view).append(" more")
            view.sync()
        refresh.assert_called_once_with(Region(0, 2, 40, 1))


@pytest.mark.parametrize(("before", "first_row", "indent"), [("", 0, ""), ("> - ", 0, ""), ("```py\n", 1, "\t")])
async def test_copying_a_wrapped_line_gives_the_source_line(before, first_row, indent):
    line = indent + " ".join(f"契{n}" for n in range(80)) + " " + "x" * 60
    async with showing(before + line, size=(40, 24)) as (view, pilot):
        await drag(pilot, (0, first_row), (30, 22))
        assert view.screen.get_selected_text() == line


async def test_a_selection_is_marked_and_stays_on_its_words_as_text_streams_and_rewraps():
    async with showing("契約 ⚠️ one **two** three four") as (view, pilot):
        await drag(pilot, (13, 0), (21, 0))
        assert view.screen.get_selected_text() == "two three"
        assert style_of(view, "three").bgcolor != style_of(view, "four").bgcolor
        text_in(view).append("\n\n" + ITEMS)
        await pilot.resize_terminal(14, 10)
        assert view.screen.get_selected_text() == "two three"


async def test_copying_several_blocks_keeps_their_structure():
    text = "Intro\n\n1. one\n   - [x] two\n\n> three\n\na | b\n-|-\n1 | 2"
    async with showing(text, size=(40, 14)) as (view, pilot):
        await pilot.double_click(view)
        assert view.screen.get_selected_text() == text.replace("-|-\n", "")


async def test_a_selection_between_blank_rows_takes_nothing_beyond_them():
    async with showing("one\n\ntwo\n\n- three") as (view, pilot):
        await drag(pilot, (2, 1), (2, 3))
        assert view.screen.get_selected_text() == "two"


async def test_a_selection_dragged_along_the_top_reaches_text_out_of_view():
    async with showing(ITEMS) as (view, pilot):
        await drag(pilot, (20, 1), (9, 0), (3, 0), (2, 0), (1, 0))
        assert "- item 89\n- item 90\n- item 91" in view.screen.get_selected_text()


async def test_only_a_click_on_a_web_link_is_reported():
    async with showing("契 [web](https://a.example) b\n\n[disk](file:///x) [c](mailto:d)") as (view, pilot):
        for offset in [(3, 0), (4, 0), (28, 0), (2, 2), (20, 2), (5, 8)]:
            await pilot.click(view, offset)
        await drag(pilot, (10, 0), (15, 0))
        assert pilot.app.clicked == ["https://a.example"]
        assert not any(segment.style.link for strip in strips(view) for segment in strip)


async def test_every_theme_recolours_what_is_shown():
    async with showing(SAMPLE, size=(60, 60)) as (view, pilot):
        pilot.app.register_theme(Theme("own", "#88C0D0", variables={"screen-selection-background": "#88C0D0 35%"}))
        for name in [*BUILTIN_THEMES, "own"]:
            pilot.app.theme = name
            await pilot.pause()
            heading, body = style_of(view, "Supplier contract"), style_of(view, "Notice is due")
            assert body.bgcolor == view.screen.background_colors[1].rich_color, name
            assert len({heading.color, body.color, body.bgcolor}) == 3 or pilot.app.current_theme.ansi, name


async def test_without_colour_code_links_and_the_selection_still_stand_out(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    async with showing("pick `code` [link](https://a.example)") as (view, pilot):
        await drag(pilot, (1, 0), (4, 0))
        assert style_of(view, "pick").reverse
        assert style_of(view, "code").bold
        assert style_of(view, "link").underline
        assert all(len(set(segment.style.color.triplet)) == 1 for segment in strips(view)[0])


async def test_a_long_answer_is_scanned_to_its_end_though_the_process_keeps_stalling():
    stalls = (0.01 * number for number in count())
    with patch("textual._time.get_time", lambda: monotonic() + next(stalls)):
        async with showing("Words.\n\n" * 20_000) as (view, _):
            await eventually(lambda: not view.viewport.is_catching_up)
            assert len(text_in(view).answer) == 20_000
