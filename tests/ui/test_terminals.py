"""What differs between terminals: colours, the clipboard, the width of emoji, and closing at a bad moment."""

import asyncio

import pytest
from rich.console import Console
from rich.segment import Segment
from textual import events
from textual.color import Color
from textual.strip import Strip
from textual.theme import BUILTIN_THEMES
from textual.widgets import Static

from duale_tui.ui.internals.compositor import Patches
from duale_tui.ui.text.themes import DARK, LIGHT, MIN_CONTRAST, contrast, readable_colours
from tests.clocks import eventually
from tests.ui.driving import MOCK


@pytest.mark.parametrize(
    "theme", [DARK, LIGHT, *(each for each in BUILTIN_THEMES.values() if not each.ansi)], ids=lambda theme: theme.name
)
def test_text_can_be_read_in_every_theme_offered_and_on_the_cursor_row(theme):
    variables = theme.to_color_system().generate() | theme.variables
    inks = {name: Color.parse(ink) for name, ink in readable_colours(variables).items()}
    for name in ("background", "surface"):
        plain = Color.parse(variables["background"]) + Color.parse(variables[name])
        for ground in (plain, plain + Color.parse(variables["primary"]).with_alpha(0.22)):
            assert min(contrast(ink, ground) for ink in inks.values()) >= MIN_CONTRAST
        assert contrast(plain + inks["foreground"].with_alpha(0.65), plain) >= MIN_CONTRAST


async def test_the_cursor_row_is_drawn_with_that_contrast(app):
    async with app(size=(120, 24), theme="textual-light") as user:
        (await user.send("Work")).complete("Done.")
        await user.sees("Completed")
        await user.press("ctrl+l")
        await user.settles()
        segments = (each for strip in user.app.screen._compositor.render_strips() for each in strip)
        for text, style, _ in (each for each in segments if "✓" in each.text or each.text.strip() in ("1", "Today")):
            assert contrast(*map(Color.from_rich_color, (style.color, style.bgcolor))) >= MIN_CONTRAST, text


async def test_a_narrow_header_still_names_the_library_and_what_it_could_not_read(app, tmp_path):
    async with app(size=(80, 24), origin=MOCK.model_copy(update={"library": str(tmp_path / "leases")})) as user:
        user.backend.summary = lambda: "Library: leases, 1,204 documents, 12 skipped"
        await user.settles()
        assert "mock (no language model) · 12 skipped · Library: leases" in user.screen.splitlines()[0]


async def test_copying_uses_the_systems_clipboard_or_else_names_a_way_out(app, tmp_path, monkeypatch):
    (xclip := tmp_path / "xclip").write_text(f"#!/bin/sh\n/bin/cat > {tmp_path}/copied")
    xclip.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("TMUX", "yes")
    async with app() as user:
        (await user.send("Work")).complete("Café")
        await user.sees("Completed")
        await user.press("ctrl+g", "y")
        await user.sees("set-clipboard", without=["Copied"])
        monkeypatch.setenv("DISPLAY", "none")
        await user.press("y")
        await user.sees("Copied the answer to the clipboard.")
        assert (tmp_path / "copied").read_text() == "Café"
        await user.press("ctrl+n", *"mine", "shift+home", "ctrl+c")
        await user.sees("Copied the text")
        assert (tmp_path / "copied").read_text() == "mine"


@pytest.mark.parametrize(
    ("text", "sent"), [("⚠️a│", "⚠ a│"), ("a👩‍💻│", "a  \x1b[12G👩‍💻\x1b[14G│"), ("契約│", "契約│")]
)
def test_what_follows_an_emoji_does_not_depend_on_how_wide_the_terminal_draws_it(text, sent):
    assert Patches([(0, 10, Strip([Segment(text)]))]).render_segments(Console()) == f"\x1b[1;11H{sent}"


async def test_closing_while_a_pane_is_being_opened_is_a_clean_exit(app, monkeypatch):
    async with app() as user:
        await user.send("Work")
        await user.press("ctrl+g", "x")
        load, asked = user.workspace.tasks.load, asyncio.Event()

        async def load_as_the_app_closes(task_id):
            asked.set()
            user.app.exit()
            return await load(task_id)

        monkeypatch.setattr(user.workspace.tasks, "load", load_as_the_app_closes)
        await user.press("enter")
        await eventually(asked.is_set)
    assert not user.app.crashed


async def test_a_click_on_what_has_just_been_removed_is_ignored(app):
    async with app() as user:
        await user.app.screen.mount(note := Static("Gone in a moment"))
        note.styles.dock = "top"
        await user.sees("Gone in a moment")
        x, y = note.region.offset
        with user.app.batch_update():  # which holds back the next layout
            await note.remove()
            await user.app.on_event(events.MouseDown(None, x, y, 0, 0, 1, False, False, False))
        await user.sees(without=["Gone in a moment"])
    assert not user.app.crashed
