"""What a user can do with Tasks."""

from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import timedelta

import anyio
from anyio.abc import TaskGroup

from duale_tui.journal.entries import Entry, Match
from duale_tui.journal.journal import Journal
from duale_tui.journal.reads import Position, StoredTask
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.concurrency import background_tasks
from duale_tui.sdk.errors import StorageError, UsageError
from duale_tui.sdk.events import Envelope, Notice, TaskSending
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.requests import TaskId, TaskRequest
from duale_tui.sdk.state import Status, Submission, TaskState
from duale_tui.sdk.tools import ApprovalRequest
from duale_tui.workspace.approvals import Approvals
from duale_tui.workspace.archive import Archive, ExportFormat, descendants
from duale_tui.workspace.drafts import Draft
from duale_tui.workspace.following import answer_due
from duale_tui.workspace.jobs import Jobs
from duale_tui.workspace.known import KnownTasks
from duale_tui.workspace.neighbours import POLL_SECONDS, Neighbours
from duale_tui.workspace.sending import OpenBackend

SHORT_DEADLINE = timedelta(minutes=5)
SHORT_DEADLINE_WARNING = "With five minutes or less, Duale AI may leave no time for research before it writes."
WIND_DOWN_SECONDS = 3.0


class Workspace:
    def __init__(
        self,
        journal: Journal,
        open_backend: OpenBackend,
        home: Origin,
        clock: Clock,
        group: TaskGroup,
        max_running: int,
        approvals: Approvals,
        position: Position,
    ) -> None:
        self.home = home
        """Where new Tasks run."""
        self.journal, self.open_backend, self.clock = journal, open_backend, clock
        self.known = KnownTasks(journal, clock)
        self.approvals = approvals
        approvals.on_change.append(self.known.changed)
        self._neighbours = Neighbours(self.known, journal, position)
        self.jobs = Jobs(self.known, journal, self._neighbours, open_backend, clock, group, max_running)
        self.archive = Archive(self.known, journal, self.jobs, clock)
        self._neighbours.on_forgotten.append(self.archive.let_go)
        self._group = group
        self._follows_everything = False
        self._trying_again = anyio.Lock()

    @property
    def entries(self) -> Mapping[TaskId, Entry]:
        """The rows of the Task list that have been read so far."""
        return self.known.entries

    @property
    def revision(self) -> int:
        """Goes up whenever `entries` gains or loses a Task."""
        return self.known.revision

    @property
    def unended(self) -> Mapping[TaskId, TaskState]:
        return self.known.unended

    @property
    def unread(self) -> int:
        return self.known.unread

    @property
    def has_older(self) -> bool:
        return self.archive.has_older

    @property
    def followed_count(self) -> int:
        return len(self.jobs.running)

    @property
    def journal_fault(self) -> StorageError | None:
        return self.journal.fault

    @property
    def pending_approvals(self) -> Sequence[ApprovalRequest]:
        return self.approvals.pending

    def subscribe(
        self, on_change: Callable[[], None] | None = None, on_event: Callable[[Envelope], None] | None = None
    ) -> Callable[[], None]:
        """Call the listeners from now on, and return the function that ends that."""
        self.known.on_change += [on_change] if on_change else []
        self.known.on_event += [on_event] if on_event else []

        def unsubscribe() -> None:
            if on_change:
                self.known.on_change.remove(on_change)
            if on_event:
                self.known.on_event.remove(on_event)

        return unsubscribe

    def notify_changed(self) -> None:
        self.known.changed()

    def status(self, entry: Entry) -> Status:
        return self.known.status(entry)

    def state(self, task_id: TaskId) -> TaskState | None:
        return self.known.state(task_id)

    async def load(self, task_id: TaskId) -> TaskState:
        return await self.known.load(task_id)

    async def stored(self, task_id: TaskId) -> StoredTask | None:
        return await self.journal.load(task_id)

    async def open_task(self, task_id: TaskId) -> tuple[TaskState, list[Envelope]]:
        """Return a Task and its events so far. One that the journal lacks is taken for another program's, at home."""
        stored = await self.journal.load(task_id)
        state = stored.state if stored else TaskState(task_id, self.home, self.clock.now())
        self.known.admit(state, stored.entry if stored else None)
        return state, stored.envelopes if stored else []

    def follow(self, state: TaskState) -> None:
        self.jobs.attach(state)

    def activity(self, state: TaskState) -> str:
        job = self.jobs.running.get(state.task_id)
        return job.activity if job else ""

    def is_unsent(self, state: TaskState) -> bool:
        job = self.jobs.running.get(state.task_id)
        return job is not None and job.withdrawal is not None

    def running_remotely(self) -> list[TaskState]:
        """Return the Tasks that may be running on Duale AI, whether or not their events are arriving."""
        ending, now = self.ending_with_this_process(), self.clock.now()
        return [
            state
            for state in self.unended.values()
            if capabilities_of(state.origin).runs_remotely and state not in ending and now < answer_due(state)
        ]

    def stop_soon(self, state: TaskState, reason: str = "") -> None:
        self.jobs.stop_soon(state, reason)

    async def wait_until_sent(self, state: TaskState) -> None:
        while state.submission is not Submission.ACCEPTED and state.task_id in self.jobs.running:
            await self.known.progressed.wait()

    def approval_for(self, task_id: TaskId) -> ApprovalRequest | None:
        return self.approvals.first_for(task_id)

    async def decide(self, request: ApprovalRequest, approved: bool) -> bool:
        return self.approvals.decide(request, approved)

    async def find(self, prefix: str) -> Entry | None:
        return await self.archive.find(prefix)

    async def list_older(self) -> None:
        await self.archive.list_older()

    async def newest(self, limit: int = -1, *, whole: bool = False) -> list[Entry]:
        return await self.journal.newest(limit, whole=whole)

    async def search(
        self, query: str, limit: int = -1, *, unfinished: bool = False, whole: bool = False
    ) -> list[Match]:
        return [Match(entry) for entry in await self.journal.search(query, limit, unfinished=unfinished, whole=whole)]

    async def settle(self) -> None:
        await self.archive.settle()

    async def export(self, task_id: TaskId, export_format: ExportFormat) -> str:
        return await self.archive.export(task_id, export_format)

    async def forgettable_chain(self, task_id: TaskId) -> list[Entry]:
        return await self.archive.forgettable_chain(task_id)

    async def forget(self, task_id: TaskId) -> list[Entry]:
        return await self.archive.forget(task_id)

    async def preferences(self) -> dict[str, str]:
        return await self.journal.preferences()

    async def remember(self, name: str, value: str) -> None:
        await self.journal.remember(name, value)

    async def start(self, draft: Draft) -> TaskState:
        """Record a Task durably, then send it in the background. On an error nothing was recorded or sent."""
        now = self.clock.now()
        request = draft.request(now)
        state = TaskState(request.task_id, await self._origin_for(draft), now, request)
        if (entry := await self.journal.add(state, draft.files)) is None:
            return await self._start_again(request)
        self.known.admit(state, entry)
        if capabilities_of(state.origin).runs_remotely and request.deadline - now <= SHORT_DEADLINE:
            self.known.observe(state, Notice(message=SHORT_DEADLINE_WARNING))
        self.jobs.send(state, request, draft.files, may_have_arrived=False)
        return state

    async def _origin_for(self, draft: Draft) -> Origin:
        if draft.parent_task_id and draft.parent_task_id not in self.known.entries:
            await self.archive.list_chains([draft.parent_task_id])
        if draft.parent_task_id not in self.known.entries:
            return draft.origin or self.home
        parent = await self.known.load(draft.parent_task_id)
        if parent.submission is Submission.NOT_SENT:
            raise UsageError("That Task was never sent, so there is nothing to branch from. Start a new Task.")
        origin = draft.origin or parent.origin
        if (origin.backend, origin.endpoint) != (parent.origin.backend, parent.origin.endpoint):
            raise UsageError(f"Task {parent.task_id} belongs to {parent.origin}, and can only be continued there.")
        if parent.submission is not Submission.ACCEPTED:
            self.jobs.attach(parent)  # the branch will wait for its acceptance
        return origin

    async def _start_again(self, request: TaskRequest) -> TaskState:
        """Repeating a Task ID starts no second Task."""
        await self.archive.list_chains([request.task_id])
        state = await self.known.load(request.task_id)
        first = state.request
        if not first or (first.instruction, first.parent_task_id) != (request.instruction, request.parent_task_id):
            raise UsageError(f"Task {state.task_id} already exists with another request. Choose another Task ID.")
        await self.try_again(state)
        return state

    async def try_again(self, state: TaskState) -> None:
        """Follow a Task again, or, if it is not known to have arrived, send it again under the same ID."""
        async with self._trying_again:
            job = self.jobs.running.get(state.task_id)
            if job and (state.ended or state.status(self.clock.now()) is Status.OUTCOME_NOT_SEEN):
                await self.jobs.wait(state.task_id)  # it is just finishing
            if state.task_id in self.jobs.running or state.outcome:
                return
            unsent = state.request is not None and state.submission is not Submission.ACCEPTED
            claimed = unsent and await self.journal.claim(state.task_id)
            await self._neighbours.catch_up()
            stored = await self.journal.load(state.task_id)
            if claimed and stored and await self._send_again(state, stored):
                return
            if claimed:
                await self.journal.disclaim(state.task_id)
            if stored and stored.state.outcome:  # another process saw it
                for envelope in stored.envelopes:
                    self.known.apply(state, envelope)
            self.jobs.attach(state)

    async def _send_again(self, state: TaskState, stored: StoredTask) -> bool:
        now, request, submitted_at = self.clock.now(), stored.request, stored.entry.submitted_at
        may_have_arrived = state.submission not in (Submission.NOT_SENT, Submission.QUEUED)
        if request is None or (may_have_arrived and request.deadline <= now):
            return False
        if request.deadline <= now:  # no backend has it, so it can have as long as it was first given
            request, submitted_at = (
                request.model_copy(update={"deadline": now + (request.deadline - submitted_at)}),
                now,
            )
            await self.journal.amend(request, submitted_at)
        if job := self.jobs.running.get(state.task_id):  # attached meanwhile, for news of its last sender
            job.scope.cancel()
            await self.jobs.wait(state.task_id)
        state.request, state.submitted_at = request, submitted_at
        self.known.observe(state, TaskSending())
        self.jobs.send(state, request, stored.files, may_have_arrived=may_have_arrived)
        return True

    async def stop(self, state: TaskState, reason: str = "") -> None:
        """Request a Stop for this Task alone, or withdraw it if it has not been sent."""
        await self.jobs.stop(state, reason)

    async def wait(self, state: TaskState) -> None:
        """Wait until the Task has ended, or following it was given up."""
        await self.jobs.wait(state.task_id)

    async def reopen(self) -> list[TaskState]:
        """List the newest Tasks, and follow all that have no outcome, from now on those of other processes too."""
        self._follows_everything = True
        await self.archive.list_older()
        # A process that was killed may have recorded a Stop and never delivered it.
        return await self._follow([entry.task_id for entry in await self.journal.not_ended()], repeat_stop=True)

    async def draft_like(self, state: TaskState) -> Draft:
        """Return a draft for a new Task with the same request, and as long to run."""
        stored = await self.journal.load(state.task_id)
        if stored is None or (request := stored.request) is None:
            raise UsageError("Another program started this Task, so its request is not known here.")
        return Draft(
            request.instruction,
            request.parent_task_id,
            deadline=request.deadline - state.submitted_at,
            response_format=request.response_format,
            priority=request.priority,
            routing_policy=request.routing_policy,
            files=tuple(stored.files),
            scenario=request.scenario,
            origin=state.origin,
        )

    def mark_read(self, entry: Entry) -> None:
        async def record() -> None:
            with suppress(StorageError):  # at worst it is unread again next time
                await self.journal.mark_read(entry.task_id)

        self.known.mark_read(entry)
        self._group.start_soon(record)

    def running_branches(self, state: TaskState) -> list[TaskState]:
        """Return the descendants that have not ended."""
        branches = descendants(state.task_id, self.known.entries.values())
        return [self.known.unended[task_id] for task_id in branches if task_id in self.known.unended]

    def ending_with_this_process(self) -> list[TaskState]:
        """Return the Tasks that quitting stops or withdraws."""
        return [
            job.state
            for job in self.jobs.running.values()
            if job.sends and not job.state.ended
            if job.withdrawal or not capabilities_of(job.state.origin).runs_remotely
        ]

    async def wind_down(self, also: Iterable[TaskState] = ()) -> None:
        """Stop the Tasks that cannot outlive this process, and `also` these; wait a moment for their outcomes."""
        states = [*self.ending_with_this_process(), *also]
        async with anyio.create_task_group() as stops:
            for state in states:
                stops.start_soon(self.stop, state, "The app was closed")
        with anyio.move_on_after(WIND_DOWN_SECONDS):
            for state in states:
                await self.wait(state)

    async def _follow(self, task_ids: list[TaskId], *, repeat_stop: bool = False) -> list[TaskState]:
        await self.archive.list_chains(task_ids)
        states = []
        for task_id in task_ids:
            with suppress(UsageError, StorageError):  # forgotten meanwhile, or damaged: opening it will say which
                states.append(await self.known.load(task_id))
                self.jobs.attach(states[-1], repeat_stop=repeat_stop)
        return states

    async def _watch_other_processes(self) -> None:
        while True:
            await anyio.sleep(POLL_SECONDS if self.jobs.running else 3 * POLL_SECONDS)
            await self._neighbours.catch_up()
            if (submitted := self._neighbours.take_submitted()) and self._follows_everything:
                with suppress(StorageError):  # they are listed at the next start
                    await self._follow(submitted)


@asynccontextmanager
async def open_workspace(
    journal: Journal, open_backend: OpenBackend, *, home: Origin, clock: Clock, max_running: int, approvals: Approvals
) -> AsyncIterator[Workspace]:
    position = await journal.position()
    async with background_tasks() as group:
        workspace = Workspace(journal, open_backend, home, clock, group, max_running, approvals, position)
        group.start_soon(workspace._watch_other_processes)
        yield workspace
