from datetime import timedelta

import pytest

from duale_tui.harness.backend import open_harness
from duale_tui.sdk.errors import RefusedError
from duale_tui.sdk.events import ContentDelta, ContentReset
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.requests import new_task_id
from duale_tui.workspace.scenarios import SCENARIOS
from tests.clocks import START, eventually
from tests.harness.bench import open_bench
from tests.harness.scripted import ScriptedLibrary


async def begin(bench, name):
    card = SCENARIOS[name]
    seconds = card.deadline.total_seconds() if card.deadline else 1800
    parent = new_task_id() if card.unknown_parent else None
    return await bench.start(card.instruction, parent, seconds=seconds, scenario=name, response_stream=True)


async def play_out(bench, task):
    """Move the clock to each wait that is due within seconds, so that a slow machine cannot skip a step."""

    def step():
        if (alarm := min(bench.clock.alarms, default=None)) and alarm - bench.clock.now() < timedelta(seconds=5):
            bench.clock.jump(seconds=max((alarm - bench.clock.now()).total_seconds(), 0))
        return task.state.outcome

    await eventually(step)
    return task


async def test_tool_outcomes_completes_with_every_outcome_in_its_trace():
    async with open_bench() as bench:
        task = await begin(bench, "tool-outcomes")
        await task.until(lambda: task.state.trace.outcomes.total() == 4)
        await play_out(bench, task)
    assert task.state.usage is None
    assert [(call.outcome, call.timed_out) for call in task.calls] == [
        ("succeeded", False),
        ("failed", False),
        ("blocked", False),
        ("unknown", False),
        ("unknown", True),
    ]
    assert task.state.answer


async def test_deadline_exceeded_is_cut_short_and_then_fails_within_seconds():
    async with open_bench() as bench:
        task = await begin(bench, "deadline-exceeded")
        await task.until(lambda: len(task.calls) == 2)
        bench.clock.jump(seconds=2.8)
        await task.until(lambda: task.state.preview)
        await play_out(bench, task)
    assert task.outcome == "TASK_DEADLINE_EXCEEDED"
    assert [executor.ending for executor in task.executors] == ["cut_short", "cut_short"]


async def test_stop_ignored_completes_by_itself_in_seconds_despite_a_stop():
    async with open_bench(pace=1) as bench:
        task = await begin(bench, "stop-ignored")
        await bench.stop(task)
        await play_out(bench, task)
    assert task.state.answer
    assert timedelta(seconds=5) < bench.clock.now() - START < timedelta(seconds=15)


async def test_stop_ignored_still_stops_when_the_harness_closes(tmp_path):
    async with open_bench(pace=1, data_dir=tmp_path) as bench:
        task = await begin(bench, "stop-ignored")
    async with open_bench(data_dir=tmp_path) as bench:
        assert (await bench.replay(task.task_id)).outcome == "stopped"


async def test_answer_replaced_withdraws_one_preview_and_contradicts_the_next():
    async with open_bench() as bench:
        task = await (await begin(bench, "answer-replaced")).ended()
    previews = ["".join(event.delta for event in task.events(ContentDelta) if event.generation == n) for n in (1, 2)]
    assert len(task.events(ContentReset)) == 1
    assert ("30 days" in previews[0], "60 days" in previews[1], "90 days" in task.outcome) == (True, True, True)


async def test_parent_unavailable_fails_within_seconds():
    async with open_bench(pace=1) as bench:
        task = await begin(bench, "parent-unavailable")
        bench.clock.jump(seconds=3)
        assert (await task.ended()).outcome == "PARENT_TASK_UNAVAILABLE"


async def test_wide_trace_is_wide_and_within_the_limits():
    async with open_bench() as bench:
        task = await (await begin(bench, "wide-trace")).ended()
    assert (len(task.executors), len(task.calls)) == (41, 360)
    assert set(task.state.trace.outcomes) == {"succeeded", "failed"}


async def test_a_branch_of_a_scenario_is_an_ordinary_task():
    async with open_bench() as bench:
        branch = await bench.run("Branch", await (await begin(bench, "stop-ignored")).ended())
    assert branch.outcome == "Done."
    assert '"batch": 6' in bench.context_text("Branch")


async def test_an_unknown_scenario_is_refused_with_the_names_of_all():
    async with open_bench() as bench:
        with pytest.raises(RefusedError, match=", ".join(SCENARIOS)):
            await bench.start("Ask", scenario="nonesuch")


async def test_only_the_mock_has_scenarios():
    async with open_bench() as bench:
        options = {"data_dir": None, "model": bench.model, "library": ScriptedLibrary(), "clock": bench.clock}
        async with open_harness(origin=Origin(backend="local"), **options) as local:
            with pytest.raises(RefusedError, match="--backend mock"):
                await local.submit(bench.request("Ask", scenario="wide-trace"))
