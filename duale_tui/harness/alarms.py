"""Cancellation at an instant of the injected clock."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import datetime

import anyio

from duale_tui.sdk.clock import Clock
from duale_tui.sdk.concurrency import background_tasks


@asynccontextmanager
async def alarm(clock: Clock, instant: datetime, ring: Callable[[], None]) -> AsyncIterator[None]:
    """Call `ring` at `instant`, if the block has not ended by then."""

    async def wait() -> None:
        await clock.sleep_until(instant)
        ring()

    async with background_tasks() as group:
        if clock.now() >= instant:
            ring()
        else:
            group.start_soon(wait)
        yield


@asynccontextmanager
async def move_on_at(clock: Clock, instant: datetime) -> AsyncIterator[None]:
    """Leave the block at `instant`, and go on after it."""
    scope = anyio.CancelScope()
    async with alarm(clock, instant, scope.cancel):
        with scope:
            yield
