"""The path of a Task's events: its `TaskLog` holds them, the `Recorder` stores them, and an `EventFeed` delivers them.

A running Task only ever appends to its log, and never waits to do so. Each addition also joins the store's backlog.
An event's position in the log, counted from 1, is its cursor, both in memory and in the store.

Followers see the first `visible` events. A delta becomes visible without being stored, since it is only a preview. Any
other event waits until the store has it, so a follower never knows more of Tool Calls or the outcome than survives a
crash. If the store cannot be written, followers are warned and see everything.

The recorder keeps a log until its outcome is stored. From then on, and in any other process, a feed reads the store.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from sqlite3 import Connection
from typing import NamedTuple

import anyio
import anyio.lowlevel

from duale_tui.harness import problems
from duale_tui.harness.history import HistoryEntry
from duale_tui.harness.limits import POLL_SECONDS
from duale_tui.harness.resources import HarnessResources
from duale_tui.harness.store import events, exchanges, tasks
from duale_tui.harness.store.tasks import TaskRow
from duale_tui.sdk.backend import Deliver, ModelExchange
from duale_tui.sdk.concurrency import Signal
from duale_tui.sdk.errors import OutcomeNotSeenError, RefusedError, StorageError
from duale_tui.sdk.events import (
    ContentDelta,
    ContentReset,
    Delta,
    Envelope,
    Event,
    Notice,
    Outcome,
    ReasoningDelta,
    ToolCallStarted,
)
from duale_tui.sdk.requests import TaskId
from duale_tui.storage.database import Database
from duale_tui.storage.owners import Owner

_PAGE = 250
"""How many events a feed delivers before it lets other work run."""
_OVERDUE_POLLS = 20
"""How many polls another process is given to fail its overdue Task."""


class _NewEvent(NamedTuple):
    task_id: TaskId
    position: int
    event: Event


class _NewEntry(NamedTuple):
    task_id: TaskId
    position: int
    entry: HistoryEntry


class _NewExchange(NamedTuple):
    task_id: TaskId
    turn_id: str
    exchange: ModelExchange


_Addition = _NewEvent | _NewEntry | _NewExchange


@dataclass(slots=True)
class _Numbering:
    """The generation and sequence number that the next delta of one kind will have."""

    kind: type[Delta]
    generation: int = 1
    sequence: int = 0

    def next_delta(self, text: str) -> Delta:
        delta = self.kind(delta=text, generation=self.generation, sequence=self.sequence)
        self.sequence += 1
        return delta

    def next_generation(self) -> bool:
        """Begin a new generation if this one has any delta, and return whether it had."""
        had_deltas = self.sequence > 0
        if had_deltas:
            self.generation += 1
            self.sequence = 0
        return had_deltas


class TaskLog:
    """A running Task's events and history, in memory."""

    def __init__(
        self, task_id: TaskId, instruction: HistoryEntry, answer_due: datetime, store: Callable[[_Addition], None]
    ) -> None:
        """`instruction` is already stored."""
        self.task_id = task_id
        self.answer_due = answer_due
        self.events: list[Event] = []
        self.entries = [instruction]
        self.visible = 0
        """How many of the events followers may see."""
        self.changed = Signal()
        self.ended = False
        self.fault: StorageError | None = None
        """Why the store cannot be written, while followers are being shown events that it lacks."""
        self._store = store
        self._notices: set[str] = set()
        self._content, self._reasoning = _Numbering(ContentDelta), _Numbering(ReasoningDelta)

    def emit(self, event: Event) -> None:
        self.events.append(event)
        self._store(_NewEvent(self.task_id, len(self.events), event))
        self.show(self.visible)  # shows it now if it is a delta and no earlier event is waiting

    def notify(self, message: str, *, about_files: bool = False) -> None:
        """Tell the user something, once."""
        if message not in self._notices:
            self._notices.add(message)
            self.emit(Notice(message=message, about_files=about_files))

    def stream(self, text: str) -> None:
        self.emit(self._content.next_delta(text))

    def stream_reasoning(self, text: str) -> None:
        self.emit(self._reasoning.next_delta(text))

    def withdraw_preview(self) -> None:
        if self._content.next_generation():
            self.emit(ContentReset(generation=self._content.generation))

    def begin_reasoning(self) -> bool:
        """Have the next reasoning replace the earlier reasoning on screen, and return whether there was any."""
        return self._reasoning.next_generation()

    def withdraw_reasoning(self) -> None:
        if self.begin_reasoning():
            self.stream_reasoning("")  # reasoning has no reset event, and an empty new generation does the same

    def record_exchange(self, turn_id: str, exchange: ModelExchange) -> None:
        """Call this before emitting the turn's end, so that a follower who sees the end can read the exchange."""
        self._store(_NewExchange(self.task_id, turn_id, exchange))

    def record(self, entry: HistoryEntry) -> None:
        self._store(_NewEntry(self.task_id, len(self.entries), entry))
        self.entries.append(entry)

    def conclude(self, outcome: Outcome) -> None:
        self.ended = True
        for event in events.closing_events(self.events, outcome):
            self.emit(event)

    async def settle(self) -> None:
        """Wait until every event so far is stored, or is known not to be."""
        count = len(self.events)
        while self.visible < count:
            await self.changed.wait()

    def show(self, count: int) -> None:
        """Let followers see the first `count` events, and the deltas right after them."""
        count = max(count, self.visible)
        while count < len(self.events) and isinstance(self.events[count], Delta):
            count += 1
        if count > self.visible:
            self.visible = count
            self.changed.notify()


class Recorder:
    def __init__(self, database: Database, owner: Owner, stored: Signal) -> None:
        self.logs: dict[TaskId, TaskLog] = {}
        self._owner, self._stored = owner, stored
        self._backlog = database.backlog(_write, self._after_batch)
        self._has_unsaved_outcome = False

    def open_log(self, task_id: TaskId, instruction: HistoryEntry, answer_due: datetime) -> TaskLog:
        self.logs[task_id] = TaskLog(task_id, instruction, answer_due, self._store)
        return self.logs[task_id]

    async def flush(self) -> None:
        with suppress(StorageError):  # followers have been told
            await self._backlog.flush()

    def _store(self, addition: _Addition) -> None:
        event = addition.event if isinstance(addition, _NewEvent) else None
        # If a power cut lost the record of a call that had its Effect, its Task would look safe to run again.
        may_change = isinstance(event, ToolCallStarted) and not event.read_only
        durable = may_change or isinstance(event, Outcome)
        self._backlog.add(addition, durable=durable, urgent=not isinstance(event, Delta))
        if self._backlog.fault and addition.task_id in self.logs:
            self._show_unstored(self.logs[addition.task_id])

    def _after_batch(self, batch: Sequence[_Addition]) -> None:
        if self._backlog.fault:
            for log in self.logs.values():
                self._show_unstored(log)
            return
        for addition in batch:
            if isinstance(addition, _NewEvent) and addition.task_id in self.logs:
                log = self.logs[addition.task_id]
                log.fault = None
                log.show(addition.position)
                if isinstance(addition.event, Outcome):
                    del self.logs[addition.task_id]
        self._stored.notify()
        if self._has_unsaved_outcome:
            self._mark_unsaved(any(log.ended for log in self.logs.values()))

    def _show_unstored(self, log: TaskLog) -> None:
        if log.ended:
            self._mark_unsaved(True)
        log.fault = self._backlog.fault
        log.show(len(log.events))

    def _mark_unsaved(self, has_unsaved_outcome: bool) -> None:
        """Without this mark, whoever finds this process dead would fail a Task that the user saw complete."""
        self._has_unsaved_outcome = has_unsaved_outcome
        self._owner.mark_unsaved(has_unsaved_outcome)


def _write(db: Connection, batch: Sequence[_Addition]) -> None:
    new_events: dict[TaskId, list[tuple[int, Event]]] = defaultdict(list)
    for addition in batch:
        match addition:
            case _NewEvent(task_id, position, event):
                new_events[task_id].append((position, event))
            case _NewEntry(task_id, position, entry):
                tasks.append_history(db, task_id, position, entry)
            case _NewExchange(task_id, turn_id, exchange):
                exchanges.add(db, task_id, turn_id, exchange)
    for task_id, placed in new_events.items():
        events.append(db, task_id, placed)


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
        while self.task_id not in logs:
            task = await self._pass_on_stored()
            if task.outcome_position == self.seen:
                return
            if await self.resources.fail_if_orphaned(task):
                if not self.resources.owner.sees_unsaved(task.owner_id):
                    continue
                raise OutcomeNotSeenError(
                    "Its process could not save how its Tasks ended, as on a full disk, so it may have completed."
                )
            now = self.resources.clock.now()
            if now >= self.until:
                # After a laptop wakes, the process that runs an overdue Task needs a moment to fail it.
                overdue_polls += 1
                if now < task.answer_due or overdue_polls > _OVERDUE_POLLS:
                    raise self._not_seen()
            await anyio.sleep(POLL_SECONDS)
        log = logs[self.task_id]
        with self.resources.alarms.at(self.until, log.changed.notify):
            await self._follow_in_memory(log)

    async def _pass_on_stored(self) -> TaskRow:
        """Deliver all that the store has, and return the Task as it was when the last of that was read."""
        while True:
            task, page = await self.resources.database.read(self._read_page)
            for position, event in page:
                await self._pass_on(position, event)
            if len(page) < _PAGE:
                return task

    def _read_page(self, db: Connection) -> tuple[TaskRow, list[tuple[int, Event]]]:
        task = tasks.find(db, self.task_id, self.resources.identity)
        if task is None or task.expired:
            raise RefusedError(problems.unknown_task(self.task_id))
        last = task.outcome_position
        # A follower may have seen deltas that a crash then lost. Its cursor is past the outcome, which it still needs.
        after = last - 1 if last is not None and self.seen > last else self.seen
        return task, events.read(db, self.task_id, after, _PAGE)

    async def _follow_in_memory(self, log: TaskLog) -> None:
        if self.seen > log.visible:  # go back, and never skip the outcome
            before_outcome = len(log.events) - 1 if log.ended else len(log.events)
            self.seen = min(log.visible, before_outcome)
        has_warned = False
        while True:
            while self.seen < log.visible:
                if log.fault and not has_warned:
                    has_warned = True
                    await self._warn_unstored(log.fault)
                await self._pass_on(self.seen + 1, log.events[self.seen])
            if log.ended and self.seen == len(log.events):
                return
            # Waiting ends at `until`, unless an event is being stored or the Task is overdue and about to be failed.
            now = self.resources.clock.now()
            if now >= self.until and self.seen == len(log.events) and now < log.answer_due:
                raise self._not_seen()
            await log.changed.wait()

    async def _pass_on(self, position: int, event: Event) -> None:
        self.seen = position
        await self.deliver(Envelope(self.task_id, str(position), self.resources.clock.now(), event))
        if position % _PAGE == 0:
            await anyio.lowlevel.checkpoint()

    async def _warn_unstored(self, fault: StorageError) -> None:
        notice = Notice(message=f"This Task's history is not being saved, so it may be lost to branches. {fault}")
        await self.deliver(Envelope(self.task_id, None, self.resources.clock.now(), notice))

    def _not_seen(self) -> OutcomeNotSeenError:
        return OutcomeNotSeenError(f"Task {self.task_id} reported no outcome in time. Watch it again to find out.")
