"""`duale-tui forget`."""

from argparse import Namespace

from duale_tui.cli import console
from duale_tui.cli.console import Exit
from duale_tui.cli.session import check_flags_agree, find_known, open_session, without_tools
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
    # The whole ID of a Task that a program kept out of the journal may be the start of another's.
    unrecorded = [] if await archive.stored(prefix) else await archive.held_chain(prefix, settings.local_origin())
    if unrecorded:
        await archive.forget_held(unrecorded, settings.local_origin())
        return len(unrecorded), []
    entry = await find_known(workspace, prefix, settings)
    held = await archive.held_chain(entry.task_id, entry.origin)
    chain = await archive.forget(entry.task_id)
    return len({*held, *(member.task_id for member in chain)}), [member.origin for member in chain]
