"""Which Tasks there are, what each was asked, and which process may send it."""

import json
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from duale_tui.journal.entries import Entry, id_range, read_checked, select_entries
from duale_tui.journal.events import EventRow, envelopes_in, erase_recalled, events_of, replay
from duale_tui.journal.search import index_task, purge_index, unindex_task
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.clock import Clock
from duale_tui.sdk.errors import StorageError
from duale_tui.sdk.events import Envelope
from duale_tui.sdk.requests import SchemaFormat, TaskId, TaskRequest
from duale_tui.sdk.state import Status, Submission, TaskState
from duale_tui.storage.database import Database
from duale_tui.storage.deltas import stored_json
from duale_tui.storage.owners import Owner
from duale_tui.storage.writer import Query

_AMONG = "task_id IN (SELECT value FROM json_each(?))"


@dataclass(frozen=True, slots=True)
class SendOptions:
    """What sending a request needs besides the request. It is kept in case the request has to be sent again."""

    files: tuple[Path, ...] = ()
    descriptions: Mapping[Path, str] = field(default_factory=dict)
    deadline_after_queue: bool = False
    """Whether the time that it waits in the queue is added to its deadline."""
    tools: tuple[str, ...] = ()
    """The names of the SDK Tools that its process offered it."""


class StoredTask(NamedTuple):
    entry: Entry
    request: TaskRequest | None
    options: SendOptions
    rows: Sequence[EventRow]
    state: TaskState
    status: Status
    """Its status when it was read, for a reader who is not following it."""

    @property
    def words(self) -> str | None:
        """The whole instruction as the user gave it. That of `entry` may be cut."""
        return self.request.instruction if self.request else None

    @property
    def envelopes(self) -> Iterator[Envelope]:
        return envelopes_in(self.rows, self.entry)


class TaskRecords:
    def __init__(self, database: Database, owner: Owner, clock: Clock) -> None:
        self._database, self._owner, self._clock = database, owner, clock

    # Sending.

    async def add(
        self,
        state: TaskState,
        options: SendOptions | None = None,
        table_id: int | None = None,
        along_with: Query[None] | None = None,
    ) -> Entry | None:
        """Record a Task durably, and return its entry; None if it is already there. With a request it is claimed."""

        def record(db: sqlite3.Connection) -> Entry | None:
            entry = _add_entry(db, state, table_id, self._owner)
            if entry and state.request:
                _add_request(db, entry.number, state.request, options or SendOptions())
            if entry and along_with:
                along_with(db)
            return entry

        return await self._database.write(record)

    async def claim(self, task_id: TaskId) -> bool:
        """Become the one process that may send a Task or call it Not sent, unless another is or it was accepted."""

        def claim(db: sqlite3.Connection) -> bool:
            row = db.execute("SELECT owner_id FROM tasks WHERE task_id = ? AND NOT accepted", [task_id]).fetchone()
            if row is None or self._is_another_process(row["owner_id"]):
                return False
            db.execute("UPDATE tasks SET owner_id = ? WHERE task_id = ?", (self._owner.owner_id, task_id))
            return True

        return await self._database.write(claim)

    async def disclaim(self, task_id: TaskId) -> None:
        """Tell other processes not to wait for this one to send the Task."""
        statement = "UPDATE tasks SET owner_id = NULL WHERE task_id = ? AND owner_id = ? AND NOT accepted"
        with suppress(StorageError):  # the claim then ends with this process
            await self._database.change(statement, task_id, self._owner.name)

    async def is_claimed_elsewhere(self, task_id: TaskId) -> bool:
        entries = await self._entries("WHERE task_id = ?", task_id)
        return any(self._is_another_process(entry.owner_id) for entry in entries)

    async def amend(self, request: TaskRequest, submitted_at: datetime) -> None:
        """Record durably a request that has gained its uploads or a new deadline."""

        def amend(db: sqlite3.Connection) -> None:
            task_id = request.task_id
            db.execute("UPDATE tasks SET submitted_at = ? WHERE task_id = ?", (submitted_at.isoformat(), task_id))
            db.execute(
                "UPDATE requests SET request = ? WHERE task = (SELECT number FROM tasks WHERE task_id = ?)",
                (stored_json(request), task_id),
            )

        await self._database.write(amend)

    # Reading.

    async def load(self, task_id: TaskId) -> StoredTask | None:
        return await read_checked(self._database, lambda db: self._load(db, task_id))

    async def tools_of(self, task_id: TaskId) -> list[str]:
        """Return the names of the SDK Tools that a Task was given."""
        query = "SELECT value FROM tasks JOIN requests ON task = number, json_each(tools) WHERE task_id = ?"
        return await self._database.read(lambda db: [name for (name,) in db.execute(query, [task_id])])

    async def deadlines(self) -> dict[TaskId, datetime]:
        """Return the deadline of every Task whose request is known."""
        query = """SELECT task_id, json_extract(request, '$.deadline') FROM tasks JOIN requests ON task = number
            WHERE json_valid(request)"""
        return await read_checked(
            self._database, lambda db: {task_id: datetime.fromisoformat(at) for task_id, at in db.execute(query) if at}
        )

    async def starting_with(self, prefix: str) -> list[Entry]:
        """Return the first few Tasks whose ID starts with `prefix`, an exact match first."""
        if not prefix.isascii():
            return []
        return await self._entries("WHERE task_id BETWEEN ? AND ? ORDER BY task_id LIMIT 5", *id_range(prefix))

    async def not_ended(self) -> list[Entry]:
        """Return every Task that has no ending, the cells of tables included, oldest first."""
        return await self._entries("WHERE ending IS NULL ORDER BY number")

    async def listed_among(self, task_ids: Sequence[TaskId]) -> list[TaskId]:
        """Return those that are rows of the Task list, and not cells of a table."""
        # The plus keeps SQLite from going through every listed Task by the index of tables.
        entries = await self._entries(f"WHERE {_AMONG} AND +table_id IS NULL ORDER BY number", json.dumps(task_ids))
        return [entry.task_id for entry in entries]

    async def chains_of(self, task_ids: Sequence[TaskId]) -> list[Entry]:
        """Return these Tasks with all their relatives, oldest first."""
        clause = f"WHERE chain_id IN (SELECT chain_id FROM tasks WHERE {_AMONG}) ORDER BY number"
        return await self._entries(clause, json.dumps(task_ids))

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
        self, limit: int = -1, *, before: int | None = None, whole: bool = False, starred: bool = False
    ) -> list[Entry]:
        """Return rows of the Task list, newest first. The cells of tables are left out unless they are starred."""
        which = "starred" if starred else "table_id IS NULL"
        clause = f"WHERE number < coalesce(?, 9e18) AND {which} ORDER BY number DESC LIMIT ?"
        return await self._entries(clause, before, limit, whole=whole)

    # What the user does to them.

    async def mark_read(self, task_id: TaskId) -> None:
        await self._edit("unread = 0", "unread AND task_id = ?", task_id)

    async def mark_all_read(self) -> None:
        await self._edit("unread = 0", "unread")

    async def star(self, task_id: TaskId, starred: bool) -> None:
        await self._edit("starred = ?", "task_id = ?", starred, task_id)

    async def rename(self, task_id: TaskId, name: str | None) -> None:
        def rename(db: sqlite3.Connection) -> None:
            _edit(db, "name = ?", "task_id = ?", name, task_id)
            for entry in select_entries(db, "WHERE task_id = ?", task_id, whole=True):
                index_task(db, entry.number, asked=f"{name}\n{entry.instruction}" if name else entry.instruction)

        await self._database.write(rename)

    async def erase(self, task_ids: Sequence[TaskId]) -> None:
        def erase(db: sqlite3.Connection) -> None:
            for (number,) in db.execute(f"SELECT number FROM tasks WHERE {_AMONG}", [json.dumps(task_ids)]).fetchall():
                unindex_task(db, number)
                db.execute("DELETE FROM tasks WHERE number = ?", [number])
            purge_index(db)
            erase_recalled(db, set(task_ids))
            db.execute("UPDATE counters SET value = value + 1 WHERE name = 'erasures'")

        await self._database.erase(erase)

    async def _edit(self, assignment: str, condition: str, *values: object) -> None:
        await self._database.write(lambda db: _edit(db, assignment, condition, *values), durable=False)

    async def _entries(self, clause: str, *parameters: object, whole: bool = False) -> list[Entry]:
        return await read_checked(self._database, lambda db: select_entries(db, clause, *parameters, whole=whole))

    def _load(self, db: sqlite3.Connection, task_id: TaskId) -> StoredTask | None:
        found = select_entries(db, "WHERE task_id = ?", task_id)
        if not found:
            return None
        (entry,) = found
        request, options = _request_of(db, entry.number)
        rows = events_of(db, entry.number)
        state = TaskState(task_id, entry.origin, entry.submitted_at, request)
        replay(rows, state)
        is_known = state.ended or self._is_in_a_process(entry, state)
        status = state.status(self._clock.now()) if is_known else Status.OUTCOME_NOT_SEEN
        return StoredTask(entry, request, options, rows, state, status)

    def _is_in_a_process(self, entry: Entry, state: TaskState) -> bool:
        """Whether it is queued or running inside a process that is still there."""
        # That its sender is alive says nothing of a Task on Duale AI, since the sender may have lost its stream.
        if capabilities_of(state.origin).runs_remotely and state.submission is not Submission.QUEUED:
            return False
        return entry.owner_id is not None and self._owner.sees_alive(entry.owner_id)

    def _is_another_process(self, owner_id: str | None) -> bool:
        return owner_id is not None and owner_id != self._owner.name and self._owner.sees_alive(owner_id)


def _add_entry(db: sqlite3.Connection, state: TaskState, table_id: int | None, owner: Owner) -> Entry | None:
    request = state.request
    own_format = request.response_format if request else None
    words = request.instruction if request else ""
    added = db.execute(
        """
        INSERT OR IGNORE INTO tasks (
            task_id, parent_task_id, chain_id, origin, submitted_at, owner_id,
            answer_format, instruction, is_reply, table_id
        ) VALUES (
            :task_id, :parent, coalesce((SELECT chain_id FROM tasks WHERE task_id = :parent), :parent, :task_id),
            :origin, :submitted_at, :owner_id,
            coalesce(:format, (SELECT answer_format FROM tasks WHERE task_id = :parent)), :words, :is_reply, :table_id
        )
        """,
        {
            "task_id": state.task_id,
            "parent": request.parent_task_id if request else None,
            "origin": stored_json(state.origin),
            "submitted_at": state.submitted_at.isoformat(),
            "owner_id": owner.owner_id if request else None,
            "format": "json" if isinstance(own_format, SchemaFormat) else own_format,
            "words": words,
            "is_reply": request is not None and request.replies_to is not None,
            "table_id": table_id,
        },
    )
    if not added.rowcount:
        return None
    (entry,) = select_entries(db, "WHERE task_id = ?", state.task_id)
    index_task(db, entry.number, asked=words)
    if entry.parent_task_id:  # a branch of it that was recorded earlier took it for the root of the chain
        db.execute("UPDATE tasks SET chain_id = ? WHERE chain_id = ?", (entry.chain_id, entry.task_id))
    return entry


def _add_request(db: sqlite3.Connection, number: int, request: TaskRequest, options: SendOptions) -> None:
    db.execute(
        "INSERT INTO requests (task, request, files, descriptions, deadline_after_queue, tools)"
        " VALUES (?, ?, ?, ?, ?, ?)",
        (
            number,
            stored_json(request),
            json.dumps([str(file) for file in options.files]),
            json.dumps({str(file): text for file, text in options.descriptions.items()}),
            options.deadline_after_queue,
            json.dumps(options.tools),
        ),
    )


def _request_of(db: sqlite3.Connection, number: int) -> tuple[TaskRequest | None, SendOptions]:
    row = db.execute("SELECT * FROM requests WHERE task = ?", [number]).fetchone()
    if row is None:
        return None, SendOptions()
    options = SendOptions(
        files=tuple(map(Path, json.loads(row["files"]))),
        descriptions={Path(file): text for file, text in json.loads(row["descriptions"]).items()},
        deadline_after_queue=bool(row["deadline_after_queue"]),
        tools=tuple(json.loads(row["tools"])),
    )
    return TaskRequest.model_validate_json(row["request"]), options


def _edit(db: sqlite3.Connection, assignment: str, condition: str, *values: object) -> None:
    """Change what the user sets on rows of the list, in a way that other processes notice."""
    db.execute("UPDATE counters SET value = value + 1 WHERE name = 'edits'")
    counter = "SELECT value FROM counters WHERE name = 'edits'"
    db.execute(f"UPDATE tasks SET {assignment}, edit = ({counter}) WHERE {condition}", values)
