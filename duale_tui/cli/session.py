"""What the commands share: opening the workspace, finding the Task that is named, and checking flags against it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from duale_tui import connect
from duale_tui.cli import console
from duale_tui.config.settings import Settings
from duale_tui.journal.entries import Entry
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.errors import UsageError
from duale_tui.sdk.origin import Origin
from duale_tui.workspace.workspace import Workspace

_IDLE_FLAGS = {"mock": ("model", "model_url"), "local": (), "live": ("library", "identity", "model", "model_url")}


@asynccontextmanager
async def open_session(
    settings: Settings,
    *,
    attended: bool = False,
    recorded: bool = True,
    index_at_once: bool | None = None,
    clock: Clock | None = None,
) -> AsyncIterator[Workspace]:
    """As `connect.open_session`, and say at the end if the journal could not be written."""
    async with connect.open_session(
        settings, attended=attended, recorded=recorded, index_at_once=index_at_once, clock=clock
    ) as workspace:
        yield workspace
    if workspace.journal_fault:
        console.complain(f"The journal is missing the latest events. {workspace.journal_fault}")


def without_tools(settings: Settings) -> Settings:
    """For a command that serves no Tool Call: it neither runs the Tools file nor fails with it."""
    return settings.model_copy(update={"tools": None})


async def find_known(workspace: Workspace, prefix: str) -> Entry:
    if entry := await workspace.find(prefix):
        return entry
    raise no_such_task(prefix)


def no_such_task(prefix: str) -> UsageError:
    return UsageError(f"No Task ID in the journal starts with {prefix[:140]!r}. See duale-tui list.")


def remark_on_idle_flags(origin: Origin, settings: Settings) -> None:
    """Say which flags do nothing here, so that nobody believes that a model or a Library was used."""
    if idle := [settings.sources[name] for name in _IDLE_FLAGS[origin.backend] if settings.from_flag(name)]:
        console.remark(f"The {origin.backend} backend does not use {' or '.join(idle)}. Choose another with --backend.")


def check_flags_agree(entry: Entry, settings: Settings) -> Origin:
    """Return a known Task's origin, or raise `UsageError` if a flag contradicts it."""
    origin = entry.origin
    recorded = {
        "backend": origin.backend,
        "identity": origin.identity,
        "model": origin.model,
        "model_url": origin.endpoint,
        "profile": origin.profile,
    }
    for name, value in recorded.items():
        if settings.from_flag(name) and getattr(settings, name) != value:
            raise UsageError(f"Task {entry.task_id} belongs to {origin}. Leave out {settings.sources[name]}.")
    return origin
