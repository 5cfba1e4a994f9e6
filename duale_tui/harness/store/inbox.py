"""Stops and Tool Results that wait for whichever process runs their Task."""

from dataclasses import dataclass
from datetime import datetime
from sqlite3 import Connection

from duale_tui.harness.store import tasks
from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.tools import STOP_HELD_FOR, ToolResult


@dataclass(frozen=True, slots=True)
class Received:
    stops: list[tuple[TaskId, str]]
    results: list[tuple[TaskId, str, ToolResult]]


def post_stop(db: Connection, task_id: TaskId, identity: str, reason: str, now: datetime) -> None:
    drop_lapsed_stops(db, now)
    task = tasks.find(db, task_id, identity)
    if task is None or not task.ended:
        db.execute(
            "INSERT INTO stops VALUES (?, ?, ?, ?)"
            " ON CONFLICT (task_id, identity) DO UPDATE SET received_at = excluded.received_at",
            (task_id, identity, reason, now.timestamp()),
        )


def held_stop(db: Connection, task_id: TaskId, identity: str) -> str | None:
    row = db.execute("SELECT reason FROM stops WHERE task_id = ? AND identity = ?", (task_id, identity)).fetchone()
    return row["reason"] if row else None


def drop_lapsed_stops(db: Connection, now: datetime) -> None:
    """A Stop lapses only while its Task has not been submitted."""
    db.execute(
        "DELETE FROM stops WHERE received_at < ? AND NOT EXISTS"
        " (SELECT 1 FROM tasks WHERE tasks.task_id = stops.task_id AND tasks.identity = stops.identity)",
        [(now - STOP_HELD_FOR).timestamp()],
    )


def post_result(db: Connection, task_id: TaskId, identity: str, call_id: str, result: ToolResult) -> None:
    task = tasks.find(db, task_id, identity)
    if task and not task.ended:
        db.execute("INSERT OR IGNORE INTO tool_results VALUES (?, ?, ?)", (task_id, call_id, result.model_dump_json()))


def addressed_to(db: Connection, owner_id: str) -> Received:
    # CROSS JOIN makes SQLite start from these tables, which are nearly always empty, and not from every Task.
    stops = db.execute(
        "SELECT task_id, reason FROM stops CROSS JOIN tasks USING (task_id, identity) WHERE owner_id = ?", [owner_id]
    )
    results = db.execute(
        "SELECT task_id, call_id, result FROM tool_results CROSS JOIN tasks USING (task_id) WHERE owner_id = ?",
        [owner_id],
    )
    return Received(
        [(task_id, reason) for task_id, reason in stops],
        [(task_id, call_id, ToolResult.model_validate_json(result)) for task_id, call_id, result in results],
    )


def discard(db: Connection, task_id: TaskId) -> None:
    db.execute("DELETE FROM stops WHERE task_id = ?", [task_id])
    db.execute("DELETE FROM tool_results WHERE task_id = ?", [task_id])
