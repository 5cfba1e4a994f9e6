"""Two workspaces on one data folder, each with its own journal connection and owner lock."""

import pytest

from duale_tui.sdk.errors import RefusedError, UnconfirmedError
from duale_tui.testing import Gate
from duale_tui.workspace.drafts import Draft
from tests.clocks import eventually
from tests.workspace.service import problem


@pytest.fixture
def no_polling(monkeypatch):
    """Each then knows of the other only what it reads on purpose."""
    monkeypatch.setattr("duale_tui.workspace.workspace.POLL_SECONDS", 3600)


async def as_seen_by(other, workspace, state):
    await workspace._journal.events.flush()
    return await other.tasks.load(state.task_id)


async def test_a_reopened_workspace_follows_a_task_from_another_queue_to_its_outcome(service, narrow, workspace):
    await workspace.reopen()
    first = await service.started(narrow, "First")
    queued = await service.started(narrow, "Second", "Queued")
    seen = await eventually(lambda: workspace.tasks.state(queued.task_id))
    await service.reaches(seen, "Queued")
    await service.finish(first)
    await service.reaches(seen, "Running")
    await narrow.stop(queued)
    await service.reaches(seen, "Stop requested")
    await service.finish(seen)
    assert (len(service.submitted), workspace.tasks.unread) == (2, 2)


async def test_a_stop_from_elsewhere_withdraws_a_queued_task_even_as_its_turn_comes(service, no_polling):
    async with service.workspace(max_running=1) as sender, service.workspace() as other:
        first = await service.started(sender, "First")
        queued = await service.started(sender, "Second", "Queued")
        await other.stop(await as_seen_by(other, sender, queued))
        await service.finish(first)
        await service.reaches(queued, "Not sent")
    assert (len(service.submitted), service.stops) == (1, [])


async def test_a_stop_reaches_a_task_that_left_the_other_queue_a_moment_ago(service, no_polling):
    async with service.workspace() as other:
        async with service.workspace(max_running=1) as sender:
            first = await service.started(sender, "First")
            queued = await service.started(sender, "Second", "Queued")
            stale = await as_seen_by(other, sender, queued)
            await service.finish(first)
            await service.reaches(queued, "Running")
        await other.stop(stale, "Enough")
    assert service.stops == [(queued.task_id, "Enough", "known")]


async def test_a_stop_from_elsewhere_that_overtakes_its_task_is_repeated_by_the_sender(service, no_polling):
    service.gate = Gate()
    async with service.workspace() as sender, service.workspace() as other:
        state = await sender.start(Draft("Work"))
        await eventually(lambda: service.gate.waiting)
        await other.stop(await as_seen_by(other, sender, state), "Enough")
        service.gate.open()
        await eventually(lambda: len(service.stops) == 2)
    assert [stop[2] for stop in service.stops] == ["unknown", "known"]


async def test_a_watcher_does_not_wait_for_a_sender_that_has_given_up(service, narrow, workspace):
    service.faults["reply"] = UnconfirmedError(problem())
    seen = await as_seen_by(workspace, narrow, await service.started(narrow, status="Outcome not seen"))
    workspace.follow(seen)
    await service.finish(seen, "Found")
    assert seen.answer == "Found"


async def test_repeating_the_id_of_a_task_that_another_process_holds_only_follows_it(service, narrow, workspace):
    first = await service.started(narrow, "First")
    await service.started(narrow, "Second", "Queued", task_id="order-number-7")
    seen = await service.started(workspace, "Second", "Queued", task_id="order-number-7")
    await service.finish(first)
    await service.reaches(seen, "Running")
    assert len(service.submitted) == 2


async def test_a_task_that_another_process_queued_again_is_not_taken_for_a_dead_ones(service, narrow, workspace):
    await workspace.reopen()
    async with service.workspace() as dead:
        service.faults["submit"] = RefusedError(problem())
        refused = await service.started(dead, "Second", "Not sent")
    await eventually(lambda: refused.task_id in workspace.tasks.entries)
    first = await service.started(narrow, "First")
    await narrow.try_again(await narrow.tasks.load(refused.task_id))
    seen = await eventually(lambda: workspace.tasks.unended.get(refused.task_id))
    await service.reaches(seen, "Queued")
    await service.finish(first)
    await service.finish(seen)
    stored = await workspace._journal.tasks.load(seen.task_id)
    assert [each.event.type for each in stored.envelopes].count("task.not_sent") == 1


async def test_a_branch_waits_for_a_parent_that_is_queued_in_another_process(service, narrow, workspace):
    first = await service.started(narrow, "First")
    parent = await service.started(narrow, "Parent", "Queued")
    await narrow._journal.events.flush()
    branch = await service.started(workspace, "Branch", "Queued", parent_task_id=parent.task_id)
    await service.finish(first)
    await service.reaches(branch, "Running")
    assert [request.instruction for request in service.submitted] == ["First", "Parent", "Branch"]


async def test_a_chain_that_another_process_forgets_leaves_the_list(service, narrow, workspace):
    state = await service.started(workspace)
    await service.finish(state)
    await narrow.archive.forget(state.task_id)
    await eventually(lambda: not workspace.tasks.entries)
    assert workspace.tasks.unread == 0
