"""The moments before the screen is whole, held open by making the app wait."""

import signal
from contextlib import closing

import pytest

from tests.terminal.terminal import ENTER, ESC, Terminal, ctrl

HOLD_THE_SCREEN = """
import asyncio
from duale_tui.ui.screen.main import MainScreen
compose = MainScreen._compose
async def held(screen):
    os.write(1, b"Holding")
    while not os.path.exists({released!r}):
        await asyncio.sleep(0.01)
    await compose(screen)
MainScreen._compose = held
"""


@pytest.fixture
def empty_screen(tmp_path):
    """Give the terminal, and a function that lets the app go on."""
    released = tmp_path / "released"
    prelude = HOLD_THE_SCREEN.format(released=str(released))
    with closing(Terminal("--data-dir", tmp_path / "data", "--pace", "0", prelude=prelude)) as terminal:
        terminal.see("Holding")
        yield terminal, released.touch


def test_keys_pressed_before_anything_is_shown_all_take_effect(empty_screen):
    terminal, release = empty_screen
    terminal.send("Which prices can rise?" + ENTER + ctrl("g") + "b" + "And when?")
    release()

    terminal.see("Completed", "1 Which prices can rise?", "Branch from 1")
    terminal.until(lambda: terminal.draft == ["And when?"])


def test_text_typed_and_pasted_before_anything_is_shown_is_kept(empty_screen):
    terminal, release = empty_screen
    terminal.send(f"typed {ESC}[200~pasted{ESC}[201~")
    terminal.read_for_a_moment()
    release()
    terminal.until(lambda: terminal.draft == ["typed pasted"])


def test_a_signal_at_once_ends_the_app_cleanly(empty_screen):
    terminal, release = empty_screen
    terminal.process.send_signal(signal.SIGTERM)
    terminal.read_for_a_moment()
    release()
    assert (terminal.exit_status(), terminal.left_changed) == (0, [])
