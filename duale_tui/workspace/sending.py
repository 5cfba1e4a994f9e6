"""Getting one request to its backend: the queue, the parent's acceptance, uploads, then the submission."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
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
from duale_tui.workspace.neighbours import Neighbours

OpenBackend: TypeAlias = Callable[[Origin], Awaitable[Backend]]


def unsent(code: str, detail: str, advice: str = "Send it again when you want it to run.") -> Problem:
    # Not validated, since building the validator for these constants would add to every start-up.
    return Problem.model_construct(title="Not sent", status=400, error_code=code, detail=detail, advice=advice)


WITHDRAWN = unsent("WITHDRAWN", "It was withdrawn before it was sent.")
_DEADLINE_PASSED = unsent(
    "DEADLINE_PASSED", "Its deadline passed while it was queued.", "Give it a later deadline, or raise max_running."
)
_PARENT_NOT_ACCEPTED = unsent(
    "PARENT_NOT_ACCEPTED", "Its parent is not known to have been accepted.", "Send the parent again, then this branch."
)


@dataclass(eq=False)
class Job:
    """This process's work on one Task."""

    state: TaskState
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    backend: Backend | None = None
    withdrawal: anyio.CancelScope | None = None
    """Set for as long as nothing has been sent."""
    sends: bool = False
    activity: str = ""


class Sender:
    def __init__(
        self,
        known: KnownTasks,
        journal: Journal,
        neighbours: Neighbours,
        open_backend: OpenBackend,
        clock: Clock,
        max_running: int,
    ) -> None:
        self._known, self._journal, self._neighbours = known, journal, neighbours
        self._open_backend, self._clock = open_backend, clock
        self._places = anyio.CapacityLimiter(max_running)

    async def send(self, job: Job, request: TaskRequest, files: Sequence[Path]) -> bool:
        """Return whether a claimed Task was accepted; its state says why not. Call `release` when done with it."""
        state = job.state
        # After an earlier try that may have arrived, no refusal of this one proves that there is no Task.
        may_have_arrived = job.withdrawal is None
        try:
            with job.withdrawal or anyio.CancelScope() as preparing:
                if not may_have_arrived:
                    await self._wait_turn(job, request)
                self._known.observe(state, TaskSending())
                job.backend = backend = await self._open_backend(state.origin)
                state.request = request = await self._upload(job, backend, request, files)
                # Write, then read, as a process that stops it does: one of the two is then sure to see the other.
                await self._journal.flush()
                await self._neighbours.catch_up()
            if preparing.cancel_called:
                raise RefusedError(WITHDRAWN)
            job.withdrawal = None
            await backend.submit(request)
        except DualeError as error:
            job.withdrawal = None
            if may_have_arrived or isinstance(error, UnconfirmedError):
                detail = f"Its acceptance was not seen, so it may be running. {error}"
                self._known.observe(state, ConnectionChanged(state="given_up", detail=detail))
            else:
                await self._known.mark_not_sent(state, _as_problem(error))
            return False
        finally:
            job.withdrawal, job.activity = None, ""
        self._known.observe(state, TaskAccepted(origin=backend.origin))
        return True

    def release(self, job: Job) -> None:
        if job in self._places.statistics().borrowers:
            self._places.release_on_behalf_of(job)

    async def _wait_turn(self, job: Job, request: TaskRequest) -> None:
        await self._take_place(job, request)
        if request.parent_task_id not in self._known.entries:
            return  # there is none, or only the backend can tell
        parent = await self._known.load(request.parent_task_id)
        if parent.submission is Submission.QUEUED:
            # It may be behind this Task, and waiting for the very place that this one has.
            self.release(job)
            self._known.observe(job.state, TaskQueued())
            await self._wait_for_acceptance(parent, job, request)
            await self._take_place(job, request)
        elif parent.submission is not Submission.ACCEPTED:
            await self._wait_for_acceptance(parent, job, request)

    async def _take_place(self, job: Job, request: TaskRequest) -> None:
        try:
            self._places.acquire_on_behalf_of_nowait(job)
        except anyio.WouldBlock:
            self._known.observe(job.state, TaskQueued())
            async with self._before_deadline(request):
                await self._places.acquire_on_behalf_of(job)

    async def _wait_for_acceptance(self, parent: TaskState, job: Job, request: TaskRequest) -> None:
        self._report(job, "Waiting for the parent to be accepted")
        async with self._before_deadline(request):
            while parent.submission is not Submission.ACCEPTED:
                if parent.status(self._clock.now()) in (Status.NOT_SENT, Status.OUTCOME_NOT_SEEN):
                    raise RefusedError(_PARENT_NOT_ACCEPTED)
                await self._known.progressed.wait()
        self._report(job, "")

    @asynccontextmanager
    async def _before_deadline(self, request: TaskRequest) -> AsyncIterator[None]:
        async def expire() -> None:
            await self._clock.sleep_until(request.deadline)
            expired.set()  # the wall clock may yet be set back
            group.cancel_scope.cancel()

        expired = anyio.Event()
        async with background_tasks() as group:
            group.start_soon(expire)
            yield
        if expired.is_set() or self._clock.now() >= request.deadline:
            raise RefusedError(_DEADLINE_PASSED)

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
        request = request.model_copy(update={"attachments": uploaded})
        await self._journal.amend(request, job.state.submitted_at)
        return request

    def _report(self, job: Job, activity: str) -> None:
        job.activity = activity
        self._known.changed()


def _as_problem(error: DualeError) -> Problem:
    if isinstance(error, ProblemError):
        return error.problem
    code = "STORAGE_FAULT" if isinstance(error, StorageError) else "CANNOT_SEND"
    return unsent(code, str(error), "Then send it again.")
