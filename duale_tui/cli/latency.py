"""Interpreter and event loop settings that keep keys quick. They belong to the process."""

import asyncio
import gc
import selectors
import sys

LEAST_SLEEP_SECONDS = 0.007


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
    # so it waits for `memory.collect_when_quiet`, and happens by itself only if the keyboard never rests.
    gc.set_threshold(2500, 1, 600)
    # Keys are read, and the screen is written, by threads that wait this long for a busy event loop.
    sys.setswitchinterval(0.001)
