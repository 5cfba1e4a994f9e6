"""A Task's life: its request, its preview, its trace and its one outcome."""

import gc
import weakref

import pytest

from duale_tui.harness import limits
from duale_tui.harness.models.model import Reply
from duale_tui.harness.models.scripted import USAGE
from duale_tui.sdk.errors import OutcomeNotSeenError, ProblemError, RefusedError
from duale_tui.sdk.events import ContentDelta, ContentReset, ModelTurnEnded, Outcome
from duale_tui.sdk.problems import Problem
from duale_tui.sdk.requests import new_task_id
from duale_tui.testing import RESTART, Gate, Say, call, delegate
from tests.clocks import eventually
from tests.harness.bench import open_bench
from tests.harness.scripted import tool


async def test_a_question_that_needs_no_tool_costs_one_request_and_has_one_outcome():
    async with open_bench({"Ask": ["The answer."]}) as bench:
        task = await bench.run("Ask")
    assert task.outcome == "The answer."
    assert task.events(Outcome) == task.events()[-1:]
    assert len(bench.model.turns) == 1


async def test_repeating_a_task_id_starts_no_second_task():
    async with open_bench({"First": ["One."]}) as bench:
        task = await bench.run("First")
        again = await bench.run("First", task_id=task.task_id)
    assert (again.outcome, len(bench.model.turns)) == ("One.", 1)


async def test_a_new_task_inherits_no_history():
    async with open_bench({"First": [call("look"), "One."]}, tools=[tool("look")]) as bench:
        await bench.run("First")
        await bench.run("Second")
    assert bench.context("Second") == [("instruction", "Second")]


async def test_the_final_answer_is_neither_traced_nor_counted():
    script = {"Ask": [delegate("Part"), "The final words."], "Part": ["A finding."]}
    async with open_bench(script) as bench:
        task = await bench.run("Ask")
    assert len(bench.model.turns) == 3
    assert [executor.usage for executor in task.executors] == [USAGE, USAGE]
    assert task.state.trace.usage == USAGE + USAGE
    assert not any("final words" in span.result for span in task.state.trace.spans)


async def test_the_preview_streams_before_the_answer_and_does_not_bind_it():
    gate = Gate()

    async def change_mind(turn, output):
        output.write("Perhaps")
        await gate.wait()
        return Reply("Certainly.")

    async with open_bench({"Ask": [change_mind]}) as bench:
        task = await bench.start("Ask", response_stream=True)
        assert await task.until(lambda: task.state.preview.text) == "Perhaps"
        gate.open()
        assert (await task.ended()).outcome == "Certainly."


@pytest.mark.parametrize(
    ("response_format", "stream", "streams"),
    [(None, True, True), ("markdown", True, True), ("text", None, False), ("json", True, False)],
)
async def test_only_prose_streams_and_only_on_request(response_format, stream, streams):
    async with open_bench({"Ask": ["[1]"]}) as bench:
        task = await bench.run("Ask", response_format=response_format, response_stream=stream)
    assert bool(task.events(ContentDelta)) is streams


async def test_text_is_withdrawn_when_its_turn_is_retried_or_turns_out_to_call_tools():
    script = {"Ask": [Say("Let me look.", calls=[call("look")]), Say("Wrong", RESTART, "Right", ".")]}
    async with open_bench(script, tools=[tool("look")]) as bench:
        task = await bench.run("Ask", response_stream=True)
    deltas = [(event.generation, event.sequence, event.delta) for event in task.events(ContentDelta)]
    assert deltas == [(1, 0, "Let me look."), (2, 0, "Wrong"), (3, 0, "Right"), (3, 1, ".")]
    assert [event.generation for event in task.events(ContentReset)] == [2, 3]
    assert task.events(ModelTurnEnded)[0].text == "Let me look."


async def test_in_a_crowd_of_tasks_no_text_is_lost_or_reordered():
    gate = Gate()
    script = {"Ask": [Say(gate, "Not ", "this", RESTART, "One ", "two ", "three", Gate())]}
    async with open_bench(script) as bench:
        tasks = [await bench.start("Ask", response_stream=True) for _ in range(50)]
        gate.open()
        for task in tasks:
            await task.until(lambda task=task: task.state.preview.text == "One two three")
            deltas = [(event.generation, event.sequence, event.delta) for event in task.events(ContentDelta)]
            assert deltas == [(1, 0, "Not "), (1, 1, "this"), (2, 0, "One "), (2, 1, "two "), (2, 2, "three")]
        await bench.stop(task)
        await task.ended()
        assert (await bench.replay(task.task_id)).events() == task.events()


async def test_a_models_problem_fails_the_task_and_its_requests_are_traced():
    problem = Problem(title="Busy", status=429, detail="Too many \ud800", error_code="RATE_LIMIT_EXCEEDED")
    async with open_bench({"Ask": [ProblemError(problem)]}) as bench:
        task = await bench.run("Ask")
    assert task.outcome == "RATE_LIMIT_EXCEEDED"
    assert task.events(ModelTurnEnded)[0].requests
    assert task.executors[0].ending == "failed"


async def test_an_unexpected_fault_fails_its_own_task_and_no_other():
    gate = Gate()
    script = {"Bystander": [Say(gate, "Fine.")], "Ask": [delegate("Break")], "Break": [KeyError("hunter2")]}
    async with open_bench(script) as bench:
        bystander = await bench.start("Bystander")
        broken = await bench.run("Ask")
        gate.open()
        assert (await bystander.ended()).outcome == "Fine."
    assert broken.outcome == "INTERNAL_ERROR"
    assert "KeyError" in broken.state.problem.detail
    assert "hunter2" not in str(broken.events())
    assert not broken.state.trace.open


@pytest.mark.parametrize("cycle", [[call("look")], [call("look", at=1), call("look", at=2)]])
async def test_a_looping_model_is_warned_and_then_fails(cycle):
    async with open_bench({"Ask": cycle * 20}, tools=[tool("look")]) as bench:
        task = await bench.run("Ask")
    assert task.outcome == "LLM_NO_PROGRESS"
    assert len(task.calls) == len(cycle) + limits.MAX_IDLE_TURNS
    assert bench.context("Ask")[-1][0] == "note"


async def test_a_model_that_only_ever_replies_with_nothing_fails():
    async with open_bench({"Ask": [Reply(" ")]}) as bench:
        assert (await bench.run("Ask")).outcome == "LLM_NO_PROGRESS"


async def test_lone_surrogates_and_nul_are_stored(tmp_path):
    odd = "a\ud800\0b"
    script = {"Ask": [Say(odd, calls=[call("look", **{odd: [odd]}), call(odd)]), odd]}
    async with open_bench(script, tools=[tool("look", {odd: odd})], data_dir=tmp_path) as bench:
        task = await bench.run("Ask", response_stream=True)
        assert (await bench.replay(task.task_id)).events() == task.events()
        assert (await bench.run("Branch", task)).outcome == "Done."
    assert task.outcome == "a\ufffd\0b"
    assert task.calls[0].outcome == "succeeded"


async def test_following_resumes_after_any_cursor():
    async with open_bench({"Ask": [call("look"), "A b c."]}, tools=[tool("look")]) as bench:
        task = await bench.run("Ask", response_stream=True)
        for seen, envelope in enumerate(task.envelopes, 1):
            assert (await bench.replay(task.task_id, envelope.cursor)).events() == task.events()[seen:]
        assert (await bench.replay(task.task_id, "99999")).outcome == "A b c."
        assert (await bench.replay(task.task_id, "12:1")).events() == task.events()


async def test_following_an_unknown_task_is_refused_at_once():
    async with open_bench() as bench:
        with pytest.raises(RefusedError) as refusal:
            await bench.replay(new_task_id())
    assert refusal.value.problem.status == 404


async def test_giving_up_on_following_does_not_stop_the_task():
    gate = Gate()
    async with open_bench({"Ask": [Say(gate, "Late.")]}) as bench:
        task = await bench.start("Ask")
        with pytest.raises(OutcomeNotSeenError):
            await bench.replay(task.task_id, until=bench.clock.now())
        gate.open()
        await task.ended()
        assert (await bench.replay(task.task_id, until=bench.clock.now())).outcome == "Late."


async def test_an_ended_task_is_not_held_in_memory():
    outputs = []

    async def answer(turn, output):
        outputs.append(weakref.ref(output._work.log))
        return "Done."

    async with open_bench({"Ask": [answer]}) as bench:
        await bench.run("Ask", response_stream=True)
        assert await eventually(lambda: gc.collect() >= 0 and outputs[0]() is None)
        assert await eventually(lambda: not bench.clock.alarms)
