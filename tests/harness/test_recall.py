"""The context budget, and Recall, which reaches what the context leaves out."""

import json
import re
import sqlite3
from contextlib import closing

import pytest

from duale_tui import SDK, Response
from duale_tui.sdk.cells import CellRules
from duale_tui.sdk.origin import Origin
from duale_tui.testing import FakeClock, call, delegate
from tests.clocks import START
from tests.harness.bench import open_bench
from tests.harness.scripted import tool
from tests.storage.format_2 import JUST_AFTER, copy_data_folder

OF_FORMAT_2 = Origin(backend="local", identity="default", endpoint="http://127.0.0.1:35959/v1", model="smol")
READ_ON = re.compile(r'\n\[.*recall_read\(reference="(.+)", offset=(\d+)\)\.\]\Z')


async def ask_tool(bench, name, parent=None, **arguments):
    bench.model.script["Recollect"] = [call(name, **arguments), "Done."]
    return (await bench.run("Recollect", parent)).calls[0]


async def matches(bench, query, parent=None):
    return json.loads((await ask_tool(bench, "recall_search", parent, query=query)).result)["matches"]


@pytest.mark.parametrize("instruction", ["Read", "Hand over"])
async def test_a_shortened_result_says_how_to_read_all_of_it(instruction):
    original, pieces = " ".join(f"word{number}" for number in range(1500)), []

    async def read_on(turn, output):
        text = turn.messages[-1].text
        pieces.append(READ_ON.sub("", text))
        more = READ_ON.search(text)
        return call("recall_read", reference=more[1], offset=int(more[2])) if more else "Read it all."

    script = {"Read": [call("look"), read_on], "Hand over": [delegate("Read"), "Read it all."]}
    async with open_bench(script, tools=[tool("look", original)], room=1500) as bench:
        assert (await bench.run(instruction)).outcome == "Read it all."
    assert len(pieces) > 2
    assert "".join(pieces) == original
    assert all(sum(message.tokens for message in turn.messages) <= 1500 for turn in bench.model.turns)


@pytest.mark.parametrize("query", ["终止", "合同如何终止", "解約"])
async def test_recall_finds_words_in_scripts_without_spaces_and_gives_them_back_as_written(query):
    asked, answer = "何时可以终止 ACME 合同？", "三十日前に 解約できます。"
    async with open_bench({asked: [answer]}) as bench:
        await bench.run(asked)
        await bench.run("付款期限")
        assert [(each["instruction"], each["excerpt"]) for each in await matches(bench, query)] == [(asked, answer)]


async def test_recall_finds_such_words_in_a_task_of_format_2(tmp_path):
    data_dir = copy_data_folder(tmp_path)
    with closing(sqlite3.connect(data_dir / "harness.db")) as db, db:
        db.execute("UPDATE recall SET answer = '可以终止。' WHERE instruction = 'Thank you.'")
    async with open_bench(data_dir=data_dir, clock=FakeClock(JUST_AFTER), origin=OF_FORMAT_2) as bench:
        assert [each["excerpt"] for each in await matches(bench, "终止")] == ["可以终止。"]


@pytest.mark.parametrize(("server", "found"), [(OF_FORMAT_2.endpoint, True), ("https://hosted.invalid/v1", False)])
async def test_a_task_of_format_2_is_recalled_on_the_server_that_the_journal_has_for_it(tmp_path, server, found):
    origin = OF_FORMAT_2.model_copy(update={"endpoint": server})
    async with open_bench(data_dir=copy_data_folder(tmp_path), clock=FakeClock(JUST_AFTER), origin=origin) as bench:
        assert bool(await matches(bench, "dollars")) is found


async def test_recall_finds_and_rereads_what_an_earlier_task_was_asked_and_answered():
    async with open_bench({"Who supplies bearings?": ["Northwind delivers them."]}) as bench:
        earlier = await bench.run("Who supplies bearings?")
        await bench.run("Something else")
        expected = {"reference": earlier.task_id, "instruction": "Who supplies bearings?", "excerpt": earlier.outcome}
        assert await matches(bench, "bearing") == await matches(bench, 'northwind" NEAR(*') == [expected]
        text = (await ask_tool(bench, "recall_read", reference=earlier.task_id)).result
    assert "Who supplies bearings?" in text
    assert "Northwind delivers them." in text


async def test_an_empty_query_lists_the_latest_tasks():
    async with open_bench() as bench:
        await bench.run("Older")
        await bench.run("Newer")
        assert [match["instruction"] for match in await matches(bench, " ")] == ["Newer", "Older"]


async def test_only_a_tasks_own_line_reaches_its_full_history():
    script = {"Parent": [delegate("Dig"), "Done."], "Dig": [call("look"), "Nothing much."]}
    async with open_bench(script, tools=[tool("look", "filler " * 500 + "The code is zebra.")]) as bench:
        parent = await bench.run("Parent")
        (match,) = await matches(bench, "zebra", parent)
        assert "The code is zebra." in match["excerpt"]
        assert (await ask_tool(bench, "recall_read", parent, reference=match["reference"])).outcome == "succeeded"
        assert await matches(bench, "zebra") == []
        assert (await ask_tool(bench, "recall_read", reference=match["reference"])).outcome == "failed"


@pytest.mark.parametrize(("identity", "days", "found"), [("acme", 29, True), ("acme", 31, False), ("globex", 0, False)])
async def test_recall_reaches_only_the_same_identitys_last_thirty_days(tmp_path, identity, days, found):
    clock = FakeClock(START)
    async with open_bench(data_dir=tmp_path, clock=clock, identity="acme") as bench:
        earlier = await bench.run("Price the bearings")
    clock.jump(days=days)
    async with open_bench(data_dir=tmp_path, clock=clock, identity=identity) as bench:
        assert bool(await matches(bench, "bearings")) is found
        read = await ask_tool(bench, "recall_read", reference=earlier.task_id)
    assert read.outcome == ("succeeded" if found else "failed")


@pytest.mark.parametrize(
    ("server", "model", "found"),
    [
        ("http://127.0.0.1:1/v1", "large", True),
        ("http://127.0.0.1:1/v1", "large:120b-cloud", False),
        ("https://hosted.invalid/v1", "small", False),
        (None, None, False),
    ],
)
async def test_recall_reaches_only_tasks_that_were_sent_to_the_same_server(tmp_path, server, model, found):
    private = Origin(backend="local", identity="acme", endpoint="http://127.0.0.1:1/v1", model="small")
    async with open_bench(data_dir=tmp_path, origin=private) as bench:
        earlier = await bench.run("List the salaries")
    other = Origin(backend="local" if server else "mock", identity="acme", endpoint=server, model=model)
    async with open_bench(data_dir=tmp_path, origin=other) as bench:
        assert bool(await matches(bench, "salaries")) is found
        read = await ask_tool(bench, "recall_read", reference=earlier.task_id)
    assert read.outcome == ("succeeded" if found else "failed")


async def test_recall_reaches_no_cell_and_no_branch_of_one():
    async with open_bench() as bench:
        cell = await bench.run("Which salaries?", attachments_only=True, cell=CellRules())
        await bench.run("And the other salaries?", cell)
        assert await matches(bench, "salaries") == []


def test_the_sdk_has_no_way_to_list_read_or_delete_history_or_a_to_do_list():
    offered = {name for handle in (SDK, Response) for name in dir(handle) if not name.startswith("_")}
    observed = {"status", "executors", "tool_calls", "sources", "quotations", "tokens", "cost"}
    assert offered == {"task", "stop_task", "task_id", "stream", "model", "next", "reply", "stop", *observed}
