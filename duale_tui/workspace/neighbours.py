"""What other processes on the same data folder have done, as the journal tells it."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import anyio

from duale_tui.journal.journal import Journal
from duale_tui.journal.reads import News, Position
from duale_tui.sdk.errors import StorageError
from duale_tui.sdk.events import StopRequested
from duale_tui.sdk.requests import TaskId
from duale_tui.workspace.known import KnownTasks

POLL_SECONDS = 0.25

_SUBMISSION_EVENTS = ("task.queued", "task.sending", "task.accepted", "task.not_sent")


class Neighbours:
    def __init__(self, known: KnownTasks, journal: Journal, position: Position) -> None:
        self.on_stop: list[Callable[[TaskId], object]] = []
        self.on_forgotten: list[Callable[[Sequence[TaskId]], None]] = []
        self._known, self._journal, self._position = known, journal, position
        self._submitted: dict[TaskId, None] = {}
        self._reading = anyio.Lock()

    async def catch_up(self) -> None:
        """Bring the Tasks that are held here up to date with what other processes have written so far."""
        async with self._reading:
            with suppress(StorageError):  # the next look begins at the same position
                if news := await self._journal.news(self._position):
                    self._position = news.position
                    self._take_in(news)

    def take_submitted(self) -> list[TaskId]:
        """Return the Tasks that others have recorded, sent or given up sending since the last call."""
        task_ids, self._submitted = list(self._submitted), {}
        return task_ids

    def _take_in(self, news: News) -> None:
        if news.remaining is not None:
            listed = (entry for entry in self._known.entries.values() if entry.number <= news.position.task)
            gone = [entry.task_id for entry in listed if entry.task_id not in news.remaining]
            for forgotten in self.on_forgotten:
                forgotten(gone)
        self._submitted |= dict.fromkeys(entry.task_id for entry in news.entries)
        for envelope in news.observations:
            if envelope.event.type in _SUBMISSION_EVENTS:
                self._submitted[envelope.task_id] = None
            if state := self._known.state(envelope.task_id):
                self._known.apply(state, envelope)
            if isinstance(envelope.event, StopRequested):
                for stopped in self.on_stop:
                    stopped(envelope.task_id)
