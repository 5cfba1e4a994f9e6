"""The journal's queries, each a function of a connection inside one transaction."""

import json
import sqlite3
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from duale_tui.journal.entries import Entry, select_entries
from duale_tui.sdk.events import Envelope, Event, Notice, parse_event
from duale_tui.sdk.requests import TaskId, TaskRequest
from duale_tui.sdk.state import TaskState


class StoredTask(NamedTuple):
    entry: Entry
    request: TaskRequest | None
    files: list[Path]
    """What the user attached, for a request that has to be sent again."""
    envelopes: list[Envelope]
    state: TaskState


class Position(NamedTuple):
    """How far a reader has caught up with other processes."""

    task: int
    event: int
    erasures: int


class News(NamedTuple):
    position: Position
    entries: list[Entry]
    observations: list[Envelope]
    """Other processes' local events, such as a Stop that they requested. No backend repeats those."""
    remaining: set[TaskId] | None
    """Every Task that is left, if any was forgotten."""


def stored_task(db: sqlite3.Connection, task_id: TaskId) -> StoredTask | None:
    if not (found := select_entries(db, "WHERE task_id = ?", task_id)):
        return None
    entry = found[0]
    sent = db.execute("SELECT request, files FROM requests WHERE task = ?", (entry.number,)).fetchone()
    request = TaskRequest.model_validate_json(sent["request"]) if sent else None
    rows = db.execute("SELECT cursor, received_at, data FROM events WHERE task = ? ORDER BY id", (entry.number,))
    envelopes = [_envelope(task_id, row) for row in rows]
    state = TaskState(task_id, entry.origin, entry.submitted_at, request)
    for envelope in envelopes:
        state.apply(envelope)
    return StoredTask(entry, request, [*map(Path, json.loads(sent["files"]))] if sent else [], envelopes, state)


def position(db: sqlite3.Connection) -> Position:
    return Position(
        *db.execute(
            """
            SELECT coalesce((SELECT seq FROM sqlite_sequence WHERE name = 'tasks'), 0),
                coalesce((SELECT max(id) FROM events WHERE cursor IS NULL), 0),
                coalesce((SELECT value + 0 FROM preferences WHERE name = 'erasures'), 0)
            """
        ).fetchone()
    )


def news(db: sqlite3.Connection, since: Position, reader_id: str) -> News | None:
    if (now := position(db)) == since:
        return None
    observed = db.execute(
        "SELECT task_id, cursor, received_at, data FROM events JOIN tasks ON number = task"
        " WHERE cursor IS NULL AND id > ? AND writer_id != ? ORDER BY id",
        (since.event, reader_id),
    )
    return News(
        now,
        select_entries(db, "WHERE number > ? AND owner_id IS NOT ? ORDER BY number", since.task, reader_id),
        [_envelope(row["task_id"], row) for row in observed],
        {row[0] for row in db.execute("SELECT task_id FROM tasks")} if now.erasures != since.erasures else None,
    )


def _envelope(task_id: TaskId, row: sqlite3.Row) -> Envelope:
    event: Event
    try:
        event = parse_event(row["data"])
    except ValidationError:
        event = Notice(message="One of this Task's events in the journal cannot be read, and is left out.")
    return Envelope(task_id, row["cursor"], datetime.fromisoformat(row["received_at"]), event)
