"""Makes sure that a process whose command has finished exits, and takes its children with it.

Python waits at exit for every thread and asyncio task, and a Tool that timed out may have left one that never ends.
Nothing of ours is open by then. So Python gets a moment to shut down in good order, and is then cut short.
"""

import atexit
import os
import sys
import threading
from contextlib import suppress
from typing import NoReturn

from duale_tui.storage.descendants import end_descendants, mark_descendants

PATIENCE_SECONDS = 2.0


def own_descendants() -> None:
    """Call this before the user's code is loaded, so that its own exit handlers run first."""
    mark_descendants()
    atexit.register(end_descendants)


def leave_soon(status: int) -> None:
    timer = threading.Timer(PATIENCE_SECONDS, _leave, [status])
    timer.daemon = True
    timer.start()


def _leave(status: int) -> NoReturn:
    try:
        end_descendants()
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, ValueError):
                stream.flush()
    finally:
        os._exit(status)
