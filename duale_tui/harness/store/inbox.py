"""Stops and Tool Results that wait for whichever process runs their Task."""

from datetime import datetime
from sqlite3 import Connection, Row

from duale_tui.harness.store import tasks
from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.tools import STOP_HELD_FOR, ToolResult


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


def addressed_to(db: Connection, owner_id: str) -> tuple[list[Row], list[Row]]:
    """Return the Stops, and the Tool Results, for the Tasks that this process runs."""
    # CROSS JOIN makes SQLite start from these tables, which are nearly always empty, and not from every Task.
    stops = "SELECT task_id, reason FROM stops CROSS JOIN tasks USING (task_id, identity) WHERE owner_id = ?"
    results = "SELECT task_id, call_id, result FROM tool_results CROSS JOIN tasks USING (task_id) WHERE owner_id = ?"
    return db.execute(stops, [owner_id]).fetchall(), db.execute(results, [owner_id]).fetchall()


def discard(db: Connection, task_id: TaskId) -> None:
    db.execute("DELETE FROM stops WHERE task_id = ?", [task_id])
    db.execute("DELETE FROM tool_results WHERE task_id = ?", [task_id])
