"""Streams share the event loop with the screen, so they are opened a few at a time."""

import math

import anyio


class Stagger:
    """Spaces out the opening of streams, since 150 replays at once would hold up the keyboard.

    Without it, the median lag of the event loop in the benchmark `streams` is 66 ms instead of 39.
    """

    GAP_SECONDS = 0.025
    AT_ONCE = 8

    def __init__(self) -> None:
        self._last = -math.inf
        self._queue = anyio.Lock()

    async def wait_turn(self) -> None:
        # One at a time, so that on a busy loop the turns slow down and do not all fall due together.
        async with self._queue:
            self._last = max(self._last + self.GAP_SECONDS, anyio.current_time() - self.AT_ONCE * self.GAP_SECONDS)
            await anyio.sleep_until(self._last)
