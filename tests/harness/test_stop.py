import anyio
import anyio.lowlevel
import pytest

from duale_tui.sdk.errors import RefusedError
from duale_tui.sdk.events import Outcome
from duale_tui.sdk.requests import new_task_id
from duale_tui.sdk.tools import STOP_HELD_FOR
from duale_tui.testing import Gate, Say, call, delegate
from tests.clocks import eventually
from tests.harness.bench import open_bench
from tests.harness.scripted import tool


async def test_a_stop_ends_nested_work_leaves_a_sent_call_unknown_and_starts_nothing():
    gate = Gate()
    script = {"Ask": [delegate("Outer")], "Outer": [delegate("Inner")], "Inner": [[call("sent"), call("quick")]]}
    async with open_bench(script, tools=[tool("sent", gate=gate), tool("quick")]) as bench:
        task = await bench.start("Ask")
        await task.until(lambda: task.state.trace.outcomes)
        await bench.stop(task, "Wrong supplier")
        await task.ended()
    assert (task.outcome, task.state.outcome.reason) == ("stopped", "Wrong supplier")
    assert [executor.ending for executor in task.executors] == ["stopped"] * 3
    assert [call.outcome for call in task.calls] == ["unknown", "unknown", "unknown", "succeeded"]
    assert (len(bench.model.turns), gate.waiting) == (3, 0)


@pytest.mark.parametrize("seconds", [1800, -1], ids=["in a model turn", "in final-answer writing"])
async def test_a_stop_closes_the_request_to_the_model(seconds):
    gate = Gate()
    async with open_bench({"Ask": [Say("Half ", gate, "more.")]}) as bench:
        task = await bench.start("Ask", seconds=seconds, response_stream=True)
        await eventually(lambda: gate.waiting)
        await bench.stop(task)
        await task.ended()
        assert (task.outcome, task.state.preview.text, gate.waiting) == ("stopped", "Half ", 0)


async def test_a_branch_can_be_stopped_while_it_waits_for_its_parent():
    async with open_bench() as bench:
        task = await bench.start("Branch", new_task_id())
        await bench.stop(task)
        assert (await task.ended()).outcome == "stopped"


async def test_a_call_that_the_model_asks_for_as_the_stop_arrives_is_not_run():
    invocations, task_id = [], new_task_id()

    async def stop_then_act(turn, output):
        await bench.stop(task_id)
        return call("act")

    async with open_bench({"Ask": [stop_then_act]}, tools=[tool("act", invocations=invocations)]) as bench:
        task = await bench.run("Ask", task_id=task_id)
    assert (task.outcome, invocations) == ("stopped", [])


async def test_a_stop_that_races_with_completion_leaves_one_outcome():
    async with open_bench() as bench:
        for delay in range(0, 60, 4):
            task = await bench.start("Ask")
            for _ in range(delay):
                await anyio.lowlevel.checkpoint()
            await bench.stop(task)
            await task.ended()
            assert (await bench.replay(task.task_id)).events(Outcome) == task.events()[-1:]


async def test_a_stop_after_the_outcome_is_accepted_and_changes_nothing():
    async with open_bench() as bench:
        task = await bench.run("Ask")
        await bench.stop(task)
        assert (await bench.replay(task.task_id)).events() == task.events()


@pytest.mark.parametrize("stopped", ["Parent", "Left", "Right"])
async def test_a_stop_touches_no_parent_branch_or_sibling(stopped):
    gate = Gate()
    script = {name: [call("slow"), "Done."] for name in ("Parent", "Left", "Right")}
    async with open_bench(script, tools=[tool("slow", gate=gate)]) as bench:
        tasks = {"Parent": await bench.start("Parent")}
        await tasks["Parent"].tool_use()
        tasks |= {name: await bench.start(name, tasks["Parent"]) for name in ("Left", "Right")}
        await eventually(lambda: gate.waiting == 3)
        await bench.stop(tasks[stopped])
        await tasks[stopped].ended()
        gate.open()
        outcomes = {name: (await task.ended()).outcome for name, task in tasks.items()}
    assert outcomes == dict.fromkeys(script, "Done.") | {stopped: "stopped"}


@pytest.mark.parametrize(("late_by", "outcome"), [(-1, "stopped"), (1, "Done.")])
async def test_a_stop_ahead_of_its_task_is_held_for_a_limited_time(late_by, outcome):
    async with open_bench() as bench:
        await bench.stop(task_id := new_task_id())
        bench.clock.jump(seconds=STOP_HELD_FOR.total_seconds() + late_by)
        assert (await bench.run("Ask", task_id=task_id)).outcome == outcome


async def test_closing_the_harness_stops_its_tasks_even_when_it_is_cancelled(tmp_path):
    with anyio.CancelScope() as scope:
        async with open_bench({"Ask": [call("slow")]}, tools=[tool("slow", gate=Gate())], data_dir=tmp_path) as bench:
            task = await bench.start("Ask")
            await task.tool_use()
            scope.cancel()
            await anyio.sleep_forever()
    with pytest.raises(RefusedError):
        await bench.start("Too late")
    async with open_bench(data_dir=tmp_path) as reopened:
        task = await reopened.replay(task.task_id)
    assert (task.outcome, task.calls[0].outcome) == ("stopped", "unknown")
