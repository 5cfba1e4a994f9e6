"""Getting one request to its backend: the queue, the parent's acceptance, uploads, then the submission."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import TypeAlias

import anyio

from duale_tui.journal.journal import Journal
from duale_tui.sdk.backend import Backend
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.concurrency import background_tasks
from duale_tui.sdk.errors import DualeError, ProblemError, RefusedError, StorageError, UnconfirmedError
from duale_tui.sdk.events import ConnectionChanged, TaskAccepted, TaskQueued, TaskSending
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.problems import Problem
from duale_tui.sdk.requests import TaskRequest
from duale_tui.sdk.state import Status, Submission, TaskState
from duale_tui.workspace.known import KnownTasks

OpenBackend: TypeAlias = Callable[[Origin], Awaitable[Backend]]


def unsent(code: str, detail: str, advice: str = "Send it again when you want it to run.") -> Problem:
    return Problem(title="Not sent", status=400, error_code=code, detail=detail, advice=advice)


WITHDRAWN = unsent("WITHDRAWN", "It was withdrawn before it was sent.")


@dataclass(eq=False)
class Job:
    """This process's work on one Task."""

    state: TaskState
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    backend: Backend | None = None
    withdrawal: anyio.CancelScope | None = None
    """Set for as long as nothing has been sent."""
    sends: bool = False
    accepted_at: datetime | None = None
    activity: str = ""


class Sender:
    def __init__(
        self, known: KnownTasks, journal: Journal, open_backend: OpenBackend, clock: Clock, max_running: int
    ) -> None:
        self._known, self._journal, self._open_backend, self._clock = known, journal, open_backend, clock
        self._places = anyio.CapacityLimiter(max_running)

    async def send(self, job: Job, request: TaskRequest, files: Sequence[Path]) -> bool:
        """Return whether the Task was accepted; its state says why not. Call `release` when done with the Task."""
        state = job.state
        # After an earlier try that may have arrived, no refusal of this one proves that there is no Task.
        may_have_arrived = job.withdrawal is None
        try:
            with job.withdrawal or anyio.CancelScope() as preparing:
                if not may_have_arrived:
                    await self._take_place(job, request)
                self._known.observe(state, TaskSending())
                job.backend = backend = await self._open_backend(state.origin)
                await self._wait_for_parent(job, request)
                request = await self._upload(job, backend, request, files)
                await self._journal.take_over(request)
                await self._journal.flush()
            if preparing.cancel_called:
                raise RefusedError(WITHDRAWN)
            state.request, job.withdrawal = request, None
            await backend.submit(request)
        except DualeError as error:
            if may_have_arrived or isinstance(error, UnconfirmedError):
                detail = f"Its acceptance was not seen, so it may be running. {error}"
                self._known.observe(state, ConnectionChanged(state="given_up", detail=detail))
            else:
                await self._known.mark_not_sent(state, _as_problem(error))
            return False
        finally:
            job.withdrawal, job.activity = None, ""
        job.accepted_at = self._clock.now()
        self._known.observe(state, TaskAccepted(origin=backend.origin))
        return True

    def release(self, job: Job) -> None:
        if job in self._places.statistics().borrowers:
            self._places.release_on_behalf_of(job)

    async def _take_place(self, job: Job, request: TaskRequest) -> None:
        try:
            self._places.acquire_on_behalf_of_nowait(job)
            return
        except anyio.WouldBlock:
            self._known.observe(job.state, TaskQueued())

        async def expire() -> None:
            await self._clock.sleep_until(request.deadline)
            detail = "Its deadline passed while it was queued."
            raise RefusedError(unsent("DEADLINE_PASSED", detail, "Give it a later deadline, or raise max_running."))

        async with background_tasks() as waiting:
            waiting.start_soon(expire)
            await self._places.acquire_on_behalf_of(job)

    async def _wait_for_parent(self, job: Job, request: TaskRequest) -> None:
        if request.parent_task_id not in self._known.entries:
            return  # there is none, or only the backend can tell
        parent = await self._known.load(request.parent_task_id)
        while parent.submission is not Submission.ACCEPTED:
            if parent.status(self._clock.now()) in (Status.NOT_SENT, Status.OUTCOME_NOT_SEEN):
                detail = "Its parent is not known to have been accepted."
                raise RefusedError(unsent("PARENT_NOT_ACCEPTED", detail, "Send the parent again, then this branch."))
            self._report(job, "Waiting for the parent to be accepted")
            await self._known.progressed.wait()
        self._report(job, "")

    async def _upload(self, job: Job, backend: Backend, request: TaskRequest, files: Sequence[Path]) -> TaskRequest:
        if not files or request.attachments:
            return request
        try:
            uploaded = [
                await backend.upload(request.task_id, file, lambda line: self._report(job, line)) for file in files
            ]
        except UnconfirmedError as error:  # whatever became of the file, the Task itself has not left
            raise RefusedError(error.problem) from error
        self._report(job, "")
        return request.model_copy(update={"attachments": uploaded})

    def _report(self, job: Job, activity: str) -> None:
        job.activity = activity
        self._known.changed()


def _as_problem(error: DualeError) -> Problem:
    if isinstance(error, ProblemError):
        return error.problem
    code = "STORAGE_FAULT" if isinstance(error, StorageError) else "CANNOT_SEND"
    return unsent(code, str(error), "Then send it again.")
