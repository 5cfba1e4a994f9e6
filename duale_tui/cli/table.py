"""`duale-tui table`."""

import os
import signal
import sys
import time
from argparse import Namespace
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import anyio

from duale_tui.cli import console
from duale_tui.cli.console import Exit, OutputError
from duale_tui.cli.session import open_session
from duale_tui.cli.staying import stay_behind
from duale_tui.cli.watching import leaving_signals
from duale_tui.config.choices import chosen_origin
from duale_tui.config.settings import Settings
from duale_tui.connect import check_usable
from duale_tui.files import typed_path
from duale_tui.sdk.clock import SystemClock
from duale_tui.sdk.concurrency import background_tasks
from duale_tui.sdk.deadlines import deadline_instant, parse_deadline
from duale_tui.sdk.errors import StorageError
from duale_tui.tables import output
from duale_tui.tables.request import TableRequest, costs_money
from duale_tui.tables.store import Cell, CellKey, CellStatus
from duale_tui.tables.table import Selection, completed, count_phrases
from duale_tui.tables.tables import Plan, Tables
from duale_tui.text.cleaning import one_line
from duale_tui.wording import counted
from duale_tui.workspace.drafts import read_schema
from duale_tui.workspace.workspace import Workspace

BAR_WIDTH = 24
REDRAW_SECONDS = 0.1
LOG_SECONDS = 5.0
"""How often progress is written where standard error is no terminal."""
LAST_RECORDS_SECONDS = 1.0
MOST_NOTES = 10


async def main(arguments: Namespace, settings: Settings) -> Exit:
    file = None if arguments.output is None else typed_path(arguments.output)
    if file:
        output.check_file(file)
    request = _request(arguments, settings, file)
    check_usable(request.origin, settings)
    async with open_session(settings, attended=arguments.detach, index_at_once=False) as workspace:
        tables = Tables(workspace)
        plan = await tables.plan(request, retry=arguments.retry)
        await workspace.open_backend(request.origin)  # so that a wrong setting is refused before anything is recorded
        chosen_origin(settings, also_used=("identity", "library"))  # their Grants say which files may be sent
        if costs_money(request.origin, settings) and not await _agrees_to_pay(tables, plan, arguments.yes):
            console.remark("Nothing was started.")
            return Exit.FAILED
        with leaving_signals() as signals:
            selection = await tables.start(plan)
            _announce(selection, plan)
            if arguments.detach:
                await _detach(workspace, tables, selection, arguments, signals)
            else:
                await _Watcher(workspace, tables, selection, as_json=arguments.json).watch(signals)
            if file:
                await tables.export(selection, file)
            if arguments.detach:
                return Exit.OK
            if not file and not arguments.json:
                console.result(output.as_csv(selection))
            await tables.mark_read(selection.table)
            return _conclude(selection, file)


def _request(arguments: Namespace, settings: Settings, file: Path | None) -> TableRequest:
    questions, paths = [*arguments.questions], [path for group in arguments.each for path in group]
    if not questions:
        # `--each` takes every word after it, as a glob that the shell expanded needs. So it may hold the questions too.
        questions = [word for group in arguments.each for word in group[1:] if not os.path.lexists(word)]
        paths = [path for path in paths if path not in questions]
    now = SystemClock().now()
    deadline = arguments.task_deadline
    deadline = settings.default_deadline(now) if deadline is None else parse_deadline(deadline)
    schema = None if arguments.schema is None else typed_path(arguments.schema)
    instant = deadline_instant(deadline, now)
    return TableRequest(
        tuple(questions),
        tuple(paths),
        settings.origin(),
        read_schema(schema) if schema else None,
        arguments.name,
        instant - now if isinstance(deadline, datetime) else deadline,
        leave_out=tuple(filter(None, (settings.data_dir, file, schema))),
    )


async def _agrees_to_pay(tables: Tables, plan: Plan, without_asking: bool) -> bool:
    bar = _Progress()
    count = await tables.count_tasks(
        plan, lambda done, total: bar.show(done, total, f"Reading {done:,} of {counted(total, 'document')}")
    )
    bar.clear()
    if not count:
        return True
    notice = f"This starts {counted(count, 'Task')} on {plan.request.origin}, which costs money."
    if without_asking:
        console.remark(notice)
    return without_asking or console.confirm(f"{notice} Go on?")


def _announce(selection: Selection, plan: Plan) -> None:
    kept, origin, earlier = completed(selection.counts()), plan.request.origin, plan.earlier_origin
    size = f"{counted(len(selection.rows), 'document')}, {counted(len(selection.questions), 'question')}"
    console.remark(f"Table {selection.table.name}: {size}" + (f", {counted(kept, 'cell')} kept." if kept else "."))
    if kept and earlier and (earlier.backend, earlier.model) != (origin.backend, origin.model):
        console.remark(f"It last ran on {earlier}. To ask {origin} everything, give another --name.")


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


def _conclude(selection: Selection, file: Path | None) -> Exit:
    table, counts = selection.table, selection.counts()
    notes = {(selection.rows[key[0]], note): None for key in selection.cell_keys() if (note := table.cell(key).note)}
    for name, note in [*notes][:MOST_NOTES]:
        console.remark(f"{one_line(name)}: {one_line(note, 400)}")
    if len(notes) > MOST_NOTES:
        console.remark(f"An .xlsx or .jsonl output has {counted(len(notes) - MOST_NOTES, 'more note')}.")
    console.remark(_summary(counts) + (f". Written to {file}." if file else "."))
    if completed(counts) == counts.total():
        return Exit.OK
    if table.pause:
        console.complain(f"The table is paused. {table.pause}")
    cells = [*map(table.cell, selection.cell_keys())]
    if any(cell.needs_retry for cell in cells):
        console.remark("Repeat the command with --retry to run the cells that did not complete.")
    elif any(not cell.is_completed and cell.status is not CellStatus.UNREADABLE for cell in cells):
        console.remark("Repeat the command to go on.")
    return Exit.FAILED


def _summary(counts: Counter[CellStatus]) -> str:
    return ", ".join(phrase for phrase, _ in count_phrases(counts))


class _Watcher:
    """Reports a table's cells as they end, until the last has or the user leaves."""

    def __init__(self, workspace: Workspace, tables: Tables, selection: Selection, *, as_json: bool) -> None:
        self._tables = tables
        self._workspace, self._selection, self._as_json = workspace, selection, as_json
        self._statuses = {key: selection.table.cell(key).status for key in selection.cell_keys()}
        self._counts = Counter(self._statuses.values())
        self._kept = {key for key in self._statuses if selection.table.cell(key).is_completed}
        self._unprinted = {key: None for key in self._statuses if key in self._kept}
        self._printed: set[CellKey] = set()
        self._progress = _Progress()
        self._output_fault: OutputError | None = None

    async def watch(self, signals: AsyncIterator[int]) -> None:
        tables, table = self._tables, self._selection.table
        table.on_cell.append(self._hear)
        async with background_tasks() as group:

            async def react() -> None:
                may_stop = True
                async for number in signals:
                    if number == signal.SIGINT and may_stop:
                        may_stop = False
                        self._progress.clear()
                        console.remark(
                            "Stopping the running cells. Press Ctrl+C again to leave without their outcomes."
                        )
                        with suppress(StorageError):  # the cells of this process are stopped all the same
                            await tables.stop(table, reason="Interrupted with Ctrl+C")
                        continue
                    if number != signal.SIGINT:
                        await self._workspace.wind_down()
                        with anyio.move_on_after(LAST_RECORDS_SECONDS):
                            await tables.wait(table)
                    group.cancel_scope.cancel()

            group.start_soon(react)
            group.start_soon(self._report)
            await tables.wait(table)
        table.on_cell.remove(self._hear)
        self._progress.clear()
        self._unprinted = {key: None for key in self._statuses if key not in self._printed}
        await self._print_cells()
        if self._output_fault:
            raise self._output_fault

    def _hear(self, key: CellKey, cell: Cell) -> None:
        if key not in self._statuses:
            return
        self._counts[self._statuses[key]] -= 1
        self._counts[cell.status] += 1
        self._statuses[key] = cell.status
        # One that was interrupted or never sent may yet be run.
        if cell.status not in (CellStatus.RUNNING, CellStatus.INTERRUPTED, CellStatus.NOT_SENT):
            self._unprinted[key] = None

    async def _report(self) -> None:
        while True:
            await self._print_cells()
            counts = +self._counts
            left = counts[CellStatus.RUNNING] + self._tables.waiting_count(self._selection.table)
            self._progress.show(max(0, counts.total() - left), counts.total(), _summary(counts))
            await anyio.sleep(REDRAW_SECONDS)

    async def _print_cells(self) -> None:
        selection = self._selection
        while self._as_json and self._unprinted:
            for key in [*self._unprinted]:
                cell = selection.table.cell(key)
                evidence = output.Evidence.of(await self._tables.task_of(cell) if cell.is_completed else None)
                fields = output.cell_as_json(selection, key, cell, evidence)
                del self._unprinted[key]
                self._printed.add(key)
                try:
                    self._progress.clear(only_if_shared=True)
                    console.json_line({"table": selection.table.name, **fields, "kept": key in self._kept})
                except OutputError as error:  # raised once every outcome is safe in the journal
                    self._output_fault = error


class _Progress:
    """A bar on a terminal, and elsewhere a line now and then."""

    def __init__(self) -> None:
        self._is_bar = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._shown = ""
        self._next_at = time.monotonic() + (0 if self._is_bar else LOG_SECONDS)

    def show(self, done: int, total: int, text: str) -> None:
        if (now := time.monotonic()) < self._next_at or text == self._shown:
            return
        self._shown, self._next_at = text, now + (REDRAW_SECONDS if self._is_bar else LOG_SECONDS)
        if not self._is_bar:
            console.remark(text)
            return
        try:
            columns = os.get_terminal_size(sys.stderr.fileno()).columns or 80
        except OSError:  # the terminal has closed
            return
        width = min(BAR_WIDTH, columns // 5)
        filled = width * done // max(1, total)
        line = f"{'█' * filled}{'░' * (width - filled)} {text}"
        console.write(sys.stderr, f"\r{line[: columns - 1]}\x1b[K")

    def clear(self, *, only_if_shared: bool = False) -> None:
        if self._is_bar and self._shown and (not only_if_shared or console.output().isatty()):
            self._shown = ""
            console.write(sys.stderr, "\r\x1b[K")
