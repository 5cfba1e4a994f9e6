"""A private, versioned SQLite file that several processes share, used off the event loop.

All access is a query: a function of a connection, run in a thread and in a transaction, so that it takes effect whole
or not at all. The file has a write-ahead log and each process has two connections, so reads never wait for writes.
Writes queue in the `Writer`, which `writer.py` describes.

The format's number is SQLite's `user_version`. Opening migrates an older file, and every transaction checks the number
again, since a newer duale-tui may migrate the file while this one has it open.

A file that cannot be used is never changed or replaced: it gives a `StorageError` that names it and the next step. One
that only cannot be written, as on a full disk, is copied into memory, so that it can still be read.
"""

import fcntl
import os
import sqlite3
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, closing, contextmanager
from pathlib import Path
from typing import TypeAlias, TypeVar

import anyio

from duale_tui.sdk.errors import StorageError
from duale_tui.storage.suspending import delaying_suspension, suspend_between_transactions
from duale_tui.storage.writer import Backlog, LockedError, Query, Writer

T = TypeVar("T")
Migration: TypeAlias = str | Sequence[str | Query[None]]
"""One change of format: an SQL script, or several scripts and functions that run in order."""

LEAST_SQLITE = (3, 34)
LOCK_WAIT_SECONDS = 5.0

_ADVICE = {
    sqlite3.SQLITE_FULL: "the disk is full. Free some space.",
    sqlite3.SQLITE_IOERR: "the disk reported an error, and may be full. Check it.",
    sqlite3.SQLITE_READONLY: "it is read-only. Make it writable, or choose another --data-dir.",
    sqlite3.SQLITE_CANTOPEN: "it cannot be opened. Check that its folder is writable, or choose another --data-dir.",
    sqlite3.SQLITE_BUSY: "another program has it locked. Close that program.",
    sqlite3.SQLITE_CORRUPT: "it is damaged. It was left as it is: move it away to start a new one.",
    sqlite3.SQLITE_NOTADB: "it is damaged, or not a database. It was left as it is: move it away to start a new one.",
}
_UNWRITABLE = {sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN}


@contextmanager
def storage_faults(path: Path | None) -> Iterator[None]:
    """Turn trouble with a stored file into a `StorageError` that names it."""
    try:
        yield
    except OSError as error:
        cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise StorageError(
            f"Cannot use {error.filename or path}: {cause}. Put that right, or choose another --data-dir."
        ) from error
    except sqlite3.DatabaseError as error:
        # An error with no advice is a bug in our SQL, and must not be reported as trouble with the disk.
        if _primary_code(error) not in _ADVICE:
            raise
        raise _fault(path, _primary_code(error)) from error


def _primary_code(error: sqlite3.DatabaseError) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def _fault(path: Path | None, code: int) -> StorageError:
    kind = LockedError if code == sqlite3.SQLITE_BUSY else StorageError
    return kind(f"Cannot use {path}: {_ADVICE[code]}")


class _Connection:
    """A connection that one thread uses at a time."""

    def __init__(self, db: sqlite3.Connection, path: Path | None) -> None:
        self.db, self._path = db, path
        self._lock = threading.Lock()

    @contextmanager
    def in_use(self) -> Iterator[sqlite3.Connection]:
        with self._lock, delaying_suspension(), storage_faults(self._path):
            yield self.db

    def close(self) -> None:
        with self.in_use() as db:
            db.close()


class Database:
    def __init__(
        self, path: Path | None, version: int, writing: _Connection, reading: _Connection, fault: StorageError | None
    ) -> None:
        self.path = path
        self.unwritable = fault
        """Why the file could be opened only for reading."""
        self._version, self._writing, self._reading = version, writing, reading
        self._writer = Writer(self._write_now)
        self._reading_thread = anyio.CapacityLimiter(1)

    async def read(self, query: Query[T]) -> T:
        return await anyio.to_thread.run_sync(
            self._transact, self._reading, ["BEGIN"], query, limiter=self._reading_thread
        )

    async def write(self, query: Query[T], *, durable: bool = True) -> T:
        """Every write survives the process being killed. A durable one survives a power cut too, and is slower.

        The query may run twice, so it must change nothing but the database.
        """
        return await self._writer.write(query, durable=durable)

    async def change(self, statement: str, *parameters: object) -> int:
        """Write one statement that need not survive a power cut. Return how many rows it changed."""
        return await self.write(lambda db: db.execute(statement, parameters).rowcount, durable=False)

    def backlog(
        self,
        store: Callable[[sqlite3.Connection, Sequence[T]], None],
        on_tried: Callable[[Sequence[T]], None] | None = None,
    ) -> Backlog[T]:
        """Return a way to write items in batches, without waiting for them."""
        return Backlog(self._writer, store, on_tried)

    async def erase(self, query: Query[T]) -> T:
        """Write a deletion, and leave no copy of what it deleted. That rewrites the whole file."""
        result = await self.write(query)
        await anyio.to_thread.run_sync(self._scrub)
        return result

    def _write_now(self, query: Query[T], durable: bool) -> T:
        if self.unwritable:
            raise StorageError(f"{self.unwritable} Then start duale-tui again.")
        synchronous = "FULL" if durable else "NORMAL"
        return self._transact(self._writing, [f"PRAGMA synchronous = {synchronous}", "BEGIN IMMEDIATE"], query)

    def _transact(self, connection: _Connection, opening: Sequence[str], query: Query[T]) -> T:
        with connection.in_use() as db, db:
            for statement in opening:
                db.execute(statement)
            _format_of(db, self.path, self._version)  # raises if a newer duale-tui has migrated the file
            return query(db)

    def _scrub(self) -> None:
        """Rewrite the file and empty its write-ahead log, so that neither holds deleted rows."""

        def empty_the_log() -> bool:
            is_blocked, _, _ = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            return not is_blocked

        with self._writing.in_use() as db:
            # secure_delete misses the copies that rows leave behind when SQLite moves them between pages.
            db.execute("VACUUM")
            if not _keep_trying(empty_the_log, LOCK_WAIT_SECONDS):
                raise StorageError(
                    f"What was erased is still in {self.path}-wal, as another program is reading that. "
                    "Close that program, then run any duale-tui command."
                )

    def _close(self) -> None:
        self._writer.close()
        self._reading.close()
        self._writing.close()


@asynccontextmanager
async def open_database(
    path: Path | None, migrations: Sequence[Migration], check_upgrade: Callable[[], None] | None = None
) -> AsyncIterator[Database]:
    """Open `path`, or a database in memory if it is None. Closing it writes what any backlog still holds.

    `migrations[n]` takes format n to format n + 1. A released one is never edited.
    `check_upgrade` runs before a file of an older format is changed, and raises if the file must stay as it is.
    """
    suspend_between_transactions()
    writing, reading, fault = await anyio.to_thread.run_sync(_open, path, migrations, check_upgrade)
    database = Database(path, len(migrations), writing, reading, fault)
    try:
        yield database
    finally:
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(database._close)


def _check_sqlite() -> None:
    """Raise `StorageError` unless this Python's SQLite can run our SQL."""
    subject = f"This Python's SQLite ({sqlite3.sqlite_version})"
    advice = "such as one from python.org, Homebrew or uv."
    if sqlite3.sqlite_version_info < LEAST_SQLITE:
        least = ".".join(map(str, LEAST_SQLITE))
        raise StorageError(f"{subject} is too old: duale-tui needs {least} or later. Use a newer Python, {advice}")
    with closing(sqlite3.connect(":memory:")) as db:
        for module, probe in (("FTS5", "CREATE VIRTUAL TABLE a USING fts5 (b)"), ("JSON", "SELECT json('1')")):
            try:
                db.execute(probe)
            except sqlite3.OperationalError as error:
                raise StorageError(
                    f"{subject} was built without {module}. Use a Python that has it, {advice}"
                ) from error


def _connect(path: Path | None) -> sqlite3.Connection:
    db = sqlite3.connect(path or ":memory:", timeout=LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False)
    db.row_factory = sqlite3.Row
    db.execute("PRAGMA secure_delete = ON")
    # On macOS, fsync leaves data in the drive's own cache. Other systems ignore this setting.
    db.execute("PRAGMA fullfsync = ON")
    return db


def _open(
    path: Path | None, migrations: Sequence[Migration], check_upgrade: Callable[[], None] | None
) -> tuple[_Connection, _Connection, StorageError | None]:
    """Return the connection for writing, the one for reading, and why the file cannot be written."""
    _check_sqlite()
    if path is None:
        only = _Connection(_migrated(_connect(None), None, migrations), None)
        return only, only, None
    with delaying_suspension(), storage_faults(path), _folder_lock(path.parent):
        if not path.exists():
            path.touch(mode=0o600)
        try:
            writing = _migrated(_connect(path), path, migrations, check_upgrade)
            return _Connection(writing, path), _Connection(_connect(path), path), None
        except sqlite3.DatabaseError as error:
            if _primary_code(error) not in _UNWRITABLE:
                raise
            copy = _Connection(_migrated(_copy_in_memory(path), path, migrations), path)
            return copy, copy, _fault(path, _primary_code(error))


def _copy_in_memory(path: Path) -> sqlite3.Connection:
    """Read a database in a folder that cannot be written.

    SQLite creates a `-shm` file even to read. If it cannot, no other process has the database open either, so it is
    safe to read without locks.
    """
    log = path.with_name(f"{path.name}-wal")
    has_log = log.exists() and log.stat().st_size > 0
    how = "mode=ro&vfs=unix-none" if has_log else "immutable=1"  # both take no locks, but the second ignores the log
    copy = _connect(None)
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?{how}", uri=True)) as stored:
        stored.execute("PRAGMA locking_mode = EXCLUSIVE")  # which keeps the log's index in private memory
        stored.backup(copy)
    return copy


@contextmanager
def _folder_lock(folder: Path) -> Iterator[None]:
    # SQLite does not wait for a lock when it switches to a write-ahead log, so two first starts would collide.
    def lock() -> bool:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        # Wait longer than for a file, since the process that has this lock may itself be waiting for one.
        if not _keep_trying(lock, 4 * LOCK_WAIT_SECONDS):
            raise _fault(folder, sqlite3.SQLITE_BUSY)
        yield
    finally:
        os.close(descriptor)


def _keep_trying(attempt: Callable[[], bool], seconds: float) -> bool:
    limit = time.monotonic() + seconds
    while not attempt():
        if time.monotonic() >= limit:
            return False
        time.sleep(0.005)
    return True


def _format_of(db: sqlite3.Connection, path: Path | None, newest: int) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > newest:
        raise StorageError(
            f"Cannot use {path}: it has format {version}, and this duale-tui reads up to {newest}. "
            "It was left as it is: upgrade duale-tui."
        )
    return version


def _migrated(
    db: sqlite3.Connection,
    path: Path | None,
    migrations: Sequence[Migration],
    check_upgrade: Callable[[], None] | None = None,
) -> sqlite3.Connection:
    try:
        version = _format_of(db, path, len(migrations))
        if version <= 0 and db.execute("SELECT 1 FROM sqlite_master").fetchone():
            raise StorageError(
                f"Cannot use {path}: it is another program's database. It was left as it is: move it away."
            )
        db.execute("PRAGMA journal_mode = WAL").close()
        if version < len(migrations):
            # All the steps are one transaction, so that an interruption leaves a file that its own release can open.
            db.execute("BEGIN IMMEDIATE")
            if check_upgrade and version > 0:  # under the write lock, so that no work begins after the check
                check_upgrade()
            for step in migrations[version:]:
                _run_step(db, step)
            db.execute(f"PRAGMA user_version = {len(migrations)}")
            db.execute("COMMIT")
        # Turned on last: with it, a migration that rebuilds a table would delete every row that refers to that table.
        db.execute("PRAGMA foreign_keys = ON")
    except BaseException:
        db.close()
        raise
    return db


def _run_step(db: sqlite3.Connection, step: Migration) -> None:
    for part in [step] if isinstance(step, str) else step:
        if isinstance(part, str):
            _run_script(db, part)
        else:
            part(db)


def _run_script(db: sqlite3.Connection, script: str) -> None:
    """Run each statement of a script. `executescript` would commit the open transaction first."""
    statement = ""
    for piece in script.split(";"):
        statement += f"{piece};"
        if sqlite3.complete_statement(statement):
            db.execute(statement)
            statement = ""
