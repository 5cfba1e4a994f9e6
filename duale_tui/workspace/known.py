"""The Tasks that this process knows of. Every event passes through here, to the journal and then to Task state."""

from collections.abc import Callable, Iterable
from weakref import WeakValueDictionary

from duale_tui.journal.entries import ENDING_STATUS, ENDINGS, Entry
from duale_tui.journal.journal import Journal
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.concurrency import Signal
from duale_tui.sdk.errors import StorageError, UsageError
from duale_tui.sdk.events import ConnectionChanged, ContentDelta, Envelope, LocalEvent, TaskNotSent
from duale_tui.sdk.problems import Problem
from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.state import Status, TaskState


class KnownTasks:
    def __init__(self, journal: Journal, clock: Clock) -> None:
        self.entries: dict[TaskId, Entry] = {}
        self.revision = 0
        """Goes up whenever `entries` gains or loses a Task."""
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

    def mark_read(self, entry: Entry) -> None:
        entry.unread = False
        self._unread.discard(entry.task_id)

    def state(self, task_id: TaskId) -> TaskState | None:
        return self._held.get(task_id)

    def status(self, entry: Entry) -> Status:
        if entry.ending:
            return ENDING_STATUS[entry.ending]
        state = self.unended.get(entry.task_id)
        return state.status(self._clock.now()) if state else Status.OUTCOME_NOT_SEEN

    async def load(self, task_id: TaskId) -> TaskState:
        if state := self.state(task_id):
            return state
        if (stored := await self._journal.load(task_id)) is None:
            raise UsageError(f"Task {task_id} is no longer in the journal.")
        if state := self.state(task_id):  # another caller loaded it meanwhile
            return state
        self.admit(stored.state, stored.entry)
        return stored.state

    def admit(self, state: TaskState, entry: Entry | None) -> None:
        """Hold a Task's state. Without an entry it is followed but not listed."""
        self._held[state.task_id] = state
        if not state.ended:
            self.unended[state.task_id] = state
        if entry:
            self.enlist([entry])
            self._keep_in_step(state)

    def enlist(self, entries: Iterable[Entry]) -> None:
        if new := {entry.task_id: entry for entry in entries if entry.task_id not in self.entries}:
            self.entries |= new
            self._unread |= {task_id for task_id, entry in new.items() if entry.unread}
            self.revision += 1
            self.changed()

    def drop(self, task_ids: Iterable[TaskId]) -> None:
        for task_id in task_ids:
            for place in (self.entries, self.unended, self._held):
                place.pop(task_id, None)
            self._unread.discard(task_id)
        self.revision += 1
        self.changed()

    def observe(self, state: TaskState, event: LocalEvent) -> None:
        """Show something that this process did or saw at once, and record it with the next batch."""
        envelope = Envelope(state.task_id, None, self._clock.now(), event)
        self._note(envelope)
        self.apply(state, envelope)

    async def deliver(self, state: TaskState, envelope: Envelope) -> None:
        """Take in an event from a backend. An ending is recorded durably before anyone is shown it."""
        self._note(envelope)
        if envelope.event.type in ENDINGS:
            try:
                await self._journal.flush()
                self._unrecorded.clear()
            except StorageError:  # shown all the same, and held here until the journal has it
                self._unrecorded.append(state)
        self.apply(state, envelope)

    async def mark_not_sent(self, state: TaskState, problem: Problem) -> None:
        await self.deliver(state, Envelope(state.task_id, None, self._clock.now(), TaskNotSent(problem=problem)))

    def apply(self, state: TaskState, envelope: Envelope) -> None:
        if not state.apply(envelope):
            return
        if not isinstance(envelope.event, ContentDelta):
            self._keep_in_step(state)
        for listener in self.on_event:
            listener(envelope)

    def changed(self) -> None:
        for listener in self.on_change:
            listener()

    def _note(self, envelope: Envelope) -> None:
        # A connection belongs to one process, and says nothing about the Task to the next.
        if not isinstance(envelope.event, ConnectionChanged):
            self._journal.note(envelope)

    def _keep_in_step(self, state: TaskState) -> None:
        if state.ended:
            self.unended.pop(state.task_id, None)
        elif state.task_id in self._held:  # and not forgotten meanwhile
            self.unended[state.task_id] = state
        if entry := self.entries.get(state.task_id):
            ending = ENDINGS[state.outcome.type] if state.outcome else "not_sent" if state.ended else None
            if ending != entry.ending:
                entry.ending, entry.unread = ending, ending is not None
                (self._unread.add if entry.unread else self._unread.discard)(entry.task_id)
            entry.origin, entry.submitted_at = state.origin, state.submitted_at
        self.progressed.notify()
