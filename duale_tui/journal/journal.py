"""The journal: this application's own record of the Tasks that it sent and saw, which every process shares.

Each subject has a module, and an object here. A request and an outcome are on the disk before they are sent or shown.
Other events are written behind, in batches.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from duale_tui.journal.approvals import StoredApprovals
from duale_tui.journal.events import EventRecords
from duale_tui.journal.preferences import Preferences
from duale_tui.journal.schema import MIGRATIONS
from duale_tui.journal.search import Search
from duale_tui.journal.sharing import Sharing
from duale_tui.journal.tasks import TaskRecords
from duale_tui.sdk.clock import Clock, SystemClock
from duale_tui.sdk.errors import StorageError
from duale_tui.storage.database import Database
from duale_tui.storage.folder import JOURNAL, open_task_store
from duale_tui.storage.owners import Owner, hold_owner_lock


class Journal:
    def __init__(self, database: Database, owner: Owner, clock: Clock) -> None:
        self.database, self.owner = database, owner
        self.events = EventRecords(database, owner)
        self.tasks = TaskRecords(database, owner, clock)
        self.search = Search(database)
        self.sharing = Sharing(database, owner)
        self.approvals = StoredApprovals(database, owner)
        self.preferences = Preferences(database, owner)

    @property
    def data_dir(self) -> Path | None:
        return self.database.path.parent if self.database.path else None

    @property
    def unwritable(self) -> StorageError | None:
        """Why nothing can be recorded, if that was plain when the journal was opened."""
        return self.database.unwritable or self.owner.fault

    async def check(self) -> None:
        """Raise `StorageError` unless the whole file is sound and can be written."""
        if self.owner.fault:
            raise self.owner.fault
        verdict = await self.database.write(lambda db: db.execute("PRAGMA quick_check(1)").fetchone()[0])
        if verdict != "ok":
            raise StorageError(f"{self.database.path} is damaged. Export what you need, then move it away.")


@asynccontextmanager
async def open_journal(data_dir: Path | None, clock: Clock | None = None) -> AsyncIterator[Journal]:
    """Open the journal in `data_dir`, or one in memory if that is None."""
    with hold_owner_lock(data_dir) as owner:
        async with open_task_store(data_dir, JOURNAL, MIGRATIONS) as database:
            yield Journal(database, owner, clock or SystemClock())
