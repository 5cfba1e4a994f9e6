"""One read-only SQL statement over CSV files and spreadsheets.

Each statement has a child process of its own, which loads the files that it names into a database in memory. The
process is what bounds time and memory, and SQLite's authorizer is what keeps the statement from any other file.
"""

import json
import math
import re
import signal
import sqlite3
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from functools import partial
from itertools import count
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

import anyio

from duale_tui.documents.readers import UnreadableError
from duale_tui.documents.readers.document import MEGABYTE
from duale_tui.documents.readers.formats import DELIMITED, SPREADSHEETS, suffix_of
from duale_tui.storage.child_main import limit_resources

if TYPE_CHECKING:
    from duale_tui.library.data_tables import Column, Conventions, DataTable

MOST_ROWS = 1_000
MOST_FILES_DESCRIBED = 20
STATEMENT_SECONDS = 10
SECONDS_IN_ALL = 90
LONGEST_VALUE = 10 * MEGABYTE
LONGEST_VALUE_SHOWN = 2_000
DATABASE_MEMORY = 500 * MEGABYTE

_ALLOWED = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)
_QUOTED = re.compile(r"""'[^']*'|`[^`]*`|\[[^\]]*\]|--[^\n]*|/\*.*?\*/|"((?:[^"]|"")*)\"""", re.DOTALL)
_TYPES = {int: "INTEGER", float: "REAL", str: "TEXT"}


class QueryError(Exception):
    """Its message is whole sentences, which say what to change."""


def holds_tables(name: str) -> bool:
    return suffix_of(name) in (*DELIMITED, *SPREADSHEETS)


async def query(
    files: Mapping[str, Path],
    sql: str,
    *,
    text_encoding: str,
    decimal_mark: str | None = None,
    date_order: str | None = None,
) -> dict[str, Any]:
    """Return the columns and rows that `sql` selects from `files`, given by name. With no `sql`, list the tables."""
    paths = {name: str(path) for name, path in files.items()}
    request = json.dumps([paths, sql, [text_encoding, decimal_mark, date_order], STATEMENT_SECONDS]).encode()
    try:
        with anyio.fail_after(SECONDS_IN_ALL):
            command = [sys.executable, "-P", "-m", __name__]
            child = await anyio.run_process(command, input=request, check=False, start_new_session=True)
    except TimeoutError:
        raise QueryError(f"The query took more than {SECONDS_IN_ALL} seconds. Use fewer or smaller tables.") from None
    if child.returncode:
        raise QueryError("Reading the tables crashed, so one of their files may be damaged or too large.")
    reply: dict[str, Any] = json.loads(child.stdout)
    if "error" in reply:
        raise QueryError(reply["error"])
    return reply


def table_names(documents: Iterable[str]) -> dict[str, str]:
    """Name each file's table after the file. Where two would be alike, each has its folder and suffix too."""
    stems = {document: _identifier(PurePosixPath(document).stem) for document in sorted(documents)}
    uses = Counter(stems.values())
    names: dict[str, str] = {}
    for document, stem in stems.items():
        name = stem if uses[stem] == 1 else _identifier(document)
        while name in names or (name != stem and name in uses):
            name += "_"
        names[name] = document
    return names


def _identifier(text: str) -> str:
    name = re.sub(r"[\W_]+", "_", text.lower()).strip("_")
    return name if name[:1].isalpha() and not name.startswith("sqlite_") else f"t_{name}"


def _quoted(name: str, mark: str = '"') -> str:
    return mark + name.replace(mark, mark * 2) + mark


class _Database:
    """It is used once, in the child process."""

    def __init__(self, files: Mapping[str, str], conventions: "Conventions") -> None:
        self._files, self._conventions = files, conventions
        self._documents = table_names(files)
        self._tables: dict[str, tuple[str, DataTable]] = {}
        self._unread: dict[str, str] = {}
        self._read: set[tuple[str | None, str | None]] = set()
        self._refusal = ""
        """Why a callback stopped the statement. SQLite passes on no message of theirs."""
        self._connection = sqlite3.connect(":memory:", isolation_level=None)
        self._connection.execute("PRAGMA temp_store = MEMORY")
        self._connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, LONGEST_VALUE)
        self._connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)

    def answer(self, sql: str, seconds: float) -> dict[str, Any]:
        if not sql.strip():
            self._load(list(self._documents)[:MOST_FILES_DESCRIBED])
            return self._catalogue()
        words = set(re.findall(r"\w+", sql.lower()))
        named = [name for name in self._documents if any(f"{word}_".startswith(f"{name}_") for word in words)]
        lists_tables = words & {"sqlite_master", "sqlite_schema"}
        self._load(named or (list(self._documents)[:MOST_FILES_DESCRIBED] if lists_tables else []))
        deadline = time.monotonic() + seconds
        try:
            return self._select(sql, deadline)
        except (sqlite3.Error, sqlite3.Warning, UnicodeError) as error:
            if time.monotonic() > deadline:
                raise QueryError(f"The statement ran for more than the limit of {seconds:g} seconds.") from None
            raise QueryError(self._refusal or f"SQLite says: {str(error).rstrip('.')}. {self._hint()}") from None

    def _load(self, names: list[str]) -> None:
        from duale_tui.library.data_tables import tables_of

        for name in names:
            document = self._documents[name]
            try:
                tables = tables_of(Path(self._files[document]), self._conventions)
            except UnreadableError as error:
                self._unread[name] = f"{document} cannot be read as a table: {error}."
                continue
            has_sheets = len({table.sheet for table in tables}) > 1
            for table in tables:
                own = stem = _identifier(f"{name}_{table.sheet}") if has_sheets else name
                for number in count(2):
                    if own not in self._tables and (own == name or own not in self._documents):
                        break
                    own = f"{stem}_{number}"
                if own != stem and stem in self._tables and self._tables[stem][0] == document:
                    self._tables[stem][1].notes.append(f"Another table follows it in the file: {own}.")
                self._tables[own] = document, table
                columns = ", ".join(f"{_quoted(column.name)} {column.type}" for column in table.columns)
                self._connection.execute(f"CREATE TABLE {_quoted(own)} ({columns})")
                insert = f"INSERT INTO {_quoted(own)} VALUES ({', '.join('?' * len(table.columns))})"
                self._connection.executemany(insert, zip(*(column.cells for column in table.columns), strict=True))

    def _select(self, sql: str, deadline: float) -> dict[str, Any]:
        connection = self._connection
        connection.execute("PRAGMA query_only = ON")
        connection.set_authorizer(self._authorize)
        connection.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
        for function in ("sum", "total", "avg"):
            connection.create_window_function(function, 1, partial(_StrictSum, function, self._refuse_text))
        # SQLite takes an unknown name in double quotes for a string, so a misspelt column would give a wrong answer.
        checked = _QUOTED.sub(lambda name: _quoted(name[1].replace('""', '"'), "`") if name[1] else name[0], sql)
        connection.execute(f"EXPLAIN {checked}").close()
        self._refuse_arithmetic_on_text(sql)
        cursor = connection.execute(sql)
        rows = [[_shown(value) for value in row] for row in cursor.fetchmany(MOST_ROWS + 1)]
        notes = [f"Only the first {MOST_ROWS:,} rows are shown."] if rows[MOST_ROWS:] else []
        declared: dict[str, str] = {}
        for name, (_, table) in self._tables.items():
            used = [column for column in table.columns if (name, column.name) in self._read]
            declared |= {column.name: column.type for column in used}
            notes += [f"{name}: {note}" for note in table.notes if used or (name, "") in self._read]
            notes += [f"{name}.{column.name}: {column.note}" for column in used if column.note]
        columns = [
            {"name": name, "type": _type_of([row[index] for row in rows], declared.get(name))}
            for index, (name, *_) in enumerate(cursor.description or ())
        ]
        return {"columns": columns, "rows": rows[:MOST_ROWS], "notes": notes}

    def _authorize(self, action: int, first: str | None, second: str | None, *_: str | None) -> int:
        if action == sqlite3.SQLITE_READ:
            self._read.add((first, second))
        if action in _ALLOWED and (action, second) != (sqlite3.SQLITE_FUNCTION, "load_extension"):
            return sqlite3.SQLITE_OK
        self._refusal = "Only a SELECT over the tables is allowed. Leave out sql to see the tables and their columns."
        return sqlite3.SQLITE_DENY

    def _text_columns_read(self) -> list["Column"]:
        return [
            column
            for name, (_, table) in self._tables.items()
            for column in table.columns
            if column.type not in ("INTEGER", "REAL") and (name, column.name) in self._read
        ]

    def _refuse_text(self, reason: str) -> None:
        notes = [f"{column.name}: {column.note}" for column in self._text_columns_read() if column.note]
        self._refusal = " ".join([reason, *notes])

    def _refuse_arithmetic_on_text(self, sql: str) -> None:
        """SQLite takes "1,5" for 1 and "2024-03-01" for 2024, and holds "9" greater than "10"."""
        bare = _QUOTED.sub(lambda part: part[0] if part[0][0] in '"`[' else " ? ", sql)
        for column in self._text_columns_read():
            name = rf"(?:\w+\.)?[\"`\[]?(?<!\w){re.escape(column.name)}(?!\w)[\"`\]]?"
            uses = [
                rf"[-+*/%]\s*{name}(?!\s*\()",
                rf"{name}\s*(?:[+*/%]|-(?!>))",
                rf"\b(?:abs|round)\(\s*{name}\s*[,)]",
            ]
            if column.type == "TEXT" and column.note:  # It was meant as numbers or dates.
                uses += [rf"\b(?:min|max|cast)\(\s*{name}\s*(?:[,)]|as\b)", rf"{name}\s*(?:<(?!>)|>|between\b)"]
            if re.search("|".join(uses), bare, re.IGNORECASE):
                advice = "Use julianday() on it." if column.type != "TEXT" else column.note
                reason = f"{column.name} holds text, which SQLite would misread as a number here."
                raise QueryError(f"{reason} {advice}".strip())

    def _catalogue(self) -> dict[str, Any]:
        tables = [
            {
                "table": name,
                "document": f"{document}, sheet {table.sheet}" if table.sheet else document,
                "rows": len(table.columns[0].cells),
                "columns": {column.name: column.type for column in table.columns},
                "first_row": [_shown(cell, 60) for column in table.columns for cell in column.cells[:1]],
                "notes": [*table.notes, *(f"{column.name}: {column.note}" for column in table.columns if column.note)],
            }
            for name, (document, table) in self._tables.items()
        ]
        notes = list(self._unread.values())
        if others := list(self._documents)[MOST_FILES_DESCRIBED:]:
            notes.append(f"{len(others):,} more, whose columns SELECT * FROM name LIMIT 1 shows: {_some(others)}.")
        return {"tables": tables, "notes": notes}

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


def _shown(value: object, longest: int = LONGEST_VALUE_SHOWN) -> object:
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


def _main() -> None:
    from duale_tui.library.data_tables import Conventions

    limit_resources()
    signal.alarm(SECONDS_IN_ALL + 5)  # in case the parent is gone
    sqlite3.connect(":memory:").execute(f"PRAGMA hard_heap_limit = {DATABASE_MEMORY}")  # It holds for the process.
    files, sql, conventions, seconds = json.load(sys.stdin)
    try:
        reply = _Database(files, Conventions(*conventions)).answer(sql, seconds)
    except QueryError as error:
        reply = {"error": str(error)}
    except MemoryError:
        reply = {"error": "The query needs more memory than its limit. Select less, or use smaller tables."}
    json.dump(reply, sys.stdout)


if __name__ == "__main__":
    _main()
