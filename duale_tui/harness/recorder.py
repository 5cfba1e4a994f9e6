"""Moving running Tasks' logs to the store in batches, and deciding when followers see each event.

Followers see a delta before it is stored, since it is only a preview. They see any other event once it is stored,
so what they know of Tool Calls and of the outcome is never ahead of what survives a crash. A store that cannot be
written holds nothing back.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from sqlite3 import Connection

import anyio

from duale_tui.harness.history import Entry
from duale_tui.harness.log import TaskLog
from duale_tui.harness.store import events as stored_events
from duale_tui.harness.store import tasks
from duale_tui.sdk.concurrency import Signal
from duale_tui.sdk.errors import StorageError
from duale_tui.sdk.events import Event
from duale_tui.sdk.requests import TaskId
from duale_tui.storage.database import Database

_BEAT_SECONDS = 0.03
_CROWD = 40
"""With more Tasks than this the beat slows in proportion, and what a Task streams in one beat is one delta."""
_BATCH_SECONDS = 0.4
_RETRY_SECONDS = 1.0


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
            beat = _BEAT_SECONDS * max(len(self._streaming) / _CROWD, 1)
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
        for log in self._unsaved.values():
            log.seal_delta()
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
            if len(self.logs) <= _CROWD:
                log.seal_delta()
            self._streaming.add(log)
            self._streamed.notify()
        if self._fault:
            log.release_unstored(self._fault)
