"""What every Task of one harness shares."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import TypeVar

import anyio

from duale_tui.harness.attachments import Attachments
from duale_tui.harness.store import events
from duale_tui.harness.store.tasks import TaskRow
from duale_tui.harness.tools.library import LibraryTools
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.concurrency import Signal
from duale_tui.storage.database import Database
from duale_tui.storage.owners import Owner

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class HarnessResources:
    identity: str
    server: str | None
    """Who is sent its Tasks, as Recall tells servers apart. None for the mock."""
    clock: Clock
    alarms: "Alarms"
    database: Database
    owner: Owner
    library: LibraryTools
    attachments: Attachments
    stored: Signal = field(default_factory=Signal)
    """Notified when this process has stored more of any Task."""
    _threads: anyio.CapacityLimiter = field(default_factory=lambda: anyio.CapacityLimiter(8))

    async def compute(self, job: Callable[[], T]) -> T:
        """Run something slow that changes nothing. A Stop does not wait for it."""
        return await anyio.to_thread.run_sync(job, abandon_on_cancel=True, limiter=self._threads)

    def is_running(self, task: TaskRow) -> bool:
        return not task.ended and self.owner.sees_alive(task.owner_id)

    async def fail_if_orphaned(self, task: TaskRow) -> bool:
        """Return whether the Task's process died. If so, record its failure, unless its outcome may only be lost."""
        if task.ended or self.is_running(task):
            return False
        if not self.owner.sees_unsaved(task.owner_id):
            await self.database.write(lambda db: events.record_process_ended(db, task.task_id, self.clock.now()))
        return True


@dataclass(frozen=True, slots=True, eq=False)
class _Alarm:
    instant: datetime
    ring: Callable[[], None]


class Alarms:
    """Instants that something waits for. A sleeper on the clock wakes every second, so one sleeper serves them all."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._pending: set[_Alarm] = set()
        self._next: _Alarm | None = None
        self._sleep = anyio.CancelScope()

    @contextmanager
    def at(self, instant: datetime, ring: Callable[[], None]) -> Iterator[None]:
        """Call `ring` at `instant`, if the block has not ended by then."""
        alarm = _Alarm(instant, ring)
        if self._clock.now() >= instant:
            ring()
        else:
            self._pending.add(alarm)
            if self._next is None or instant < self._next.instant:
                self._sleep.cancel()
        try:
            yield
        finally:
            self._pending.discard(alarm)
            if not self._pending:  # otherwise the sleeper may wake early, which costs less than moving it each time
                self._sleep.cancel()

    @contextmanager
    def move_on_at(self, instant: datetime) -> Iterator[None]:
        """Leave the block at `instant`, and go on after it."""
        with anyio.CancelScope() as scope, self.at(instant, scope.cancel):
            yield

    async def run(self) -> None:
        while True:
            self._ring_those_due()
            self._next = min(self._pending, key=lambda alarm: alarm.instant, default=None)
            with anyio.CancelScope() as self._sleep:
                await (self._clock.sleep_until(self._next.instant) if self._next else anyio.sleep_forever())

    def _ring_those_due(self) -> None:
        now = self._clock.now()
        for alarm in [alarm for alarm in self._pending if alarm.instant <= now]:
            self._pending.remove(alarm)
            alarm.ring()
