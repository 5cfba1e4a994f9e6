"""`duale-tui table`."""

import os
import signal
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from pathlib import Path

import anyio

from duale_tui.cli import console, piped
from duale_tui.cli.console import Exit, OutputError
from duale_tui.cli.progress import Progress
from duale_tui.cli.session import open_session, without_tools
from duale_tui.cli.staying import stay_behind
from duale_tui.cli.watching import leaving_signals, until_told_to_leave
from duale_tui.config.choices import chosen_origin
from duale_tui.config.settings import Settings
from duale_tui.connect import check_usable
from duale_tui.files import typed_path
from duale_tui.sdk.clock import SystemClock
from duale_tui.sdk.concurrency import background_tasks
from duale_tui.sdk.deadlines import deadline_instant, parse_deadline
from duale_tui.sdk.errors import DualeError, StorageError, UsageError
from duale_tui.tables import export
from duale_tui.tables.cell import Cell, completed, counts_text
from duale_tui.tables.columns import Column, ColumnSet, read_columns
from duale_tui.tables.cost import Billing, billing_at, cost_notice, estimate_of
from duale_tui.tables.model import CellStatus, SlotKey, Sources
from duale_tui.tables.output import slot_as_json
from duale_tui.tables.planning import Plan
from duale_tui.tables.request import TableRequest, definition_at
from duale_tui.tables.table import Selection
from duale_tui.tables.tables import Tables
from duale_tui.text.cleaning import one_line
from duale_tui.wording import counted
from duale_tui.workspace.drafts import read_schema
from duale_tui.workspace.workspace import Workspace

REDRAW_SECONDS = 0.1
LOG_SECONDS = 5.0
"""How often progress is written where standard error is no terminal."""
LAST_RECORDS_SECONDS = 1.0
MAX_REMARKS = 10
_MAY_YET_RUN = (CellStatus.NOT_RUN, CellStatus.INTERRUPTED, CellStatus.NOT_SENT, CellStatus.OUTCOME_NOT_SEEN)


async def main(arguments: Namespace, settings: Settings) -> Exit:
    file = None if arguments.output is None else typed_path(arguments.output)
    request = _request(arguments, settings, file)
    check_usable(request.definition.origin, settings)
    piped.refuse_input("Give the documents with --each, and the questions as arguments or with --columns.")
    settings = settings if request.with_tools else without_tools(settings)
    async with open_session(settings, attended=arguments.detach, index_at_once=False) as workspace:
        tables = Tables(workspace)
        if file:
            export.check_place(file)
        plan = await tables.plan(request, retry=arguments.retry)
        if file:
            await export.check_replaceable(tables, plan.table, file)
        if not await _agrees_to_pay(workspace, plan, settings, without_asking=arguments.yes):
            console.remark("Nothing was started.")
            return Exit.FAILED
        with leaving_signals() as signals:
            selection = await tables.start(plan)
            _announce(selection, plan)
            shown = await tables.with_reviewed_rows(selection)
            if arguments.detach:
                await _detach(workspace, tables, selection, arguments, signals)
            else:
                await _Watcher(workspace, tables, shown, as_json=arguments.json).watch(signals)
            if file:
                await _write(tables, shown, file, is_unattended=arguments.detach)
            if arguments.detach:
                return Exit.OK
            if not file and not arguments.json:
                console.result(await export.as_printed_csv(tables, shown))
            await tables.mark_read(selection.table)
            return _conclude(selection, file)


def _request(arguments: Namespace, settings: Settings, output: Path | None) -> TableRequest:
    questions, paths = [*arguments.questions], [path for group in arguments.each for path in group]
    if not questions and arguments.columns is None:
        # `--each` takes every word after it, as a glob that the shell expanded needs. So it may hold the questions too.
        questions = [word for group in arguments.each for word in group[1:] if not os.path.lexists(word)]
        paths = [path for path in paths if path not in questions]
    if arguments.schema is not None and arguments.columns is not None:
        raise UsageError("Give --columns or --schema, and not both.")
    schema_file = None if arguments.schema is None else typed_path(arguments.schema)
    columns_file = None if arguments.columns is None else typed_path(arguments.columns)
    schema = read_schema(schema_file) if schema_file else None
    columns, rules = read_columns(columns_file) if columns_file else ColumnSet(())

    now = SystemClock().now()
    deadline = None if arguments.task_deadline is None else parse_deadline(arguments.task_deadline)
    if deadline is not None:
        deadline_instant(deadline, now)  # which refuses one that has passed
    origin = chosen_origin(settings, also_used=("identity", "library"))  # their Grants say which files may be sent
    definition = definition_at(origin, settings, now, deadline)
    return TableRequest(
        (*columns, *(Column.asking(question, schema) for question in questions)),
        Sources(tuple(paths), tuple(str(file) for file in (output, schema_file, columns_file) if file)),
        definition.model_copy(update={"rules": rules, "rows_are_folders": arguments.rows == "folders"}),
        arguments.name,
        with_tools=settings.from_flag("tools"),
    )


async def _agrees_to_pay(workspace: Workspace, plan: Plan, settings: Settings, *, without_asking: bool) -> bool:
    origin = plan.request.definition.origin
    billing = await billing_at(workspace, origin, settings)
    if billing is Billing.FREE:
        return True
    bar = Progress(LOG_SECONDS)
    estimate = await estimate_of(
        workspace, plan, lambda done, total: bar.show(done, total, f"Reading {done:,} of {counted(total, 'document')}")
    )
    bar.clear()
    if not estimate.tasks:
        return True
    notice = cost_notice(estimate, billing, origin, settings)
    # A key may only guard the user's own server, so a script may use unasked as many tokens as one Task may.
    is_small = estimate.tokens <= settings.for_origin(origin).token_limit
    if without_asking or (billing is Billing.MAYBE and is_small and not _has_terminal()):
        console.remark(notice)
        return True
    return console.confirm(f"{notice} Go on?")


def _has_terminal() -> bool:
    return sys.stdin.isatty()


def _announce(selection: Selection, plan: Plan) -> None:
    table, origin = selection.table, plan.request.definition.origin
    kept = [cell for cell in map(table.cell_at, selection.slot_keys()) if cell.is_completed]
    noun = "folder" if plan.request.definition.rows_are_folders else "document"
    size = f"{counted(len(selection.names), noun)}, {counted(len(selection.asked), 'question')}"
    console.remark(f"Table {table.name}: {size}" + (f", {counted(len(kept), 'cell')} kept." if kept else "."))
    if plan.table and plan.changes.summary:
        console.remark(f"Since its last run: {plan.changes.summary}.")
    models = {cell.result.origin.model for cell in kept if cell.result and cell.result.origin}
    for model in sorted(filter(None, models - {origin.model})):
        console.remark(f"Some kept cells are from {model}. To ask {origin.model} everything, give another --name.")


async def _detach(
    workspace: Workspace, tables: Tables, selection: Selection, arguments: Namespace, signals: AsyncIterator[int]
) -> None:
    name = selection.table.name
    if arguments.json:
        console.json_line({"table": name})
    else:
        console.line(name)
    console.remark("To follow it, repeat the command without --detach, or open the app.")
    await stay_behind(workspace, arguments.waiter, signals)
    with anyio.move_on_after(LAST_RECORDS_SECONDS):
        await tables.wait(selection.table)


async def _write(tables: Tables, selection: Selection, file: Path, *, is_unattended: bool) -> None:
    try:
        await export.export(tables, selection, file)
    except DualeError as error:
        if is_unattended:
            await tables.store.note_output_fault(selection.table.table_id, str(error))
        raise DualeError(f"{error} The answers are kept in the table {selection.table.name}.") from None


def _conclude(selection: Selection, file: Path | None) -> Exit:
    table, tally = selection.table, selection.tally()
    named = [(name, cell) for name, cells in selection.cells_by_name().items() for cell in cells]
    notes = [
        f"{one_line(name)}: {one_line(note, 400)}" for name, cell in named if cell.result for note in cell.result.notes
    ]
    _remark_on_some(notes, "note")
    _remark_on_some([_change_of(name, cell) for name, cell in named if cell.key[:2] in selection.started], "change")
    console.remark(counts_text(*tally) + (f". Written to {file}." if file else "."))
    cells = [cell for _, cell in named]
    if table.pause and completed(tally.counts) < tally.counts.total():
        console.complain(f"The table is paused. {table.pause}")
    if any(cell.needs_retry for cell in cells):
        console.remark("Repeat the command with --retry to run the cells that did not complete, or are out of date.")
    elif any(not cell.is_completed and cell.status is not CellStatus.UNREADABLE for cell in cells):
        console.remark("Repeat the command to go on.")
    return Exit.OK if completed(tally.counts) == tally.counts.total() else Exit.FAILED


def _change_of(name: str, cell: Cell) -> str:
    if cell.earlier_text is None:
        return ""
    before, after = one_line(cell.earlier_text, 60), one_line(cell.model_text, 60)
    return f"{one_line(name)}, {one_line(cell.column.name, 40)}: changed from “{before}” to “{after}”"


def _remark_on_some(remarks: Sequence[str], noun: str) -> None:
    distinct = [*dict.fromkeys(filter(None, remarks))]
    for remark in distinct[:MAX_REMARKS]:
        console.remark(remark)
    if len(distinct) > MAX_REMARKS:
        console.remark(f"The app shows {counted(len(distinct) - MAX_REMARKS, f'more {noun}')}.")


class _Watcher:
    """Reports a table's cells as they end, until the last has or the user leaves."""

    def __init__(self, workspace: Workspace, tables: Tables, selection: Selection, *, as_json: bool) -> None:
        self._workspace, self._tables, self._selection, self._as_json = workspace, tables, selection, as_json
        self._table = selection.table
        self._statuses = {key: self._table.cell_at(key).status for key in selection.slot_keys()}
        self._counts = Counter(self._statuses.values())
        self._kept = {key for key, status in self._statuses.items() if status.is_completed}
        self._unprinted = {key: None for key in self._statuses if key in self._kept}
        self._printed: set[SlotKey] = set()
        self._progress = Progress(LOG_SECONDS)
        self._output_fault: OutputError | None = None

    async def watch(self, signals: AsyncIterator[int]) -> None:
        async def leave_on_signal() -> None:
            number = await until_told_to_leave(self._workspace, signals, self._stop)
            if number != signal.SIGINT:
                with anyio.move_on_after(LAST_RECORDS_SECONDS):
                    await self._tables.wait(self._table)
            group.cancel_scope.cancel()

        self._table.on_change.append(self._hear)
        async with background_tasks() as group:
            group.start_soon(leave_on_signal)
            group.start_soon(self._report)
            await self._tables.wait(self._table)
        self._table.on_change.remove(self._hear)
        self._progress.clear()
        self._unprinted = {key: None for key in self._statuses if key not in self._printed}
        await self._print_cells()
        if self._output_fault:
            raise self._output_fault

    async def _stop(self) -> None:
        self._progress.clear()
        console.remark("Stopping the running cells. Press Ctrl+C again to leave without their outcomes.")
        with suppress(StorageError):  # the cells of this process are stopped all the same
            await self._tables.stop(self._table, reason="Interrupted with Ctrl+C")

    def _hear(self, key: SlotKey) -> None:
        if key not in self._statuses:
            return
        status = self._table.cell_at(key).status
        self._counts[self._statuses[key]] -= 1
        self._counts[status] += 1
        self._statuses[key] = status
        if not (status.is_busy or status in _MAY_YET_RUN or key in self._printed):
            self._unprinted[key] = None

    async def _report(self) -> None:
        while True:
            await self._print_cells()
            counts, reason = +self._counts, self._table.why_waiting
            left = counts[CellStatus.RUNNING] + counts[CellStatus.WAITING]
            text = f"Waiting: {one_line(reason)} {counts_text(counts)}" if reason else counts_text(counts)
            self._progress.show(counts.total() - left, counts.total(), text)
            await anyio.sleep(REDRAW_SECONDS)

    async def _print_cells(self) -> None:
        while self._as_json and self._unprinted:
            for key in [*self._unprinted]:
                if self._table.has(key):
                    await self._print(key)
                del self._unprinted[key]
                self._printed.add(key)

    async def _print(self, key: SlotKey) -> None:
        cells = [self._table.cell(key[0], part) for part in self._table.columns[key[1]].parts()]
        state = await self._tables.task_of(cells[0]) if cells[0].is_completed else None
        fields = slot_as_json(self._selection.names[key[0]], cells, state.sources if state else ())
        if console.output().isatty():
            self._progress.clear()
        try:
            console.json_line({"table": self._table.name, **fields, "kept": key in self._kept})
        except OutputError as error:  # raised once every outcome is safe in the journal
            self._output_fault = error
