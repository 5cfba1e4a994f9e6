"""Every setting of the interpreter and the allocator that a command changes, with what a benchmark shows without it."""

import atexit
import gc
import sys
from collections.abc import Callable

import anyio

QUIET_SECONDS, GROWTH = 0.5, 0.2
_M_ARENA_MAX = -8


def skip_httpx_command_line() -> None:
    """httpx imports its own command line if it can, and with it rich, click and pygments.

    Without this, `run` takes 40 ms longer, and is slower than the first release.
    """
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]


def tune_short_run(*, has_tools_file: bool) -> None:
    """Keep the collector from searching what the backend's imports made, during the Task and again at exit.

    Without this, `run` takes 50 ms longer, and is slower than the first release.
    """
    gc.set_threshold(50_000)
    if not has_tools_file:  # a file that the user's code left open is flushed only by the collection at exit
        atexit.register(gc.freeze)


def tune_app() -> None:
    _share_one_heap()
    _postpone_full_collections()
    _switch_threads_sooner()


def _share_one_heap() -> None:
    """glibc gives each worker thread a heap that keeps its peak size.

    Without this, `sitting` takes 20 MB more, and misses its target by growing 5.6 MB over the last 500 Tasks.
    """
    import ctypes

    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)


def _postpone_full_collections() -> None:
    """Keep the young generations small enough to search in a few milliseconds, and leave the old to a quiet moment.

    Without this, the key p99 of `crowd` is 87 ms instead of 59, side by side on a busy machine.
    """
    gc.set_threshold(2500, 1, 600)


def _switch_threads_sooner() -> None:
    """A thread that wants the interpreter waits this long for a busy one, such as the Library's indexer.

    Without this, the key p99 of `library-view` is 51 ms instead of 23.
    """
    sys.setswitchinterval(0.001)


async def collect_when_quiet(inputs: Callable[[], int]) -> None:
    """Free closed panes and dialogs, which refer to themselves. That pauses the app, so wait until the user rests.

    Without this, `sitting` grows by 3.5 MB for every 100 Tasks instead of levelling off.
    """
    kept = sys.getallocatedblocks()
    while True:
        before = inputs()
        await anyio.sleep(QUIET_SECONDS)
        if inputs() == before and sys.getallocatedblocks() > kept * (1 + GROWTH):
            gc.collect()
            kept = sys.getallocatedblocks()
