"""Keeps the app's memory level over a long sitting."""

import ctypes
import gc
import sys
from collections.abc import Callable

import anyio

QUIET_SECONDS, GROWTH = 3, 0.1
_M_ARENA_MAX = -8


def share_one_heap() -> None:
    """glibc gives each worker thread a heap that keeps its peak size. Over a long sitting they add up to 40 MB."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)


async def collect_when_quiet(keys_pressed: Callable[[], int]) -> None:
    """Free closed panes and dialogs. The more the heap has grown, the shorter the rest of the keyboard that will do."""
    kept, rested = sys.getallocatedblocks(), 0
    while True:
        before = keys_pressed()
        await anyio.sleep(1)
        rested = min(rested + 1, QUIET_SECONDS) if keys_pressed() == before else 0
        if rested and sys.getallocatedblocks() > kept * (1 + GROWTH * QUIET_SECONDS / rested):
            gc.collect()
            kept = sys.getallocatedblocks()
