"""Which Tasks there are, who runs them, and what each has on record."""

import json
from collections.abc import Sequence
from datetime import datetime
from sqlite3 import Connection

from duale_tui.harness.history import HistoryEntry
from duale_tui.harness.store import texts
from duale_tui.sdk.record import Record
from duale_tui.sdk.requests import ResponseFormat, TaskId, TaskRequest
from duale_tui.storage.deltas import stored_json
from duale_tui.text.words import spaced


class InheritedOptions(Record):
    """The parts of a request that a continuation inherits when it leaves them out."""

    response_format: ResponseFormat | None = None
    response_stream: bool | None = None
    attachments_only: bool | None = None
    """A branch cannot turn this off, so False is held as None."""

    @classmethod
    def of(cls, request: TaskRequest) -> "InheritedOptions":
        return cls(
            response_format=request.response_format,
            response_stream=request.response_stream,
            attachments_only=request.attachments_only or None,
        )

    def inheriting(self, parent: "InheritedOptions") -> "InheritedOptions":
        return parent.model_copy(update={name: value for name, value in self if value is not None})


class TaskRow(Record):
    task_id: TaskId
    identity: str
    owner_id: str
    submitted_at: datetime
    answer_due: datetime
    chain_started_at: datetime
    parent_task_id: TaskId | None
    inherited: int | None
    usable: bool
    """Whether a branch has work to build on: see `_is_usable_work`."""
    outcome_position: int | None
    expired: bool

    @property
    def ended(self) -> bool:
        return self.outcome_position is not None or self.expired


def find(db: Connection, task_id: TaskId, identity: str | None = None) -> TaskRow | None:
    """With an identity, a Task of any other is as good as unknown."""
    row = db.execute("SELECT * FROM tasks WHERE task_id = ?", [task_id]).fetchone()
    if row is None or identity not in (None, row["identity"]):
        return None
    return TaskRow.model_validate(dict(row))


def add(db: Connection, request: TaskRequest, identity: str, server: str | None, owner_id: str, now: datetime) -> None:
    times = now.timestamp(), now.timestamp(), request.answer_due.timestamp()
    options = stored_json(InheritedOptions.of(request))
    added = db.execute(
        "INSERT INTO tasks (task_id, identity, server, owner_id, submitted_at, chain_started_at, answer_due,"
        " parent_task_id, answer_style) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (request.task_id, identity, server, owner_id, *times, request.parent_task_id, options),
    )
    db.execute(
        "INSERT INTO recall (rowid, instruction, answer) VALUES (?, ?, '')",
        (added.lastrowid, spaced(request.instruction)),
    )


def options_of(db: Connection, task_id: TaskId) -> InheritedOptions:
    (options,) = db.execute("SELECT answer_style FROM tasks WHERE task_id = ?", [task_id]).fetchone()
    return InheritedOptions.model_validate_json(options)


def is_same_request(db: Connection, task: TaskRow, request: TaskRequest, attachments: tuple[str, ...]) -> bool:
    """A branch that names no format may have inherited any. A file with other bytes was stored under another name."""
    (instruction,) = read_history(db, task.task_id, 1)
    inherits_format = request.parent_task_id is not None and request.response_format is None
    return (
        (instruction.text, instruction.replies_to) == (request.instruction, request.replies_to)
        and instruction.attachments == attachments
        and task.parent_task_id == request.parent_task_id
        and (inherits_format or options_of(db, task.task_id).response_format == request.response_format)
    )


def chains_of(db: Connection, task_ids: Sequence[TaskId], identity: str) -> list[TaskId]:
    """Return those of these Tasks that are known, with their ancestors and every branch of those."""
    rows = db.execute(
        """
        WITH RECURSIVE chain (task_id, parent_task_id, started_at) AS (
            SELECT task_id, parent_task_id, chain_started_at FROM tasks
            WHERE task_id IN (SELECT value FROM json_each(:ids)) AND identity = :identity
            UNION
            SELECT kin.task_id, kin.parent_task_id, kin.chain_started_at FROM chain
            JOIN tasks AS kin ON kin.task_id = chain.parent_task_id OR kin.parent_task_id = chain.task_id
            WHERE kin.identity = :identity AND kin.chain_started_at = started_at
        )
        SELECT task_id FROM chain
        """,
        {"ids": json.dumps([*task_ids]), "identity": identity},
    )
    return [task_id for (task_id,) in rows]


def attach_to_parent(
    db: Connection, task_id: TaskId, parent: TaskRow, inherited: int, options: InheritedOptions
) -> None:
    db.execute(
        "UPDATE tasks SET inherited = ?, chain_started_at = ?, answer_style = ? WHERE task_id = ?",
        (inherited, parent.chain_started_at.timestamp(), stored_json(options), task_id),
    )


def append_history(db: Connection, task_id: TaskId, position: int, entry: HistoryEntry) -> None:
    if entry.role == "material":
        entry = entry.model_copy(update={"text": texts.set_aside(db, task_id, "history", entry.text)})
    row = (task_id, position, entry.call_id, stored_json(entry))
    db.execute("INSERT OR IGNORE INTO history VALUES (?, ?, ?, ?)", row)
    if _is_usable_work(entry):
        db.execute("UPDATE tasks SET usable = 1 WHERE task_id = ?", [task_id])


def _restored(db: Connection, stored: str) -> HistoryEntry:
    entry = HistoryEntry.model_validate_json(stored)
    return entry.model_copy(update={"text": texts.restored(db, entry.text)}) if entry.role == "material" else entry


def _is_usable_work(entry: HistoryEntry) -> bool:
    """A branch may start at the model's first reply, or once the application has fetched something for it."""
    if entry.role == "reply":
        return not any(call.by_application for call in entry.calls)
    return entry.role in ("result", "material")


def read_history(db: Connection, task_id: TaskId, count: int | None = None) -> list[HistoryEntry]:
    rows = db.execute(
        "SELECT entry FROM history WHERE task_id = ? ORDER BY position LIMIT ?",
        (task_id, -1 if count is None else count),
    )
    return [_restored(db, entry) for (entry,) in rows.fetchall()]


def result_of(db: Connection, task_id: TaskId, call_id: str) -> HistoryEntry | None:
    row = db.execute("SELECT entry FROM history WHERE task_id = ? AND call_id = ?", (task_id, call_id)).fetchone()
    return HistoryEntry.model_validate_json(row["entry"]) if row else None
