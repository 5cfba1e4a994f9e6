"""Every setting of the interpreter, the allocator and the event loop that the app changes. Other commands get none."""

import atexit
import gc
import os
import sys
from collections.abc import Callable

import anyio

QUIET_SECONDS, GROWTH = 3, 0.1
_M_ARENA_MAX = -8


def tune_process() -> None:
    """Call this before Textual is imported."""
    _raise_frame_rate()
    _share_one_heap()
    _postpone_full_collections()
    _switch_threads_sooner()


def tune_short_run(*, has_tools_file: bool) -> None:
    """Keep the collector from searching what the backend's imports made, during the Task and again at exit."""
    gc.set_threshold(50_000)
    if not has_tools_file:  # a file that the user's code left open is flushed only by the collection at exit
        atexit.register(gc.freeze)


def _raise_frame_rate() -> None:
    """Textual waits up to a frame before painting, and our own frame clock already sets the pace."""
    os.environ.setdefault("TEXTUAL_FPS", "240")


def _share_one_heap() -> None:
    """glibc gives each worker thread a heap that keeps its peak size. Over a long sitting they add up to 40 MB."""
    import ctypes

    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)


def _postpone_full_collections() -> None:
    """Keep the young generations small enough to search in a few milliseconds, and leave the old to a quiet moment."""
    gc.set_threshold(2500, 1, 600)


def _switch_threads_sooner() -> None:
    """Keys are read, and the screen is written, by threads that wait this long for a busy event loop."""
    sys.setswitchinterval(0.001)


async def collect_when_quiet(keys_pressed: Callable[[], int]) -> None:
    """A full collection pauses the app, so wait until the user stops typing. A heap that has grown more waits less."""
    kept, rested = sys.getallocatedblocks(), 0
    while True:
        before = keys_pressed()
        await anyio.sleep(1)
        rested = min(rested + 1, QUIET_SECONDS) if keys_pressed() == before else 0
        if rested and sys.getallocatedblocks() > kept * (1 + GROWTH * QUIET_SECONDS / rested):
            gc.collect()
            kept = sys.getallocatedblocks()
