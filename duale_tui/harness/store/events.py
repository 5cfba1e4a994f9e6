"""Each Task's events, by position. A position, counted from 1, is the event's cursor.

Deltas that follow one another share a row. It holds the first as an event, the text of the others in `more`, and the
position of the last.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from sqlite3 import Connection

from duale_tui.harness import problems
from duale_tui.harness.store import inbox, tasks
from duale_tui.sdk.events import (
    Delta,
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
    parse_event,
)
from duale_tui.sdk.requests import TaskId
from duale_tui.storage.database import insert_rows

LONG_PREVIEW = 1_000
"""Once its Task has ended, a preview of more deltas than this is replayed as one."""

# Followers in a Task's own process see deltas before they are stored. So the events that close the Task of a dead
# process start past any position that it can have reached, and no cursor comes to mean two things.
_FIRST_RECOVERED = 10**12


@dataclass(slots=True)
class _Run:
    """An event, with the text of any deltas that continue it."""

    first: int
    event: Event
    more: list[str]

    @property
    def last(self) -> int:
        return self.first + len(self.more)

    def absorb(self, following: "_Run") -> bool:
        """Take in the deltas that come next in the same preview, and return whether these are they."""
        ours, theirs = self.event, following.event
        if not (isinstance(ours, Delta) and isinstance(theirs, Delta)):
            return False
        if (theirs.type, theirs.generation, following.first) != (ours.type, ours.generation, self.last + 1):
            return False
        self.more += (theirs.delta, *following.more)
        return True

    def events(self, after: int, *, as_one: bool) -> Iterator[tuple[int, Event]]:
        if not isinstance(event := self.event, Delta):
            yield self.first, event
            return
        seen = max(after + 1 - self.first, 0)
        texts = [event.delta, *self.more][seen:]
        for count, text in enumerate(["".join(texts)] if as_one else texts, seen):
            delta = type(event)(delta=text, generation=event.generation, sequence=event.sequence + count)
            yield self.last if as_one else self.first + count, delta


def append(db: Connection, task_id: TaskId, first: int, events: Sequence[Event]) -> None:
    runs = _joined(_Run(position, event, []) for position, event in enumerate(events, first))
    rows = [(task_id, run.last, run.event.model_dump_json(), _packed(run.more)) for run in runs]
    insert_rows(db, "INSERT OR IGNORE INTO events VALUES", rows)
    if not events or not isinstance(outcome := events[-1], Outcome):
        return
    db.execute("UPDATE tasks SET outcome_position = ? WHERE task_id = ?", (first + len(events) - 1, task_id))
    inbox.discard(db, task_id)
    if isinstance(outcome, TaskCompleted):
        db.execute(
            "UPDATE recall SET answer = ? WHERE rowid = (SELECT number FROM tasks WHERE task_id = ?)",
            (outcome.result.text, task_id),
        )


def read(db: Connection, task_id: TaskId, after: int, enough: int, *, ended: bool) -> list[tuple[int, Event]]:
    """Return the events that follow `after`, with their positions. There are fewer than `enough` only at the end."""
    page: list[tuple[int, Event]] = []
    runs = _stored(db, task_id, after)
    for run in _joined(runs) if ended else runs:
        # Joining deltas changes the sequence numbers of any that follow in their generation, so none may follow.
        as_one = ended and len(run.more) >= LONG_PREVIEW and not _is_continued(db, task_id, run)
        page += run.events(after, as_one=as_one)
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
    if (task := tasks.find(db, task_id)) and not task.ended:
        outcome = TaskFailed(timestamp=now, data=problems.process_ended())
        append(db, task_id, _FIRST_RECOVERED, closing_events((run.event for run in _stored(db, task_id, 0)), outcome))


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


def _packed(texts: list[str]) -> str | None:
    return json.dumps(texts, ensure_ascii=False, separators=(",", ":")) if texts else None


def _stored(db: Connection, task_id: TaskId, after: int) -> Iterator[_Run]:
    rows = db.execute(
        "SELECT position, event, more FROM events WHERE task_id = ? AND position > ? ORDER BY position",
        (task_id, after),
    )
    for last, event, packed in rows:
        more = json.loads(packed) if packed else []
        yield _Run(last - len(more), parse_event(event), more)


def _joined(runs: Iterable[_Run]) -> Iterator[_Run]:
    current = None
    for run in runs:
        if current and not current.absorb(run):
            yield current
            current = None
        current = current or run
    if current:
        yield current


def _is_continued(db: Connection, task_id: TaskId, run: _Run) -> bool:
    assert isinstance(run.event, Delta)
    later = db.execute(
        "SELECT 1 FROM events WHERE task_id = ? AND position > ?"
        " AND json_extract(event, '$.type') = ? AND json_extract(event, '$.generation') = ?",
        (task_id, run.last, run.event.type, run.event.generation),
    )
    return later.fetchone() is not None
