"""Keeps one Connection's server in use: started when first needed, and again after it dies."""

import importlib
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anyio
from anyio.abc import TaskGroup

from duale_tui.harness.tools.mcp.connection import Connection, UnavailableError
from duale_tui.sdk.text import one_line
from duale_tui.sdk.tools import ToolDefinition, ToolResult

if TYPE_CHECKING:
    from duale_tui.harness.tools.mcp.session import Session

START_SECONDS = 120.0
"""Long, because `npx` and `uvx` download a server on its first start."""
PATIENCE_SECONDS = 15.0
"""How long after the first start Tasks wait for a server, before they go on without it."""


@dataclass(eq=False)
class _Attempt:
    settled: anyio.Event = field(default_factory=anyio.Event)
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    session: "Session | None" = None
    fault: str | None = None


class Link:
    def __init__(self, connection: Connection, group: TaskGroup, log_dir: Path | None) -> None:
        self.connection, self._group = connection, group
        self._log_file = log_dir / f"mcp-{connection.name}.log" if log_dir else None
        self._attempt: _Attempt | None = None
        self._patient_until = math.inf
        self.tools: list[ToolDefinition] | None = None
        """What the server offered when it was last seen."""

    async def warm(self) -> None:
        """Start the server if its Tools are not known. A slow or broken one delays only the first Tasks."""
        if self.tools is not None:
            return
        attempt = self._current()
        self._patient_until = min(self._patient_until, anyio.current_time() + PATIENCE_SECONDS)
        with anyio.CancelScope(deadline=self._patient_until):
            await attempt.settled.wait()
        self._patient_until = -math.inf

    async def connect(self) -> "Session":
        """Return a session, or raise `UnavailableError`."""
        attempt = self._current()
        await attempt.settled.wait()
        if attempt.session is None:
            raise UnavailableError(attempt.fault)
        return attempt.session

    async def call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        return await (await self.connect()).call(name, arguments)

    def _current(self) -> _Attempt:
        attempt = self._attempt
        if attempt is None or attempt.fault or (attempt.session and attempt.session.lost):
            if attempt:
                attempt.scope.cancel()
            self._attempt = attempt = _Attempt()
            self._group.start_soon(self._hold, attempt)
        return attempt

    async def _hold(self, attempt: _Attempt) -> None:
        cause = f"it did not answer within {START_SECONDS:g} seconds"
        try:
            with attempt.scope:
                await _import_session()
                from duale_tui.harness.tools.mcp.session import open_session

                attempt.scope.deadline = anyio.current_time() + START_SECONDS
                async with open_session(self.connection, self._log_file) as session:
                    attempt.scope.deadline = math.inf
                    attempt.session, self.tools = session, session.tools
                    attempt.settled.set()
                    await anyio.sleep_forever()
        except UnavailableError as error:
            attempt.fault = str(error)
        except Exception as error:  # noqa: BLE001 - whatever a server does is reported by its own calls
            cause = _cause(error)
        finally:
            attempt.fault = attempt.fault or self._describe(cause)
            attempt.settled.set()

    def _describe(self, cause: str) -> str:
        name, cause = self.connection.name, one_line(self.connection.without_secrets(cause), 300).rstrip(".")
        if not self.connection.command:
            return f"The MCP server {name} cannot be reached: {cause}. Check its url and headers in config.toml."
        log = f", and its log, {self._log_file}" if self._log_file else ""
        return f"The MCP server {name} did not start: {cause}. Check its command in config.toml{log}."


async def _import_session() -> None:
    try:
        await anyio.to_thread.run_sync(
            importlib.import_module, f"{__package__}.session", limiter=anyio.CapacityLimiter(1)
        )
    except ImportError as error:
        raise UnavailableError(
            f"MCP Connections need the mcp extra ({error}). Install it with: pip install 'duale-tui[mcp]'"
        ) from None


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error) or type(error).__name__
