"""What every Task of one harness shares."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

import anyio

from duale_tui.harness.alarms import Alarms
from duale_tui.harness.attachments import AttachmentFolder
from duale_tui.harness.store import events
from duale_tui.harness.store.tasks import StoredTask
from duale_tui.sdk.clock import Clock
from duale_tui.storage.database import Database
from duale_tui.storage.owners import Owner

if TYPE_CHECKING:
    from duale_tui.harness.tools.library import LibraryTools

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Site:
    identity: str
    clock: Clock
    alarms: Alarms
    database: Database
    owner: Owner
    library: "LibraryTools"
    attachments: AttachmentFolder
    _threads: anyio.CapacityLimiter = field(default_factory=lambda: anyio.CapacityLimiter(2))

    async def compute(self, job: Callable[[], T]) -> T:
        """Run something slow that changes nothing. A Stop does not wait for it."""
        return await anyio.to_thread.run_sync(job, abandon_on_cancel=True, limiter=self._threads)

    def is_running(self, task: StoredTask) -> bool:
        return not task.ended and self.owner.sees_alive(task.owner_id)

    async def fail_if_orphaned(self, task: StoredTask) -> bool:
        """Record the failure of a Task whose process died, and return whether this is one."""
        if task.ended or self.is_running(task):
            return False
        await self.database.write(lambda db: events.record_process_ended(db, task.task_id, self.clock.now()))
        return True
