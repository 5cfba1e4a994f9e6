"""What other processes on the same data folder have done, as the journal tells it."""

from collections.abc import Callable

import anyio

from duale_tui.journal.journal import Journal
from duale_tui.journal.sharing import JournalChanges
from duale_tui.sdk.errors import StorageError
from duale_tui.sdk.events import StopRequested
from duale_tui.sdk.requests import TaskId
from duale_tui.workspace.approvals import Approvals
from duale_tui.workspace.registry import TaskRegistry

POLL_SECONDS = 0.25

_SUBMISSION_EVENTS = ("task.queued", "task.sending", "task.accepted", "task.not_sent")


class JournalWatcher:
    def __init__(self, registry: TaskRegistry, approvals: Approvals, journal: Journal, first: JournalChanges) -> None:
        self.background_processes = first.background_processes
        self._registry, self._approvals, self._journal = registry, approvals, journal
        self._position = first.position
        self._submitted: dict[TaskId, None] = {}
        self._reading = anyio.Lock(fast_acquire=True)
        self._reads_begun = self._last_read = 0
        approvals.take_in(first.approvals)

    async def read(self, on_stop: Callable[[TaskId], object], on_forgotten: Callable[[list[TaskId]], None]) -> None:
        """Bring the Tasks that are held here up to date with what other processes have written so far."""
        begun_earlier = self._reads_begun
        async with self._reading:
            if self._last_read > begun_earlier:  # a read that began after this call has already been acted on
                return
            self._reads_begun += 1
            try:
                changes = await self._journal.sharing.changes(self._position)
            except StorageError:  # the next read begins at the same position
                return
            self._position, self._last_read = changes.position, self._reads_begun
            self._take_in(changes, on_stop)
            if changes.remaining is not None:
                # A Task that this process added after the read is not among those that remain, and is not forgotten.
                listed = (entry for entry in self._registry.entries.values() if entry.number <= changes.position.task)
                on_forgotten([entry.task_id for entry in listed if entry.task_id not in changes.remaining])

    def take_submitted(self) -> list[TaskId]:
        """Return the Tasks that others have recorded, sent or given up sending since the last call."""
        task_ids, self._submitted = list(self._submitted), {}
        return task_ids

    def _take_in(self, changes: JournalChanges, on_stop: Callable[[TaskId], object]) -> None:
        registry = self._registry
        self._submitted |= dict.fromkeys(entry.task_id for entry in changes.added)
        for envelope in changes.observations:
            if envelope.event.type in _SUBMISSION_EVENTS:
                self._submitted[envelope.task_id] = None
            state = registry.state(envelope.task_id)
            if state:
                registry.apply(state, envelope)
            if isinstance(envelope.event, StopRequested):
                on_stop(envelope.task_id)
        if changes.edited:
            registry.take_edits(changes.edited)
        if self.background_processes != changes.background_processes:
            self.background_processes = changes.background_processes
            registry.notify_changed()
        self._approvals.take_in(changes.approvals)
