"""A private, versioned SQLite file that several processes share, used off the event loop."""

import fcntl
import os
import sqlite3
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import TypeVar

import anyio

from duale_tui.sdk.errors import StorageError

T = TypeVar("T")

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
        # The low byte is the primary code. Anything not listed is a fault in our SQL, and must not pass for the disk's.
        if (advice := _ADVICE.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)) is None:
            raise
        raise StorageError(f"Cannot use {path}: {advice}") from error


class Database:
    """Each job is a function of a connection, and runs in one transaction. Reads never wait for writes."""

    def __init__(self, path: Path | None, writer: sqlite3.Connection, reader: sqlite3.Connection) -> None:
        self.path = path
        self._writer, self._reader = writer, reader
        self._writing = anyio.CapacityLimiter(1)
        self._reading = self._writing if reader is writer else anyio.CapacityLimiter(1)

    async def read(self, job: Callable[[sqlite3.Connection], T]) -> T:
        return await anyio.to_thread.run_sync(self._transact, self._reader, ["BEGIN"], job, limiter=self._reading)

    async def write(self, job: Callable[[sqlite3.Connection], T], *, durable: bool = True) -> T:
        """Every write survives the process being killed. A durable one survives a power cut too, and is slower."""
        opening = [f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}", "BEGIN IMMEDIATE"]
        return await anyio.to_thread.run_sync(self._transact, self._writer, opening, job, limiter=self._writing)

    async def erase(self, job: Callable[[sqlite3.Connection], T]) -> T:
        """Write a deletion, and leave no copy of what it deleted in the write-ahead log."""

        def empty_log() -> None:
            with storage_faults(self.path):
                self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").close()

        result = await self.write(job)
        await anyio.to_thread.run_sync(empty_log, limiter=self._writing)
        return result

    def _transact(self, db: sqlite3.Connection, opening: list[str], job: Callable[[sqlite3.Connection], T]) -> T:
        with storage_faults(self.path), db:
            for statement in opening:
                db.execute(statement)
            return job(db)

    async def _close(self) -> None:
        await anyio.to_thread.run_sync(self._reader.close, limiter=self._reading)
        await anyio.to_thread.run_sync(self._writer.close, limiter=self._writing)


@asynccontextmanager
async def open_database(path: Path | None, migrations: Sequence[str]) -> AsyncIterator[Database]:
    """Open `path`, or a database in memory if it is None.

    `migrations[n]` is the SQL that takes format n to format n + 1. A released one is never edited.
    """
    database = Database(path, *await anyio.to_thread.run_sync(_open, path, migrations))
    try:
        yield database
    finally:
        with anyio.CancelScope(shield=True):
            await database._close()


def _connect(path: Path | None) -> sqlite3.Connection:
    db = sqlite3.connect(path or ":memory:", timeout=LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False)
    db.row_factory = sqlite3.Row
    db.execute("PRAGMA foreign_keys = ON")
    db.execute("PRAGMA secure_delete = ON")
    return db


def _open(path: Path | None, migrations: Sequence[str]) -> tuple[sqlite3.Connection, sqlite3.Connection]:
    if path is None:
        db = _connect(None)
        db.executescript(";".join(migrations))
        return db, db
    with storage_faults(path), _alone_in(path.parent):
        if not path.exists():
            path.touch(mode=0o600)
        db = _connect(path)
        try:
            _migrate(db, path, migrations)
            return db, _connect(path)
        except BaseException:
            db.close()
            raise


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    # SQLite does not wait for a lock when it switches to a write-ahead log, so two first starts would collide.
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _migrate(db: sqlite3.Connection, path: Path, migrations: Sequence[str]) -> None:
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > len(migrations):
        raise StorageError(
            f"Cannot use {path}: it has format {version}, and this duale-tui reads up to {len(migrations)}. "
            "It was left as it is: upgrade duale-tui."
        )
    if version == 0 and db.execute("SELECT 1 FROM sqlite_master").fetchone():
        raise StorageError(f"Cannot use {path}: it is another program's database. It was left as it is: move it away.")
    db.execute("PRAGMA journal_mode = WAL").close()
    for number, script in enumerate(migrations[version:], version + 1):
        db.executescript(f"BEGIN IMMEDIATE; {script}; PRAGMA user_version = {number}; COMMIT")
