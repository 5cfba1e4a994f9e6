from datetime import date, timedelta

import anyio
import pytest

from duale_tui.sdk.concurrency import background_tasks
from duale_tui.testing import ScriptedModel, call
from duale_tui.toolhost.host import serve_tools
from duale_tui.toolhost.tools import current_tool_context, tool
from duale_tui.toolhost.toolset import ToolSet
from tests.clocks import eventually
from tests.harness.bench import Bench
from tests.harness.scripted import scripted_harness
from tests.toolhost.stage import TASK, following


@pytest.fixture
def guarded(pay):
    return tool(confirm=True)(pay.function)


class Undecided:
    asked = withdrawn = False

    async def __call__(self, request):
        self.asked = True
        try:
            await anyio.sleep_forever()
        finally:
            self.withdrawn = True


async def stop_from_another_host(backend, data_dir):
    async with serve_tools(backend, ToolSet(), data_dir=data_dir, clock=backend.clock, approve=None) as served:
        await served.stop(TASK, "Enough")


@pytest.mark.parametrize(("approved", "outcome", "runs"), [(True, "succeeded", [5]), (False, "blocked", [])])
async def test_a_person_sees_the_arguments_and_decides(backend, guarded, paid, approved, outcome, runs):
    asked = []

    async def approve(request):
        asked.append((request.task_id, request.name, request.arguments, list(paid)))
        return approved

    async with following(backend, guarded, approve=approve):
        backend.call("pay", amount=5)
        assert ((await backend.answer()).outcome, paid) == (outcome, runs)
    assert asked == [(TASK, "pay", {"amount": 5}, [])]


async def test_with_nobody_to_ask_the_call_is_blocked(backend, guarded, paid):
    async with following(backend, guarded):
        backend.call("pay", amount=5)
        result = await backend.answer()
    assert (result.outcome, paid) == ("blocked", [])
    assert "nobody to ask" in result.output


@pytest.mark.parametrize("cause", ["Stop", "ended", "in time"])
async def test_a_waiting_approval_is_withdrawn(backend, guarded, paid, tmp_path, cause):
    person = Undecided()
    async with following(backend, guarded, data_dir=tmp_path, approve=person):
        backend.call("pay", amount=5)
        await eventually(lambda: person.asked)
        if cause == "Stop":
            await stop_from_another_host(backend, tmp_path)
        elif cause == "ended":
            backend.end()
        else:
            backend.clock.jump(seconds=29)
        result = await backend.answer()
    assert (result.outcome, person.withdrawn, paid) == ("blocked", True, [])
    assert cause in result.output


async def test_a_stop_that_comes_with_the_approval_wins(backend, guarded, paid, tmp_path):
    async def approve(request):
        with anyio.CancelScope(shield=True):
            await stop_from_another_host(backend, tmp_path)
        return True

    async with following(backend, guarded, data_dir=tmp_path, approve=approve):
        backend.call("pay", amount=5)
        assert ((await backend.answer()).outcome, paid) == ("blocked", [])


async def test_quitting_during_an_approval_records_that_nothing_ran(backend, guarded, paid, tmp_path):
    person = Undecided()
    async with following(backend, guarded, data_dir=tmp_path, approve=person):
        backend.call("pay", amount=5)
        await eventually(lambda: person.asked)
    async with following(backend, guarded, data_dir=tmp_path, after="1"):
        assert ((await backend.answer()).outcome, paid) == ("blocked", [])


async def test_the_person_sees_every_value_that_will_run(backend):
    asked = []

    @tool(confirm=True)
    def refund(customer: int, amount: int = 5000, on: date = date(2030, 1, 2)):
        """Refund."""

    async def approve(request):
        asked.append((request.arguments, request.defaults))
        return False

    async with following(backend, refund, approve=approve):
        backend.call("refund", customer="7")
        await backend.answer()
    assert asked == [({"customer": 7, "amount": 5000, "on": "2030-01-02"}, ("amount", "on"))]


@pytest.mark.parametrize(("due_in", "outcome"), [(340, "succeeded"), (60, "blocked"), (40, "blocked")])
async def test_waiting_leaves_the_tool_its_whole_time_or_it_does_not_start(backend, due_in, outcome):
    times = []

    @tool(confirm=True, timeout=40)
    def migrate():
        """Migrate."""
        times.append(current_tool_context().deadline_at - backend.clock.now())

    async def approve(request):
        backend.clock.jump(seconds=34)
        return True

    async with following(backend, migrate, approve=approve):
        backend.call("migrate", "call-1", due_in)
        assert (await backend.answer()).outcome == outcome
    assert times == ([timedelta(seconds=40)] if outcome == "succeeded" else [])


@pytest.mark.parametrize(("then", "timeout", "wait"), [("stop", 9, 200), ("approve", 9, 200), ("approve", 600, 500)])
async def test_on_the_harness_a_long_wait_does_not_time_out_and_a_stop_blocks_the_call(
    backend, pay, paid, then, timeout, wait
):
    clock, asked, approved = backend.clock, anyio.Event(), anyio.Event()
    model, tools = (
        ScriptedModel({"Pay": [call("pay", amount=5), "Paid."]}),
        [tool(confirm=True, timeout=timeout)(pay.function)],
    )

    async def approve(request):
        asked.set()
        await approved.wait()
        return True

    async with (
        scripted_harness(model, clock=clock) as harness,
        serve_tools(harness, ToolSet(tools), data_dir=None, clock=clock, approve=approve) as served,
        background_tasks() as group,
    ):
        bench = Bench(served, model, clock, group)
        task = await bench.start("Pay")
        await asked.wait()
        clock.jump(seconds=wait)
        if then == "stop":
            await bench.stop(task)
        approved.set()
        await task.ended()
    assert (task.calls[0].outcome, paid) == (("blocked", []) if then == "stop" else ("succeeded", [5]))
