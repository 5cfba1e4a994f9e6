"""Reading a Task's events: from memory while it runs here, and otherwise from the store."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from sqlite3 import Connection

import anyio
import anyio.lowlevel

from duale_tui.harness import problems
from duale_tui.harness.limits import POLL_SECONDS
from duale_tui.harness.log import TaskLog
from duale_tui.harness.site import Site
from duale_tui.harness.store import events, tasks
from duale_tui.harness.store.tasks import StoredTask
from duale_tui.sdk.backend import Deliver
from duale_tui.sdk.errors import OutcomeNotSeenError, RefusedError
from duale_tui.sdk.events import Envelope, Event
from duale_tui.sdk.requests import TaskId

_PAGE = 250
_OVERDUE_POLLS = 20


def position_of(cursor: str | None) -> int:
    """A cursor that is not one of ours replays from the start, which a follower takes as repeats."""
    return int(cursor) if cursor and cursor.isdecimal() and len(cursor) < 18 else 0


@dataclass(slots=True)
class Follower:
    site: Site
    task_id: TaskId
    deliver: Deliver
    until: datetime
    seen: int

    async def follow(self, logs: Mapping[TaskId, TaskLog]) -> None:
        overdue_polls = 0
        while (log := logs.get(self.task_id)) is None:
            task, page = await self.site.database.read(self._read_page)
            for position, event in page:
                await self._pass_on(position, event)
            if task.outcome_position == self.seen:
                return
            if len(page) == _PAGE or await self.site.fail_if_orphaned(task):
                continue
            if (now := self.site.clock.now()) >= self.until:
                # After a laptop's sleep everything is late at once: leave the owner a moment to fail the Task.
                overdue_polls += 1
                if now < task.answer_due or overdue_polls > _OVERDUE_POLLS:
                    raise self._not_seen()
            await anyio.sleep(POLL_SECONDS)
        with self.site.alarms.at(self.until, log.changed.notify):
            await self._follow_in_memory(log)

    def _read_page(self, db: Connection) -> tuple[StoredTask, list[tuple[int, Event]]]:
        task = tasks.find(db, self.task_id, self.site.identity)
        if task is None or task.expired:
            raise RefusedError(problems.unknown_task(self.task_id))
        last = task.outcome_position
        after = last - 1 if last is not None and self.seen > last else self.seen
        return task, events.read(db, self.task_id, after, _PAGE)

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
            # An event on its way to the store is as good as there, and so is the outcome of an overdue Task.
            if self.seen == len(log.events) and self.until <= self.site.clock.now() < log.answer_due:
                raise self._not_seen()
            await log.changed.wait()

    async def _pass_on(self, position: int, event: Event) -> None:
        self.seen = position
        await self.deliver(Envelope(self.task_id, str(position), self.site.clock.now(), event))

    def _not_seen(self) -> OutcomeNotSeenError:
        return OutcomeNotSeenError(f"Task {self.task_id} reported no outcome in time. Watch it again to find out.")
