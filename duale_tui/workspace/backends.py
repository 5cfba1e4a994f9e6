"""What can be had from an origin, apart from running Tasks there. `connect.py` supplies the ways to open each."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from duale_tui.sdk.backend import Backend, ListsTools, ModelExchange, capabilities_of
from duale_tui.sdk.errors import UsageError
from duale_tui.sdk.origin import Origin, Prices
from duale_tui.sdk.state import TaskState
from duale_tui.sdk.tools import ListedTool

if TYPE_CHECKING:  # a command that reads no documents does not load these
    from duale_tui.library.library import Library
    from duale_tui.sdk.libraries import RemoteLibraries


@dataclass
class BackendAccess:
    open: Callable[[Origin], Awaitable[Backend]]
    open_library: "Callable[[Origin], Awaitable[Library]] | None" = None
    open_remote_libraries: "Callable[[Origin], Awaitable[RemoteLibraries]] | None" = None
    prices: Callable[[Origin], Prices | None] = lambda _: None

    async def open_for_earlier_tasks(self, origin: Origin) -> Backend:
        """Following, stopping and forgetting read no documents, so they must work after the Library folder has gone."""
        return await self.open(origin.model_copy(update={"library": None}))

    async def open_for_stored_data(self, origin: Origin) -> Backend:
        """Return a backend that reaches what this machine holds of an origin's Tasks."""
        if not capabilities_of(origin).runs_remotely:
            with suppress(UsageError):
                return await self.open_for_earlier_tasks(origin)
        # This needs no key or model, and reaches the same files. A live Task's piped text is among them.
        return await self.open(Origin(backend="mock", identity=origin.identity))

    async def library(self, origin: Origin) -> "Library":
        """Return the Library that an origin's Tasks read."""
        if self.open_library is None or not capabilities_of(origin).has_library:
            raise UsageError(f"The {origin.backend} backend has no Library on this machine.")
        return await self.open_library(origin)

    async def remote_libraries(self, origin: Origin) -> "RemoteLibraries":
        """Return the Libraries that Duale AI keeps."""
        if self.open_remote_libraries is None or not capabilities_of(origin).runs_remotely:
            raise UsageError(f"The {origin.backend} backend has no Libraries on Duale AI.")
        return await self.open_remote_libraries(origin)

    async def tools(self, origin: Origin, *, refresh: bool) -> list[ListedTool]:
        """Return the Tools that the next Task there would get. `refresh` starts MCP servers and takes up changes."""
        backend = await self.open(origin)
        return await backend.list_tools(refresh=refresh) if isinstance(backend, ListsTools) else []

    async def model_exchange(self, state: TaskState, turn_id: str) -> ModelExchange | None:
        """Return what one of a Task's model turns sent and received, or None if its backend does not keep that."""
        if not capabilities_of(state.origin).full_trace:
            return None
        backend = await self.open_for_stored_data(state.origin)
        return await backend.model_exchange(state.task_id, turn_id)
