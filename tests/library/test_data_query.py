from dataclasses import replace

import anyio

from duale_tui.documents.readers import Reader
from duale_tui.harness.tools.library import LibraryTools
from duale_tui.harness.tools.tool import Invocation
from duale_tui.library.grants import Grants
from duale_tui.library.library import AttachedFile, open_library
from duale_tui.sdk.clock import SystemClock
from duale_tui.sdk.events import ToolCallOutcome
from tests.clocks import START
from tests.library.files import write

CALL = Invocation("task", "call", {}, START)


async def data_query(library, *attachments, attachments_only=False):
    tools = await LibraryTools(library, SystemClock()).tools(attachments, attachments_only=attachments_only)
    return next((tool.run for tool in tools if tool.definition.name == "data_query"), None)


async def test_it_is_offered_only_when_the_task_may_read_a_table(tmp_path):
    folder = write(tmp_path / "docs", {"a.md": "Text.", "hr/pay.csv": "name,pay\nAnn,5\n"})
    async with open_library(folder, data_dir=None) as library:
        assert await data_query(library)
        assert not await data_query(library, attachments_only=True)
    async with open_library(folder, data_dir=None, grants=Grants(deny=("hr",))) as library:
        assert not await data_query(library)
        assert await data_query(library, AttachedFile("attachments/a.csv", tmp_path / "a.csv"))


async def test_only_permitted_files_inside_the_library_are_tables(tmp_path):
    write(tmp_path, dict.fromkeys(["docs/open.csv", "docs/hr/pay.csv", "outside.csv", "mine.csv"], "a,b\nx,5\n"))
    (tmp_path / "docs/leaves.csv").symlink_to(tmp_path / "outside.csv")
    (tmp_path / "docs/alias.csv").symlink_to(tmp_path / "docs/hr/pay.csv")
    attached = AttachedFile("attachments/mine.csv", tmp_path / "mine.csv")
    async with open_library(tmp_path / "docs", data_dir=None, grants=Grants(deny=("hr",))) as library:
        run = await data_query(library, attached)
        listed = await run(replace(CALL, attachments=[attached]))
        alone = await run(replace(CALL, attachments=[attached], attachments_only=True))
        denied = await run(replace(CALL, arguments={"sql": "SELECT * FROM pay"}))
    assert [table["table"] for table in listed.output["tables"]] == ["mine", "open"]
    assert [table["table"] for table in alone.output["tables"]] == ["mine"]
    assert denied.outcome is ToolCallOutcome.FAILED
    assert denied.output == "SQLite says: no such table: pay. The tables are: open."


async def test_a_table_that_is_not_indexed_yet_is_queried(tmp_path, monkeypatch):
    monkeypatch.setattr(Reader, "read", lambda *_: anyio.sleep_forever())
    async with open_library(write(tmp_path, {"fees.csv": "fee\n5\n7\n"}), data_dir=None) as library:
        library.start_indexing()
        run = await data_query(library)
        assert (await run(replace(CALL, arguments={"sql": "SELECT sum(fee) FROM fees"}))).output["rows"] == [[12]]


async def test_rows_that_do_not_fit_the_context_are_left_out_whole(tmp_path):
    write(tmp_path, {"n.csv": "n\n" + "".join(f"{number}\n" for number in range(500))})
    async with open_library(tmp_path, data_dir=None) as library:
        run = await data_query(library)
        output = (await run(replace(CALL, arguments={"sql": "SELECT * FROM n"}, room=600))).output
    assert output["rows"] == [[number] for number in range(len(output["rows"]))]
    assert output["notes"] == [f"There is room for only the first {len(output['rows'])} rows."]
