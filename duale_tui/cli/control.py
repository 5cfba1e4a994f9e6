"""`duale-tui watch` and `stop`. Both work even when the journal cannot be opened."""

from argparse import Namespace
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from duale_tui.cli import console
from duale_tui.cli.attending import Attendant, leaving_signals
from duale_tui.cli.console import Exit
from duale_tui.cli.session import check_flags_agree, no_such_task, open_session, without_tools
from duale_tui.connect import check_usable
from duale_tui.sdk.errors import StorageError
from duale_tui.sdk.events import Envelope
from duale_tui.sdk.requests import is_task_id
from duale_tui.sdk.state import Submission, TaskState
from duale_tui.settings import Settings
from duale_tui.workspace.workspace import Workspace


async def watch(arguments: Namespace, settings: Settings) -> Exit:
    async with _open_task(arguments.id, settings) as (workspace, state, earlier):
        with leaving_signals() as signals:
            workspace.jobs.attach(state)
            attendant = Attendant(workspace, state, as_json=arguments.json)
            replayed = earlier if arguments.json or not state.ended else ()
            return await attendant.attend(signals, stops=False, earlier=replayed)


async def stop(arguments: Namespace, settings: Settings) -> Exit:
    async with _open_task(arguments.id, without_tools(settings)) as (workspace, state, _):
        await workspace.archive.settle()
        if state.ended:
            console.remark(f"Task {state.task_id} has already ended: {state.status(workspace.clock.now())}.")
            return Exit.OK
        await workspace.stop(state, arguments.reason)
        if state.stop_problem:
            console.complain(f"The Stop was not confirmed. {state.stop_problem}")
            return Exit.FAILED
        console.line(f"Stop requested for {state.task_id}.")
        if state.task_id not in workspace.known.entries:
            console.remark(f"It is not in the journal, so the Stop went to {state.origin}, which accepts any ID.")
        elif state.submission is Submission.QUEUED:
            console.remark("It is queued in another process, which will withdraw it.")
        console.remark(f"Only its outcome tells whether it stopped: duale-tui watch {state.task_id}")
        return Exit.OK


@asynccontextmanager
async def _open_task(prefix: str, settings: Settings) -> AsyncIterator[tuple[Workspace, TaskState, list[Envelope]]]:
    async with AsyncExitStack() as session:
        try:
            workspace = await session.enter_async_context(open_session(settings))
            entry = await workspace.archive.find(prefix)
            stored = await workspace.journal.load(entry.task_id) if entry else None
        except StorageError as error:
            if not is_task_id(prefix):
                raise StorageError(f"{error} Without the journal, give the whole Task ID.") from error
            console.complain(f"{error} Going on without the journal, on the {settings.backend} backend.")
            await session.aclose()
            workspace, stored = await session.enter_async_context(open_session(settings, recorded=False)), None
        if stored:
            check_flags_agree(stored.entry, settings)
            state = stored.state
        elif is_task_id(prefix):
            state = TaskState(prefix, workspace.home, workspace.clock.now())
        else:
            raise no_such_task(prefix)
        if not state.ended:
            check_usable(state.origin.model_copy(update={"library": None}), settings)
        workspace.known.admit(state, stored.entry if stored else None)
        yield workspace, state, stored.envelopes if stored else []
