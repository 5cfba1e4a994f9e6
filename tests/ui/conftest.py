import time
from functools import partial

import pytest

from tests.ui.driving import open_app


@pytest.fixture
def app(tmp_path, monkeypatch):
    """Opens the app, each time on the same data folder: `async with app(size=(80, 24)) as user`."""
    monkeypatch.setenv("TZ", "UTC")
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "TMUX"):  # no test touches the real clipboard
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("SSH_CONNECTION", "")
    monkeypatch.chdir(tmp_path)
    time.tzset()
    yield partial(open_app, tmp_path / "data")
    monkeypatch.undo()
    time.tzset()
