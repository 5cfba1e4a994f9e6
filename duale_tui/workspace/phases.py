"""The work of each phase in `submission.py`. Each method returns a trigger, and none changes a job's phase.

Processes agree through the journal by one rule: write what you are about to do, then read what the others wrote. A
sender writes "sending" and then looks for a Stop. A process that stops a Task writes its Stop and then looks for
"sending". So at least one of them sees the other.
"""

from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from datetime import datetime
from functools import partial

import anyio

from duale_tui.journal.journal import Journal
from duale_tui.journal.tasks import SendOptions
from duale_tui.sdk import events
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.errors import DualeError, OutcomeNotSeenError, StorageError, UnconfirmedError
from duale_tui.sdk.events import Envelope
from duale_tui.sdk.problems import Problem
from duale_tui.sdk.requests import TaskRequest
from duale_tui.sdk.state import Submission, TaskState
from duale_tui.workspace.backends import BackendAccess
from duale_tui.workspace.job import UNSETTLED, Job, Policy
from duale_tui.workspace.lookup import LookUp
from duale_tui.workspace.queue import SendQueue, not_sent
from duale_tui.workspace.registry import TaskRegistry
from duale_tui.workspace.submission import Phase, Trigger
from duale_tui.workspace.watcher import POLL_SECONDS


class PhaseWork:
    def __init__(
        self,
        registry: TaskRegistry,
        journal: Journal,
        backends: BackendAccess,
        policy: Policy,
        clock: Clock,
        catch_up: Callable[[], Awaitable[None]],
    ) -> None:
        self.queue = SendQueue(registry, clock, policy.max_running)
        self._registry, self._journal, self._backends = registry, journal, backends
        self._policy, self._clock, self._catch_up = policy, clock, catch_up
        self._work: dict[Phase, Callable[[Job], Awaitable[Trigger]]] = {
            Phase.QUEUED: self._wait_turn,
            Phase.PREPARING: self._prepare,
            Phase.SENDING: self._submit,
            Phase.RESENDING: self._resubmit,
            Phase.ELSEWHERE: self._wait_for_sender,
            Phase.LOOKING_UP: self._look_up,
            Phase.ABANDONED: self._record_abandoned,
        }

    async def do(self, job: Job) -> Trigger:
        """Do the work of the job's phase. An error becomes a trigger too, and is kept in the job."""
        try:
            return await self._work[job.phase](job)
        except DualeError as error:
            job.error = error
            is_in_doubt = isinstance(error, UnconfirmedError | OutcomeNotSeenError)
            return Trigger.NO_REPLY if is_in_doubt else Trigger.REFUSAL

    async def _wait_turn(self, job: Job) -> Trigger:
        state = job.state
        request, options = _outgoing(job)
        deadline = None if options.deadline_after_queue else request.deadline
        await self.queue.wait_turn(state, request.parent_task_id, deadline, partial(self._report, job))
        if options.deadline_after_queue and state.submission is Submission.QUEUED:
            await self.renew_deadline(state, request, state.submitted_at)
        return Trigger.TURN_CAME

    async def _prepare(self, job: Job) -> Trigger:
        state = job.state
        request, options = _outgoing(job)
        self._registry.record_local(state, events.TaskSending())
        job.backend = backend = await self._backends.open(state.origin)
        if options.files and not request.attachments:
            attachments = []
            for file in options.files:
                uploaded = await backend.upload(state.task_id, file, partial(self._report, job))
                described = options.descriptions.get(file, uploaded.description)
                attachments.append(uploaded.model_copy(update={"description": described}))
            self._report(job, "")
            request = request.model_copy(update={"attachments": attachments})
            with self._recording():
                await self._journal.tasks.amend(request, state.submitted_at)
            state.request = request
        with self._recording():
            await self._journal.events.flush()
        return Trigger.READY

    async def _submit(self, job: Job) -> Trigger:
        assert job.backend
        request, _ = _outgoing(job)
        await job.backend.submit(request)
        origin = job.backend.origin.model_copy(update={"profile": job.state.origin.profile})
        self._registry.record_local(job.state, events.TaskAccepted(origin=origin))
        return Trigger.ACCEPTANCE

    async def _resubmit(self, job: Job) -> Trigger:
        await self._prepare(job)
        return await self._submit(job)

    async def _wait_for_sender(self, job: Job) -> Trigger:
        state = job.state
        while state.request:
            has_sender = await self._journal.tasks.is_claimed_elsewhere(state.task_id)
            stored = await self._journal.tasks.load(state.task_id)
            if stored:  # its sender may have given it a new deadline
                state.request, state.submitted_at = stored.request, stored.entry.submitted_at
            if not has_sender or state.submission not in UNSETTLED:
                break
            may_queue_forever = stored is not None and stored.options.deadline_after_queue
            if self._clock.now() > state.answer_due and not may_queue_forever:
                raise OutcomeNotSeenError("The process that holds it has not sent it in time, and may be suspended.")
            await anyio.sleep(POLL_SECONDS)
        return Trigger.SENDER_GONE

    async def _look_up(self, job: Job) -> Trigger:
        state = job.state
        job.last_seen = state.submission
        if state.submission is Submission.NOT_SENT:
            return Trigger.NOT_SENT
        if state.submission is Submission.QUEUED:
            return Trigger.NEVER_ARRIVED
        if state.submission is Submission.SENDING:
            job.backend = job.backend or await self._backends.open_for_earlier_tasks(state.origin)
            deliver = partial(self.deliver, job)
            has_arrived = await LookUp(state, job.backend, deliver, self._registry, self._journal, self._clock).run()
            if not has_arrived:
                return Trigger.NEVER_ARRIVED
        return Trigger.ACCEPTANCE

    async def _record_abandoned(self, job: Job) -> Trigger:
        state = job.state
        try:
            claimed = await self.claim(state)
        except StorageError:  # the journal cannot take the claim, but the user should still see Not sent
            claimed = True
        if claimed and state.submission is job.last_seen:
            detail = "The process that held it ended before sending it."
            await self.record_not_sent(state, not_sent("PROCESS_ENDED", detail))
            return Trigger.NOT_SENT
        if claimed:
            await self._journal.tasks.disclaim(state.task_id)
        elif state.submission is job.last_seen:
            await anyio.sleep(POLL_SECONDS)  # its new owner has not yet written what it did
        return Trigger.TAKEN_OVER

    # Steps that the driver takes too.

    async def claim(self, state: TaskState) -> bool:
        """Try to become its owner, then learn all that its earlier owners wrote."""
        await self._journal.events.flush()  # a Not sent that is still unwritten would end the new claim
        claimed = await self._journal.tasks.claim(state.task_id)
        await self._catch_up()
        return claimed

    async def renew_deadline(self, state: TaskState, request: TaskRequest, submitted_at: datetime) -> None:
        """Move an unsent Task's deadline, so that it has from now the length of time that it was first given."""
        now = self._clock.now()
        request = request.model_copy(update={"deadline": now + (request.deadline - submitted_at)})
        with self._recording():
            await self._journal.tasks.amend(request, now)
        state.request, state.submitted_at = request, now

    async def deliver(self, job: Job, envelope: Envelope) -> None:
        await self._registry.deliver(job.state, envelope)
        for listener in job.listeners:
            listener(envelope)

    async def record_not_sent(self, state: TaskState, problem: Problem) -> None:
        await self._registry.deliver(state, self._registry.stamp(state, events.TaskNotSent(problem=problem)))

    def _report(self, job: Job, activity: str) -> None:
        job.activity = activity
        self._registry.notify_changed()

    def _recording(self) -> AbstractContextManager[None]:
        """Wraps a write to the journal. Its failure keeps the Task from being sent, unless the policy allows that."""
        return suppress(StorageError) if self._policy.on_unrecorded else nullcontext()


def _outgoing(job: Job) -> tuple[TaskRequest, SendOptions]:
    assert job.state.request is not None
    assert job.options is not None
    return job.state.request, job.options
