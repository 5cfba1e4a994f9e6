import random
import signal

import pytest

from duale_tui.sdk.events import ToolCallOutcome
from duale_tui.sdk.state import Status
from tests.journal.records import query, stored_types
from tests.processes.shell import QUESTION

TASK_ID = "the-doomed-task"
OUTCOMES = ("task.completed", "task.error", "task.stopped")
LANDMARKS = ["after:write:1", "before:submit:1", "after:submit:1", "before:task.completed:1", "after:task.completed:1"]


def moments(seed, writes, lines):
    chance = random.Random(seed)
    return [
        *LANDMARKS,
        *(f"{chance.choice(['before', 'after'])}:write:{number}" for number in chance.sample(writes, 2)),
        *(f"after:show:{number}" for number in chance.sample(lines, 2)),
    ]


def killed_at(shell, moment, *flags):
    arguments = "run", QUESTION, "--json", "--task-id", TASK_ID, *flags
    return shell.run(*arguments, program=("tests.processes.doomed", moment), status=-signal.SIGKILL).lines


async def reopened(workspace):
    await workspace.reopen()
    (entry,) = workspace.tasks.entries.values()
    state = await workspace.tasks.load(entry.task_id)
    await workspace.wait(state)
    assert (state.task_id, state.request.instruction) == (TASK_ID, QUESTION)
    return state


def assert_shown_outcome_is_stored(shell, shown):
    """Asked before anything is reopened, so that no backend can have filled a gap."""
    if shown and shown[-1]["type"] in OUTCOMES:
        ((answer,),) = query(
            shell.data_dir, "SELECT json_extract(data, '$.result.completion') FROM events WHERE type = 'task.completed'"
        )
        assert answer == shown[-1]["result"]["completion"]


def assert_recorded_once(shell):
    types = stored_types(shell.data_dir, TASK_ID)
    assert (sum(kind in OUTCOMES for kind in types), types.count("task.accepted")) == (1, 1)
    assert query(shell.data_dir, "SELECT data FROM events WHERE cursor NOTNULL GROUP BY data HAVING count(*) > 1") == []
    assert query(shell.data_dir, "PRAGMA integrity_check") == [("ok",)]


@pytest.mark.parametrize("moment", moments(1, writes=range(3, 9), lines=range(2, 30)))
async def test_a_mock_task_killed_at_any_moment_has_its_request_and_one_outcome(shell, moment):
    shown = killed_at(shell, moment, "--pace", "0.02")
    assert_shown_outcome_is_stored(shell, shown)
    async with shell.session() as workspace:
        state = await reopened(workspace)
        if state.refusal:
            assert (shown, state.refusal.error_code) == ([], "PROCESS_ENDED")
            await workspace.try_again(state)
            await workspace.wait(state)
    assert state.answer or state.problem.error_code == "TASK_PROCESS_ENDED"
    assert not state.trace.open
    assert_recorded_once(shell)


@pytest.mark.parametrize("moment", moments(2, writes=range(2, 4), lines=range(2, 20)))
async def test_a_live_task_killed_at_any_moment_is_sent_once_and_followed_to_its_outcome(shell, go_live, moment):
    gateway = go_live(pace=0.02)
    assert_shown_outcome_is_stored(shell, killed_at(shell, moment))
    arrived = len(gateway.seen("create"))
    async with shell.session() as workspace:
        state = await reopened(workspace)
        assert len(gateway.seen("create")) == arrived
        if not arrived:
            assert state.status(workspace.clock.now()) is Status.OUTCOME_NOT_SEEN
            await workspace.try_again(state)
            await workspace.wait(state)
    assert (len(gateway.seen("create")), bool(state.answer)) == (1, True)
    assert_recorded_once(shell)


async def test_a_dead_mock_task_fails_with_its_open_calls_unknown_and_can_be_continued(shell):
    arguments = "run", "--scenario", "tool-outcomes", "--json", "--task-id", TASK_ID, "--pace", "0.2"
    shell.run(*arguments, program=("tests.processes.doomed", "after:trace.tool_call.started:1"), status=-9)
    listings = [shell.start("list", "--json") for _ in range(2)]
    assert [(each.finish(), each.lines[0]["outcome"]) for each in listings] == [(0, "failed")] * 2
    assert_recorded_once(shell)
    async with shell.session() as workspace:
        state = await workspace.tasks.load(TASK_ID)
    assert state.problem.error_code == "TASK_PROCESS_ENDED"
    assert state.trace.outcomes[ToolCallOutcome.UNKNOWN] >= 1
    assert "notice" in shell.run("run", QUESTION, "--continue", TASK_ID[:8], "--pace", "0").out
