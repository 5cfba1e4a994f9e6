"""Following one Task without the app, until its outcome or until the user leaves."""

import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AbstractContextManager

import anyio

from duale_tui.cli import console
from duale_tui.cli.console import Exit, OutputError
from duale_tui.cli.reports import JsonReport, TextReport
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.concurrency import background_tasks
from duale_tui.sdk.errors import UsageError
from duale_tui.sdk.events import ContentDelta, Envelope, Notice, TaskSending
from duale_tui.sdk.requests import PROGRAM_CLOSED
from duale_tui.sdk.state import Status, Submission, TaskState
from duale_tui.text.cleaning import one_line
from duale_tui.workspace.workspace import Workspace

ANNOUNCE_WITHIN_SECONDS = 2.0
INDEXING_REPORT_SECONDS = 5.0

_EXITS = {
    Status.COMPLETED: Exit.OK,
    Status.FAILED: Exit.FAILED,
    Status.NOT_SENT: Exit.FAILED,
    Status.STOPPED: Exit.STOPPED,
}


def leaving_signals() -> AbstractContextManager[AsyncIterator[signal.Signals]]:
    # Under nohup, closing the terminal must not end the Task.
    hang_up = () if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else (signal.SIGHUP,)
    return anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, *hang_up)


async def until_told_to_leave(
    workspace: Workspace, signals: AsyncIterator[int], stop: Callable[[], Awaitable[None]] | None
) -> int:
    """Return the signal to leave on. The first Ctrl+C only calls any `stop`. Other signals wind the workspace down."""
    number = await anext(signals)
    if number == signal.SIGINT and stop:
        await stop()
        number = await anext(signals)
    if number != signal.SIGINT:
        await workspace.lifetime.wind_down(reason=PROGRAM_CLOSED)
    return number


class HeadlessWatcher:
    def __init__(self, workspace: Workspace, state: TaskState, *, as_json: bool) -> None:
        self._workspace, self._state = workspace, state
        self._as_json = as_json
        self._report = JsonReport(state) if as_json else TextReport(state, workspace.backends.prices(state.origin))
        self._notices_told = 0
        self._approvals_told: set[str] = set()
        self._begun = False
        self._has_text = False
        self._output_fault: OutputError | None = None

    async def watch(self, signals: AsyncIterator[int], *, stops: bool, earlier: Iterable[Envelope] = ()) -> Exit:
        """Report the Task to its end. If `stops`, the first Ctrl+C requests a Stop rather than leaving."""
        workspace, state = self._workspace, self._state
        for envelope in earlier:
            self._tell(envelope)
        self._tell_approvals()
        unsubscribe = workspace.tasks.subscribe(self._tell_approvals, self._on_event)
        async with background_tasks() as group:

            async def stop() -> None:
                console.remark("\nRequesting a Stop. Press Ctrl+C again to leave without the outcome.")
                group.start_soon(workspace.stop, state, "Interrupted with Ctrl+C")

            async def leave_on_signal() -> None:
                await until_told_to_leave(workspace, signals, stop if stops else None)
                group.cancel_scope.cancel()

            group.start_soon(leave_on_signal)
            group.start_soon(self._announce_if_slow)
            await workspace.wait(state)
        unsubscribe()
        return self.conclude()

    async def detach(self, signals: AsyncIterator[int]) -> Exit:
        """Wait only for the Task's acceptance. Whoever leaves before that is told the ID, as it may have arrived."""
        workspace, state = self._workspace, self._state
        async with background_tasks() as group:

            async def leave() -> None:
                await anext(signals)
                await workspace.lifetime.wind_down(reason=PROGRAM_CLOSED)
                group.cancel_scope.cancel()

            group.start_soon(leave)
            await workspace.wait_until_sent(state)
        if state.submission is not Submission.ACCEPTED:
            return self.conclude()
        if self._as_json:
            self._report.begin()
        else:
            console.line(state.task_id)
        for notice in state.notices:
            console.remark(notice)
        console.remark(f"Accepted. To follow it: duale-tui watch {state.task_id}")
        return Exit.OK

    async def report_indexing(self) -> None:
        """Say now and then how far the Library is, since scans can take minutes. It never breaks into the answer."""
        if not capabilities_of(self._state.origin).has_library:
            return
        said = ""
        while True:
            await anyio.sleep(INDEXING_REPORT_SECONDS)
            if self._has_text:
                return
            try:
                library = await self._workspace.backends.library(self._state.origin)
            except UsageError:  # its folder has gone, which the Task reports itself
                return
            summary = one_line(library.summary())
            if library.progress and summary != said:
                console.remark(summary)
                said = summary

    def conclude(self) -> Exit:
        if self._output_fault:
            raise self._output_fault
        self._begin()
        self._report.end()
        entry = self._workspace.tasks.entries.get(self._state.task_id)
        if entry and self._state.ended:
            self._workspace.archive.mark_read(entry)
        return _EXITS.get(self._state.status(self._workspace.clock.now()), Exit.NO_OUTCOME)

    def _on_event(self, envelope: Envelope) -> None:
        if envelope.task_id == self._state.task_id:
            try:
                self._tell(envelope)
            except OutputError as error:  # raised once the outcome is safe in the journal
                self._output_fault = error

    def _tell(self, envelope: Envelope) -> None:
        # The ID is announced on acceptance, so that whoever reads it can at once stop or continue the Task.
        if isinstance(envelope.event, TaskSending) or (isinstance(envelope.event, Notice) and not self._begun):
            return
        self._begin()
        if isinstance(envelope.event, ContentDelta):
            self._has_text = True
        if not isinstance(envelope.event, Notice):
            self._report.event(envelope.event)

    def _tell_approvals(self) -> None:
        for request in self._workspace.approvals.pending:
            if request.task_id == self._state.task_id and request.tool_call_id not in self._approvals_told:
                self._approvals_told.add(request.tool_call_id)
                self._begin()
                how = "To answer, open duale-tui and press a on this Task."
                self._report.event(Notice(message=f"A call of {one_line(request.name)} waits for approval. {how}"))

    def _begin(self) -> None:
        """Announce the Task unless that is done, and pass on the notices that have not been told."""
        if not self._begun:
            self._begun = True
            self._report.begin()
        for notice in self._state.notices[self._notices_told :]:
            self._notices_told += 1
            self._report.event(Notice(message=notice, about_files=notice in self._state.file_notices))

    async def _announce_if_slow(self) -> None:
        await anyio.sleep(ANNOUNCE_WITHIN_SECONDS)
        self._begin()
