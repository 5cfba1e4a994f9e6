"""Interpreter settings that keep keys quick. They belong to the process, so the app itself does not touch them."""

import gc
import sys
from collections.abc import Callable

import anyio

QUIET_SECONDS = 3.0
_YOUNG_COLLECTIONS_PER_FULL = 200


def tune_for_latency() -> None:
    # The young generations are kept small enough to search in a few milliseconds. A full collection takes hundreds,
    # so it waits for `collect_when_quiet`, and happens by itself only if the keyboard never rests.
    gc.set_threshold(1000, 2, 10 * _YOUNG_COLLECTIONS_PER_FULL)
    # Keys are read, and the screen is written, by threads that wait this long for a busy event loop.
    sys.setswitchinterval(0.001)


async def collect_when_quiet(keys_pressed: Callable[[], int]) -> None:
    while True:
        before = keys_pressed()
        await anyio.sleep(QUIET_SECONDS)
        if keys_pressed() == before and gc.get_count()[2] >= _YOUNG_COLLECTIONS_PER_FULL:
            gc.collect()
