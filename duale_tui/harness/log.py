"""A running Task's events and history, in memory."""

from collections.abc import Callable
from datetime import datetime

from duale_tui.harness.endings import closing_events
from duale_tui.harness.history import Entry
from duale_tui.harness.storable import storable_record, storable_text
from duale_tui.sdk.concurrency import Signal
from duale_tui.sdk.errors import StorageError
from duale_tui.sdk.events import ContentDelta, ContentReset, Event, Notice, Outcome
from duale_tui.sdk.requests import TaskId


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
        self._generation, self._sequence = 1, 0
        self._unsealed: list[str] = []

    def emit(self, event: Event) -> None:
        self.seal_delta()
        self.events.append(storable_record(event))
        self._grew(self, True)

    def stream(self, text: str) -> None:
        """Add to the preview. The recorder decides where one delta ends and the next begins."""
        self._unsealed.append(text)
        if len(self._unsealed) == 1:
            self._grew(self, False)

    def seal_delta(self) -> None:
        if self._unsealed:
            text, self._unsealed = storable_text("".join(self._unsealed)), []
            self.events.append(ContentDelta(delta=text, generation=self._generation, sequence=self._sequence))
            self._sequence += 1

    def withdraw_preview(self) -> None:
        self.seal_delta()
        if self._sequence:
            self._generation, self._sequence = self._generation + 1, 0
            self.emit(ContentReset(generation=self._generation))

    def record(self, entry: Entry) -> None:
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
