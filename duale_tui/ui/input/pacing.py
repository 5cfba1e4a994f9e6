"""The timer that gathers many changes into one frame."""

import asyncio
from collections.abc import Callable

FRAME_SECONDS = 1 / 15


class FrameClock:
    """Calls `draw` at most once a period, and only when asked to."""

    def __init__(self, draw: Callable[[], object]) -> None:
        self.period = FRAME_SECONDS
        self._draw = draw
        self._loop = asyncio.get_running_loop()
        self._last = 0.0
        self._armed: asyncio.TimerHandle | None = None
        self._due = 0.0
        self._postponed = False

    def request(self) -> None:
        """Draw as soon as the frame rate allows."""
        self._arm(self._last + self.period)

    def request_within(self, seconds: float) -> None:
        self._arm(self._loop.time() + seconds)

    def postpone(self, seconds: float) -> None:
        """Put off a frame that is about to be drawn, but only once, so that a held key cannot keep it off for ever."""
        later = self._loop.time() + seconds
        if self._armed and not self._postponed and self._due < later:
            self._armed.cancel()
            self._armed, self._postponed = self._loop.call_at(later, self._fire), True

    def skip(self) -> None:
        """Count a frame that something else has just drawn."""
        self.stop()
        self._last, self._postponed = self._loop.time(), False

    def stop(self) -> None:
        if self._armed:
            self._armed.cancel()
        self._armed = None

    def _arm(self, due: float) -> None:
        if self._armed is None or due < self._due:
            self.stop()
            self._due, self._armed = due, self._loop.call_at(due, self._fire)

    def _fire(self) -> None:
        self._armed, self._last, self._postponed = None, self._loop.time(), False
        self._draw()
