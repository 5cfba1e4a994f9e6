"""Keeps one Connection's server in use: started when first needed, and again after it dies or ends its session."""

import importlib
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import anyio
from anyio.abc import TaskGroup

from duale_tui.harness.tools.mcp.connection import Connection, SessionEndedError, UnavailableError
from duale_tui.harness.tools.mcp.listing import ServerTools
from duale_tui.sdk.backend import Progress
from duale_tui.sdk.tools import ToolResult

if TYPE_CHECKING:
    from duale_tui.harness.tools.mcp.session import McpSession

T = TypeVar("T")

START_SECONDS = 120.0
"""Long, because `npx` and `uvx` download a server on its first start."""
PATIENCE_SECONDS = 15.0
"""How long after the first start Tasks wait for a server, before they go on without it."""
LATER_PATIENCE_SECONDS = 3.0
"""How long they wait for each later list of its Tools, before they go on with the last one."""


@dataclass(eq=False)
class _Start:
    settled: anyio.Event = field(default_factory=anyio.Event)
    session: "McpSession | None" = None
    fault: str | None = None


class Link:
    def __init__(self, connection: Connection, group: TaskGroup, log_dir: Path | None) -> None:
        self.connection, self._group = connection, group
        self._log_file = log_dir / f"mcp-{connection.name}.log" if log_dir else None
        self._start: _Start | None = None
        self._refreshed: anyio.Event | None = None
        self._patient_until = math.inf
        self.listing: ServerTools | None = None
        """What the server offered when it last answered."""
        self.instructions = ""
        self.fault: str | None = None
        """Why its Tools could not be listed the last time."""

    @property
    def is_refreshing(self) -> bool:
        return self._refreshed is not None and not self._refreshed.is_set()

    def start_refresh(self) -> None:
        """List the server's Tools, starting it if need be. Many servers announce no change, so each Task asks."""
        if not self.is_refreshing:
            patience = PATIENCE_SECONDS if self._refreshed is None else LATER_PATIENCE_SECONDS
            self._patient_until, self._refreshed = anyio.current_time() + patience, anyio.Event()
            self._group.start_soon(self._refresh, self._refreshed)

    async def wait(self) -> None:
        if self._refreshed:
            await self._refreshed.wait()

    async def wait_briefly(self) -> None:
        """Tasks share one refresh and one wait for it, so a server that hangs delays only the first of them."""
        with anyio.CancelScope(deadline=self._patient_until):
            await self.wait()

    async def call(self, name: str, arguments: dict[str, Any], progress: Progress) -> ToolResult:
        """Raise `UnavailableError` if the call could not be sent."""
        return await self._in_session(lambda session: session.call(name, arguments, progress))

    async def _refresh(self, refreshed: anyio.Event) -> None:
        async def read(session: "McpSession") -> None:
            self.listing, self.instructions, self.fault = await session.list_tools(), session.instructions, None

        try:
            await self._in_session(read)
        except UnavailableError as error:
            self.fault = str(error)
        finally:
            refreshed.set()

    async def _in_session(self, request: "Callable[[McpSession], Awaitable[T]]") -> T:
        with suppress(SessionEndedError):  # nothing ran, so it is safe to repeat
            return await request(await self._connect())
        return await request(await self._connect())

    async def _connect(self) -> "McpSession":
        start = self._start
        if start is None or start.fault or (start.session and start.session.has_ended):
            self._start = start = _Start()
            self._group.start_soon(self._hold, start)
        await start.settled.wait()
        if start.session is None:
            raise UnavailableError(start.fault)
        return start.session

    async def _hold(self, start: _Start) -> None:
        try:
            await _import_session()
            from duale_tui.harness.tools.mcp.session import open_mcp_session

            async with open_mcp_session(self.connection.with_variables(), self._log_file, START_SECONDS) as session:
                start.session = session
                start.settled.set()
                await session.wait_until_unused()
        except UnavailableError as error:
            start.fault = str(error)
        finally:
            start.fault = start.fault or f"The connection to the MCP server {self.connection.name} was closed."
            start.settled.set()


async def _import_session() -> None:
    try:
        await anyio.to_thread.run_sync(
            importlib.import_module, f"{__package__}.session", limiter=anyio.CapacityLimiter(1)
        )
    except ImportError as error:
        raise UnavailableError(
            f"MCP servers need the mcp extra ({error}). In your clone of this project, run: pip install '.[mcp]'"
        ) from None
