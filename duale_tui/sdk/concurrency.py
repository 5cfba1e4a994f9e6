"""Two small pieces that structured concurrency needs here."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
from anyio.abc import TaskGroup


@asynccontextmanager
async def background_tasks() -> AsyncIterator[TaskGroup]:
    """A task group that is cancelled when its block ends, and raises a lone error as itself."""
    try:
        async with anyio.create_task_group() as group:
            yield group
            group.cancel_scope.cancel()
    except BaseExceptionGroup as errors:
        if len(errors.exceptions) > 1:
            raise
        error = errors.exceptions[0]
    else:
        return
    # Raised out here, so that the error keeps its own context and does not get the group as one.
    raise error


class Signal:
    """Wakes everyone who is waiting, each time that something changes. Check the condition, then wait, in a loop."""

    def __init__(self) -> None:
        self._event: anyio.Event | None = None

    def notify(self) -> None:
        if self._event is not None:
            self._event.set()
            self._event = None

    async def wait(self) -> None:
        await self.upcoming().wait()

    def upcoming(self) -> anyio.Event:
        """Take this before a check that itself has to wait, so that a change meanwhile is not missed."""
        if self._event is None:
            self._event = anyio.Event()
        return self._event
