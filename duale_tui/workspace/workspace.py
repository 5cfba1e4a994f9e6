"""The one client: all that the app, the commands and a user's program can do with Tasks.

`Workspace` itself starts, follows and stops Tasks. Each other subject is a small object on it:

    tasks        the registry: it records each event, and folds it into what is known of the Task
    archive      stored Tasks: find, label, export and forget
    approvals    Tool Calls that wait for a person
    backends     an origin's backend, Library and Tools
    preferences  what the user set or typed, for next time
    lifetime     closing, or staying in the background
    feeders      work that goes on starting Tasks

Behind them, the driver does the work on each Task, and the watcher reads what other processes have written.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from datetime import timedelta

import anyio
from anyio.abc import TaskGroup

from duale_tui.journal.journal import Journal
from duale_tui.journal.sharing import JournalChanges
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.concurrency import background_tasks
from duale_tui.sdk.errors import DualeError, StorageError, UsageError
from duale_tui.sdk.events import Envelope, Notice
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.requests import TaskId, TaskRequest
from duale_tui.sdk.state import Submission, TaskState
from duale_tui.storage.database import Database
from duale_tui.storage.folder import expire_logs, has_overdue_records
from duale_tui.storage.owners import Owner
from duale_tui.storage.writer import Query
from duale_tui.workspace.approvals import Approvals
from duale_tui.workspace.archive import Archive
from duale_tui.workspace.backends import BackendAccess
from duale_tui.workspace.drafts import Draft
from duale_tui.workspace.driver import Driver
from duale_tui.workspace.job import Job, Policy
from duale_tui.workspace.lifetime import Feeders, Lifetime
from duale_tui.workspace.registry import TaskRegistry
from duale_tui.workspace.submission import can_withdraw
from duale_tui.workspace.watcher import POLL_SECONDS, JournalWatcher

SHORT_DEADLINE = timedelta(minutes=5)
SHORT_DEADLINE_WARNING = "With five minutes or less, Duale AI may leave no time for research before it writes."
SHORTENED_REPLY_NOTICE = "The answer that this replies to was too long to carry whole, so its middle was left out."


class Observation:
    """A caller's view of this process's work on one Task, which stays valid after that work has ended."""

    def __init__(self, job: Job | None) -> None:
        self._job = job

    @property
    def error(self) -> DualeError | None:
        """Why the Task was not sent, or why its outcome was not seen."""
        return self._job.error if self._job else None

    async def wait(self) -> None:
        if self._job:
            await self._job.finished.wait()


class Workspace:
    def __init__(
        self,
        journal: Journal,
        first: JournalChanges,
        backends: BackendAccess,
        home: Origin,
        policy: Policy,
        approvals: Approvals,
        clock: Clock,
        group: TaskGroup,
    ) -> None:
        self._journal, self._policy = journal, policy
        self.tasks = TaskRegistry(journal, clock)
        self._watcher = JournalWatcher(self.tasks, approvals, journal, first)
        self._driver = Driver(self.tasks, self._watcher, journal, backends, policy, clock, group)
        self._follows_everything = False
        self._on_poll: list[Callable[[], Awaitable[None]]] = []
        approvals.on_change.append(self.tasks.notify_changed)

        self.archive = Archive(self.tasks, journal, self._driver, backends, clock, group)
        self.approvals = approvals
        self.backends = backends
        self.preferences = journal.preferences
        self.feeders = Feeders(group)
        self.lifetime = Lifetime(self.tasks, self._driver, self._watcher, self.feeders, journal, policy, clock)
        self.home = home
        """Where new Tasks run. It can be changed at any time."""
        self.clock = clock
        self.max_running = policy.max_running

    def extend(self, on_poll: Callable[[], Awaitable[None]] | None = None) -> tuple[Database, Owner]:
        """Let a package keep records beside the Tasks. Return the journal's file, and this process's name in it.

        `on_poll` is called after each look at what other processes have written.
        """
        if on_poll:
            self._on_poll.append(on_poll)
        return self._journal.database, self._journal.owner

    # Starting.

    async def start(self, draft: Draft, along_with: Query[None] | None = None) -> TaskState:
        """Record a Task durably, then send it in the background. On an error nothing was recorded or sent.

        `along_with` writes to the journal in the transaction that records the Task, and can refuse it by raising.
        """
        parent, now = await self._parent_of(draft), self.clock.now()
        answer = _answer_to_reply_to(parent) if draft.reply else None
        request = draft.request(now, answer)
        state = TaskState(request.task_id, self._origin_for(draft, parent), now, request)
        if (draft.priority or draft.routing_policy) and not capabilities_of(state.origin).takes_routing:
            raise UsageError(
                f"Priority and routing are for Duale AI, and {state.origin} cannot obey them. Leave them out."
            )
        options = replace(draft.options, tools=tuple(self._policy.tool_names()) if request.offers_sdk_tools else ())
        try:
            entry = await self._journal.tasks.add(state, options, draft.group, along_with)
            is_repeat = entry is None
        except StorageError as fault:
            if self._policy.on_unrecorded is None:
                raise
            self._policy.on_unrecorded(fault)
            entry = None
            is_repeat = bool(self.tasks.state(state.task_id) or await self._journal.tasks.load(state.task_id))
        if is_repeat:
            return await self._start_again(draft, request)
        self.tasks.track(state, entry)
        if parent and parent.submission is not Submission.ACCEPTED:
            self._driver.follow(parent)  # the branch will wait for its acceptance
        if capabilities_of(state.origin).runs_remotely and request.deadline - now <= SHORT_DEADLINE:
            self.tasks.record_local(state, Notice(message=SHORT_DEADLINE_WARNING))
        if request.replies_to != answer:
            self.tasks.record_local(state, Notice(message=SHORTENED_REPLY_NOTICE))
        self._driver.send(state, options)
        return state

    async def try_again(self, state: TaskState) -> None:
        """Follow a Task again, or, if it is not known to have arrived, send it again under the same ID."""
        await self._driver.try_again(state)

    async def draft_like(self, state: TaskState, origin: Origin | None = None) -> Draft:
        """Return a draft with the same request, parent and time to run; at `origin`, or else where this one ran."""
        stored = await self._journal.tasks.load(state.task_id)
        if stored is None or stored.request is None:
            raise UsageError("Another program started this Task, so its request is not known here.")
        return Draft.like(stored, origin or state.origin)

    async def missing_tools(self, task_id: TaskId) -> list[str]:
        """Return the SDK Tools that a Task had and this process lacks. Ask before repeating or continuing it here."""
        offered = self._policy.tool_names()
        return [name for name in await self._journal.tasks.tools_of(task_id) if name not in offered]

    async def _parent_of(self, draft: Draft) -> TaskState | None:
        """Return the parent's state, or None if there is no parent or only its backend knows it."""
        task_id = draft.parent_task_id
        if task_id is None:
            return None
        if task_id not in self.tasks.entries:
            await self.tasks.list_chains([task_id])
        if task_id in self.tasks.entries:
            return await self.tasks.load(task_id)
        return self.tasks.state(task_id)  # a program's Task that could not be recorded

    def _origin_for(self, draft: Draft, parent: TaskState | None) -> Origin:
        if parent is None:
            return draft.origin or self.home
        if parent.submission is Submission.NOT_SENT:
            raise UsageError("That Task was never sent, so there is nothing to branch from. Start a new Task.")
        origin = draft.origin or parent.origin
        # Every model of the harness shares one store of history. A service has only its own.
        remote = any(capabilities_of(each).runs_remotely for each in (origin, parent.origin))
        if remote and (origin.backend, origin.endpoint) != (parent.origin.backend, parent.origin.endpoint):
            raise UsageError(f"Task {parent.task_id} belongs to {parent.origin}, and can only be continued there.")
        return origin

    async def _start_again(self, draft: Draft, request: TaskRequest) -> TaskState:
        """An ID names one request: repeating both starts no second Task, and reusing the ID alone is refused."""
        if draft.group is None:
            await self.tasks.list_chains([request.task_id])
        state = await self.tasks.load(request.task_id)
        stored = await self._journal.tasks.load(request.task_id)
        if not draft.repeats(request, state, stored.options if stored else draft.options):
            raise UsageError(f"Task {state.task_id} already exists with another request. Choose another Task ID.")
        changed = await anyio.to_thread.run_sync(draft.file_changed_since, state)
        if changed:
            raise UsageError(f"{changed.name} has changed since Task {state.task_id} had it. Choose another Task ID.")
        await self.try_again(state)
        return state

    # Following.

    @property
    def followed_count(self) -> int:
        return len(self._driver.jobs)

    def follow(self, state: TaskState) -> None:
        """Follow a Task that was sent earlier, or by another process."""
        self._driver.follow(state)

    async def reopen(self) -> list[TaskState]:
        """List the newest Tasks, and follow all that have no outcome, from now on those of other processes too."""
        self._follows_everything = True
        await self.archive.list_older()
        unended = await self._journal.tasks.not_ended()
        return await self._follow_all([entry.task_id for entry in unended], repeat_stop=True)

    async def open_task(self, task_id: TaskId) -> tuple[TaskState, Iterable[Envelope]]:
        """Return a Task and its events so far. One that the journal lacks is taken for another program's, at home."""
        stored = await self._journal.tasks.load(task_id)
        state = self.tasks.state(task_id) or (stored.state if stored else self._started_elsewhere(task_id))
        self.tasks.track(state, stored.entry if stored else None)
        return state, stored.envelopes if stored else ()

    def observe(self, state: TaskState, listener: Callable[[Envelope], None]) -> Observation:
        """Give `listener` each event exactly as the backend delivers it, for as long as the Task is now followed."""
        job = self._driver.jobs.get(state.task_id)
        if job:
            job.listeners.append(listener)
        return Observation(job)

    def activity(self, state: TaskState) -> str:
        """Return what is being done to send it, such as "Uploading plan.pdf, 40%"."""
        job = self._driver.jobs.get(state.task_id)
        return job.activity if job else ""

    async def wait(self, state: TaskState) -> None:
        """Wait until the Task has ended, or following it was given up."""
        await self._driver.wait(state.task_id)

    async def wait_until_sent(self, state: TaskState) -> None:
        """Wait until the Task is accepted, or it is plain that it will not be."""
        while state.task_id in self._driver.jobs and state.submission is not Submission.ACCEPTED:
            await self.tasks.progressed.wait()

    async def _follow_all(self, task_ids: list[TaskId], *, repeat_stop: bool = False) -> list[TaskState]:
        # Unlisted Tasks are followed by whatever started them, as there may be thousands.
        task_ids = await self._journal.tasks.listed_among(task_ids)
        await self.tasks.list_chains(task_ids)
        states = []
        for task_id in task_ids:
            with suppress(UsageError, StorageError):  # forgotten meanwhile, or damaged: opening it will say which
                state = await self.tasks.load(task_id)
                self._driver.follow(state, repeat_stop=repeat_stop)
                states.append(state)
        return states

    async def _watch_other_processes(self) -> None:
        while True:
            await anyio.sleep(POLL_SECONDS if self._driver.jobs else 2 * POLL_SECONDS)
            await self._driver.catch_up()
            for listener in self._on_poll:
                await listener()
            submitted = self._watcher.take_submitted()
            if submitted and self._follows_everything and not self.lifetime.in_background:
                with suppress(StorageError):  # they are listed at the next start
                    await self._follow_all(submitted)

    # Stopping.

    def is_unsent(self, state: TaskState) -> bool:
        """Whether this process has yet to send it, so that a Stop would withdraw it."""
        job = self._driver.jobs.get(state.task_id)
        return job is not None and can_withdraw(job.phase)

    async def stop(self, state: TaskState, reason: str = "") -> DualeError | None:
        """Request a Stop for this Task alone, or withdraw it if it is unsent. Return what kept it from its backend."""
        return await self._driver.stop(state, reason)

    def stop_soon(self, state: TaskState, reason: str = "") -> None:
        """As `stop`, but the request is in the Task's state on return, and is delivered in the background."""
        self._driver.stop_soon(state, reason)

    async def stop_by_id(self, task_id: TaskId, reason: str) -> DualeError | None:
        """As `stop`, for the Agent Identity at home. To it, a Task of any other is as unknown as a wrong ID."""
        try:
            state = await self.tasks.load(task_id)
        except (UsageError, StorageError):
            state = self._started_elsewhere(task_id)
        if _may_be_same_identity(state.origin, self.home):
            return await self.stop(state, reason)
        # The journal must not hear of this Stop, since the process that holds the Task would obey it.
        try:
            backend = await self.backends.open(self.home)
            await backend.stop(task_id, reason)
        except DualeError as error:
            return error
        return None

    def _started_elsewhere(self, task_id: TaskId) -> TaskState:
        return TaskState(task_id, self.home, self.clock.now())


def _may_be_same_identity(one: Origin, other: Origin) -> bool:
    """On Duale AI the token is the identity, and the backend refuses one that is not the Task's."""
    remote = [capabilities_of(origin).runs_remotely for origin in (one, other)]
    return all(remote) if any(remote) else one.identity == other.identity


def _answer_to_reply_to(parent: TaskState | None) -> str:
    if parent is None:
        raise UsageError("A reply needs its parent's answer, and the journal has no such Task. Branch from it instead.")
    if parent.answer is None:
        raise UsageError(f"Task {parent.task_id} has no answer to reply to. Branch from it instead.")
    return parent.answer


@asynccontextmanager
async def open_workspace(
    journal: Journal,
    backends: BackendAccess,
    *,
    home: Origin,
    clock: Clock,
    max_running: float,
    approvals: Approvals,
    tool_names: Callable[[], Collection[str]] = tuple,
    on_unrecorded: Callable[[StorageError], None] | None = None,
) -> AsyncIterator[Workspace]:
    if journal.data_dir:
        await anyio.to_thread.run_sync(expire_logs, journal.data_dir, clock.now())
    first = await journal.sharing.changes(None)
    policy = Policy(max_running, on_unrecorded, tool_names)
    async with background_tasks() as group:
        workspace = Workspace(journal, first, backends, home, policy, approvals, clock, group)
        group.start_soon(workspace._watch_other_processes)
        yield workspace
    if journal.data_dir is None:
        return
    if await anyio.to_thread.run_sync(has_overdue_records, journal.data_dir, clock.now()):
        with suppress(DualeError):  # the next process tries again
            await backends.open(Origin(backend="mock"))
