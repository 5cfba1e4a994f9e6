"""Interpreter and event loop settings that keep keys quick and memory level. They belong to the process."""

import asyncio
import ctypes
import gc
import selectors
import sys
from collections.abc import Callable

import anyio

LEAST_SLEEP_SECONDS = 0.007
QUIET_SECONDS, GROWTH = 3, 0.1
_M_ARENA_MAX = -8


class _Unhurried(selectors.DefaultSelector):
    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        return super().select(timeout and max(timeout, LEAST_SLEEP_SECONDS))


def new_event_loop() -> asyncio.AbstractEventLoop:
    """Return a loop that serves timers in groups. Keys and sockets still wake it at once.

    A hundred Tasks in this process would otherwise wake it more than a thousand times a second.
    """
    return asyncio.SelectorEventLoop(_Unhurried())


def tune_for_latency() -> None:
    # The young generations are kept small enough to search in a few milliseconds. A full collection takes hundreds,
    # so it waits for `collect_when_quiet`, and happens by itself only if the keyboard never rests.
    gc.set_threshold(2500, 1, 600)
    # Keys are read, and the screen is written, by threads that wait this long for a busy event loop.
    sys.setswitchinterval(0.001)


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
