"""The dialogs that no other picture shows, in the smallest usual terminal."""

from pathlib import Path

import pytest

from tests.ui.test_remote_library import gateway, go_live, open_view, start_gateway  # noqa: F401 - fixtures
from tests.ui.test_tables import feed_of, start, with_documents  # noqa: F401 - a fixture
from tests.ui.test_trace import EXCHANGE, finished_with_an_answer_turn

SIZE = (80, 24)
OF_A_TASK = {
    "help": (["ctrl+g", "f1"], "Help: Pane"),
    "palette": (["ctrl+p", *"stop"], "Stop this Task"),
    "search": (["ctrl+f", *"notice"], "09:00  What is"),
    "options": (["ctrl+o"], "Deadline"),
    "attach": (["ctrl+t"], "lease.md"),
    "export": (["ctrl+g", "e"], "Export"),
    "rename": (["ctrl+g", "f2"], "Rename"),
    "forget": (["ctrl+g", "delete"], "Forget this chain?"),
    "again": (["ctrl+g", "R"], "Run it again?"),
}
OF_A_TABLE = {
    "column": (["a"], "Cancel"),
    "correct": (["c"], "Correct this cell"),
    "stop": (["s"], "Stop?"),
    "picker": (["escape", "ctrl+l", "T"], "Cancel"),
}


@pytest.mark.parametrize("name", OF_A_TASK)
async def test_of_a_task(app, picture, name):
    keys, text = OF_A_TASK[name]
    Path("lease.md").write_text("A lease.")
    async with app(size=SIZE) as user:
        (await user.send("What is the notice period?")).complete("The notice period is 90 days.")
        await user.sees("Completed")
        await user.press(*keys)
        await user.sees(text)
        await picture(user)


@pytest.mark.parametrize("name", OF_A_TABLE)
async def test_of_a_table(with_documents, picture, name):  # noqa: F811
    keys, text = OF_A_TABLE[name]
    async with with_documents(["lease", "supply"], size=SIZE) as user:
        await start(user, "Q?")
        (await feed_of(user, "lease")).complete("90 days")
        await feed_of(user, "supply")
        await user.sees("90 days", "1 of 2")
        for key in keys:
            await user.press(key)
        await user.sees(text)
        await picture(user)


async def test_quit(app, picture):
    async with app(size=SIZE) as user:
        await user.send("What is the notice period?")
        await user.sees("Running")
        await user.press("ctrl+q")
        await user.sees("Quit?")
        await picture(user)


async def test_model_turn(app, picture, monkeypatch):
    async with app() as user:
        await finished_with_an_answer_turn(user, monkeypatch, EXCHANGE)
        await user.pilot.resize_terminal(*SIZE)
        await user.sees("Request: 5 messages")
        await picture(user)


async def test_libraries_on_duale_ai(gateway, picture, tmp_path):  # noqa: F811
    async with open_view(tmp_path) as user:
        user.app.main.header.visible = False  # it names the stand-in's port
        await user.sees("0 Libraries")
        await picture(user)
        await user.press("a")
        await user.sees("Cancel")
        await picture(user)
