"""A clock that moves only when a test moves it."""

from datetime import UTC, datetime, timedelta

import anyio
import anyio.lowlevel

from duale_tui.sdk.concurrency import Signal

START = datetime(2030, 1, 7, 9, 0, tzinfo=UTC)


class FakeClock:
    def __init__(self, now=START):
        self._now = now
        self._moved = Signal()
        self.alarms = []
        """The instants that sleepers are waiting for."""

    def now(self):
        return self._now

    async def sleep(self, seconds):
        await self.sleep_until(self._now + timedelta(seconds=seconds))

    async def sleep_until(self, instant):
        self.alarms.append(instant)
        try:
            await anyio.lowlevel.checkpoint()
            while self._now < instant:
                await self._moved.wait()
        finally:
            self.alarms.remove(instant)

    def advance(self, **duration):
        self._now += timedelta(**duration)
        self._moved.notify()


async def eventually(condition, seconds=30):
    """Wait until `condition()` is true, and return its value. The limit only keeps a broken test from hanging."""
    with anyio.fail_after(seconds):
        while not (value := condition()):
            await anyio.sleep(0.005)
    return value
