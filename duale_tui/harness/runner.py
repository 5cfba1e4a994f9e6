"""The Tasks that this harness runs, and what reaches them from here and from other processes."""

from contextlib import suppress
from sqlite3 import Connection

import anyio
from anyio.abc import TaskGroup

from duale_tui.harness import problems
from duale_tui.harness.history import HistoryEntry
from duale_tui.harness.limits import POLL_SECONDS
from duale_tui.harness.recording import Recorder
from duale_tui.harness.resources import HarnessResources
from duale_tui.harness.store import inbox, tasks
from duale_tui.harness.work.run import Setup, TaskRun
from duale_tui.sdk.concurrency import Signal
from duale_tui.sdk.errors import RefusedError, StorageError
from duale_tui.sdk.requests import TaskId, TaskRequest
from duale_tui.sdk.tools import ToolResult
from duale_tui.text.cleaning import well_formed


class Runner:
    def __init__(self, resources: HarnessResources, recorder: Recorder, group: TaskGroup) -> None:
        self.closed = False
        self._resources, self._recorder, self._group = resources, recorder, group
        self._runs: dict[TaskId, TaskRun] = {}
        self._started = Signal()

    async def start(self, request: TaskRequest, setup: Setup) -> None:
        resources, task_id, now = self._resources, request.task_id, self._resources.clock.now()
        attachments = await resources.attachments.names_in(request)
        descriptions = {each.key: each.description for each in request.attachments or () if each.description.strip()}
        instruction = HistoryEntry(
            role="instruction",
            text=request.instruction,
            attachments=attachments,
            descriptions=well_formed(descriptions),
            replies_to=request.replies_to,
            cell=request.cell,
        )

        def accept(db: Connection) -> tuple[bool, str | None]:
            known = tasks.find(db, task_id)
            if known:
                if known.identity != resources.identity:
                    raise RefusedError(problems.invalid_request(f"The Task ID {task_id} is taken.", "Choose another."))
                if not known.expired and not tasks.is_same_request(db, known, request, attachments):
                    raise RefusedError(problems.task_id_reused(task_id))
                return False, None
            inbox.drop_lapsed_stops(db, now)
            tasks.add(db, request, resources.identity, resources.server, resources.owner.owner_id, now)
            tasks.append_history(db, task_id, 0, instruction)
            return True, inbox.held_stop(db, task_id, resources.identity)

        # Once accepted it has to run, even if whoever submitted it has stopped waiting.
        with anyio.CancelScope(shield=True):
            new, held_stop = await resources.database.write(accept)
        if not new or self.closed:
            return
        log = self._recorder.open_log(task_id, instruction, request.deadline + setup.patience.answer_window)
        run = self._runs[task_id] = TaskRun(resources, setup, request, now, log)
        if held_stop:
            run.stop(held_stop)
        self._group.start_soon(self._run, task_id, name=f"Task {task_id}")
        self._started.notify()

    async def stop(self, task_id: TaskId, reason: str) -> None:
        resources = self._resources
        if task_id in self._runs:
            self._runs[task_id].stop(reason)
        elif task_id not in self._recorder.logs:
            await resources.database.write(
                lambda db: inbox.post_stop(db, task_id, resources.identity, reason, resources.clock.now())
            )

    async def answer(self, task_id: TaskId, call_id: str, result: ToolResult) -> None:
        resources = self._resources
        if task_id in self._runs:
            self._runs[task_id].hosted_calls.answer(call_id, result)
        elif task_id not in self._recorder.logs:
            await resources.database.write(
                lambda db: inbox.post_result(db, task_id, resources.identity, call_id, result)
            )

    async def poll_inbox(self) -> None:
        """Poll for what other processes sent, but only while a Task runs."""
        while True:
            while not self._runs:
                await self._started.wait()
            # The recorder tells each Task's followers of a faulty store, and the next poll tries again.
            with suppress(StorageError):
                await self._read_inbox()
            await anyio.sleep(POLL_SECONDS)

    async def _read_inbox(self) -> None:
        owner_id = self._resources.owner.owner_id
        stops, results = await self._resources.database.read(lambda db: inbox.addressed_to(db, owner_id))
        for task_id, call_id, result in results:
            if task_id in self._runs:
                self._runs[task_id].hosted_calls.answer(call_id, ToolResult.model_validate_json(result))
        for task_id, reason in stops:
            if task_id in self._runs:
                self._runs[task_id].stop(reason)

    async def _run(self, task_id: TaskId) -> None:
        try:
            await self._runs[task_id].run()
        finally:
            del self._runs[task_id]
