"""Tables in the journal: what each asks of which documents, and a summary of every cell that has been tried.

A cell's Task is stored like any other. The summary is here so that a table opens without reading thousands of Tasks.
Every write raises the table's revision and stamps it on the cell, which lets a reader fetch only what has changed, and
lets a writer replace a cell only if nobody else has: that is why two processes never run one cell twice.
"""

import os
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from enum import StrEnum
from typing import NamedTuple, TypeAlias, TypeVar

from duale_tui.sdk.origin import Origin
from duale_tui.sdk.record import Record
from duale_tui.sdk.requests import SchemaFormat, TaskId
from duale_tui.storage.database import Database
from duale_tui.storage.owners import Owner

T = TypeVar("T")


class CellStatus(StrEnum):
    NOT_RUN = "not run"
    RUNNING = "running"
    ANSWERED = "answered"
    NOT_SAID = "not said"
    """Its Task completed, and answered that the document does not say."""
    FAILED = "failed"
    STOPPED = "stopped"
    NOT_SENT = "not sent"
    INTERRUPTED = "interrupted"
    """Its Task ended only because its process did."""
    OUTCOME_NOT_SEEN = "outcome not seen"
    UNREADABLE = "cannot be read"


class Cell(NamedTuple):
    status: CellStatus = CellStatus.NOT_RUN
    text: str = ""
    """The answer, or what went wrong."""
    note: str = ""
    """What the Task gave notice of, such as pages that could not be read."""
    task_id: TaskId | None = None
    has_unknown_call: bool = False
    """Whether an SDK or MCP Tool Call may or may not have had its Effect."""
    owner_id: str | None = None
    revision: int = 0

    @property
    def is_completed(self) -> bool:
        return self.status in (CellStatus.ANSWERED, CellStatus.NOT_SAID)

    @property
    def is_fault(self) -> bool:
        return self.status in (CellStatus.FAILED, CellStatus.NOT_SENT)

    @property
    def needs_retry(self) -> bool:
        """Whether it is run again only if the user asks for that, as it may have cost money or had an Effect."""
        has_run = self.status in (CellStatus.FAILED, CellStatus.STOPPED, CellStatus.OUTCOME_NOT_SEEN)
        return has_run or (self.has_unknown_call and not self.is_completed)


CellKey: TypeAlias = tuple[str, str]
"""A document's absolute path, and a question."""


class FileVersion(NamedTuple):
    stamp: str
    """Its size and times. While these stay the same, the file need not be read again."""
    digest: str


class Definition(Record):
    questions: tuple[str, ...]
    answer_schema: SchemaFormat | None = None
    origin: Origin
    """Where its cells were last run."""
    deadline: timedelta
    is_named: bool = False
    """Whether the user chose its name."""
    outputs: tuple[str, ...] = ()
    """The files that it was written to. They never become its rows, though they may be in its folder."""


class TableSummary(NamedTuple):
    table_id: int
    name: str
    definition: Definition
    started_at: datetime
    revision: int
    layout: int
    """The revision at which its questions or documents last changed, or a cell was erased."""
    stops: int
    """How often it has been stopped or paused. A run starts no more cells once this has gone up."""
    pause: str
    """The fault that paused it, if one did."""
    unread: bool
    runners: tuple[str, ...]
    """The living processes that are working through it."""


class TableContent(NamedTuple):
    summary: TableSummary
    cells: dict[CellKey, Cell]
    documents: dict[str, FileVersion] | None
    """None if the layout is as the reader had it, in which case `cells` has only those that changed."""
    paths: Sequence[str] = ()
    """The files, folders and globs that its documents came from."""


class TableChange(NamedTuple):
    """What a table is to hold from now on."""

    table_id: int | None
    name: str
    definition: Definition
    paths: Sequence[str]
    documents: Mapping[str, FileVersion]
    stale_questions: Sequence[str] = ()


class TableStore:
    def __init__(self, database: Database, owner: Owner) -> None:
        self._database, self._owner = database, owner

    def is_ours(self, owner_id: str | None) -> bool:
        return owner_id == self._owner.name

    def is_running_elsewhere(self, cell: Cell) -> bool:
        if cell.status is not CellStatus.RUNNING or cell.owner_id is None or self.is_ours(cell.owner_id):
            return False
        return self._owner.sees_alive(cell.owner_id)

    async def summaries(self) -> list[TableSummary]:
        return await self._database.read(lambda db: _summaries(db, self._owner))

    async def counts(self, table_id: int) -> tuple[int, Counter[CellStatus]]:
        """Return how many documents a table has, and how many stored cells have each status."""

        def read(db: sqlite3.Connection) -> tuple[int, Counter[CellStatus]]:
            (documents,) = db.execute("SELECT count(*) FROM table_documents WHERE table_id = ?", [table_id]).fetchone()
            rows = db.execute("SELECT status, count(*) FROM table_cells WHERE table_id = ? GROUP BY 1", [table_id])
            return documents, Counter({CellStatus(status): count for status, count in rows})

        return await self._database.read(read)

    async def content(self, table_id: int, since: int = -1) -> TableContent | None:
        """Return what has changed after a revision, or None if the table was forgotten."""
        return await self._database.read(lambda db: _content(db, self._owner, table_id, since))

    async def save(self, decide: "Callable[[StoredTables], TableChange]", now: datetime) -> int:
        """Make or change a table, and return its ID. No other process writes between `decide` and the change."""
        return await self._database.write(lambda db: _save(db, decide(StoredTables(db, self._owner)), now))

    async def look(self, read: "Callable[[StoredTables], T]") -> T:
        return await self._database.read(lambda db: read(StoredTables(db, self._owner)))

    async def replace_cell(
        self, table_id: int, key: CellKey, old: Cell, new: Cell, stops: int | None = None
    ) -> Cell | None:
        """Return `new` as stored. Return None if the cell is no longer `old`, or the table was stopped since."""
        owned = new._replace(owner_id=self._owner.owner_id)
        # Recording the Task, which follows a claim, makes the claim durable too. An ending can be read again from it.
        return await self._database.write(lambda db: _replace_cell(db, table_id, key, old, owned, stops), durable=False)

    async def begin_run(self, table_id: int) -> None:
        def write(db: sqlite3.Connection) -> None:
            for (owner_id,) in db.execute("SELECT DISTINCT owner_id FROM table_runners").fetchall():
                if not self._owner.sees_alive(owner_id):
                    db.execute("DELETE FROM table_runners WHERE owner_id = ?", [owner_id])
            statement = "INSERT OR IGNORE INTO table_runners SELECT id, ? FROM tables WHERE id = ?"
            db.execute(statement, (self._owner.owner_id, table_id))

        await self._database.write(write, durable=False)

    async def end_run(self, table_id: int, *, unread: bool) -> None:
        def write(db: sqlite3.Connection) -> None:
            db.execute("DELETE FROM table_runners WHERE table_id = ? AND owner_id = ?", (table_id, self._owner.name))
            db.execute("UPDATE tables SET unread = unread OR ? WHERE id = ?", (unread, table_id))

        await self._database.write(write, durable=False)

    async def halt(self, table_id: int, pause: str = "") -> None:
        """Keep every process from starting more of its cells."""
        await self._update(table_id, "stops = stops + 1, pause = ?", pause)

    async def mark_read(self, table_id: int) -> None:
        await self._update(table_id, "unread = 0")

    async def note_output(self, table_id: int, file: str) -> None:
        assignment = """definition = iif(
            ?1 IN (SELECT value FROM json_each(definition, '$.outputs')),
            definition, json_insert(definition, '$.outputs[#]', ?1)
        )"""
        await self._update(table_id, assignment, file.encode(errors="replace").decode())

    async def task_ids(self, table_id: int) -> list[TaskId]:
        """Return every Task that it has started, those of cells that were run again included."""
        query = "SELECT task_id FROM tasks WHERE table_id = ?"
        return await self._database.read(lambda db: [task_id for (task_id,) in db.execute(query, [table_id])])

    async def erase(self, table_id: int) -> None:
        await self._database.erase(lambda db: db.execute("DELETE FROM tables WHERE id = ?", [table_id]).close())

    async def _update(self, table_id: int, assignment: str, *values: object) -> None:
        statement = f"UPDATE tables SET {assignment} WHERE id = ?"
        await self._database.write(lambda db: db.execute(statement, (*values, table_id)).close(), durable=False)


class StoredTables:
    """The tables as they are within one transaction."""

    def __init__(self, db: sqlite3.Connection, owner: Owner) -> None:
        self.summaries = _summaries(db, owner)
        self._db = db

    def documents(self, table_id: int) -> dict[str, FileVersion]:
        return _documents(self._db, table_id)

    def paths(self, table_id: int) -> list[str]:
        return _paths(self._db, table_id)


def _summaries(db: sqlite3.Connection, owner: Owner, only: int | None = None) -> list[TableSummary]:
    """Return them with the last started first."""
    runners = [row for row in db.execute("SELECT table_id, owner_id FROM table_runners") if owner.sees_alive(row[1])]
    rows = db.execute(
        "SELECT id, name, definition, started_at, revision, layout, stops, pause, unread FROM tables"
        " WHERE id = coalesce(?, id) ORDER BY started_at DESC, id DESC",
        [only],
    )
    return [
        TableSummary(
            table_id,
            name,
            Definition.model_validate_json(definition),
            datetime.fromisoformat(started_at),
            revision,
            layout,
            stops,
            pause,
            bool(unread),
            tuple(owner_id for of_table, owner_id in runners if of_table == table_id),
        )
        for table_id, name, definition, started_at, revision, layout, stops, pause, unread in rows
    ]


def _documents(db: sqlite3.Connection, table_id: int) -> dict[str, FileVersion]:
    rows = db.execute("SELECT path, stamp, digest FROM table_documents WHERE table_id = ?", [table_id])
    return {os.fsdecode(path): FileVersion(stamp, digest) for path, stamp, digest in rows}


def _paths(db: sqlite3.Connection, table_id: int) -> list[str]:
    (joined,) = db.execute("SELECT paths FROM tables WHERE id = ?", [table_id]).fetchone()
    return os.fsdecode(joined).split("\0")


def _content(db: sqlite3.Connection, owner: Owner, table_id: int, since: int) -> TableContent | None:
    if not (found := _summaries(db, owner, table_id)):
        return None
    whole = found[0].layout > since
    rows = db.execute(
        "SELECT path, question, status, text, note, task_id, has_unknown_call, owner_id, revision FROM table_cells"
        " WHERE table_id = ? AND revision > ?",
        (table_id, -1 if whole else since),
    )
    cells = {
        (os.fsdecode(path), question): Cell(CellStatus(status), text, note, task_id, bool(unknown), owner_id, revision)
        for path, question, status, text, note, task_id, unknown, owner_id, revision in rows
    }
    if whole:
        return TableContent(found[0], cells, _documents(db, table_id), _paths(db, table_id))
    return TableContent(found[0], cells, None)


def _save(db: sqlite3.Connection, change: TableChange, now: datetime) -> int:
    table_id = change.table_id
    fields = change.definition.model_dump_json(), os.fsencode("\0".join(change.paths)), now.isoformat()
    if table_id is None:
        statement = "INSERT INTO tables (definition, paths, started_at, name) VALUES (?, ?, ?, ?)"
        table_id = db.execute(statement, (*fields, change.name)).lastrowid
        assert table_id is not None
    db.execute(
        "UPDATE tables SET definition = ?, paths = ?, started_at = ?, name = ?, pause = '',"
        " revision = revision + 1, layout = revision + 1 WHERE id = ?",
        (*fields, change.name, table_id),
    )
    before = _documents(db, table_id)
    now_held = change.documents

    def of_table(paths: Iterable[str]) -> list[tuple[int, bytes]]:
        return [(table_id, os.fsencode(path)) for path in paths]

    stale = [path for path, old in before.items() if path not in now_held or now_held[path].digest != old.digest]
    db.executemany("DELETE FROM table_cells WHERE table_id = ? AND path = ?", of_table(stale))
    db.executemany("DELETE FROM table_documents WHERE table_id = ? AND path = ?", of_table(stale))
    db.executemany(
        "DELETE FROM table_cells WHERE table_id = ? AND question = ?",
        [(table_id, question) for question in change.stale_questions],
    )
    db.executemany(
        "INSERT OR REPLACE INTO table_documents VALUES (?, ?, ?, ?)",
        [(table_id, os.fsencode(path), *version) for path, version in now_held.items() if before.get(path) != version],
    )
    return table_id


def _replace_cell(
    db: sqlite3.Connection, table_id: int, key: CellKey, old: Cell, new: Cell, stops: int | None
) -> Cell | None:
    place = table_id, os.fsencode(key[0]), key[1]
    found = db.execute(
        """
        SELECT revision + 1 FROM tables WHERE id = ?1 AND stops = coalesce(?5, stops)
            AND EXISTS (SELECT 1 FROM table_documents WHERE table_id = ?1 AND path = ?2)
            AND EXISTS (SELECT 1 FROM json_each(definition, '$.questions') WHERE value = ?3)
            AND ?4 = coalesce((SELECT revision FROM table_cells WHERE table_id = ?1 AND path = ?2 AND question = ?3), 0)
        """,
        (*place, old.revision, stops),
    ).fetchone()
    if found is None:
        return None
    # Half a surrogate pair, as from a file name that is not UTF-8, cannot be stored.
    text, note = (each.encode(errors="replace").decode() for each in (new.text, new.note))
    new = new._replace(text=text, note=note, revision=found[0])
    db.execute("UPDATE tables SET revision = ? WHERE id = ?", (new.revision, table_id))
    db.execute("INSERT OR REPLACE INTO table_cells VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", (*place, *new))
    return new
