"""`duale-tui stop`."""

from argparse import Namespace

from duale_tui.cli import console
from duale_tui.cli.console import Exit
from duale_tui.cli.session import open_task, without_tools
from duale_tui.config.settings import Settings
from duale_tui.sdk.state import Submission


async def main(arguments: Namespace, settings: Settings) -> Exit:
    async with open_task(arguments.id, without_tools(settings)) as (workspace, state, _):
        await workspace.archive.settle()
        if state.ended:
            console.remark(f"Task {state.task_id} has already ended: {state.status(workspace.clock.now())}.")
            return Exit.OK
        await workspace.stop(state, arguments.reason)
        if state.stop_problem:
            console.complain(f"The Stop was not confirmed. {state.stop_problem}")
            return Exit.FAILED
        console.line(f"Stop requested for {state.task_id}.")
        if state.task_id not in workspace.tasks.entries:
            console.remark(f"It is not in the journal, so the Stop went to {state.origin}, which accepts any ID.")
        elif state.submission is Submission.QUEUED:
            console.remark("It is queued in another process, which will withdraw it.")
        console.remark(f"Only its outcome tells whether it stopped: duale-tui watch {state.task_id}")
        return Exit.OK
