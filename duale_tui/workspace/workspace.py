"""What a user can do with Tasks."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from datetime import timedelta

import anyio
from anyio.abc import TaskGroup

from duale_tui.journal.entries import Entry
from duale_tui.journal.journal import Journal
from duale_tui.journal.reads import News, Position
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.concurrency import background_tasks
from duale_tui.sdk.errors import StorageError, UsageError
from duale_tui.sdk.events import Notice, StopRequested
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.requests import TaskRequest, check_stop_reason
from duale_tui.sdk.state import Submission, TaskState
from duale_tui.workspace.approvals import Approvals
from duale_tui.workspace.archive import Archive
from duale_tui.workspace.drafts import Draft
from duale_tui.workspace.jobs import Jobs
from duale_tui.workspace.known import KnownTasks
from duale_tui.workspace.sending import OpenBackend

DEFAULT_STOP_REASON = "Stopped by the user"
JOURNAL_POLL_SECONDS = 0.5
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
    ) -> None:
        self.home = home
        """Where new Tasks run."""
        self.journal, self.open_backend, self.clock = journal, open_backend, clock
        self.known = KnownTasks(journal, clock)
        self.approvals = approvals
        approvals.on_change.append(self.known.changed)
        self.jobs = Jobs(self.known, journal, open_backend, clock, group, max_running)
        self.archive = Archive(self.known, journal, self.jobs, clock)
        self._group = group
        self._follows_everything = False

    async def start(self, draft: Draft) -> TaskState:
        """Record a Task durably, then send it in the background. On an error nothing was recorded or sent."""
        now = self.clock.now()
        request = draft.request(now)
        parent = self.known.entries.get(draft.parent_task_id or "")
        if parent and parent.ending == "not_sent":
            raise UsageError("That Task was never sent, so there is nothing to branch from. Start a new Task.")
        if parent:
            self.jobs.attach(await self.known.load(parent.task_id))
        origin = draft.origin or (parent.origin if parent else self.home)
        state = TaskState(request.task_id, origin, now, request)
        entry = await self.journal.add(state, draft.files)
        if entry.submitted_at != now or entry.owner_id != self.journal.owner.owner_id:
            return await self._start_again(entry, request)
        self.known.admit(state, entry)
        if capabilities_of(origin).outlives_process and request.deadline - now <= SHORT_DEADLINE:
            self.known.observe(state, Notice(message=SHORT_DEADLINE_WARNING))
        self.jobs.send(state, request, draft.files, may_have_arrived=False)
        return state

    async def _start_again(self, entry: Entry, request: TaskRequest) -> TaskState:
        """Repeating a Task ID starts no second Task."""
        state = await self.known.load(entry.task_id)
        if not state.request or (state.request.instruction, entry.parent_task_id) != (
            request.instruction,
            request.parent_task_id,
        ):
            raise UsageError(f"Task {entry.task_id} already exists with another request. Choose another Task ID.")
        await self.try_again(state)
        return state

    async def try_again(self, state: TaskState) -> None:
        """Follow a Task again, or, if it is not known to have arrived, send it again under the same ID."""
        stored = await self.journal.load(state.task_id)
        if state.task_id in self.jobs.running or state.outcome:
            return
        now, request = self.clock.now(), state.request
        if stored and request and state.submission is Submission.NOT_SENT:
            if request.deadline <= now:  # no backend has it, so it can have as long as it was first given
                request = request.model_copy(update={"deadline": now + (request.deadline - state.submitted_at)})
            self.jobs.send(state, request, stored.files, may_have_arrived=False)
        elif stored and request and state.submission is Submission.SENDING and request.deadline > now:
            self.jobs.send(state, request, stored.files, may_have_arrived=True)
        else:
            self.jobs.attach(state)

    async def stop(self, state: TaskState, reason: str = "") -> None:
        """Request a Stop for this Task alone, or withdraw it if it has not been sent."""
        if not state.ended:
            await self.jobs.stop(state, check_stop_reason(reason.strip() or DEFAULT_STOP_REASON))

    async def wait(self, state: TaskState) -> None:
        """Wait until the Task has ended, or following it was given up."""
        while state.task_id in self.jobs.running:
            await self.known.progressed.wait()

    async def reopen(self) -> list[TaskState]:
        """List the newest Tasks, and follow all that have no outcome, from now on those of other processes too."""
        self._follows_everything = True
        await self.archive.list_older()
        unended = await self.journal.not_ended()
        await self.archive.list_chains([entry.task_id for entry in unended])
        states = [await self.known.load(entry.task_id) for entry in unended]
        for state in states:
            self.jobs.attach(state)
        return states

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

        def descends(entry: Entry | None) -> bool:
            seen = set()
            while entry and entry.parent_task_id and entry.task_id not in seen:
                if entry.parent_task_id == state.task_id:
                    return True
                seen.add(entry.task_id)
                entry = self.known.entries.get(entry.parent_task_id)
            return False

        return [other for task_id, other in self.known.unended.items() if descends(self.known.entries.get(task_id))]

    def ending_with_this_process(self) -> list[TaskState]:
        """Return the Tasks that quitting stops or withdraws."""
        return [
            job.state
            for job in self.jobs.running.values()
            if job.sends and not job.state.ended
            if job.withdrawal or not capabilities_of(job.state.origin).outlives_process
        ]

    def outliving_this_process(self) -> list[TaskState]:
        """Return the Tasks being followed that go on after quitting."""
        ending = self.ending_with_this_process()
        return [job.state for job in self.jobs.running.values() if not job.state.ended and job.state not in ending]

    async def wind_down(self, also: Iterable[TaskState] = ()) -> None:
        """Stop the Tasks that cannot outlive this process, and `also` these; wait a moment for their outcomes."""
        states = [*self.ending_with_this_process(), *also]
        async with anyio.create_task_group() as stops:
            for state in states:
                stops.start_soon(self.stop, state, "The app was closed")
        with anyio.move_on_after(WIND_DOWN_SECONDS):
            for state in states:
                await self.wait(state)

    async def _watch_other_processes(self, position: Position) -> None:
        while True:
            await anyio.sleep(JOURNAL_POLL_SECONDS)
            with suppress(StorageError, UsageError):  # a locked journal, or a Task forgotten meanwhile: look again
                if news := await self.journal.news(position):
                    await self._take_in(news)
                    position = news.position

    async def _take_in(self, news: News) -> None:
        if news.remaining is not None:
            last = news.position.task
            gone = [
                e.task_id for e in self.known.entries.values() if e.number <= last and e.task_id not in news.remaining
            ]
            self.archive.let_go(gone)
        for envelope in news.observations:
            if state := self.known.state(envelope.task_id):
                self.known.apply(state, envelope)
                if isinstance(envelope.event, StopRequested):
                    self.jobs.stop_requested_elsewhere(state)
        if self._follows_everything:
            await self.archive.list_chains([entry.task_id for entry in news.entries])
            sent = [each.task_id for each in news.observations if each.event.type == "task.accepted"]
            for task_id in [*(entry.task_id for entry in news.entries), *sent]:
                self.jobs.attach(await self.known.load(task_id))


@asynccontextmanager
async def open_workspace(
    journal: Journal, open_backend: OpenBackend, *, home: Origin, clock: Clock, max_running: int, approvals: Approvals
) -> AsyncIterator[Workspace]:
    async with background_tasks() as group:
        workspace = Workspace(journal, open_backend, home, clock, group, max_running, approvals)
        group.start_soon(workspace._watch_other_processes, await journal.position())
        yield workspace
