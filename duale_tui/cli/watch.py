"""`duale-tui watch`."""

from argparse import Namespace

from duale_tui.cli.console import Exit
from duale_tui.cli.session import open_tasks
from duale_tui.cli.watching import HeadlessWatcher, leaving_signals
from duale_tui.config.settings import Settings
from duale_tui.sdk.errors import DualeError


async def main(arguments: Namespace, settings: Settings) -> Exit:
    async with open_tasks([arguments.id], settings) as (workspace, (task,)):
        if isinstance(task, DualeError):
            raise task
        state, earlier = task
        with leaving_signals() as signals:
            workspace.follow(state)
            watcher = HeadlessWatcher(workspace, state, as_json=arguments.json)
            replayed = earlier if arguments.json or not state.ended else ()
            return await watcher.watch(signals, stops=False, earlier=replayed)
