"""`duale-tui stop`. Each Task gets its own Stop, and one that cannot be stopped does not hold back the others."""

import asyncio
from argparse import Namespace

from duale_tui.cli import console
from duale_tui.cli.console import Exit
from duale_tui.cli.session import NamedTask, open_tasks, without_tools
from duale_tui.config.settings import Settings
from duale_tui.sdk.errors import DualeError
from duale_tui.sdk.state import Submission, TaskState
from duale_tui.workspace.workspace import Workspace


async def main(arguments: Namespace, settings: Settings) -> Exit:
    async with open_tasks(arguments.ids, without_tools(settings)) as (workspace, named):
        await workspace.archive.settle()
        states = {task.state.task_id: task.state for task in named if isinstance(task, NamedTask)}
        unended = [state for state in states.values() if not state.ended]
        await asyncio.gather(*(workspace.stop(state, arguments.reason) for state in unended))

        for state in states.values():
            if state in unended:
                _tell_of_stop(workspace, state)
            else:
                console.remark(f"Task {state.task_id} has already ended: {state.status(workspace.clock.now())}.")
        requested = [state.task_id for state in unended if not state.stop_problem]
        if len(requested) == 1:
            console.remark(f"Only its outcome tells whether it stopped: duale-tui watch {requested[0]}")
        elif requested:
            console.remark("Only their outcomes tell whether they stopped: duale-tui list")

        errors = [task for task in named if isinstance(task, DualeError)]
        for error in errors[:-1]:
            console.complain(str(error))
        if errors:
            raise errors[-1]  # which sets the exit status
        return Exit.OK if len(requested) == len(unended) else Exit.FAILED


def _tell_of_stop(workspace: Workspace, state: TaskState) -> None:
    if state.stop_problem:
        console.complain(f"The Stop for {state.task_id} was not confirmed. {state.stop_problem}")
        return
    console.line(f"Stop requested for {state.task_id}.")
    if state.task_id not in workspace.tasks.entries:
        console.remark(f"It is not in the journal, so the Stop went to {state.origin}, which accepts any ID.")
    elif state.submission is Submission.QUEUED:
        console.remark("It is queued in another process, which will withdraw it.")
