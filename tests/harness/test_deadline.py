from datetime import timedelta

import pytest

from duale_tui.harness.limits import work_cutoff
from duale_tui.harness.models.model import Reply
from duale_tui.sdk.events import ContentReset, ModelTurnEnded
from duale_tui.testing import Gate, Say, call, delegate
from tests.clocks import START, eventually
from tests.harness.bench import open_bench
from tests.harness.scripted import tool


@pytest.mark.parametrize(("seconds", "margin"), [(10, 1), (90, 9), (1800, 30), (86400, 30), (-5, 0)])
def test_the_margin_is_in_proportion_for_a_short_deadline(seconds, margin):
    deadline = START + timedelta(seconds=seconds)
    assert deadline - work_cutoff(START, deadline) == timedelta(seconds=margin)


async def test_research_is_cut_before_the_deadline_and_the_answer_is_written_from_what_was_collected():
    gate, invocations = Gate(), []
    script = {"Ask": [delegate("Dig"), "Partial."], "Dig": [call("quick"), call("slow")]}
    tools = [tool("quick", "A first clue"), tool("slow", gate=gate, invocations=invocations)]
    async with open_bench(script, tools=tools) as bench:
        task = await bench.start("Ask", seconds=100)
        await eventually(lambda: gate.waiting)
        bench.clock.jump(seconds=90)
        await task.ended()
    assert invocations[0].due == START + timedelta(seconds=90)
    assert task.outcome == "Partial."
    assert [executor.ending for executor in task.executors] == ["cut_short", "cut_short"]
    assert [(call.outcome, call.timed_out) for call in task.calls] == [
        ("unknown", True),
        ("succeeded", False),
        ("unknown", True),
    ]
    assert not bench.model.turns[-1].tools
    assert "A first clue" in bench.context_text("Ask")
    assert len(task.events(ModelTurnEnded)) == len(bench.model.turns) - 1


async def test_a_model_turn_that_has_written_nothing_is_cut_too():
    gate = Gate()

    async def think(turn, output):
        return Say(gate) if turn.tools else "In haste."

    async with open_bench({"Ask": [think]}) as bench:
        task = await bench.start("Ask", seconds=100)
        await eventually(lambda: gate.waiting)
        bench.clock.jump(seconds=90)
        assert (await task.ended()).outcome == "In haste."


async def test_an_answer_under_way_may_be_finished_until_five_minutes_after_the_deadline():
    gate = Gate()
    async with open_bench({"Ask": [Say("Nearly ", gate, "there.")]}) as bench:
        task = await bench.start("Ask", seconds=100, response_stream=True)
        await eventually(lambda: gate.waiting)
        bench.clock.jump(seconds=100 + 299)
        await eventually(lambda: min(bench.clock.alarms, default=START) > bench.clock.now())
        gate.open()
        await task.ended()
    assert (task.outcome, len(bench.model.turns), task.events(ContentReset)) == ("Nearly there.", 1, [])


async def test_no_answer_by_the_end_of_the_window_fails_the_task():
    gate = Gate()
    async with open_bench({"Ask": [Say("Nearly ", gate, "there.")]}) as bench:
        task = await bench.start("Ask", seconds=100)
        await eventually(lambda: gate.waiting)
        bench.clock.jump(seconds=100 + 300)
        assert (await task.ended()).outcome == "TASK_DEADLINE_EXCEEDED"
        assert gate.waiting == 0


async def test_a_call_that_is_asked_for_after_the_cut_is_blocked():
    gate, invocations = Gate(), []
    script = {"Ask": [Say("One moment.", gate, calls=[call("act")]), "Not done."]}
    async with open_bench(script, tools=[tool("act", invocations=invocations)]) as bench:
        task = await bench.start("Ask", seconds=100)
        await eventually(lambda: gate.waiting)
        bench.clock.jump(seconds=95)
        gate.open()
        await task.ended()
    assert (task.calls[0].outcome, invocations, task.outcome) == ("blocked", [], "Not done.")


async def test_final_answer_writing_makes_no_tool_call_even_if_the_model_asks():
    replies = iter([Reply("Let me look.", (call("act"),)), "Nothing was collected."])

    async def write(turn, output):
        return next(replies)

    async with open_bench({"Ask": [write]}, tools=[tool("act")]) as bench:
        task = await bench.run("Ask", seconds=-1)
    assert (task.outcome, task.calls) == ("Nothing was collected.", [])


async def test_the_deadline_holds_across_a_sleep_and_a_follower_sees_the_failure():
    gate = Gate()
    async with open_bench({"Ask": [call("slow"), "Too late."]}, tools=[tool("slow", gate=gate)]) as bench:
        task = await bench.start("Ask")
        await eventually(lambda: gate.waiting)
        until = bench.clock.now() + timedelta(minutes=40)
        bench.clock.jump(hours=8)
        assert (await bench.replay(task.task_id, until=until)).outcome == "TASK_DEADLINE_EXCEEDED"
    assert len(bench.model.turns) == 1


async def test_a_branch_has_a_deadline_of_its_own():
    gate = Gate()
    script = {"Parent": [call("slow")], "Branch": [Say(gate, "In time.")]}
    async with open_bench(script, tools=[tool("slow", gate=Gate())]) as bench:
        parent = await bench.start("Parent", seconds=60)
        await parent.tool_use()
        branch = await bench.start("Branch", parent, seconds=3600)
        await eventually(lambda: gate.waiting)
        bench.clock.jump(minutes=10)
        assert (await parent.ended()).outcome == "TASK_DEADLINE_EXCEEDED"
        gate.open()
        assert (await branch.ended()).outcome == "In time."
