"""The one place where writes to a database are batched.

Each database has a `Writer`: a queue of writes, and a thread that commits them. A write is a function of a connection,
and is due at some instant. The thread takes all that are due, and commits them in one transaction, so that they share
one wait for the disk. If that fails it tries each alone, so that one bad write costs the others nothing. A write may
therefore run twice, and must change nothing but the database.

There are two ways into the queue:

- `Writer.write` is due at once, and its caller waits. A write that fails is the caller's to repeat.
- A `Backlog` collects items, such as events, for one write that is due a little later. Nobody has to wait for it. If it
  fails, its items go back in front of any newer ones, and are tried again. So items reach the disk in order, and none
  is lost to a full or locked disk. Only an item that can never be stored is dropped, so that it holds up no other.

A write can be cancelled until the thread takes it. After that its caller hears how it ended.
"""

import asyncio
import logging
import math
import sqlite3
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, TypeAlias, TypeVar
from weakref import WeakSet

import anyio
import anyio.lowlevel

from duale_tui.sdk.errors import StorageError

logger = logging.getLogger(__name__)

T = TypeVar("T")
Query: TypeAlias = Callable[[sqlite3.Connection], T]

BATCH_SECONDS = 0.2
RETRY_SECONDS = 1.0


class LockedError(StorageError):
    """Another program kept the file locked for as long as a write waits."""


@dataclass(eq=False)
class _Write:
    query: Query[Any]
    durable: bool
    due: float
    """By `time.monotonic`."""
    outcome: Future[Any] = field(default_factory=Future)

    @property
    def is_waiting(self) -> bool:
        return not (self.outcome.running() or self.outcome.done())


class Writer:
    def __init__(self, transact: Callable[[Query[list[Any]], bool], list[Any]]) -> None:
        """`transact` runs a query in a transaction, which is durable or not."""
        self._transact = transact
        self._queue: list[_Write] = []
        self._changed = threading.Condition()
        self._is_closed = self._is_committing = False
        self._loop = asyncio.get_running_loop()
        self._thread = threading.Thread(target=self._serve, name="database writer", daemon=True)
        self._thread.start()
        _writers.add(self)

    @property
    def is_busy(self) -> bool:
        with self._changed:
            return self._is_committing or any(write.due <= time.monotonic() for write in self._queue)

    async def write(self, query: Query[T], *, durable: bool) -> T:
        await anyio.lowlevel.checkpoint_if_cancelled()
        write = self._enqueue(query, durable, delay=0)
        ended = self._ending_of(write)
        try:
            await ended.wait()
        except asyncio.CancelledError:
            # anyio repeats its cancellation at the next await. asyncio does not, so that one cannot be put off.
            is_from_anyio = anyio.current_effective_deadline() == -math.inf
            if write.outcome.cancel() or not is_from_anyio:
                raise
            with anyio.CancelScope(shield=True):
                await ended.wait()
        result: T = write.outcome.result()
        return result

    def close(self) -> None:
        """Try once more whatever is waiting, and end the thread. This blocks."""
        with self._changed:
            self._is_closed = True
            self._changed.notify()
        self._thread.join()

    def _enqueue(self, query: Query[Any], durable: bool, delay: float) -> _Write:
        write = _Write(query, durable, time.monotonic() + delay)
        with self._changed:
            if self._is_closed:
                write.outcome.set_exception(StorageError("The data folder has been closed."))
            else:
                self._queue.append(write)
                self._changed.notify()
        return write

    def _hurry(self, write: _Write) -> None:
        with self._changed:
            write.due = 0
            self._changed.notify()

    def _ending_of(self, write: _Write) -> anyio.Event:
        ended = anyio.Event()
        write.outcome.add_done_callback(lambda _: self._on_loop(ended.set))
        return ended

    def _on_loop(self, callback: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # the loop has closed, so nobody is left to tell
            self._loop.call_soon_threadsafe(callback)

    def _serve(self) -> None:
        while self._queue or not self._is_closed:
            self._commit(self._take_due())
        self._is_committing = False

    def _take_due(self) -> list[_Write]:
        """Return the writes that are due. If there is none, wait until that may have changed."""
        with self._changed:
            now = math.inf if self._is_closed else time.monotonic()
            due = [write for write in self._queue if write.due <= now]
            self._queue = [write for write in self._queue if write.due > now]
            self._is_committing = bool(due)
            if not due and not self._is_closed:
                self._changed.wait(min((write.due - now for write in self._queue), default=None))
            return [write for write in due if write.outcome.set_running_or_notify_cancel()]

    def _commit(self, writes: Sequence[_Write]) -> None:
        if not writes:
            return
        durable = any(write.durable for write in writes)
        try:
            results = self._transact(lambda db: [write.query(db) for write in writes], durable)
        except BaseException as error:  # noqa: BLE001 - its caller raises it
            # Trying each alone against a locked file would only make each wait for the lock again.
            is_final = len(writes) == 1 or isinstance(error, LockedError)
            for write in writes:
                if is_final:
                    write.outcome.set_exception(error)
                else:
                    self._commit([write])
        else:
            for write, result in zip(writes, results, strict=True):
                write.outcome.set_result(result)


_writers: WeakSet[Writer] = WeakSet()


def is_a_write_under_way() -> bool:
    """A test's clock stands still until there is none."""
    return any(writer.is_busy for writer in list(_writers))


class Backlog(Generic[T]):
    def __init__(
        self,
        writer: Writer,
        store: Callable[[sqlite3.Connection, Sequence[T]], None],
        on_tried: Callable[[Sequence[T]], None] | None = None,
    ) -> None:
        """`store` writes a batch. `on_tried` is given each batch on the event loop, once `fault` tells how it went."""
        self.fault: StorageError | None = None
        """Why the last batch could not be written."""
        self._writer, self._store, self._on_tried = writer, store, on_tried
        self._latest: _Write | None = None
        self._items: list[T] = []
        """The batch of `_latest`. It grows only while that is waiting, and under the writer's lock."""

    @property
    def size(self) -> int:
        return len(self._items)

    def add(self, item: T, *, durable: bool = False, urgent: bool = False) -> None:
        """Write an item with the next batch. An `urgent` one makes that due now, unless writing is failing."""
        with self._writer._changed:
            write = self._waiting_write(BATCH_SECONDS)
            write.durable |= durable
            self._items.append(item)
        if urgent and not self.fault:
            # Only once the caller yields, so that what it adds in one go shares a transaction.
            self._writer._loop.call_soon(self._writer._hurry, write)

    async def flush(self) -> None:
        """Return once all that was added so far is written, or raise `StorageError` and keep it for the next try."""
        with self._writer._changed:
            write = self._latest
            if write is None:
                return
            self._writer._hurry(write)
        with anyio.CancelScope(shield=True):
            await self._writer._ending_of(write).wait()
        error = write.outcome.exception()
        if error:
            raise StorageError(str(_as_fault(error))) from error

    def _waiting_write(self, delay: float) -> _Write:
        if self._latest is None or not self._latest.is_waiting:
            items = self._items = []
            write = self._latest = self._writer._enqueue(lambda db: self._store_sound(db, items), False, delay)
            write.outcome.add_done_callback(lambda _: self._after(write, items))
        return self._latest

    def _store_sound(self, db: sqlite3.Connection, items: Sequence[T]) -> None:
        """Store all but the items that are themselves at fault, which are found by halving the batch."""
        db.execute("SAVEPOINT batch")
        try:
            self._store(db, items)
        except Exception as error:
            if type(error) in (sqlite3.OperationalError, sqlite3.DatabaseError):  # the file's fault, not an item's
                raise
            db.execute("ROLLBACK TO batch")
            if len(items) == 1:
                logger.exception("An event could not be saved")
            else:
                middle = len(items) // 2
                self._store_sound(db, items[:middle])
                self._store_sound(db, items[middle:])
        db.execute("RELEASE batch")

    def _after(self, write: _Write, items: list[T]) -> None:
        """This runs in the writer's thread, before it takes another write."""
        error = write.outcome.exception()
        with self._writer._changed:
            if error and not self._writer._is_closed:
                retry = self._waiting_write(RETRY_SECONDS)
                retry.durable |= write.durable
                self._items[:0] = items
            elif not error and write is self._latest:
                self._latest, self._items = None, []
        self._writer._on_loop(partial(self._report, items, error))

    def _report(self, items: Sequence[T], error: BaseException | None) -> None:
        if error and not self.fault:
            logger.warning("%s", error, exc_info=None if isinstance(error, StorageError) else error)
        self.fault = _as_fault(error) if error else None
        if self._on_tried:
            self._on_tried(items)


def _as_fault(error: BaseException) -> StorageError:
    if isinstance(error, StorageError):
        return error
    return StorageError(f"An internal error ({type(error).__name__}) keeps events from being saved. The log has more.")
