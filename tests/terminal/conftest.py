from contextlib import ExitStack, closing

import pytest

from tests.live.conftest import gateway, scripted, start_gateway  # noqa: F401
from tests.terminal.terminal import ENTER, Terminal


@pytest.fixture
def launch(tmp_path):
    """A function that opens the app, always on the same data, and waits for its first frame."""
    with ExitStack() as stack:

        def start(*arguments, **options):
            terminal = stack.enter_context(closing(Terminal(*arguments, "--data-dir", tmp_path / "data", **options)))
            terminal.see("f1 Help")
            return terminal

        yield start


@pytest.fixture
def submit(scripted):  # noqa: F811
    """A function that types the rest of a draft, sends it, and returns its Task ID once it has a pane."""

    def send(terminal, keys):
        earlier = set(scripted.tasks)
        terminal.send(keys + ENTER)
        [task_id] = terminal.until(lambda: set(scripted.tasks) - earlier)
        terminal.see(task_id[:8], "Running")
        return task_id

    return send
