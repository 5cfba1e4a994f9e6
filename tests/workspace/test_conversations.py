"""Replies, asking again, and what the user sets on a row of the list."""

from dataclasses import replace
from datetime import timedelta

import pytest

from duale_tui.sdk import events
from duale_tui.sdk.errors import UsageError
from duale_tui.sdk.origin import Origin
from duale_tui.workspace.drafts import Draft
from duale_tui.workspace.lifetime import APP_CLOSED, ended_with_process, unknown_calls
from duale_tui.workspace.workspace import SHORTENED_REPLY_NOTICE
from tests.clocks import START, eventually
from tests.journal.records import LIVE, MOCK
from tests.workspace.service import problem

LOCAL = Origin(backend="local", identity="default", endpoint="http://127.0.0.1:1/v1", model="small", profile="small")


async def answered(service, workspace, instruction, answer="Done.", **fields):
    state = await service.started(workspace, instruction, **fields)
    await service.finish(state, answer)
    return state


async def test_a_reply_carries_the_answer_and_is_listed_and_found_by_the_users_own_words(service, workspace):
    parent = await answered(service, workspace, "Summarize", "Ninety days.")
    reply = await service.started(workspace, "Make that shorter", parent_task_id=parent.task_id, reply=True)
    assert (service.submitted[-1].instruction, service.submitted[-1].replies_to) == (
        "Make that shorter",
        "Ninety days.",
    )
    entry = workspace.tasks.entries[reply.task_id]
    assert (entry.title, entry.is_reply, reply.notices) == ("Make that shorter", True, [])
    assert [match.entry.task_id for match in await workspace.archive.search("ninety", 200)] == [parent.task_id]
    again = await workspace.draft_like(reply)
    assert (again.instruction, again.reply, again.parent_task_id) == ("Make that shorter", True, parent.task_id)


async def test_an_answer_too_long_to_carry_is_shortened_with_a_notice(service, workspace):
    parent = await answered(service, workspace, "Summarize", "word " * 30_000)
    reply = await service.started(workspace, "Shorter", parent_task_id=parent.task_id, reply=True)
    assert reply.notices == [SHORTENED_REPLY_NOTICE]
    for words, fault in ((" ", "is blank"), ("x" * 99_990, "no room for the answer")):
        with pytest.raises(UsageError, match=fault):
            await workspace.start(Draft(words, parent.task_id, reply=True))


async def test_only_a_completed_task_can_be_replied_to(service, workspace):
    running = await service.started(workspace)
    for parent_id in (running.task_id, "someone-elses", None):
        with pytest.raises(UsageError, match="Branch from it instead"):
            await workspace.start(Draft("Shorter", parent_id, reply=True))
    assert len(await workspace.archive.newest()) == 1


async def test_a_conversation_runs_back_through_replies_and_stops_at_a_branch(service, workspace):
    root = await answered(service, workspace, "Root")
    last = branch = await answered(service, workspace, "Branch", parent_task_id=root.task_id)
    for words in ("First reply", "Second reply"):
        last = await answered(service, workspace, words, parent_task_id=last.task_id, reply=True)
    await answered(service, workspace, "Another reply", parent_task_id=branch.task_id, reply=True)
    titles = [entry.title for entry in await workspace._journal.tasks.conversation(last.task_id)]
    assert titles == ["Branch", "First reply", "Second reply"]


async def test_a_harness_task_is_continued_and_asked_again_on_another_model_but_not_on_duale_ai(service, workspace):
    parent = await answered(service, workspace, "Root", origin=MOCK)
    branch = await answered(service, workspace, "Branch", parent_task_id=parent.task_id, priority="fast")
    other = await workspace.start(await workspace.draft_like(branch, LOCAL))
    await service.reaches(other, "Running")
    assert (other.origin, other.request.parent_task_id, other.request.priority) == (LOCAL, parent.task_id, None)
    assert (await workspace.draft_like(branch)).priority == "fast"
    with pytest.raises(UsageError, match="can only be continued there"):
        await workspace.start(await workspace.draft_like(branch, LIVE))


async def test_new_tasks_go_to_the_new_home_and_branches_stay_with_their_parent(service, workspace):
    parent = await service.started(workspace)
    workspace.home = LOCAL
    assert (await service.started(workspace)).origin == LOCAL
    assert (await service.started(workspace, parent_task_id=parent.task_id)).origin == LIVE


@pytest.mark.parametrize(
    "change", [{"response_format": "csv"}, {"priority": "fast"}, {"origin": MOCK}, {"attachments_only": True}], ids=str
)
async def test_an_id_is_refused_for_a_request_that_differs_in_more_than_its_deadline(service, workspace, change):
    draft = Draft("Order it", task_id="order-number-7")
    state = await workspace.start(draft)
    assert await workspace.start(replace(draft, deadline=timedelta(hours=1), origin=LIVE)) is state
    with pytest.raises(UsageError, match="already exists with another request"):
        await workspace.start(replace(draft, **change))


async def test_a_task_that_ended_with_its_process_is_resumed_as_a_branch(service, workspace, tmp_path):
    (file := tmp_path / "plan.txt").write_text("Plan")
    cut_off, closed, stopped = [await service.started(workspace, "Order it", files=(file,)) for _ in range(3)]
    service.emit(
        cut_off,
        events.ToolCallStarted(timestamp=START, span_id="a", parent_span_id="main", name="order", input={}),
        events.ToolCallEnded(timestamp=START, span_id="a", outcome="unknown"),
        events.ToolCallStarted(timestamp=START, span_id="b", parent_span_id="main", name="stock", input={}),
        events.ToolCallEnded(timestamp=START, span_id="b", outcome="succeeded"),
        events.TaskFailed(timestamp=START, data=problem(500, "TASK_PROCESS_ENDED")),
    )
    service.emit(closed, events.TaskStopped(timestamp=START, reason=APP_CLOSED))
    service.emit(stopped, events.TaskStopped(timestamp=START, reason="Enough"))
    await eventually(lambda: not workspace.tasks.unended)
    assert [ended_with_process(state) for state in (cut_off, closed, stopped)] == [True, True, False]
    assert [call.name for call in unknown_calls(cut_off)] == ["order"]
    file.unlink()
    request = (await workspace.start((await workspace.draft_like(cut_off)).resuming(cut_off.task_id))).request
    assert (request.instruction, request.parent_task_id) == ("Order it", cut_off.task_id)


async def test_names_stars_and_reading_are_kept_and_reach_another_window(service, workspace):
    first, second = [await answered(service, workspace, words) for words in ("First", "Second")]
    await service.started(workspace, "Third")
    async with service.workspace() as other:
        await other.reopen()
        seen, entry = other.tasks.entries[first.task_id], workspace.tasks.entries[first.task_id]
        await workspace.archive.rename(entry, " Notice\nterms ")
        await workspace.archive.star(entry, True)
        workspace.archive.mark_read(entry)
        await eventually(lambda: (seen.title, seen.starred, other.tasks.unread) == ("Notice terms", True, 1))
        await other.archive.mark_all_read()
        await eventually(lambda: not workspace.tasks.entries[second.task_id].unread)
        assert [each.task_id for each in await other.archive.newest(starred=True)] == [first.task_id]
    await workspace.archive.rename(entry, "")
    assert [each.title for each in await workspace.archive.newest()] == ["Third", "Second", "First"]


async def test_a_task_marked_read_just_before_closing_stays_read(service):
    async with service.workspace() as workspace:
        workspace.archive.mark_read(workspace.tasks.entries[(await answered(service, workspace, "Printed")).task_id])
    async with service.workspace() as workspace:
        assert [entry.unread for entry in await workspace.archive.newest()] == [False]


async def test_two_windows_keep_their_own_drafts_and_the_next_takes_those_of_closed_ones(service):
    async with service.workspace() as one:
        await one.preferences.keep_drafts(["old"])
        async with service.workspace() as two:
            assert await two.preferences.take_drafts() == []
            await two.preferences.keep_drafts(["second", "set aside"])
        await one.preferences.keep_drafts(["first"])
    for _ in range(2):
        async with service.workspace() as three, service.workspace() as four:
            assert (await three.preferences.take_drafts(), await four.preferences.take_drafts()) == (
                ["first", "second", "set aside"],
                [],
            )
