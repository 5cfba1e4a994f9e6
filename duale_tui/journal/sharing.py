"""What the processes on one data folder tell each other: changes to Tasks, approvals, and who is running."""

import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from duale_tui.journal.entries import Entry, read_checked, select_entries
from duale_tui.journal.events import event_row
from duale_tui.sdk.events import Envelope
from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.tools import ApprovalRequest
from duale_tui.storage.database import Database
from duale_tui.storage.deltas import unpack
from duale_tui.storage.owners import Owner

_THE_CALL = "task_id = ? AND tool_call_id = ?"


class JournalPosition(NamedTuple):
    """How far a reader has caught up with other processes."""

    task: int
    event: int
    edits: int
    erasures: int


class SharedApproval(NamedTuple):
    request: ApprovalRequest
    is_ours: bool
    approved: bool | None
    """None until someone has answered."""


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

    async def post_approval(self, request: ApprovalRequest) -> None:
        await self._database.change(
            "INSERT OR REPLACE INTO approvals SELECT task_id, ?, ?, ?, ?, ?, NULL FROM tasks WHERE task_id = ?",
            request.tool_call_id,
            self._owner.owner_id,
            request.name,
            json.dumps(request.arguments),
            request.due.isoformat(),
            request.task_id,
        )

    async def answer_approval(self, request: ApprovalRequest, approved: bool) -> bool | None:
        """Return whether this was the first answer, or None if no running process has the call posted."""
        call = request.task_id, request.tool_call_id

        def answer(db: sqlite3.Connection) -> bool | None:
            row = db.execute(f"SELECT owner_id FROM approvals WHERE {_THE_CALL}", call).fetchone()
            if row is None or not self._owner.sees_alive(row["owner_id"]):
                return None
            statement = f"UPDATE approvals SET approved = ? WHERE {_THE_CALL} AND approved IS NULL"
            return db.execute(statement, (approved, *call)).rowcount > 0

        return await self._database.write(answer, durable=False)

    async def remove_approval(self, request: ApprovalRequest) -> None:
        await self._database.change(f"DELETE FROM approvals WHERE {_THE_CALL}", request.task_id, request.tool_call_id)

    async def enter_background(self, now: datetime) -> None:
        def enter(db: sqlite3.Connection) -> None:
            for (owner_id,) in db.execute("SELECT owner_id FROM background_processes").fetchall():
                if not self._owner.sees_alive(owner_id):
                    db.execute("DELETE FROM background_processes WHERE owner_id = ?", [owner_id])
            row = self._owner.owner_id, os.getpid(), now.isoformat()
            db.execute("REPLACE INTO background_processes VALUES (?, ?, ?)", row)

        await self._database.write(enter, durable=False)

    def _changes(self, db: sqlite3.Connection, since: JournalPosition | None) -> JournalChanges:
        now = _position(db)
        found = JournalChanges(now, self._approvals(db), self._background_processes(db))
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

    def _approvals(self, db: sqlite3.Connection) -> list[SharedApproval]:
        rows = db.execute(
            "SELECT task_id, tool_call_id, name, arguments, due, owner_id, approved FROM approvals ORDER BY rowid"
        )
        return [
            SharedApproval(
                ApprovalRequest(task_id, call_id, name, json.loads(arguments), datetime.fromisoformat(due)),
                is_ours=owner_id == self._owner.name,
                approved=None if approved is None else bool(approved),
            )
            for task_id, call_id, name, arguments, due, owner_id, approved in rows.fetchall()
            if self._owner.sees_alive(owner_id)
        ]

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
