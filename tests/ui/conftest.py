import itertools
import re
import time
import uuid
from functools import partial
from types import SimpleNamespace

import pytest
from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

from duale_tui.sdk import requests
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


class Svg(SingleFileSnapshotExtension):
    file_extension = "svg"
    _write_mode = WriteMode.TEXT


@pytest.fixture
def picture(snapshot, monkeypatch, tmp_path_factory):
    """`await picture(user)` compares the screen with its snapshot. `make snapshots` renews them all."""
    numbers = itertools.count(1)
    ids = SimpleNamespace(uuid4=lambda: uuid.uuid5(uuid.NAMESPACE_OID, str(next(numbers))))
    monkeypatch.setattr(requests, "uuid", ids)

    async def compare(user):
        await user.settles()
        assert str(tmp_path_factory.getbasetemp()) not in user.screen, "This picture would differ on every run."
        svg = re.sub(r"terminal-\d+", "terminal", user.app.export_screenshot(simplify=True))
        assert svg == snapshot(extension_class=Svg)

    return compare


def pytest_itemcollected(item):
    """Let `-k picture` select every test that takes one."""
    if "picture" in item.fixturenames:
        item.extra_keyword_matches.add("picture")
