"""When the requests of Tasks that share a model server are sent."""

from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager
from datetime import datetime

import anyio

from duale_tui.harness.models.chat.faults import RequestError
from duale_tui.harness.models.model import TurnOutput
from duale_tui.sdk.clock import Clock


class SharedPause:
    """A server that tells one Task to slow down means all of them, so they wait together."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._until = clock.now()
        self._cause: RequestError | None = None

    def extend(self, until: datetime, cause: RequestError) -> None:
        if until > self._until:
            self._until, self._cause = until, cause

    async def wait(self, output: TurnOutput, attempt: int, due: datetime) -> None:
        """Raise the cause if the pause would outlast the turn."""
        while self._cause and self._clock.now() < self._until:
            if self._until >= due:
                raise self._cause
            output.retrying(self._cause.detail, attempt, self._until)
            await self._clock.sleep((self._until - self._clock.now()).total_seconds())


class CacheWarming:
    """A provider caches the start of a request once it has read it, so requests that arrive together all miss.

    The first of those that start alike therefore goes ahead alone.
    """

    def __init__(self) -> None:
        self._under_way: dict[Hashable, anyio.Event] = {}

    @asynccontextmanager
    async def in_turn(self, shared_start: Hashable | None) -> AsyncIterator[None]:
        if shared_start is None:
            yield
        elif shared_start in self._under_way:
            await self._under_way[shared_start].wait()
            yield
        else:
            self._under_way[shared_start] = anyio.Event()
            try:
                yield
            finally:
                self._under_way.pop(shared_start).set()
