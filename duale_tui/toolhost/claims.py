"""Who took each Tool Call, how it ended, and which Tasks had a Stop. Every process on a data folder shares it."""

import sqlite3
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import anyio

from duale_tui.sdk.clock import Clock
from duale_tui.sdk.events import ToolCallOutcome
from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.tools import CallKey, ToolResult, blocked
from duale_tui.storage.database import Database, Migration, storage_faults
from duale_tui.storage.folder import RETENTION, TOOL_CALLS, open_task_store
from duale_tui.storage.owners import Owner, hold_owner_lock

_FORMAT_3: Migration = [
    "ALTER TABLE calls ADD COLUMN begun INTEGER NOT NULL DEFAULT 1",
    "ALTER TABLE stops ADD COLUMN reason TEXT",
    """
    CREATE VIEW unfinished_work (owner_id, work) AS
        SELECT owner_id, 'a Tool Call of Task ' || task_id FROM calls WHERE result IS NULL
    """,
]

_MIGRATIONS: list[Migration] = [
    """
    CREATE TABLE calls (
        task_id TEXT NOT NULL,
        tool_call_id TEXT NOT NULL,
        owner_id TEXT NOT NULL,
        due TEXT NOT NULL,
        result TEXT,
        ended_at TEXT,
        sent INTEGER NOT NULL DEFAULT 0,
        PRIMARY KEY (task_id, tool_call_id)
    );
    CREATE TABLE stops (task_id TEXT PRIMARY KEY)
    """,
    # In seconds since the epoch. A Stop of unknown age counts as old.
    "ALTER TABLE stops ADD COLUMN received_at REAL NOT NULL DEFAULT 0",
    _FORMAT_3,
]
_THE_CALL = "task_id = ? AND tool_call_id = ?"

CUT_SHORT = ToolResult(
    outcome=ToolCallOutcome.UNKNOWN,
    output="The application ended during this call, which will not be run again. Check whether it had its effect.",
)
STOPPED = "a Stop was requested for its Task."
NEVER_BEGUN = blocked("the application ended before it began.")


@dataclass(frozen=True, slots=True)
class CallEnding:
    result: ToolResult
    at: datetime
    due: datetime
    sent: bool = False


class Claims:
    """The file is created by the first write, so a user without Tools pays nothing. Faults are `StorageError`s."""

    def __init__(self, data_dir: Path | None, clock: Clock, resources: AsyncExitStack) -> None:
        self._data_dir, self._clock, self._resources = data_dir, clock, resources
        self._path = data_dir / TOOL_CALLS if data_dir else None
        self._opening = anyio.Lock()
        self._database: Database | None = None
        self._owner: Owner | None = None

    async def claim(self, key: CallKey, due: datetime) -> bool:
        """Return True to exactly one caller, ever. The claim is on the disk by then."""
        row = (*key, self._this_owner().owner_id, due.isoformat())
        insert = "INSERT OR IGNORE INTO calls (task_id, tool_call_id, owner_id, due, begun) VALUES (?, ?, ?, ?, 0)"
        return await self._write(insert, row) == 1

    async def is_claimed(self, key: CallKey) -> bool:
        return bool(await self._read(f"SELECT 1 FROM calls WHERE {_THE_CALL}", key))

    async def begin(self, key: CallKey) -> bool:
        """Record that the call is about to run. False means that it has been ended, and must not."""
        return await self._write(f"UPDATE calls SET begun = 1 WHERE {_THE_CALL} AND result IS NULL", key) == 1

    async def end(self, key: CallKey, result: ToolResult) -> None:
        """Store the result, unless the call has one."""
        await self._end(key, result, "result IS NULL")

    async def end_unless_begun(self, key: CallKey, result: ToolResult) -> None:
        await self._end(key, result, "result IS NULL AND NOT begun")

    async def _end(self, key: CallKey, result: ToolResult, condition: str) -> None:
        update = f"UPDATE calls SET result = ?, ended_at = ? WHERE {_THE_CALL} AND {condition}"
        await self._write(update, (result.model_dump_json(), self._clock.now().isoformat(), *key))

    async def ending(self, key: CallKey) -> CallEnding | None:
        """Return how a claimed call ended; None while its owner is at work on it, or if it was forgotten."""
        for row in await self._read(f"SELECT * FROM calls WHERE {_THE_CALL}", key):
            if row["result"] is not None:
                at, due = datetime.fromisoformat(row["ended_at"]), datetime.fromisoformat(row["due"])
                return CallEnding(ToolResult.model_validate_json(row["result"]), at, due, bool(row["sent"]))
            if not self._this_owner().sees_alive(row["owner_id"]):
                await self.end_unless_begun(key, NEVER_BEGUN)
                await self.end(key, CUT_SHORT)
                return await self.ending(key)
        return None

    async def mark_sent(self, key: CallKey) -> None:
        await self._write(f"UPDATE calls SET sent = 1 WHERE {_THE_CALL}", key)

    async def unsent(self, task_id: TaskId) -> list[CallKey]:
        rows = await self._read("SELECT task_id, tool_call_id FROM calls WHERE task_id = ? AND NOT sent", [task_id])
        return [CallKey(*row) for row in rows]

    async def record_stop(self, task_id: TaskId, reason: str = STOPPED) -> None:
        """Let no further call of the Task begin, in any process."""
        # A process that only sends a Stop may be closing already.
        with anyio.CancelScope(shield=True):
            await self._write(
                "INSERT OR REPLACE INTO stops VALUES (?, ?, ?)", [task_id, self._clock.now().timestamp(), reason]
            )

    async def drop_stop(self, task_id: TaskId, *, older_than: datetime) -> None:
        """Drop an old Stop, unless the Task has made calls, which proves that the Stop did not come ahead of it."""
        lapsed = "FROM stops WHERE task_id = ? AND received_at < ? AND task_id NOT IN (SELECT task_id FROM calls)"
        values = [task_id, older_than.timestamp()]
        if await self._read(f"SELECT 1 {lapsed}", values):
            await self._write(f"DELETE {lapsed}", values)

    async def why_stopped(self, task_id: TaskId) -> str | None:
        rows = await self._read("SELECT reason FROM stops WHERE task_id = ?", [task_id])
        return (rows[0]["reason"] or STOPPED) if rows else None

    async def forget(self, task_ids: Sequence[TaskId]) -> None:
        def delete(db: sqlite3.Connection) -> None:
            for table in ("calls", "stops"):
                db.executemany(f"DELETE FROM {table} WHERE task_id = ?", [(task_id,) for task_id in task_ids])

        if self._exists():
            await (await self._open()).erase(delete)

    async def expire(self) -> None:
        """Erase the calls and Stops that are past retention. A call that is so long overdue is never run."""
        limit = (self._clock.now() - RETENTION).timestamp()
        expired = ("FROM calls WHERE CAST(strftime('%s', due) AS REAL) < ?", "FROM stops WHERE received_at < ?")

        def delete(db: sqlite3.Connection) -> None:
            for rows in expired:
                db.execute(f"DELETE {rows}", [limit])

        for rows in expired:
            if await self._read(f"SELECT 1 {rows} LIMIT 1", [limit]):
                database = await self._open()
                await database.erase(delete)

    async def _read(self, query: str, values: Sequence[object]) -> list[sqlite3.Row]:
        if not self._exists():
            return []
        return await (await self._open()).read(lambda db: db.execute(query, values).fetchall())

    async def _write(self, statement: str, values: Sequence[object]) -> int:
        return await (await self._open()).write(lambda db: db.execute(statement, values).rowcount)

    def _exists(self) -> bool:
        with storage_faults(self._path):
            return self._database is not None or (self._path is not None and self._path.exists())

    async def _open(self) -> Database:
        async with self._opening:
            if self._database is None:
                self._database = await self._resources.enter_async_context(
                    open_task_store(self._data_dir, TOOL_CALLS, _MIGRATIONS)
                )
            return self._database

    def _this_owner(self) -> Owner:
        if self._owner is None:
            self._owner = self._resources.enter_context(hold_owner_lock(self._data_dir))
        return self._owner
