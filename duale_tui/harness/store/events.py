"""Each Task's events, by position. A position, counted from 1, is the event's cursor."""

from collections.abc import Sequence
from datetime import datetime
from sqlite3 import Connection

from duale_tui.harness import problems
from duale_tui.harness.endings import closing_events
from duale_tui.harness.store import mail, tasks
from duale_tui.sdk.events import Event, Outcome, TaskCompleted, TaskFailed, parse_event
from duale_tui.sdk.requests import TaskId

# An owner's own followers see deltas before the store does. So that no cursor comes to mean two things, what is
# recorded for a dead owner starts past any position that it can have reached.
_FIRST_RECOVERED = 10**12


def append(db: Connection, task_id: TaskId, first: int, events: Sequence[Event]) -> None:
    rows = ((task_id, position, event.model_dump_json()) for position, event in enumerate(events, first))
    db.executemany("INSERT OR IGNORE INTO events VALUES (?, ?, ?)", rows)
    if not events or not isinstance(outcome := events[-1], Outcome):
        return
    db.execute("UPDATE tasks SET outcome_position = ? WHERE task_id = ?", (first + len(events) - 1, task_id))
    mail.discard(db, task_id)
    if isinstance(outcome, TaskCompleted):
        db.execute(
            "UPDATE recall SET answer = ? WHERE rowid = (SELECT number FROM tasks WHERE task_id = ?)",
            (outcome.result.text, task_id),
        )


def read(db: Connection, task_id: TaskId, after: int = 0, limit: int = -1) -> list[tuple[int, Event]]:
    rows = db.execute(
        "SELECT position, event FROM events WHERE task_id = ? AND position > ? ORDER BY position LIMIT ?",
        (task_id, after, limit),
    )
    return [(position, parse_event(event)) for position, event in rows]


def record_process_ended(db: Connection, task_id: TaskId, now: datetime) -> None:
    """Fail a Task whose owner is dead, unless it ended first or someone else has done so."""
    if (task := tasks.find(db, task_id)) and not task.ended:
        outcome = TaskFailed(timestamp=now, data=problems.process_ended())
        append(db, task_id, _FIRST_RECOVERED, closing_events((event for _, event in read(db, task_id)), outcome))
