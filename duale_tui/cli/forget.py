"""`duale-tui forget`."""

from argparse import Namespace

from duale_tui.cli import console
from duale_tui.cli.console import Exit
from duale_tui.cli.session import check_flags_agree, find_known, open_session, without_tools
from duale_tui.config.settings import Settings
from duale_tui.sdk.backend import capabilities_of
from duale_tui.tables.tables import Tables
from duale_tui.wording import NOT_ERASED_REMOTELY, counted


async def main(arguments: Namespace, settings: Settings) -> Exit:
    async with open_session(without_tools(settings)) as workspace:
        if arguments.table is None:
            entry = await find_known(workspace, arguments.id, settings)
            await workspace.archive.settle()
            chain = await workspace.archive.forget(entry.task_id)
            forgotten, origins = counted(len(chain), "Task"), [member.origin for member in chain]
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
