"""The journal's changes, each a function of a connection inside one transaction."""

import json
import sqlite3
from collections.abc import Sequence
from pathlib import Path

from duale_tui.journal.entries import ENDINGS, Entry, select_entries
from duale_tui.journal.words import indexed
from duale_tui.sdk import events
from duale_tui.sdk.events import Envelope
from duale_tui.sdk.requests import SchemaFormat, TaskId, TaskRequest
from duale_tui.sdk.state import TaskState

_NO_OUTCOME = "coalesce(ending, 'not_sent') = 'not_sent'"


def add_task(db: sqlite3.Connection, state: TaskState, files: Sequence[Path], owner_id: str) -> Entry:
    """Add a Task unless it is there. Either way, return its entry."""
    request = state.request
    own_format = request.response_format if request else None
    instruction = request.instruction if request else ""
    added = db.execute(
        """
        INSERT OR IGNORE INTO tasks
            (task_id, parent_task_id, chain_id, origin, submitted_at, owner_id, answer_format, instruction)
        VALUES (
            :task_id, :parent, coalesce((SELECT chain_id FROM tasks WHERE task_id = :parent), :parent, :task_id),
            :origin, :submitted_at, :owner_id,
            coalesce(:format, (SELECT answer_format FROM tasks WHERE task_id = :parent)), :instruction
        )
        """,
        {
            "task_id": state.task_id,
            "parent": request.parent_task_id if request else None,
            "origin": state.origin.model_dump_json(),
            "submitted_at": state.submitted_at.isoformat(),
            "owner_id": owner_id,
            "format": "json" if isinstance(own_format, SchemaFormat) else own_format,
            "instruction": instruction,
        },
    )
    if added.rowcount:
        number = added.lastrowid
        db.execute("INSERT INTO words (rowid, instruction, answer) VALUES (?, ?, '')", (number, indexed(instruction)))
        if request:
            stored = request.model_dump_json(exclude_none=True), json.dumps([str(file) for file in files])
            db.execute("INSERT INTO requests VALUES (?, ?, ?)", (number, *stored))
    return select_entries(db, "WHERE task_id = ?", state.task_id)[0]


def take_over(db: sqlite3.Connection, request: TaskRequest, owner_id: str) -> None:
    """Record the request as it is about to be sent, and by whom."""
    db.execute("UPDATE tasks SET owner_id = ? WHERE task_id = ?", (owner_id, request.task_id))
    db.execute(
        "UPDATE requests SET request = ? WHERE task = (SELECT number FROM tasks WHERE task_id = ?)",
        (request.model_dump_json(exclude_none=True), request.task_id),
    )


def add_events(db: sqlite3.Connection, batch: Sequence[Envelope], writer_id: str) -> None:
    rows = [
        (each.task_id, each.cursor, each.received_at.isoformat(), each.event.type, each.event.model_dump_json())
        for each in batch
    ]
    # One statement for the whole batch: with one for each row, this thread would queue for the GIL after every row.
    db.execute(
        f"""
        INSERT OR IGNORE INTO events (task, cursor, writer_id, received_at, type, data)
        SELECT number, json_extract(value, '$[1]'), iif(json_extract(value, '$[1]') IS NULL, ?, NULL),
            json_extract(value, '$[2]'), json_extract(value, '$[3]'), json_extract(value, '$[4]')
        FROM json_each(?) CROSS JOIN tasks ON task_id = json_extract(value, '$[0]')
        WHERE {_NO_OUTCOME} OR json_extract(value, '$[3]') = 'trace.tool_call.ended'
        """,
        (writer_id, json.dumps(rows)),
    )
    for envelope in batch:
        _update_entry(db, envelope.task_id, envelope.event)


def _update_entry(db: sqlite3.Connection, task_id: TaskId, event: events.Event) -> None:
    if isinstance(event, events.TaskAccepted):
        db.execute("UPDATE tasks SET origin = ? WHERE task_id = ?", (event.origin.model_dump_json(), task_id))
    elif event.type in ("task.queued", "task.sending"):
        db.execute(f"UPDATE tasks SET ending = NULL, unread = 0 WHERE task_id = ? AND {_NO_OUTCOME}", (task_id,))
    elif ending := ENDINGS.get(event.type):
        ended = db.execute(
            f"UPDATE tasks SET ending = ?, unread = 1 WHERE task_id = ? AND {_NO_OUTCOME}", (ending, task_id)
        )
        if ended.rowcount and isinstance(event, events.TaskCompleted):
            (number,) = db.execute("SELECT number FROM tasks WHERE task_id = ?", (task_id,)).fetchone()
            db.execute("UPDATE words SET answer = ? WHERE rowid = ?", (indexed(event.result.text), number))
            # The answer replaces the preview, whose rows take some forty times its space.
            db.execute("DELETE FROM events WHERE task = ? AND type LIKE 'content.%'", (number,))


def erase_tasks(db: sqlite3.Connection, task_ids: Sequence[TaskId]) -> None:
    chosen = "SELECT number FROM tasks WHERE task_id IN (SELECT value FROM json_each(?))"
    db.execute(f"DELETE FROM words WHERE rowid IN ({chosen})", (json.dumps(task_ids),))
    db.execute(f"DELETE FROM tasks WHERE number IN ({chosen})", (json.dumps(task_ids),))
    # FTS5 keeps deleted words in its index until that is merged.
    db.execute("INSERT INTO words (words) VALUES ('optimize')")
    db.execute("INSERT INTO preferences VALUES ('erasures', 1) ON CONFLICT DO UPDATE SET value = value + 1")
