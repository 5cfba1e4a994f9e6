"""Approvals that stand for more than one call, and who is asked, across the processes of one data folder."""

import asyncio

import pytest

from duale_tui.sdk.tools import NO_APPROVE_FUNCTION, NOBODY_TO_ASK, ApprovalRequest, ListedTool, ToolState
from tests.clocks import START, eventually


@pytest.fixture
async def call(service, narrow):
    task = await service.started(narrow)
    return ApprovalRequest(task.task_id, "call-1", "order", {"count": 1}, START, "file:///a.py", ("count",), "Why")


async def approve(asker, answerer, call, scope):
    asking = asyncio.ensure_future(asker.approvals.ask(call))
    assert await eventually(lambda: answerer.approvals.for_task(call.task_id)) == call
    assert await answerer.approvals.decide(call, True, scope)
    assert await asking is True


@pytest.mark.parametrize(("scope", "covered"), [("call", []), ("task", ["again"]), ("always", ["again", "other Task"])])
async def test_an_approval_covers_what_it_was_given_for_in_every_process(
    service, narrow, workspace, call, scope, covered
):
    await approve(narrow, workspace, call, scope)
    later = {
        "again": call._replace(tool_call_id="call-2", arguments={"count": 9}),
        "other Task": call._replace(task_id="another-task"),
        "other Tool": call._replace(name="cancel"),
        "other file": call._replace(provider="file:///b.py"),
    }
    async with service.workspace() as newcomer:
        assert [name for name, each in later.items() if await newcomer.approvals.ask_nobody(each) is True] == covered


async def test_approving_for_the_task_answers_its_other_waiting_calls_and_shows_no_later_one(narrow, workspace, call):
    sibling = asyncio.ensure_future(narrow.approvals.ask(call._replace(tool_call_id="call-2")))
    first = asyncio.ensure_future(narrow.approvals.ask(call))
    await eventually(lambda: len(workspace.approvals.pending) == 2)
    await workspace.approvals.decide(call, True, "task")
    assert [await first, await sibling] == [True, True]
    shown = []
    narrow.approvals.on_change.append(lambda: shown.extend(narrow.approvals.pending))
    assert (await narrow.approvals.ask(call._replace(tool_call_id="call-3")), shown) == (True, [])


async def test_always_is_listed_and_can_be_taken_back(narrow, workspace, call):
    await approve(narrow, workspace, call, "always")
    listed = ListedTool("SDK", call.name, ToolState.NEEDS_APPROVAL, provider=call.provider)
    assert (await workspace.approvals.with_standing([listed]))[0].state is ToolState.ALWAYS_APPROVED
    await workspace.approvals.revoke(listed)
    assert await narrow.approvals.ask_nobody(call) == NOBODY_TO_ASK


async def test_a_program_waits_for_an_app_only_if_one_is_open(service, narrow, call):
    async with service.workspace() as app:
        assert await narrow.approvals.ask_an_open_app(call) == NO_APPROVE_FUNCTION
        await app.approvals.attend()
        asking = asyncio.ensure_future(narrow.approvals.ask_an_open_app(call))
        await app.approvals.decide(await eventually(lambda: app.approvals.for_task(call.task_id)), True)
        assert await asking is True
    assert await narrow.approvals.ask_an_open_app(call) == NO_APPROVE_FUNCTION
    async with service.workspace() as left_behind:
        await left_behind.approvals.attend()
        await left_behind.lifetime.enter_background()
        assert await narrow.approvals.ask_an_open_app(call) == NO_APPROVE_FUNCTION
