"""Tasks and events to put in a journal, and a look at what is on the disk."""

import sqlite3
from contextlib import closing
from datetime import timedelta

from duale_tui.sdk.events import Answer, Envelope, TaskCompleted
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.requests import TaskRequest
from duale_tui.sdk.state import TaskState
from tests.clocks import START

MOCK = Origin(backend="mock", identity="default")
LIVE = Origin(backend="live", identity="buyer", endpoint="https://duale.invalid")


def task(instruction="Summarize it", origin=MOCK, **fields):
    request = TaskRequest(instruction=instruction, deadline=START + timedelta(minutes=30), **fields)
    return TaskState(request.task_id, origin, START, request)


def completed(text="Done."):
    return TaskCompleted(timestamp=START, result=Answer(completion=text))


def note(journal, state, *events, first=1):
    """Note events under the cursors that start at `first`; under none if that is None."""
    for number, event in enumerate(events):
        journal.events.note(Envelope(state.task_id, first and str(first + number), START, event))


async def record(journal, instruction, *events, **fields):
    state = task(instruction, **fields)
    await journal.tasks.add(state)
    note(journal, state, *events)
    await journal.events.flush()
    return state


def query(data_dir, statement, *values):
    with closing(sqlite3.connect(data_dir / "journal.db")) as db, db:
        return db.execute(statement, values).fetchall()


def stored_types(data_dir, task_id):
    statement = "SELECT type FROM events JOIN tasks ON task = number WHERE task_id = ? ORDER BY id"
    return [kind for (kind,) in query(data_dir, statement, task_id)]


def files_holding(data_dir, text):
    # The shared-memory files hold no text, and closing one would release this process's locks on it.
    files = [file for file in data_dir.rglob("*") if file.is_file() and not file.name.endswith("-shm")]
    return [file.name for file in files if text.lower().encode() in file.read_bytes().lower()]
