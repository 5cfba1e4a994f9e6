"""What earlier Tasks were asked and finally answered, for Recall.

Recalled text is sent to a model. So it reaches only the Tasks of the same Agent Identity that ran on the same server,
and never a table's cells or their branches, whose answers would crowd out the rest.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from sqlite3 import Connection, Row
from typing import NamedTuple

from duale_tui.sdk.origin import Origin
from duale_tui.sdk.requests import TaskId
from duale_tui.text.words import phrase, unspaced

_IN_REACH = (
    "SELECT task_id, submitted_at, instruction, answer FROM recall JOIN tasks ON number = recall.rowid"
    " WHERE identity = ? AND server IS ? AND submitted_at >= ? AND NOT expired"
    " AND json_extract(answer_style, '$.attachments_only') IS NOT 1"
)


def server_of(origin: Origin) -> str | None:
    """Return who is sent the origin's Tasks. Ollama passes those of its cloud models on to a service."""
    is_passed_on = (origin.model or "").endswith((":cloud", "-cloud"))
    return f"{origin.endpoint} to the cloud" if is_passed_on else origin.endpoint


class Reach(NamedTuple):
    identity: str
    server: str | None
    since: float


class EarlierTask(NamedTuple):
    task_id: TaskId
    submitted_at: datetime
    instruction: str
    answer: str
    """Empty unless it completed."""


def search(db: Connection, reach: Reach, words: Sequence[str], *, besides: TaskId, limit: int) -> list[EarlierTask]:
    """Return the Tasks that best match any of the words; with no words, the latest."""
    if words:
        query = " OR ".join(map(phrase, words))
        rows = db.execute(
            f"{_IN_REACH} AND task_id != ? AND recall MATCH ? ORDER BY rank, number DESC LIMIT ?",
            (*reach, besides, query, limit),
        )
    else:
        rows = db.execute(f"{_IN_REACH} AND task_id != ? ORDER BY number DESC LIMIT ?", (*reach, besides, limit))
    return [_earlier_task(row) for row in rows]


def read(db: Connection, reach: Reach, task_id: TaskId) -> EarlierTask | None:
    row = db.execute(f"{_IN_REACH} AND task_id = ?", (*reach, task_id)).fetchone()
    return _earlier_task(row) if row else None


def _earlier_task(row: Row) -> EarlierTask:
    submitted_at = datetime.fromtimestamp(row["submitted_at"], UTC)
    return EarlierTask(row["task_id"], submitted_at, unspaced(row["instruction"]), unspaced(row["answer"]))
