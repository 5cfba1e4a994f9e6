import os
import stat

import pytest

from duale_tui.journal.journal import open_journal
from duale_tui.journal.tasks import SendOptions
from duale_tui.sdk import events
from duale_tui.sdk.errors import StorageError
from duale_tui.sdk.state import TaskState
from duale_tui.workspace.queue import not_sent
from tests.clocks import START, eventually
from tests.journal.records import LIVE, MOCK, completed, files_holding, note, query, record, stored_types, task
from tests.scripted import deltas

WITHDRAWN = not_sent("WITHDRAWN", "It was withdrawn.")
STOPPED = events.TaskStopped(timestamp=START, reason="Enough")


async def test_a_task_comes_back_with_its_request_files_origin_and_preview(tmp_path):
    state = task("Compare\nthe prices 💶", LIVE, priority="fast", response_format="csv")
    async with open_journal(tmp_path) as journal:
        await journal.tasks.add(state, SendOptions((tmp_path / "plan.pdf",)))
        note(journal, state, *deltas("Half \0", "way 😀"))
    async with open_journal(tmp_path) as journal:
        stored = await journal.tasks.load(state.task_id)
    assert (stored.request, [*stored.options.files], stored.entry.origin) == (
        state.request,
        [tmp_path / "plan.pdf"],
        LIVE,
    )
    assert (stored.state.preview.text, stored.state.cursor) == ("Half \0way 😀", "2")


async def test_deltas_are_written_in_batches_without_being_asked_for(journal, tmp_path):
    state = await record(journal, "Write")
    note(journal, state, *deltas("a", "b", "c"))
    assert stored_types(tmp_path, state.task_id) == []
    assert await eventually(lambda: stored_types(tmp_path, state.task_id)) == ["content.packed"]


@pytest.mark.parametrize(("event", "synchronous"), [(deltas("a")[0], 1), (completed(), 2)])
async def test_a_batch_waits_for_the_disk_if_it_holds_an_outcome(journal, tmp_path, event, synchronous):
    state = await record(journal, "Write")
    note(journal, state, event)
    await eventually(lambda: stored_types(tmp_path, state.task_id))
    await journal.events.flush()
    assert journal.database._writing.db.execute("PRAGMA synchronous").fetchone()[0] == synchronous


async def test_what_two_processes_both_saw_is_recorded_once(journal, tmp_path):
    state = await record(journal, "Write")
    call_ended = events.ToolCallEnded(timestamp=START, span_id="call", outcome="succeeded")
    async with open_journal(tmp_path) as other:
        for watcher in (journal, other):
            note(watcher, state, events.TaskAccepted(origin=MOCK), events.Notice(message="Odd"), call_ended, first=None)
            note(watcher, state, *deltas("a", "b"))
            await watcher.events.flush()
        for watcher in (journal, other):
            note(watcher, state, STOPPED, first=None)
    await journal.events.flush()
    assert stored_types(tmp_path, state.task_id) == [
        *("task.accepted", "task.notice", "trace.tool_call.ended"),
        *("content.packed", "task.stopped"),
    ]


async def test_nothing_changes_an_outcome_and_the_answer_replaces_the_preview(journal, tmp_path):
    state = await record(journal, "Write", *deltas("a"), completed("The answer"))
    note(journal, state, *deltas("a"), STOPPED, first=7)
    note(journal, state, events.TaskSending(), events.TaskNotSent(problem=WITHDRAWN), first=None)
    await journal.events.flush()
    stored = await journal.tasks.load(state.task_id)
    assert (stored.entry.ending, stored.state.answer) == ("completed", "The answer")
    assert stored_types(tmp_path, state.task_id) == ["task.completed"]


@pytest.mark.parametrize("order", [1, -1])
async def test_an_accepted_task_is_never_listed_as_not_sent(journal, order):
    state = await record(journal, "Write")
    note(
        journal, state, *[events.TaskAccepted(origin=MOCK), events.TaskNotSent(problem=WITHDRAWN)][::order], first=None
    )
    await journal.events.flush()
    assert [entry.task_id for entry in await journal.tasks.not_ended()] == [state.task_id]


async def test_one_process_at_a_time_may_send_a_task(journal, tmp_path):
    async with open_journal(tmp_path) as other:
        state = await record(other, "Write")
        assert not await journal.tasks.claim(state.task_id)
        await other.tasks.disclaim(state.task_id)
        assert await journal.tasks.claim(state.task_id)
        assert not await other.tasks.claim(state.task_id)
        orphan = await record(other, "Write")
        accepted = await record(other, "Write", completed())
    assert await journal.tasks.claim(orphan.task_id)
    assert not await journal.tasks.claim(accepted.task_id)


async def test_text_that_is_not_unicode_costs_no_event(journal):
    state = await record(journal, "Write", events.Notice(message="Cannot read caf\udce9.txt"), completed())
    stored = await journal.tasks.load(state.task_id)
    assert (stored.state.notices, stored.state.answer) == (["Cannot read caf\ufffd.txt"], "Done.")


async def test_an_unreadable_event_costs_only_itself(journal, tmp_path):
    state = await record(journal, "Write", events.Notice(message="Odd"), completed())
    query(tmp_path, "UPDATE events SET data = '{' WHERE cursor = '1'")
    stored = await journal.tasks.load(state.task_id)
    assert "cannot be read" in stored.state.notices[0]
    assert stored.state.answer == "Done."


async def test_an_unreadable_request_is_reported_as_damage(journal, tmp_path):
    state = await record(journal, "Write")
    query(tmp_path, "UPDATE requests SET request = '{'")
    with pytest.raises(StorageError, match="its record is damaged"):
        await journal.tasks.load(state.task_id)


async def test_a_chain_is_whole_even_if_a_branch_was_recorded_before_its_parent(journal):
    root = await record(journal, "Root")
    parent = task("Parent", parent_task_id=root.task_id)
    branch = await record(journal, "Branch", parent_task_id=parent.task_id)
    await journal.tasks.add(parent)
    await record(journal, "Unrelated")
    assert [entry.instruction for entry in await journal.tasks.chains_of([branch.task_id])] == [
        "Root",
        "Branch",
        "Parent",
    ]


async def test_another_programs_task_has_no_sender(journal):
    entry = await journal.tasks.add(TaskState("someone-elses", LIVE, START))
    assert (entry.owner_id, entry.title) == (None, "Task someone-elses (started elsewhere)")


@pytest.mark.parametrize("prefix", ["%", "_", "'", "\udce9", "\0"])
async def test_a_prefix_is_only_text(journal, prefix):
    await record(journal, "Write")
    assert await journal.tasks.starting_with(prefix) == []


async def test_only_the_owner_can_read_anything_in_the_data_folder(tmp_path):
    folder, umask = tmp_path / "data", os.umask(0)
    try:
        async with open_journal(folder) as journal:
            await record(journal, "Write")
            modes = {path.name: stat.S_IMODE(path.stat().st_mode) & 0o077 for path in [folder, *folder.rglob("*")]}
    finally:
        os.umask(umask)
    assert {"data", "journal.db", "journal.db-wal", "journal.db-shm", "owners"} < modes.keys()
    assert set(modes.values()) == {0}


@pytest.mark.parametrize("others", [0, 40])
async def test_erasing_leaves_no_trace_while_another_process_has_the_journal_open(journal, tmp_path, others):
    async with open_journal(tmp_path) as other:
        secret = await record(journal, "About qzxwombat " * 900, *deltas("jvkplatypus"))
        for number in range(others):
            await record(other, f"Ordinary {number}", completed(f"Answer {number}"))
        note(journal, secret, completed("wqyechidna " * 900), first=2)
        await journal.events.flush()
        assert files_holding(tmp_path, "wombat")
        await journal.tasks.erase([secret.task_id])
        assert [files_holding(tmp_path, word) for word in ("wombat", "platypus", "echidna")] == [[], [], []]
        assert len(await other.search.entries("ordinary answer")) == others
