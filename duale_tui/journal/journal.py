"""The journal: durable where a loss would matter, batched where speed does, and always off the event loop."""

import json
import logging
import sqlite3
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TypeVar

import anyio

from duale_tui.journal import reads, search, sharing, writes
from duale_tui.journal.entries import ENDINGS, Entry, Match, select_entries
from duale_tui.journal.previews import DELTA_CLASSES
from duale_tui.journal.schema import MIGRATIONS
from duale_tui.sdk.concurrency import Signal, background_tasks
from duale_tui.sdk.errors import StorageError
from duale_tui.sdk.events import Envelope
from duale_tui.sdk.requests import TaskId, TaskRequest
from duale_tui.sdk.state import TaskState
from duale_tui.sdk.tools import ApprovalRequest, ToolOutcomes
from duale_tui.storage.database import Database, open_database
from duale_tui.storage.owners import Owner, hold_owner_lock

logger = logging.getLogger(__name__)

T = TypeVar("T")

BATCH_SECONDS = 0.2
RETRY_SECONDS = 2.0
MAX_UNWRITTEN = 200_000
"""While writes fail, previews are dropped past this many waiting events. Outcomes and traces are kept."""
PACK_EVERY = 500
"""A running Task's deltas are due for packing each time that it has had this many events.

Packing parses them all in one call, which holds up the keys. So a long delta counts as several, and a batch packs one
Task only: those that started together fall due together.
"""
CHARACTERS_AN_EVENT = 100


class Journal:
    def __init__(self, database: Database, owner: Owner) -> None:
        self.owner = owner
        self.fault: StorageError | None = None
        """Why the last batch could not be written. It is tried again until it is."""
        self.database = database
        self._unwritten: list[Envelope] = []
        self._since_packing: Counter[TaskId] = Counter()
        self._noted = Signal()
        self._flushing = anyio.Lock()

    @property
    def unwritable(self) -> StorageError | None:
        """Why nothing can be recorded, if that was plain when the journal was opened."""
        return self.database.unwritable or self.owner.fault

    async def add(
        self,
        state: TaskState,
        options: reads.SendOptions | None = None,
        is_reply: bool = False,
        table_id: int | None = None,
        along_with: Callable[[sqlite3.Connection], None] | None = None,
    ) -> Entry | None:
        """Record a Task durably, and return its entry; None if it is already there. With a request it is claimed."""

        def record(db: sqlite3.Connection) -> Entry | None:
            entry = writes.add_task(db, state, options or reads.SendOptions(), is_reply, table_id, self.owner)
            if entry and along_with:
                along_with(db)
            return entry

        return await self.database.write(record)

    async def claim(self, task_id: TaskId) -> bool:
        """Become the one process that may send a Task or call it Not sent, unless another is or it was accepted."""
        await self.flush()  # a Not sent that is still unwritten would end the new claim
        return await self.database.write(partial(writes.claim, task_id=task_id, owner=self.owner))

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
        await self.database.write(partial(writes.amend, request=request, submitted_at=submitted_at))

    def note(self, envelope: Envelope) -> None:
        """Record an event with the next batch."""
        self._unwritten.append(envelope)
        self._noted.notify()

    async def flush(self) -> None:
        """Write everything noted so far, or raise `StorageError` and keep it for the next try."""
        earlier_fault = self.fault
        with anyio.CancelScope(shield=True):
            async with self._flushing:
                # If the write ahead of this one has just failed, do not wait for the same locked file again.
                if self.fault and self.fault is not earlier_fault:
                    raise StorageError(str(self.fault))
                batch, self._unwritten = self._unwritten, []
                if not batch:
                    return
                # A backend can repeat its deltas and trace events after a power cut. The rest has to be on the disk.
                durable = any(each.cursor is None or each.event.type in ENDINGS for each in batch)
                to_pack = self._due_for_packing(batch)
                try:
                    await self.database.write(
                        lambda db: writes.add_events(db, batch, to_pack, self.owner.name), durable=durable
                    )
                except StorageError as error:
                    if len(batch) > MAX_UNWRITTEN:
                        batch = [each for each in batch if type(each.event) not in DELTA_CLASSES]
                    if self.fault is None:
                        logger.warning("%s", error)
                    self._unwritten[:0], self.fault = batch, error
                    raise
                self.fault = None

    async def load(self, task_id: TaskId) -> reads.StoredTask | None:
        return await self._read(partial(reads.stored_task, task_id=task_id, owner=self.owner))

    async def tool_outcomes(self, backend: str, most_tasks: int) -> ToolOutcomes:
        return await self._read(partial(reads.tool_outcomes, backend=backend, most_tasks=most_tasks))

    async def starting_with(self, prefix: str) -> list[Entry]:
        """Return the first few Tasks whose ID starts with `prefix`, an exact match first."""
        if not prefix.isascii():
            return []
        return await self._entries("WHERE task_id BETWEEN ?1 AND ?1 || '~' ORDER BY task_id LIMIT 5", prefix)

    async def not_ended(self) -> list[Entry]:
        """Return every Task that has no ending, the cells of tables included, oldest first."""
        return await self._entries("WHERE ending IS NULL ORDER BY number")

    async def listed_among(self, task_ids: Sequence[TaskId]) -> list[TaskId]:
        """Return those that are rows of the Task list, and not cells of a table."""
        clause = "WHERE task_id IN (SELECT value FROM json_each(?)) AND +table_id IS NULL ORDER BY number"
        return [entry.task_id for entry in await self._entries(clause, json.dumps(task_ids))] if task_ids else []

    async def chains_of(self, task_ids: Sequence[TaskId]) -> list[Entry]:
        """Return these Tasks with all their relatives, oldest first."""
        chains = "SELECT chain_id FROM tasks WHERE task_id IN (SELECT value FROM json_each(?))"
        return await self._entries(f"WHERE chain_id IN ({chains}) ORDER BY number", json.dumps(task_ids))

    async def conversation(self, task_id: TaskId) -> list[Entry]:
        """Return the Tasks that this one replies to, directly or not, from the first question to itself."""
        clause = """WHERE number IN (
            WITH RECURSIVE turns (number, parent, is_reply) AS (
                SELECT number, parent_task_id, is_reply FROM tasks WHERE task_id = ?
                UNION SELECT tasks.number, parent_task_id, tasks.is_reply FROM turns JOIN tasks ON task_id = parent
                WHERE turns.is_reply
            ) SELECT number FROM turns
        ) ORDER BY number"""
        return await self._entries(clause, task_id)

    async def newest(
        self,
        limit: int = -1,
        *,
        before: int | None = None,
        whole: bool = False,
        starred: bool = False,
        running: bool = False,
    ) -> list[Entry]:
        """Return rows of the Task list, newest first. The cells of tables are left out unless they are starred."""
        which = ("starred" if starred else "table_id IS NULL") + (" AND ending IS NULL" if running else "")
        clause = f"WHERE number < coalesce(?, 9e18) AND {which} ORDER BY number DESC LIMIT ?"
        return await self._entries(clause, before, limit, whole=whole)

    async def search(self, query: str, limit: int, *, unfinished: bool = False) -> list[Match]:
        """Find Tasks by ID, or by words of a name, instruction or answer. An `unfinished` last word is a prefix."""
        return await self._read(lambda db: search.search(db, query, limit, unfinished=unfinished))

    async def search_all(self, query: str, *, whole: bool = False) -> list[Entry]:
        return await self._read(partial(search.search_all, query=query, whole=whole))

    async def mark_read(self, task_id: TaskId) -> None:
        await self._edit("unread = 0", "unread AND task_id = ?", task_id)

    async def mark_all_read(self) -> None:
        await self._edit("unread = 0", "unread")

    async def star(self, task_id: TaskId, starred: bool) -> None:
        await self._edit("starred = ?", "task_id = ?", starred, task_id)

    async def rename(self, task_id: TaskId, name: str | None) -> None:
        await self.database.write(partial(writes.rename, task_id=task_id, name=name))

    async def erase(self, task_ids: Sequence[TaskId]) -> None:
        await self.database.erase(partial(writes.erase_tasks, task_ids=task_ids))

    async def preferences(self) -> dict[str, str]:
        return await self.database.read(lambda db: dict(db.execute("SELECT name, value FROM preferences").fetchall()))

    async def remember(self, name: str, value: str) -> None:
        await self._change("INSERT OR REPLACE INTO preferences VALUES (?, ?)", name, value)

    async def check(self) -> None:
        """Raise `StorageError` unless the whole file is sound and can be written."""
        if self.owner.fault:
            raise self.owner.fault
        if await self.database.write(lambda db: db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise StorageError(f"{self.database.path} is damaged. Export what you need, then move it away.")

    async def changes(self, since: sharing.Position | None) -> sharing.JournalChanges:
        return await self._read(partial(sharing.changes, since=since, owner=self.owner))

    async def take_drafts(self) -> list[str]:
        """Return the drafts that closed windows left, the last saved first. They become this window's."""
        left = await self._read(partial(sharing.left_drafts, owner=self.owner))
        if left:
            with suppress(StorageError):  # then they are only read, and stay where they are
                return await self.database.write(partial(sharing.take_drafts, owner=self.owner), durable=False)
        return [text for texts in left.values() for text in texts]

    async def keep_drafts(self, texts: Sequence[str]) -> None:
        await self.database.write(partial(sharing.keep_drafts, texts=texts, owner=self.owner), durable=False)

    async def post_approval(self, request: ApprovalRequest) -> None:
        await self.database.write(partial(sharing.post_approval, request=request, owner=self.owner), durable=False)

    async def answer_approval(self, request: ApprovalRequest, approved: bool) -> bool | None:
        """Return whether this was the first answer, or None if no running process has the call posted."""
        answer = partial(sharing.answer_approval, request=request, approved=approved, owner=self.owner)
        return await self.database.write(answer, durable=False)

    async def remove_approval(self, request: ApprovalRequest) -> None:
        await self.database.write(partial(sharing.remove_approval, request=request), durable=False)

    async def enter_background(self, now: datetime) -> None:
        await self.database.write(partial(sharing.enter_background, now=now, owner=self.owner), durable=False)

    def _due_for_packing(self, batch: Sequence[Envelope]) -> list[TaskId]:
        counts = self._since_packing
        for task_id, _, _, event in batch:
            counts[task_id] += 1 + len(getattr(event, "delta", "")) // CHARACTERS_AN_EVENT
        due = [task_id for task_id, count in counts.most_common(1) if count >= PACK_EVERY]
        for task_id in (*due, *(each.task_id for each in batch if each.event.type in ENDINGS)):
            del counts[task_id]
        return due

    async def _edit(self, assignment: str, condition: str, *values: object) -> None:
        await self.database.write(lambda db: writes.edit(db, assignment, condition, *values), durable=False)

    async def _entries(self, clause: str, *parameters: object, whole: bool = False) -> list[Entry]:
        return await self._read(lambda db: select_entries(db, clause, *parameters, whole=whole))

    async def _read(self, query: Callable[[sqlite3.Connection], T]) -> T:
        try:
            return await self.database.read(query)
        except ValueError as error:  # SQLite does not notice damage inside a value
            raise StorageError(
                f"Cannot read a Task in {self.database.path}: its record is damaged. The file was left as it is."
            ) from error

    async def _change(self, statement: str, *parameters: object) -> None:
        await self.database.write(lambda db: db.execute(statement, parameters).close(), durable=False)

    async def _write_batches(self) -> None:
        while True:
            while not self._unwritten:
                await self._noted.wait()
            await anyio.sleep(RETRY_SECONDS if self.fault else BATCH_SECONDS)
            with suppress(StorageError):  # it is kept in `fault`
                await self.flush()


@asynccontextmanager
async def open_journal(data_dir: Path | None) -> AsyncIterator[Journal]:
    """Open the journal in `data_dir`, or one in memory if that is None."""
    path = data_dir / "journal.db" if data_dir else None
    with hold_owner_lock(data_dir) as owner:
        async with open_database(path, MIGRATIONS, partial(_check_upgrade, path=path, owner=owner)) as database:
            journal = Journal(database, owner)
            try:
                async with background_tasks() as tasks:
                    tasks.start_soon(journal._write_batches)
                    yield journal
            finally:
                with suppress(StorageError):  # it is kept in `fault`
                    await journal.flush()


def _check_upgrade(db: sqlite3.Connection, path: Path | None, owner: Owner) -> None:
    """An older version cannot write to an upgraded journal, so the outcomes of its running Tasks would be lost."""
    unended = db.execute("SELECT task_id, owner_id FROM tasks WHERE ending IS NULL AND owner_id IS NOT NULL").fetchall()
    for task_id, owner_id in unended:
        if owner.sees_alive(owner_id):
            raise StorageError(
                f"Cannot upgrade {path} yet: an older duale-tui is still at work on Task {task_id}, and could not "
                "record its outcome. Let its Tasks end or quit it, then try again."
            )
