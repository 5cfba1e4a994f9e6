"""What every Backend promises, checked on the harness in this process and on the live backend through the gateway.

To join, a backend adds itself to `side`. Its Tasks must be answered by `model`, and have the sample Library's Tools.
"""

from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from duale_tui.live import following
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.errors import OutcomeNotSeenError, ProblemError, RefusedError, UsageError
from duale_tui.sdk.events import WIRE_EVENT_TYPES, Outcome, ToolCallOutcome
from duale_tui.sdk.problems import Problem
from duale_tui.sdk.requests import SchemaFormat
from duale_tui.sdk.tools import ToolDefinition, ToolResult
from duale_tui.testing import RESTART, Gate, Say, ScriptedModel, call, delegate
from tests.clocks import eventually
from tests.gateway.fixtures import start_gateway  # noqa: F401
from tests.gateway.harness import open_plain_harness
from tests.live.driving import follow, request, start, watching

PARAMETERS = {
    "type": "object",
    "properties": {"part": {"type": "string"}},
    "required": ["part"],
    "additionalProperties": False,
}
STOCK = ToolDefinition(name="stock", description="Count a part", parameters=PARAMETERS)


@pytest.fixture
def model():
    return ScriptedModel(default=["The answer is here."])


@pytest.fixture(params=["harness", "live"])
async def side(request, model, start_gateway, tmp_path):  # noqa: F811
    """The backend, and a way to run a function on the event loop of its model."""
    if request.param == "harness":
        async with open_plain_harness(tmp_path / "data", model) as harness:
            yield SimpleNamespace(backend=harness, call=lambda function: function())
    else:
        gateway = start_gateway(model=model)
        async with gateway.connect() as live:
            yield SimpleNamespace(backend=live, call=gateway.call)


@pytest.fixture
def backend(side):
    return side.backend


@pytest.fixture
def gate(side, model):
    """Holds the instruction "Slowly" halfway through its answer."""
    gate = side.call(Gate)
    model.script["Slowly"] = [call("library_list"), Say("Half ", gate, "and the rest.")]
    return gate


def results_seen_by(model, instruction):
    return [message for message in model.turns_for(instruction)[-1].messages if message.role == "result"]


async def test_a_task_streams_a_preview_and_ends_with_one_outcome(backend):
    task = await start(backend, response_stream=True)
    watch = await follow(backend, task)
    assert "".join(event.delta for event in watch.of("content.delta")) == watch.state.answer == "The answer is here."
    assert [event for event in watch.events if isinstance(event, Outcome)] == watch.events[-1:]
    assert len({envelope.cursor for envelope in watch.envelopes} - {None}) == len(watch.events)
    assert {envelope.task_id for envelope in watch.envelopes} == {task.task_id}


async def test_nothing_streams_unless_asked(backend):
    watch = await follow(backend, await start(backend))
    assert (watch.of("content.delta"), watch.state.answer) == ([], "The answer is here.")


async def test_following_from_any_cursor_gives_exactly_the_rest(backend):
    task = await start(backend, response_stream=True)
    whole = await follow(backend, task)
    cursors = [envelope.cursor for envelope in whole.envelopes if envelope.cursor]
    for seen, cursor in enumerate(cursors[:-1], 1):
        assert (await follow(backend, task, after=cursor)).events == whole.events[seen:]


async def test_a_repeated_task_id_starts_no_second_task(backend, model):
    task = await start(backend, "First")
    await backend.submit(task)
    await follow(backend, task)
    # Another request under that ID is ignored by Duale AI. The harness can tell that it differs, and refuses it.
    with (
        nullcontext() if capabilities_of(backend.origin).runs_remotely else pytest.raises(RefusedError, match="REUSED")
    ):
        await start(backend, "Second", task_id=task.task_id)
    assert (await follow(backend, task)).state.outcome
    assert len(model.turns) == 1


async def test_a_withdrawn_preview_is_replaced(backend, model, gate):
    model.script["Think again"] = [Say("Wrong", RESTART, "Right", gate)]
    async with watching(backend, await start(backend, "Think again", response_stream=True)) as watch:
        await eventually(lambda: "Right" in watch.state.preview.text)
    assert watch.state.preview.text == "Right"


async def test_a_schema_gives_validated_data(backend, model):
    model.default = ['{"total": 3}']
    schema = SchemaFormat(json_schema={"type": "object", "properties": {"total": {"type": "integer"}}})
    result = (await follow(backend, await start(backend, response_format=schema))).state.outcome.result
    assert (result.completion, result.validated_data) == (None, {"total": 3})


async def test_a_refused_request_starts_no_task(backend):
    task = request(response_format=SchemaFormat(json_schema={"type": "no such type"}))
    with pytest.raises(RefusedError, match="VALIDATION_ERROR"):
        await backend.submit(task)
    with pytest.raises(RefusedError) as refused:
        await follow(backend, task)
    assert refused.value.problem.status == 404


async def test_a_failure_is_an_outcome_even_when_retryable(backend, model):
    problem = Problem(title="Stuck", status=500, detail="It looped.", error_code="LLM_NO_PROGRESS", retryable=True)
    model.default = [ProblemError(problem)]
    assert (await follow(backend, await start(backend))).state.problem == problem
    assert len(model.turns) == 1


async def test_a_stop_ends_the_task_with_its_reason(backend, gate):
    task = await start(backend, "Slowly")
    await eventually(lambda: gate.waiting)
    await backend.stop(task.task_id, "No longer needed")
    assert (await follow(backend, task)).state.outcome.reason == "No longer needed"


async def test_a_stop_is_accepted_for_an_unknown_or_ended_task_and_changes_nothing(backend):
    await backend.stop("no-such-task", "Enough")
    task = await start(backend)
    before = await follow(backend, task)
    await backend.stop(task.task_id, "Too late")
    assert (await follow(backend, task)).events == before.events


async def test_a_stop_needs_a_reason(backend):
    with pytest.raises(UsageError):
        await backend.stop("no-such-task", " ")


async def test_a_branch_of_a_running_parent_inherits_its_work_and_streaming(backend, model, gate):
    parent = await start(backend, "Slowly", response_stream=True)
    await eventually(lambda: gate.waiting)
    watch = await follow(backend, await start(backend, "And then?", parent_task_id=parent.task_id))
    assert watch.of("content.delta")
    assert "supplier-contract.md" in results_seen_by(model, "And then?")[0].text
    assert gate.waiting == 1


async def test_stopping_a_parent_leaves_its_branch_running(backend, side, gate):
    parent = await start(backend, "Slowly")
    branch = await start(backend, "Slowly", parent_task_id=parent.task_id)
    await eventually(lambda: gate.waiting == 2)
    await backend.stop(parent.task_id, "Enough")
    assert (await follow(backend, parent)).state.outcome.type == "task.stopped"
    side.call(gate.open)
    assert (await follow(backend, branch)).state.answer == "Half and the rest."


async def test_ceasing_to_follow_does_not_stop_the_task(backend, side, gate):
    task = await start(backend, "Slowly", response_stream=True)
    async with watching(backend, task) as watch:
        await eventually(lambda: watch.state.preview)
    side.call(gate.open)
    assert (await follow(backend, task, after=watch.state.cursor)).state.answer == "Half and the rest."


async def test_events_that_are_there_are_read_after_the_time_is_up(backend):
    task = await start(backend, response_stream=True)
    whole = await follow(backend, task)
    assert (await follow(backend, task, until=datetime.now(UTC) - timedelta(days=1))).events == whole.events


async def test_waiting_ends_when_the_time_is_up(backend, gate, monkeypatch):
    monkeypatch.setattr(following, "GRACE_SECONDS", 0.1)
    task = await start(backend, "Slowly")
    with pytest.raises(OutcomeNotSeenError):
        await follow(backend, task, until=datetime.now(UTC))


async def test_an_error_in_deliver_reaches_the_caller_as_itself(backend):
    task = await start(backend)

    async def deliver(_envelope):
        raise OSError("The disk is full")

    with pytest.raises(OSError, match="The disk is full"):
        await backend.follow(task.task_id, deliver, until=task.answer_due)


async def test_calls_are_reported_everywhere_and_executors_only_with_a_full_trace(backend, model):
    model.script = {"Research": [delegate("Look"), "Found."], "Look": [call("library_list"), "Four documents."]}
    watch = await follow(backend, await start(backend, "Research"))
    assert [(use.name, use.deadline_at) for use in watch.of("tool.use")] == [("delegate", None), ("library_list", None)]
    assert ({event.type for event in watch.events} <= WIRE_EVENT_TYPES) == (backend.origin.backend == "live")


@pytest.mark.parametrize("outcome", [ToolCallOutcome.SUCCEEDED, ToolCallOutcome.FAILED])
async def test_a_published_tool_is_called_and_its_first_result_reaches_the_model(backend, model, outcome):
    model.script["Order"] = [call("stock", part="6204"), "Ordered."]
    await backend.publish_tools([STOCK])
    await backend.publish_tools([STOCK])
    task = await start(backend, "Order")
    async with watching(backend, task) as watch:
        (use,) = await eventually(lambda: watch.of("tool.use"))
        assert (use.name, use.input, use.deadline_at is None) == ("stock", {"part": "6204"}, False)
        for output in ("Twelve left", "A repeat"):
            await backend.answer_tool_call(task.task_id, use.tool_call_id, ToolResult(outcome=outcome, output=output))
        assert (await watch.end()).state.answer == "Ordered."
    (result,) = results_seen_by(model, "Order")
    assert (result.outcome, "Twelve left" in result.text) == (outcome, True)


async def test_an_attachment_can_be_read_by_its_task(backend, model, tmp_path):
    (file := tmp_path / "plan.md").write_text("# Plan\n\nThe launch is in Brumaire.\n")
    model.script["When?"] = [call("library_search", query="launch"), "Soon."]
    lines = []
    attachment = await backend.upload("some-task-id", file, lines.append)
    await follow(backend, await start(backend, "When?", task_id="some-task-id", attachments=[attachment]))
    assert "Brumaire" in results_seen_by(model, "When?")[0].text
    assert attachment.filename == "plan.md"
    assert lines
    assert all("plan.md" in line for line in lines)


async def test_a_model_turns_request_is_kept_only_with_a_full_trace(backend):
    await backend.submit(task := request("Ask"))
    await follow(backend, task)
    exchange = await backend.model_exchange(task.task_id, "answer.1")
    assert (exchange is not None) == capabilities_of(backend.origin).full_trace
    assert await backend.model_exchange(task.task_id, "no such turn") is None


async def test_a_missing_attachment_is_a_usage_error(backend, tmp_path):
    with pytest.raises(UsageError, match=r"gone\.md"):
        await backend.upload("some-task-id", tmp_path / "gone.md", print)


async def test_a_check_passes_and_starts_no_task(backend, model):
    assert [finding for finding in await backend.check() if not finding.ok] == []
    assert model.turns == []
