"""Tables in the journal's file, beside their Tasks. The SQL that creates them is in `journal/table_format.py`.

Every write raises the table's revision and stamps it on what it changed, so a reader fetches only that.

Processes share a table's work through the slots. A feeder marks the slots that it *wants*. To ask one, it takes the
mark away in the same transaction that records the Task, and the Task is refused if the mark has gone. So no cell is
asked twice, a kill leaves no cell half claimed, and stopping a table in every process is taking its marks away.
"""

import json
import os
import sqlite3
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple, TypeVar

from duale_tui.sdk.errors import DualeError
from duale_tui.sdk.requests import TaskId
from duale_tui.storage.database import Database
from duale_tui.storage.owners import Owner
from duale_tui.tables.columns import Column
from duale_tui.tables.model import Asked, CellKey, Definition, Result, Review, Row, SlotKey, Sources
from duale_tui.tables.stored import (
    TALLY_RULES,
    StoredTables,
    TableContent,
    TableSummary,
    Tally,
    read_content,
    read_layout,
    read_summaries,
)
from duale_tui.text.cleaning import well_formed

T = TypeVar("T")

MAX_EXPORTS = 50
"""So many of a table's exports are remembered, to be replaced or taken back."""
_UNWANT = "UPDATE table_slots SET is_wanted = 0, revision = ? WHERE is_wanted"


class SlotTakenError(DualeError):
    """Another process has asked this cell, or it was stopped."""


class TableGoneError(DualeError):
    def __init__(self) -> None:
        super().__init__("The table has just been forgotten.")


class TableChange(NamedTuple):
    """What a table is to hold from now on. Its other rows and columns stay."""

    table_id: int | None
    name: str
    definition: Definition
    sources: Sources
    columns: Sequence[Column]
    rows: Sequence[Row]


class Export(NamedTuple):
    path: str
    """Empty for standard output."""
    digest: str
    baseline: str = ""
    """What `review.py` needs to tell what someone has changed in it."""


class TableStore:
    def __init__(self, database: Database, owner: Owner) -> None:
        self._database, self.owner = database, owner
        self.data_dir = database.path.parent if database.path else None
        self._feeding: set[int] = set()

    async def summaries(self) -> list[TableSummary]:
        return await self._database.read(lambda db: read_summaries(db, self._is_feeding))

    async def look(self, read: Callable[[StoredTables], T]) -> T:
        return await self._database.read(lambda db: read(StoredTables(db, self._is_feeding)))

    async def content(self, table_id: int, since: int) -> TableContent | None:
        """Return what has changed after a revision, or None if the table was forgotten."""
        return await self._database.read(lambda db: read_content(db, self._is_feeding, table_id, since))

    async def task_ids(self, table_id: int, row_id: int | None, column_id: int | None) -> list[TaskId]:
        """Return every Task that a table, a row or a column has started, those that were replaced included."""
        query = """
            SELECT task_id FROM tasks LEFT JOIN table_attempts USING (task_id)
            WHERE table_id = ? AND row_id IS coalesce(?, row_id) AND column_id IS coalesce(?, column_id)
        """
        rows = await self._database.read(lambda db: db.execute(query, (table_id, row_id, column_id)).fetchall())
        return [task_id for (task_id,) in rows]

    # Rows and columns.

    async def save(self, decide: Callable[[StoredTables], TableChange], now: datetime) -> int:
        """Make or change a table, and return its ID. No other process writes between `decide` and the change."""
        return await self._database.write(lambda db: _save(db, decide(StoredTables(db, self._is_feeding)), now))

    async def update_rows(self, table_id: int, rows: Sequence[Row], *, have_moved: bool = False) -> None:
        def write(db: sqlite3.Connection) -> None:
            _put_rows(db, table_id, rows, _revise(db, table_id, layout=have_moved))

        await self._database.write(write, durable=False)

    async def remove_column(self, table_id: int, column_id: int) -> None:
        def delete(db: sqlite3.Connection) -> None:
            _revise(db, table_id, layout=True)
            db.execute("DELETE FROM table_columns WHERE id = ?", [column_id])

        await self._database.erase(delete)

    async def remove_row(self, table_id: int, row: Row) -> None:
        def delete(db: sqlite3.Connection) -> None:
            _revise(db, table_id, layout=True)
            db.execute("DELETE FROM table_rows WHERE id = ?", [row.id])
            sources = read_layout(db, table_id).sources
            _put_sources(db, table_id, sources._replace(removed=(*sources.removed, row.path)))

        await self._database.erase(delete)

    async def erase(self, table_id: int) -> None:
        await self._database.erase(lambda db: db.execute("DELETE FROM tables WHERE id = ?", [table_id]).close())

    # Asking.

    async def want(self, table_id: int, seen: Mapping[SlotKey, TaskId | None]) -> None:
        """Join the table's feeders, and mark these slots, each unless it has had another Task since it was `seen`."""
        owner_id = self.owner.owner_id

        def write(db: sqlite3.Connection) -> None:
            revision = _revise(db, table_id)
            listed = json.dumps([[*key, task_id] for key, task_id in seen.items()])
            self._clear_up(db, table_id, revision)
            db.execute("INSERT OR IGNORE INTO table_feeders VALUES (?, ?, '')", (table_id, owner_id))
            db.execute(
                """
                INSERT INTO table_slots (table_id, row_id, column_id, is_wanted, revision)
                SELECT :table, table_rows.id, table_columns.id, 1, :revision FROM json_each(:seen) AS seen
                CROSS JOIN table_rows ON table_rows.id = json_extract(seen.value, '$[0]')
                CROSS JOIN table_columns ON table_columns.id = json_extract(seen.value, '$[1]')
                LEFT JOIN table_slots AS slot ON slot.row_id = table_rows.id AND slot.column_id = table_columns.id
                WHERE slot.task_id IS json_extract(seen.value, '$[2]')
                ON CONFLICT (row_id, column_id) DO UPDATE SET is_wanted = 1, revision = :revision
                """,
                {"table": table_id, "revision": revision, "seen": listed},
            )

        self._feeding.add(table_id)
        await self._database.write(write, durable=False)

    async def unwant(self, table_id: int, keys: Collection[SlotKey] | None = None, pause: str = "") -> None:
        """Keep every process from asking these slots, or any of the table's."""

        def write(db: sqlite3.Connection) -> None:
            revision = _revise(db, table_id)
            if keys is None:
                db.execute(f"{_UNWANT} AND table_id = ?", (revision, table_id))
                db.execute("UPDATE tables SET pause = ? WHERE id = ?", (pause, table_id))
            else:
                db.executemany(f"{_UNWANT} AND row_id = ? AND column_id = ?", [(revision, *key) for key in keys])

        await self._database.write(write, durable=False)

    def claim(self, db: sqlite3.Connection, table_id: int, key: SlotKey, task_id: TaskId, asked: Asked) -> None:
        """Make a Task a slot's attempt, in the transaction that records it, or raise `SlotTakenError`."""
        claimed = db.execute(
            """
            UPDATE table_slots SET task_id = :task, is_wanted = 0, revision = :revision, earlier_task_id = coalesce(
                (SELECT task_id FROM tasks WHERE task_id = table_slots.task_id AND ending = 'completed'),
                earlier_task_id
            ) WHERE row_id = :row AND column_id = :column AND is_wanted
            """,
            {"task": task_id, "revision": _revise(db, table_id), "row": key[0], "column": key[1]},
        )
        if not claimed.rowcount:
            raise SlotTakenError
        db.execute("INSERT INTO table_attempts VALUES (?, ?, ?, ?, NULL)", (task_id, *key, asked.model_dump_json()))

    async def record(self, table_id: int, results: Mapping[TaskId, Result]) -> None:
        def write(db: sqlite3.Connection) -> None:
            revision = _revise(db, table_id)
            for task_id, result in results.items():
                stored = result.model_dump_json(exclude_defaults=True)
                db.execute("UPDATE table_attempts SET result = ? WHERE task_id = ?", (stored, task_id))
                db.execute("UPDATE table_slots SET revision = ? WHERE task_id = ?", (revision, task_id))

        await self._database.write(write, durable=False)  # after a power cut, it is worked out again from its Task

    async def note_waiting(self, table_id: int, reason: str) -> None:
        statement = "UPDATE table_feeders SET why_waiting = ? WHERE table_id = ? AND owner_id = ?"
        await self._change(statement, reason, table_id, self.owner.name)

    async def leave(self, table_id: int, *, unread: bool) -> None:
        """Stop being one of the table's feeders."""

        def write(db: sqlite3.Connection) -> None:
            revision = _revise(db, table_id)
            db.execute("UPDATE tables SET unread = unread OR ? WHERE id = ?", (unread, table_id))
            self._clear_up(db, table_id, revision)

        self._feeding.discard(table_id)
        await self._database.write(write, durable=False)

    # Reviews, exports and the list.

    async def add_reviews(self, table_id: int, reviews: Mapping[CellKey, Review]) -> None:
        def write(db: sqlite3.Connection) -> None:
            revision = _revise(db, table_id)
            db.executemany(
                """
                INSERT INTO table_reviews (table_id, revision, part, review, row_id, column_id)
                SELECT ?, ?, ?, ?, table_rows.id, table_columns.id FROM table_rows, table_columns
                WHERE table_rows.id = ? AND table_columns.id = ?
                """,
                [(table_id, revision, key[2], review.model_dump_json(), *key[:2]) for key, review in reviews.items()],
            )

        await self._database.write(write)

    async def exports(self, table_id: int) -> list[Export]:
        """Return them with the latest first."""
        query = "SELECT path, digest, baseline FROM table_exports WHERE table_id = ? ORDER BY id DESC"
        rows = await self._database.read(lambda db: db.execute(query, [table_id]).fetchall())
        return [Export(os.fsdecode(path), digest, baseline) for path, digest, baseline in rows]

    async def add_export(self, table_id: int, export: Export) -> None:
        def write(db: sqlite3.Connection) -> None:
            _revise(db, table_id)
            sources = read_layout(db, table_id).sources
            if export.path and export.path not in sources.left_out:
                _put_sources(db, table_id, sources._replace(left_out=(*sources.left_out, export.path)))
            db.execute(
                "REPLACE INTO table_exports (path, digest, baseline, table_id) VALUES (?, ?, ?, ?)",
                (os.fsencode(export.path), export.digest, export.baseline, table_id),
            )
            # The latest export to each path keeps its digest, or the table could not replace its own output.
            older = "SELECT id FROM table_exports WHERE table_id = ? ORDER BY id DESC LIMIT -1 OFFSET ?"
            db.execute(f"UPDATE table_exports SET baseline = '' WHERE id IN ({older})", (table_id, MAX_EXPORTS))
            latest = "SELECT max(id) FROM table_exports GROUP BY table_id, path"
            db.execute(f"DELETE FROM table_exports WHERE baseline = '' AND id NOT IN ({latest})")

        await self._database.write(write)

    async def note_output_fault(self, table_id: int, fault: str) -> None:
        statement = "UPDATE tables SET output_fault = ?, unread = unread OR ? WHERE id = ?"
        await self._change(statement, well_formed(fault), bool(fault), table_id)

    async def note_tally(self, table_id: int, revision: int, tally: Tally) -> None:
        stored = json.dumps([[revision, TALLY_RULES], *tally])
        await self._change("UPDATE tables SET tally = ? WHERE id = ?", stored, table_id)

    async def mark_read(self, table_id: int) -> None:
        await self._change("UPDATE tables SET unread = 0 WHERE id = ?", table_id)

    def _is_feeding(self, table_id: int, owner_id: str) -> bool:
        # This process knows better than its own row, which a full disk may have kept it from deleting.
        return table_id in self._feeding if owner_id == self.owner.name else self.owner.sees_alive(owner_id)

    def _clear_up(self, db: sqlite3.Connection, table_id: int, revision: int) -> None:
        """Drop the feeders that have left or were killed. The marks go with the last of them."""
        owners = db.execute("SELECT owner_id FROM table_feeders WHERE table_id = ?", [table_id]).fetchall()
        gone = [(table_id, owner_id) for (owner_id,) in owners if not self._is_feeding(table_id, owner_id)]
        db.executemany("DELETE FROM table_feeders WHERE table_id = ? AND owner_id = ?", gone)
        if len(gone) == len(owners):
            db.execute(f"{_UNWANT} AND table_id = ?", (revision, table_id))

    async def _change(self, statement: str, *values: object) -> None:
        await self._database.write(lambda db: db.execute(statement, values).close(), durable=False)


def _revise(db: sqlite3.Connection, table_id: int, *, layout: bool = False) -> int:
    """Return the table's next revision. With `layout`, every reader reads all of the table again."""
    assignments = "revision = revision + 1, layout = revision + 1" if layout else "revision = revision + 1"
    if not db.execute(f"UPDATE tables SET {assignments} WHERE id = ?", [table_id]).rowcount:
        raise TableGoneError
    revision: int = db.execute("SELECT revision FROM tables WHERE id = ?", [table_id]).fetchone()[0]
    return revision


def _save(db: sqlite3.Connection, change: TableChange, now: datetime) -> int:
    table_id = change.table_id
    fields = change.definition.model_dump_json(), json.dumps(change.sources), now.isoformat()
    if table_id is None:
        statement = "INSERT INTO tables (definition, sources, started_at, name) VALUES (?, ?, ?, ?)"
        table_id = db.execute(statement, (*fields, change.name)).lastrowid
        assert table_id is not None
    statement = "UPDATE tables SET definition = ?, sources = ?, started_at = ?, pause = '' WHERE id = ?"
    db.execute(statement, (*fields, table_id))
    for column in change.columns:
        db.execute(
            "INSERT INTO table_columns VALUES (?, ?, ?)"
            " ON CONFLICT (id) DO UPDATE SET definition = excluded.definition",
            (column.id or None, table_id, column.model_dump_json(exclude={"id"}, exclude_defaults=True)),
        )
    _put_rows(db, table_id, change.rows, _revise(db, table_id, layout=True))
    return table_id


def _put_rows(db: sqlite3.Connection, table_id: int, rows: Sequence[Row], revision: int) -> None:
    for row in rows:
        fields = os.fsencode(row.path), json.dumps(row.files), row.is_gone, revision
        if row.id:
            statement = "UPDATE OR IGNORE table_rows SET path = ?, files = ?, is_gone = ?, revision = ? WHERE id = ?"
        else:
            statement = "INSERT INTO table_rows (path, files, is_gone, revision, table_id) VALUES (?, ?, ?, ?, ?)"
        db.execute(statement, (*fields, row.id or table_id))


def _put_sources(db: sqlite3.Connection, table_id: int, sources: Sources) -> None:
    db.execute("UPDATE tables SET sources = ? WHERE id = ?", (json.dumps(sources), table_id))
    _revise(db, table_id, layout=True)
