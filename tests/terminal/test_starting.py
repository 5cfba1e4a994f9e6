"""The moments before the screen is whole, held open by making the app wait at one step or another."""

import signal
from contextlib import closing, contextmanager

import pytest

from tests.terminal.terminal import ENTER, ESC, Terminal, ctrl

HOLD_THE_STAGE = """
import time
class Hold:
    def find_spec(name, *_):
        while name == "duale_tui.ui.stage" and not os.path.exists({released!r}):
            time.sleep(0.01)
sys.meta_path.insert(0, Hold)
"""
HOLD_THE_SCREEN = """
import asyncio
from duale_tui.ui.main_screen import MainScreen
compose = MainScreen._compose
async def held(screen):
    os.write(1, b"Holding")
    while not os.path.exists({released!r}):
        await asyncio.sleep(0.01)
    await compose(screen)
MainScreen._compose = held
"""


@contextmanager
def held(tmp_path, prelude):
    """Give the terminal, and a function that lets the app go on."""
    released = tmp_path / "released"
    prelude = prelude.format(released=str(released))
    with closing(Terminal("--data-dir", tmp_path / "data", "--pace", "0", prelude=prelude)) as terminal:
        yield terminal, released.touch


@pytest.fixture
def first_frame(tmp_path):
    with held(tmp_path, HOLD_THE_STAGE) as (terminal, release):
        terminal.see("duale-tui  mock", "Start Task", "What should the Task do?")
        yield terminal, release


@pytest.fixture
def empty_screen(tmp_path):
    with held(tmp_path, HOLD_THE_SCREEN) as (terminal, release):
        terminal.see("Holding")
        yield terminal, release


def test_the_composer_keeps_its_place_and_keys_pressed_at_once_all_take_effect(first_frame):
    terminal, release = first_frame
    composer_row = terminal.rows.index(next(row for row in terminal.rows if "What should" in row))

    terminal.send("Which prices can rise?" + ENTER + ctrl("g") + "b" + "And when?")
    release()

    terminal.see("Completed", "1 Which prices can rise?", "Branch from 1")
    terminal.until(lambda: "And when?" in terminal.rows[composer_row])


def test_text_typed_and_pasted_before_anything_is_shown_is_kept(empty_screen):
    terminal, release = empty_screen
    terminal.send(f"typed {ESC}[200~pasted{ESC}[201~")
    terminal.read_for_a_moment()
    release()
    terminal.until(lambda: terminal.draft == ["typed pasted"])


@pytest.mark.parametrize("moment", ["empty_screen", "first_frame"])
def test_a_signal_at_once_ends_the_app_cleanly(moment, request):
    terminal, release = request.getfixturevalue(moment)
    terminal.process.send_signal(signal.SIGTERM)
    terminal.read_for_a_moment()
    release()
    assert (terminal.exit_status(), terminal.left_changed) == (0, [])
