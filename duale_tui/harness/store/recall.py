"""What an Agent Identity's Tasks were asked and finally answered, for Recall."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from sqlite3 import Connection, Row

from duale_tui.harness.limits import RETENTION
from duale_tui.sdk.requests import TaskId

_IN_REACH = (
    "SELECT task_id, submitted_at, instruction, answer FROM recall JOIN tasks ON number = recall.rowid"
    " WHERE identity = ? AND submitted_at >= ? AND NOT expired"
)


@dataclass(frozen=True, slots=True)
class EarlierTask:
    task_id: TaskId
    submitted_at: datetime
    instruction: str
    answer: str
    """Empty unless it completed."""


def search(
    db: Connection, identity: str, now: datetime, words: Sequence[str], *, besides: TaskId, limit: int
) -> list[EarlierTask]:
    """Return the Tasks that best match any of the words; with no words, the latest."""
    reach = (identity, (now - RETENTION).timestamp(), besides)
    if words:
        query = " OR ".join('"{}"'.format(word.replace('"', '""')) for word in words)
        rows = db.execute(
            f"{_IN_REACH} AND task_id != ? AND recall MATCH ? ORDER BY rank, number DESC LIMIT ?",
            (*reach, query, limit),
        )
    else:
        rows = db.execute(f"{_IN_REACH} AND task_id != ? ORDER BY number DESC LIMIT ?", (*reach, limit))
    return [_earlier_task(row) for row in rows]


def read(db: Connection, identity: str, now: datetime, task_id: TaskId) -> EarlierTask | None:
    row = db.execute(f"{_IN_REACH} AND task_id = ?", (identity, (now - RETENTION).timestamp(), task_id)).fetchone()
    return _earlier_task(row) if row else None


def _earlier_task(row: Row) -> EarlierTask:
    return EarlierTask(
        row["task_id"], datetime.fromtimestamp(row["submitted_at"], UTC), row["instruction"], row["answer"]
    )
