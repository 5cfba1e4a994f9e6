"""What the commands share: opening the workspace, finding the Task that is named, and checking flags against it."""

from collections.abc import AsyncIterator, Collection, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import NamedTuple

from duale_tui import connect
from duale_tui.cli import console
from duale_tui.config.choices import chosen_origin, contradicted
from duale_tui.config.settings import Settings
from duale_tui.journal.entries import Entry
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.errors import DualeError, StorageError, UsageError
from duale_tui.sdk.events import Envelope
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.requests import is_task_id
from duale_tui.sdk.state import TaskState
from duale_tui.tables.store import TableStore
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
    """As `connect.open_session`, and say what could not be written: a detached table's output, or the journal."""
    async with connect.open_session(
        settings, attended=attended, recorded=recorded, index_at_once=index_at_once, clock=clock
    ) as workspace:
        await _tell_of_unwritten_outputs(workspace)
        yield workspace
    if workspace.archive.fault:
        console.complain(f"The journal is missing the latest events. {workspace.archive.fault}")


async def _tell_of_unwritten_outputs(workspace: Workspace) -> None:
    for summary in await TableStore(*workspace.extend()).summaries():
        if summary.output_fault:
            advice = "Repeat its command, or export it from the app."
            console.complain(f"The table {summary.name} ended, but was not written. {summary.output_fault} {advice}")


def without_tools(settings: Settings) -> Settings:
    """For a command that serves no Tool Call: it neither runs the Tools file nor fails with it."""
    return settings.model_copy(update={"tools": None})


async def find_known(workspace: Workspace, prefix: str, settings: Settings) -> Entry:
    entry = await workspace.archive.find(prefix)
    if entry is None:
        raise no_such_task(prefix)
    check_flags_agree(f"Task {entry.task_id}", entry.origin, settings)
    return entry


def no_such_task(prefix: str) -> UsageError:
    return UsageError(f"No Task ID in the journal starts with {prefix[:140]!r}. See duale-tui list.")


def check_flags_agree(subject: str, origin: Origin, settings: Settings, *, may_change: Collection[str] = ()) -> None:
    """Raise `UsageError` if a flag says that a known Task or table ran somewhere else than it did."""
    for name in contradicted(origin, settings):
        if name not in may_change:
            raise UsageError(f"{subject} belongs to {origin}. Leave out {settings.sources[name]}.")


class NamedTask(NamedTuple):
    state: TaskState
    earlier: Iterable[Envelope]
    """Its events so far."""


@asynccontextmanager
async def open_tasks(
    prefixes: Sequence[str], settings: Settings
) -> AsyncIterator[tuple[Workspace, list[NamedTask | DualeError]]]:
    """Open the Tasks that are named, to follow or stop them. That works even when the journal cannot be opened.

    A name that leads to no usable Task has its error in the Task's place.
    """
    async with AsyncExitStack() as session:
        try:
            workspace = await session.enter_async_context(open_session(settings))
            tasks = [await _open_named(workspace, prefix, settings) for prefix in prefixes]
        except StorageError as error:
            if not any(map(is_task_id, prefixes)):
                raise StorageError(f"{error} Without the journal, give the whole Task ID.") from error
            console.complain(f"{error} Going on without the journal, on the {settings.backend} backend.")
            await session.aclose()
            workspace = await session.enter_async_context(open_session(settings, recorded=False))
            tasks = [await _open_named(workspace, prefix, settings) for prefix in prefixes]
        yield workspace, tasks


async def _open_named(workspace: Workspace, prefix: str, settings: Settings) -> NamedTask | DualeError:
    try:
        entry = await workspace.archive.find(prefix)
        if entry:
            check_flags_agree(f"Task {entry.task_id}", entry.origin, settings)
        elif is_task_id(prefix):
            chosen_origin(settings)  # the Task is looked for there
        else:
            return no_such_task(prefix)
        state, earlier = await workspace.open_task(entry.task_id if entry else prefix)
        if not state.ended:
            connect.check_usable(state.origin.model_copy(update={"library": None}), settings)
    except StorageError:
        raise
    except DualeError as error:
        return error
    return NamedTask(state, earlier)
