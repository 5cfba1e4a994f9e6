"""Context managers that are opened on first need, from any task, and closed together."""

from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from typing import Any, TypeVar

import anyio
from anyio.abc import TaskGroup

from duale_tui.sdk.concurrency import background_tasks

T = TypeVar("T")


class _Kept:
    def __init__(self) -> None:
        self.value: Any = None
        self.error: Exception | None = None
        self.opened, self.closing, self.closed = anyio.Event(), anyio.Event(), anyio.Event()

    async def close(self) -> None:
        self.closing.set()
        await self.closed.wait()


class Keeper:
    """Each is entered and left in a task of its own, as anything that holds a task group must be."""

    def __init__(self, group: TaskGroup, exits: AsyncExitStack) -> None:
        self._group, self._exits = group, exits
        self._kept: dict[Hashable, _Kept] = {}

    async def get(self, key: Hashable, opener: Callable[[], AbstractAsyncContextManager[T]]) -> T:
        """Return what is kept under `key`, opening it if need be. After a failure the next call tries again."""
        if (kept := self._kept.get(key)) is None:
            kept = self._kept[key] = _Kept()
            self._group.start_soon(self._hold, key, kept, opener)
        await kept.opened.wait()
        if kept.error:
            raise kept.error
        value: T = kept.value
        return value

    async def _hold(self, key: Hashable, kept: _Kept, opener: Callable[[], AbstractAsyncContextManager[Any]]) -> None:
        try:
            async with opener() as kept.value:
                self._exits.push_async_callback(kept.close)
                kept.opened.set()
                await kept.closing.wait()
        except Exception as error:
            if kept.opened.is_set():
                raise
            kept.error = error
            del self._kept[key]
        finally:
            kept.opened.set()
            kept.closed.set()


@asynccontextmanager
async def open_keeper() -> AsyncIterator[Keeper]:
    """What was opened last is closed first, so each can rely on what it was built from."""
    async with background_tasks() as group, AsyncExitStack() as exits:
        yield Keeper(group, exits)
