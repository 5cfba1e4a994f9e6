"""What the processes on one data folder tell each other: changes to Tasks, approvals, and who is running."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from duale_tui.journal.approvals import SharedApproval, waiting_calls
from duale_tui.journal.entries import Entry, read_checked, select_entries
from duale_tui.journal.events import event_row
from duale_tui.sdk.events import Envelope
from duale_tui.sdk.requests import TaskId
from duale_tui.storage.database import Database
from duale_tui.storage.deltas import unpack
from duale_tui.storage.owners import Owner


class JournalPosition(NamedTuple):
    """How far a reader has caught up with other processes."""

    task: int
    event: int
    edits: int
    erasures: int


class BackgroundProcess(NamedTuple):
    """A process that has left its terminal, and goes on until its Tasks have ended."""

    pid: int
    since: datetime
    tasks: int
    """How many of the Tasks that it holds have not ended."""


class JournalChanges(NamedTuple):
    position: JournalPosition
    approvals: list[SharedApproval]
    background_processes: list[BackgroundProcess]
    added: Sequence[Entry] = ()
    edited: Sequence[Entry] = ()
    observations: Sequence[Envelope] = ()
    """Other processes' local events, such as a Stop that they requested. No backend repeats those."""
    remaining: set[TaskId] | None = None
    """Every Task that is left, if any was forgotten."""


class Sharing:
    def __init__(self, database: Database, owner: Owner) -> None:
        self._database, self._owner = database, owner

    async def changes(self, since: JournalPosition | None) -> JournalChanges:
        """Return what others have written after `since`. Approvals and processes are always listed in full."""
        return await read_checked(self._database, lambda db: self._changes(db, since))

    async def attend(self) -> None:
        """Let other processes know that a person is at this one."""
        await self._list_this_process("attended_processes")

    async def is_attended(self) -> bool:
        """Whether an app is open. One that has gone on in the background has nobody at it any more."""
        query = "SELECT owner_id FROM attended_processes EXCEPT SELECT owner_id FROM background_processes"
        return await self._database.read(
            lambda db: any(self._owner.sees_alive(row[0]) for row in db.execute(query).fetchall())
        )

    async def enter_background(self, now: datetime) -> None:
        await self._list_this_process("background_processes", os.getpid(), now.isoformat())

    async def _list_this_process(self, table: str, *details: object) -> None:
        """Add it to a table of processes, and take out those that have ended."""

        def write(db: sqlite3.Connection) -> None:
            for (owner_id,) in db.execute(f"SELECT owner_id FROM {table}").fetchall():
                if not self._owner.sees_alive(owner_id):
                    db.execute(f"DELETE FROM {table} WHERE owner_id = ?", [owner_id])
            row = self._owner.owner_id, *details
            db.execute(f"REPLACE INTO {table} VALUES ({', '.join('?' * len(row))})", row)

        await self._database.write(write, durable=False)

    def _changes(self, db: sqlite3.Connection, since: JournalPosition | None) -> JournalChanges:
        now = _position(db)
        found = JournalChanges(now, waiting_calls(db, self._owner), self._background_processes(db))
        if since is None or since == now:
            return found
        if now.erasures != since.erasures:
            found = found._replace(remaining={task_id for (task_id,) in db.execute("SELECT task_id FROM tasks")})
        others_added = "WHERE number > ? AND owner_id IS NOT ? ORDER BY number"
        return found._replace(
            added=select_entries(db, others_added, since.task, self._owner.name),
            edited=select_entries(db, "WHERE edit > ?", since.edits),
            observations=list(self._observations(db, since.event)),
        )

    def _observations(self, db: sqlite3.Connection, after: int) -> Iterator[Envelope]:
        rows = db.execute(
            "SELECT task_id, received_at, data FROM events JOIN tasks ON number = task"
            " WHERE cursor IS NULL AND id > ? AND writer_id != ? ORDER BY id",
            (after, self._owner.name),
        )
        for task_id, received_at, data in rows:
            row = event_row(None, received_at, data)
            for event in unpack(row.event):
                yield Envelope(task_id, None, row.received_at, event)

    def _background_processes(self, db: sqlite3.Connection) -> list[BackgroundProcess]:
        unended = "SELECT count(*) FROM tasks WHERE ending IS NULL AND owner_id = process.owner_id"
        rows = db.execute(
            f"SELECT owner_id, pid, since, ({unended}) FROM background_processes AS process"
            " WHERE owner_id != ? ORDER BY since",
            [self._owner.name],
        )
        return [
            BackgroundProcess(pid, datetime.fromisoformat(since), tasks)
            for owner_id, pid, since, tasks in rows.fetchall()
            if self._owner.sees_alive(owner_id)
        ]


def _position(db: sqlite3.Connection) -> JournalPosition:
    row = db.execute(
        """
        SELECT coalesce((SELECT seq FROM sqlite_sequence WHERE name = 'tasks'), 0),
            coalesce((SELECT max(id) FROM events WHERE cursor IS NULL), 0),
            (SELECT value FROM counters WHERE name = 'edits'),
            (SELECT value FROM counters WHERE name = 'erasures')
        """
    ).fetchone()
    return JournalPosition(*row)
