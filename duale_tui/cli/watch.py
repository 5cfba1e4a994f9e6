"""`duale-tui watch`."""

from argparse import Namespace

from duale_tui.cli.console import Exit
from duale_tui.cli.session import open_task
from duale_tui.cli.watching import HeadlessWatcher, leaving_signals
from duale_tui.config.settings import Settings


async def main(arguments: Namespace, settings: Settings) -> Exit:
    async with open_task(arguments.id, settings) as (workspace, state, earlier):
        with leaving_signals() as signals:
            workspace.follow(state)
            watcher = HeadlessWatcher(workspace, state, settings, as_json=arguments.json)
            replayed = earlier if arguments.json or not state.ended else ()
            return await watcher.watch(signals, stops=False, earlier=replayed)
