"""One clock for everything that is drawn, armed only when something has changed."""

import asyncio
from collections.abc import Callable

FRAME_SECONDS = 1 / 15


class FrameClock:
    def __init__(self, draw: Callable[[], object]) -> None:
        self._draw = draw
        self._loop = asyncio.get_running_loop()
        self._last = 0.0
        self._armed: asyncio.TimerHandle | None = None
        self._due = 0.0

    def request(self) -> None:
        """Draw as soon as the frame rate allows."""
        self._arm(self._last + FRAME_SECONDS)

    def request_within(self, seconds: float) -> None:
        self._arm(self._loop.time() + seconds)

    def stop(self) -> None:
        if self._armed:
            self._armed.cancel()
        self._armed = None

    def _arm(self, due: float) -> None:
        if self._armed is None or due < self._due:
            self.stop()
            self._due, self._armed = due, self._loop.call_at(due, self._fire)

    def _fire(self) -> None:
        self._armed, self._last = None, self._loop.time()
        self._draw()
