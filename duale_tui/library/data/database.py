"""Runs one statement, in a child process, over a database in memory that holds the files which it names.

The process is what bounds time and memory, and SQLite's authorizer is what keeps the statement from any other file.
"""

import math
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from duale_tui.documents.readers.document import MEGABYTE, UnreadableError
from duale_tui.library.data import misreadings
from duale_tui.library.data.layout import tables_of
from duale_tui.library.data.model import Conventions, DataColumn, DataTable, QueryError
from duale_tui.library.data.query import identifier, table_names
from duale_tui.library.data.statement import Statement

MAX_ROWS = 1_000
MAX_FILES_DESCRIBED = 20
MAX_VALUE_BYTES = 10 * MEGABYTE
MAX_VALUE_SHOWN = 2_000
MAX_MEMORY = 500 * MEGABYTE

_ALLOWED = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)
_TYPES = {int: "INTEGER", float: "REAL", str: "TEXT"}


def serve(files: Mapping[str, str], sql: str, conventions: Sequence[Any], seconds: float) -> dict[str, Any]:
    """The child's function. A refusal comes back as {"error": its message}."""
    sqlite3.connect(":memory:").execute(f"PRAGMA hard_heap_limit = {MAX_MEMORY}")  # It holds for the process.
    try:
        return answer(files, sql, Conventions(*conventions), seconds)
    except QueryError as error:
        return {"error": str(error)}


def answer(files: Mapping[str, str], sql: str, conventions: Conventions, seconds: float) -> dict[str, Any]:
    database = _Database(files, conventions)
    if not sql.strip():
        return database.catalogue()
    statement = Statement(sql)
    result = database.select(statement, seconds)
    for convention, question in database.open_questions().items():
        question += f" Give {convention}, true or false."
        if statement.only_lists_rows:
            result["notes"].append(question)
            continue
        other_reading: dict[str, Any] = {convention: True}
        if _Database(files, conventions._replace(**other_reading)).select(statement, seconds)["rows"] != result["rows"]:
            raise QueryError(f"The result depends on how the file is meant. {question}")
    return result


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _declaration(column: DataColumn) -> str:
    """A date is declared as text. Beside a column declared DATE, SQLite would turn '2027' into a number."""
    if column.is_numeric:
        return f"{_quoted(column.name)} {column.type}"
    # "sales" finds "Sales", unless case is all that tells two of the column's values apart.
    texts = {str(cell) for cell in column.cells}
    needs_case = len({text.lower() for text in texts}) < len(texts)
    return f"{_quoted(column.name)} TEXT COLLATE {'BINARY' if needs_case else 'NOCASE'}"


class _Database:
    """It serves one statement."""

    def __init__(self, files: Mapping[str, str], conventions: Conventions) -> None:
        self._files, self._conventions = files, conventions
        self._documents = table_names(files)
        self._tables: dict[str, tuple[str, DataTable]] = {}
        self._unread: dict[str, str] = {}
        self._read: set[tuple[str | None, str | None]] = set()
        """Each table and column that the statement reads. The column is "" where only rows are counted."""
        self._refusal = ""
        """Why a callback stopped the statement. SQLite passes on no message of theirs."""
        self._connection = sqlite3.connect(":memory:", isolation_level=None)
        self._connection.execute("PRAGMA temp_store = MEMORY")
        self._connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
        self._connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)

    def catalogue(self) -> dict[str, Any]:
        self._load(list(self._documents)[:MAX_FILES_DESCRIBED])
        tables = [
            {
                "table": name,
                "document": f"{document}, sheet {table.sheet}" if table.sheet else document,
                "rows": len(table.columns[0].cells),
                "columns": {column.name: column.type for column in table.columns},
                "first_row": [_shown(cell, 60) for column in table.columns for cell in column.cells[:1]],
                "notes": [
                    *table.notes,
                    *table.open_questions.values(),
                    *(f"{column.name}: {column.note}" for column in table.columns if column.note),
                ],
            }
            for name, (document, table) in self._tables.items()
        ]
        notes = list(self._unread.values())
        others = list(self._documents)[MAX_FILES_DESCRIBED:]
        if others:
            notes.append(f"{len(others):,} more, whose columns SELECT * FROM name LIMIT 1 shows: {_some(others)}.")
        return {"tables": tables, "notes": notes}

    def select(self, statement: Statement, seconds: float) -> dict[str, Any]:
        words = statement.words
        named = [name for name in self._documents if any(f"{word}_".startswith(f"{name}_") for word in words)]
        if not named and words & {"sqlite_master", "sqlite_schema"}:
            named = list(self._documents)[:MAX_FILES_DESCRIBED]
        self._load(named)
        deadline = time.monotonic() + seconds
        try:
            return self._run(statement, deadline)
        except (sqlite3.Error, sqlite3.Warning, UnicodeError) as error:
            if time.monotonic() > deadline:
                raise QueryError(f"The statement ran for more than the limit of {seconds:g} seconds.") from None
            raise QueryError(self._refusal or f"SQLite says: {str(error).rstrip('.')}. {self._hint()}") from None

    def open_questions(self) -> dict[str, str]:
        """Return those of the tables that the statement read."""
        return {name: question for _, table, _ in self._in_use() for name, question in table.open_questions.items()}

    def _load(self, names: list[str]) -> None:
        for name in names:
            document = self._documents[name]
            try:
                tables = tables_of(Path(self._files[document]), self._conventions)
            except UnreadableError as error:
                self._unread[name] = f"{document} cannot be read as a table: {error}."
                continue
            has_sheets = len({table.sheet for table in tables}) > 1
            for table in tables:
                own = stem = identifier(f"{name}_{table.sheet}") if has_sheets else name
                for number in count(2):
                    if own not in self._tables and (own == name or own not in self._documents):
                        break
                    own = f"{stem}_{number}"
                if own != stem and stem in self._tables and self._tables[stem][0] == document:
                    self._tables[stem][1].notes.append(f"Another table follows it in the file: {own}.")
                self._tables[own] = document, table
                columns = ", ".join(map(_declaration, table.columns))
                self._connection.execute(f"CREATE TABLE {_quoted(own)} ({columns})")
                insert = f"INSERT INTO {_quoted(own)} VALUES ({', '.join('?' * len(table.columns))})"
                self._connection.executemany(insert, zip(*(column.cells for column in table.columns), strict=True))

    def _run(self, statement: Statement, deadline: float) -> dict[str, Any]:
        connection = self._connection
        connection.execute("PRAGMA query_only = ON")
        connection.set_authorizer(self._authorize)
        connection.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
        for function in ("sum", "total", "avg"):
            connection.create_window_function(function, 1, partial(_StrictSum, function, self._refuse_text))
        connection.execute(f"EXPLAIN {statement.with_strict_names()}").close()
        cursor = connection.execute(statement.with_exact_division())
        names = [name for name, *_ in cursor.description or ()]
        read = self._columns_read()
        misreadings.check(statement, read, names)
        rows = _rows(cursor)
        if statement.divides_by_whole_number and rows != _rows(connection.execute(statement.sql)):
            raise QueryError(
                "Dividing whole numbers drops the remainder. Write x / 12.0 to keep it, or CAST(x / 12.0 AS INTEGER)."
            )
        notes = [f"Only the first {MAX_ROWS:,} rows are shown."] if rows[MAX_ROWS:] else []
        for name, table, used in self._in_use():
            notes += [f"{name}: {note}" for note in table.notes]
            notes += [f"{name}.{column.name}: {column.note}" for column in used if column.note]
        declared = {column.name: column.type for column in read}
        columns = [
            {"name": name, "type": _type_of([row[index] for row in rows], declared.get(name))}
            for index, name in enumerate(names)
        ]
        return {"columns": columns, "rows": rows[:MAX_ROWS], "notes": notes}

    def _authorize(self, action: int, first: str | None, second: str | None, *_: str | None) -> int:
        if action == sqlite3.SQLITE_READ:
            self._read.add((first, second))
        if action in _ALLOWED and (action, second) != (sqlite3.SQLITE_FUNCTION, "load_extension"):
            return sqlite3.SQLITE_OK
        self._refusal = "Only a SELECT over the tables is allowed. Leave out sql to see the tables and their columns."
        return sqlite3.SQLITE_DENY

    def _in_use(self) -> Iterator[tuple[str, DataTable, list[DataColumn]]]:
        """Yield each table that the statement reads, with its name and the columns that are read."""
        for name, (_, table) in self._tables.items():
            used = [column for column in table.columns if (name, column.name) in self._read]
            if used or (name, "") in self._read:
                yield name, table, used

    def _columns_read(self) -> list[DataColumn]:
        return [column for _, _, used in self._in_use() for column in used]

    def _refuse_text(self, reason: str) -> None:
        notes = [f"{column.name}: {column.note}" for column in self._columns_read() if column.doubt]
        self._refusal = " ".join(["Text cannot be added up.", *notes]) if notes else reason

    def _hint(self) -> str:
        loaded = [
            f"{name} ({_some([column.name for column in table.columns])})" for name, (_, table) in self._tables.items()
        ]
        known = {document for document, _ in self._tables.values()}
        others = [name for name, document in self._documents.items() if document not in known]
        usable = [*loaded, *(name for name in others if name not in self._unread)]
        return " ".join([*self._unread.values(), f"The tables are: {_some(usable) or 'none'}."])


class _StrictSum:
    """SUM, TOTAL and AVG that refuse text. SQLite's own would take "1,5" for 1, and "n/a" for 0."""

    def __init__(self, function: str, refuse: Callable[[str], None]) -> None:
        self._function, self._refuse = function, refuse
        self._sum, self._count, self._is_whole = Decimal(0), 0, True

    def step(self, value: object, direction: int = 1) -> None:
        if isinstance(value, int | float):
            self._sum += direction * Decimal(repr(value))  # In decimals, cents add up exactly.
            self._count += direction
            self._is_whole &= isinstance(value, int)
        elif value is not None:
            self._refuse(f"{self._function.upper()} was given the text {str(value)[:40]!r}, which is not a number.")
            raise TypeError(value)

    def inverse(self, value: object) -> None:
        self.step(value, -1)

    def value(self) -> Any:
        if not self._count and self._function != "total":
            return None
        if self._function == "sum" and self._is_whole:
            return int(self._sum)
        return float(self._sum / self._count if self._function == "avg" else self._sum)

    finalize = value


def _rows(cursor: sqlite3.Cursor) -> list[list[object]]:
    return [[_shown(value) for value in row] for row in cursor.fetchmany(MAX_ROWS + 1)]


def _shown(value: object, longest: int = MAX_VALUE_SHOWN) -> object:
    """Return a value that JSON can hold."""
    if isinstance(value, bytes):
        value = value.hex()
    if isinstance(value, float):
        return float(f"{value:.15g}") if math.isfinite(value) else str(value)
    return f"{value[:longest]}… (cut)" if isinstance(value, str) and len(value) > longest else value


def _type_of(values: list[object], declared: str | None) -> str:
    found = {_TYPES[type(value)] for value in values if value is not None}
    if declared and (not found or (found == {"TEXT"} and declared.startswith("DATE"))):
        return declared
    return "REAL" if found == {"INTEGER", "REAL"} else " or ".join(sorted(found)) or "NULL"


def _some(names: list[str]) -> str:
    return ", ".join(names[:100]) + (", …" if names[100:] else "")
