"""Reading one Task back whole."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from duale_tui.journal.entries import Entry, select_entries
from duale_tui.journal.previews import PACKED, PackedDeltas, preview_of, read_packed
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.events import Delta, Envelope, Notice, ToolCallOutcome, parse_event
from duale_tui.sdk.replies import read_reply
from duale_tui.sdk.requests import TaskId, TaskRequest
from duale_tui.sdk.state import Status, Submission, TaskState
from duale_tui.sdk.tools import ToolOutcomes
from duale_tui.storage.owners import Owner


@dataclass(frozen=True, slots=True)
class SendOptions:
    """What sending a request needs besides the request. It is kept in case the request has to be sent again."""

    files: tuple[Path, ...] = ()
    descriptions: Mapping[Path, str] = field(default_factory=dict)
    deadline_after_queue: bool = False
    """Whether the time that it waits in the queue is added to its deadline."""


class StoredTask(NamedTuple):
    entry: Entry
    request: TaskRequest | None
    options: SendOptions
    rows: list[Envelope | PackedDeltas]
    state: TaskState
    is_in_a_process: bool = False
    """Whether it is queued or running inside a process that is still there."""

    @property
    def status(self) -> Status:
        """Its status for a reader who is not following it, as `list` and an export are not."""
        is_known = self.state.ended or self.is_in_a_process
        return self.state.status(self.state.submitted_at) if is_known else Status.OUTCOME_NOT_SEEN

    @property
    def words(self) -> str | None:
        """The whole instruction as the user gave it, without the answer that a reply carries."""
        if self.request is None:
            return None
        return read_reply(self.request.instruction).words if self.entry.is_reply else self.request.instruction

    @property
    def envelopes(self) -> Iterator[Envelope]:
        """Its events in order. They are unpacked as they are read, since a long preview has very many."""
        seen = TaskState(self.entry.task_id, self.entry.origin, self.entry.submitted_at)
        for row in self.rows:
            for envelope in row.envelopes() if isinstance(row, PackedDeltas) else [row]:
                # A second process can record a delta again after the first has packed it.
                event = envelope.event
                if not isinstance(event, Delta) or preview_of(seen, type(event)).add(
                    event.generation, event.sequence, event.delta
                ):
                    yield envelope


def stored_task(db: sqlite3.Connection, task_id: TaskId, owner: Owner) -> StoredTask | None:
    if not (found := select_entries(db, "WHERE task_id = ?", task_id)):
        return None
    entry, request, options = found[0], None, SendOptions()
    if sent := db.execute("SELECT * FROM requests WHERE task = ?", (entry.number,)).fetchone():
        request = TaskRequest.model_validate_json(sent["request"])
        options = SendOptions(
            tuple(map(Path, json.loads(sent["files"]))),
            {Path(file): text for file, text in json.loads(sent["descriptions"]).items()},
            bool(sent["deadline_after_queue"]),
        )
    stored = db.execute("SELECT cursor, received_at, type, data FROM events WHERE task = ? ORDER BY id", [entry.number])
    rows = [_packed(task_id, row) if row["type"] == PACKED else read_envelope(task_id, row) for row in stored]
    state = TaskState(task_id, entry.origin, entry.submitted_at, request)
    for row in rows:
        if isinstance(row, PackedDeltas):
            row.apply_to(state)
        else:
            state.apply(row)
    return StoredTask(entry, request, options, rows, state, _is_in_a_process(entry, state, owner))


def _is_in_a_process(entry: Entry, state: TaskState, owner: Owner) -> bool:
    # That its sender is alive says nothing of a Task on Duale AI, since the sender may have lost its stream.
    is_remote = capabilities_of(state.origin).runs_remotely and state.submission is not Submission.QUEUED
    return not (state.ended or is_remote) and entry.owner_id is not None and owner.sees_alive(entry.owner_id)


def read_envelope(task_id: TaskId, row: sqlite3.Row) -> Envelope:
    received_at = datetime.fromisoformat(row["received_at"])
    try:
        return Envelope(task_id, row["cursor"], received_at, parse_event(row["data"]))
    except ValueError:
        notice = Notice(message="One of this Task's events in the journal cannot be read, and is left out.")
        return Envelope(task_id, row["cursor"], received_at, notice)


def _packed(task_id: TaskId, row: sqlite3.Row) -> PackedDeltas | Envelope:
    try:
        return read_packed(task_id, row["cursor"], datetime.fromisoformat(row["received_at"]), row["data"])
    except ValueError:
        return read_envelope(task_id, row)  # which reports the damage


def tool_outcomes(db: sqlite3.Connection, backend: str, most_tasks: int) -> ToolOutcomes:
    latest = "SELECT number FROM tasks WHERE json_extract(origin, '$.backend') = ? ORDER BY number DESC LIMIT ?"
    (tasks,) = db.execute(f"SELECT count(*) FROM ({latest})", (backend, most_tasks)).fetchone()
    # A call's name is in one event, and its outcome in another.
    counts = f"""
        SELECT name, outcome, count(*) FROM (
            SELECT max(json_extract(data, '$.name')) AS name, max(json_extract(data, '$.outcome')) AS outcome
            FROM events WHERE task IN ({latest}) AND type IN ('tool.use', 'trace.tool_call.ended')
            GROUP BY task, coalesce(json_extract(data, '$.tool_call_id'), json_extract(data, '$.span_id'))
        ) WHERE name IS NOT NULL GROUP BY name, outcome
        """
    outcomes = ToolOutcomes(tasks, {})
    for name, outcome, count in db.execute(counts, (backend, most_tasks)):
        outcomes.by_tool.setdefault(name, {})[outcome and ToolCallOutcome(outcome)] = count
    return outcomes
