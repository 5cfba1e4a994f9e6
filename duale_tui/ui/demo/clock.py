"""The clock that keeps the mock in step with the tour."""

import anyio

from duale_tui.sdk.clock import SystemClock
from duale_tui.sdk.concurrency import Signal

TICK_SECONDS = 0.05
MOCK_SPEED = 0.55
"""The mock is slowed, to leave time to read a caption before its Task ends."""
SLOW_SPEED = 0.3
"""Slower still while the tour shows the Executors, whose work takes the mock only a few seconds."""
HURRIED_SPEED = 3.5
"""Later the tour only waits for answers, so the mock is sped up."""
_MIN_SECONDS = 0.001


class TourClock(SystemClock):
    """The mock's pauses pass only while the tour pauses too.

    However long a key takes on a slow machine, a Task that the tour is about to stop cannot have ended meanwhile.
    The time of day, and so every deadline, stays real.
    """

    def __init__(self, pace: float) -> None:
        self.mock_speed = MOCK_SPEED
        self._pace = pace
        self._passed = 0.0
        self._ticked_at = 0.0
        self._released = False
        self._moved = Signal()

    async def sleep(self, seconds: float) -> None:
        due = self._passed + seconds
        while not self._released and self._passed < due:
            await self._moved.wait()
        await anyio.sleep(max(0, due - self._passed))

    async def pause(self, seconds: float = TICK_SECONDS) -> None:
        """Wait for as long as the pace says, and let the mock work meanwhile."""
        for _ in range(round(seconds / TICK_SECONDS)):
            # Counted from the tick before, so that the time spent painting does not lengthen the tour.
            self._ticked_at = max(self._ticked_at + TICK_SECONDS * self._pace, anyio.current_time() + _MIN_SECONDS)
            await anyio.sleep_until(self._ticked_at)
            self._passed += TICK_SECONDS * self.mock_speed
            self._moved.notify()

    def release(self) -> None:
        """Let the mock run by itself from now on."""
        self._released = True
        self._moved.notify()
