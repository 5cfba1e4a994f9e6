"""Every way that the app can end other than by its quit key."""

import signal

import pytest

from tests.scripted import completed, deltas
from tests.terminal.records import has_stored, outcomes
from tests.terminal.terminal import ENTER, ctrl

FAULTY_SEARCH = """
from duale_tui.ui.screen.main import MainScreen
def fail(self):
    held = "local-" + "value"
    raise RuntimeError("a fault")
MainScreen.action_search = fail
"""
FAULTY_WORKSPACE = """
import anyio
from duale_tui.sdk.errors import StorageError
from duale_tui.workspace.workspace import Workspace
async def fail(self):
    while not self.tasks.entries:
        await anyio.sleep(0.05)
    raise StorageError("The journal is bad.")
Workspace._watch_other_processes = fail
"""


@pytest.fixture
def running(launch):
    """The app with a mock Task that will not end by itself."""

    def start(**options):
        terminal = launch("--pace", "1000", **options)
        terminal.send("Summarize the supplier contract" + ENTER)
        terminal.see("Main work")
        return terminal

    return start


def test_sigterm_restores_the_terminal_and_stops_mock_tasks(running, tmp_path):
    terminal = running()
    assert "alternate screen" in terminal.left_changed
    terminal.process.send_signal(signal.SIGTERM)
    assert terminal.exit_status() == 0
    assert terminal.left_changed == []
    assert (outcomes(tmp_path / "data"), terminal.child.alive) == (["stopped"], False)


def test_an_internal_error_names_the_log_and_shows_no_local_variables(running, tmp_path):
    terminal = running(prelude=FAULTY_SEARCH)
    terminal.send(ctrl("f"))
    assert terminal.exit_status() == 1
    assert terminal.left_changed == []

    log = tmp_path / "data" / "duale-tui.log"
    assert str(log).encode() in terminal.output
    assert "RuntimeError: a fault" in log.read_text()
    assert b"Traceback" not in terminal.output
    assert b"local-value" not in terminal.output + log.read_bytes()
    assert (terminal.child.alive, outcomes(tmp_path / "data")) == (True, [None])


def test_a_fault_outside_the_app_closes_it_cleanly(launch):
    terminal = launch(prelude=FAULTY_WORKSPACE)
    terminal.send("Hello" + ENTER)
    assert (terminal.exit_status(), terminal.left_changed) == (1, [])
    assert b"The journal is bad." in terminal.output
    assert b"Traceback" not in terminal.output


def test_after_a_kill_a_live_task_is_re_attached_and_the_draft_is_back(launch, gateway, scripted, submit, tmp_path):
    terminal = launch(env=gateway.env)
    task_id = submit(terminal, "Count the stock")
    scripted.emit(task_id, *deltas("Before. "))
    terminal.send("half a thought")
    terminal.see("Before.")
    terminal.until(lambda: has_stored(tmp_path / "data", "half a thought"))
    terminal.child.send_signal(signal.SIGKILL)
    assert terminal.exit_status() == -signal.SIGKILL
    assert terminal.left_changed == []
    scripted.emit(task_id, *deltas("Meanwhile. ", start=1))

    terminal = launch(env=gateway.env)
    terminal.see("1 Count the stock", "Running", "Before. Meanwhile.", "Branch from 1")
    assert terminal.draft == ["half a thought"]
    scripted.emit(task_id, completed("Forty boxes."))
    terminal.see("Completed", "Forty boxes.")
    assert len(gateway.seen("create")) == 1
