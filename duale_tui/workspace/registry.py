"""The Tasks that this process knows of. Every event passes through here, to the journal and then to Task state."""

from collections.abc import Callable, Iterable
from weakref import WeakValueDictionary

from duale_tui.journal.entries import ENDINGS, Entry
from duale_tui.journal.journal import Journal
from duale_tui.journal.previews import DELTA_CLASSES
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.concurrency import Signal
from duale_tui.sdk.errors import StorageError, UsageError
from duale_tui.sdk.events import ConnectionChanged, Envelope, Event, LocalEvent
from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.state import Status, TaskState


class TaskRegistry:
    def __init__(self, journal: Journal, clock: Clock) -> None:
        self.entries: dict[TaskId, Entry] = {}
        self.revision = 0
        """Goes up whenever `entries` gains or loses a Task, or one is renamed or starred."""
        self.unended: dict[TaskId, TaskState] = {}
        self.on_event: list[Callable[[Envelope], None]] = []
        self.on_change: list[Callable[[], None]] = []
        """Called after any change that a screen would show, other than an event."""
        self.progressed = Signal()
        """For those who wait on a Task's status; deltas do not wake them."""
        self._journal, self._clock = journal, clock
        # An ended Task's state lives only as long as someone, such as a pane, holds it.
        self._held: WeakValueDictionary[TaskId, TaskState] = WeakValueDictionary()
        self._unread: set[TaskId] = set()
        self._unrecorded: list[TaskState] = []

    @property
    def unread(self) -> int:
        return len(self._unread)

    def set_unread(self, entry: Entry, unread: bool) -> None:
        entry.unread = unread
        (self._unread.add if unread else self._unread.discard)(entry.task_id)

    def state(self, task_id: TaskId) -> TaskState | None:
        return self._held.get(task_id)

    def status(self, entry: Entry) -> Status:
        state = None if entry.ending else self.unended.get(entry.task_id)
        return state.status(self._clock.now()) if state else entry.recorded_status

    async def load(self, task_id: TaskId) -> TaskState:
        if state := self.state(task_id):
            return state
        if (stored := await self._journal.load(task_id)) is None:
            raise UsageError(f"Task {task_id} is no longer in the journal.")
        if state := self.state(task_id):  # another caller loaded it meanwhile
            return state
        self.track(stored.state, stored.entry)
        return stored.state

    def track(self, state: TaskState, entry: Entry | None) -> None:
        """Hold a Task's state. One that has no entry, or is the cell of a table, is not added to the list."""
        self._held[state.task_id] = state
        if entry and entry.table_id is None:
            self.add_entries([entry])
        self._update_lists(state)

    def add_entries(self, entries: Iterable[Entry]) -> None:
        new = {entry.task_id: entry for entry in entries if entry.task_id not in self.entries}
        self.entries |= new
        for task_id, entry in new.items():
            if (state := self.state(task_id)) and state.ended:  # the journal may not have its ending yet
                entry.update_from(state)
            self.set_unread(entry, entry.unread)
        if new:
            self.revise()

    def take_edits(self, stored: Iterable[Entry]) -> None:
        """Copy what was renamed, starred or read, as another process may have done it."""
        for edited in stored:
            if (entry := self.entries.get(edited.task_id)) is None:
                continue
            if (entry.name, entry.starred) != (edited.name, edited.starred):
                entry.name, entry.starred = edited.name, edited.starred
                self.revision += 1
            # The ending is copied too, or the row would turn unread again when its outcome arrives here.
            if edited.has_outcome and not edited.unread:
                entry.ending = edited.ending
            if entry.ending == edited.ending and not edited.unread:
                self.set_unread(entry, False)
        self.changed()

    def drop(self, task_ids: Iterable[TaskId]) -> None:
        for task_id in task_ids:
            for place in (self.entries, self.unended, self._held):
                place.pop(task_id, None)
            self._unread.discard(task_id)
        self.revise()

    def record_local(self, state: TaskState, event: LocalEvent) -> None:
        """Show something that this process did or saw at once, and record it with the next batch."""
        envelope = self.stamp(state, event)
        self._note(envelope)
        self.apply(state, envelope)

    def stamp(self, state: TaskState, event: Event) -> Envelope:
        return Envelope(state.task_id, None, self._clock.now(), event)

    async def deliver(self, state: TaskState, envelope: Envelope) -> None:
        """Take in an event. An ending is recorded durably before anyone is shown it."""
        self._note(envelope)
        if envelope.event.type in ENDINGS:
            try:
                await self._journal.flush()
                self._unrecorded.clear()
            except StorageError:  # shown all the same, and held here until the journal has it
                self._unrecorded.append(state)
        self.apply(state, envelope)

    def apply(self, state: TaskState, envelope: Envelope) -> None:
        if not state.apply(envelope):
            return
        if type(envelope.event) not in DELTA_CLASSES:
            self._update_lists(state)
        for listener in self.on_event:
            listener(envelope)

    def revise(self) -> None:
        self.revision += 1
        self.changed()

    def changed(self) -> None:
        for listener in self.on_change:
            listener()

    def _note(self, envelope: Envelope) -> None:
        # A connection belongs to one process, and says nothing about the Task to the next.
        if type(envelope.event) is not ConnectionChanged:
            self._journal.note(envelope)

    def _update_lists(self, state: TaskState) -> None:
        if state.ended:
            self.unended.pop(state.task_id, None)
        elif state.task_id in self._held:  # and not forgotten meanwhile
            self.unended[state.task_id] = state
        if entry := self.entries.get(state.task_id):
            entry.update_from(state)
            self.set_unread(entry, entry.unread)
        self.progressed.notify()
