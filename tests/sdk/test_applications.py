"""What an application gets from the SDK: approval, earlier Tasks, typed results, and the vendor's names."""

import asyncio
import json

import pytest
from pydantic import BaseModel

from duale_tui import (
    Cost,
    RefusedError,
    TaskStoppedError,
    ToolError,
    UsageError,
    ask,
    continue_conversation,
    create_sdk,
    current_tool_context,
    tool,
)
from duale_tui.config.loading import load_settings
from duale_tui.connect import open_session
from duale_tui.testing import FakeClock, Gate, ScriptedModel, call, delegate
from tests.clocks import eventually
from tests.gateway.fixtures import gateway, start_gateway  # noqa: F401
from tests.harness.chat.server import model_server, saying

REFUND = {"Refund it": [call("refund", order=7), "Done."]}


class Verdict(BaseModel):
    fair: bool


@pytest.fixture
def refunded():
    return []


@pytest.fixture
def refund(refunded):
    @tool(confirm=True)
    def refund(order: int, amount: int = 50) -> str:
        """Refund an order."""
        refunded.append((order, amount))
        return "Refunded"

    return refund


async def approve_later(call):
    call.arguments["amount"] = 1
    return True


def refuse_by_raising(call):
    raise ToolError("Ask a manager.")


@pytest.mark.parametrize(
    ("approve", "reason"),
    [
        (lambda call: (call.name, call.arguments) == ("refund", {"order": 7, "amount": 50}), None),
        (approve_later, None),
        (lambda call: "Too much.", "Too much."),
        (refuse_by_raising, "Ask a manager."),
        (lambda call: False, "declined"),
        (lambda call: None, "declined"),
        (lambda call: 1, "declined"),
        (lambda call: {}["secret"], "raised KeyError"),
        (None, "nobody to ask"),
    ],
)
async def test_only_true_from_the_programs_function_approves_a_call(refund, refunded, approve, reason):
    model = ScriptedModel(REFUND)
    async with create_sdk(model=model, tools=[refund], approve=approve) as sdk:
        response = await ask("Refund it", sdk=sdk)
        await response.model()
    assert (response.tool_calls[0].outcome, refunded) == (("blocked", []) if reason else ("succeeded", [(7, 50)]))
    assert (reason or "Refunded") in model.turns[-1].messages[-1].text


async def test_an_open_app_answers_for_a_program_and_its_always_does_not_overrule_a_function(
    refund, refunded, tmp_path
):
    async def outcome(**options):
        async with create_sdk(model=ScriptedModel(REFUND), tools=[refund], data_dir=tmp_path, **options) as sdk:
            response = await ask("Refund it", sdk=sdk)
            await response.model()
        return response.tool_calls[0].outcome

    async with open_session(load_settings({"data_dir": tmp_path}), attended=True, index_at_once=False) as app:
        await app.approvals.attend()
        waiting = asyncio.ensure_future(outcome())
        (request,) = await eventually(lambda: app.approvals.pending)
        await app.approvals.decide(request, True, "always")
        assert await waiting == "succeeded"
    assert [await outcome(), await outcome(approve=lambda call: False)] == ["succeeded", "blocked"]


@pytest.mark.parametrize("record", [True, False])
async def test_an_earlier_task_is_read_and_continued_after_a_restart(tmp_path, record):
    script = {
        "Judge": [delegate("Check"), Verdict(fair=True)],
        "Check": [call("look").gives("Seen"), "Fine."],
        "Again": [{"fair": False}],
    }
    async with create_sdk(model=ScriptedModel(script), data_dir=tmp_path, record=record) as sdk:
        first = await ask("Judge", res=Verdict, sdk=sdk)
        await first.model()
    async with create_sdk(model=ScriptedModel(script), data_dir=tmp_path, record=record) as sdk:
        again = await sdk.task(first.task_id, res=Verdict)
        assert await again.model() == Verdict(fair=True)
        assert [event async for event in again.stream()] == [event async for event in first.stream()]
        assert await (await again.next("Again")).model() == Verdict(fair=False)
    assert (again.status, again.tokens.input_tokens, again.cost) == ("Completed", 40, None)
    assert [each.name for each in again.executors] == ["Main work", "Delegated work"]
    assert [(each.name, each.result) for each in again.tool_calls] == [("delegate", "Fine."), ("look", "Seen")]


async def test_a_task_of_another_process_is_followed_and_stopped(tmp_path):
    model = ScriptedModel({"Wait": [Gate()]})
    async with (
        create_sdk(model=model, data_dir=tmp_path) as first,
        create_sdk(model=model, data_dir=tmp_path) as second,
    ):
        found = await second.task((await ask("Wait", sdk=first)).task_id)
        await eventually(lambda: found.status == "Running")
        await found.stop("Enough")
        with pytest.raises(TaskStoppedError, match="Enough"):
            await found.model()


async def test_an_unknown_task_and_another_identitys_are_not_found(tmp_path):
    model = ScriptedModel(default=["Private."])
    async with create_sdk(model=model, data_dir=tmp_path, identity="acme") as sdk:
        theirs = await ask("Salaries?", sdk=sdk)
        await theirs.model()
    async with create_sdk(model=model, data_dir=tmp_path, identity="globex") as sdk:
        for task_id in (theirs.task_id, "never-submitted"):
            with pytest.raises(RefusedError, match="NOT_FOUND"):
                await sdk.task(task_id)


async def test_a_live_task_is_found_from_another_machine(gateway, monkeypatch, tmp_path):  # noqa: F811
    for name, value in gateway.env.items():
        monkeypatch.setenv(name, value)
    async with create_sdk(data_dir=tmp_path / "here") as sdk:
        first = await ask("What does the price schedule cover?", sdk=sdk)
    for place in ("here", "there"):
        async with create_sdk(data_dir=tmp_path / place) as sdk:
            assert "price-schedule.md" in await (await sdk.task(first.task_id)).model()
            with pytest.raises(RefusedError):
                await sdk.task("never-submitted")


async def test_an_open_sdk_keeps_nothing_of_ended_tasks_and_can_still_continue_them():
    gate = Gate()
    async with create_sdk(model=ScriptedModel({"Wait": [gate, "Done."]}, default=["Done."])) as sdk:
        listed, waiting = sdk._workspace.tasks.entries, await ask("Wait", sdk=sdk)
        first = await ask("First", sdk=sdk)
        await first.model()
        await eventually(lambda: list(listed) == [waiting.task_id])
        assert await (await first.reply("Second")).model() == "Done."
        await first.stop("It has ended already")
        gate.open()
        await eventually(lambda: not listed)


async def test_a_response_gives_its_sources_and_quotations():
    async with create_sdk(pace=0) as sdk:
        response = await ask("What does clause 9.2 say?", sdk=sdk)
        await response.model()
    assert "supplier-contract.md" in [source.document for source in response.sources]
    assert [quotation.source.document for quotation in response.quotations] == ["supplier-contract.md"]


async def test_a_response_and_the_json_export_give_the_estimated_cost(tmp_path, monkeypatch):
    config = tmp_path / "priced.toml"
    monkeypatch.setenv("DUALE_TUI_CONFIG", str(config))
    async with model_server(saying("Hello")) as server:
        prices = 'input_price = 1000000\noutput_price = 2000000\ncurrency = "EUR"'
        config.write_text(f'[profiles.paid]\nmodel = "smol"\nmodel_url = "{server.url}"\n{prices}')
        async with create_sdk(profile="paid") as sdk:
            response = await ask("Hi", sdk=sdk)
            await response.model()
    amount = response.tokens.input_tokens + 2 * response.tokens.output_tokens
    assert response.cost == Cost(amount, "EUR") != Cost(0, "EUR")
    async with open_session(load_settings({})) as workspace:
        exported = json.loads(await workspace.archive.export(response.task_id, "json"))
    assert exported["tasks"][0]["cost"] == {"amount": amount, "currency": "EUR"}


async def test_the_vendors_earlier_names_work():
    @tool(read_only=True, timeout=8)
    async def time_left() -> list[float | bool]:
        """Tell."""
        return [current_tool_context().remaining_seconds(), current_tool_context().is_expiring()]

    model = ScriptedModel({"One": [call("time_left"), "1"], "Two": ["2"], "Three": ["3"]})
    async with create_sdk(model=model, tools=[time_left], clock=FakeClock()) as sdk:
        first = await ask(action="One", request_id="my-own-task-id", sdk=sdk)
        responses = [first, await first.next(message="Two"), await continue_conversation(first, "Three")]
        assert [await each.model() for each in responses] == ["1", "2", "3"]
        with pytest.raises(UsageError, match="one option"):
            await ask("One", action="Two", sdk=sdk)
        with pytest.raises(TypeError, match="instruction"):
            await ask(sdk=sdk)
    assert (first.task_id, json.loads(first.tool_calls[0].result)) == ("my-own-task-id", {"result": [8, False]})
