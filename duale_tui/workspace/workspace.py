"""The one client: all that the app, the commands and a user's program can do with Tasks.

They use this class and plain values, and none of the parts behind it.
"""

import sqlite3
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from typing import TYPE_CHECKING

import anyio
from anyio.abc import TaskGroup

from duale_tui.exports import ExportFormat, ExportScope
from duale_tui.journal.entries import TITLE_LENGTH, Entry, Match
from duale_tui.journal.journal import Journal
from duale_tui.journal.reads import StoredTask
from duale_tui.journal.sharing import BackgroundProcess, JournalChanges
from duale_tui.sdk.backend import ListsTools, ModelExchange, capabilities_of
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.concurrency import background_tasks
from duale_tui.sdk.errors import DualeError, StorageError, UsageError
from duale_tui.sdk.events import Envelope, Notice, TaskStopped, ToolCallOutcome
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.replies import read_reply
from duale_tui.sdk.requests import PROGRAM_CLOSED, TaskId, TaskRequest
from duale_tui.sdk.state import Status, Submission, TaskState
from duale_tui.sdk.tools import ApprovalRequest, ListedTool, ToolOutcomes
from duale_tui.sdk.trace import ToolCall
from duale_tui.text.cleaning import one_line
from duale_tui.workspace.approvals import Approvals
from duale_tui.workspace.archive import Archive, descendants
from duale_tui.workspace.drafts import Draft
from duale_tui.workspace.driver import Driver, OpenBackend, Policy
from duale_tui.workspace.driver import Job as Job
from duale_tui.workspace.driver import answer_due as answer_due
from duale_tui.workspace.feeders import Feeders
from duale_tui.workspace.registry import TaskRegistry
from duale_tui.workspace.submission import can_withdraw
from duale_tui.workspace.watcher import POLL_SECONDS, JournalWatcher

if TYPE_CHECKING:
    from duale_tui.library.library import Library
    from duale_tui.sdk.libraries import RemoteLibraries

SHORT_DEADLINE = timedelta(minutes=5)
SHORT_DEADLINE_WARNING = "With five minutes or less, Duale AI may leave no time for research before it writes."
SHORTENED_REPLY_NOTICE = "The answer that this replies to was too long to carry whole, so its middle was left out."
TASKS_COUNTED_FOR_TOOLS = 500
WIND_DOWN_SECONDS = 3.0
APP_CLOSED = "The app was closed"


class Workspace:
    def __init__(
        self,
        journal: Journal,
        first: JournalChanges,
        open_backend: OpenBackend,
        open_library: "Callable[[Origin], Awaitable[Library]] | None",
        open_remote_libraries: "Callable[[Origin], Awaitable[RemoteLibraries]] | None",
        home: Origin,
        policy: Policy,
        approvals: Approvals,
        clock: Clock,
        group: TaskGroup,
    ) -> None:
        self.home = home
        """Where new Tasks run. It can be changed at any time."""
        self.open_backend, self.clock = open_backend, clock
        self._journal, self._approvals, self._group = journal, approvals, group
        self._open_library, self._open_remote_libraries, self._policy = open_library, open_remote_libraries, policy
        self._registry = TaskRegistry(journal, clock)
        self._watcher = JournalWatcher(self._registry, approvals, journal, first)
        self._driver = Driver(self._registry, self._watcher, journal, open_backend, policy, clock, group)
        self._archive = Archive(self._registry, journal, self._driver, clock)
        self.database, self.owner = journal.database, journal.owner
        """The journal's file and this process's name in it, for a package that keeps records beside the Tasks."""
        self.max_running = policy.max_running
        self.feeders = Feeders(group)
        self.on_poll: list[Callable[[], Awaitable[None]]] = []
        """Called after each look at what other processes have written."""
        self._follows_everything = self._in_background = False
        approvals.on_change.append(self._registry.changed)

    # What is known, with no I/O.

    @property
    def entries(self) -> Mapping[TaskId, Entry]:
        """The rows of the Task list that have been read so far, always in whole chains."""
        return self._registry.entries

    @property
    def revision(self) -> int:
        """Goes up whenever `entries` gains or loses a Task, or one is renamed or starred."""
        return self._registry.revision

    @property
    def unended(self) -> Mapping[TaskId, TaskState]:
        return self._registry.unended

    @property
    def unread(self) -> int:
        return self._registry.unread

    @property
    def has_older(self) -> bool:
        return self._archive.has_older

    @property
    def followed_count(self) -> int:
        return len(self._driver.jobs)

    @property
    def journal_fault(self) -> StorageError | None:
        """Why the latest events are not in the journal. They are written as soon as it clears."""
        return self._journal.fault

    def status(self, entry: Entry) -> Status:
        return self._registry.status(entry)

    def state(self, task_id: TaskId) -> TaskState | None:
        """Return a Task's state if it is in memory, as it is while the Task is followed or someone holds it."""
        return self._registry.state(task_id)

    def job(self, state: TaskState) -> Job | None:
        """Return this process's work on a Task, for a caller that needs the backend's own events and errors."""
        return self._driver.jobs.get(state.task_id)

    def activity(self, state: TaskState) -> str:
        """Return what is being done to send it, such as "Uploading plan.pdf, 40%"."""
        return job.activity if (job := self.job(state)) else ""

    def is_unsent(self, state: TaskState) -> bool:
        """Whether this process has yet to send it, so that a Stop would withdraw it."""
        return (job := self.job(state)) is not None and can_withdraw(job.phase)

    def running_branches(self, state: TaskState) -> list[TaskState]:
        """Return the descendants that have not ended."""
        branches = descendants(state.task_id, self.entries.values())
        return [self.unended[task_id] for task_id in branches if task_id in self.unended]

    def subscribe(
        self, on_change: Callable[[], None] | None = None, on_event: Callable[[Envelope], None] | None = None
    ) -> Callable[[], None]:
        """Call `on_event` for each event, and `on_change` for any other change. Return the function that ends that."""
        registry = self._registry
        registry.on_change += [on_change] if on_change else []
        registry.on_event += [on_event] if on_event else []

        def unsubscribe() -> None:
            if on_change:
                registry.on_change.remove(on_change)
            if on_event:
                registry.on_event.remove(on_event)

        return unsubscribe

    def notify_changed(self) -> None:
        self._registry.changed()

    # Starting, following and stopping.

    async def start(self, draft: Draft, along_with: Callable[[sqlite3.Connection], None] | None = None) -> TaskState:
        """Record a Task durably, then send it in the background. On an error nothing was recorded or sent.

        `along_with` writes to `database` in the transaction that records the Task, and can refuse it by raising.
        """
        parent, now = await self._parent_of(draft), self.clock.now()
        request = draft.request(now, _answer_to_reply_to(parent) if draft.reply else None)
        state = TaskState(request.task_id, self._origin_for(draft, parent), now, request)
        try:
            entry = await self._journal.add(state, draft.options, draft.reply, draft.table_id, along_with)
            is_repeat = entry is None
        except StorageError as fault:
            if self._policy.on_unrecorded is None:
                raise
            self._policy.on_unrecorded(fault)
            entry, is_repeat = None, bool(self.state(state.task_id) or await self._journal.load(state.task_id))
        if is_repeat:
            return await self._start_again(draft, request)
        self._registry.track(state, entry)
        if parent and parent.submission is not Submission.ACCEPTED:
            self._driver.follow(parent)  # the branch will wait for its acceptance
        if capabilities_of(state.origin).runs_remotely and request.deadline - now <= SHORT_DEADLINE:
            self._registry.record_local(state, Notice(message=SHORT_DEADLINE_WARNING))
        if draft.reply and read_reply(request.instruction).is_shortened:
            self._registry.record_local(state, Notice(message=SHORTENED_REPLY_NOTICE))
        self._driver.send(state, draft.options)
        return state

    async def _parent_of(self, draft: Draft) -> TaskState | None:
        """Return the parent's state, or None if there is no parent or only its backend knows it."""
        if (task_id := draft.parent_task_id) is None:
            return None
        if task_id not in self.entries:
            await self._archive.list_chains([task_id])
        if task_id in self.entries:
            return await self.load(task_id)
        return self.state(task_id)  # a program's Task that could not be recorded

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
        if draft.table_id is None:
            await self._archive.list_chains([request.task_id])
        state, stored = await self.load(request.task_id), await self._journal.load(request.task_id)
        if not draft.repeats(request, state, stored.options if stored else draft.options):
            raise UsageError(f"Task {state.task_id} already exists with another request. Choose another Task ID.")
        await self.try_again(state)
        return state

    async def try_again(self, state: TaskState) -> None:
        """Follow a Task again, or, if it is not known to have arrived, send it again under the same ID."""
        await self._driver.try_again(state)

    def follow(self, state: TaskState) -> None:
        """Follow a Task that was sent earlier, or by another process."""
        self._driver.follow(state)

    async def stop(self, state: TaskState, reason: str = "") -> DualeError | None:
        """Request a Stop for this Task alone, or withdraw it if it is unsent. Return what kept it from its backend."""
        return await self._driver.send_stop(state) if self._driver.request_stop(state, reason) else None

    async def stop_by_id(self, task_id: TaskId, reason: str) -> DualeError | None:
        """As `stop`, for the Agent Identity at home. To it, a Task of any other is as unknown as a wrong ID."""
        if (state := self.state(task_id)) is None:
            with suppress(UsageError, StorageError):
                state = await self.load(task_id)
        if state is None or _may_be_same_identity(state.origin, self.home):
            return await self.stop(state or TaskState(task_id, self.home, self.clock.now()), reason)
        # The journal must not hear of this Stop, since the process that holds the Task would obey it.
        try:
            await (await self.open_backend(self.home)).stop(task_id, reason)
        except DualeError as error:
            return error
        return None

    def stop_soon(self, state: TaskState, reason: str = "") -> None:
        """As `stop`, but the request is in the Task's state on return, and is delivered in the background."""
        self._driver.stop_soon(state, reason)

    async def wait(self, state: TaskState) -> None:
        """Wait until the Task has ended, or following it was given up."""
        await self._driver.wait(state.task_id)

    async def wait_until_sent(self, state: TaskState, *, or_queued: bool = False) -> None:
        """Wait until the Task is accepted, or it is plain that it will not be."""
        if (job := self.job(state)) is None:
            return

        async def settled() -> None:
            await job.settled.wait()
            group.cancel_scope.cancel()

        async with background_tasks() as group:
            group.start_soon(settled)
            enough = (Submission.ACCEPTED, Submission.QUEUED) if or_queued else (Submission.ACCEPTED,)
            while state.submission not in enough:
                await self._registry.progressed.wait()

    async def reopen(self) -> list[TaskState]:
        """List the newest Tasks, and follow all that have no outcome, from now on those of other processes too."""
        self._follows_everything = True
        await self.list_older()
        return await self._follow_all([entry.task_id for entry in await self._journal.not_ended()], repeat_stop=True)

    async def _follow_all(self, task_ids: list[TaskId], *, repeat_stop: bool = False) -> list[TaskState]:
        # Unlisted Tasks are followed by whatever started them, as there may be thousands.
        task_ids = await self._journal.listed_among(task_ids)
        await self._archive.list_chains(task_ids)
        states = []
        for task_id in task_ids:
            with suppress(UsageError, StorageError):  # forgotten meanwhile, or damaged: opening it will say which
                states.append(await self.load(task_id))
                self._driver.follow(states[-1], repeat_stop=repeat_stop)
        return states

    async def _watch_other_processes(self) -> None:
        while True:
            await anyio.sleep(POLL_SECONDS if self._driver.jobs else 2 * POLL_SECONDS)
            await self._driver.catch_up()
            for listener in self.on_poll:
                await listener()
            if (submitted := self._watcher.take_submitted()) and self._follows_everything:
                with suppress(StorageError):  # they are listed at the next start
                    await self._follow_all(submitted)

    # Asking again.

    async def draft_like(self, state: TaskState, origin: Origin | None = None) -> Draft:
        """Return a draft with the same request, parent and time to run; at `origin`, or else where this one ran."""
        stored = await self._journal.load(state.task_id)
        if stored is None or stored.request is None:
            raise UsageError("Another program started this Task, so its request is not known here.")
        return Draft.like(stored, origin or state.origin)

    def ended_with_process(self, state: TaskState) -> bool:
        """Whether it ended only because its process did: by a crash, a reboot or quitting."""
        if isinstance(state.outcome, TaskStopped):
            return state.request is not None and state.outcome.reason in (APP_CLOSED, PROGRAM_CLOSED)
        return bool(state.request and state.problem and state.problem.error_code == "TASK_PROCESS_ENDED")

    def unknown_calls(self, state: TaskState) -> list[ToolCall]:
        """Return its Tool Calls that may or may not have had their Effect."""
        calls = (span for span in state.trace.spans if isinstance(span, ToolCall) and span.ours)
        return [call for call in calls if call.outcome in (None, ToolCallOutcome.UNKNOWN)]

    async def draft_to_resume(self, state: TaskState) -> Draft:
        """Return a branch with the same instruction. It inherits the work so far, the attachments among it."""
        return (await self.draft_like(state)).resuming(state.task_id)

    # Approvals.

    @property
    def pending_approvals(self) -> Sequence[ApprovalRequest]:
        """The Tool Calls that wait for a person, in any process on this data folder."""
        return self._approvals.pending

    def approval_for(self, task_id: TaskId) -> ApprovalRequest | None:
        return next((request for request in self._approvals.pending if request.task_id == task_id), None)

    async def decide(self, request: ApprovalRequest, approved: bool) -> bool:
        """Return whether the call was still waiting."""
        return await self._approvals.decide(request, approved)

    # Leaving.

    @property
    def background_processes(self) -> Sequence[BackgroundProcess]:
        """The other processes on this data folder that have left their terminal and are still at work."""
        return self._watcher.background_processes

    def ending_with_this_process(self) -> list[TaskState]:
        """Return the Tasks that `wind_down` stops or withdraws."""
        return [
            job.state
            for job in self._unended_jobs()
            if job.sends and (can_withdraw(job.phase) or not capabilities_of(job.state.origin).runs_remotely)
        ]

    def running_remotely(self) -> list[TaskState]:
        """Return the Tasks that may be running on Duale AI, whether or not their events are arriving."""
        ending, now = set(self.ending_with_this_process()), self.clock.now()
        return [
            state
            for state in self.unended.values()
            if capabilities_of(state.origin).runs_remotely and state not in ending and now < answer_due(state)
        ]

    def needs_this_process(self) -> list[TaskState]:
        """Return the Tasks that run here, are still to be sent from here, or have their Tools served here."""
        return [job.state for job in self._unended_jobs() if self._is_needed_by(job)]

    async def enter_background(self) -> None:
        """Tell other processes that this one goes on without a terminal, and take on no more of their Tasks."""
        self._follows_everything = False
        if not self._in_background:
            self._in_background = True
            with suppress(StorageError):  # its Tasks matter more than its being listed
                await self._journal.enter_background(self.clock.now())

    async def stay_until_done(self) -> None:
        """Go on in the background until each Task that this process sent, or serves Tools for, has ended."""
        await self.enter_background()
        await self.feeders.wait()
        while jobs := [job for job in self._driver.jobs.values() if job.sends or self._is_needed_by(job)]:
            for job in jobs:
                await job.finished.wait()

    async def wind_down(self, also: Iterable[TaskState] = (), reason: str = APP_CLOSED) -> None:
        """Stop the Tasks that cannot outlive this process, and `also` these; wait a moment for their outcomes."""
        self.feeders.close()
        states = [*self.ending_with_this_process(), *also]
        async with anyio.create_task_group() as stops:
            for state in states:
                stops.start_soon(self.stop, state, reason)
        with anyio.move_on_after(WIND_DOWN_SECONDS):
            for state in states:
                await self.wait(state)

    def _unended_jobs(self) -> list[Job]:
        return [job for job in self._driver.jobs.values() if not job.state.ended]

    def _is_needed_by(self, job: Job) -> bool:
        if not capabilities_of(job.state.origin).runs_remotely:
            return job.sends
        return self._policy.serves_tools or (job.sends and job.state.submission is not Submission.ACCEPTED)

    # Stored Tasks.

    async def load(self, task_id: TaskId) -> TaskState:
        """Return a Task's state, which then stays up to date for as long as it is held."""
        return await self._registry.load(task_id)

    async def stored(self, task_id: TaskId) -> StoredTask | None:
        """Return a copy of all that the journal has of a Task."""
        with suppress(StorageError):  # what was written earlier can still be read
            await self._journal.flush()
        return await self._journal.load(task_id)

    async def open_task(self, task_id: TaskId) -> tuple[TaskState, Iterable[Envelope]]:
        """Return a Task and its events so far. One that the journal lacks is taken for another program's, at home."""
        stored = await self._journal.load(task_id)
        state = self.state(task_id) or (stored.state if stored else TaskState(task_id, self.home, self.clock.now()))
        self._registry.track(state, stored.entry if stored else None)
        return state, stored.envelopes if stored else ()

    async def find(self, prefix: str) -> Entry | None:
        """Return the Task with this ID or unique prefix, and add its chain to `entries`."""
        return await self._archive.find(prefix)

    async def list_older(self) -> None:
        """Add the next page of Tasks to `entries`."""
        await self._archive.list_older()

    async def newest(
        self, limit: int = -1, *, whole: bool = False, starred: bool = False, running: bool = False
    ) -> list[Entry]:
        """Return rows of the list, newest first. Those asked for as starred or running are added to `entries` too."""
        entries = await self._journal.newest(limit, whole=whole, starred=starred, running=running)
        if starred or running:
            await self._archive.list_chains([entry.task_id for entry in entries])
        return entries

    async def search(self, query: str, limit: int, *, unfinished: bool = False) -> list[Match]:
        """Find Tasks by ID, or by words of a name, instruction or answer. An `unfinished` last word is a prefix."""
        return await self._journal.search(query, limit, unfinished=unfinished)

    async def search_all(self, query: str, *, whole: bool = False) -> list[Entry]:
        return await self._journal.search_all(query, whole=whole)

    async def conversation(self, task_id: TaskId) -> list[Entry]:
        """Return the Tasks that this one replies to, directly or not, from the first question to itself."""
        turns = await self._journal.conversation(task_id)
        return [self.entries.get(turn.task_id, turn) for turn in turns]

    async def rename(self, entry: Entry, name: str) -> None:
        """Give a Task a name to list it by. A blank one brings its instruction back."""
        if len(name := name.strip()) > TITLE_LENGTH:
            raise UsageError(f"The name has {len(name):,} characters; the limit is {TITLE_LENGTH}.")
        cleaned = one_line(name, TITLE_LENGTH).strip() or None
        await self._journal.rename(entry.task_id, cleaned)
        entry.name = self.entries.get(entry.task_id, entry).name = cleaned
        self._registry.revise()

    async def star(self, entry: Entry, starred: bool) -> None:
        await self._journal.star(entry.task_id, starred)
        entry.starred = self.entries.get(entry.task_id, entry).starred = starred
        self._registry.revise()

    def mark_read(self, entry: Entry) -> None:
        """It is read at once here, and in the journal before the workspace closes."""

        async def record() -> None:
            with anyio.CancelScope(shield=True), suppress(StorageError):  # at worst it is unread again next time
                await self._journal.mark_read(entry.task_id)

        self._registry.set_unread(self.entries.get(entry.task_id, entry), False)
        self._group.start_soon(record)

    async def mark_all_read(self) -> None:
        await self._journal.mark_all_read()
        for entry in self.entries.values():
            self._registry.set_unread(entry, False)
        self._registry.changed()

    async def settle(self) -> None:
        """Record what became of Tasks whose process has ended. That needs no network, and takes a moment."""
        await self._archive.settle()

    async def export(
        self, task_id: TaskId, form: ExportFormat, scope: ExportScope = "all", *, with_content: bool = False
    ) -> str:
        return await self._archive.export(task_id, form, scope, with_content)

    async def forgettable_chain(self, task_id: TaskId) -> list[Entry]:
        """Return the chain that `forget` would erase, or raise if any of it may still be running."""
        return await self._archive.forgettable_chain(task_id)

    async def forget(self, *task_ids: TaskId) -> list[Entry]:
        """Erase these Tasks' whole chains from this machine, and return them."""
        return await self._archive.forget(*task_ids)

    # What else the screen keeps or shows.

    async def library(self, origin: Origin) -> "Library":
        """Return the Library that an origin's Tasks read."""
        if self._open_library is None or not capabilities_of(origin).has_library:
            raise UsageError(f"The {origin.backend} backend has no Library on this machine.")
        return await self._open_library(origin)

    async def remote_libraries(self, origin: Origin | None = None) -> "RemoteLibraries":
        """Return the Libraries that Duale AI keeps, at `origin` or else at home."""
        origin = origin or self.home
        if self._open_remote_libraries is None or not capabilities_of(origin).runs_remotely:
            raise UsageError(f"The {origin.backend} backend has no Libraries on Duale AI.")
        return await self._open_remote_libraries(origin)

    async def model_exchange(self, state: TaskState, turn_id: str) -> ModelExchange | None:
        """Return what one of a Task's model turns sent and received, or None if its backend does not keep that."""
        if not capabilities_of(state.origin).full_trace:
            return None
        return await (await self._archive.store_of(state.origin)).model_exchange(state.task_id, turn_id)

    async def tools(self, origin: Origin, *, refresh: bool) -> list[ListedTool]:
        """Return the Tools that the next Task there would get. `refresh` starts MCP servers and takes up changes."""
        backend = await self.open_backend(origin)
        return await backend.list_tools(refresh=refresh) if isinstance(backend, ListsTools) else []

    async def tool_outcomes(self, origin: Origin) -> ToolOutcomes:
        """Count how each Tool's calls ended in the latest Tasks of the origin's backend."""
        with suppress(StorageError):  # what was written earlier can still be read
            await self._journal.flush()
        return await self._journal.tool_outcomes(origin.backend, TASKS_COUNTED_FOR_TOOLS)

    async def preferences(self) -> dict[str, str]:
        return await self._journal.preferences()

    async def remember(self, name: str, value: str) -> None:
        await self._journal.remember(name, value)

    async def take_drafts(self) -> list[str]:
        """Return the drafts that closed windows left, the last saved first. They become this window's."""
        return await self._journal.take_drafts()

    async def keep_drafts(self, texts: Sequence[str]) -> None:
        """Replace this window's saved drafts, and leave those of other windows alone."""
        await self._journal.keep_drafts(texts)

    async def check_journal(self) -> None:
        """Raise `StorageError` unless the whole journal is sound and can be written."""
        await self._journal.check()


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
    open_backend: OpenBackend,
    *,
    home: Origin,
    clock: Clock,
    max_running: float,
    approvals: Approvals,
    open_library: "Callable[[Origin], Awaitable[Library]] | None" = None,
    open_remote_libraries: "Callable[[Origin], Awaitable[RemoteLibraries]] | None" = None,
    serves_tools: bool = False,
    on_unrecorded: Callable[[StorageError], None] | None = None,
) -> AsyncIterator[Workspace]:
    first, policy = await journal.changes(None), Policy(max_running, on_unrecorded, serves_tools)
    async with background_tasks() as group:
        workspace = Workspace(
            journal, first, open_backend, open_library, open_remote_libraries, home, policy, approvals, clock, group
        )
        group.start_soon(workspace._watch_other_processes)
        yield workspace
