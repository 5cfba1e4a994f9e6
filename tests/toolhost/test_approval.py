import anyio
import pytest

from duale_tui.toolhost.host import open_tool_host
from duale_tui.toolhost.tools import tool
from duale_tui.toolhost.toolset import ToolSet
from tests.clocks import eventually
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
    async with open_tool_host(ToolSet(), data_dir=data_dir, clock=backend.clock, approve=None) as host:
        await host.serve(backend).stop(TASK, "Enough")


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
            backend.clock.advance(seconds=29)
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
