import gc
import sqlite3
from contextlib import closing, contextmanager
from datetime import timedelta

import anyio
import pytest

from duale_tui.sdk.errors import RefusedError, StorageError, UnconfirmedError, UsageError
from duale_tui.testing import Gate
from duale_tui.workspace.drafts import Draft
from tests.clocks import eventually
from tests.journal.records import LIVE, MOCK, query, stored_types
from tests.workspace.service import problem


@pytest.fixture
def locked(tmp_path, monkeypatch):
    monkeypatch.setattr("duale_tui.storage.database.LOCK_WAIT_SECONDS", 0.05)

    @contextmanager
    def lock():
        with closing(sqlite3.connect(tmp_path / "journal.db")) as intruder:
            intruder.execute("BEGIN EXCLUSIVE")
            yield

    return lock


async def test_a_request_is_on_the_disk_before_it_is_sent_and_an_outcome_before_it_is_shown(service, monkeypatch):
    monkeypatch.setattr("duale_tui.storage.writer.BATCH_SECONDS", 3600)
    service.gate, on_disk = Gate(), {}
    async with service.workspace() as workspace:
        workspace.tasks.subscribe(
            on_event=lambda each: on_disk.update({each.event.type: stored_types(service.data_dir, each.task_id)})
        )
        state = await workspace.start(Draft("Order the parts"))
        await eventually(lambda: service.gate.waiting)
        assert "Order the parts" in query(service.data_dir, "SELECT request FROM requests")[0][0]
        assert stored_types(service.data_dir, state.task_id) == ["task.sending"]
        service.gate.open()
        await service.finish(state)
    assert on_disk["task.completed"][-1] == "task.completed"


async def test_with_a_locked_journal_nothing_is_sent_but_a_running_task_is_watched_and_stopped(service, locked):
    async with service.workspace() as workspace:
        state = await service.started(workspace)
        await workspace._journal.events.flush()
        with locked():
            with pytest.raises(StorageError, match="locked"):
                await workspace.start(Draft("Another"))
            await workspace.stop(state)
            await service.finish(state, "Finished anyway")
            assert "Finished anyway" in await workspace.archive.export(state.task_id, "md")
            assert (len(service.submitted), len(service.stops)) == (1, 1)
        await eventually(lambda: "task.completed" in stored_types(service.data_dir, state.task_id))


async def test_a_refusal_is_not_sent_and_can_be_sent_again_under_the_same_id(service, workspace):
    service.faults["submit"] = RefusedError(problem())
    state = await service.started(workspace, status="Not sent")
    async with anyio.create_task_group() as impatient:
        for _ in range(3):
            impatient.start_soon(workspace.try_again, state)
    await service.reaches(state, "Running")
    assert [request.task_id for request in service.submitted] == [state.task_id] * 2
    assert workspace.tasks.entries[state.task_id].ending is None


async def test_a_lost_reply_is_never_called_not_sent_even_if_the_next_try_is_refused(service, workspace):
    service.faults["reply"] = UnconfirmedError(problem())
    state = await service.started(workspace, status="Outcome not seen")
    service.faults["submit"] = RefusedError(problem(401, "AUTHENTICATION_FAILED"))
    await workspace.try_again(state)
    await workspace.wait(state)
    assert (service.status(state), "may be running" in state.connection.detail) == ("Outcome not seen", True)
    await workspace.try_again(state)
    await service.reaches(state, "Running")
    assert service.submitted == [service.tasks[state.task_id]] * 3


async def test_files_are_uploaded_once_and_a_lost_upload_leaves_the_task_not_sent(service, workspace, tmp_path):
    (file := tmp_path / "plan.txt").write_text("Plan")
    service.faults = {"upload": UnconfirmedError(problem()), "reply": UnconfirmedError(problem())}
    state = await service.started(workspace, status="Not sent", files=(file,))
    for status in ("Outcome not seen", "Running"):
        await workspace.try_again(state)
        await service.reaches(state, status)
    assert service.uploads == ["plan.txt"]
    assert [request.attachments[0].key for request in service.submitted] == ["plan.txt"] * 2


async def test_repeating_a_task_id_starts_no_second_task(service, workspace):
    state = await service.started(workspace, "Order it", task_id="order-number-7")
    assert await workspace.start(Draft("Order it", task_id="order-number-7")) is state
    with pytest.raises(UsageError, match="already exists with another request"):
        await workspace.start(Draft("Order more", task_id="order-number-7"))
    await service.finish(state)
    assert len(service.submitted) == 1


async def test_a_task_cannot_continue_itself(workspace):
    with pytest.raises(UsageError, match="cannot continue itself"):
        await workspace.start(Draft("Go on", "order-number-7", task_id="order-number-7"))


async def test_a_stop_that_overtakes_its_task_is_sent_again_once_the_task_is_accepted(service, workspace):
    service.gate = Gate()
    state = await workspace.start(Draft("Work"))
    await eventually(lambda: service.gate.waiting)
    await workspace.stop(state, "Wrong one")
    service.gate.open()
    await eventually(lambda: len(service.stops) == 2)
    assert service.stops == [(state.task_id, "Wrong one", "unknown"), (state.task_id, "Wrong one", "known")]
    assert service.status(state) == "Stop requested"


@pytest.mark.parametrize("error", [RefusedError(problem(403)), UnconfirmedError(problem()), UsageError("No token.")])
async def test_an_undelivered_stop_is_not_shown_as_requested(service, workspace, error):
    state = await service.started(workspace)
    service.faults["stop"] = error
    await workspace.stop(state)
    assert (service.status(state), state.stop_problem is None) == ("Running", False)
    await workspace.stop(state)
    assert (service.status(state), state.stop_problem) == ("Stop requested", None)


async def test_a_task_is_followed_stopped_and_continued_only_at_its_origin(service):
    async with service.workspace(home=LIVE) as workspace:
        parent = await service.started(workspace)
    service.opened.clear()
    async with service.workspace(home=MOCK) as workspace:
        await service.started(workspace, parent_task_id=parent.task_id)
        await workspace.stop(await workspace.tasks.load(parent.task_id))
        with pytest.raises(UsageError, match="can only be continued there"):
            await workspace.start(Draft("Branch", parent.task_id, origin=MOCK))
    assert set(service.opened) == {LIVE}


async def test_a_short_deadline_on_duale_ai_gets_a_warning(service, workspace):
    short = await service.started(workspace, deadline=timedelta(minutes=5))
    assert "five minutes or less" in short.notices[0]
    assert (await service.started(workspace)).notices == []


async def test_an_internal_error_troubles_only_its_own_task(service, workspace):
    sound = await service.started(workspace)
    await eventually(lambda: service.followed)
    service.faults["follow"] = ZeroDivisionError("a secret")
    troubled = await service.started(workspace, status="Outcome not seen")
    assert "ZeroDivisionError" in troubled.connection.detail
    assert "secret" not in troubled.connection.detail
    await service.finish(sound)
    await workspace.try_again(troubled)
    await service.finish(troubled)
    assert len(service.submitted) == 2


async def test_an_ended_task_is_released_from_memory_and_read_again_on_demand(service, workspace):
    state = await service.started(workspace)
    await service.finish(state, "The answer")
    await workspace.wait(state)
    task_id, state = state.task_id, None
    await eventually(lambda: gc.collect() is not None and workspace.tasks.state(task_id) is None)
    assert (await workspace.tasks.load(task_id)).answer == "The answer"
