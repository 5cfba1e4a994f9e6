from datetime import timedelta

import anyio

from duale_tui.sdk.errors import RefusedError
from duale_tui.testing import Gate
from duale_tui.workspace.drafts import Draft
from tests.clocks import START, eventually
from tests.workspace.service import problem


def sent(service):
    return [request.instruction for request in service.submitted]


async def test_tasks_past_max_running_are_sent_in_order_with_the_deadline_they_were_given(service, narrow):
    first = await service.started(narrow, "First")
    second = await service.started(narrow, "Second", "Queued")
    third = await service.started(narrow, "Third", "Queued")
    service.clock.jump(minutes=10)
    await service.finish(first)
    await service.reaches(second, "Running")
    assert (sent(service), service.status(third)) == (["First", "Second"], "Queued")
    assert service.submitted[1].deadline == START + timedelta(minutes=30)


async def test_stopping_a_queued_task_sends_nothing_and_leaves_it_not_sent(service, narrow):
    first = await service.started(narrow, "First")
    queued = await service.started(narrow, "Second", "Queued")
    await narrow.stop(queued)
    await service.reaches(queued, "Not sent")
    await service.finish(first)
    await service.started(narrow, "Third")
    assert (sent(service), service.stops, queued.refusal.error_code) == (["First", "Third"], [], "WITHDRAWN")


async def test_a_task_whose_deadline_passes_in_the_queue_gets_as_long_again_each_time_it_is_resent(service, narrow):
    await service.started(narrow, "First", deadline=timedelta(hours=9))
    queued = await service.started(narrow, "Second", "Queued", deadline=timedelta(minutes=10))
    for _ in range(2):
        service.clock.jump(hours=1)
        await service.reaches(queued, "Not sent")
        assert queued.refusal.error_code == "DEADLINE_PASSED"
        await narrow.try_again(queued)
        await service.reaches(queued, "Queued")
        stored = await narrow._journal.tasks.load(queued.task_id)
        assert stored.request.deadline == queued.request.deadline == service.clock.now() + timedelta(minutes=10)
    assert sent(service) == ["First"]


async def test_a_refused_task_gives_up_its_place(service, narrow):
    service.faults["submit"] = RefusedError(problem())
    await service.started(narrow, "First", "Not sent")
    await service.started(narrow, "Second")
    assert sent(service) == ["First", "Second"]


async def test_a_branch_is_sent_only_once_its_parent_is_accepted(service, workspace):
    service.gate = Gate()
    parent = await workspace.start(Draft("Parent"))
    branch = await workspace.start(Draft("Branch", parent.task_id))
    await eventually(lambda: service.gate.waiting and workspace.activity(branch))
    assert sent(service) == ["Parent"]
    service.gate.open()
    await service.reaches(branch, "Running")
    assert sent(service) == ["Parent", "Branch"]


async def test_the_branch_of_a_refused_parent_is_not_sent(service, workspace):
    service.gate, service.faults["submit"] = Gate(), RefusedError(problem())
    parent = await workspace.start(Draft("Parent"))
    branch = await workspace.start(Draft("Branch", parent.task_id))
    service.gate.open()
    await service.reaches(branch, "Not sent")
    assert (sent(service), branch.refusal.error_code) == (["Parent"], "PARENT_NOT_ACCEPTED")


async def test_a_branch_leaves_its_place_to_a_parent_that_is_queued_behind_it(service, narrow):
    first = await service.started(narrow, "First")
    parent = await service.started(narrow, "Parent", "Queued")
    branch = await service.started(narrow, "Branch", "Queued", parent_task_id=parent.task_id)
    await narrow.stop(parent)
    await narrow.wait(parent)
    await narrow.try_again(parent)
    await service.reaches(parent, "Queued")
    await service.finish(first)
    await service.reaches(parent, "Running")
    await service.finish(parent)
    await service.reaches(branch, "Running")
    assert sent(service) == ["First", "Parent", "Branch"]


async def test_quitting_withdraws_the_queue_and_leaves_live_tasks_running(service, narrow):
    running = await service.started(narrow, "First")
    queued = await service.started(narrow, "Second", "Queued")
    assert narrow.lifetime.ending_with_this_process() == [queued]
    await narrow.lifetime.wind_down()
    await service.reaches(queued, "Not sent")
    assert (service.status(running), service.stops) == ("Running", [])


async def test_a_task_left_in_a_dead_process_queue_is_not_sent_and_not_looked_up(service):
    async with service.workspace(max_running=1) as dead:
        await service.started(dead, "First")
        queued = await service.started(dead, "Second", "Queued")
    async with service.workspace() as one, service.workspace() as other, anyio.create_task_group() as group:
        group.start_soon(one.archive.settle)
        group.start_soon(other.archive.settle)
    async with service.workspace() as workspace:
        stored = await workspace._journal.tasks.load(queued.task_id)
    assert [envelope.event.type for envelope in stored.envelopes] == ["task.queued", "task.not_sent"]
    assert (stored.state.refusal.error_code, sent(service)) == ("PROCESS_ENDED", ["First"])
    assert queued.task_id not in dict(service.followed)


async def test_a_cell_is_no_row_of_the_list_and_its_deadline_starts_when_it_leaves_the_queue(service, narrow):
    first = await service.started(narrow, "First", deadline=timedelta(hours=9))
    options = {"deadline_after_queue": True, "attachments_only": True, "group": 1}
    cell = await service.started(narrow, "Cell", "Queued", deadline=timedelta(minutes=10), **options)
    service.clock.jump(hours=1)
    await service.finish(first)
    await service.finish(cell)
    request = service.submitted[1]
    assert (request.deadline, request.attachments_only) == (START + timedelta(minutes=70), True)
    assert (await narrow.archive.stored(cell.task_id)).request == request
    assert ([entry.task_id for entry in await narrow.archive.newest()], [*narrow.tasks.entries]) == (
        [first.task_id],
    ) * 2
    assert narrow.tasks.unread == 1
