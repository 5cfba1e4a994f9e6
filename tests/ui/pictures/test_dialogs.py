"""The dialogs that no other picture shows, in the smallest usual terminal."""

from pathlib import Path

import pytest

from duale_tui.sdk.errors import RefusedError
from duale_tui.sdk.events import ToolUse
from duale_tui.workspace.drafts import Draft
from tests.ui.driving import LIVE, problem
from tests.ui.test_remote_library import gateway, go_live, open_view, start_gateway, upload  # noqa: F401 - fixtures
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
    "nothing_to_stop": (["ctrl+g", "s"], "Nothing to stop"),
    "nothing_to_approve": (["ctrl+g", "a"], "Nothing to approve"),
}
OF_A_TABLE = {
    "column": (["a"], "Cancel"),
    "correct": (["c"], "Correct this cell"),
    "stop": (["s"], "Stop?"),
    "again": (["R"], "Run again?"),
    "forget": (["delete"], "Forget this table?"),
    "export": (["e"], "docs.xlsx"),
    "note": (["n"], "Note"),
    "filter": (["f"], "Filter by"),
    "take_back": (["i"], "Take back a file"),
    "score": (["="], "A sheet instead"),
    "ask": (["A"], "Ask about this table"),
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
        (await feed_of(user, "lease")).complete('90 days: "Text of lease"')
        await feed_of(user, "supply")
        await user.sees("90 days", "1 of 2", "1 running")
        for key in keys:
            await user.press(key)
        await user.sees(text)
        await picture(user)


async def test_of_a_table_that_has_ended(with_documents, picture):  # noqa: F811
    async with with_documents(["lease"], size=SIZE) as user:
        await start(user, "Q?")
        (await feed_of(user, "lease")).complete('90 days: "Text of lease"')
        await user.sees("90 days", "Completed: table")
        user.app.clear_notifications()
        await user.press("s")
        await user.sees("Nothing to stop")
        await picture(user)
        await user.press("escape", "enter")
        await user.sees("Start Task", "90 days")
        await user.press("R")
        await user.sees("Run this cell again?")
        await picture(user)


async def test_a_table_that_costs_money(with_documents, picture):  # noqa: F811
    async with with_documents(["lease", "supply"], size=SIZE, origin=LIVE) as user:
        await user.app.main.tables.make([Path("docs").absolute()])
        await user.press(*"Q?", "enter", "enter")
        await user.sees("This costs money")
        await picture(user)


async def test_sending_again(app, picture):
    async with app(size=SIZE) as user:
        user.backend.submit_error = RefusedError(problem())
        await user.press(*"What is the notice period?", "enter")
        await user.sees("Not sent", "Start Task")
        await user.press("ctrl+g", "R")
        await user.sees("Send it again?")
        await picture(user)


async def test_resuming(app, picture):
    async with app(size=SIZE) as user:
        task = await user.send("Refund order 7.")
        now = user.clock.now()
        task.emit(ToolUse(timestamp=now, tool_call_id="c", name="refund", input={"sum": 40}, deadline_at=now))
        await user.sees("refund")
        await user.workspace.lifetime.wind_down()
        await user.sees("Resume")
        await user.press("f5")
        await user.sees("Resume it?")
        await picture(user)


async def test_opening_a_link(app, picture):
    async with app(size=SIZE) as user:
        (await user.send("Where are the terms?")).complete("On [their site](https://example.com/terms).")
        await user.click("their site")
        await user.sees("Open this address?")
        await picture(user)


async def test_choosing_a_pane_to_compare(app, picture):
    async with app(size=(240, 24)) as user:
        for instruction in ("Summarize it.", "List the dates.", "List the parties."):
            state = await user.workspace.start(Draft(instruction))
            await user.workspace.wait_until_sent(state)
            await user.app.main.stage.open(state.task_id, focus=True, chosen=True)
        await user.press("=")
        await user.sees("Compare pane 3 with")
        await picture(user)
        await user.press("enter")
        await user.sees("Stop comparing")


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


async def test_deleting_a_library_on_duale_ai(gateway, picture, tmp_path):  # noqa: F811
    (tmp_path / "terms.md").write_text("Terms")
    async with open_view(tmp_path) as user:
        user.app.main.header.visible = False
        await upload(user, tmp_path / "terms.md", "legal")
        await user.sees("1 added.")
        await user.press("escape")
        await user.sees("legal: 1 document")
        await user.press("escape")
        await user.sees("1 Library")
        await user.press("d")
        await user.sees("Delete?")
        user.app.screen_stack[-2].query_one("#frame").visible = False  # it has today's date, and a random ID
        await picture(user)
        await user.press("right", "enter")
        await user.sees("The Library stays")
        await picture(user)
