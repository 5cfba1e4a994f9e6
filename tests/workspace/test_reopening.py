from contextlib import asynccontextmanager

import pytest

from duale_tui.cli.session import open_session
from duale_tui.config.loading import load_settings
from duale_tui.sdk.errors import UnconfirmedError
from duale_tui.sdk.state import TaskState
from duale_tui.workspace import archive
from duale_tui.workspace.drafts import Draft
from tests.clocks import eventually
from tests.journal.records import LIVE, MOCK, completed, query, record, stored_types
from tests.scripted import deltas
from tests.workspace.service import problem


@asynccontextmanager
async def reopened_after(service, fault, home=LIVE):
    async with service.workspace(home=home) as workspace:
        service.faults[fault] = UnconfirmedError(problem())
        await service.started(workspace, status="Outcome not seen")
    async with service.workspace() as workspace:
        (state,) = await workspace.reopen()
        yield workspace, state


async def pass_time(service, **duration):
    await eventually(lambda: any(alarm > service.clock.now() for alarm in service.clock.alarms))
    service.clock.jump(**duration)


async def test_a_live_task_is_re_attached_from_its_cursor(service):
    async with service.workspace() as workspace:
        state = await service.started(workspace)
        service.emit(state, *deltas("One ", "two "))
        await eventually(lambda: state.preview.count == 2)
    service.emit(state, *deltas("three", start=2))
    async with service.workspace() as workspace:
        (state,) = await workspace.reopen()
        assert service.status(state) == "Reconnecting"
        await eventually(lambda: state.preview.text == "One two three")
        assert service.status(state) == "Running"
    assert (service.followed[-1], len(service.submitted)) == ((state.task_id, "2"), 1)


@pytest.mark.parametrize("winds_down", [True, False])
async def test_a_mock_task_is_found_stopped_after_its_process_has_quit(tmp_path, winds_down):
    settings = load_settings({"backend": "mock", "data_dir": str(tmp_path), "pace": 100})
    async with open_session(settings) as workspace:
        state = await workspace.start(Draft("Summarize the supplier contract"))
        await eventually(lambda: state.trace.roots)
        assert workspace.lifetime.ending_with_this_process() == [state]
        if winds_down:
            await workspace.lifetime.wind_down()
    async with open_session(settings) as workspace:
        await workspace.archive.settle()
        assert [entry.ending for entry in await workspace._journal.tasks.newest()] == ["stopped"]


async def test_a_stop_that_a_dead_process_recorded_is_delivered_again(service):
    async with service.workspace() as workspace:
        await workspace.stop(await service.started(workspace), "Enough")
    service.stops.clear()
    async with service.workspace() as workspace:
        (state,) = await workspace.reopen()
        assert await eventually(lambda: service.stops) == [(state.task_id, "Enough", "known")]


async def test_a_submission_that_arrived_unseen_is_found_and_not_sent_again(service):
    async with reopened_after(service, "reply") as (_, state):
        await service.finish(state)
    assert len(service.submitted) == 1


@pytest.mark.parametrize("silent", [False, True])
async def test_a_submission_that_is_not_found_is_sent_again_only_on_the_users_word(service, silent):
    service.silent_on_unknown = silent
    async with reopened_after(service, "submit") as (workspace, state):
        if silent:
            await eventually(lambda: service.clock.alarms)
            assert "being looked up" in state.connection.detail
            service.clock.jump(seconds=21)
        await service.reaches(state, "Outcome not seen")
        assert ("found nothing" in state.connection.detail, len(service.submitted)) == (True, 1)
        await workspace.try_again(state)
        await service.reaches(state, "Running")
    assert service.submitted[0] == service.submitted[1]


async def test_a_look_up_that_did_not_get_through_does_not_claim_to_have_found_nothing(service):
    service.offline = True
    async with reopened_after(service, "reply") as (_, state):
        await pass_time(service, seconds=21)
        await service.reaches(state, "Outcome not seen")
    assert state.connection.detail == "There is no route to it."


async def test_a_mock_task_that_the_harness_never_got_is_not_sent(service):
    async with reopened_after(service, "submit", MOCK) as (_, state):
        await service.reaches(state, "Not sent")
    assert state.refusal.error_code == "PROCESS_ENDED"


async def test_a_mock_task_that_the_harness_has_is_not_called_not_sent_for_being_quiet(service):
    async with reopened_after(service, "reply", MOCK) as (_, state):
        await pass_time(service, seconds=21)
        await eventually(lambda: len(service.followed) == 2)
        await service.finish(state)
    assert state.refusal is None


async def test_following_ends_with_the_answer_window_and_can_be_tried_again(service, workspace):
    state = await service.started(workspace)
    await pass_time(service, minutes=36)
    await service.reaches(state, "Outcome not seen")
    service.emit(state, completed("Late"))
    await workspace.try_again(state)
    await workspace.wait(state)
    assert (state.answer, len(service.submitted)) == ("Late", 1)


@pytest.mark.parametrize("exists", [True, False])
async def test_another_programs_task_is_recorded_once_it_is_heard_and_silence_is_bounded(service, workspace, exists):
    service.silent_on_unknown = True
    state = TaskState("someone-elses", LIVE, service.clock.now())
    workspace.tasks.track(state, None)
    workspace.follow(state)
    await pass_time(service, seconds=21)
    assert "Nothing was heard" in (await eventually(lambda: state.notices))[0]
    if exists:
        await service.finish(state)
    else:
        await pass_time(service, minutes=2)
        await service.reaches(state, "Outcome not seen")
    assert stored_types(service.data_dir, state.task_id) == (["task.accepted", "task.completed"] if exists else [])


async def test_only_the_newest_chains_and_unended_tasks_are_listed_until_more_is_asked_for(workspace, monkeypatch):
    monkeypatch.setattr(archive, "PAGE_SIZE", 2)
    journal = workspace._journal
    await record(journal, "Unended", origin=LIVE)
    root = await record(journal, "Root", completed())
    for name in ("Old", "New"):
        await record(journal, name, completed())
    await record(journal, "Branch", completed(), parent_task_id=root.task_id)
    await workspace.reopen()
    assert {entry.instruction for entry in workspace.tasks.entries.values()} == {"Unended", "Root", "New", "Branch"}
    while workspace.archive.has_older:
        await workspace.archive.list_older()
    assert len(workspace.tasks.entries) == 5


async def test_one_damaged_task_does_not_keep_the_others_from_being_re_attached(service, workspace):
    await record(workspace._journal, "Damaged", origin=LIVE)
    query(service.data_dir, "UPDATE requests SET request = '{'")
    sound = await record(workspace._journal, "Sound", origin=LIVE)
    assert [state.task_id for state in await workspace.reopen()] == [sound.task_id]
