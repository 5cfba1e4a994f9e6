"""`duale-tui watch` and `stop`. Both work even when the journal cannot be opened."""

from argparse import Namespace
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager

from duale_tui.cli import console
from duale_tui.cli.console import Exit
from duale_tui.cli.session import check_flags_agree, no_such_task, open_session, without_tools
from duale_tui.cli.watching import HeadlessWatcher, leaving_signals
from duale_tui.config.settings import Settings
from duale_tui.connect import check_usable
from duale_tui.sdk.errors import StorageError
from duale_tui.sdk.events import Envelope
from duale_tui.sdk.requests import is_task_id
from duale_tui.sdk.state import Submission, TaskState
from duale_tui.workspace.workspace import Workspace


async def watch(arguments: Namespace, settings: Settings) -> Exit:
    async with _open_task(arguments.id, settings) as (workspace, state, earlier):
        with leaving_signals() as signals:
            workspace.follow(state)
            watcher = HeadlessWatcher(workspace, state, settings, as_json=arguments.json)
            replayed = earlier if arguments.json or not state.ended else ()
            return await watcher.watch(signals, stops=False, earlier=replayed)


async def stop(arguments: Namespace, settings: Settings) -> Exit:
    async with _open_task(arguments.id, without_tools(settings)) as (workspace, state, _):
        await workspace.settle()
        if state.ended:
            console.remark(f"Task {state.task_id} has already ended: {state.status(workspace.clock.now())}.")
            return Exit.OK
        await workspace.stop(state, arguments.reason)
        if state.stop_problem:
            console.complain(f"The Stop was not confirmed. {state.stop_problem}")
            return Exit.FAILED
        console.line(f"Stop requested for {state.task_id}.")
        if state.task_id not in workspace.entries:
            console.remark(f"It is not in the journal, so the Stop went to {state.origin}, which accepts any ID.")
        elif state.submission is Submission.QUEUED:
            console.remark("It is queued in another process, which will withdraw it.")
        console.remark(f"Only its outcome tells whether it stopped: duale-tui watch {state.task_id}")
        return Exit.OK


@asynccontextmanager
async def _open_task(prefix: str, settings: Settings) -> AsyncIterator[tuple[Workspace, TaskState, Iterable[Envelope]]]:
    async with AsyncExitStack() as session:
        try:
            workspace = await session.enter_async_context(open_session(settings))
            entry = await workspace.find(prefix)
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
        if not state.ended:
            check_usable(state.origin.model_copy(update={"library": None}), settings)
        yield workspace, state, earlier
