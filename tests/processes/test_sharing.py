import json

import anyio

from duale_tui.sdk.state import Submission
from duale_tui.workspace.drafts import Draft
from tests.clocks import eventually
from tests.journal.records import query, stored_types
from tests.processes.shell import QUESTION, SLOW
from tests.scripted import ScriptedBackend, completed, deltas

ENDLESS_TOOL = '''
import anyio
from duale_tui import tool

@tool(timeout=600)
async def count_stock() -> int:
    """Count the stock."""
    await anyio.sleep_forever()
'''


def test_a_running_mock_task_is_listed_continued_and_stopped_from_other_processes(shell, tmp_path):
    (tools := tmp_path / "tools.py").write_text(ENDLESS_TOOL)
    running = shell.start("run", "Call count_stock", "--json", "--pace", "0", "--tools", str(tools))
    task_id = running.until("tool.use")["task_id"]
    assert "notice" in shell.run("run", QUESTION, "--continue", task_id, "--pace", "0", "--yes").out
    listed = [(line["parent_task_id"], line["outcome"]) for line in shell.run("list", "--json").lines]
    assert listed == [(task_id, "completed"), (None, None)]
    shell.run("stop", task_id[:8], "--reason", "Enough")
    assert running.finish() == 3
    assert (running.lines[-1]["type"], running.lines[-1]["reason"]) == ("task.stopped", "Enough")


def test_two_watchers_of_a_live_task_record_nothing_twice_and_see_a_stop_from_a_third(shell, go_live):
    gateway = go_live(backend=(backend := ScriptedBackend()))
    task_id = shell.run("run", QUESTION, "--detach").out.strip()
    backend.emit(task_id, *deltas(*"abcdefgh"))
    watchers = [shell.start("watch", task_id, "--json") for _ in range(2)]
    for watcher in watchers:
        watcher.until("content.delta")
    shell.run("stop", task_id)
    for watcher in watchers:
        assert watcher.finish() == 3
        assert "".join(line.get("delta", "") for line in watcher.lines) == "abcdefgh"
    types = stored_types(shell.data_dir, task_id)
    assert [types.count(kind) for kind in ("task.accepted", "content.packed", "task.stopped")] == [1, 1, 1]
    ((packed,),) = query(shell.data_dir, "SELECT data FROM events WHERE type = 'content.packed'")
    assert json.loads(packed)["runs"] == [[0, list("abcdefgh")]]
    assert (len(gateway.seen("create")), len(gateway.seen("stop"))) == (1, 1)


async def test_a_task_queued_in_the_app_is_withdrawn_by_stop_in_a_shell(shell, go_live, monkeypatch):
    gateway = go_live(backend=(backend := ScriptedBackend()))
    monkeypatch.setenv("DUALE_TUI_MAX_RUNNING", "1")
    async with shell.session() as workspace:
        first, queued = [await workspace.start(Draft(name)) for name in ("First", "Second")]
        await eventually(lambda: "task.queued" in stored_types(shell.data_dir, queued.task_id))
        await anyio.to_thread.run_sync(shell.run, "stop", queued.task_id)
        await workspace.wait(queued)
        backend.emit(first.task_id, completed())
        await workspace.wait(first)
    assert (queued.refusal.error_code, list(backend.tasks)) == ("WITHDRAWN", [first.task_id])
    assert gateway.seen("stop") == []


async def test_the_app_lists_and_follows_tasks_from_a_shell_and_notices_when_their_process_dies(shell):
    async with shell.session() as workspace:
        assert await workspace.reopen() == []
        doomed = shell.start("run", "Summarize the supplier contract", "--task-id", "the-slow-one", *SLOW)
        quick = shell.start("run", QUESTION, "--task-id", "the-quick-one", "--pace", "0")
        slow = await eventually(lambda: workspace.tasks.state("the-slow-one"))
        await eventually(
            lambda: slow.trace.roots and getattr(workspace.tasks.entries.get("the-quick-one"), "ending", 0)
        )
        followed = await workspace.tasks.load(
            "the-quick-one"
        )  # its row can have the ending a moment before its state does
        answer = await eventually(lambda: followed.answer)
        assert (quick.finish(), quick.out.strip()) == (0, answer.strip())
        assert (slow.submission, slow.outcome) == (Submission.ACCEPTED, None)
        doomed.kill()
        await workspace.wait(slow)
        assert slow.problem.error_code == "TASK_PROCESS_ENDED"
    async with shell.session():  # which sweeps up the locks of the dead
        pass
    assert list((shell.data_dir / "owners").iterdir()) == []
