from duale_tui.harness import limits
from duale_tui.sdk.events import ContentDelta
from duale_tui.testing import Gate, Say, call, delegate
from tests.clocks import eventually
from tests.harness.bench import open_bench
from tests.harness.scripted import tool


async def test_delegated_work_hangs_from_its_call_and_reports_to_the_task_alone():
    script = {"Ask": [delegate("Find it", name="Document research"), "Answer."], "Find it": [call("look"), "Found."]}
    async with open_bench(script, tools=[tool("look", "Page 4")]) as bench:
        task = await bench.run("Ask", response_stream=True)
    main, research = task.executors
    handover, look = task.calls
    assert (main.name, research.name, research.objective) == ("Main work", "Document research", "Find it")
    assert (handover.parent, research.parent, look.parent) == (main, handover, research)
    assert (research.ending, handover.outcome, handover.result) == ("done", "succeeded", "Found.")
    assert bench.context("Find it", 0) == [("instruction", "Find it")]
    assert bench.context("Ask") == [("instruction", "Ask"), ("reply", ""), ("result", "Found.")]
    assert [event.delta for event in task.events(ContentDelta)] == ["Answer."]


async def test_delegated_work_has_the_tasks_tools_and_not_its_format():
    async with open_bench({"Ask": [delegate("Part"), "{}"]}, tools=[tool("look")]) as bench:
        await bench.run("Ask", response_format="json")
    main, part, _ = bench.model.turns
    assert part.tools == main.tools
    assert (part.depth, part.response_format, main.response_format) == (1, None, "json")


async def test_pieces_of_delegated_work_run_at_the_same_time():
    gate = Gate()
    async with open_bench({"Ask": [[delegate("Part")] * 3, "Done."], "Part": [Say(gate, "Found.")]}) as bench:
        task = await bench.start("Ask")
        await eventually(lambda: gate.waiting == 3)
        gate.open()
        assert (await task.ended()).state.trace.outcomes == {"succeeded": 3}


async def test_the_application_cannot_stop_delegated_work_on_its_own():
    gate = Gate()
    async with open_bench({"Ask": [delegate("Part"), "Done."], "Part": [Say(gate, "Found.")]}) as bench:
        task = await bench.start("Ask")
        await task.until(lambda: len(task.executors) == 2)
        await bench.stop(task.executors[1].span_id)
        gate.open()
        assert (await task.ended()).executors[1].ending == "done"


async def test_delegated_work_that_fails_is_a_failed_call_and_the_task_goes_on():
    async with open_bench(
        {"Ask": [delegate("Loop"), "Without it."], "Loop": [call("look")]}, tools=[tool("look")]
    ) as bench:
        task = await bench.run("Ask")
    assert (task.executors[1].ending, task.calls[0].outcome, task.outcome) == ("failed", "failed", "Without it.")
    assert "LLM_NO_PROGRESS" in task.calls[0].result


async def test_delegating_past_the_depth_limit_is_blocked():
    async with open_bench({"Deeper": [delegate("Deeper"), "Done."]}) as bench:
        task = await bench.run("Deeper")
    assert [call.outcome for call in task.calls] == ["succeeded"] * limits.MAX_DEPTH + ["blocked"]


async def test_delegating_past_the_fan_out_limit_is_blocked():
    async with open_bench({"Ask": [[delegate("Part")] * (limits.MAX_FAN_OUT + 2), "Done."]}) as bench:
        task = await bench.run("Ask")
    assert task.state.trace.outcomes == {"succeeded": limits.MAX_FAN_OUT, "blocked": 2}


async def test_a_task_may_delegate_only_so_often_in_all():
    async with open_bench({"Spread": [[delegate("Spread")] * limits.MAX_FAN_OUT, "Done."]}) as bench:
        task = await bench.run("Spread")
    assert len(task.executors) == 1 + limits.MAX_DELEGATIONS
