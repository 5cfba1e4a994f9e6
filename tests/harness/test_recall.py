"""The context budget, and Recall, which reaches what the context leaves out."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from duale_tui import SDK, Response
from duale_tui.harness.models.model import Call, Message
from duale_tui.harness.work.context import ReferencedMessage, fit
from tests.clocks import FakeClock
from tests.harness.bench import open_bench
from tests.harness.scripted import call, delegate, tool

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
    async with open_bench(script, tools=[tool("look", original)], context_characters=4000) as bench:
        assert (await bench.run(instruction)).outcome == "Read it all."
    assert len(pieces) > 2
    assert "".join(pieces) == original
    assert all(sum(len(message.text) for message in turn.messages) <= 4000 for turn in bench.model.turns)


SIZES = st.integers(0, 9000)
STEPS = st.lists(st.lists(st.tuples(SIZES, SIZES), min_size=1, max_size=5), max_size=8)


def steps_of(sizes, prefix):
    steps = []
    for number, step in enumerate(sizes):
        calls = tuple(Call("t", {"a": "x" * size}, f"{prefix}{number}.{n}") for n, (size, _) in enumerate(step))
        results = (Message("result", "r" * size, call_id=c.call_id) for c, (_, size) in zip(calls, step, strict=True))
        steps.append(
            [ReferencedMessage(message, "task-0123456789#1") for message in (Message("reply", "", calls), *results)]
        )
    return steps


@given(STEPS, st.integers(1, 30_000), STEPS, st.integers(1500, 60_000))
def test_any_history_is_fitted_with_its_instruction_and_with_calls_and_results_paired(before, asked, after, budget):
    instruction = [ReferencedMessage(Message("instruction", "i" * asked), "task-0123456789#0")]
    messages = fit(steps_of(before, "old"), instruction, steps_of(after, "new"), budget)
    calls = [call for message in messages for call in message.calls]
    assert sum(len(m.text) for m in messages) + sum(len(json.dumps(call.arguments)) for call in calls) <= budget
    assert [call.call_id for call in calls] == [message.call_id for message in messages if message.role == "result"]
    (place,) = (place for place, message in enumerate(messages) if message.role == "instruction")
    assert all(call.call_id.startswith("old") for message in messages[:place] for call in message.calls)
    assert all(call.call_id.startswith("new") for message in messages[place:] for call in message.calls)
    assert (messages[0].role == "note") is (len(calls) < sum(map(len, [*before, *after])))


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
    clock = FakeClock()
    async with open_bench(data_dir=tmp_path, clock=clock, identity="acme") as bench:
        earlier = await bench.run("Price the bearings")
    clock.advance(days=days)
    async with open_bench(data_dir=tmp_path, clock=clock, identity=identity) as bench:
        assert bool(await matches(bench, "bearings")) is found
        read = await ask_tool(bench, "recall_read", reference=earlier.task_id)
    assert read.outcome == ("succeeded" if found else "failed")


def test_the_sdk_has_no_way_to_list_read_or_delete_history_or_a_to_do_list():
    offered = {name for handle in (SDK, Response) for name in dir(handle) if not name.startswith("_")}
    assert offered == {"stop_task", "task_id", "stream", "model", "next", "reply", "stop"}
