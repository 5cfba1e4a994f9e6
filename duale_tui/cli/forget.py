"""`duale-tui forget`."""

from argparse import Namespace

from duale_tui.cli import console
from duale_tui.cli.console import Exit
from duale_tui.cli.session import find_known, open_session, without_tools
from duale_tui.cli.stored_tables import forget_table
from duale_tui.config.settings import Settings
from duale_tui.sdk.backend import capabilities_of
from duale_tui.wording import NOT_ERASED_REMOTELY, counted


async def main(arguments: Namespace, settings: Settings) -> Exit:
    if arguments.table is not None:
        return await forget_table(arguments.table, settings)
    async with open_session(without_tools(settings)) as workspace:
        entry = await find_known(workspace, arguments.id, settings)
        await workspace.archive.settle()
        chain = await workspace.archive.forget(entry.task_id)
    console.line(f"Forgot {counted(len(chain), 'Task')} on this machine.")
    if any(capabilities_of(member.origin).runs_remotely for member in chain):
        console.line(NOT_ERASED_REMOTELY)
    return Exit.OK
