"""Work that goes on starting Tasks in the background, a few at a time."""

from collections.abc import Awaitable, Callable

import anyio
from anyio.abc import TaskGroup


class Feeders:
    """A process that stays behind waits for its feeders, even at a moment when none of their Tasks is running."""

    def __init__(self, group: TaskGroup) -> None:
        self.is_closed = False
        """Whether the process is about to end. A feeder must then start no more Tasks."""
        self._group = group
        self._finished: set[anyio.Event] = set()

    @property
    def are_at_work(self) -> bool:
        return bool(self._finished)

    def start(self, feed: Callable[[], Awaitable[None]]) -> None:
        async def run() -> None:
            try:
                await feed()
            finally:
                self._finished.remove(finished)
                finished.set()

        finished = anyio.Event()
        self._finished.add(finished)
        self._group.start_soon(run)

    async def wait(self) -> None:
        while self._finished:
            await next(iter(self._finished)).wait()

    def close(self) -> None:
        self.is_closed = True
