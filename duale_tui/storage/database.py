"""A private, versioned SQLite file that several processes share, used off the event loop."""

import fcntl
import math
import os
import sqlite3
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, TypeVar

import anyio
import anyio.lowlevel

from duale_tui.sdk.errors import StorageError

T = TypeVar("T")
Migration: TypeAlias = str | Sequence[str | Callable[[sqlite3.Connection], None]]
"""One change of format: an SQL script, or several scripts and functions that run in order, in one transaction."""
UpgradeCheck: TypeAlias = Callable[[sqlite3.Connection], None]

LOCK_WAIT_SECONDS = 5.0

_CANCEL_WITHIN_SECONDS = 0.1
_ROWS_AT_ONCE = 16
"""Each number of rows is another statement for sqlite3 to keep compiled."""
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
_NO_FTS5 = (
    f"this Python's SQLite ({sqlite3.sqlite_version}) was built without FTS5, which search needs. "
    "Use a Python that has it, such as one from python.org, Homebrew or uv."
)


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
        if "no such module: fts5" in str(error):
            raise StorageError(f"Cannot use {path or 'a database in memory'}: {_NO_FTS5}") from error
        # Anything not listed is a fault in our SQL, and must not pass for the disk's.
        if _primary_code(error) not in _ADVICE:
            raise
        raise _fault(path, _primary_code(error)) from error


def _primary_code(error: sqlite3.DatabaseError) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def _fault(path: Path | None, code: int) -> StorageError:
    return StorageError(f"Cannot use {path}: {_ADVICE[code]}")


def insert_rows(db: sqlite3.Connection, statement: str, rows: Sequence[Sequence[object]]) -> None:
    """Run `INSERT … VALUES` for many rows at a time. `executemany` would queue for the GIL twice for every row."""
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        part = rows[first : first + _ROWS_AT_ONCE]
        places = ",".join([f"({','.join('?' * len(part[0]))})"] * len(part))
        db.execute(f"{statement} {places}", [value for row in part for value in row])


def _is_locked(error: BaseException) -> bool:
    return isinstance(cause := error.__cause__, sqlite3.DatabaseError) and _primary_code(cause) == sqlite3.SQLITE_BUSY


class _Write(NamedTuple):
    job: Callable[[sqlite3.Connection], Any]
    durable: bool
    outcome: Future[Any]


class Database:
    """Each job is a function of a connection, and takes effect whole or not at all. Reads never wait for writes.

    Writes that wait at the same time share a transaction, and so one wait for the disk. If one of them fails, each is
    run again alone. So a job must change nothing but the database.
    """

    def __init__(
        self,
        path: Path | None,
        version: int,
        writer: sqlite3.Connection,
        reader: sqlite3.Connection,
        unwritable: StorageError | None = None,
    ) -> None:
        self.path = path
        self.unwritable = unwritable
        """Why the file could be opened only for reading."""
        self._version, self._writer, self._reader = version, writer, reader
        self._waiting: deque[_Write] = deque()
        self._turn = anyio.Lock(fast_acquire=True)
        # asyncio can cancel a task out of a shield, which frees its turn while its thread still has the connection.
        self._committing = threading.Lock()
        self._writing = anyio.CapacityLimiter(1)
        self._reading = self._writing if reader is writer else anyio.CapacityLimiter(1)

    async def read(self, job: Callable[[sqlite3.Connection], T]) -> T:
        return await anyio.to_thread.run_sync(self._transact, self._reader, ["BEGIN"], job, limiter=self._reading)

    async def write(self, job: Callable[[sqlite3.Connection], T], *, durable: bool = True) -> T:
        """Every write survives the process being killed. A durable one survives a power cut too, and is slower."""
        if self.unwritable:
            raise StorageError(f"{self.unwritable} Then start duale-tui again.")
        await anyio.lowlevel.checkpoint_if_cancelled()
        outcome: Future[T] = Future()
        self._waiting.append(_Write(job, durable, outcome))
        with ExitStack() as stack:
            stack.callback(outcome.cancel)
            await self._take_turn(outcome)
            stack.callback(self._turn.release)
            if not outcome.done():
                with anyio.CancelScope(shield=True):
                    await anyio.to_thread.run_sync(self._commit_waiting, limiter=self._writing)
            return outcome.result()

    async def erase(self, job: Callable[[sqlite3.Connection], T]) -> T:
        """Write a deletion, and leave no copy of what it deleted. That rewrites the whole file."""
        result = await self.write(job)
        await anyio.to_thread.run_sync(self._scrub, limiter=self._writing)
        return result

    async def _take_turn(self, outcome: Future[Any]) -> None:
        """A write can be cancelled only until some caller's turn begins it. After that, its caller must hear of it."""
        while True:
            with anyio.move_on_after(_CANCEL_WITHIN_SECONDS, shield=True):
                return await self._turn.acquire()
            if anyio.current_effective_deadline() == -math.inf and outcome.cancel():
                await anyio.lowlevel.checkpoint()  # which raises the cancellation

    def _commit_waiting(self) -> None:
        with self._committing:
            writes = [self._waiting.popleft() for _ in range(len(self._waiting))]
            if writes := [write for write in writes if write.outcome.set_running_or_notify_cancel()]:
                self._commit(writes)

    def _commit(self, writes: Sequence[_Write]) -> None:
        durable = any(write.durable for write in writes)
        opening = [f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}", "BEGIN IMMEDIATE"]
        try:
            results = self._transact(self._writer, opening, lambda db: [write.job(db) for write in writes])
        except BaseException as error:  # noqa: BLE001 - its caller raises it
            for write in writes:
                if len(writes) == 1 or _is_locked(error):
                    write.outcome.set_exception(error)
                else:
                    self._commit([write])
        else:
            for write, result in zip(writes, results, strict=True):
                write.outcome.set_result(result)

    def _scrub(self) -> None:
        with self._committing, storage_faults(self.path):
            # secure_delete misses the copies that rows leave behind when SQLite moves them between pages.
            self._writer.execute("VACUUM")
            if not _retry_for_a_while(
                lambda: not self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
            ):
                raise StorageError(
                    f"What was erased is still in {self.path}-wal, as another program is reading that. "
                    "Close that program, then run any duale-tui command."
                )

    def _transact(self, db: sqlite3.Connection, opening: list[str], job: Callable[[sqlite3.Connection], T]) -> T:
        with storage_faults(self.path), db:
            for statement in opening:
                db.execute(statement)
            _format_of(db, self.path, self._version)  # a newer duale-tui may have migrated it meanwhile
            return job(db)

    async def _close(self) -> None:
        def close(db: sqlite3.Connection) -> None:
            with self._committing:
                db.close()

        await anyio.to_thread.run_sync(close, self._reader, limiter=self._reading)
        await anyio.to_thread.run_sync(close, self._writer, limiter=self._writing)


@asynccontextmanager
async def open_database(
    path: Path | None, migrations: Sequence[Migration], check_upgrade: UpgradeCheck | None = None
) -> AsyncIterator[Database]:
    """Open `path`, or a database in memory if it is None. A file that cannot be written can still be read.

    `migrations[n]` is the SQL that takes format n to format n + 1. A released one is never edited.
    `check_upgrade` is shown a file of an older format first, and raises if it must stay as it is.
    """
    database = Database(path, len(migrations), *await anyio.to_thread.run_sync(_open, path, migrations, check_upgrade))
    try:
        yield database
    finally:
        with anyio.CancelScope(shield=True):
            await database._close()


def _connect(path: Path | None) -> sqlite3.Connection:
    db = sqlite3.connect(path or ":memory:", timeout=LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False)
    db.row_factory = sqlite3.Row
    db.execute("PRAGMA secure_delete = ON")
    # On macOS, fsync leaves data in the drive's own cache. Other systems ignore this setting.
    db.execute("PRAGMA fullfsync = ON")
    return db


def _open(
    path: Path | None, migrations: Sequence[Migration], check_upgrade: UpgradeCheck | None
) -> tuple[sqlite3.Connection, sqlite3.Connection, StorageError | None]:
    if path is None:
        with storage_faults(None):
            db = _migrated(_connect(None), None, migrations)
        return db, db, None
    with storage_faults(path), _folder_lock(path.parent):
        if not path.exists():
            path.touch(mode=0o600)
        try:
            return _migrated(_connect(path), path, migrations, check_upgrade), _connect(path), None
        except sqlite3.DatabaseError as error:
            if _primary_code(error) not in _UNWRITABLE:
                raise
            copy = _migrated(_copy_in_memory(path), path, migrations)
            return copy, copy, _fault(path, _primary_code(error))


def _copy_in_memory(path: Path) -> sqlite3.Connection:
    """Read a database in a folder that cannot be written.

    SQLite creates a `-shm` file even to read. If it cannot, no other process has the database open either, so it is
    safe to read without locks.
    """
    log = path.with_name(f"{path.name}-wal")
    how = "mode=ro&vfs=unix-none" if log.exists() and log.stat().st_size else "immutable=1"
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
        # Whoever has the folder may itself be waiting for a locked file.
        if not _retry_for_a_while(lock, 4 * LOCK_WAIT_SECONDS):
            raise _fault(folder, sqlite3.SQLITE_BUSY)
        yield
    finally:
        os.close(descriptor)


def _retry_for_a_while(attempt: Callable[[], bool], seconds: float | None = None) -> bool:
    limit = time.monotonic() + (seconds or LOCK_WAIT_SECONDS)
    while not (worked := attempt()) and time.monotonic() < limit:
        time.sleep(0.005)
    return worked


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
    check_upgrade: UpgradeCheck | None = None,
) -> sqlite3.Connection:
    try:
        version = _format_of(db, path, len(migrations))
        if version <= 0 and db.execute("SELECT 1 FROM sqlite_master").fetchone():
            raise StorageError(
                f"Cannot use {path}: it is another program's database. It was left as it is: move it away."
            )
        if check_upgrade and 0 < version < len(migrations):
            check_upgrade(db)
        db.execute("PRAGMA journal_mode = WAL").close()
        for number, step in enumerate(migrations[version:], version + 1):
            db.execute("BEGIN IMMEDIATE")
            for part in [step] if isinstance(step, str) else step:
                if isinstance(part, str):
                    _run_script(db, part)
                else:
                    part(db)
            db.execute(f"PRAGMA user_version = {number}")
            db.execute("COMMIT")
        # Only now, or a migration that rebuilds a table would delete every row that refers to it.
        db.execute("PRAGMA foreign_keys = ON")
    except BaseException:
        db.close()
        raise
    return db


def _run_script(db: sqlite3.Connection, script: str) -> None:
    """Run each statement of a script. `executescript` would commit the open transaction first."""
    statement = ""
    for piece in script.split(";"):
        statement += f"{piece};"
        if sqlite3.complete_statement(statement):
            db.execute(statement)
            statement = ""
