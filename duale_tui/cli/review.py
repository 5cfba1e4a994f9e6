"""`duale-tui review`."""

from argparse import Namespace

from duale_tui.cli import console
from duale_tui.cli.console import Exit
from duale_tui.cli.session import open_session, without_tools
from duale_tui.config.settings import Settings
from duale_tui.files import typed_path
from duale_tui.tables.review import take_back
from duale_tui.tables.tables import Tables


async def main(arguments: Namespace, settings: Settings) -> Exit:
    async with open_session(without_tools(settings)) as workspace:
        tables = Tables(workspace)
        taken = await take_back(tables, await tables.named(arguments.table), typed_path(arguments.file))
    for conflict in taken.conflicts:
        console.line(f"Conflict: {conflict}")
    console.line(taken.summary)
    return Exit.FAILED if taken.conflicts else Exit.OK
