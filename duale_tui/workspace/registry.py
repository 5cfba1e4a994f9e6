"""The Tasks that this process knows of. Every event passes through here, to the journal and then to Task state."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from weakref import WeakValueDictionary

from duale_tui.journal.entries import ENDINGS, Entry
from duale_tui.journal.journal import Journal
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.concurrency import Signal
from duale_tui.sdk.errors import StorageError, UsageError
from duale_tui.sdk.events import ConnectionChanged, Delta, Envelope, Event, LocalEvent
from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.state import Status, TaskState


def descendants(task_id: TaskId, entries: Iterable[Entry]) -> list[TaskId]:
    """Return a Task's branches and theirs, each after its parent."""
    branches: dict[TaskId | None, list[TaskId]] = defaultdict(list)
    for entry in entries:
        if entry.task_id != task_id:  # chosen Task IDs can form a ring
            branches[entry.parent_task_id].append(entry.task_id)
    found, waiting = [], branches[task_id][::-1]
    while waiting:
        found.append(waiting.pop())
        waiting += branches[found[-1]][::-1]
    return found


class TaskRegistry:
    def __init__(self, journal: Journal, clock: Clock) -> None:
        self.entries: dict[TaskId, Entry] = {}
        """The Tasks that have been listed so far, always in whole chains."""
        self.revision = 0
        """Goes up whenever `entries` gains or loses a Task, or one is renamed or starred."""
        self.unended: dict[TaskId, TaskState] = {}
        self.progressed = Signal()
        """For those who wait on a Task's status; deltas do not wake them."""
        self._journal, self._clock = journal, clock
        self._subscribers: list[tuple[Callable[[], None], Callable[[Envelope], None]]] = []
        # An ended Task's state lives only as long as someone, such as a pane, holds it.
        self._held: WeakValueDictionary[TaskId, TaskState] = WeakValueDictionary()
        self._unrecorded: list[TaskState] = []

    @property
    def unread(self) -> int:
        return sum(entry.unread for entry in self.entries.values())

    def state(self, task_id: TaskId) -> TaskState | None:
        """Return a Task's state if it is in memory, as it is while the Task is followed or someone holds it."""
        return self._held.get(task_id)

    def status(self, entry: Entry) -> Status:
        state = None if entry.ending else self.unended.get(entry.task_id)
        return state.status(self._clock.now()) if state else entry.recorded_status

    async def load(self, task_id: TaskId) -> TaskState:
        """Return a Task's state, which then stays up to date for as long as it is held."""
        state = self.state(task_id)
        if state:
            return state
        stored = await self._journal.tasks.load(task_id)
        if stored is None:
            raise UsageError(f"Task {task_id} is no longer in the journal.")
        state = self.state(task_id) or stored.state  # another caller may have loaded it meanwhile
        self.track(state, stored.entry)
        return state

    def running_branches(self, state: TaskState) -> list[TaskState]:
        """Return the descendants that have not ended."""
        branches = descendants(state.task_id, self.entries.values())
        return [self.unended[task_id] for task_id in branches if task_id in self.unended]

    def subscribe(
        self, on_change: Callable[[], None] = lambda: None, on_event: Callable[[Envelope], None] = lambda _: None
    ) -> Callable[[], None]:
        """Call `on_event` for each event, and `on_change` for any other change. Return the function that ends that."""
        self._subscribers.append((on_change, on_event))
        return lambda: self._subscribers.remove((on_change, on_event))

    def notify_changed(self) -> None:
        for on_change, _ in self._subscribers:
            on_change()

    def unlist_ended(self) -> None:
        """Take each chain whose Tasks have all ended out of `entries`. It is listed again when it is needed."""
        going_on = {entry.chain_id for entry in self.entries.values() if entry.task_id in self.unended}
        for entry in list(self.entries.values()):
            if entry.chain_id not in going_on:
                del self.entries[entry.task_id]
        self.revise()

    # The rest is for the workspace's own parts.

    def track(self, state: TaskState, entry: Entry | None) -> None:
        """Hold a Task's state. One that has no entry, or is unlisted, is not added to `entries`."""
        self._held[state.task_id] = state
        if entry and entry.is_listed:
            self._add_entries([entry])
        self._update_lists(state)

    async def list_chains(self, task_ids: Sequence[TaskId]) -> None:
        """Add these Tasks to `entries`, with all their relatives."""
        if task_ids:
            self._add_entries(await self._journal.tasks.chains_of(task_ids))

    def _add_entries(self, entries: Iterable[Entry]) -> None:
        new = {entry.task_id: entry for entry in entries if entry.task_id not in self.entries}
        self.entries |= new
        for task_id, entry in new.items():
            state = self.state(task_id)
            if state and state.ended:  # the journal may not have its ending yet
                entry.update_from(state)
        if new:
            self.revise()

    def take_edits(self, stored: Iterable[Entry]) -> None:
        """Copy what was renamed, starred or read, as another process may have done it."""
        for edited in stored:
            entry = self.entries.get(edited.task_id)
            if entry is None:
                continue
            if (entry.name, entry.starred) != (edited.name, edited.starred):
                entry.name, entry.starred = edited.name, edited.starred
                self.revision += 1
            # The ending is copied too, or the row would turn unread again when its outcome arrives here.
            if edited.has_outcome and not edited.unread:
                entry.ending = edited.ending
            if entry.ending == edited.ending and not edited.unread:
                entry.unread = False
        self.notify_changed()

    def drop(self, task_ids: Iterable[TaskId]) -> None:
        for task_id in task_ids:
            for place in (self.entries, self.unended, self._held):
                place.pop(task_id, None)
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
                await self._journal.events.flush()
                self._unrecorded.clear()
            except StorageError:  # shown all the same, and held here until the journal has it
                self._unrecorded.append(state)
        self.apply(state, envelope)

    def apply(self, state: TaskState, envelope: Envelope) -> None:
        if not state.apply(envelope):
            return
        if not isinstance(envelope.event, Delta):
            self._update_lists(state)
        for _, on_event in self._subscribers:
            on_event(envelope)

    def revise(self) -> None:
        self.revision += 1
        self.notify_changed()

    def _note(self, envelope: Envelope) -> None:
        # A connection belongs to one process, and says nothing about the Task to the next.
        if type(envelope.event) is not ConnectionChanged:
            self._journal.events.note(envelope)

    def _update_lists(self, state: TaskState) -> None:
        if state.ended:
            self.unended.pop(state.task_id, None)
        elif state.task_id in self._held:  # and not forgotten meanwhile
            self.unended[state.task_id] = state
        entry = self.entries.get(state.task_id)
        if entry:
            entry.update_from(state)
        self.progressed.notify()
