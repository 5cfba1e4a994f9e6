"""A picture of a Tool Call that waits for the user's approval."""

import asyncio
from datetime import timedelta

from duale_tui.sdk.tools import ApprovalRequest


async def test_approval_dialog(app, picture):
    async with app(size=(120, 36)) as user:
        task = await user.send("Refund order 7.")
        arguments = {"order": 7, "amount": 40, "reason": "It arrived broken."}
        request = ApprovalRequest(task.task_id, "c", "refund", arguments, user.clock.now() + timedelta(minutes=5))
        decision = asyncio.ensure_future(user.workspace.approvals.ask(request))
        task.executor("main", "Main work")
        task.call("c", "refund", **arguments)
        await user.sees("Approval needed: refund")
        await user.press("ctrl+g", "a")
        await user.sees("Run refund?")
        await picture(user)
        decision.cancel()
