"""Takes each Task through the phases in `submission.py`, then follows it to its outcome.

This process has at most one `Job` for a Task. A job that sends the Task begins QUEUED, and one that only follows it
begins ELSEWHERE or ACCEPTED. `phases.py` does each phase's work, which ends in a trigger. The table turns that into the
next phase, and nothing else changes a job's phase but a Stop, which withdraws a Task that has not left.

Each job is a fault boundary. Whatever goes wrong in it ends that job alone, as Not sent or Outcome not seen.

What must never happen: a request leaves before the journal has it, unless the policy allows that; two processes send
one Task; a Task that may have arrived is called Not sent; or a Task is sent again unasked.
"""

import logging
from collections.abc import Sequence
from functools import partial

import anyio
from anyio.abc import TaskGroup

from duale_tui.journal.journal import Journal
from duale_tui.journal.tasks import SendOptions, StoredTask
from duale_tui.sdk import events
from duale_tui.sdk.backend import Backend, capabilities_of
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.concurrency import background_tasks
from duale_tui.sdk.errors import DualeError, OutcomeNotSeenError, ProblemError, StorageError
from duale_tui.sdk.events import ConnectionChanged
from duale_tui.sdk.problems import Problem
from duale_tui.sdk.requests import ANSWER_WINDOW, DEFAULT_DEADLINE, TaskId, check_stop_reason
from duale_tui.sdk.state import Status, Submission, TaskState
from duale_tui.workspace.backends import BackendAccess
from duale_tui.workspace.job import UNSETTLED, Job, Policy
from duale_tui.workspace.phases import PhaseWork
from duale_tui.workspace.queue import not_sent
from duale_tui.workspace.registry import TaskRegistry
from duale_tui.workspace.submission import TRANSITIONS, Phase, Trigger, advance
from duale_tui.workspace.watcher import JournalWatcher

logger = logging.getLogger(__name__)

DEFAULT_STOP_REASON = "Stopped by the user"


class Driver:
    def __init__(
        self,
        registry: TaskRegistry,
        watcher: JournalWatcher,
        journal: Journal,
        backends: BackendAccess,
        policy: Policy,
        clock: Clock,
        group: TaskGroup,
    ) -> None:
        self.jobs: dict[TaskId, Job] = {}
        self._registry, self._watcher, self._journal = registry, watcher, journal
        self._backends, self._clock, self._group = backends, clock, group
        self._phases = PhaseWork(registry, journal, backends, policy, clock, self.catch_up)
        self._trying_again = anyio.Lock()

    def send(self, state: TaskState, options: SendOptions) -> None:
        """Send and follow a Task that this process has claimed in the journal."""
        self._begin(Job(state, Phase.QUEUED, options))

    def follow(self, state: TaskState, *, repeat_stop: bool = False) -> None:
        """Follow a Task that was sent earlier, or by another process. It is never sent from here."""
        if state.ended or state.task_id in self.jobs:
            return
        accepted = state.submission is Submission.ACCEPTED
        if accepted and capabilities_of(state.origin).runs_remotely:
            connection = ConnectionChanged(state="reconnecting", detail="Re-attaching to its events.")
        else:
            connection = ConnectionChanged(state="connected")
        self._registry.record_local(state, connection)
        self._begin(Job(state, Phase.ACCEPTED if accepted else Phase.ELSEWHERE), repeat_stop=repeat_stop)

    async def try_again(self, state: TaskState) -> None:
        """Follow a Task again, or, if it is not known to have arrived, send it again under the same ID."""
        async with self._trying_again:
            if state.ended or state.status(self._clock.now()) is Status.OUTCOME_NOT_SEEN:
                await self.wait(state.task_id)  # its job may be just finishing
            if state.task_id in self.jobs or state.outcome:
                return
            may_be_unsent = state.request is not None and state.submission is not Submission.ACCEPTED
            claimed = may_be_unsent and await self._phases.claim(state)
            stored = await self._journal.tasks.load(state.task_id)
            if claimed and stored and await self._send_again(state, stored):
                return
            if claimed:
                await self._journal.tasks.disclaim(state.task_id)
            if stored and stored.state.outcome:  # another process saw it
                for envelope in stored.envelopes:
                    self._registry.apply(state, envelope)
            self.follow(state)

    async def stop(self, state: TaskState, reason: str) -> DualeError | None:
        """Return why the Stop was not delivered, if it was not. The Task's state then says so too."""
        if not self._request_stop(state, reason):
            return None
        return await self._send_stop(state)

    def _request_stop(self, state: TaskState, reason: str) -> bool:
        """Return whether there is now a Stop for `_send_stop`. A Task that has not been sent is simply withdrawn."""
        if state.ended or self._withdraw(state.task_id):
            return False
        reason = check_stop_reason(reason.strip() or DEFAULT_STOP_REASON)
        self._registry.record_local(state, events.StopRequested(reason=reason))
        return True

    def stop_soon(self, state: TaskState, reason: str) -> None:
        if self._request_stop(state, reason):
            self._group.start_soon(self._send_stop, state)

    async def _send_stop(self, state: TaskState) -> DualeError | None:
        job = self.jobs.get(state.task_id)
        is_sent_from_here = job is not None and job.sends
        if state.submission is not Submission.ACCEPTED and state.request and not is_sent_from_here:
            # Another process may be about to send it. Write the Stop where that one will look, then see how far it got.
            try:
                await self._journal.events.flush()
            except StorageError as error:
                if state.submission is Submission.QUEUED:
                    return self._stop_failed(state, error)
            await self.catch_up()
        if state.submission in (Submission.SENDING, Submission.ACCEPTED):
            try:
                backend = await self._backend_of(state)
                await backend.stop(state.task_id, state.stop_reason)
            except DualeError as error:
                return self._stop_failed(state, error)
        return None

    async def wait(self, task_id: TaskId) -> None:
        while task_id in self.jobs:
            await self.jobs[task_id].finished.wait()

    async def catch_up(self) -> None:
        """Act on what other processes have written so far."""
        await self._watcher.read(on_stop=self._withdraw, on_forgotten=self.drop)

    def drop(self, task_ids: Sequence[TaskId]) -> None:
        """Stop following and listing Tasks that were forgotten."""
        for task_id in task_ids:
            if task_id in self.jobs:
                self.jobs[task_id].scope.cancel()
        self._registry.drop(task_ids)

    async def _backend_of(self, state: TaskState) -> Backend:
        job = self.jobs.get(state.task_id)
        if job and job.backend:
            return job.backend
        return await self._backends.open_for_earlier_tasks(state.origin)

    # One job, from start to end.

    def _begin(self, job: Job, *, repeat_stop: bool = True) -> None:
        self.jobs[job.state.task_id] = job
        self._group.start_soon(self._run, job, repeat_stop)

    async def _run(self, job: Job, repeat_stop: bool) -> None:
        state = job.state
        try:
            with job.scope:
                try:
                    await self._settle(job)
                    if job.phase is Phase.ACCEPTED:
                        await self._follow_to_outcome(job, repeat_stop)
                except DualeError as error:
                    self._give_up(job, error)
                except Exception as error:
                    logger.exception("Task %s could not be followed", state.task_id)
                    fault = f"An internal error ({type(error).__name__}) interrupted this."
                    self._give_up(job, OutcomeNotSeenError(f"{fault} The log in the data folder has more."))
                if job.sends and state.submission in UNSETTLED:
                    await self._journal.tasks.disclaim(state.task_id)
        finally:
            self._phases.queue.release(state)
            del self.jobs[state.task_id]
            job.listeners.clear()
            job.finished.set()
            self._registry.progressed.notify()
        self._registry.notify_changed()

    async def _settle(self, job: Job) -> None:
        """Do each phase's work until a final phase is reached, and record that one."""
        while job.phase in TRANSITIONS:
            with anyio.CancelScope() as job.phase_scope:
                trigger = await self._phases.do(job)
                await self.catch_up()  # a Stop from another process may still withdraw the Task
                job.phase = advance(job.phase, trigger)
        job.activity = ""
        state = job.state
        if job.phase is Phase.WITHDRAWN:
            await self._phases.record_not_sent(state, not_sent("WITHDRAWN", "It was withdrawn before it was sent."))
        elif job.phase is Phase.REFUSED and job.error:
            await self._phases.record_not_sent(state, _refusal(job.error))
        elif job.phase is Phase.UNCONFIRMED and job.error:
            lead = "Its acceptance was not seen, so it may be running. " if job.sends else ""
            self._give_up(job, job.error, lead)

    async def _follow_to_outcome(self, job: Job, repeat_stop: bool) -> None:
        state = job.state
        if state.ended:
            return
        job.backend = await self._backend_of(state)
        due = state.answer_due if state.request else self._clock.now() + DEFAULT_DEADLINE + ANSWER_WINDOW
        async with background_tasks() as group:
            # Send the Stop again. The first may have reached the backend before the Task did and been dropped, or its
            # process may have been killed before sending it.
            if repeat_stop and state.stop_requested_at:
                group.start_soon(self._send_stop, state)
            await job.backend.follow(state.task_id, partial(self._phases.deliver, job), after=state.cursor, until=due)

    async def _send_again(self, state: TaskState, stored: StoredTask) -> bool:
        """Begin a job that sends it, and return True. One that may have arrived is not sent after its deadline."""
        may_have_arrived = state.submission not in (Submission.NOT_SENT, Submission.QUEUED)
        request = stored.request
        if request is None or (may_have_arrived and request.deadline <= self._clock.now()):
            return False
        if state.task_id in self.jobs:  # a job began to follow it while the caller waited for the journal
            self.jobs[state.task_id].scope.cancel()
            await self.wait(state.task_id)
        state.request, state.submitted_at = request, stored.entry.submitted_at
        if not may_have_arrived and (request.deadline <= self._clock.now() or stored.options.deadline_after_queue):
            await self._phases.renew_deadline(state, request, stored.entry.submitted_at)
        self._registry.record_local(state, events.TaskSending())
        self._begin(Job(state, Phase.RESENDING if may_have_arrived else Phase.QUEUED, stored.options))
        return True

    def _withdraw(self, task_id: TaskId) -> bool:
        job = self.jobs.get(task_id)
        if job is None:
            return False
        job.phase = advance(job.phase, Trigger.STOP)
        if job.phase is Phase.WITHDRAWN:
            job.phase_scope.cancel()
        return job.phase is Phase.WITHDRAWN

    def _give_up(self, job: Job, error: DualeError, lead: str = "") -> None:
        job.error = error
        self._registry.record_local(job.state, ConnectionChanged(state="given_up", detail=f"{lead}{error}"))

    def _stop_failed(self, state: TaskState, error: DualeError) -> DualeError:
        if isinstance(error, ProblemError):
            problem = error.problem
        else:
            detail = str(error)
            problem = Problem(
                title="Stop not sent", status=400, error_code="CANNOT_STOP", detail=detail, advice="Try again."
            )
        self._registry.record_local(state, events.StopUndelivered(problem=problem))
        return error


def _refusal(error: DualeError) -> Problem:
    if isinstance(error, ProblemError):
        return error.problem
    code = "STORAGE_FAULT" if isinstance(error, StorageError) else "CANNOT_SEND"
    return not_sent(code, str(error), "Then send it again.")
