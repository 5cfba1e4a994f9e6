"""All that the app and the commands can do with tables."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import anyio

from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.errors import DualeError, StorageError, UsageError
from duale_tui.sdk.state import Submission, TaskState
from duale_tui.tables.cell import Cell
from duale_tui.tables.columns import Column
from duale_tui.tables.feeder import Feeder
from duale_tui.tables.follower import BATCH, Follower
from duale_tui.tables.model import CellKey, Definition, Review, Row, SlotKey, Sources
from duale_tui.tables.planning import Plan, Planner, sort_out
from duale_tui.tables.reading import RowReader
from duale_tui.tables.request import TableRequest
from duale_tui.tables.rows import FolderChanges, absolute, compare, row_names
from duale_tui.tables.store import TableGoneError, TableStore
from duale_tui.tables.stored import TableSummary
from duale_tui.tables.table import Selection, Table
from duale_tui.workspace.workspace import Workspace

TABLE_STOPPED = "Its table was stopped"
STOP_SECONDS = 5.0


class Tables:
    def __init__(self, workspace: Workspace) -> None:
        self.store = TableStore(*workspace.extend(self._poll))
        self._workspace, self._follower = workspace, Follower(workspace, self.store)
        self._planner = Planner(workspace, self.store, self._follower, self._loaded)
        self._tables: dict[int, Table] = {}
        self._feeders: dict[int, Feeder] = {}
        self._running: set[Table] = set()
        self._has_screen = False
        self._starting = anyio.Lock()

    # What is known, with no I/O.

    @property
    def listed(self) -> list[Table]:
        """The last started comes first."""
        return sorted(self._tables.values(), key=lambda table: table.summary.started_at, reverse=True)

    @property
    def running_here(self) -> list[Table]:
        return [table for table in self._tables.values() if table.is_running_here]

    def get(self, table_id: int) -> Table | None:
        return self._tables.get(table_id)

    def take_ended(self) -> list[Table]:
        """Return the tables that have stopped running since the last call, in any process."""
        running = {table for table in self._tables.values() if table.is_running}
        ended = [table for table in self._running - running if self.get(table.table_id)]
        self._running = running
        return ended

    # Reading.

    async def reopen(self) -> None:
        """List every table, and from now on follow them all, with the cells that other processes leave running."""
        self._has_screen = True
        await self._poll()

    async def list_all(self) -> list[Table]:
        """Return every table with its tally, as far as that is known without the network."""
        for summary in await self.store.summaries():
            table = self._tables.setdefault(summary.table_id, Table(summary))
            if summary.tally is None or summary.feeders:
                with suppress(TableGoneError):
                    await self.load(table)
        return self.listed

    async def named(self, name: str) -> Table:
        """Return a table, loaded, or raise `UsageError`."""
        for summary in await self.store.summaries():
            if summary.name == name:
                return await self._loaded(summary.table_id)
        raise UsageError(f"There is no table {name[:140]!r}. See duale-tui list --tables.")

    async def load(self, table: Table) -> None:
        """Read its rows and cells, which then stay up to date."""
        await self._follower.refresh(table)
        await self._follower.settle(table, remotely=self._has_screen)
        await self._note_tally(table)

    async def survey(self, table: Table) -> FolderChanges:
        """Compare a table with the disk and the Grants, and record what has become of its rows. None is added."""
        await self.load(table)
        found, known = await self._planner.find_rows(request_of(table)), dict(table.rows)
        changes = await anyio.to_thread.run_sync(compare, found, known.values(), abandon_on_cancel=True)
        rows = known | {row.id: row for row in (*changes.found, *changes.gone) if row.id}
        differing = [row for row in await self._under_grants(table, [*rows.values()]) if row != known[row.id]]
        if differing:
            with suppress(StorageError):  # what is stored can still be shown
                await self.store.update_rows(table.table_id, differing, have_moved=bool(changes.renamed))
            await self.load(table)
        return changes._replace(changed=_outdated_rows(table))

    async def apply_grants(self, table: Table) -> None:
        """Hide the rows that the Grants deny now, whatever they allowed when the table ran."""
        await self._under_grants(table, [*table.rows.values()])

    async def permitted(self, selection: Selection, asker: Definition) -> Selection:
        """Return the rows that may be shown to a Task under another definition's Grants."""
        rows = [selection.table.rows[row_id] for row_id in selection.names]
        judged = await RowReader(self._workspace, asker).under_grants(rows)
        return replace(selection, names={row.id: selection.names[row.id] for row in judged if not row.is_denied})

    async def with_reviewed_rows(self, selection: Selection) -> Selection:
        """Add the rows whose files are gone but which a person has reviewed, if it has all the other rows."""
        table = selection.table
        others = [row for row in table.rows.values() if row.id not in selection.names]
        if not others or not all(row.is_gone for row in others):
            return selection
        await self.apply_grants(table)
        kept = {*selection.names, *table.reviewed_rows}
        return replace(selection, names={row_id: name for row_id, name in table.names.items() if row_id in kept})

    async def task_of(self, cell: Cell) -> TaskState | None:
        return await self._follower.task_of(cell.task_id)

    def reader_of(self, table: Table) -> RowReader:
        return RowReader(self._workspace, table.summary.definition)

    # Running.

    async def plan(self, request: TableRequest, *, retry: bool = False, strict: bool = True) -> Plan:
        """Find the documents and see what is still to do, or raise `UsageError` naming what is wrong.

        Unless it is `strict`, a path may name no file.
        """
        request = request.checked()
        sources = await anyio.to_thread.run_sync(_absolute, request.sources)
        request = replace(request, sources=sources)
        found = await self._planner.find_rows(request, strict=strict)
        return await self._planner.plan(request, found, retry=retry)

    async def plan_more(
        self,
        table: Table,
        *,
        columns: Sequence[Column] = (),
        retry: bool = False,
        only: Collection[SlotKey] | None = None,
    ) -> Plan:
        """Plan to ask a table more `columns`, to run `only` some slots again, or else to bring it up to date."""
        await self.load(table)
        request = request_of(table)
        found = await self._planner.find_rows(request)
        if columns or only is not None:
            paths = {row.path for row in table.rows.values()}
            found = [row for row in found if row.path in paths]
        request = replace(request, columns=tuple(columns) or request.columns).checked()
        plan = await self._planner.plan(request, found, retry=retry, only=only)
        return replace(plan, is_whole=only is None and not columns)

    async def start(self, plan: Plan) -> Selection:
        """Record the table durably, then run it in the background. Return the part of it that the request names."""
        request, changes = plan.request, plan.changes
        decide = partial(request.change_to, rows=[*changes.found, *changes.gone])
        table = await self._loaded(await self.store.save(decide, self._workspace.clock.now()))
        paths = {row.path: row.is_denied for row in changes.found}
        rows = [row for row in table.rows.values() if row.path in paths]
        table.deny(row.id for row in table.rows.values() if paths.get(row.path, row.is_denied))
        by_name = {column.name: column for column in table.columns.values()}
        names = await anyio.to_thread.run_sync(row_names, rows, request.sources.paths)
        selection = Selection(table, names, [by_name[column.name] for column in request.columns])

        due, watched = await sort_out(selection, plan)
        await self._resume(table, watched)
        await self._feed(table, due, watched, plan)
        return replace(selection, started=set(due))

    async def wait(self, table: Table) -> None:
        """Wait until this process has no more to do for the table."""
        while table.table_id in self._feeders:
            await self._feeders[table.table_id].finished.wait()

    async def stop(self, table: Table, keys: Collection[SlotKey] | None = None, reason: str = "") -> None:
        """Stop these slots, or the whole table, in whichever process they run. Those still waiting do not start."""
        reason = reason or (TABLE_STOPPED if keys is None else "")
        if table.table_id in self._feeders:
            self._feeders[table.table_id].drop(keys, reason)
        stopped = self._stop_followed(table, keys, reason)
        await self.store.unwant(table.table_id, keys)
        await self._follower.refresh(table)
        elsewhere = [key for key in table.unsettled if (keys is None or key in keys) and key not in stopped]
        await self._follower.adopt(table, elsewhere, remotely=True)
        self._stop_followed(table, elsewhere, reason)

    # Changing.

    async def review(self, table: Table, reviews: Mapping[CellKey, Review]) -> None:
        """Record durably what a person says of some cells."""
        now = self._workspace.clock.now()
        dated = {key: review.model_copy(update={"at": now}) for key, review in reviews.items()}
        await self.store.add_reviews(table.table_id, dated)
        await self._follower.refresh(table)

    async def mark_read(self, table: Table) -> None:
        if table.summary.unread:
            table.summary = table.summary._replace(unread=False)
            with suppress(StorageError):  # at worst it is unread again next time
                await self.store.mark_read(table.table_id)

    async def remove_column(self, table: Table, column: Column) -> None:
        """Erase a column, with its Tasks and reviews."""
        if len(table.columns) == 1:
            raise UsageError("A table needs at least one question. Forget the table instead.")
        await self._end(table, {(row_id, column.id) for row_id in table.rows})
        await self._forget_tasks(table, column_id=column.id)
        await self.store.remove_column(table.table_id, column.id)
        await self.load(table)

    async def remove_row(self, table: Table, row: Row) -> None:
        """Erase a row, with its Tasks and reviews. Its file is no longer taken for a new one."""
        await self._end(table, {(row.id, column_id) for column_id in table.columns})
        await self._forget_tasks(table, row_id=row.id)
        await self.store.remove_row(table.table_id, row)
        await self.load(table)

    async def forget(self, table: Table) -> None:
        """Erase a table from this machine, with the Tasks of its cells and the replies to them."""
        await self.load(table)
        if table.is_running:
            raise DualeError(f"The table {table.name} is running. Stop it, or wait for it to end.")
        await self._workspace.archive.settle()
        await self._forget_tasks(table)
        await self.store.erase(table.table_id)
        self._drop(table)

    async def _under_grants(self, table: Table, rows: list[Row]) -> list[Row]:
        with suppress(UsageError):  # its Library has gone, so what was last denied stays so
            rows = await self.reader_of(table).under_grants(rows)
        table.deny(row.id for row in rows if row.is_denied)
        return rows

    async def _end(self, table: Table, keys: Collection[SlotKey]) -> None:
        """Stop these slots, and give their Tasks a moment to end, since only then can they be forgotten."""
        await self.stop(table, keys)
        with anyio.move_on_after(STOP_SECONDS):
            for state in [state for key, state in table.followed.items() if key in keys]:
                await self._workspace.wait(state)

    async def _forget_tasks(self, table: Table, *, row_id: int | None = None, column_id: int | None = None) -> None:
        task_ids = await self.store.task_ids(table.table_id, row_id, column_id)
        if task_ids:
            await self._workspace.archive.forget(*task_ids)

    async def _poll(self) -> None:
        """Take in what other processes have done."""
        if not (self._has_screen or self._tables):
            return
        with suppress(StorageError):  # the next look finds the same changes
            known = [*self._tables.values()]
            summaries = {summary.table_id: summary for summary in await self.store.summaries()}
            for table in known:
                if table.table_id not in summaries:
                    self._drop(table)
            for summary in summaries.values():
                with suppress(TableGoneError):
                    await self._catch_up(summary)

    async def _catch_up(self, summary: TableSummary) -> None:
        table = self._tables.get(summary.table_id)
        if table is None and not self._has_screen:
            return
        is_news = table is None or summary._replace(tally=None) != table.summary._replace(tally=None)
        table = table or self._tables.setdefault(summary.table_id, Table(summary))
        if not table.is_loaded and summary.tally and not summary.feeders:
            table.summary = summary
        elif is_news or not table.is_loaded:
            await self._follower.refresh(table)
        if is_news:
            self._workspace.tasks.notify_changed()
        await self._follower.settle(table, remotely=self._has_screen or table.is_running_here, limit=BATCH)
        await self._note_tally(table)

    async def _note_tally(self, table: Table) -> None:
        """Store the counts of a table at rest, so that listing it need not read its cells."""
        if table.is_loaded and table.summary.tally is None and not (table.is_running or table.unsettled):
            table.summary = table.summary._replace(tally=table.tally)
            with suppress(StorageError):
                await self.store.note_tally(table.table_id, table.read_to, table.tally)

    def _drop(self, table: Table) -> None:
        if table.table_id in self._feeders:
            self._feeders[table.table_id].drop(None, TABLE_STOPPED)
        table.unsettled.clear()
        self._tables.pop(table.table_id, None)
        self._workspace.tasks.notify_changed()

    async def _loaded(self, table_id: int) -> Table:
        if table_id not in self._tables:
            summaries = [each for each in await self.store.summaries() if each.table_id == table_id]
            if not summaries:
                raise TableGoneError
            self._tables.setdefault(table_id, Table(summaries[0]))
        table = self._tables[table_id]
        await self.load(table)
        return table

    async def _resume(self, table: Table, keys: Sequence[SlotKey]) -> None:
        """Follow the open Tasks that no feeder sees to."""
        left = [key for key in keys if table.progress(key) is None]
        for key in left:
            state = await self._follower.task_of(table.slot(key).task_id)
            # Duale AI may have a Task whose acceptance was never seen. Under the same ID, it starts no second one.
            if state and state.submission is Submission.SENDING and capabilities_of(state.origin).runs_remotely:
                await self._workspace.try_again(state)
        await self._follower.adopt(table, left, remotely=True)

    async def _feed(self, table: Table, due: Sequence[SlotKey], watched: Sequence[SlotKey], plan: Plan) -> None:
        async with self._starting:
            feeder = self._feeders.get(table.table_id)
            is_new = feeder is None
            feeder = feeder or Feeder(table, self._workspace, self.store, self._follower, has_screen=self._has_screen)
            await feeder.add(due, watched, first=plan.only is not None, with_tools=plan.request.with_tools)
            table.is_running_here, table.unrecorded_pause = True, ""
            if is_new:
                self._feeders[table.table_id] = feeder
                self._running.add(table)
                self._workspace.feeders.start(partial(self._see_through, table, feeder))

    async def _see_through(self, table: Table, feeder: Feeder) -> None:
        while not feeder.finished.is_set():
            await feeder.work()
            async with self._starting:  # so that nothing is added to a feeder which is leaving
                if feeder.is_done:
                    with suppress(StorageError, TableGoneError):
                        await self.store.leave(table.table_id, unread=feeder.has_worked)
                    with suppress(StorageError, TableGoneError):
                        await self._follower.refresh(table)
                    del self._feeders[table.table_id]
                    table.is_running_here = False
                    feeder.finished.set()
        self._workspace.tasks.notify_changed()

    def _stop_followed(self, table: Table, keys: Collection[SlotKey] | None, reason: str) -> set[SlotKey]:
        stopped = {key for key in table.followed if keys is None or key in keys}
        for key in stopped:
            self._workspace.stop_soon(table.followed[key], reason)
        return stopped


def request_of(table: Table) -> TableRequest:
    """Return the request that repeats a loaded table as it stands."""
    return TableRequest(tuple(table.columns.values()), table.sources, table.summary.definition, table.name)


def _outdated_rows(table: Table) -> list[Row]:
    """Return the rows whose files differ from those that one of their cells was given."""
    given = {(key[0], slot.attempt.digests) for key, slot in table.slots.items() if slot.attempt}
    outdated = {row_id for row_id, digests in given if table.rows[row_id].differs_from(digests)}
    return [table.rows[row_id] for row_id in table.names if row_id in outdated and not table.rows[row_id].is_gone]


def _absolute(sources: Sources) -> Sources:
    return Sources(*(tuple(dict.fromkeys(map(absolute, paths))) for paths in sources))
