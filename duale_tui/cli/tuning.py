"""The settings of the interpreter that the app changes, so that keys answer at once."""

import gc
import sys
from collections.abc import Callable

import anyio

QUIET_SECONDS = 0.5
GROWTH = 0.2
"""How much the heap must have grown for a full collection to be worth its pause."""


def tune_app() -> None:
    # The young generations stay small enough to search in a few milliseconds. The old one is left to
    # `collect_when_quiet`, since searching it in a crowd of Tasks holds up a key.
    gc.set_threshold(2500, 1, 600)
    # The event loop waits this long for the interpreter whenever a thread, such as the Library's indexer, is busy.
    sys.setswitchinterval(0.001)


async def collect_when_quiet(inputs: Callable[[], int]) -> None:
    """Free closed panes and dialogs, which refer to themselves. That pauses the app, so wait until the user rests."""
    kept = sys.getallocatedblocks()
    while True:
        before = inputs()
        await anyio.sleep(QUIET_SECONDS)
        if inputs() == before and sys.getallocatedblocks() > kept * (1 + GROWTH):
            gc.collect()
            kept = sys.getallocatedblocks()
