"""Removing what has expired, and what a user asks to have forgotten."""

from collections.abc import Sequence
from datetime import datetime
from sqlite3 import Connection

from duale_tui.harness.limits import RETENTION
from duale_tui.harness.store import mail
from duale_tui.sdk.requests import TaskId


def note_upload(db: Connection, task_id: TaskId, now: datetime) -> None:
    """Files are uploaded ahead of their Task, so they have to expire even if it is never submitted."""
    db.execute("INSERT OR REPLACE INTO uploads VALUES (?, ?)", (task_id, now.timestamp()))


def due_to_expire(db: Connection, now: datetime) -> list[TaskId]:
    """Return the Tasks and unused uploads that are past retention. Some of the Tasks may still be running."""
    rows = db.execute(
        "SELECT task_id FROM tasks WHERE NOT expired AND submitted_at < ?1 UNION ALL SELECT task_id FROM uploads"
        " WHERE uploaded_at < ?1 AND NOT EXISTS (SELECT 1 FROM tasks WHERE tasks.task_id = uploads.task_id)",
        [(now - RETENTION).timestamp()],
    )
    return [task_id for (task_id,) in rows]


def expire(db: Connection, task_ids: Sequence[TaskId]) -> None:
    _remove_content(db, task_ids)
    db.executemany("UPDATE tasks SET expired = 1, answer_style = NULL WHERE task_id = ?", zip(task_ids))


def forget(db: Connection, task_ids: Sequence[TaskId]) -> None:
    _remove_content(db, task_ids)
    db.executemany("DELETE FROM tasks WHERE task_id = ?", zip(task_ids))


def _remove_content(db: Connection, task_ids: Sequence[TaskId]) -> None:
    for task_id in task_ids:
        db.execute("DELETE FROM recall WHERE rowid = (SELECT number FROM tasks WHERE task_id = ?)", [task_id])
        for table in ("events", "history", "uploads"):
            db.execute(f"DELETE FROM {table} WHERE task_id = ?", [task_id])
        mail.discard(db, task_id)
    # The words of a deleted row stay in the full-text index until its segments are merged.
    db.execute("INSERT INTO recall (recall) VALUES ('optimize')")
