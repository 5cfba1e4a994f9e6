"""A running Task's events and history in memory, and the recorder that moves them to the store in batches.

Followers see a delta before it is stored, since it is only a preview. They see any other event once it is stored,
so what they know of Tool Calls and of the outcome is never ahead of what survives a crash. A store that cannot be
written holds nothing back.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from sqlite3 import Connection

import anyio

from duale_tui.harness.endings import closing_events
from duale_tui.harness.history import Entry
from duale_tui.harness.storable import storable_record
from duale_tui.harness.store import events as stored_events
from duale_tui.harness.store import tasks
from duale_tui.sdk.concurrency import Signal
from duale_tui.sdk.database import Database
from duale_tui.sdk.errors import StorageError
from duale_tui.sdk.events import ContentDelta, Event, Notice, Outcome
from duale_tui.sdk.requests import TaskId

_BEAT_SECONDS = 0.03
_WAKES_PER_SECOND = 1000
"""Waking a follower is most of what a delta costs, so the beat slows when very many Tasks stream."""
_BATCH_SECONDS = 0.4
_RETRY_SECONDS = 1.0


class TaskLog:
    def __init__(
        self, task_id: TaskId, instruction: Entry, answer_due: datetime, grew: Callable[["TaskLog", bool], None]
    ) -> None:
        """`instruction` is already stored. `grew` is told of each addition, and whether anything waits for it."""
        self.task_id = task_id
        self.answer_due = answer_due
        self.events: list[Event] = []
        self.entries = [instruction]
        self.stored_events, self.stored_entries = 0, 1
        self.visible = 0
        """How many of the events followers may see."""
        self.changed = Signal()
        self.ended = False
        self._grew = grew
        self._warned = False

    def emit(self, event: Event) -> None:
        self.events.append(storable_record(event))
        self._grew(self, True)

    def stream(self, delta: ContentDelta) -> None:
        self.events.append(delta)
        self._grew(self, False)

    def record(self, entry: Entry) -> None:
        self.entries.append(storable_record(entry))
        self._grew(self, True)

    def conclude(self, outcome: Outcome) -> None:
        self.events += closing_events(self.events, storable_record(outcome))
        self.ended = True
        self._grew(self, True)

    async def settle(self) -> None:
        """Wait until everything so far is stored, or is known not to be."""
        count = len(self.events)
        while self.visible < count:
            await self.changed.wait()

    def release(self, count: int) -> None:
        """Show followers the first `count` events, and the deltas right after them."""
        count = max(count, self.visible)
        while count < len(self.events) and type(self.events[count]) is ContentDelta:
            count += 1
        if count > self.visible:
            self.visible = count
            self.changed.notify()

    def release_unstored(self, fault: StorageError) -> None:
        if not self._warned:
            self._warned = True
            notice = Notice(message=f"This Task's history is not being saved, so it may be lost to branches. {fault}")
            self.events.insert(len(self.events) - self.ended, notice)  # nothing follows an outcome
        self.release(len(self.events))


@dataclass(frozen=True, slots=True)
class _Batch:
    log: TaskLog
    events: Sequence[Event]
    entries: Sequence[Entry]
    final: bool

    def write(self, db: Connection) -> None:
        if self.entries:
            tasks.append_history(db, self.log.task_id, self.log.stored_entries, self.entries)
        stored_events.append(db, self.log.task_id, self.log.stored_events + 1, self.events)


class Recorder:
    def __init__(self, database: Database) -> None:
        self.logs: dict[TaskId, TaskLog] = {}
        """Each is held until its outcome is stored."""
        self._database = database
        self._unsaved: dict[TaskId, TaskLog] = {}
        self._awaited = False
        self._wake = Signal()
        self._fault: StorageError | None = None
        self._streaming: set[TaskLog] = set()
        self._streamed = Signal()

    def open_log(self, task_id: TaskId, instruction: Entry, answer_due: datetime) -> TaskLog:
        log = self.logs[task_id] = TaskLog(task_id, instruction, answer_due, self._schedule)
        return log

    async def pass_on_deltas(self) -> None:
        """The first delta after a pause goes at once. The rest go on one beat for all Tasks, which costs far less."""
        while True:
            while not self._streaming:
                await self._streamed.wait()
            beat = max(_BEAT_SECONDS, len(self._streaming) / _WAKES_PER_SECOND)
            while self._streaming:
                self._streaming.pop().release(0)
            await anyio.sleep(beat)

    async def store_batches(self) -> None:
        while True:
            while not self._unsaved:
                await self._wake.wait()
            if not self._awaited:
                with anyio.move_on_after(_BATCH_SECONDS):
                    await self._wake.wait()
            await self.flush()
            if self._fault:
                await anyio.sleep(_RETRY_SECONDS)

    async def flush(self) -> None:
        batches = [
            _Batch(log, log.events[log.stored_events :], log.entries[log.stored_entries :], log.ended)
            for log in self._unsaved.values()
        ]
        if not batches:
            return
        self._unsaved, self._awaited = {}, False

        def write(db: Connection) -> None:
            for batch in batches:
                batch.write(db)

        try:
            with anyio.CancelScope(shield=True):
                await self._database.write(write, durable=any(batch.final for batch in batches))
        except StorageError as fault:
            self._fault = fault
            self._unsaved.update((batch.log.task_id, batch.log) for batch in batches)
            for log in self._unsaved.values():
                log.release_unstored(fault)
        else:
            self._fault = None
            for batch in batches:
                self._mark_stored(batch)

    def _mark_stored(self, batch: _Batch) -> None:
        log = batch.log
        log.stored_events += len(batch.events)
        log.stored_entries += len(batch.entries)
        log.release(log.stored_events)
        if batch.final:
            del self.logs[log.task_id]

    def _schedule(self, log: TaskLog, awaited: bool) -> None:
        if awaited or not self._unsaved:
            self._wake.notify()
        self._unsaved[log.task_id] = log
        if awaited:
            self._awaited = True
        else:
            self._streaming.add(log)
            self._streamed.notify()
        if self._fault:
            log.release_unstored(self._fault)
