"""How this process ends: it stops the Tasks that cannot outlive it, or stays in the background for them."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress

import anyio
from anyio.abc import TaskGroup

from duale_tui.journal.journal import Journal
from duale_tui.journal.sharing import BackgroundProcess
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.concurrency import Signal
from duale_tui.sdk.errors import StorageError
from duale_tui.sdk.events import TaskStopped, ToolCallOutcome
from duale_tui.sdk.requests import PROGRAM_CLOSED
from duale_tui.sdk.state import Submission, TaskState
from duale_tui.sdk.trace import ToolCall
from duale_tui.workspace.driver import Driver
from duale_tui.workspace.job import Job, Policy
from duale_tui.workspace.registry import TaskRegistry
from duale_tui.workspace.submission import can_withdraw
from duale_tui.workspace.watcher import JournalWatcher

WIND_DOWN_SECONDS = 3.0
APP_CLOSED = "The app was closed"


def ended_with_process(state: TaskState) -> bool:
    """Whether a Task ended only because its process did: by a crash, a reboot or quitting."""
    if state.request is None:
        return False
    if isinstance(state.outcome, TaskStopped):
        return state.outcome.reason in (APP_CLOSED, PROGRAM_CLOSED)
    return state.problem is not None and state.problem.error_code == "TASK_PROCESS_ENDED"


def unknown_calls(state: TaskState) -> list[ToolCall]:
    """Return a Task's Tool Calls that may or may not have had their Effect, which resuming it may repeat."""
    calls = (call for call in state.trace.tool_calls if call.ours)
    return [call for call in calls if call.outcome in (None, ToolCallOutcome.UNKNOWN) and not call.read_only]


class Feeders:
    """Work that goes on starting Tasks. A process stays behind for it, even while none of those Tasks is running."""

    def __init__(self, group: TaskGroup) -> None:
        self.is_closed = False
        """Whether the process is about to end. A feeder must then start no more Tasks."""
        self._group = group
        self._count, self._one_ended = 0, Signal()

    @property
    def are_at_work(self) -> bool:
        return self._count > 0

    def start(self, feed: Callable[[], Awaitable[None]]) -> None:
        async def run() -> None:
            try:
                await feed()
            finally:
                self._count -= 1
                self._one_ended.notify()

        self._count += 1
        self._group.start_soon(run)

    async def wait(self) -> None:
        while self.are_at_work:
            await self._one_ended.wait()


class Lifetime:
    def __init__(
        self,
        registry: TaskRegistry,
        driver: Driver,
        watcher: JournalWatcher,
        feeders: Feeders,
        journal: Journal,
        policy: Policy,
        clock: Clock,
    ) -> None:
        self.in_background = False
        self._registry, self._driver, self._watcher, self._feeders = registry, driver, watcher, feeders
        self._journal, self._policy, self._clock = journal, policy, clock

    @property
    def background_processes(self) -> Sequence[BackgroundProcess]:
        """The other processes on this data folder that have left their terminal and are still at work."""
        return self._watcher.background_processes

    def ending_with_this_process(self) -> list[TaskState]:
        """Return the Tasks that `wind_down` stops or withdraws."""
        return [
            job.state
            for job in self._unended_jobs()
            if job.sends and (can_withdraw(job.phase) or not _runs_remotely(job.state))
        ]

    def running_remotely(self) -> list[TaskState]:
        """Return the Tasks that may be running on Duale AI, whether or not their events are arriving."""
        ending, now = set(self.ending_with_this_process()), self._clock.now()
        return [
            state
            for state in self._registry.unended.values()
            if _runs_remotely(state) and state not in ending and now < state.answer_due
        ]

    def needs_this_process(self) -> list[TaskState]:
        """Return the Tasks that run here, are still to be sent from here, or have their Tools served here."""
        return [job.state for job in self._unended_jobs() if self._is_needed_by(job)]

    async def enter_background(self) -> None:
        """Tell other processes that this one goes on without a terminal, and take on no more of their Tasks."""
        if self.in_background:
            return
        self.in_background = True
        await self._journal.preferences.leave_drafts()
        with suppress(StorageError):  # its Tasks matter more than its being listed
            await self._journal.sharing.enter_background(self._clock.now())

    async def stay_until_done(self) -> None:
        """Go on in the background until each Task that this process sent, or serves Tools for, has ended."""
        await self.enter_background()
        await self._feeders.wait()
        while any(job.sends or self._is_needed_by(job) for job in self._driver.jobs.values()):
            await self._registry.progressed.wait()

    async def wind_down(self, also: Iterable[TaskState] = (), reason: str = APP_CLOSED) -> None:
        """Stop the Tasks that cannot outlive this process, and `also` these; wait a moment for their outcomes."""
        self._feeders.is_closed = True
        states = [*self.ending_with_this_process(), *also]
        async with anyio.create_task_group() as group:
            for state in states:
                group.start_soon(self._driver.stop, state, reason)
            group.start_soon(self._journal.preferences.leave_drafts)
        with anyio.move_on_after(WIND_DOWN_SECONDS):
            for state in states:
                await self._driver.wait(state.task_id)

    def _unended_jobs(self) -> list[Job]:
        return [job for job in self._driver.jobs.values() if not job.state.ended]

    def _is_needed_by(self, job: Job) -> bool:
        if not _runs_remotely(job.state):
            return job.sends
        is_still_to_send = job.sends and job.state.submission is not Submission.ACCEPTED
        return is_still_to_send or bool(self._policy.tool_names())


def _runs_remotely(state: TaskState) -> bool:
    return capabilities_of(state.origin).runs_remotely
