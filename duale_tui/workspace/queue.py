"""When a Task may be sent: once fewer than `max_running` are under way, and its parent has been accepted."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import datetime

import anyio

from duale_tui.sdk.clock import Clock, move_on_at
from duale_tui.sdk.errors import RefusedError
from duale_tui.sdk.events import TaskQueued
from duale_tui.sdk.problems import Problem
from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.state import Status, Submission, TaskState
from duale_tui.workspace.registry import TaskRegistry


def not_sent(code: str, detail: str, advice: str = "Send it again when you want it to run.") -> Problem:
    return Problem(title="Not sent", status=400, error_code=code, detail=detail, advice=advice)


class SendQueue:
    def __init__(self, registry: TaskRegistry, clock: Clock, max_running: float) -> None:
        self._registry, self._clock = registry, clock
        self._places = anyio.CapacityLimiter(max_running)
        self._holders: set[TaskState] = set()

    async def wait_turn(
        self, state: TaskState, parent_id: TaskId | None, deadline: datetime | None, report: Callable[[str], None]
    ) -> None:
        """Return with a place, to `release` later, or raise `RefusedError` if the Task cannot be sent in time."""
        await self._take_place(state, deadline)
        if parent_id not in self._registry.entries:
            return  # there is none, or only the backend can tell
        parent = await self._registry.load(parent_id)
        if parent.submission is Submission.ACCEPTED:
            return
        if parent.submission is Submission.QUEUED:
            # It may be behind this Task, and waiting for the very place that this one has.
            self.release(state)
            self._registry.record_local(state, TaskQueued())
        report("Waiting for the parent to be accepted")
        async with self._before(deadline):
            await self._acceptance_of(parent)
        report("")
        if state not in self._holders:
            await self._take_place(state, deadline)

    def release(self, state: TaskState) -> None:
        if state in self._holders:
            self._holders.remove(state)
            self._places.release_on_behalf_of(state)

    async def _take_place(self, state: TaskState, deadline: datetime | None) -> None:
        try:
            self._places.acquire_on_behalf_of_nowait(state)
            self._holders.add(state)
        except anyio.WouldBlock:
            self._registry.record_local(state, TaskQueued())
            async with self._before(deadline):
                await self._places.acquire_on_behalf_of(state)
                self._holders.add(state)

    async def _acceptance_of(self, parent: TaskState) -> None:
        while parent.submission is not Submission.ACCEPTED:
            if parent.status(self._clock.now()) in (Status.NOT_SENT, Status.OUTCOME_NOT_SEEN):
                detail = "Its parent is not known to have been accepted."
                raise RefusedError(not_sent("PARENT_NOT_ACCEPTED", detail, "Send the parent again, then this branch."))
            await self._registry.progressed.wait()

    @asynccontextmanager
    async def _before(self, deadline: datetime | None) -> AsyncIterator[None]:
        if deadline is None:
            yield
            return
        finished = False
        async with move_on_at(deadline, self._clock):
            yield
            finished = True
        if not finished or self._clock.now() >= deadline:
            advice = "Give it a later deadline, or raise max_running."
            raise RefusedError(not_sent("DEADLINE_PASSED", "Its deadline passed while it was queued.", advice))
