"""A Task as a list shows it: small enough to hold thousands."""

import sqlite3
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

from duale_tui.sdk.errors import StorageError
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.state import Status, TaskState
from duale_tui.storage.database import Database
from duale_tui.storage.writer import Query

T = TypeVar("T")
Ending: TypeAlias = Literal["completed", "failed", "stopped", "not_sent"]

ENDINGS: dict[str, Ending] = {
    "task.completed": "completed",
    "task.error": "failed",
    "task.stopped": "stopped",
    "task.not_sent": "not_sent",
}
ENDING_STATUS: dict[Ending, Status] = {
    "completed": Status.COMPLETED,
    "failed": Status.FAILED,
    "stopped": Status.STOPPED,
    "not_sent": Status.NOT_SENT,
}
TITLE_LENGTH = 300


@dataclass(slots=True)
class Entry:
    number: int
    """The order of submission."""
    task_id: TaskId
    parent_task_id: TaskId | None
    chain_id: TaskId
    """The earliest ancestor that the journal has heard of."""
    origin: Origin
    submitted_at: datetime
    owner_id: str | None
    """The one process that may send it, or did; None if none has taken that on."""
    answer_format: str | None
    """Its own or the one inherited; `json` for a schema."""
    ending: Ending | None
    unread: bool
    instruction: str
    """The user's own words, cut to `TITLE_LENGTH` unless read whole. Empty for a Task that another program started."""
    is_reply: bool = False
    name: str | None = None
    """What the user renamed it to."""
    starred: bool = False
    table_id: int | None = None
    """The table whose cell it answers."""

    @property
    def title(self) -> str:
        return self.name or self.instruction or f"Task {self.task_id} (started elsewhere)"

    @property
    def is_listed(self) -> bool:
        return self.table_id is None

    @property
    def has_outcome(self) -> bool:
        return self.ending not in (None, "not_sent")

    @property
    def recorded_status(self) -> Status:
        """Its status as far as this row tells. Of a Task with no ending, `StoredTask.status` knows more."""
        return ENDING_STATUS[self.ending] if self.ending else Status.OUTCOME_NOT_SEEN

    def update_from(self, state: TaskState) -> None:
        """Bring the row in line with the Task's state. The journal and the open list both do it through here."""
        ending: Ending | None = "not_sent" if state.ended else None
        if state.outcome:
            ending = ENDINGS[state.outcome.type]
        if ending != self.ending and not self.has_outcome:
            self.ending = ending
            self.unread = ending is not None and self.is_listed
        self.origin, self.submitted_at = state.origin, state.submitted_at

    def as_json(self) -> dict[str, object]:
        """The fields that `list --json` prints and an export repeats."""
        return {
            "task_id": self.task_id,
            "parent_task_id": self.parent_task_id,
            "backend": self.origin.backend,
            "identity": self.origin.identity,
            "submitted_at": self.submitted_at.isoformat(),
            "instruction": self.instruction,
            "outcome": self.ending if self.has_outcome else None,
            "not_sent": self.ending == "not_sent",
            "reply": self.is_reply,
            "name": self.name,
            "starred": self.starred,
        }


class TaskMatch(NamedTuple):
    """A Task that a search found."""

    entry: Entry
    excerpt: str = ""
    """One line of its ID, name, instruction or answer, round the matching words."""
    marks: tuple[tuple[int, int], ...] = ()
    """Where in the excerpt each matching word starts and ends."""


async def read_checked(database: Database, query: Query[T]) -> T:
    """Read records that have to be parsed. SQLite does not notice damage inside a value."""
    try:
        return await database.read(query)
    except ValueError as error:
        raise StorageError(
            f"Cannot read a Task in {database.path}: its record is damaged. The file was left as it is."
        ) from error


def id_range(prefix: str) -> tuple[str, str]:
    """Return the bounds of the Task IDs that start with `prefix`. A tilde sorts after every character of an ID."""
    return prefix, f"{prefix}~"


def select_entries(db: sqlite3.Connection, clause: str, *parameters: object, whole: bool = False) -> list[Entry]:
    instruction = "instruction" if whole else f"substr(instruction, 1, {TITLE_LENGTH})"
    rows = db.execute(
        "SELECT number, task_id, parent_task_id, chain_id, origin, submitted_at, owner_id, answer_format, ending,"
        f" unread, {instruction} AS instruction, is_reply, name, starred, table_id FROM tasks {clause}",
        parameters,
    )
    return [_entry(row) for row in rows]


def _entry(row: sqlite3.Row) -> Entry:
    fields: dict[str, Any] = dict(row)
    fields |= {flag: bool(row[flag]) for flag in ("unread", "is_reply", "starred")}
    fields |= {"origin": _origin(row["origin"]), "submitted_at": datetime.fromisoformat(row["submitted_at"])}
    return Entry(**fields)


@lru_cache(maxsize=64)
def _origin(stored: str) -> Origin:
    return Origin.model_validate_json(stored)
