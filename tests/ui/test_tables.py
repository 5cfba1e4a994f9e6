import csv
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from textual.color import Color

from duale_tui.library.library import open_library
from duale_tui.sdk.cells import NOT_SAID
from duale_tui.tables.columns import Column
from duale_tui.tables.model import Definition, Sources
from duale_tui.tables.request import TableRequest
from duale_tui.ui.text.themes import MIN_CONTRAST, contrast
from tests.clocks import eventually
from tests.ui.driving import LIVE, MOCK, problem

pytestmark = pytest.mark.anyio


@pytest.fixture
def with_documents(app, tmp_path):
    @asynccontextmanager
    async def opened(names=("a", "b", "c"), **options):
        (folder := tmp_path / "docs").mkdir(exist_ok=True)
        for name in names:
            (folder / f"{name}.md").write_text(f"Text of {name}.")
        async with open_library(folder, data_dir=None) as library, app(**{"size": (120, 36)} | options) as user:

            async def the_library(_):
                return library

            user.workspace.backends.library = the_library
            yield user

    return opened


async def start(user, *questions):
    tables = user.app.tables
    columns = tuple(each if isinstance(each, Column) else Column.asking(each) for each in questions)
    request = TableRequest(columns, Sources(("docs",)), Definition(origin=MOCK))
    table = (await tables.start(await tables.plan(request))).table
    await user.app.main.tables.open(table)
    return table


async def feed_of(user, name, question="Q", *, nth=0):
    def found():
        requests = user.backend.requests
        return [r for r in requests if r.attachments[0].filename == f"{name}.md" and r.instruction.startswith(question)]

    await eventually(lambda: found()[nth:])
    return user.backend.feeds[found()[nth].task_id]


def order(user):
    return "".join(Path(name).stem for name in user.app.screen.view.shown.names.values())


async def test_a_table_made_from_the_library_fills_and_is_one_row_with_one_notice(with_documents):
    async with with_documents(["a", "b"]) as user:
        await user.press("ctrl+b")
        await user.sees("2 documents", "b.md")
        await user.press("ctrl+t")
        await user.sees("2 files of the Library")
        await user.paste("Q1?\nQ2?")
        await user.press("enter")
        (await feed_of(user, "a", "Q1")).complete("**Ninety** [b]days\x1b[2J")
        (await feed_of(user, "a", "Q2")).complete(NOT_SAID)
        (await feed_of(user, "b", "Q1")).fail(problem())
        await user.sees("Ninety [b]days␛[2J", "– Not found", "✗ Failed", "● Running", "2 of 4 cells completed")
        await user.press("escape")
        (await feed_of(user, "b", "Q2")).complete("Yes")
        await user.sees("▦ docs", "3/4 •", "Incomplete: table docs")
        assert (len(user.app._notifications), user.workspace.tasks.entries) == (1, {})
    async with with_documents([]) as user:
        await user.sees("3/4 •")
        await user.press("ctrl+l", "enter")
        await user.sees("Ninety", "✗ Failed")


async def test_running_a_cell_again_from_its_pane_replaces_its_answer_in_the_table(with_documents):
    async with with_documents(["a"]) as user:
        await start(user, "Q?")
        (await feed_of(user, "a")).complete("Old words")
        await user.sees("Old words", "1 of 1")
        await user.press("enter")
        await user.sees("a.md · Q?", "enter Reply")
        await user.press("R", "enter")
        (await feed_of(user, "a", nth=1)).complete('New words: "Text of a"')
        await user.sees("Table docs", "Δ New words", "Before it was run again: Old words")
        await user.press("escape", "ctrl+l")
        await user.sees("e Export", without=["b Branch", "s Stop"])


async def test_sort_filter_export_and_open_a_cell_to_reply(with_documents):
    async with with_documents() as user:
        await start(user, "Q?")
        for name, answer in {"a": NOT_SAID, "b": "100 days", "c": "30 days"}.items():
            (await feed_of(user, name)).complete(answer)
        await user.sees("3 of 3 cells completed")
        await user.press("S")
        assert order(user) == "cba"
        await user.press("S", "/", *"days", "enter")
        assert order(user) == "bc"
        await user.press("e", *"t.csv", "enter")
        await user.sees("Exported to")
        with open("t.csv", encoding="utf-8-sig") as file:  # noqa: PTH123
            assert [row[:2] for row in csv.reader(file)][1:] == [["b.md", "100 days"], ["c.md", "30 days"]]
        await user.press("enter")
        await user.sees("b.md · Q?", "100 days", without=["3 of 3 cells"])
        cell = user.focused_task
        await user.press("T")
        await user.sees("2 of 3 documents")
        await user.press("enter")
        await user.sees(without=["2 of 3 documents"])
        await user.press("enter")
        await user.send("Why?")
        reply = user.backend.requests[-1]
        assert (reply.parent_task_id, reply.replies_to) == (cell, "100 days")


async def test_stop_and_rerun_a_cell_a_row_and_the_whole_then_forget(with_documents):
    async with with_documents(max_running=2) as user:
        table = await start(user, "Q1?", "Q2?")
        await feed_of(user, "a", "Q2")
        await user.sees("● Running", "○ Waiting")
        await user.press("j", "s", "right", "enter")  # the row that has not started
        await user.sees(without=["Stop?"])
        await user.press("k", "s", "enter")
        await feed_of(user, "c", "Q1")
        await user.press("s", "right", "enter")  # its cell has ended, so the row and the table are offered
        await user.sees("3 stopped", "3 not run", "Incomplete")
        await user.press("R", "enter")
        (await feed_of(user, "a", "Q1", nth=1)).complete("At last")
        await user.sees("At last", "Incomplete")
        assert len(user.backend.requests) == 4
        await user.press("delete", "right", "enter")
        await user.sees("0 of 3 cells completed", without=["Q1?"])
        left = [await user.workspace.archive.stored(request.task_id) for request in user.backend.requests]
        assert [stored.request.instruction for stored in left if stored] == ["Q2?"]
        await user.press("delete", "right", "right", "enter")
        await user.sees("Forgot the table docs", without=["▦"])
        assert [await user.workspace.archive.stored(request.task_id) for request in user.backend.requests] == [None] * 4
        assert user.app.tables.get(table.table_id) is None


async def test_where_it_costs_money_it_asks_before_a_table_and_before_a_new_question(with_documents):
    async with with_documents(["a"], origin=LIVE) as user:
        await user.command("make a table")
        await user.sees("Questions, one a column")
        await user.press("Q", "up", *"nowhere", "enter", "enter", "enter")
        await user.sees("There is no file")
        await user.press("up", "up", *"docs", "enter", "enter", "enter")
        await user.sees("This starts 1 Task on live")
        assert user.backend.requests == []
        await user.press("right", "enter")
        (await feed_of(user, "a")).complete("Yes")
        await user.sees("1 of 1 cell completed")
        await user.press("a", *"More?", "enter")
        await user.sees("This starts 1 Task on live")
        await user.press("right", "enter")
        await feed_of(user, "a", "More?")
        await user.press("ctrl+q")
        await user.sees("1 table running")


async def test_a_paused_table_says_why_and_goes_on_when_it_is_run_again(with_documents):
    async with with_documents("abcdefg", max_running=1) as user:
        await start(user, "Q?")
        for name in "abc":
            (await feed_of(user, name)).fail(problem("MODEL_QUOTA_SPENT", "No credit is left."))
        await user.sees("Paused. MODEL_QUOTA_SPENT: No credit is left.", "3 failed", "4 not run")
        await user.press("R", "enter")
        await feed_of(user, "d")
        await user.sees("● Running", without=["Paused"])


async def test_a_cell_behind_another_task_is_not_shown_as_running_and_has_no_countdown(with_documents):
    async with with_documents(["a"], max_running=1) as user:
        first = await user.send("Running one")
        await start(user, "Q")
        await user.sees("to watch it", "○ Waiting", "1 waiting", without=["1 running"])
        await user.press("enter")
        await user.sees("deadline starts when")
        status = next(pane.status for pane in user.app.main.stage.shown_panes() if pane.turn.is_cell)
        assert "Queued" in status.content.plain
        assert "left" not in status.content.plain
        first.complete("Done.")
        await eventually(lambda: "left" in status.content.plain)


async def test_a_cells_sources_are_named_after_its_document_and_question(with_documents):
    async with with_documents(["a"]) as user:
        await start(user, "Q")
        (await feed_of(user, "a")).complete("Yes.")
        await user.sees("Yes.")
        await user.press("o")
        await user.sees("Sources of “a.md · Q”")


async def test_a_quiet_cell_can_be_read_under_the_cursor(with_documents):
    async with with_documents(["a"], theme="catppuccin-mocha") as user:
        await start(user, "Q")
        (await feed_of(user, "a")).complete(NOT_SAID)
        await user.sees("Not found")
        style = next(each.style for each in user.app.screen.grid.render_line(2) if "Not found" in each.text)
        assert contrast(*map(Color.from_rich_color, (style.color, style.bgcolor))) >= MIN_CONTRAST
