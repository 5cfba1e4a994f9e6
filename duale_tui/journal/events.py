"""Each Task's events, in the order in which they were recorded.

Any number of processes may follow one Task and record what they see. An event with a cursor is stored once, as the
cursor is unique. Packs of deltas from two processes can overlap, which is harmless, since a repeat changes no state.

Writing an event also brings the Task's row up to date. Its answer replaces its preview, and any other outcome packs it.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from duale_tui.journal.entries import ENDINGS, Entry, read_checked, select_entries
from duale_tui.journal.search import index_task
from duale_tui.sdk.errors import StorageError
from duale_tui.sdk.events import Delta, Envelope, Notice, TaskNotSent, ToolCallEnded, ToolCallOutcome, ToolCallRaised
from duale_tui.sdk.preview import Preview
from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.state import Submission, TaskState
from duale_tui.sdk.tools import ToolOutcomes
from duale_tui.storage.database import Database
from duale_tui.storage.deltas import PackedDeltas, StoredEvent, pack, parse_stored, stored_json, unpack
from duale_tui.storage.owners import Owner
from duale_tui.storage.recalled import CALLS_RECALL, without_recalled

MAX_UNWRITTEN = 200_000
"""While writes fail, deltas are dropped past this many waiting events. Outcomes and traces are kept."""

_PACKED = "content.packed"
_IS_PREVIEW = f"type IN ('content.delta', 'content.reasoning', '{_PACKED}')"


class EventRow(NamedTuple):
    cursor: str | None
    received_at: datetime
    event: StoredEvent
    """A pack has the cursor and the time of its last delta."""


class EventRecords:
    def __init__(self, database: Database, owner: Owner) -> None:
        self._database, self._owner = database, owner
        self._backlog = database.backlog(self._write)

    @property
    def fault(self) -> StorageError | None:
        """Why the latest events are not in the journal. They are written as soon as it clears."""
        return self._backlog.fault

    def note(self, envelope: Envelope) -> None:
        """Record an event with the next batch."""
        if self.fault and self._backlog.size > MAX_UNWRITTEN and isinstance(envelope.event, Delta):
            return
        # A backend can repeat its deltas and trace events after a power cut. The rest has to be on the disk.
        self._backlog.add(envelope, durable=envelope.cursor is None or envelope.event.type in ENDINGS)

    async def flush(self) -> None:
        """Write everything noted so far, or raise `StorageError` and keep it for the next try."""
        await self._backlog.flush()

    async def tool_outcomes(self, backend: str, task_count: int) -> ToolOutcomes:
        """Count how each Tool's calls ended, in the latest Tasks of one backend."""
        return await read_checked(self._database, lambda db: _tool_outcomes(db, backend, task_count))

    def _write(self, db: sqlite3.Connection, batch: Sequence[Envelope]) -> None:
        by_task: dict[TaskId, list[Envelope]] = defaultdict(list)
        for envelope in batch:
            by_task[envelope.task_id].append(envelope)
        for task_id, envelopes in by_task.items():
            # A Task that is not there was forgotten, or is another program's and has not yet been heard of.
            for entry in select_entries(db, "WHERE task_id = ?", task_id):
                _add_events(db, entry, envelopes, self._owner.name)


def _add_events(db: sqlite3.Connection, entry: Entry, envelopes: Sequence[Envelope], writer_id: str) -> None:
    if entry.has_outcome:  # only news of a Tool Call is taken after that, as in `TaskState.apply`
        envelopes = [each for each in envelopes if isinstance(each.event, ToolCallEnded | ToolCallRaised)]
    rows = [
        (entry.number, last.cursor, None if last.cursor else writer_id, last.received_at.isoformat(), *_columns(event))
        for last, event in pack((envelope, envelope.event) for envelope in envelopes)
    ]
    db.executemany(
        "INSERT OR IGNORE INTO events (task, cursor, writer_id, received_at, type, data) VALUES (?, ?, ?, ?, ?, ?)",
        rows,
    )
    milestones = [envelope for envelope in envelopes if envelope.event.type.startswith("task.")]
    if milestones:
        _update_entry(db, entry, milestones)


def _columns(event: StoredEvent) -> tuple[str, str]:
    """Return an event's `type` and `data`."""
    return _PACKED if isinstance(event, PackedDeltas) else event.type, stored_json(event)


def _update_entry(db: sqlite3.Connection, entry: Entry, envelopes: Sequence[Envelope]) -> None:
    """Apply events to the little of a Task's state that its row holds."""
    (accepted,) = db.execute("SELECT accepted FROM tasks WHERE number = ?", [entry.number]).fetchone()
    state = TaskState(entry.task_id, entry.origin, entry.submitted_at)
    if accepted:
        state.submission = Submission.ACCEPTED
    elif entry.ending:
        state.submission = Submission.NOT_SENT
    for envelope in envelopes:
        state.apply(envelope)
        entry.update_from(state)
        accepted = state.submission is Submission.ACCEPTED or entry.has_outcome
        if isinstance(envelope.event, TaskNotSent) and not accepted:
            entry.owner_id = None  # so that any process may send it again
    db.execute(
        "UPDATE tasks SET accepted = ?, ending = ?, unread = ?, origin = ?, owner_id = ? WHERE number = ?",
        (accepted, entry.ending, entry.unread, stored_json(entry.origin), entry.owner_id, entry.number),
    )
    if state.answer is not None:
        index_task(db, entry.number, answer=state.answer)
        db.execute("DELETE FROM events WHERE task = ? AND type LIKE 'content.%'", [entry.number])
    elif state.outcome:
        _pack_preview(db, entry.number)


def _pack_preview(db: sqlite3.Connection, task_number: int) -> None:
    """Join the rows that each batch left. A damaged row stays as it is."""
    parts: list[tuple[int, StoredEvent]] = []
    rows = db.execute(f"SELECT id, data FROM events WHERE task = ? AND {_IS_PREVIEW} ORDER BY id", [task_number])
    for row_id, data in rows:
        with suppress(ValueError):
            parts.append((row_id, parse_stored(data)))
    packed = dict(pack(parts))
    for row_id, _ in parts:
        if row_id in packed:
            db.execute("UPDATE events SET type = ?, data = ? WHERE id = ?", (*_columns(packed[row_id]), row_id))
        else:
            db.execute("DELETE FROM events WHERE id = ?", [row_id])


def pack_all(db: sqlite3.Connection) -> None:
    for (task_number,) in db.execute(f"SELECT DISTINCT task FROM events WHERE {_IS_PREVIEW}").fetchall():
        _pack_preview(db, task_number)


def erase_recalled(db: sqlite3.Connection, forgotten: Collection[TaskId]) -> None:
    recalling = f"SELECT DISTINCT task FROM events WHERE type = 'trace.tool_call.started' AND data LIKE {CALLS_RECALL}"
    for (task_number,) in db.execute(recalling).fetchall():
        rows = db.execute("SELECT id, data FROM events WHERE task = ? ORDER BY id", [task_number]).fetchall()
        for row_id, ended in without_recalled(rows, forgotten):
            db.execute("UPDATE events SET data = ? WHERE id = ?", (stored_json(ended), row_id))


def events_of(db: sqlite3.Connection, task_number: int) -> list[EventRow]:
    rows = db.execute("SELECT cursor, received_at, data FROM events WHERE task = ? ORDER BY id", [task_number])
    return [event_row(*row) for row in rows]


def event_row(cursor: str | None, received_at: str, data: str) -> EventRow:
    event: StoredEvent
    try:
        event = parse_stored(data)
    except ValueError:
        event = Notice(message="One of this Task's events in the journal cannot be read, and is left out.")
    return EventRow(cursor, datetime.fromisoformat(received_at), event)


def replay(rows: Sequence[EventRow], state: TaskState) -> None:
    for cursor, received_at, event in rows:
        if isinstance(event, PackedDeltas):
            # Making an event of each delta would take far too long. One repeat adds no text, and moves the cursor.
            for first, texts in event.runs:
                _preview_of(state, event).add_run(event.generation, first, texts)
            state.apply(Envelope(state.task_id, cursor, received_at, next(unpack(event))))
        else:
            state.apply(Envelope(state.task_id, cursor, received_at, event))


def envelopes_in(rows: Sequence[EventRow], entry: Entry) -> Iterator[Envelope]:
    """Yield the events as they came, less the deltas that two processes both recorded."""
    seen = TaskState(entry.task_id, entry.origin, entry.submitted_at)
    for cursor, received_at, stored in rows:
        for event in unpack(stored):
            envelope = Envelope(entry.task_id, cursor, received_at, event)
            if not isinstance(event, Delta) or seen.apply(envelope):
                yield envelope


def _preview_of(state: TaskState, deltas: PackedDeltas) -> Preview:
    return state.preview if deltas.type == "content.delta" else state.reasoning


def _tool_outcomes(db: sqlite3.Connection, backend: str, task_count: int) -> ToolOutcomes:
    latest = "SELECT number FROM tasks WHERE json_extract(origin, '$.backend') = ? ORDER BY number DESC LIMIT ?"
    (tasks,) = db.execute(f"SELECT count(*) FROM ({latest})", (backend, task_count)).fetchone()
    # A call's name is in one event, and its outcome in another.
    counts = f"""
        SELECT name, outcome, count(*) FROM (
            SELECT max(json_extract(data, '$.name')) AS name, max(json_extract(data, '$.outcome')) AS outcome
            FROM events WHERE task IN ({latest}) AND type IN ('tool.use', 'trace.tool_call.ended')
            GROUP BY task, coalesce(json_extract(data, '$.tool_call_id'), json_extract(data, '$.span_id'))
        ) WHERE name IS NOT NULL GROUP BY name, outcome
        """
    outcomes = ToolOutcomes(tasks, {})
    for name, outcome, count in db.execute(counts, (backend, task_count)):
        outcomes.by_tool.setdefault(name, {})[outcome and ToolCallOutcome(outcome)] = count
    return outcomes
