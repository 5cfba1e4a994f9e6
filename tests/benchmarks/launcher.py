"""The real app, through its real entry point, with a way in for a benchmark. It does not fork.

    python -m tests.benchmarks.launcher ORDERS load|harness

With `load`, every backend is a `LoadBackend`. ORDERS is a named pipe. Each line in it is carried out, and answered
with a census on the terminal:

    start A|B|...       start a Task with each of these instructions, without giving it a pane
    rearm               forget the Stops that were requested, so that one Task can be given its first Stop many times
    collect             collect garbage
    census              nothing more
"""

import asyncio
import gc
import os
import sys
from pathlib import Path

from duale_tui.cli import main
from duale_tui.connect import Backends
from duale_tui.workspace.drafts import Draft
from duale_tui.workspace.workspace import Workspace
from tests.benchmarks.load import LoadBackend


async def obey(workspace, path):
    orders = asyncio.StreamReader()
    with path.open("r+b", buffering=0) as pipe:
        await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(orders), pipe)
        async for line in orders:
            match line.decode().strip().split(maxsplit=1):
                case ["start", instructions]:
                    await asyncio.gather(*(workspace.start(Draft(each)) for each in instructions.split("|")))
                case ["rearm"]:
                    for task_id in workspace.tasks.unended:
                        workspace.tasks.unended[task_id].stop_requested_at = None
                    workspace.tasks.notify_changed()
                case ["collect"]:
                    gc.collect()
            completed = sum(entry.ending == "completed" for entry in workspace.tasks.entries.values())
            held = sum(workspace.tasks.state(task_id) is not None for task_id in workspace.tasks.entries)
            os.write(
                1,
                f"\ncensus {len(workspace.tasks.entries)} {len(workspace.tasks.unended)} {completed} {held};".encode(),
            )


def take_orders(path):
    reopen, obeying = Workspace.reopen, []

    async def reopen_and_obey(workspace):
        unended = await reopen(workspace)
        obeying.append(asyncio.create_task(obey(workspace, path)))
        return unended

    Workspace.reopen = reopen_and_obey


def make_load():
    backend = LoadBackend()

    async def open_load(_backends, origin):
        backend.origin = origin
        return backend

    Backends.open = open_load


if __name__ == "__main__":
    take_orders(Path(sys.argv[1]))
    if sys.argv[2] == "load":
        make_load()
    sys.exit(main([]))
