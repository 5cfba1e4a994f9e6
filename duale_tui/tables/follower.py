"""Keeps the tables in memory up to date with the store, and the store with the cells' Tasks.

A feeder hands each Task that it starts to `see_out`. A Task whose feeder has gone is *adopted* by whoever next looks at
its table, and followed as any Task is. That needs no claim: following starts nothing, and two processes that sum up one
Task write the same result.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress

import anyio

from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.errors import DualeError, StorageError, UsageError
from duale_tui.sdk.events import Delta, Envelope
from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.state import Status, Submission, TaskState
from duale_tui.tables.model import Result, SlotKey
from duale_tui.tables.reading import RowReader
from duale_tui.tables.results import result_of
from duale_tui.tables.rows import row_names
from duale_tui.tables.store import TableGoneError, TableStore
from duale_tui.tables.table import Table
from duale_tui.workspace.workspace import Workspace

BATCH = 100
"""So many results are written at once."""


class Follower:
    def __init__(self, workspace: Workspace, store: TableStore) -> None:
        self._workspace, self._store = workspace, store
        self._cells: dict[TaskId, tuple[Table, SlotKey]] = {}
        self._adopted: set[TaskId] = set()
        self._reading = anyio.Lock(fast_acquire=True)
        workspace.tasks.subscribe(on_event=self._hear)

    async def refresh(self, table: Table) -> None:
        """Read what has changed, or raise `TableGoneError`."""
        async with self._reading:
            content = await self._store.content(table.table_id, table.read_to)
            if content is None:
                raise TableGoneError
            names = None
            if content.layout:
                names = await anyio.to_thread.run_sync(row_names, content.rows.values(), content.layout.sources.paths)
            table.take(content, names)
        self._workspace.tasks.notify_changed()

    async def see_out(self, table: Table, key: SlotKey, state: TaskState) -> Result | None:
        """Wait for a cell's Task, and record what it came to. Return None if the cell has left the table."""
        self._hold(table, key, state)
        try:
            await self._workspace.wait(state)
            return (await self._record(table, {key: state})).get(state.task_id)
        finally:
            self._release(state.task_id)

    async def settle(self, table: Table, *, remotely: bool, limit: int | None = None) -> None:
        """Adopt Tasks that no feeder sees to, and record those that have ended. Only `remotely` uses the network."""
        orphans = [key for key in table.unsettled if self._is_orphan(table, key)][:limit]
        for first in range(0, len(orphans), BATCH):
            await self.adopt(table, orphans[first : first + BATCH], remotely=remotely)
        await self._record_adopted(table)

    async def adopt(self, table: Table, keys: Iterable[SlotKey], *, remotely: bool) -> None:
        """Follow these slots' Tasks, even those that were given up. One that died with its process is waited for."""
        workspace = self._workspace
        for key in keys:
            attempt, state = table.slot(key).attempt, await self.task_of(table.slot(key).task_id)
            if attempt is None or state is None or key in table.followed:
                continue
            is_remote = capabilities_of(state.origin).runs_remotely and state.submission is not Submission.QUEUED
            if is_remote and not (remotely or state.ended):
                continue
            workspace.follow(state)
            self._hold(table, key, state)
            self._adopted.add(state.task_id)
            if not is_remote and not (attempt.owner_id and self._store.owner.sees_alive(attempt.owner_id)):
                await workspace.wait(state)
        await self._record_adopted(table)

    async def task_of(self, task_id: TaskId | None) -> TaskState | None:
        if task_id:
            with suppress(UsageError):  # it was forgotten
                return await self._workspace.tasks.load(task_id)
        return None

    def _is_orphan(self, table: Table, key: SlotKey) -> bool:
        attempt = table.slot(key).attempt
        return attempt is not None and key not in table.followed and attempt.owner_id not in table.summary.feeders

    async def _record_adopted(self, table: Table) -> None:
        now = self._workspace.clock.now()
        ended = {
            key: state
            for key, state in table.followed.items()
            if state.task_id in self._adopted and (state.ended or state.status(now) is Status.OUTCOME_NOT_SEEN)
        }
        self._adopted -= {state.task_id for state in ended.values()}
        try:
            if ended:
                await self._record(table, ended)
        finally:
            for state in ended.values():
                self._release(state.task_id)

    async def _record(self, table: Table, states: Mapping[SlotKey, TaskState]) -> dict[TaskId, Result]:
        keys = {state.task_id: key for key, state in states.items()}
        results = {
            state.task_id: await self._result(table, key, state) for key, state in states.items() if table.has(key)
        }
        try:
            await self._store.record(table.table_id, results)
        except StorageError:
            for task_id, result in results.items():
                table.hold_unrecorded(keys[task_id], task_id, result)
        await self.refresh(table)
        return results

    async def _result(self, table: Table, key: SlotKey, state: TaskState) -> Result:
        row, result = table.rows[key[0]], result_of(state, table.columns[key[1]])
        if not result.unchecked:
            return result
        attempt = table.slot(key).attempt
        digests = result.digests or (attempt.asked.digests if attempt else ())
        checked = None
        with suppress(DualeError):  # its Library has gone, so they stay unchecked
            checked = await RowReader(self._workspace, table.summary.definition).check(row, digests, result.unchecked)
        if checked is None:
            return result
        return result.model_copy(update={"quotations": (*result.quotations, *checked), "unchecked": ()})

    def _hold(self, table: Table, key: SlotKey, state: TaskState) -> None:
        self._cells[state.task_id], table.followed[key] = (table, key), state
        table.recount([key])
        self._workspace.tasks.notify_changed()

    def _release(self, task_id: TaskId) -> None:
        if task_id not in self._cells:
            return
        table, key = self._cells.pop(task_id)
        if key in table.followed and table.followed[key].task_id == task_id:
            del table.followed[key]
        table.recount([key])
        self._workspace.tasks.notify_changed()

    def _hear(self, envelope: Envelope) -> None:
        if envelope.task_id in self._cells and not isinstance(envelope.event, Delta):
            table, key = self._cells[envelope.task_id]
            table.recount([key])
            self._workspace.tasks.notify_changed()
