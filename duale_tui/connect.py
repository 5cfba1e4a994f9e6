"""Settings become backends here. Each backend's libraries are imported only when it is first opened."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import anyio

from duale_tui.config.credentials import Credential, credential_for, key_digest
from duale_tui.config.settings import GrantSettings, McpSettings, Settings
from duale_tui.journal.journal import Journal, open_journal
from duale_tui.pool import ResourcePool, open_pool
from duale_tui.sdk.backend import Backend, capabilities_of, lacks_model
from duale_tui.sdk.clock import Clock, SystemClock
from duale_tui.sdk.errors import StorageError, UsageError
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.tools import ApprovalRequest, Approver
from duale_tui.storage.folder import UpgradeBlockedError
from duale_tui.workspace.approvals import Approvals
from duale_tui.workspace.backends import BackendAccess
from duale_tui.workspace.workspace import Workspace, open_workspace

if TYPE_CHECKING:
    from duale_tui.harness.models.model import Model
    from duale_tui.harness.models.scripted import ScriptedModel
    from duale_tui.harness.tools.mcp.connection import Connection
    from duale_tui.harness.tools.tool import ToolSource
    from duale_tui.library.library import Library
    from duale_tui.live.backend import LiveBackend
    from duale_tui.sdk.libraries import RemoteLibraries
    from duale_tui.toolhost.tools import SdkTool
    from duale_tui.toolhost.toolset import ToolSet

_BACKEND_MODULES = {
    "mock": ("harness.backend", "harness.models.offline"),
    "local": ("harness.backend", "harness.models.chat.model"),
    "live": ("live.backend",),
}


def check_usable(origin: Origin, settings: Settings) -> None:
    """Raise `UsageError` if something that this origin needs is plainly missing."""
    if lacks_model(origin):
        raise UsageError("The local backend needs a model. Name it with --model NAME.")
    if origin.library:
        _check_folder(Path(origin.library))
    if origin.backend != "mock" and origin.key_digest is None:
        _check_credential(origin, credential_for(origin, settings))


def _check_folder(folder: Path) -> None:
    if not folder.is_dir():
        fault = "is a file, not a folder" if folder.exists() else "does not exist"
        raise UsageError(f"The Library folder {folder} {fault}. Give another with --library DIR.")


def _check_credential(origin: Origin, credential: Credential | None) -> None:
    if credential and credential.secret:
        return
    if credential and credential.profile and credential.profile == origin.profile:
        raise UsageError(f"{credential.variable} is not set. The profile {origin.profile} takes its key from it.")
    if origin.backend == "live" and credential:
        raise UsageError("DUALEAI_TOKEN is not set. Set it to your API token to use Duale AI.")
    if origin.backend == "live":
        raise UsageError(
            f"This Task is at {origin.endpoint}, and a token goes only to its own endpoint. "
            "Set DUALEAI_ENDPOINT to that address, and DUALEAI_TOKEN to a token for it."
        )


@dataclass(frozen=True, slots=True)
class Program:
    """What only a Python program can bring to a session."""

    approve: Callable[[ApprovalRequest], object] | None = None
    model: "ScriptedModel | None" = None
    """It takes the place of the mock's own, and of the sample Library."""


class Backends:
    """Opens the backend for an origin once, with the user's Tools served on it."""

    def __init__(
        self,
        settings: Settings,
        pool: ResourcePool,
        clock: Clock,
        toolset: "ToolSet | None",
        approve: Approver | None,
        index_at_once: bool,
        scripted: "ScriptedModel | None",
    ) -> None:
        self._scripted = scripted
        self._settings, self._pool, self._clock = settings, pool, clock
        self._toolset, self._approve, self._index_at_once = toolset, approve, index_at_once
        self._identified: dict[tuple[Origin, str | None], tuple[Origin, Credential | None]] = {}

    def tool_names(self) -> list[str]:
        return list(self._toolset.tools) if self._toolset else []

    async def open(self, origin: Origin) -> Backend:
        identified, credential = await self._identify_once(origin)
        return await self._pool.get(identified, lambda: self._served(identified, credential))

    async def library(self, origin: Origin) -> "Library":
        """Return the Library that the origin's Tasks read. Every model of one identity shares it."""
        return await self._pool.get(("library", origin.library, origin.identity), lambda: self._library(origin))

    async def remote_libraries(self, origin: Origin) -> "RemoteLibraries":
        """Return the Libraries on Duale AI that the token of a live origin may see."""
        live = await self._live(*await self._identify_once(origin))
        return live.libraries

    async def _identify_once(self, origin: Origin) -> tuple[Origin, Credential | None]:
        profile = self._settings.profiles.get(origin.profile or "")
        choice = origin, profile.key_variable if profile else None  # the picker can give a profile another key
        if choice not in self._identified:
            check_usable(origin, self._settings)
            await _import(*_BACKEND_MODULES[origin.backend], "toolhost.host")
            self._identified[choice] = await anyio.to_thread.run_sync(self._identify, origin)
        return self._identified[choice]

    def _identify(self, origin: Origin) -> tuple[Origin, Credential | None]:
        """Return the origin as a Task accepted now would record it, and the credential that the Task would use."""
        if origin.endpoint is None:
            return origin, None
        credential = credential_for(origin, self._settings)
        digest = key_digest(credential.secret, origin.endpoint) if credential and credential.secret else None
        return origin.model_copy(update={"key_digest": digest}), credential

    @asynccontextmanager
    async def _served(self, origin: Origin, credential: Credential | None) -> AsyncIterator[Backend]:
        from duale_tui.toolhost.host import serve_tools
        from duale_tui.toolhost.toolset import ToolSet

        async with AsyncExitStack() as parts:
            if origin.backend == "live":
                backend: Backend = await self._live(origin, credential)
            else:
                backend = await self._harness(origin, credential, parts)
            toolset, data_dir = self._toolset or ToolSet(), self._settings.data_dir
            yield await parts.enter_async_context(
                serve_tools(backend, toolset, data_dir=data_dir, clock=self._clock, approve=self._approve)
            )

    async def _live(self, origin: Origin, credential: Credential | None) -> "LiveBackend":
        from duale_tui.live.backend import open_live

        _check_credential(origin, credential)
        settings, token = self._settings, credential.secret if credential else None
        assert token is not None
        endpoint = origin.endpoint or settings.endpoint
        live = await self._pool.get(
            ("live", endpoint, origin.key_digest),
            lambda: open_live(
                token=token,
                endpoint=endpoint,
                tenant_id=settings.tenant_id,
                agent_id=settings.agent_id,
                clock=self._clock,
            ),
        )
        chosen = settings.for_origin(origin)
        has_grants = chosen.grants_of(chosen.identity) != GrantSettings()
        local_library = partial(self.library, chosen.local_origin()) if has_grants else None
        return live.at(origin, chosen.instructions, local_library)

    @asynccontextmanager
    async def _library(self, origin: Origin) -> AsyncIterator["Library"]:
        await _import("library.library")
        from duale_tui.documents.readers import ReadOptions
        from duale_tui.library.grants import Grants
        from duale_tui.library.library import SAMPLE, open_library

        settings = self._settings
        grants = settings.grants_of(origin.identity)
        folder = Path(origin.library) if origin.library else None
        if folder:
            _check_folder(folder)
        elif capabilities_of(origin).has_sample and not self._scripted:
            folder = SAMPLE
        languages = tuple(settings.ocr_languages.split("+")) if settings.ocr_languages else ()
        async with open_library(
            folder,
            data_dir=settings.data_dir,
            grants=Grants(grants.allow, grants.deny),
            options=ReadOptions(settings.text_encoding, languages),
        ) as library:
            if self._index_at_once:
                library.start_indexing()
            yield library

    async def _harness(self, origin: Origin, credential: Credential | None, parts: AsyncExitStack) -> Backend:
        from duale_tui.harness.backend import open_harness
        from duale_tui.harness.tools.library import LibraryTools

        settings = self._settings
        harness = open_harness(
            origin=origin,
            data_dir=settings.data_dir,
            model=await self._model(origin, credential, parts),
            library=LibraryTools(await self.library(origin), self._clock),
            tool_sources=await self._mcp(),
            clock=self._clock,
            pace=settings.pace,
            search_first=settings.search_first,
            token_limit=settings.for_origin(origin).token_limit,
            instructions=settings.for_origin(origin).instructions,
        )
        return await parts.enter_async_context(harness)

    async def _model(self, origin: Origin, credential: Credential | None, parts: AsyncExitStack) -> "Model":
        settings = self._settings
        if origin.model is None or origin.endpoint is None:
            from duale_tui.harness.models.offline import OfflineModel

            return self._scripted or OfflineModel(self._clock, settings.pace)
        from duale_tui.harness.models.chat.model import open_chat_model

        return await parts.enter_async_context(
            open_chat_model(
                name=origin.model,
                url=origin.endpoint,
                key=credential.secret if credential else None,
                key_variable=credential.variable if credential else None,
                context_tokens=settings.chosen_context_tokens(origin),
                extra_body=settings.extra_body(origin),
                clock=self._clock,
            )
        )

    async def _mcp(self) -> "list[ToolSource]":
        if not self._settings.mcp:
            return []
        from duale_tui.harness.tools.mcp.source import open_mcp

        connections = [mcp_connection(name, server) for name, server in self._settings.mcp.items()]
        log_dir = self._settings.data_dir
        return [await self._pool.get("mcp", lambda: open_mcp(connections, log_dir=log_dir, approve=self._approve))]


def mcp_connection(name: str, server: McpSettings) -> "Connection":
    """Raise `UsageError` if these settings could never work."""
    from duale_tui.harness.tools.mcp.connection import Connection

    return Connection(name=name, timeout_seconds=server.timeout, **server.model_dump(exclude={"timeout"}))


async def list_models(origin: Origin, settings: Settings) -> list[str]:
    """Return the models that the origin's server lists, or raise `DualeError`."""
    await _import("harness.models.chat.model")
    from duale_tui.harness.models.chat.model import model_names

    credential = await anyio.to_thread.run_sync(credential_for, origin, settings)
    return await model_names(
        url=origin.endpoint or settings.model_url,
        key=credential.secret if credential else None,
        key_variable=credential.variable if credential else None,
        clock=SystemClock(),
    )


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
    scripted: "ScriptedModel | None" = None,
) -> AsyncIterator[Backends]:
    toolset = None
    if tools or settings.tools:
        from duale_tui.toolhost.toolset import ToolSet

        toolset = ToolSet(tools, settings.tools, settings.secrets())
        toolset.pauses_before_retry = scripted is None
    async with open_pool() as pool:
        yield Backends(settings, pool, clock, toolset, approve, index_at_once, scripted)


@asynccontextmanager
async def open_session(
    settings: Settings,
    *,
    attended: bool = False,
    index_at_once: bool | None = None,
    recorded: bool = True,
    clock: Clock | None = None,
    tools: Sequence["SdkTool"] = (),
    program: Program | None = None,
    max_running: float | None = None,
    on_unrecorded: Callable[[StorageError], None] | None = None,
) -> AsyncIterator[Workspace]:
    """Open the workspace that the settings describe.

    In an `attended` session a Tool Call can wait for approval from any app on the data folder, and the Library is
    indexed at once unless `index_at_once` says otherwise. One that is not `recorded` leaves the journal alone. With
    `on_unrecorded`, a journal that cannot be written is reported there, and Tasks are sent all the same.
    """
    clock = clock or SystemClock()
    async with AsyncExitStack() as parts:
        journal = await _open_journal(settings.data_dir if recorded else None, clock, on_unrecorded, parts)
        if recorded:
            parts.push_async_callback(_erase_deleted_documents, settings.data_dir)
        approvals = Approvals(journal)
        backends = await parts.enter_async_context(
            open_backends(
                settings,
                clock,
                tools=tools,
                approve=_approver(approvals, attended, program),
                scripted=program.model if program else None,
                index_at_once=attended if index_at_once is None else index_at_once,
            )
        )
        async with open_workspace(
            journal,
            BackendAccess(
                backends.open,
                backends.library,
                backends.remote_libraries,
                settings.prices,
            ),
            home=settings.origin(),
            clock=clock,
            max_running=max_running or settings.max_running,
            approvals=approvals,
            tool_names=backends.tool_names,
            on_unrecorded=on_unrecorded,
        ) as workspace:
            yield workspace


def _approver(approvals: Approvals, attended: bool, program: Program | None) -> Approver:
    if program is None:
        return approvals.ask if attended else approvals.ask_nobody
    if program.approve is None:
        return approvals.ask_an_open_app
    from duale_tui.toolhost.execution import as_approver

    return as_approver(program.approve)


async def _erase_deleted_documents(data_dir: Path) -> None:
    """This is done as a session ends, where no Task and no first frame waits for it."""
    if await anyio.Path(data_dir, "libraries").is_dir():
        from duale_tui.library.indexer import erase_deleted

        await erase_deleted(data_dir)


async def _open_journal(
    data_dir: Path | None, clock: Clock, on_unrecorded: Callable[[StorageError], None] | None, parts: AsyncExitStack
) -> Journal:
    try:
        journal = await parts.enter_async_context(open_journal(data_dir, clock))
        if on_unrecorded and journal.unwritable:
            raise journal.unwritable
    except StorageError as fault:
        if on_unrecorded is None or isinstance(fault, UpgradeBlockedError):  # which holds for the other stores too
            raise
        on_unrecorded(fault)
        return await parts.enter_async_context(open_journal(None, clock))
    return journal
