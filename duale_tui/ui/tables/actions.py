"""Carries out what a user wants done with a table, from its grid or from its row of the Task list."""

import os
from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import anyio
from textual.content import Content
from textual.screen import Screen

from duale_tui.config.settings import Settings
from duale_tui.files import typed_path
from duale_tui.journal.entries import Entry
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.errors import UsageError
from duale_tui.sdk.requests import TaskId
from duale_tui.tables.request import MAX_QUESTION, TableRequest, costs_money
from duale_tui.tables.store import CellKey, CellStatus
from duale_tui.tables.table import UNKNOWN_CALL, Table, count_phrases
from duale_tui.tables.tables import Plan, Tables
from duale_tui.text.cleaning import one_line
from duale_tui.ui.dialogs.dialog import Choice, DialogButton, ask
from duale_tui.ui.dialogs.form import LineDialog, free_name
from duale_tui.ui.input.intents import faults_as_toasts
from duale_tui.ui.tables.dialogs import NEW_TABLE, NewTableDialog, TablePicker
from duale_tui.ui.tables.screen import TableScreen
from duale_tui.ui.tables.view import GridView, short_name
from duale_tui.ui.text.line import Field
from duale_tui.ui.text.themes import MUTED, TONE_STYLES
from duale_tui.wording import NOT_ERASED_REMOTELY, counted
from duale_tui.workspace.workspace import Workspace

MANY_FILES = 20
"""Reading this many takes long enough that the user is told why."""


class TableActions:
    def __init__(
        self,
        workspace: Workspace,
        tables: Tables,
        screen: Screen[Any],
        settings: Settings,
        open_task: Callable[[TaskId], Awaitable[object]],
    ) -> None:
        self._workspace, self._tables, self._screen = workspace, tables, screen
        self._settings, self._open_task = settings, open_task
        self._views: dict[int, GridView] = {}

    async def choose(self, table_id: int | None = None) -> None:
        """Open this table, or else let the user pick one, or make the first."""

        async def go_to(chosen: int) -> None:
            table = None if chosen == NEW_TABLE else self._tables.get(chosen)
            await (self.open(table) if table else self.make())

        if table := self._tables.get(table_id or NEW_TABLE):
            await self.open(table)
        elif tables := self._tables.listed:
            await ask(self._screen, TablePicker(tables), go_to)
        else:
            await self.make()

    async def make(self, files: Sequence[Path] = ()) -> None:
        """Ask for a new table's questions, and for its documents unless they are given."""
        origin, now = self._workspace.home, self._workspace.clock.now()
        paths = [*files]
        if not files and capabilities_of(origin).has_library:
            folder = Path(origin.library) if origin.library else (await self._workspace.library(origin)).folder
            paths = [folder] if folder else []
        deadline = self._settings.default_deadline(now)
        request = TableRequest(
            (),
            tuple(map(str, paths)),
            origin,
            deadline=deadline - now if isinstance(deadline, datetime) else deadline,
            leave_out=(self._settings.data_dir,),
        )
        await ask(
            self._screen, NewTableDialog(self._tables, request, chosen=bool(files)), partial(self._start, opens=True)
        )

    async def open(self, table: Table) -> None:
        async def open_cell(task_id: TaskId | None) -> None:
            with faults_as_toasts(self._screen):
                if task_id and (entry := await self._workspace.find(task_id)):
                    if entry.name is None and view.title:
                        await self._workspace.rename(entry, view.title)
                    await self._open_task(task_id)

        await self._tables.load(table)
        self._views = {key: view for key, view in self._views.items() if self._tables.get(key)}
        view = self._views.get(table.table_id) or self._views.setdefault(table.table_id, GridView(table, self._tables))
        await self._screen.app.push_screen(TableScreen(self._workspace, view, self), open_cell)

    async def carry_out(self, name: str, table: Table, view: GridView | None = None) -> None:
        """`view` gives the cell and the row that the cursor is on, if the grid is open."""
        actions = {"stop": self._stop, "again": self._again, "ask": self._add_question}
        actions |= {"export": self._export, "forget": self._forget}
        if name == "open":
            await self.open(table)
            return
        if name not in actions:
            raise UsageError("That is for a Task. Open the table, and then one of its cells.")
        if not table.is_loaded:
            await self._tables.load(table)
        await actions[name](table, view)

    async def again_as_cell(self, entry: Entry) -> bool:
        """Offer to run a Task's cell again, so that the table gets the answer. Return False if it is no cell's now."""

        async def run(_: str) -> None:
            assert table is not None
            plan = await self._tables.plan_more(table, retry=True, again=keys, leave_out=[self._settings.data_dir])
            await self._start(plan, opens=True)

        if entry.ending is None or (table := self._tables.get(entry.table_id or NEW_TABLE)) is None:
            return False
        await self._tables.load(table)
        if keys := [key for key, cell in table.stored_cells() if cell.task_id == entry.task_id]:
            text = _subject(table) + "\nThe cell gets a new Task, whose answer replaces this one in the table."
            if table.cell(keys[0]).has_unknown_call:
                text += Content.styled(f"\n{UNKNOWN_CALL}", TONE_STYLES["doubt"])
            dialog = Choice("Run this cell again?", text, DialogButton("run", "Run again"), focus="run")
            await ask(self._screen, dialog, run)
        return bool(keys)

    async def _stop(self, table: Table, view: GridView | None) -> None:
        def is_live(key: CellKey) -> bool:
            status = table.cell(key).status
            return status in (CellStatus.RUNNING, CellStatus.NOT_RUN) or self._tables.is_waiting(table, key)

        if not table.is_running:
            await self._screen.app.push_screen(Choice("Nothing to stop", _subject(table) + "\nIt is not running."))
            return
        parts = {name: keys for name, keys in _parts(view).items() if any(map(is_live, keys))}
        buttons = [DialogButton(name, f"Stop the {name}", "error") for name in (*parts, "table")]
        text = _subject(table, view) + "\nRunning cells get a Stop, and waiting ones do not start. Answers are kept."
        dialog = Choice("Stop?", text, *buttons, focus=buttons[0].id)
        await ask(self._screen, dialog, lambda name: self._tables.stop(table, parts.get(name)))

    async def _again(self, table: Table, view: GridView | None) -> None:
        async def run(name: str) -> None:
            again = None if name == "rest" else parts.get(name) or [*table.whole.cell_keys()]
            leave_out = [self._settings.data_dir]
            await self._start(await self._tables.plan_more(table, retry=True, again=again, leave_out=leave_out))

        parts = _parts(view)
        buttons = [DialogButton(name, name.capitalize()) for name in parts]
        buttons += [DialogButton("rest", "Unfinished"), DialogButton("all", "Everything")]
        lines = [
            _subject(table, view),
            Content("Each cell that is run gets a new Task, whose answer replaces the old one."),
            Content.styled("Unfinished runs what did not complete, and new or changed files.", MUTED),
        ]
        if any(cell.has_unknown_call for _, cell in table.stored_cells()):
            lines.append(Content.styled(UNKNOWN_CALL.replace("this cell", "its cell"), TONE_STYLES["doubt"]))
        focus = "rest" if table.pause or not parts else buttons[0].id
        await ask(self._screen, Choice("Run again?", Content("\n").join(lines), *buttons, focus=focus), run)

    async def _add_question(self, table: Table, view: GridView | None) -> None:
        async def plan(question: str) -> Plan:
            if question in table.summary.definition.questions:
                raise UsageError("The table already has this question.")
            return await self._tables.plan_more(table, question=question)

        if table.summary.definition.answer_schema:
            raise UsageError("A table with a schema has one question. Make another table to ask a second.")
        text = f"It becomes a new column, and is asked of {counted(len(table.rows), 'document')}."
        await ask(
            self._screen,
            LineDialog("Add a question", "Ask", text, Field(hint="", limit=MAX_QUESTION), plan),
            self._start,
        )

    async def _export(self, table: Table, view: GridView | None) -> None:
        selection, may_replace = view.shown if view else table.whole, set()

        async def write(name: str) -> Path:
            file = typed_path(name)
            if await anyio.to_thread.run_sync(os.path.lexists, file) and file not in may_replace:
                may_replace.add(file)
                raise UsageError(f"{file.name} exists. Export again to replace it, or change the name.")
            await self._tables.export(selection, file)
            return file

        async def tell(file: Path) -> None:
            self._screen.app.notify(f"Exported to {file}")

        rows = counted(len(selection.rows), "row") + (" that the filter leaves" if view and view.words else "")
        text = f"It writes the {rows}. End the name with .xlsx, .csv or .jsonl."
        field = Field(free_name(table.name, "xlsx", Path(), untitled="table"), hint="")
        await ask(self._screen, LineDialog("Export", "Export", text, field, write), tell)

    async def _forget(self, table: Table, view: GridView | None) -> None:
        async def erase(name: str) -> None:
            if name == "column" and key:
                await self._tables.remove_question(table, key[1])
            else:
                await self._tables.forget(table)
                self._screen.app.notify(f"Forgot the table {table.name}.")

        definition, key = table.summary.definition, view.key if view and view.column >= 0 else None
        buttons = [DialogButton("column", "Drop this column", "error")] * bool(key and len(definition.questions) > 1)
        text = Content.assemble(
            _subject(table),
            "\nForgetting erases the table from this machine, with its cells' Tasks and the replies to them. ",
            "It cannot be undone. The documents are left alone.",
            (f" {NOT_ERASED_REMOTELY}" * capabilities_of(definition.origin).runs_remotely, TONE_STYLES["doubt"]),
            (f"\n\nThis column: {one_line(key[1], 120)}" if key and buttons else "", MUTED),
        )
        await ask(
            self._screen,
            Choice("Forget this table?", text, *buttons, DialogButton("table", "Forget the table", "error")),
            erase,
        )

    async def _start(self, plan: Plan, *, opens: bool = False) -> None:
        async def go_on(_: str = "") -> None:
            selection = await self._tables.start(plan)
            if opens:
                await self.open(selection.table)

        origin = plan.request.origin
        await self._workspace.open_backend(origin)  # so that a wrong setting is refused before anything is recorded
        if not (plan.due or opens):
            self._screen.app.notify("No cell needs a new Task.")
        if costs_money(origin, self._settings) and plan.due:
            if len(plan.files) >= MANY_FILES:
                self._screen.app.notify("Reading the documents, to count the Tasks that would start.")
            if tasks := await self._tables.count_tasks(plan):
                text = Content.assemble(
                    "This starts ", (counted(tasks, "Task"), "bold"), f" on {one_line(str(origin))}."
                )
                await ask(self._screen, Choice("This costs money", text, DialogButton("start", "Start")), go_on)
                return
        await go_on()


def _parts(view: GridView | None) -> dict[str, list[CellKey]]:
    """Return the cells that "this cell" and "this row" mean, leaving out one that would mean the same or nothing."""
    if view is None or view.key is None:
        return {}
    if len(view.row_keys) == 1 or view.column < 0:
        return {"row": view.row_keys}
    return {"cell": [view.key], "row": view.row_keys}


def _subject(table: Table, view: GridView | None = None) -> Content:
    counts = ", ".join(phrase for phrase, _ in count_phrases(table.counts))
    subject = Content.assemble((one_line(table.name), "bold"), "\n", (counts, MUTED), "\n")
    if view and (key := view.key):
        subject += Content.assemble("\n", ("Row   ", MUTED), short_name(view.whole.rows[key[0]], 58), "\n")
        if "cell" in _parts(view):
            subject += Content.assemble(("Cell  ", MUTED), one_line(key[1], 58), "\n")
    return subject
