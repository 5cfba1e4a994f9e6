"""The moment between the first frame and the whole screen, held open by making the stage's import wait."""

import signal
from contextlib import closing

import pytest

from tests.terminal.terminal import ENTER, Terminal, ctrl

HOLD_THE_STAGE = """
import time
class Hold:
    def find_spec(name, *_):
        while name == "duale_tui.ui.stage" and not os.path.exists({released!r}):
            time.sleep(0.01)
sys.meta_path.insert(0, Hold)
"""


@pytest.fixture
def first_frame(tmp_path):
    """The app at its first frame, and a function that lets it go on."""
    released = tmp_path / "released"
    prelude = HOLD_THE_STAGE.format(released=str(released))
    with closing(Terminal("--data-dir", tmp_path / "data", "--pace", "0", prelude=prelude)) as terminal:
        terminal.see("duale-tui  mock", "Start Task", "What should the Task do?")
        yield terminal, released.touch


def test_the_composer_keeps_its_place_and_keys_pressed_at_once_all_take_effect(first_frame):
    terminal, release = first_frame
    composer_row = terminal.rows.index(next(row for row in terminal.rows if "What should" in row))

    terminal.send("Which prices can rise?" + ENTER + ctrl("g") + "b" + "And when?")
    release()

    terminal.see("Completed", "1 Which prices can rise?", "Branch from 1")
    terminal.until(lambda: "And when?" in terminal.rows[composer_row])


def test_a_signal_at_once_ends_the_app_cleanly(first_frame):
    terminal, release = first_frame
    terminal.process.send_signal(signal.SIGTERM)
    release()
    assert (terminal.exit_status(), terminal.left_changed) == (0, [])
