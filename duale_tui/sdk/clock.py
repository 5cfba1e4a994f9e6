"""Time as an injected dependency, so that tests cross five minutes or ninety days without sleeping."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from typing import Protocol

import anyio
from anyio.abc import TaskGroup

from duale_tui.sdk.concurrency import background_tasks


class Clock(Protocol):
    def now(self) -> datetime:
        """Return the wall-clock time, in UTC."""

    async def sleep(self, seconds: float) -> None:
        """Wait for a duration."""

    async def sleep_until(self, instant: datetime) -> None:
        """Wait for a wall-clock instant, however long the machine is suspended meanwhile."""


class SystemClock:
    def now(self) -> datetime:
        return datetime.now(UTC)

    async def sleep(self, seconds: float) -> None:
        await anyio.sleep(seconds)

    async def sleep_until(self, instant: datetime) -> None:
        # The event loop's timers stand still while a laptop sleeps, so look at the wall clock every second.
        while (left := (instant - self.now()).total_seconds()) > 0:
            await anyio.sleep(min(left, 1))


@asynccontextmanager
async def move_on_at(instant: datetime, clock: Clock) -> AsyncIterator[TaskGroup]:
    """Leave the block at `instant`, and go on after it. Whatever is started in the group ends with the block."""
    async with background_tasks() as group:

        async def time_out() -> None:
            await clock.sleep_until(instant)
            group.cancel_scope.cancel()

        group.start_soon(time_out)
        yield group
