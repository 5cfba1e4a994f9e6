"""A process that has left its terminal, as another workspace on its data folder sees it."""

import os

import anyio
import pytest

from duale_tui.sdk.concurrency import background_tasks
from duale_tui.sdk.tools import ApprovalRequest
from tests.clocks import START, eventually
from tests.journal.records import MOCK


@pytest.mark.parametrize("serves_tools", [False, True])
async def test_the_process_is_needed_by_its_harness_tasks_its_queue_and_its_tools(service, serves_tools):
    async with service.workspace(max_running=2, tool_names=lambda: ["order"] * serves_tools) as workspace:
        live, mock = await service.started(workspace), await service.started(workspace, origin=MOCK)
        queued = await service.started(workspace, status="Queued")
        assert workspace.lifetime.needs_this_process() == [live] * serves_tools + [mock, queued]


async def test_a_background_process_is_listed_until_its_last_task_has_ended(service, workspace):
    async def stay():
        async with service.workspace(max_running=1) as left:
            states.extend([await service.started(left), await service.started(left, status="Queued")])
            await left.lifetime.stay_until_done()

    states = []
    async with anyio.create_task_group() as group:
        group.start_soon(stay)
        (process,) = await eventually(lambda: workspace.lifetime.background_processes)
        assert (process.pid, process.tasks) == (os.getpid(), 2)
        async with service.workspace() as newcomer:
            assert newcomer.lifetime.background_processes == [process]
        for state in states:
            await service.finish(state)
    await eventually(lambda: not workspace.lifetime.background_processes)
    assert [entry.ending for entry in await workspace.archive.newest()] == ["completed"] * 2


@pytest.fixture
async def call(service, narrow):
    return ApprovalRequest((await service.started(narrow)).task_id, "call-1", "order", {"part": "bolt"}, START)


@pytest.mark.parametrize("approved", [True, False])
async def test_any_open_app_can_answer_a_call_and_the_first_answer_counts(narrow, workspace, call, approved):
    async def ask():
        answers.append(await narrow.approvals.ask(call))

    answers = []
    async with anyio.create_task_group() as group:
        group.start_soon(ask)
        assert await eventually(lambda: workspace.approvals.for_task(call.task_id)) == call
        assert await workspace.approvals.decide(call, approved)
        assert not await narrow.approvals.decide(call, not approved)
    assert (answers, workspace.approvals.pending, narrow.approvals.pending) == ([approved], [], [])


async def test_a_call_that_is_no_longer_waiting_cannot_be_approved_elsewhere(narrow, workspace, call):
    async with background_tasks() as group:
        group.start_soon(narrow.approvals.ask, call)
        await eventually(lambda: workspace.approvals.pending)
    assert not await workspace.approvals.decide(call, True)
    await eventually(lambda: not workspace.approvals.pending)


async def test_a_dead_process_leaves_no_call_to_approve(service, workspace, call):
    async with service.workspace() as dead:
        await dead._journal.approvals.post(call)
        await eventually(lambda: workspace.approvals.pending)
    assert not await workspace.approvals.decide(call, True)
    await eventually(lambda: not workspace.approvals.pending)
