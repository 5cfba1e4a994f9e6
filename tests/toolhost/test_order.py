"""Duale AI sends all the calls of a turn at once, so there the Tool host keeps them in order."""

import anyio
import pytest

from duale_tui.sdk.cells import CellRules
from duale_tui.sdk.errors import ToolError
from duale_tui.sdk.trace import Trace
from duale_tui.toolhost.tools import tool
from tests.toolhost.stage import following, request


async def test_a_change_waits_for_the_one_before_it_and_a_read_only_call_does_not(backend, pay, paid):
    may_finish = anyio.Event()

    @tool
    async def archive():
        """Archive."""
        await may_finish.wait()
        paid.append("archived")

    @tool(read_only=True)
    async def look():
        """Look."""
        return "Seen"

    async with following(backend, archive, pay, look) as follower:
        backend.call("archive")
        backend.call("pay", "call-2", amount=1)
        backend.call("look", "call-3")
        assert (await backend.answer()).output == "Seen"
        may_finish.set()
        await backend.answer(3)
    assert paid == ["archived", 1]
    trace = Trace()
    for event in follower.seen:
        trace.apply(event)
    assert [call.may_have_had_effect for call in trace.spans] == [True, True, False]


@pytest.mark.parametrize("confirm", [False, True])
async def test_a_change_is_blocked_after_one_that_did_not_succeed_until_the_model_has_heard(
    backend, pay, paid, confirm
):
    @tool(confirm=confirm)
    async def archive():
        """Archive."""
        raise ToolError("The archive is full")

    async with following(backend, archive, pay):
        backend.call("archive")
        backend.call("pay", "call-2", amount=1)
        second = await backend.answer(2)
        backend.call("pay", "call-3", amount=2)
        await backend.answer(3)
    assert (second.outcome, paid) == ("blocked", [2])
    assert "archive, which came before it" in second.output


@pytest.mark.parametrize(("with_tools", "runs"), [(False, []), (True, [1])])
async def test_a_cell_runs_a_tool_only_if_its_table_was_given_tools(backend, pay, paid, tmp_path, with_tools, runs):
    async with following(backend, data_dir=tmp_path) as table:
        await table.served.submit(request().model_copy(update={"cell": CellRules(with_tools=with_tools)}))
    async with following(backend, pay, data_dir=tmp_path):
        backend.call("pay", amount=1)
        await backend.answer()
    assert paid == runs
