"""What the commands share: opening the workspace, finding the Task that is named, and checking flags against it."""

from collections.abc import AsyncIterator, Collection, Iterable
from contextlib import AsyncExitStack, asynccontextmanager

from duale_tui import connect
from duale_tui.cli import console
from duale_tui.config.choices import chosen_origin, contradicted
from duale_tui.config.settings import Settings
from duale_tui.journal.entries import Entry
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.errors import StorageError, UsageError
from duale_tui.sdk.events import Envelope
from duale_tui.sdk.requests import is_task_id
from duale_tui.sdk.state import TaskState
from duale_tui.workspace.workspace import Workspace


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
    if workspace.archive.fault:
        console.complain(f"The journal is missing the latest events. {workspace.archive.fault}")


def without_tools(settings: Settings) -> Settings:
    """For a command that serves no Tool Call: it neither runs the Tools file nor fails with it."""
    return settings.model_copy(update={"tools": None})


async def find_known(workspace: Workspace, prefix: str, settings: Settings) -> Entry:
    entry = await workspace.archive.find(prefix)
    if entry is None:
        raise no_such_task(prefix)
    check_flags_agree(entry, settings)
    return entry


def no_such_task(prefix: str) -> UsageError:
    return UsageError(f"No Task ID in the journal starts with {prefix[:140]!r}. See duale-tui list.")


def check_flags_agree(entry: Entry, settings: Settings, *, may_change: Collection[str] = ()) -> None:
    """Raise `UsageError` if a flag says that a known Task ran somewhere else than it did."""
    for name in contradicted(entry.origin, settings):
        if name not in may_change:
            raise UsageError(f"Task {entry.task_id} belongs to {entry.origin}. Leave out {settings.sources[name]}.")


@asynccontextmanager
async def open_task(prefix: str, settings: Settings) -> AsyncIterator[tuple[Workspace, TaskState, Iterable[Envelope]]]:
    """Open the Task that is named, to follow or stop it. That works even when the journal cannot be opened."""
    async with AsyncExitStack() as session:
        try:
            workspace = await session.enter_async_context(open_session(settings))
            entry = await workspace.archive.find(prefix)
            if entry is None and not is_task_id(prefix):
                raise no_such_task(prefix)
            state, earlier = await workspace.open_task(entry.task_id if entry else prefix)
        except StorageError as error:
            if not is_task_id(prefix):
                raise StorageError(f"{error} Without the journal, give the whole Task ID.") from error
            console.complain(f"{error} Going on without the journal, on the {settings.backend} backend.")
            await session.aclose()
            workspace, entry = await session.enter_async_context(open_session(settings, recorded=False)), None
            state, earlier = await workspace.open_task(prefix)
        if entry:
            check_flags_agree(entry, settings)
        else:
            chosen_origin(settings)  # the Task is looked for there
        if not state.ended:
            connect.check_usable(state.origin.model_copy(update={"library": None}), settings)
        yield workspace, state, earlier
