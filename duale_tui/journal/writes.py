"""Changes to Tasks, each a function of a connection inside one transaction."""

import json
import sqlite3
from collections.abc import Collection, Sequence
from datetime import datetime

from pydantic import BaseModel
from pydantic_core import to_json

from duale_tui.journal.entries import Entry, select_entries
from duale_tui.journal.previews import pack
from duale_tui.journal.reads import SendOptions
from duale_tui.journal.search import index_task, purge_index, unindex_task
from duale_tui.sdk.events import Envelope, TaskNotSent
from duale_tui.sdk.origin import STORED
from duale_tui.sdk.replies import read_reply
from duale_tui.sdk.requests import SchemaFormat, TaskId, TaskRequest
from duale_tui.sdk.state import Submission, TaskState
from duale_tui.storage.owners import Owner

_NUMBERS_OF = "SELECT number FROM tasks WHERE task_id IN (SELECT value FROM json_each(?))"


def add_task(
    db: sqlite3.Connection, state: TaskState, options: SendOptions, is_reply: bool, table_id: int | None, owner: Owner
) -> Entry | None:
    """Add a Task and return its entry, or None if it is already there."""
    request = state.request
    own_format = request.response_format if request else None
    sent = request.instruction if request else ""
    words = read_reply(sent).words if is_reply else sent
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
            "origin": _stored(state.origin),
            "submitted_at": state.submitted_at.isoformat(),
            "owner_id": owner.owner_id if request else None,
            "format": "json" if isinstance(own_format, SchemaFormat) else own_format,
            "words": words,
            "is_reply": is_reply,
            "table_id": table_id,
        },
    )
    if not added.rowcount:
        return None
    (entry,) = select_entries(db, "WHERE task_id = ?", state.task_id)
    index_task(db, entry.number, asked=words)
    if request:
        files = json.dumps([str(file) for file in options.files])
        descriptions = json.dumps({str(file): text for file, text in options.descriptions.items()})
        db.execute(
            "INSERT INTO requests VALUES (?, ?, ?, ?, ?)",
            (entry.number, _stored(request), files, descriptions, options.deadline_after_queue),
        )
    if entry.parent_task_id:  # a branch of it that was recorded earlier took it for the root of the chain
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


def add_events(db: sqlite3.Connection, batch: Sequence[Envelope], to_pack: Collection[TaskId], writer_id: str) -> None:
    try:  # each envelope becomes an array, and the statement reads its fields by their places
        encoded = to_json(batch, inf_nan_mode="null", context=STORED).decode()
    except ValueError:
        encoded = "[" + ",".join(f"{to_json(row[:3]).decode()[:-1]},{_stored(row.event)}]" for row in batch) + "]"
    # One statement for the whole batch: with one for each row, this thread would queue for the GIL after every row.
    # Only news of a Tool Call is taken after an outcome, as in `TaskState.apply`.
    db.execute(
        """
        INSERT OR IGNORE INTO events (task, cursor, writer_id, received_at, type, data)
        SELECT number, json_extract(value, '$[1]'), iif(json_extract(value, '$[1]') IS NULL, ?, NULL),
            json_extract(value, '$[2]'), json_extract(value, '$[3].type'), json_extract(value, '$[3]')
        FROM json_each(?) CROSS JOIN tasks ON task_id = json_extract(value, '$[0]')
        WHERE coalesce(ending, 'not_sent') = 'not_sent'
            OR json_extract(value, '$[3].type') IN ('trace.tool_call.ended', 'trace.tool_call.raised')
        """,
        (writer_id, encoded),
    )
    _update_entries(db, [envelope for envelope in batch if envelope.event.type.startswith("task.")])
    if to_pack:
        for (number,) in db.execute(_NUMBERS_OF, (json.dumps([*to_pack]),)).fetchall():
            pack(db, number)


def _update_entries(db: sqlite3.Connection, envelopes: Sequence[Envelope]) -> None:
    """Apply events to the little of each Task's state that its row holds."""
    by_task: dict[TaskId, list[Envelope]] = {}
    for envelope in envelopes:
        by_task.setdefault(envelope.task_id, []).append(envelope)
    if not by_task:
        return
    among = json.dumps([*by_task])
    accepted = {number for (number,) in db.execute(f"{_NUMBERS_OF} AND accepted", (among,))}
    for entry in select_entries(db, f"WHERE number IN ({_NUMBERS_OF})", among):
        if not entry.has_outcome:
            _update_entry(db, entry, entry.number in accepted, by_task[entry.task_id])


def _update_entry(db: sqlite3.Connection, entry: Entry, accepted: bool, envelopes: Sequence[Envelope]) -> None:
    before = accepted, entry.ending, entry.unread, entry.origin, entry.owner_id
    submission = Submission.ACCEPTED if accepted else Submission.NOT_SENT if entry.ending else Submission.SENDING
    state, owner_id = TaskState(entry.task_id, entry.origin, entry.submitted_at, submission=submission), entry.owner_id
    for envelope in envelopes:
        state.apply(envelope)
        entry.update_from(state)
        accepted = state.submission is Submission.ACCEPTED or entry.has_outcome
        owner_id = None if isinstance(envelope.event, TaskNotSent) and not accepted else owner_id
    if (accepted, entry.ending, entry.unread, entry.origin, owner_id) != before:
        db.execute(
            "UPDATE tasks SET accepted = ?, ending = ?, unread = ?, origin = ?, owner_id = ? WHERE number = ?",
            (accepted, entry.ending, entry.unread, _stored(entry.origin), owner_id, entry.number),
        )
    if state.answer is not None:
        index_task(db, entry.number, answer=state.answer)
        db.execute("DELETE FROM events WHERE task = ? AND type LIKE 'content.%'", (entry.number,))  # its preview
    elif state.outcome:
        pack(db, entry.number)


def edit(db: sqlite3.Connection, assignment: str, condition: str, *values: object) -> None:
    """Change what the user sets on rows of the list, in a way that other processes notice."""
    db.execute("UPDATE counters SET value = value + 1 WHERE name = 'edits'")
    counter = "SELECT value FROM counters WHERE name = 'edits'"
    db.execute(f"UPDATE tasks SET {assignment}, edit = ({counter}) WHERE {condition}", values)


def rename(db: sqlite3.Connection, task_id: TaskId, name: str | None) -> None:
    edit(db, "name = ?", "task_id = ?", name, task_id)
    for entry in select_entries(db, "WHERE task_id = ?", task_id, whole=True):
        index_task(db, entry.number, asked=f"{name}\n{entry.instruction}" if name else entry.instruction)


def erase_tasks(db: sqlite3.Connection, task_ids: Sequence[TaskId]) -> None:
    for (number,) in db.execute(_NUMBERS_OF, (json.dumps(task_ids),)).fetchall():
        unindex_task(db, number)
        db.execute("DELETE FROM tasks WHERE number = ?", (number,))
    purge_index(db)
    db.execute("UPDATE counters SET value = value + 1 WHERE name = 'erasures'")


def _stored(record: BaseModel) -> str:
    try:
        return record.model_dump_json(context=STORED)
    except ValueError:
        # Half a surrogate pair, as from a file name that is not UTF-8. It must not cost the rest of the batch.
        return (
            json.dumps(record.model_dump(context=STORED), ensure_ascii=False, default=str)
            .encode(errors="replace")
            .decode()
        )
