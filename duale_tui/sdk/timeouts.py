"""A time-out on the injected clock."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime

from anyio.abc import TaskGroup

from duale_tui.sdk.clock import Clock
from duale_tui.sdk.concurrency import background_tasks


@asynccontextmanager
async def move_on_at(instant: datetime, clock: Clock) -> AsyncIterator[TaskGroup]:
    """Leave the block at `instant`, and go on after it. Whatever is started in the group ends with the block."""
    async with background_tasks() as group:

        async def time_out() -> None:
            await clock.sleep_until(instant)
            group.cancel_scope.cancel()

        group.start_soon(time_out)
        yield group
