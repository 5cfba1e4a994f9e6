"""The journal: durable where a loss would matter, batched where speed does, and always off the event loop."""

import json
import logging
import sqlite3
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TypeVar

import anyio

from duale_tui.journal import reads, writes
from duale_tui.journal.entries import ENDINGS, Entry, select_entries
from duale_tui.journal.schema import MIGRATIONS
from duale_tui.journal.words import match_expression
from duale_tui.sdk.concurrency import Signal, background_tasks
from duale_tui.sdk.errors import StorageError
from duale_tui.sdk.events import ContentDelta, Envelope
from duale_tui.sdk.requests import TaskId, TaskRequest
from duale_tui.sdk.state import TaskState
from duale_tui.storage.database import Database, open_database
from duale_tui.storage.owners import Owner, hold_owner_lock

logger = logging.getLogger(__name__)

T = TypeVar("T")

BATCH_SECONDS = 0.2
CROWDED_BATCH_SECONDS = 0.4
CROWDED_BATCH = 400
"""A batch this large rewrites a page of the index for each of many Tasks, and is given longer to gather."""
RETRY_SECONDS = 2.0
MAX_UNWRITTEN = 200_000
"""While writes fail, previews are dropped past this many waiting events. Outcomes and traces are kept."""


class Journal:
    def __init__(self, database: Database, owner: Owner) -> None:
        self.owner = owner
        self.fault: StorageError | None = None
        """Why the last batch could not be written. It is tried again until it is."""
        self._database = database
        self._unwritten: list[Envelope] = []
        self._noted = Signal()
        self._flushing = anyio.Lock()

    async def add(self, state: TaskState, files: Sequence[Path] = ()) -> Entry | None:
        """Record a Task durably, and return its entry; None if it is already there. With a request it is claimed."""
        return await self._database.write(partial(writes.add_task, state=state, files=files, owner=self.owner))

    async def claim(self, task_id: TaskId) -> bool:
        """Become the one process that may send a Task or call it Not sent, unless another is or it was accepted."""
        await self.flush()  # a Not sent that is still unwritten would end the new claim
        return await self._database.write(partial(writes.claim, task_id=task_id, owner=self.owner))

    async def disclaim(self, task_id: TaskId) -> None:
        """Tell other processes not to wait for this one to send the Task."""
        statement = "UPDATE tasks SET owner_id = NULL WHERE task_id = ? AND owner_id = ? AND NOT accepted"
        with suppress(StorageError):  # the claim then ends with this process
            await self._change(statement, task_id, self.owner.name)

    async def is_claimed_elsewhere(self, task_id: TaskId) -> bool:
        entries = await self._entries("WHERE task_id = ? AND owner_id != ?", task_id, self.owner.name)
        return any(entry.owner_id and self.owner.sees_alive(entry.owner_id) for entry in entries)

    async def amend(self, request: TaskRequest, submitted_at: datetime) -> None:
        """Record durably a request that has gained its uploads or a new deadline."""
        await self._database.write(partial(writes.amend, request=request, submitted_at=submitted_at))

    def note(self, envelope: Envelope) -> None:
        """Record an event with the next batch."""
        self._unwritten.append(envelope)
        self._noted.notify()

    async def flush(self) -> None:
        """Write everything noted so far, or raise `StorageError` and keep it for the next try."""
        earlier_fault = self.fault
        with anyio.CancelScope(shield=True):
            async with self._flushing:
                # Those who queued behind a failure share it, or each in turn would wait out a locked file.
                if self.fault and self.fault is not earlier_fault:
                    raise StorageError(str(self.fault))
                batch, self._unwritten = self._unwritten, []
                if not batch:
                    return
                # A backend can repeat its deltas and trace events after a power cut. The rest has to be on the disk.
                durable = any(each.cursor is None or each.event.type in ENDINGS for each in batch)
                try:
                    await self._database.write(
                        partial(writes.add_events, batch=batch, writer_id=self.owner.name), durable=durable
                    )
                except StorageError as error:
                    if len(batch) > MAX_UNWRITTEN:
                        batch = [each for each in batch if not isinstance(each.event, ContentDelta)]
                    if self.fault is None:
                        logger.warning("%s", error)
                    self._unwritten[:0], self.fault = batch, error
                    raise
                self.fault = None

    async def load(self, task_id: TaskId) -> reads.StoredTask | None:
        return await self._read(partial(reads.stored_task, task_id=task_id))

    async def starting_with(self, prefix: str) -> list[Entry]:
        """Return the first few Tasks whose ID starts with `prefix`, an exact match first."""
        if not prefix.isascii():
            return []
        return await self._entries("WHERE task_id BETWEEN ?1 AND ?1 || '~' ORDER BY task_id LIMIT 5", prefix)

    async def not_ended(self) -> list[Entry]:
        return await self._entries("WHERE ending IS NULL ORDER BY number")

    async def chains_of(self, task_ids: Sequence[TaskId]) -> list[Entry]:
        """Return these Tasks with all their relatives, oldest first."""
        chains = "SELECT chain_id FROM tasks WHERE task_id IN (SELECT value FROM json_each(?))"
        return await self._entries(f"WHERE chain_id IN ({chains}) ORDER BY number", json.dumps(task_ids))

    async def newest(self, limit: int = -1, *, before: int | None = None, whole: bool = False) -> list[Entry]:
        clause = "WHERE number < coalesce(?, 9e18) ORDER BY number DESC LIMIT ?"
        return await self._entries(clause, before, limit, whole=whole)

    async def search(
        self, query: str, limit: int = -1, *, unfinished: bool = False, whole: bool = False
    ) -> list[Entry]:
        """Return the Tasks whose instruction or answer has every word of `query`, newest first."""
        if (expression := match_expression(query, unfinished=unfinished)) is None:
            return []
        matches = "SELECT rowid FROM words WHERE words MATCH ? ORDER BY rowid DESC LIMIT ?"
        clause = f"WHERE number IN ({matches}) ORDER BY number DESC"
        return await self._entries(clause, expression, limit, whole=whole)

    async def mark_read(self, task_id: TaskId) -> None:
        await self._change("UPDATE tasks SET unread = 0 WHERE task_id = ?", task_id)

    async def erase(self, task_ids: Sequence[TaskId]) -> None:
        await self._database.erase(partial(writes.erase_tasks, task_ids=task_ids))

    async def preferences(self) -> dict[str, str]:
        return await self._database.read(lambda db: dict(db.execute("SELECT name, value FROM preferences").fetchall()))

    async def remember(self, name: str, value: str) -> None:
        await self._change("INSERT OR REPLACE INTO preferences VALUES (?, ?)", name, value)

    async def check(self) -> None:
        """Raise `StorageError` unless the whole file is sound and can be written."""
        if self.owner.fault:
            raise self.owner.fault
        if await self._database.write(lambda db: db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise StorageError(f"{self._database.path} is damaged. Export what you need, then move it away.")

    async def position(self) -> reads.Position:
        return await self._database.read(reads.position)

    async def news(self, since: reads.Position) -> reads.News | None:
        return await self._read(partial(reads.news, since=since, reader_id=self.owner.name))

    async def _entries(self, clause: str, *parameters: object, whole: bool = False) -> list[Entry]:
        return await self._read(lambda db: select_entries(db, clause, *parameters, whole=whole))

    async def _read(self, query: Callable[[sqlite3.Connection], T]) -> T:
        try:
            return await self._database.read(query)
        except ValueError as error:  # SQLite does not notice damage inside a value
            raise StorageError(
                f"Cannot read a Task in {self._database.path}: its record is damaged. The file was left as it is."
            ) from error

    async def _change(self, statement: str, *parameters: object) -> None:
        await self._database.write(lambda db: db.execute(statement, parameters).close(), durable=False)

    async def _write_batches(self) -> None:
        while True:
            while not self._unwritten:
                await self._noted.wait()
            await anyio.sleep(RETRY_SECONDS if self.fault else BATCH_SECONDS)
            if len(self._unwritten) > CROWDED_BATCH:
                await anyio.sleep(CROWDED_BATCH_SECONDS - BATCH_SECONDS)
            with suppress(StorageError):  # it is kept in `fault`
                await self.flush()


@asynccontextmanager
async def open_journal(data_dir: Path | None) -> AsyncIterator[Journal]:
    """Open the journal in `data_dir`, or one in memory if that is None."""
    async with open_database(data_dir / "journal.db" if data_dir else None, MIGRATIONS) as database:
        with hold_owner_lock(data_dir) as owner:
            journal = Journal(database, owner)
            try:
                async with background_tasks() as tasks:
                    tasks.start_soon(journal._write_batches)
                    yield journal
            finally:
                with suppress(StorageError):  # it is kept in `fault`
                    await journal.flush()
