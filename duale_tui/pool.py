"""Context managers that are opened on first need, from any task, and closed together."""

from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from typing import Any, TypeVar

import anyio
from anyio.abc import TaskGroup

from duale_tui.sdk.concurrency import background_tasks

T = TypeVar("T")


class _Resource:
    def __init__(self) -> None:
        self.value: Any = None
        self.error: Exception | None = None
        self.opened, self.closing, self.closed = anyio.Event(), anyio.Event(), anyio.Event()

    async def close(self) -> None:
        self.closing.set()
        await self.closed.wait()


class ResourcePool:
    """Each is entered and left in a task of its own, as anything that holds a task group must be."""

    def __init__(self, group: TaskGroup, exits: AsyncExitStack) -> None:
        self._group, self._exits = group, exits
        self._resources: dict[Hashable, _Resource] = {}

    async def get(self, key: Hashable, opener: Callable[[], AbstractAsyncContextManager[T]]) -> T:
        """Return what is kept under `key`, opening it if need be. After a failure the next call tries again."""
        resource = self._resources.get(key)
        if resource is None:
            resource = self._resources[key] = _Resource()
            self._group.start_soon(self._hold, key, resource, opener)
        await resource.opened.wait()
        if resource.error:
            raise resource.error
        value: T = resource.value
        return value

    async def _hold(
        self, key: Hashable, resource: _Resource, opener: Callable[[], AbstractAsyncContextManager[Any]]
    ) -> None:
        try:
            async with opener() as resource.value:
                self._exits.push_async_callback(resource.close)
                resource.opened.set()
                await resource.closing.wait()
        except Exception as error:
            if resource.opened.is_set():
                raise
            resource.error = error
            del self._resources[key]
        finally:
            resource.opened.set()
            resource.closed.set()


@asynccontextmanager
async def open_pool() -> AsyncIterator[ResourcePool]:
    """What was opened last is closed first, so each can rely on what it was built from."""
    async with background_tasks() as group, AsyncExitStack() as exits:
        yield ResourcePool(group, exits)
