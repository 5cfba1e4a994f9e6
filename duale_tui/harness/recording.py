"""The path of a Task's events: its `TaskLog` holds them, the `Recorder` stores them, and an `EventFeed` delivers them.

Followers see a delta before it is stored, since it is only a preview. They see any other event once it is stored,
so what they know of Tool Calls and of the outcome is never ahead of what survives a crash. A store that cannot be
written holds nothing back.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from sqlite3 import Connection

import anyio
import anyio.lowlevel

from duale_tui.harness import problems
from duale_tui.harness.history import HistoryEntry
from duale_tui.harness.limits import POLL_SECONDS, storable_record, storable_text
from duale_tui.harness.resources import HarnessResources
from duale_tui.harness.store import events, exchanges, tasks
from duale_tui.harness.store.events import closing_events
from duale_tui.harness.store.tasks import TaskRow
from duale_tui.sdk.backend import Deliver, ModelExchange
from duale_tui.sdk.concurrency import Signal
from duale_tui.sdk.errors import OutcomeNotSeenError, RefusedError, StorageError
from duale_tui.sdk.events import ContentDelta, ContentReset, Delta, Envelope, Event, Notice, Outcome, ReasoningDelta
from duale_tui.sdk.requests import TaskId
from duale_tui.storage.database import Database
from duale_tui.storage.owners import Owner


@dataclass(slots=True)
class _Numbering:
    """The generation and sequence number that the next delta of one kind will have."""

    kind: type[Delta]
    generation: int = 1
    sequence: int = 0

    def next_generation(self) -> bool:
        """Begin a new generation if this one has any delta, and return whether it had."""
        if had_deltas := self.sequence > 0:
            self.generation, self.sequence = self.generation + 1, 0
        return had_deltas


class TaskLog:
    """A running Task's events and history, in memory."""

    def __init__(
        self, task_id: TaskId, instruction: HistoryEntry, answer_due: datetime, grew: Callable[["TaskLog", bool], None]
    ) -> None:
        """`instruction` is already stored. `grew` is told of each addition, and whether it must be stored at once."""
        self.task_id = task_id
        self.answer_due = answer_due
        self.events: list[Event] = []
        self.entries = [instruction]
        self.stored_events, self.stored_entries = 0, 1
        self.unstored_exchanges: list[tuple[str, ModelExchange]] = []
        self.visible = 0
        """How many of the events followers may see."""
        self.changed = Signal()
        self.ended = False
        self._grew = grew
        self._warned = False
        self._notices: set[str] = set()
        self._content, self._reasoning = _Numbering(ContentDelta), _Numbering(ReasoningDelta)
        self._unsealed: list[str] = []
        """Streamed text that is not yet a delta."""
        self._streaming = self._content

    def emit(self, event: Event) -> None:
        self.seal_delta()
        self.events.append(storable_record(event))
        self._grew(self, True)

    def notify(self, message: str) -> None:
        """Tell the user something, once."""
        if message not in self._notices:
            self._notices.add(message)
            self.emit(Notice(message=message))

    def stream(self, text: str) -> None:
        self._stream(self._content, text)

    def stream_reasoning(self, text: str) -> None:
        self._stream(self._reasoning, text)

    def _stream(self, numbering: _Numbering, text: str) -> None:
        """The recorder decides where one delta ends and the next begins."""
        if numbering is not self._streaming:
            self.seal_delta()
            self._streaming = numbering
        self._unsealed.append(text)
        if len(self._unsealed) == 1:
            self._grew(self, False)

    def seal_delta(self) -> None:
        if self._unsealed:
            text, self._unsealed, numbering = storable_text("".join(self._unsealed)), [], self._streaming
            self.events.append(numbering.kind(delta=text, generation=numbering.generation, sequence=numbering.sequence))
            numbering.sequence += 1

    def withdraw_preview(self) -> None:
        self.seal_delta()
        if self._content.next_generation():
            self.emit(ContentReset(generation=self._content.generation))

    def begin_reasoning(self) -> bool:
        """Make what is reasoned next replace what was before, and return whether there was any."""
        self.seal_delta()
        return self._reasoning.next_generation()

    def withdraw_reasoning(self) -> None:
        if self.begin_reasoning():
            self.stream_reasoning("")  # reasoning has no reset event, and an empty new generation does the same

    def record_exchange(self, turn_id: str, exchange: ModelExchange) -> None:
        """It is stored with the next event, so emit the turn's end after this."""
        self.unstored_exchanges.append((turn_id, exchange))

    def record(self, entry: HistoryEntry) -> None:
        self.entries.append(storable_record(entry))
        self._grew(self, True)

    def conclude(self, outcome: Outcome) -> None:
        self.seal_delta()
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
        self.seal_delta()
        count = max(count, self.visible)
        while count < len(self.events) and type(self.events[count]) in (ContentDelta, ReasoningDelta):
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


_DELTA_SECONDS = 0.03
_CROWD = 40
"""With more Tasks than this, deltas are passed on less often, and each Task's are joined into one.

Without it, the benchmark `harness-streams` takes 18% of a core instead of 14%.
"""
_BATCH_SECONDS = 0.4
_RETRY_SECONDS = 1.0


@dataclass(frozen=True, slots=True)
class _Batch:
    log: TaskLog
    events: Sequence[Event]
    entries: Sequence[HistoryEntry]
    exchanges: Sequence[tuple[str, ModelExchange]]
    final: bool

    def write(self, db: Connection) -> None:
        if self.entries:
            tasks.append_history(db, self.log.task_id, self.log.stored_entries, self.entries)
        for turn_id, exchange in self.exchanges:
            exchanges.add(db, self.log.task_id, turn_id, exchange)
        events.append(db, self.log.task_id, self.log.stored_events + 1, self.events)


class Recorder:
    def __init__(self, database: Database, owner: Owner) -> None:
        self.logs: dict[TaskId, TaskLog] = {}
        """Each is held until its outcome is stored."""
        self._database, self._owner = database, owner
        self._unsaved: dict[TaskId, TaskLog] = {}
        self._awaited = False
        self._wake = Signal()
        self._fault: StorageError | None = None
        self._streaming: set[TaskLog] = set()
        self._streamed = Signal()

    def open_log(self, task_id: TaskId, instruction: HistoryEntry, answer_due: datetime) -> TaskLog:
        log = self.logs[task_id] = TaskLog(task_id, instruction, answer_due, self._schedule)
        return log

    async def pass_on_deltas(self) -> None:
        """Pass on the first delta after a pause at once, and then all Tasks' together, which saves wake-ups."""
        while True:
            while not self._streaming:
                await self._streamed.wait()
            pause = _DELTA_SECONDS * max(len(self._streaming) / _CROWD, 1)
            while self._streaming:
                self._streaming.pop().release(0)
            await anyio.sleep(pause)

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
            _Batch(
                log,
                log.events[log.stored_events :],
                log.entries[log.stored_entries :],
                [*log.unstored_exchanges],
                log.ended,
            )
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
            self._owner.mark_unsaved(any(log.ended for log in self._unsaved.values()))
            for log in self._unsaved.values():
                log.release_unstored(fault)
        else:
            if self._fault:
                self._owner.mark_unsaved(False)
            self._fault = None
            for batch in batches:
                self._mark_stored(batch)

    def _mark_stored(self, batch: _Batch) -> None:
        log = batch.log
        log.stored_events += len(batch.events)
        log.stored_entries += len(batch.entries)
        del log.unstored_exchanges[: len(batch.exchanges)]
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
            if log.ended:
                self._owner.mark_unsaved(True)
            log.release_unstored(self._fault)


_PAGE = 250
_OVERDUE_POLLS = 20


def position_of(cursor: str | None) -> int:
    """A cursor that is not one of ours replays from the start, which a follower takes as repeats."""
    return int(cursor) if cursor and cursor.isdecimal() and len(cursor) < 18 else 0


@dataclass(slots=True)
class EventFeed:
    """Delivers a Task's events to one follower: from memory while it runs here, and otherwise from the store."""

    resources: HarnessResources
    task_id: TaskId
    deliver: Deliver
    until: datetime
    seen: int

    async def follow(self, logs: Mapping[TaskId, TaskLog]) -> None:
        overdue_polls = 0
        while (log := logs.get(self.task_id)) is None:
            task, page = await self.resources.database.read(self._read_page)
            for count, (position, event) in enumerate(page, 1):
                await self._pass_on(position, event)
                if count % _PAGE == 0:
                    await anyio.lowlevel.checkpoint()
            if task.outcome_position == self.seen:
                return
            if len(page) >= _PAGE:
                continue
            if await self.resources.fail_if_orphaned(task):
                if not self.resources.owner.sees_unsaved(task.owner_id):
                    continue
                raise OutcomeNotSeenError(
                    "Its process could not save how its Tasks ended, as on a full disk, so it may have completed."
                )
            if (now := self.resources.clock.now()) >= self.until:
                # After a laptop wakes, the process that runs an overdue Task needs a moment to fail it.
                overdue_polls += 1
                if now < task.answer_due or overdue_polls > _OVERDUE_POLLS:
                    raise self._not_seen()
            await anyio.sleep(POLL_SECONDS)
        with self.resources.alarms.at(self.until, log.changed.notify):
            await self._follow_in_memory(log)

    def _read_page(self, db: Connection) -> tuple[TaskRow, list[tuple[int, Event]]]:
        task = tasks.find(db, self.task_id, self.resources.identity)
        if task is None or task.expired:
            raise RefusedError(problems.unknown_task(self.task_id))
        last = task.outcome_position
        after = last - 1 if last is not None and self.seen > last else self.seen
        return task, events.read(db, self.task_id, after, _PAGE, ended=task.ended)

    async def _follow_in_memory(self, log: TaskLog) -> None:
        if self.seen > log.visible:
            self.seen = min(log.visible, len(log.events) - log.ended)
        while True:
            while self.seen < log.visible:
                await self._pass_on(self.seen + 1, log.events[self.seen])
                if self.seen % _PAGE == 0:
                    await anyio.lowlevel.checkpoint()
            if log.ended and self.seen == len(log.events):
                return
            # Past `until`, still wait for an event that is being stored, or for an overdue Task to be failed.
            if self.seen == len(log.events) and self.until <= self.resources.clock.now() < log.answer_due:
                raise self._not_seen()
            await log.changed.wait()

    async def _pass_on(self, position: int, event: Event) -> None:
        self.seen = position
        await self.deliver(Envelope(self.task_id, str(position), self.resources.clock.now(), event))

    def _not_seen(self) -> OutcomeNotSeenError:
        return OutcomeNotSeenError(f"Task {self.task_id} reported no outcome in time. Watch it again to find out.")
