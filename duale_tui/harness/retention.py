"""Erasing Tasks from this machine, when they expire or when the user asks."""

import logging
from collections.abc import Callable, Collection, Sequence, Sized
from datetime import datetime
from sqlite3 import Connection

import anyio

from duale_tui.harness.resources import HarnessResources
from duale_tui.harness.store import exchanges, inbox, tasks, texts
from duale_tui.sdk.errors import StorageError, UsageError
from duale_tui.sdk.requests import TaskId
from duale_tui.storage.folder import REMOVAL_DELAY, RETENTION, SWEEP_SECONDS
from duale_tui.storage.recalled import CALLS_RECALL, without_recalled

logger = logging.getLogger(__name__)


async def remove_expired_when_idle(resources: HarnessResources, running: Sized) -> None:
    while True:
        await anyio.sleep(SWEEP_SECONDS)
        if not running:
            await remove_expired(resources)


async def remove_expired(resources: HarnessResources) -> None:
    """Remove the content of every identity's expired Tasks. One that is still running keeps its own.

    Erasing rewrites the whole store, so it is done at most once a day: when anything has been expired for a day, all
    that has expired is erased. Branches and Recall check a Task's age themselves, and do not depend on this.
    """

    def expired(db: Connection, now: datetime) -> list[TaskId]:
        due = {task_id: tasks.find(db, task_id) for task_id in _due_to_expire(db, now)}
        return [task_id for task_id, task in due.items() if task is None or not resources.is_running(task)]

    now = resources.clock.now()
    try:
        task_ids = await resources.database.read(
            lambda db: expired(db, now) if expired(db, now - REMOVAL_DELAY) else []
        )
        await _erase(resources, task_ids, _expire)
    except StorageError as error:
        logger.warning("Expired Tasks could not be erased. %s", error)


async def forget(resources: HarnessResources, task_ids: Sequence[TaskId]) -> None:
    """Erase all of these Tasks, or none if one of them is running. Those of another identity are out of reach."""
    found = await resources.database.read(lambda db: {task_id: tasks.find(db, task_id) for task_id in task_ids})
    ours = {task_id: task for task_id, task in found.items() if task is None or task.identity == resources.identity}
    for task in ours.values():
        if task and resources.is_running(task):
            raise UsageError(f"Task {task.task_id} is still running. Stop it, then forget it.")
    await _erase(resources, list(ours), _delete)


async def _erase(
    resources: HarnessResources, task_ids: list[TaskId], remove: Callable[[Connection, Sequence[TaskId]], None]
) -> None:
    if task_ids:
        # Files go first: if this is cut short, the rows that are left say what remains to be erased.
        await resources.attachments.erase(task_ids)
        await resources.database.erase(lambda db: remove(db, task_ids))


def note_upload(db: Connection, task_id: TaskId, now: datetime) -> None:
    """Files are uploaded ahead of their Task, so they have to expire even if it is never submitted."""
    db.execute("INSERT OR REPLACE INTO uploads VALUES (?, ?)", (task_id, now.timestamp()))


def _due_to_expire(db: Connection, now: datetime) -> list[TaskId]:
    """Return the Tasks and unused uploads that are past retention. Some of the Tasks may still be running."""
    rows = db.execute(
        "SELECT task_id FROM tasks WHERE NOT expired AND submitted_at < :limit UNION ALL SELECT task_id FROM uploads"
        " WHERE uploaded_at < :limit AND NOT EXISTS (SELECT 1 FROM tasks WHERE tasks.task_id = uploads.task_id)",
        {"limit": (now - RETENTION).timestamp()},
    )
    return [task_id for (task_id,) in rows]


def _expire(db: Connection, task_ids: Sequence[TaskId]) -> None:
    _remove_content(db, task_ids)
    db.executemany("UPDATE tasks SET expired = 1, answer_style = NULL WHERE task_id = ?", zip(task_ids))


def _delete(db: Connection, task_ids: Sequence[TaskId]) -> None:
    _remove_content(db, task_ids)
    db.executemany("DELETE FROM tasks WHERE task_id = ?", zip(task_ids))
    _remove_recalled(db, set(task_ids))


def _remove_recalled(db: Connection, forgotten: Collection[TaskId]) -> None:
    for (task_id,) in db.execute(f"SELECT DISTINCT task_id FROM events WHERE event LIKE {CALLS_RECALL}").fetchall():
        rows = db.execute("SELECT position, event FROM events WHERE task_id = ? ORDER BY position", [task_id])
        for position, ended in without_recalled(rows.fetchall(), forgotten):
            db.execute(
                "UPDATE events SET event = ? WHERE task_id = ? AND position = ?",
                (ended.model_dump_json(), task_id, position),
            )
            db.execute(
                "UPDATE history SET entry = json_set(entry, '$.text', ?) WHERE task_id = ? AND call_id = ?",
                (ended.result, task_id, ended.span_id),
            )
            exchanges.erase(db, task_id)  # its later requests repeat the result
    texts.erase_unused(db)


def _remove_content(db: Connection, task_ids: Sequence[TaskId]) -> None:
    for task_id in task_ids:
        db.execute("DELETE FROM recall WHERE rowid = (SELECT number FROM tasks WHERE task_id = ?)", [task_id])
        for table in ("events", "history", "text_uses", "uploads"):
            db.execute(f"DELETE FROM {table} WHERE task_id = ?", [task_id])
        inbox.discard(db, task_id)
        exchanges.erase(db, task_id)
    texts.erase_unused(db)
    # The words of a deleted row stay in the full-text index until its segments are merged.
    db.execute("INSERT INTO recall (recall) VALUES ('optimize')")
