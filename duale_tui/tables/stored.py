"""Reading tables from the journal's file, within a transaction that `store.py` has opened."""

import json
import os
import sqlite3
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple, TypeAlias

from duale_tui.tables.columns import Column
from duale_tui.tables.model import (
    Asked,
    Attempt,
    CellKey,
    CellStatus,
    Definition,
    Result,
    Review,
    Row,
    RowFile,
    Slot,
    SlotKey,
    Sources,
)

IsFeeding: TypeAlias = Callable[[int, str], bool]

TALLY_RULES = 2
"""Raise it when the same stored cells would be counted otherwise, as when there is a new doubt."""


class Tally(NamedTuple):
    counts: Counter[CellStatus]
    doubtful: int


class TableSummary(NamedTuple):
    table_id: int
    name: str
    definition: Definition
    started_at: datetime
    revision: int
    pause: str
    output_fault: str
    """Why a process with no terminal could not write its output."""
    unread: bool
    feeders: Mapping[str, str]
    """The living processes that are working through it, each with what holds it up."""
    column_names: Sequence[str]
    tally: Tally | None
    """None if the table has changed since it was last counted."""


class Layout(NamedTuple):
    sources: Sources
    columns: Sequence[Column]


class TableContent(NamedTuple):
    summary: TableSummary
    layout: Layout | None
    """None if it is as the reader had it. The other fields then hold only what has changed."""
    rows: dict[int, Row]
    slots: dict[SlotKey, Slot]
    reviews: dict[CellKey, Review]


class StoredTables:
    """The tables as they are within one transaction."""

    def __init__(self, db: sqlite3.Connection, is_feeding: IsFeeding) -> None:
        self.summaries = read_summaries(db, is_feeding)
        self._db = db

    def layout(self, table_id: int) -> Layout:
        return read_layout(self._db, table_id)

    def rows(self, table_id: int) -> dict[int, Row]:
        return _rows(self._db, table_id, -1)


def read_summaries(db: sqlite3.Connection, is_feeding: IsFeeding, only: int | None = None) -> list[TableSummary]:
    """Return them with the last started first."""
    feeders = [row for row in db.execute("SELECT * FROM table_feeders") if is_feeding(row["table_id"], row["owner_id"])]
    rows = db.execute(
        """
        SELECT id, name, definition, started_at, revision, pause, output_fault, unread, tally, (
            SELECT json_group_array(json_extract(definition, '$.name')) FROM table_columns WHERE table_id = tables.id
        ) AS column_names FROM tables WHERE id = coalesce(?, id) ORDER BY started_at DESC, id DESC
        """,
        [only],
    )
    return [
        TableSummary(
            table_id=row["id"],
            name=row["name"],
            definition=Definition.model_validate_json(row["definition"]),
            started_at=datetime.fromisoformat(row["started_at"]),
            revision=row["revision"],
            pause=row["pause"],
            output_fault=row["output_fault"],
            unread=bool(row["unread"]),
            feeders={each["owner_id"]: each["why_waiting"] for each in feeders if each["table_id"] == row["id"]},
            column_names=json.loads(row["column_names"]),
            tally=_tally(row["tally"], row["revision"]),
        )
        for row in rows
    ]


def _tally(stored: str | None, revision: int) -> Tally | None:
    if stored is None:
        return None
    counted_at, counts, doubtful = json.loads(stored)
    if counted_at != [revision, TALLY_RULES]:
        return None
    return Tally(Counter({CellStatus(status): count for status, count in counts.items()}), doubtful)


def read_content(db: sqlite3.Connection, is_feeding: IsFeeding, table_id: int, since: int) -> TableContent | None:
    found = read_summaries(db, is_feeding, table_id)
    if not found:
        return None
    (layout_at,) = db.execute("SELECT layout FROM tables WHERE id = ?", [table_id]).fetchone()
    layout = read_layout(db, table_id) if layout_at > since else None
    since = -1 if layout else since
    query = "SELECT row_id, column_id, part, review FROM table_reviews WHERE table_id = ? AND revision > ? ORDER BY id"
    reviews = {
        (row_id, column_id, part): Review.model_validate_json(review)
        for row_id, column_id, part, review in db.execute(query, (table_id, since))
    }
    return TableContent(found[0], layout, _rows(db, table_id, since), _slots(db, table_id, since), reviews)


def read_layout(db: sqlite3.Connection, table_id: int) -> Layout:
    (stored,) = db.execute("SELECT sources FROM tables WHERE id = ?", [table_id]).fetchone()
    rows = db.execute("SELECT id, definition FROM table_columns WHERE table_id = ? ORDER BY id", [table_id])
    columns = [Column.model_validate(json.loads(definition) | {"id": column_id}) for column_id, definition in rows]
    return Layout(Sources(*map(tuple, json.loads(stored))), columns)


def _rows(db: sqlite3.Connection, table_id: int, since: int) -> dict[int, Row]:
    query = "SELECT id, path, files, is_gone FROM table_rows WHERE table_id = ? AND revision > ?"
    return {
        row_id: Row(os.fsdecode(path), tuple(RowFile(*file) for file in json.loads(files)), bool(is_gone), row_id)
        for row_id, path, files, is_gone in db.execute(query, (table_id, since))
    }


def _slots(db: sqlite3.Connection, table_id: int, since: int) -> dict[SlotKey, Slot]:
    rows = db.execute(
        """
        SELECT slot.*, attempt.asked, attempt.result, earlier.result AS earlier, owner_id, accepted
        FROM table_slots AS slot
        LEFT JOIN table_attempts AS attempt ON attempt.task_id = slot.task_id
        LEFT JOIN table_attempts AS earlier ON earlier.task_id = slot.earlier_task_id
        LEFT JOIN tasks ON tasks.task_id = slot.task_id
        WHERE slot.table_id = ? AND slot.revision > ?
        """,
        (table_id, since),
    )
    return {
        (row["row_id"], row["column_id"]): Slot(
            _attempt(row), _result(row["earlier"]), bool(row["is_wanted"]), row["revision"]
        )
        for row in rows
    }


def _attempt(row: sqlite3.Row) -> Attempt | None:
    if row["task_id"] is None:
        return None
    asked, result = Asked.model_validate_json(row["asked"]), _result(row["result"])
    return Attempt(row["task_id"], asked, result, row["owner_id"], bool(row["accepted"]))


def _result(stored: str | None) -> Result | None:
    return None if stored is None else Result.model_validate_json(stored)
