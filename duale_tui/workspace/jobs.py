"""One background job for each Task that this process sends or follows, each behind its own fault boundary."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from duale_tui.journal.journal import Journal
from duale_tui.sdk.backend import Backend, capabilities_of
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.concurrency import background_tasks
from duale_tui.sdk.errors import DualeError, ProblemError, StorageError
from duale_tui.sdk.events import ConnectionChanged, StopRequested, StopUndelivered
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.problems import Problem
from duale_tui.sdk.requests import TaskId, TaskRequest, check_stop_reason
from duale_tui.sdk.state import Submission, TaskState
from duale_tui.workspace.following import Follower
from duale_tui.workspace.known import KnownTasks
from duale_tui.workspace.neighbours import Neighbours
from duale_tui.workspace.sending import Job, OpenBackend, Sender

logger = logging.getLogger(__name__)

DEFAULT_STOP_REASON = "Stopped by the user"


class Jobs:
    def __init__(
        self,
        known: KnownTasks,
        journal: Journal,
        neighbours: Neighbours,
        open_backend: OpenBackend,
        clock: Clock,
        group: TaskGroup,
        max_running: int,
    ) -> None:
        self.running: dict[TaskId, Job] = {}
        self._known, self._journal, self._neighbours = known, journal, neighbours
        self._open_backend, self._group = open_backend, group
        self._sender = Sender(known, journal, neighbours, open_backend, clock, max_running)
        self._follower = Follower(known, journal, neighbours, clock)
        neighbours.on_stop.append(self._withdraw)

    def send(self, state: TaskState, request: TaskRequest, files: Sequence[Path], *, may_have_arrived: bool) -> None:
        """Send and follow a Task that this process has claimed in the journal."""

        async def work(job: Job) -> None:
            if await self._sender.send(job, request, files):
                # A Stop that overtook its Task is not guaranteed to be held for it.
                await self._neighbours.catch_up()
                await self._follow(job, repeat_stop=True)

        self._begin(Job(state, sends=True, withdrawal=None if may_have_arrived else anyio.CancelScope()), work)

    def attach(self, state: TaskState, *, repeat_stop: bool = False) -> None:
        """Follow a Task that was sent earlier, or by another process. It is never sent from here."""

        async def work(job: Job) -> None:
            await self._follower.wait_for_sender(state)
            if not state.ended:
                await self._follow(job, repeat_stop=repeat_stop)

        if state.ended or state.task_id in self.running:
            return
        if capabilities_of(state.origin).runs_remotely and state.submission is Submission.ACCEPTED:
            self._known.observe(state, ConnectionChanged(state="reconnecting", detail="Re-attaching to its events."))
        else:
            self._known.observe(state, ConnectionChanged(state="connected"))
        self._begin(Job(state), work)

    async def stop(self, state: TaskState, reason: str) -> None:
        """Request a Stop. If it cannot be delivered, the Task's state says why."""
        if self._mark_stop(state, reason):
            await self._carry_stop(state)

    def stop_soon(self, state: TaskState, reason: str) -> None:
        """As `stop`, but the request is in the Task's state on return, and is delivered in the background."""
        if self._mark_stop(state, reason):
            self._group.start_soon(self._carry_stop, state)

    def _mark_stop(self, state: TaskState, reason: str) -> bool:
        """Return whether there is a Stop to deliver: a Task that has not been sent is simply withdrawn."""
        if state.ended or self._withdraw(state.task_id):
            return False
        self._known.observe(state, StopRequested(reason=check_stop_reason(reason.strip() or DEFAULT_STOP_REASON)))
        return True

    async def _carry_stop(self, state: TaskState) -> None:
        if state.submission is not Submission.ACCEPTED and state.request and not self._is_sent_from_here(state):
            # The process that holds it reads the journal just before it sends, and again once the Task is accepted.
            try:
                await self._journal.flush()
            except StorageError as error:
                if state.submission is Submission.QUEUED:
                    self._known.observe(state, StopUndelivered(problem=_stop_problem(error)))
                    return
            await self._neighbours.catch_up()
        if state.submission in (Submission.SENDING, Submission.ACCEPTED):
            await self._deliver_stop(state)

    async def wait(self, task_id: TaskId) -> None:
        while task_id in self.running:
            await self._known.progressed.wait()

    async def backend_of(self, state: TaskState) -> Backend:
        if (job := self.running.get(state.task_id)) and job.backend:
            return job.backend
        return await self.backend_at(state.origin)

    async def backend_at(self, origin: Origin) -> Backend:
        # Following, stopping and forgetting read no documents, so they must work after the Library folder has gone.
        return await self._open_backend(origin.model_copy(update={"library": None}))

    def _withdraw(self, task_id: TaskId) -> bool:
        if (job := self.running.get(task_id)) and job.withdrawal:
            job.withdrawal.cancel()
            return True
        return False

    def _is_sent_from_here(self, state: TaskState) -> bool:
        return state.task_id in self.running and self.running[state.task_id].sends

    async def _follow(self, job: Job, *, repeat_stop: bool) -> None:
        job.backend = await self.backend_of(job.state)
        async with background_tasks() as group:
            if repeat_stop and job.state.stop_requested_at:
                group.start_soon(self._deliver_stop, job.state)
            await self._follower.follow(job.state, job.backend)

    async def _deliver_stop(self, state: TaskState) -> None:
        try:
            await (await self.backend_of(state)).stop(state.task_id, state.stop_reason)
        except DualeError as error:
            self._known.observe(state, StopUndelivered(problem=_stop_problem(error)))

    def _begin(self, job: Job, work: Callable[[Job], Awaitable[None]]) -> None:
        self.running[job.state.task_id] = job
        self._group.start_soon(self._run, job, work)

    async def _run(self, job: Job, work: Callable[[Job], Awaitable[None]]) -> None:
        state = job.state
        try:
            with job.scope:
                if trouble := await _trouble_in(job, work):
                    self._known.observe(state, ConnectionChanged(state="given_up", detail=trouble))
                if job.sends and state.submission in (Submission.QUEUED, Submission.SENDING):
                    await self._journal.disclaim(state.task_id)
        finally:
            self._sender.release(job)
            del self.running[state.task_id]
        self._known.progressed.notify()
        self._known.changed()


async def _trouble_in(job: Job, work: Callable[[Job], Awaitable[None]]) -> str | None:
    try:
        await work(job)
    except DualeError as error:
        return str(error)
    except Exception as error:
        logger.exception("Task %s could not be followed", job.state.task_id)
        return f"An internal error ({type(error).__name__}) interrupted this. The log in the data folder has more."
    return None


def _stop_problem(error: DualeError) -> Problem:
    if isinstance(error, ProblemError):
        return error.problem
    return Problem(title="Stop not sent", status=400, error_code="CANNOT_STOP", detail=str(error), advice="Try again.")
