"""Settings become backends here. Each backend's libraries are imported only when it is first opened."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import anyio

from duale_tui.pool import ResourcePool, open_pool
from duale_tui.sdk.backend import Backend
from duale_tui.sdk.clock import Clock, SystemClock
from duale_tui.sdk.errors import UsageError
from duale_tui.sdk.origin import BackendName, Origin
from duale_tui.sdk.tools import Approver
from duale_tui.settings import GrantSettings, Settings, SettingsError, load_settings

if TYPE_CHECKING:
    from duale_tui.harness.models.model import Model
    from duale_tui.harness.tools.tool import ToolSource
    from duale_tui.sdk.client import SDK
    from duale_tui.toolhost.tools import SdkTool


def home_origin(settings: Settings) -> Origin:
    """Return where new Tasks run."""
    return settings.origin()


def check_usable(origin: Origin, settings: Settings) -> None:
    """Raise `UsageError` if something that this origin needs is plainly missing."""
    if origin.backend == "live" and settings.token is None:
        raise UsageError("DUALEAI_TOKEN is not set. Set it to your API token to use Duale AI.")
    if origin.backend == "local" and not origin.model:
        raise UsageError("The local backend needs a model. Name it with --model NAME.")
    if origin.library and not (folder := Path(origin.library)).is_dir():
        fault = "is a file, not a folder" if folder.exists() else "does not exist"
        raise UsageError(f"The Library folder {folder} {fault}. Give another with --library DIR.")


class Backends:
    """Opens the backend for an origin once, with the user's Tools served on it."""

    def __init__(
        self,
        settings: Settings,
        pool: ResourcePool,
        clock: Clock,
        tools: Sequence["SdkTool"],
        approve: Approver | None,
        index_at_once: bool,
    ) -> None:
        self._settings, self._pool, self._clock = settings, pool, clock
        self._tools, self._approve, self._index_at_once = tools, approve, index_at_once

    async def open(self, origin: Origin) -> Backend:
        return await self._pool.get(origin, lambda: self._served(origin))

    @asynccontextmanager
    async def _served(self, origin: Origin) -> AsyncIterator[Backend]:
        check_usable(origin, self._settings)
        await _import("toolhost.host")
        from duale_tui.toolhost.host import open_tool_host

        async with (
            self._live(origin) if origin.backend == "live" else self._harness(origin) as backend,
            open_tool_host(
                self._tools, data_dir=self._settings.data_dir, clock=self._clock, approve=self._approve
            ) as host,
        ):
            yield host.serve(backend)

    @asynccontextmanager
    async def _live(self, origin: Origin) -> AsyncIterator[Backend]:
        await _import("live.backend")
        from duale_tui.live.backend import open_live

        settings = self._settings
        token, endpoint = settings.token, origin.endpoint or settings.endpoint
        assert token is not None
        live = await self._pool.get(
            ("live", endpoint),
            lambda: open_live(
                token=token,
                endpoint=endpoint,
                tenant_id=settings.tenant_id,
                agent_id=settings.agent_id,
                clock=self._clock,
            ),
        )
        yield live.as_identity(origin.identity)

    @asynccontextmanager
    async def _harness(self, origin: Origin) -> AsyncIterator[Backend]:
        await _import("harness.backend", "harness.tools.library")
        from duale_tui.harness.backend import open_harness
        from duale_tui.harness.tools.library import LibraryTools
        from duale_tui.library.grants import Grants
        from duale_tui.library.library import open_library

        settings = self._settings
        grants = settings.grants.get(origin.identity or "", GrantSettings())
        folder = Path(origin.library) if origin.library else None
        async with AsyncExitStack() as parts:
            library = await parts.enter_async_context(
                open_library(
                    folder,
                    data_dir=settings.data_dir,
                    grants=Grants(grants.allow, grants.deny),
                    text_encoding=settings.text_encoding,
                )
            )
            if self._index_at_once:
                library.start_indexing()
            yield await parts.enter_async_context(
                open_harness(
                    origin=origin,
                    data_dir=settings.data_dir,
                    model=await self._model(origin, parts),
                    library=LibraryTools(library, self._clock),
                    tool_sources=await self._mcp(),
                    clock=self._clock,
                    pace=settings.pace,
                )
            )

    async def _model(self, origin: Origin, parts: AsyncExitStack) -> "Model":
        settings = self._settings
        if origin.model is None:
            await _import("harness.models.offline")
            from duale_tui.harness.models.offline import OfflineModel

            return OfflineModel(self._clock, settings.pace)
        await _import("harness.models.chat.model")
        from duale_tui.harness.models.chat.model import open_chat_model

        # A key that was set for one server is not shown to another that an earlier Task happens to remember.
        for_another = "model_url" in settings.sources and origin.endpoint != settings.model_url
        return await parts.enter_async_context(
            open_chat_model(
                name=origin.model,
                url=origin.endpoint or settings.model_url,
                key=None if for_another else settings.model_key,
                context_tokens=settings.context_tokens,
                clock=self._clock,
            )
        )

    async def _mcp(self) -> "list[ToolSource]":
        if not self._settings.mcp:
            return []
        from duale_tui.harness.tools.mcp.connection import Connection
        from duale_tui.harness.tools.mcp.source import open_mcp

        connections = [
            Connection(name=name, timeout_seconds=server.timeout, **server.model_dump(exclude={"timeout"}))
            for name, server in self._settings.mcp.items()
        ]
        log_dir = self._settings.data_dir
        return [await self._pool.get("mcp", lambda: open_mcp(connections, log_dir=log_dir, approve=self._approve))]


async def _import(*modules: str) -> None:
    # In a thread, since some take a third of a second, and keys must answer meanwhile.
    for module in modules:
        await anyio.to_thread.run_sync(import_module, f"duale_tui.{module}")


@asynccontextmanager
async def open_backends(
    settings: Settings,
    clock: Clock,
    *,
    tools: Sequence["SdkTool"] = (),
    approve: Approver | None = None,
    index_at_once: bool = False,
) -> AsyncIterator[Backends]:
    if settings.tools:
        from duale_tui.toolhost.tools import load_tools

        tools = [*tools, *load_tools(settings.tools)]
    async with open_pool() as pool:
        yield Backends(settings, pool, clock, tools, approve, index_at_once)


@asynccontextmanager
async def create_sdk(
    *,
    backend: BackendName | None = None,
    data_dir: str | Path | None = None,
    library: str | Path | None = None,
    identity: str | None = None,
    model: str | None = None,
    model_url: str | None = None,
    pace: float | None = None,
    tools: Sequence["SdkTool"] = (),
) -> AsyncIterator["SDK"]:
    """Open the SDK. Arguments act as the flags of the same names do, over the environment and config.toml."""
    from duale_tui.sdk.client import open_sdk

    flags = {
        "backend": backend,
        "data_dir": data_dir,
        "library": library,
        "identity": identity,
        "model": model,
        "model_url": model_url,
        "pace": pace,
    }
    try:
        settings = load_settings(flags)
    except SettingsError as error:
        raise UsageError(str(error)) from None
    clock = SystemClock()
    async with (
        open_backends(settings, clock, tools=tools) as backends,
        open_sdk(await backends.open(home_origin(settings)), clock) as sdk,
    ):
        yield sdk
