"""A Tool Call that waits for the user's approval."""

import asyncio
from contextlib import asynccontextmanager
from datetime import timedelta

import pytest

from duale_tui.sdk.tools import ApprovalRequest


@asynccontextmanager
async def reviewing(user, arguments, **fields):
    task = await user.send("Refund order 7.")
    due = user.clock.now() + timedelta(minutes=5)
    request = ApprovalRequest(task.task_id, "c", "refund", arguments, due, **fields)
    decision = asyncio.ensure_future(user.workspace.approvals.ask(request))
    task.executor("main", "Main work")
    task.call("c", "refund", **arguments)
    await user.sees("Approval needed: refund")
    await user.press("ctrl+g", "a")
    await user.sees("Run refund?")
    yield request, decision
    decision.cancel()


async def test_approval_dialog(app, picture):
    arguments = {"order": 7, "reason": "It arrived broken.", "amount": 5000}
    async with app(size=(120, 36)) as user, reviewing(user, arguments, defaults=("amount",)):
        await picture(user)


async def test_a_long_value_hides_no_other_and_the_dialog_says_how_much_is_below(app, picture):
    arguments = {
        "letter": "Dear customer,\namount: 5\n" + "\n" * 40 + "Last line",
        "to": "a\u200b@b.example",
        "amount": 900,
    }
    async with app(size=(80, 24)) as user, reviewing(user, arguments, reason="It may change something."):
        await user.sees("amount: 900", "to: a\\u200b@b.example", "│ amount: 5", "more lines below")
        await picture(user)
        await user.press(*["pagedown"] * 5)
        await user.sees("Last line", without=["lines below"])


@pytest.mark.parametrize(("tabs", "stands"), [(2, False), (3, True), (4, True)])
async def test_an_approval_can_be_for_more_than_the_call(app, tabs, stands):
    async with app() as user, reviewing(user, {}) as (request, decision):
        await user.press(*["tab"] * tabs, "enter")
        assert await decision is True
        assert (await user.workspace.approvals.ask_nobody(request) is True) is stands
