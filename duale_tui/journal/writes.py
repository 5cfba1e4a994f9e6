"""The journal's changes, each a function of a connection inside one transaction."""

import json
import sqlite3
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel
from pydantic_core import to_json

from duale_tui.journal.entries import ENDINGS, Entry, select_entries
from duale_tui.journal.words import indexed
from duale_tui.sdk import events
from duale_tui.sdk.events import Envelope
from duale_tui.sdk.requests import SchemaFormat, TaskId, TaskRequest
from duale_tui.sdk.state import TaskState
from duale_tui.storage.owners import Owner

_NO_OUTCOME = "coalesce(ending, 'not_sent') = 'not_sent'"


def add_task(db: sqlite3.Connection, state: TaskState, files: Sequence[Path], owner: Owner) -> Entry | None:
    """Add a Task and return its entry, or None if it is already there."""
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
            "origin": _stored(state.origin),
            "submitted_at": state.submitted_at.isoformat(),
            "owner_id": owner.owner_id if request else None,
            "format": "json" if isinstance(own_format, SchemaFormat) else own_format,
            "instruction": instruction,
        },
    )
    if not added.rowcount:
        return None
    (entry,) = select_entries(db, "WHERE task_id = ?", state.task_id)
    db.execute("INSERT INTO words (rowid, instruction, answer) VALUES (?, ?, '')", (entry.number, indexed(instruction)))
    if request:
        names = json.dumps([str(file) for file in files])
        db.execute("INSERT INTO requests VALUES (?, ?, ?)", (entry.number, _stored(request), names))
    # Its branches may have come first, and taken it for the root.
    db.execute("UPDATE tasks SET chain_id = ? WHERE chain_id = ?", (entry.chain_id, entry.task_id))
    return entry


def claim(db: sqlite3.Connection, task_id: TaskId, owner: Owner) -> bool:
    row = db.execute("SELECT owner_id FROM tasks WHERE task_id = ? AND NOT accepted", (task_id,)).fetchone()
    if row is None or (row[0] not in (None, owner.owner_id) and owner.sees_alive(row[0])):
        return False
    db.execute("UPDATE tasks SET owner_id = ? WHERE task_id = ?", (owner.owner_id, task_id))
    return True


def amend(db: sqlite3.Connection, request: TaskRequest, submitted_at: datetime) -> None:
    db.execute("UPDATE tasks SET submitted_at = ? WHERE task_id = ?", (submitted_at.isoformat(), request.task_id))
    db.execute(
        "UPDATE requests SET request = ? WHERE task = (SELECT number FROM tasks WHERE task_id = ?)",
        (_stored(request), request.task_id),
    )


def add_events(db: sqlite3.Connection, batch: Sequence[Envelope], writer_id: str) -> None:
    try:  # each envelope becomes an array, and the statement reads its fields by their places
        encoded = to_json(batch, inf_nan_mode="null").decode()
    except ValueError:
        encoded = "[" + ",".join(f"{to_json(row[:3]).decode()[:-1]},{_stored(row.event)}]" for row in batch) + "]"
    # One statement for the whole batch: with one for each row, this thread would queue for the GIL after every row.
    db.execute(
        f"""
        INSERT OR IGNORE INTO events (task, cursor, writer_id, received_at, type, data)
        SELECT number, json_extract(value, '$[1]'), iif(json_extract(value, '$[1]') IS NULL, ?, NULL),
            json_extract(value, '$[2]'), json_extract(value, '$[3].type'), json_extract(value, '$[3]')
        FROM json_each(?) CROSS JOIN tasks ON task_id = json_extract(value, '$[0]')
        WHERE {_NO_OUTCOME} OR json_extract(value, '$[3].type') = 'trace.tool_call.ended'
        """,
        (writer_id, encoded),
    )
    for envelope in batch:
        if envelope.event.type.startswith("task."):
            _update_entry(db, envelope.task_id, envelope.event)


def _stored(record: BaseModel) -> str:
    try:
        return record.model_dump_json()
    except ValueError:
        # Half a surrogate pair, as from a file name that is not UTF-8. It must not cost the rest of the batch.
        return json.dumps(record.model_dump(), ensure_ascii=False, default=str).encode(errors="replace").decode()


def _update_entry(db: sqlite3.Connection, task_id: TaskId, event: events.Event) -> None:
    def change(assignments: str, condition: str, *values: object) -> bool:
        statement = f"UPDATE tasks SET {assignments} WHERE task_id = ? AND {condition}"
        return db.execute(statement, (*values, task_id)).rowcount > 0

    if isinstance(event, events.TaskAccepted):
        change("accepted = 1, ending = NULL, unread = 0, origin = ?", _NO_OUTCOME, _stored(event.origin))
    elif event.type in ("task.queued", "task.sending"):
        change("ending = NULL, unread = 0", "NOT accepted")
    elif event.type == "task.not_sent":
        change("ending = 'not_sent', unread = 1, owner_id = NULL", "NOT accepted")
    elif ending := ENDINGS.get(event.type):
        ended = change("accepted = 1, ending = ?, unread = 1", _NO_OUTCOME, ending)
        if ended and isinstance(event, events.TaskCompleted):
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
