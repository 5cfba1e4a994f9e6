"""One background job for each Task that this process sends or follows, each behind its own fault boundary."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from duale_tui.journal.journal import Journal
from duale_tui.sdk.backend import Backend, capabilities_of
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.errors import DualeError, ProblemError
from duale_tui.sdk.events import ConnectionChanged, StopRequested, StopUndelivered
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.problems import Problem
from duale_tui.sdk.requests import TaskId, TaskRequest
from duale_tui.sdk.state import Submission, TaskState
from duale_tui.workspace.following import Follower
from duale_tui.workspace.known import KnownTasks
from duale_tui.workspace.sending import Job, OpenBackend, Sender

logger = logging.getLogger(__name__)


class Jobs:
    def __init__(
        self,
        known: KnownTasks,
        journal: Journal,
        open_backend: OpenBackend,
        clock: Clock,
        group: TaskGroup,
        max_running: int,
    ) -> None:
        self.running: dict[TaskId, Job] = {}
        self._known, self._open_backend, self._group = known, open_backend, group
        self._sender = Sender(known, journal, open_backend, clock, max_running)
        self._follower = Follower(known, journal, clock)

    def send(self, state: TaskState, request: TaskRequest, files: Sequence[Path], *, may_have_arrived: bool) -> None:
        async def work(job: Job) -> None:
            if await self._sender.send(job, request, files):
                if state.stop_requested_at:
                    # A Stop that overtook its Task is not guaranteed to be held for it.
                    self._group.start_soon(self._deliver_stop, state, state.stop_reason)
                await self._follower.follow(state, await self.backend_of(state))

        self._begin(Job(state, sends=True, withdrawal=None if may_have_arrived else anyio.CancelScope()), work)

    def attach(self, state: TaskState) -> None:
        """Follow a Task that was sent earlier, or by another process. It is never sent from here."""

        async def work(job: Job) -> None:
            await self._follower.wait_for_sender(state)
            if not state.ended:
                job.backend = await self.backend_of(state)
                await self._follower.follow(state, job.backend)

        if state.ended or state.task_id in self.running:
            return
        if capabilities_of(state.origin).outlives_process and state.submission is Submission.ACCEPTED:
            self._known.observe(state, ConnectionChanged(state="reconnecting", detail="Re-attaching to its events."))
        else:
            self._known.observe(state, ConnectionChanged(state="connected"))
        self._begin(Job(state), work)

    async def stop(self, state: TaskState, reason: str) -> None:
        """Request a Stop. If it cannot be delivered, the Task's state says why."""
        job = self.running.get(state.task_id)
        if job and job.withdrawal:
            job.withdrawal.cancel()
            return
        self._known.observe(state, StopRequested(reason=reason))
        # A Task in another process's queue is withdrawn by that process, when it reads the journal.
        if state.submission is not Submission.QUEUED:
            await self._deliver_stop(state, reason)

    def stop_requested_elsewhere(self, state: TaskState) -> None:
        job = self.running.get(state.task_id)
        if job and job.withdrawal:
            job.withdrawal.cancel()
        elif job and job.accepted_at and state.stop_requested_at and state.stop_requested_at <= job.accepted_at:
            self._group.start_soon(self._deliver_stop, state, state.stop_reason)

    async def backend_of(self, state: TaskState) -> Backend:
        if (job := self.running.get(state.task_id)) and job.backend:
            return job.backend
        return await self.backend_at(state.origin)

    async def backend_at(self, origin: Origin) -> Backend:
        # Following, stopping and forgetting read no documents, so they must work after the Library folder has gone.
        return await self._open_backend(origin.model_copy(update={"library": None}))

    async def _deliver_stop(self, state: TaskState, reason: str) -> None:
        try:
            await (await self.backend_of(state)).stop(state.task_id, reason)
        except ProblemError as error:
            self._known.observe(state, StopUndelivered(problem=error.problem))
        except DualeError as error:
            problem = Problem(
                title="Stop not sent", status=400, error_code="CANNOT_STOP", detail=str(error), advice="Then try again."
            )
            self._known.observe(state, StopUndelivered(problem=problem))

    def _begin(self, job: Job, work: Callable[[Job], Awaitable[None]]) -> None:
        self.running[job.state.task_id] = job
        self._group.start_soon(self._run, job, work)

    async def _run(self, job: Job, work: Callable[[Job], Awaitable[None]]) -> None:
        trouble = None
        try:
            with job.scope:
                await work(job)
        except DualeError as error:
            trouble = str(error)
        except Exception as error:
            logger.exception("Task %s could not be followed", job.state.task_id)
            trouble = (
                f"An internal error ({type(error).__name__}) interrupted this. The log in the data folder has more."
            )
        finally:
            self._sender.release(job)
            del self.running[job.state.task_id]
        if trouble:
            self._known.observe(job.state, ConnectionChanged(state="given_up", detail=trouble))
        self._known.progressed.notify()
        self._known.changed()
