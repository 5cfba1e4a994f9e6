"""When the requests of Tasks that share a model server are sent."""

from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import datetime

import anyio

from duale_tui.harness.models.chat.faults import RequestError
from duale_tui.harness.models.model import TurnOutput
from duale_tui.sdk.clock import Clock

GATHERING_SECONDS = 0.1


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


@dataclass(slots=True)
class _Group:
    shared_start: Hashable
    open_until: float = 0
    answered: anyio.Event = field(default_factory=anyio.Event)

    @property
    def is_open(self) -> bool:
        return not self.answered.is_set() and anyio.current_time() < self.open_until


class CacheGrouping:
    """A server of the user's own takes requests in turn, and may keep the start of only the last one.

    Requests that start alike must therefore arrive one after another, and the cells of several rows get ready at the
    same moment. So once one has gone, those with another start wait a moment for the rest of its group.
    """

    def __init__(self) -> None:
        self._group: _Group | None = None

    @asynccontextmanager
    async def in_turn(self, shared_start: Hashable | None) -> AsyncIterator[None]:
        if shared_start is None:
            yield
            return
        while self._group and self._group.shared_start != shared_start and self._group.is_open:
            with anyio.CancelScope(deadline=self._group.open_until):
                await self._group.answered.wait()
        if not (self._group and self._group.is_open):
            self._group = _Group(shared_start)
        group = self._group
        group.open_until = anyio.current_time() + GATHERING_SECONDS
        try:
            yield
        finally:
            group.answered.set()
