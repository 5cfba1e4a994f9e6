"""Going on without a terminal, for as long as some Task needs this process."""

import os
import signal
import sys
from collections.abc import AsyncIterator

from duale_tui.cli import console
from duale_tui.cli.waiter import Waiter
from duale_tui.sdk.concurrency import background_tasks
from duale_tui.workspace.workspace import Workspace


async def stay_behind(
    workspace: Workspace, waiter: Waiter | None, signals: AsyncIterator[int], *, failed: bool = False
) -> None:
    """Give the shell its prompt back, and return when the last Task has ended. SIGTERM or SIGINT stops them all.

    The shell is given status 1 if the command `failed`.
    With no `waiter`, as when a program calls `main`, whoever started this process waits too.
    """
    if not (workspace.lifetime.needs_this_process() or workspace.feeders.are_at_work):
        return
    async with background_tasks() as group:

        async def stop_on_signal() -> None:
            async for number in signals:
                if number != signal.SIGHUP:
                    await workspace.lifetime.wind_down()
                    group.cancel_scope.cancel()

        group.start_soon(stop_on_signal)
        await workspace.lifetime.enter_background()
        if waiter:
            console.remark(f"Process {os.getpid()} stays in the background until its Tasks have ended.")
            waiter.release(console.output().fileno(), sys.stderr.fileno(), failed=failed)
        await workspace.lifetime.stay_until_done()
