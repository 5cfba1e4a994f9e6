"""`duale-tui forget`."""

from argparse import Namespace

from duale_tui.cli import console
from duale_tui.cli.console import Exit
from duale_tui.cli.session import check_flags_agree, find_known, no_such_task, open_session, without_tools
from duale_tui.config.settings import Settings
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.origin import Origin
from duale_tui.tables.tables import Tables
from duale_tui.wording import NOT_ERASED_REMOTELY, counted
from duale_tui.workspace.workspace import Workspace


async def main(arguments: Namespace, settings: Settings) -> Exit:
    async with open_session(without_tools(settings)) as workspace:
        if arguments.table is None:
            count, origins = await _forget_chain(workspace, arguments.id, settings)
            forgotten = counted(count, "Task")
        else:
            tables = Tables(workspace)
            table = await tables.named(arguments.table)
            origin = table.summary.definition.origin
            check_flags_agree(f"The table {table.name}", origin, settings)
            await tables.forget(table)
            forgotten, origins = f"the table {table.name}", [origin]
    console.line(f"Forgot {forgotten} on this machine.")
    if any(capabilities_of(each).runs_remotely for each in origins):
        console.line(NOT_ERASED_REMOTELY)
    return Exit.OK


async def _forget_chain(workspace: Workspace, prefix: str, settings: Settings) -> tuple[int, list[Origin]]:
    """Return how many Tasks were forgotten, and where the recorded ones ran."""
    archive = workspace.archive
    await archive.settle()
    if await archive.find(prefix):
        entry = await find_known(workspace, prefix, settings)
        chain = await archive.forget(entry.task_id)
        return len(chain), [member.origin for member in chain]
    unrecorded = await archive.forget_unrecorded(prefix, settings.local_origin())
    if not unrecorded:
        raise no_such_task(prefix)
    return len(unrecorded), []
