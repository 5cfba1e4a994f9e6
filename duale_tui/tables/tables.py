"""All that the app and the command can do with tables."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import anyio

from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.errors import DualeError, StorageError, UsageError
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.state import Submission, TaskState
from duale_tui.tables.documents import absolute, find_files, row_names, version_of
from duale_tui.tables.request import MAX_CELLS, TableRequest, check_cells
from duale_tui.tables.run import TABLE_STOPPED, TableRun, cell_of, is_due, why_unreadable
from duale_tui.tables.store import (
    Cell,
    CellKey,
    CellStatus,
    FileVersion,
    StoredTables,
    TableChange,
    TableStore,
    TableSummary,
)
from duale_tui.tables.table import Selection, Table
from duale_tui.workspace.workspace import Workspace, answer_due


@dataclass(frozen=True, slots=True)
class Plan:
    """What starting a request would do. Nothing has been sent, and no table has been made."""

    request: TableRequest
    files: Mapping[str, FileVersion]
    due: Sequence[CellKey]
    """The cells that would get a new Task, if their documents can be read."""
    retry: bool = False
    again: Collection[CellKey] | None = None
    """If given, only these are run, whatever they hold now."""
    earlier_origin: Origin | None = None
    """Where the table last ran, if it exists."""


class Tables:
    def __init__(self, workspace: Workspace) -> None:
        self.revision = 0
        """Goes up whenever a table is added, started or forgotten."""
        self._workspace, self._store = workspace, TableStore(workspace.database, workspace.owner)
        workspace.on_poll.append(self.catch_up)
        self._tables: dict[int, Table] = {}
        self._runs: dict[int, TableRun] = {}
        self._ended: list[Table] = []
        self._follows_everything = False
        self._reading = anyio.Lock()

    # What is known, with no I/O.

    @property
    def listed(self) -> list[Table]:
        """The last started comes first."""
        return sorted(self._tables.values(), key=lambda table: table.summary.started_at, reverse=True)

    @property
    def running_here(self) -> list[Table]:
        """The tables that this process was asked to run, and has not finished."""
        return [self._tables[key] for key, run in self._runs.items() if run.starts_cells and key in self._tables]

    def get(self, table_id: int) -> Table | None:
        return self._tables.get(table_id)

    def is_waiting(self, table: Table, key: CellKey) -> bool:
        """Whether this process is going to start the cell."""
        return (run := self._runs.get(table.table_id)) is not None and run.is_waiting(key)

    def waiting_count(self, table: Table) -> int:
        return run.waiting_count if (run := self._runs.get(table.table_id)) else 0

    def is_queued(self, table: Table, key: CellKey) -> bool:
        """Whether the cell is stored as running, but its Task is still behind others in this process's queue."""
        return (run := self._runs.get(table.table_id)) is not None and run.is_queued(key)

    def queued_count(self, table: Table) -> int:
        return run.queued_count if (run := self._runs.get(table.table_id)) else 0

    def take_ended(self) -> list[Table]:
        """Return the tables that have stopped running since the last call, in any process."""
        ended, self._ended = self._ended, []
        return ended

    # Running.

    async def plan(self, request: TableRequest, *, retry: bool = False) -> Plan:
        """Find the documents and see what is still to do, or raise `UsageError` naming what is wrong."""
        request = request.checked()
        paths = await anyio.to_thread.run_sync(dict.fromkeys, map(absolute, request.paths))
        request = replace(request, paths=tuple(paths))
        return await self._plan(request, await self._find_files(request, strict=True), retry)

    async def plan_more(
        self,
        table: Table,
        *,
        question: str | None = None,
        retry: bool = False,
        again: Collection[CellKey] | None = None,
        leave_out: Sequence[Path] = (),
    ) -> Plan:
        """Plan to ask a table one more `question`, to run some cells `again`, or else to repeat it as it stands."""
        await self.load(table)
        definition = table.summary.definition
        questions = definition.questions if question is None else (question,)
        request = TableRequest(
            questions,
            tuple(table.paths),
            definition.origin,
            definition.answer_schema,
            table.name,
            definition.deadline,
            (*leave_out, *map(Path, definition.outputs)),
        ).checked()
        if again is not None:
            files = [*{path: None for path, _ in again}]
        elif question is not None:
            files = [*table.rows]
        else:
            files = [*dict.fromkeys([*table.rows, *await self._find_files(request, strict=False)])]
        return await self._plan(request, files, retry, again)

    async def count_tasks(self, plan: Plan, progress: Callable[[int, int], None] | None = None) -> int:
        """Return how many Tasks would start. That means reading each document, as one that cannot be starts none."""
        files = [*dict.fromkeys(path for path, _ in plan.due)]
        unreadable = set()
        for done, file in enumerate(files, 1):
            if await why_unreadable(self._workspace, plan.request.origin, file):
                unreadable.add(file)
            if progress:
                progress(done, len(files))
        return sum(path not in unreadable for path, _ in plan.due)

    async def start(self, plan: Plan) -> Selection:
        """Record the table durably, then run it in the background. Return the part of it that the request names."""
        request = plan.request
        rows = await anyio.to_thread.run_sync(row_names, plan.files, request.paths)
        decide = partial(request.change_to, files=plan.files)
        table = await self._loaded(await self._store.save(decide, self._workspace.clock.now()))
        selection = Selection(table, rows, request.questions, request.schema)
        # A cell that another process has tried since the plan was made is not tried again, unless it was never sent.
        due = set(plan.due)
        started: dict[CellKey, Cell] = {}
        followed = []
        for key in selection.cell_keys() if plan.again is None else plan.again:
            cell = table.cell(key)
            if cell.status is CellStatus.RUNNING or (cell.status is CellStatus.OUTCOME_NOT_SEEN and not plan.again):
                if cell.status is CellStatus.OUTCOME_NOT_SEEN and plan.retry and await self._is_over(cell):
                    started[key] = cell
                else:
                    followed.append(key)
            elif plan.again or is_due(cell, retry=plan.retry and key in due):
                started[key] = cell
        run = await self._run_of(table)
        run.add(started, first=plan.again is not None)
        run.follow(followed, may_start=True)
        self.revision += 1
        self._workspace.notify_changed()
        return selection

    async def wait(self, table: Table) -> None:
        """Wait until this process has no more to do for the table."""
        while run := self._runs.get(table.table_id):
            await run.finished.wait()

    async def stop(self, table: Table, keys: Collection[CellKey] | None = None, reason: str = "") -> None:
        """Stop these cells, or the whole table, in whichever process they run. Those still waiting do not start."""
        reason = reason or (TABLE_STOPPED if keys is None else reason)
        if run := self._runs.get(table.table_id):
            if keys is None:
                run.stop_all(reason)
            else:
                run.stop(keys, reason)
        self._workspace.notify_changed()
        if keys is None:
            await self._store.halt(table.table_id)
        await self.load(table)
        for key, cell in table.stored_cells() if keys is None else [(key, table.cell(key)) for key in keys]:
            if cell.task_id and self._store.is_running_elsewhere(cell):
                with suppress(UsageError):  # its Task is not recorded yet, and its process will see the halt
                    self._workspace.stop_soon(await self._workspace.load(cell.task_id), reason)
            elif cell.status is CellStatus.NOT_RUN and table.summary.runners:
                withdrawn = Cell(CellStatus.NOT_SENT, "It was withdrawn before it was sent.")
                await self._store.replace_cell(table.table_id, key, cell, withdrawn)

    # Stored tables.

    async def load(self, table: Table) -> None:
        """Read its rows and cells, which then stay up to date."""
        async with self._reading:
            content = await self._store.content(table.table_id, table.read_to)
            if content is None:
                self._drop(table)
                return
            rows = None
            if content.documents is not None:
                rows = await anyio.to_thread.run_sync(row_names, content.documents, content.paths)
            self._take_summary(table, content.summary)
            table.take_content(content, rows)
        self._workspace.notify_changed()

    async def task_of(self, cell: Cell) -> TaskState | None:
        """Return the state of a cell's Task, or None if it has none."""
        if cell.task_id:
            with suppress(UsageError):
                return await self._workspace.load(cell.task_id)
        return None

    async def mark_read(self, table: Table) -> None:
        if table.summary.unread:
            table.summary = table.summary._replace(unread=False)
            with suppress(StorageError):  # at worst it is unread again next time
                await self._store.mark_read(table.table_id)

    async def remove_question(self, table: Table, question: str) -> None:
        """Take a column out of a table. Its Tasks stay in the journal until the table is forgotten."""
        await self.stop(table, [(path, question) for path in table.rows])

        def decide(stored: StoredTables) -> TableChange:
            summary = next((each for each in stored.summaries if each.table_id == table.table_id), None)
            questions = tuple(each for each in summary.definition.questions if each != question) if summary else ()
            if summary is None or not questions:
                raise UsageError("A table needs at least one question. Forget the table instead.")
            definition, key = summary.definition.model_copy(update={"questions": questions}), summary.table_id
            return TableChange(key, summary.name, definition, stored.paths(key), stored.documents(key), [question])

        await self._store.save(decide, table.summary.started_at)
        await self.load(table)

    async def export(self, selection: Selection, file: Path) -> None:
        """Write a .csv, .xlsx or .jsonl file, whole or not at all."""
        from duale_tui.tables import output

        output.check_file(file)
        evidence = {}
        if file.suffix.lower() != ".csv":
            for key in selection.cell_keys():
                if (cell := selection.table.cell(key)).is_completed and (state := await self.task_of(cell)):
                    evidence[key] = output.Evidence.of(state)
        await anyio.to_thread.run_sync(output.write_file, selection, evidence, file)
        with suppress(StorageError):  # then the file may become a row of its own table
            await self._store.note_output(selection.table.table_id, absolute(str(file)))

    async def forget(self, table: Table) -> None:
        """Erase a table from this machine, with the Tasks of its cells and the replies to them."""
        await self.load(table)
        if table.is_running:
            raise DualeError(f"The table {table.name} is running. Stop it, or wait for it to end.")
        if task_ids := await self._store.task_ids(table.table_id):
            await self._workspace.forget(*task_ids)
        await self._store.erase(table.table_id)
        self._drop(table)

    # For the workspace.

    async def reopen(self) -> None:
        """List every table, and from now on follow the cells that other processes leave running."""
        self._follows_everything = True
        await self.catch_up()

    async def catch_up(self) -> None:
        """Take in what other processes have done."""
        if not (self._follows_everything or self._tables):
            return
        with suppress(StorageError):  # the next look finds the same changes
            async with self._reading:
                summaries = {summary.table_id: summary for summary in await self._store.summaries()}
                for table_id in self._tables.keys() - summaries.keys():
                    self._drop(self._tables[table_id])
                changed = [each for summary in summaries.values() if (each := await self._compare(summary))]
            for table in changed:
                await self.load(table)
                if self._follows_everything and not table.is_running:
                    cells = table.stored_cells()
                    if left := [key for key, cell in cells if cell.status is CellStatus.RUNNING]:
                        (await self._run_of(table)).follow(left, may_start=False)

    async def _compare(self, summary: TableSummary) -> Table | None:
        """Take in a table's summary, and return the table if its cells have to be read."""
        if (table := self._tables.get(summary.table_id)) is None:
            if not self._follows_everything:
                return None
            table = Table(summary)
            table.take_counts(*await self._store.counts(summary.table_id))
            self._add(table)
            return table if table.counts[CellStatus.RUNNING] or table.is_running else None
        others = self._other_runners(summary)
        if summary._replace(runners=others) == table.summary:
            return None
        if table.is_loaded or summary.revision != table.summary.revision or others != table.summary.runners:
            return table
        self._take_summary(table, summary)
        self._workspace.notify_changed()
        return None

    def _take_summary(self, table: Table, summary: TableSummary) -> None:
        was_running = table.is_running
        self.revision += summary.started_at != table.summary.started_at
        table.summary = summary._replace(runners=self._other_runners(summary))
        if was_running and not table.is_running and summary.unread:
            self._note_ended(table)

    def _other_runners(self, summary: TableSummary) -> tuple[str, ...]:
        return tuple(owner_id for owner_id in summary.runners if not self._store.is_ours(owner_id))

    def _note_ended(self, table: Table) -> None:
        if self._follows_everything and table not in self._ended:
            self._ended.append(table)

    def _add(self, table: Table) -> None:
        self._tables[table.table_id] = table
        self.revision += 1
        self._workspace.notify_changed()

    def _drop(self, table: Table) -> None:
        if run := self._runs.get(table.table_id):
            run.stop_all(TABLE_STOPPED)
        if self._tables.pop(table.table_id, None):
            self.revision += 1
            self._workspace.notify_changed()

    async def _loaded(self, table_id: int) -> Table:
        async with self._reading:
            if table_id not in self._tables:
                summaries = [each for each in await self._store.summaries() if each.table_id == table_id]
                if not summaries:
                    raise UsageError("The table has just been forgotten.")
                self._add(Table(summaries[0]._replace(runners=())))
            table = self._tables[table_id]
        await self.load(table)
        return table

    async def _find_files(self, request: TableRequest, *, strict: bool) -> list[str]:
        most = MAX_CELLS // len(request.questions)
        find = partial(find_files, request.paths, most, request.leave_out, strict=strict)
        files = await anyio.to_thread.run_sync(find, abandon_on_cancel=True)
        check_cells(len(files), len(request.questions))
        return files

    async def _plan(
        self, request: TableRequest, found: list[str], retry: bool, again: Collection[CellKey] | None = None
    ) -> Plan:
        def look_up(stored: StoredTables) -> tuple[TableSummary | None, dict[str, FileVersion]]:
            summary = request.table_in(stored, dict.fromkeys(found))
            return summary, stored.documents(summary.table_id) if summary else {}

        def compare() -> dict[str, FileVersion]:
            versions = {}
            for file in found:
                anyio.from_thread.check_cancelled()
                if not summary or file not in summary.definition.outputs:
                    versions[file] = version_of(file, known.get(file))
            return versions

        summary, known = await self._store.look(look_up)
        files = await anyio.to_thread.run_sync(compare)
        change = await self._store.look(partial(request.change_to, files=files))
        keys = [*again] if again is not None else [(file, question) for file in files for question in request.questions]
        if summary is None:
            return Plan(request, files, keys, retry, again)
        table = await self._loaded(summary.table_id)
        await self._settle(table)
        due = []
        for key in keys:
            file, question = key
            is_kept = file in known and known[file].digest == files[file].digest
            cell = table.cell(key) if is_kept and question not in change.stale_questions else Cell()
            if await self._gets_a_task(cell, retry, is_wanted=again is not None):
                due.append(key)
        return Plan(request, files, due, retry, again, summary.definition.origin)

    async def _gets_a_task(self, cell: Cell, retry: bool, *, is_wanted: bool) -> bool:
        if cell.status is CellStatus.RUNNING and (self._store.is_running_elsewhere(cell) or self._is_run_here(cell)):
            return False
        if cell.status is CellStatus.RUNNING or (cell.status is CellStatus.OUTCOME_NOT_SEEN and not is_wanted):
            state = await self.task_of(cell)
            return not state or state.submission is not Submission.ACCEPTED or (retry and await self._is_over(cell))
        return is_wanted or is_due(cell, retry=retry)

    def _is_run_here(self, cell: Cell) -> bool:
        return self._store.is_ours(cell.owner_id) and bool(self._runs)

    async def _is_over(self, cell: Cell) -> bool:
        """Past its answer window a Task has ended, even if its outcome was never seen."""
        state = await self.task_of(cell)
        return state is None or self._workspace.clock.now() > answer_due(state)

    async def _settle(self, table: Table) -> None:
        """Record what became of the cells whose process has ended, as far as that needs no network."""
        for key, cell in table.stored_cells():
            if cell.status is not CellStatus.RUNNING or self._store.is_running_elsewhere(cell):
                continue
            if self._is_run_here(cell) or (state := await self.task_of(cell)) is None:
                continue
            if not capabilities_of(state.origin).runs_remotely:
                self._workspace.follow(state)
                await self._workspace.wait(state)
            if state.ended:
                ended = await self._store.replace_cell(table.table_id, key, cell, cell_of(state, self._workspace))
                table.take_cell(key, ended or cell)

    async def _run_of(self, table: Table) -> TableRun:
        """Return this process's run of the table. Give it work before the next `await`, or it ends."""
        while (run := self._runs.get(table.table_id)) and run.is_ending:
            await run.finished.wait()
        if run is None:
            run = TableRun(table, self._workspace, self._store, self.load, lambda: self._follows_everything)
            self._runs[table.table_id], table.is_running_here, table.unrecorded_pause = run, True, ""
            self._workspace.feeders.start(partial(self._see_through, table, run))
        return run

    async def _see_through(self, table: Table, run: TableRun) -> None:
        try:
            with suppress(StorageError):  # then its first cell pauses it
                await self._store.begin_run(table.table_id)
            await run.work()
            with suppress(StorageError):
                await self._store.end_run(table.table_id, unread=run.has_worked)
                await self.load(table)
        finally:
            del self._runs[table.table_id]
            table.is_running_here = False
            run.finished.set()
        if run.starts_cells and not table.is_running:
            self._note_ended(table)
        self._workspace.notify_changed()
