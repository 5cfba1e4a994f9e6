"""Works out what a request would do before anything is recorded, so that the user can be asked first.

The rows on the disk are set against those of the table that the request means. Another process may change that table
before the plan is started, so `sort_out` then looks at each slot again.
"""

from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial

import anyio
import anyio.lowlevel

from duale_tui.sdk.requests import TaskId
from duale_tui.tables.cell import Cell
from duale_tui.tables.follower import Follower
from duale_tui.tables.model import CellStatus, Row, Slot, SlotKey, Sources
from duale_tui.tables.reading import RowReader
from duale_tui.tables.request import MAX_CELLS, TableRequest, check_cells
from duale_tui.tables.rows import FolderChanges, absolute, compare, find_rows
from duale_tui.tables.store import TableStore
from duale_tui.tables.stored import StoredTables
from duale_tui.tables.table import Selection, Table
from duale_tui.workspace.workspace import Workspace

SLOTS_BETWEEN_KEYS = 500
"""A pass over a large table lets the event loop answer keys after this many."""


@dataclass(frozen=True, slots=True)
class Plan:
    """What starting a request would do. Nothing has been sent, and no table has been made."""

    request: TableRequest
    changes: FolderChanges
    table: Table | None
    """The one that it goes on with."""
    due: Mapping[Row, int]
    """How many new Tasks each row would get, if its files can be read."""
    replaced: Collection[TaskId] = ()
    """The Tasks that it runs again, which only the user's word allows."""
    only: Collection[SlotKey] | None = None
    is_whole: bool = True
    """Whether it brings every column up to date with the folder."""


class Planner:
    def __init__(
        self, workspace: Workspace, store: TableStore, follower: Follower, loaded: Callable[[int], Awaitable[Table]]
    ) -> None:
        self._workspace, self._store, self._follower, self._loaded = workspace, store, follower, loaded

    async def find_rows(self, request: TableRequest, *, strict: bool = False) -> list[Row]:
        sources, data_dir = request.sources, self._store.data_dir
        if data_dir:
            sources = sources._replace(left_out=(*sources.left_out, absolute(str(data_dir))))
        limit, as_folders = MAX_CELLS // len(request.columns), request.definition.rows_are_folders
        find = partial(find_rows, sources, as_folders=as_folders, limit=limit, strict=strict)
        rows = await anyio.to_thread.run_sync(find, abandon_on_cancel=True)
        check_cells(len(rows), len(request.columns))
        return rows

    async def plan(
        self, request: TableRequest, found: list[Row], *, retry: bool, only: Collection[SlotKey] | None = None
    ) -> Plan:
        changes = await self._compare(request, found)
        change = await self._store.look(partial(request.change_to, rows=changes.found))
        table = await self._loaded(change.table_id) if change.table_id else None
        # Rows were also looked for in other tables, and one that has gone is announced only once.
        present = {row.id for row in table.rows.values() if not row.is_gone} if table else set()
        changes = changes._replace(gone=[row for row in changes.gone if row.id in present])
        if table:
            unseen = [key for key, slot in table.slots.items() if slot.is_open and key not in table.unsettled]
            await self._follower.adopt(table, unseen, remotely=False)
        names = {column.name for column in request.columns}
        due: dict[Row, int] = {}
        replaced = set()
        for row in change.rows:
            await anyio.lowlevel.checkpoint()
            for column in change.columns:
                key = row.id, column.id
                if column.name not in names or (only is not None and key not in only):
                    continue
                slot, progress = (table.slot(key), table.progress(key)) if table else (Slot(), None)
                cell = Cell(row, column, slot, progress=progress, is_denied=row.is_denied)
                if slot.task_id and await self._may_replace(cell, retry=retry, is_chosen=only is not None):
                    replaced.add(slot.task_id)
                if slot.task_id in replaced or cell.is_due(retry=False) or _may_never_have_arrived(cell):
                    due[row] = due.get(row, 0) + 1
        return Plan(request, changes, table, due, replaced, only)

    async def _compare(self, request: TableRequest, found: list[Row]) -> FolderChanges:
        """Set the rows that were found against those of the table that the request means."""

        def look_up(stored: StoredTables) -> tuple[list[Row], Sources]:
            table = request.table_in(stored, found)
            if table:
                return [*stored.rows(table.table_id).values()], stored.layout(table.table_id).sources
            # No table has any of these paths, but one may have had the folder before it was moved.
            rows = [row for each in request.candidates(stored) for row in stored.rows(each.table_id).values()]
            return rows, Sources()

        known, sources = await self._store.look(look_up)
        sources = request.sources_with(sources)
        excluded = {*sources.left_out, *sources.removed}
        rows = [row for row in found if row.path not in excluded]
        changes = await anyio.to_thread.run_sync(compare, rows, known, abandon_on_cancel=True)
        judged = await RowReader(self._workspace, request.definition).under_grants(changes.found)
        return changes._replace(found=judged)

    async def _may_replace(self, cell: Cell, *, retry: bool, is_chosen: bool) -> bool:
        if cell.status.is_busy or not cell.can_be_asked:
            return False
        if is_chosen or not retry:
            return is_chosen
        if not cell.slot.is_open:
            return cell.is_due(retry=True)
        # Past its answer window a Task has ended, even if its outcome was never seen.
        state = await self._follower.task_of(cell.slot.task_id)
        return state is None or self._workspace.clock.now() > state.answer_due


async def sort_out(selection: Selection, plan: Plan) -> tuple[list[SlotKey], list[SlotKey]]:
    """Return the slots that get a new Task, in order, and those whose Task is only to be followed."""
    fresh, failed, watched = [], {}, []
    for number, key in enumerate(selection.slot_keys()):
        if number % SLOTS_BETWEEN_KEYS == 0:
            await anyio.lowlevel.checkpoint()
        if not selection.table.has(key) or (plan.only is not None and key not in plan.only):
            continue
        cell = selection.table.cell_at(key)
        if not (cell.is_due(retry=False) or _is_replaced(cell, plan.replaced)):
            if cell.slot.is_open:
                watched.append(key)
        elif cell.status in (CellStatus.FAILED, CellStatus.NOT_SENT):
            failed[key] = cell.slot.revision
        else:
            fresh.append(key)
    # What failed last goes last, so that the same few failures cannot pause every repeat before the rest.
    return [*fresh, *sorted(failed, key=failed.__getitem__)], watched


def _is_replaced(cell: Cell, replaced: Collection[TaskId]) -> bool:
    """A slot that another process has asked since the plan was made has another Task, and is left alone."""
    return cell.slot.task_id in replaced and not cell.status.is_busy and cell.can_be_asked


def _may_never_have_arrived(cell: Cell) -> bool:
    attempt = cell.slot.attempt
    return cell.status is CellStatus.OUTCOME_NOT_SEEN and attempt is not None and not attempt.is_accepted
