"""Each Task's events, by position. A position, counted from 1, is the event's cursor.

Deltas that follow one another share a row, which has the position of the last.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from sqlite3 import Connection

from duale_tui.harness import problems
from duale_tui.harness.store import inbox, tasks
from duale_tui.sdk.events import (
    Event,
    ExecutorEnded,
    ExecutorEnding,
    ExecutorStarted,
    Outcome,
    TaskCompleted,
    TaskFailed,
    TaskStopped,
    ToolCallEnded,
    ToolCallOutcome,
    ToolCallStarted,
)
from duale_tui.sdk.requests import TaskId
from duale_tui.storage.deltas import pack, parse_stored, stored_json, unpack
from duale_tui.text.words import spaced

# Followers in a Task's own process see deltas before they are stored. So the events that close the Task of a dead
# process start past any position that it can have reached, and no cursor comes to mean two things.
_FIRST_RECOVERED = 10**12


def append(db: Connection, task_id: TaskId, placed: Sequence[tuple[int, Event]]) -> None:
    """Store events that follow one another, each with its position."""
    rows = [(task_id, position, stored_json(event)) for position, event in pack(placed)]
    db.executemany("INSERT OR IGNORE INTO events VALUES (?, ?, ?)", rows)
    position, outcome = placed[-1]
    if not isinstance(outcome, Outcome):
        return
    db.execute("UPDATE tasks SET outcome_position = ? WHERE task_id = ?", (position, task_id))
    inbox.discard(db, task_id)
    if isinstance(outcome, TaskCompleted):
        db.execute(
            "UPDATE recall SET answer = ? WHERE rowid = (SELECT number FROM tasks WHERE task_id = ?)",
            (spaced(outcome.result.text), task_id),
        )


def read(db: Connection, task_id: TaskId, after: int, enough: int) -> list[tuple[int, Event]]:
    """Return the events that follow `after`, with their positions. There are fewer than `enough` only at the end."""
    page: list[tuple[int, Event]] = []
    for row in _rows_after(db, task_id, after):
        page += [(position, event) for position, event in row if position > after]
        if len(page) >= enough:
            break
    return page


def closing_events(so_far: Iterable[Event], outcome: Outcome) -> list[Event]:
    """Return an end for each open span, innermost first, followed by `outcome`."""
    unfinished: dict[str, ExecutorStarted | ToolCallStarted] = {}
    for event in so_far:
        if type(event) is ExecutorStarted or type(event) is ToolCallStarted:
            unfinished[event.span_id] = event
        elif type(event) is ExecutorEnded or type(event) is ToolCallEnded:
            del unfinished[event.span_id]
    return [*(_end_of(span, outcome) for span in reversed(unfinished.values())), outcome]


def record_process_ended(db: Connection, task_id: TaskId, now: datetime) -> None:
    """Fail a Task whose process is dead, unless it ended first or another process has done so."""
    task = tasks.find(db, task_id)
    if task and not task.ended:
        so_far = (event for row in _rows_after(db, task_id, 0) for _, event in row)
        closing = closing_events(so_far, TaskFailed(timestamp=now, data=problems.process_ended()))
        append(db, task_id, list(enumerate(closing, _FIRST_RECOVERED)))


def _end_of(span: ExecutorStarted | ToolCallStarted, outcome: Outcome) -> Event:
    stopped = isinstance(outcome, TaskStopped)
    if isinstance(span, ExecutorStarted):
        ending = ExecutorEnding.STOPPED if stopped else ExecutorEnding.FAILED
        return ExecutorEnded(timestamp=outcome.timestamp, span_id=span.span_id, ending=ending)
    cause = (
        "The Task was stopped before this reported" if stopped else "The Task ended with no report of this on record"
    )
    doubt = "" if span.read_only else " It may have taken effect."
    return ToolCallEnded(
        timestamp=outcome.timestamp,
        span_id=span.span_id,
        outcome=ToolCallOutcome.UNKNOWN,
        result=f"{cause}.{doubt}",
    )


def _rows_after(db: Connection, task_id: TaskId, after: int) -> Iterator[list[tuple[int, Event]]]:
    """Yield the events of each row that ends past `after`, with their positions."""
    rows = db.execute(
        "SELECT position, event FROM events WHERE task_id = ? AND position > ? ORDER BY position", (task_id, after)
    )
    for last, data in rows:
        events = list(unpack(parse_stored(data)))
        yield list(enumerate(events, last + 1 - len(events)))
