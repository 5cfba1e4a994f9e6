"""Carries out what a user wants done with a table, from its grid or from its row of the Task list."""

import os
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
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
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.requests import MAX_INSTRUCTION, TaskId
from duale_tui.tables import export
from duale_tui.tables.asking import with_table
from duale_tui.tables.cell import HAD_EFFECT, counts_text
from duale_tui.tables.columns import MAX_NAME, Column
from duale_tui.tables.cost import Billing, billing_at, cost_notice, estimate_of
from duale_tui.tables.model import Definition, SlotKey, Sources
from duale_tui.tables.planning import Plan
from duale_tui.tables.request import TableRequest, definition_at, free_table_name
from duale_tui.tables.review import TakenBack, take_back
from duale_tui.tables.rows import FolderChanges
from duale_tui.tables.score import KnownAnswers, known_in_file, known_in_table, score
from duale_tui.tables.table import Table
from duale_tui.tables.tables import Tables, request_of
from duale_tui.text.cleaning import clean, one_line
from duale_tui.ui.dialogs.dialog import Choice, DialogButton, ask
from duale_tui.ui.dialogs.form import LineDialog, free_name
from duale_tui.ui.dialogs.profiles import ChooseOrigin
from duale_tui.ui.input.intents import faults_as_toasts, in_background
from duale_tui.ui.tables.dialogs import NO_TABLE, ColumnDialog, NewTableDialog, TablePicker
from duale_tui.ui.tables.screen import TableScreen
from duale_tui.ui.tables.view import GridView, short_name
from duale_tui.ui.text.line import Field
from duale_tui.ui.text.themes import MUTED, TONE_STYLES
from duale_tui.wording import NOT_ERASED_REMOTELY, counted
from duale_tui.workspace.drafts import Draft
from duale_tui.workspace.workspace import Workspace

MANY_FILES = 20
"""Reading this many takes long enough that the user is told why."""
MAX_LISTED = 200
"""Of differences and conflicts, in a dialog."""


class TableActions:
    def __init__(
        self,
        workspace: Workspace,
        tables: Tables,
        screen: Screen[Any],
        settings: Settings,
        open_task: Callable[[TaskId], Awaitable[object]],
        choose_origin: ChooseOrigin,
    ) -> None:
        self._workspace, self._tables, self._screen, self._settings = workspace, tables, screen, settings
        self._open_task, self._choose_origin = open_task, choose_origin
        self._views: dict[int, GridView] = {}

    async def choose(self, table_id: int | None = None) -> None:
        """Open this table, or else let the user pick one, or make the first."""

        async def go_to(chosen: int) -> None:
            table = self._tables.get(chosen)
            await (self.open(table) if table else self.make())

        if self._tables.get(table_id or NO_TABLE) or not self._tables.listed:
            await go_to(table_id or NO_TABLE)
        else:
            await ask(self._screen, TablePicker("Tables", self._tables.listed, "Make a table"), go_to)

    async def make(self, files: Sequence[Path] = ()) -> None:
        """Ask for a new table's questions, and for its documents unless they are given."""
        origin, paths = self._workspace.home, [*files]
        if not files and capabilities_of(origin).has_library:
            folder = Path(origin.library) if origin.library else (await self._workspace.backends.library(origin)).folder
            paths = [folder] if folder else []
        request = TableRequest((), Sources(tuple(map(str, paths))), self._definition_at(origin))
        dialog = NewTableDialog(self._tables, request, chosen=bool(files))
        await ask(self._screen, dialog, partial(self._start, then=self.open))

    async def open(self, table: Table) -> None:
        async def open_task(task_id: TaskId | None) -> None:
            with faults_as_toasts(self._screen):
                entry = await self._workspace.archive.find(task_id) if task_id else None
                if entry and entry.table_id and entry.name is None and view.title:
                    await self._workspace.archive.rename(entry, view.title)
                if entry:
                    await self._open_task(entry.task_id)

        await self._tables.load(table)
        await self._tables.apply_grants(table)
        self._views = {key: view for key, view in self._views.items() if self._tables.get(key)}
        view = self._views.get(table.table_id) or GridView(table)
        self._views[table.table_id] = view
        self._leave_grid(None)
        await self._screen.app.push_screen(TableScreen(self._workspace, self._tables, view, self.carry_out), open_task)
        in_background(self._screen, partial(self._survey, view))

    async def carry_out(self, name: str, table: Table, view: GridView | None = None) -> None:
        """`view` gives the cell and the row that the cursor is on, if the grid is open."""
        actions: dict[str, Callable[[Table, GridView | None], Awaitable[None]]] = {
            "stop": self._stop,
            "again": self._again,
            "update": self._update,
            "add": partial(self._edit_column, is_new=True),
            "change": partial(self._edit_column, is_new=False),
            "export": self._export,
            "import": self._take_back,
            "score": self._score,
            "rival": self._run_elsewhere,
            "query": self._ask_about,
            "forget": self._forget,
        }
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
        table = self._tables.get(entry.table_id or NO_TABLE)
        if entry.ending is None or table is None:
            return False
        await self._tables.load(table)
        keys = [key for key, slot in table.slots.items() if slot.task_id == entry.task_id]

        async def run(_: str) -> None:
            await self._start(await self._tables.plan_more(table, only=keys), then=self.open)

        if keys:
            text = _subject(table) + "\nThe cell gets a new Task, whose answer replaces this one in the table."
            if table.cell_at(keys[0]).may_have_had_effect:
                text += Content.styled(f"\n{HAD_EFFECT}", TONE_STYLES["doubt"])
            dialog = Choice("Run this cell again?", text, DialogButton("run", "Run again"), focus="run")
            await ask(self._screen, dialog, run)
        return bool(keys)

    # Running.

    async def _survey(self, view: GridView) -> None:
        view.folder_changes = await self._tables.survey(view.table)
        self._workspace.tasks.notify_changed()

    async def _stop(self, table: Table, view: GridView | None) -> None:
        if not table.is_running:
            await self._screen.app.push_screen(Choice("Nothing to stop", _subject(table) + "\nIt is not running."))
            return
        parts = {name: keys for name, keys in _parts(view).items() if any(map(table.progress, keys))}
        buttons = [DialogButton(name, f"Stop the {name}", "error") for name in (*parts, "table")]
        text = _subject(table, view) + "\nRunning cells get a Stop, and waiting ones do not start. Answers are kept."
        dialog = Choice("Stop?", text, *buttons, focus=buttons[0].id)
        await ask(self._screen, dialog, lambda name: self._tables.stop(table, parts.get(name)))

    async def _again(self, table: Table, view: GridView | None) -> None:
        async def run(name: str) -> None:
            only = None if name == "rest" else {*(parts.get(name) or table.whole.slot_keys())}
            await self._start(await self._tables.plan_more(table, retry=True, only=only))

        parts = _parts(view)
        buttons = [DialogButton(name, name.capitalize()) for name in parts]
        buttons += [DialogButton("rest", "Unfinished"), DialogButton("all", "Everything")]
        lines = [
            _subject(table, view),
            Content("Each cell that is run gets a new Task, whose answer replaces the old one."),
            Content.styled("Unfinished runs what did not complete, and new or changed files.", MUTED),
        ]
        results = (slot.attempt.result for slot in table.slots.values() if slot.attempt)
        effects = sum(result.may_have_had_effect for result in results if result)
        if effects:
            warning = f"{counted(effects, 'cell')} made Tool Calls that may have changed something. Check that first."
            lines.append(Content.styled(warning, TONE_STYLES["doubt"]))
        focus = "rest" if table.pause or not parts else buttons[0].id
        await ask(self._screen, Choice("Run again?", Content("\n").join(lines), *buttons, focus=focus), run)

    async def _update(self, table: Table, _: GridView | None) -> None:
        async def update() -> None:
            changes = await self._tables.survey(table)
            if changes.found or not changes.gone:
                await self._start(await self._tables.plan_more(table))
                return
            text = "None of its documents is where it was. If their folder has moved, give it. Answers and checks stay."
            dialog = LineDialog("Where are they now?", "Update", text, Field(hint=""), move)
            await ask(self._screen, dialog, self._start)

        async def move(name: str) -> Plan:
            plan = await self._tables.plan(replace(request_of(table), sources=Sources((str(typed_path(name)),))))
            if not plan.changes.renamed:
                raise UsageError("It holds none of this table's documents.")
            return plan

        in_background(self._screen, update)

    async def _edit_column(self, table: Table, view: GridView | None, *, is_new: bool) -> None:
        async def plan(column: Column) -> Plan:
            others = [each for each in table.columns.values() if old is None or each.id != old.id]
            if any(each.name == column.name for each in others):
                raise UsageError("The table already has a column of this name.")
            return await self._tables.plan_more(table, columns=[column.model_copy(update={"id": old.id if old else 0})])

        if any(column.answer_schema for column in table.columns.values()):
            raise UsageError("A table with a schema has one question. Make another table to ask a second.")
        old = None if is_new or view is None else view.columns[max(0, view.column)]
        documents = counted(len(table.rows), "row")
        text = f"It becomes a new column, and is asked of {documents}."
        if old:
            text = f"Another question or type is asked of {documents} again. Checks and corrections stay."
        await ask(self._screen, ColumnDialog(old, text, plan), self._start)

    async def _start(self, plan: Plan, *, then: Callable[[Table], Awaitable[object]] | None = None) -> None:
        async def go_on(_: str = "") -> None:
            selection = await self._tables.start(plan)
            view = self._views.get(selection.table.table_id)
            if view and plan.is_whole:
                view.folder_changes = FolderChanges()
            if view and any(view.table.slot(key).attempt for key in selection.started):
                view.updated = selection.started
            if then:
                await then(selection.table)

        origin = plan.request.definition.origin
        billing = await billing_at(self._workspace, origin, self._settings)
        if not (plan.due or then):
            self._screen.app.notify("No cell needs a new Task.")
        if billing is not Billing.FREE and plan.due:
            if len(plan.due) >= MANY_FILES:
                self._screen.app.notify("Reading the documents, to count the Tasks that would start.")
            estimate = await estimate_of(self._workspace, plan)
            if estimate.tasks:
                title = "This costs money" if billing is Billing.CERTAIN else "This may cost money"
                text = Content(clean(cost_notice(estimate, billing, origin, self._settings)))
                await ask(self._screen, Choice(title, text, DialogButton("start", "Start")), go_on)
                return
        await go_on()

    # Handing over.

    async def _export(self, table: Table, view: GridView | None) -> None:
        selection = view.shown if view else table.whole
        may_replace = set()

        async def write(name: str) -> Path:
            file = typed_path(name)
            if await anyio.to_thread.run_sync(os.path.lexists, file) and file not in may_replace:
                may_replace.add(file)
                raise UsageError(f"{file.name} exists. Export again to replace it, or change the name.")
            await self._tables.survey(table)
            if file.suffix.lower() == ".toml":
                await export.save_columns(self._tables, table, file)
            else:
                await export.export(self._tables, selection, file, may_replace=file in may_replace)
            return file

        async def tell(file: Path) -> None:
            self._screen.app.notify(f"Exported to {file}")

        rows = counted(len(selection.names), "row") + (" that the filter leaves" if view and view.is_filtered else "")
        text = (
            f"A .xlsx, .csv or .jsonl file gets the {rows}. A .toml file gets the columns, to ask of other documents."
        )
        field = Field(free_name(table.name, "xlsx", Path(), untitled="table"), hint="")
        await ask(self._screen, LineDialog("Export", "Export", text, field, write), tell)

    async def _take_back(self, table: Table, _: GridView | None) -> None:
        async def tell(taken: TakenBack) -> None:
            if taken.conflicts:
                await self._screen.app.push_screen(Choice(taken.summary, _listing(taken.conflicts), wide=True))
            else:
                self._screen.app.notify(taken.summary)

        async def read(name: str) -> TakenBack:
            return await take_back(self._tables, table, typed_path(name))

        text = "A .xlsx or .csv export of this table. A changed value becomes a correction, and a tick a check."
        await ask(self._screen, LineDialog("Take back a file", "Take back", text, Field(hint=""), read), tell)

    # Scoring and asking.

    async def _score(self, table: Table, _: GridView | None) -> None:
        async def read(name: str) -> KnownAnswers:
            return await known_in_file(table, typed_path(name))

        async def against(table_id: int) -> None:
            other = self._tables.get(table_id)
            if other:
                await self._tables.survey(other)
                await self._show_score(table, known_in_table(table, other))
                return
            text = "A .xlsx or .csv file, with a column headed document and one for each of this table's."
            dialog = LineDialog("Score against a sheet", "Score", text, Field(hint=""), read)
            await ask(self._screen, dialog, partial(self._show_score, table))

        first = table.summary.definition.scored_against or table.table_id
        tables = sorted(self._tables.listed, key=lambda each: each.table_id != first)
        await ask(self._screen, TablePicker("Score against the checked cells of", tables, "A sheet instead"), against)

    async def _show_score(self, table: Table, known: KnownAnswers) -> None:
        result = score(table, known, self._settings.prices)
        *columns, total = result.lines()
        parts = [Content.styled(clean(total), "bold"), Content(clean("\n".join(columns)))]
        parts += [Content.styled(clean(" ".join(known.remarks)), MUTED), _listing([*map(str, result.differences)])]
        text = Content("\n\n").join(part for part in parts if part.plain)
        await self._screen.app.push_screen(Choice(f"Score of {one_line(table.name, 60)}", text, wide=True))

    async def _run_elsewhere(self, table: Table, _: GridView | None) -> None:
        async def run(origin: Origin) -> None:
            stem = f"{table.name} on {origin.profile or origin.model or origin.backend}"[: MAX_NAME - 5]
            old, request = table.summary.definition, request_of(table)
            kept = {"rules": old.rules, "rows_are_folders": old.rows_are_folders, "scored_against": table.table_id}
            definition = self._definition_at(origin).model_copy(update=kept)
            name = free_table_name(stem, {each.name for each in self._tables.listed})
            plan = await self._tables.plan(replace(request, definition=definition, name=name), strict=False)
            await self._start(plan, then=show)

        async def show(rival: Table) -> None:
            await self.open(rival)
            await self._tables.wait(rival)
            shown = self._screen.app.screen
            if isinstance(shown, TableScreen) and shown.view.table is rival:
                await self._show_score(rival, known_in_table(rival, table))

        if not known_in_table(table, table).values:
            raise UsageError("Check or correct some cells first. They are what another model is scored against.")
        await self._choose_origin("Run and score this table on", run, table.summary.definition.origin)

    async def _ask_about(self, table: Table, view: GridView | None) -> None:
        async def start(question: str) -> TaskId:
            selection = await self._tables.permitted(view.shown if view else table.whole, definition)
            draft = Draft(question, deadline=definition.deadline, origin=definition.origin)
            async with with_table(draft, selection, self._settings.data_dir) as attached:
                state = await self._workspace.start(attached)
            return state.task_id

        async def show(task_id: TaskId) -> None:
            self._leave_grid(task_id)

        definition = self._definition_at(self._workspace.home)
        rows = counted(len(view.row_ids if view else table.rows), "row")
        text = f"A Task on {definition.origin} gets the {rows} shown, corrections included, and can query them."
        field = Field(hint="Such as: Which contracts end before 2027 and have no cap?", limit=MAX_INSTRUCTION)
        await ask(self._screen, LineDialog("Ask about this table", "Ask", text, field, start), show)

    async def _forget(self, table: Table, view: GridView | None) -> None:
        async def erase(name: str) -> None:
            if cell and name == "column":
                await self._tables.remove_column(table, cell.column)
            elif cell and view and name == "row":
                await self._tables.remove_row(table, cell.row)
                await self._survey(view)
            else:
                await self._tables.forget(table)
                self._screen.app.notify(f"Forgot the table {table.name}.")

        cell, buttons, lines = view.cell if view else None, [], []
        if cell and view and view.column >= 0 and len(table.columns) > 1:
            buttons.append(DialogButton("column", "Drop column", "error"))
            lines.append(f"Column  {one_line(cell.column.name, 58)}")
        if cell and len(table.rows) > 1:
            buttons.append(DialogButton("row", "Remove row", "error"))
            lines.append(f"Row     {short_name(table.names[cell.row.id], 58)}")
        is_remote = capabilities_of(table.summary.definition.origin).runs_remotely
        text = Content.assemble(
            _subject(table),
            "\nForgetting erases the table from this machine, with its reviews, its cells' Tasks and the replies to ",
            "them. It cannot be undone. The documents are left alone.",
            (f" {NOT_ERASED_REMOTELY}" if is_remote else "", TONE_STYLES["doubt"]),
            ("\n".join(["", "", *lines]) if lines else "", MUTED),
        )
        dialog = Choice("Forget this table?", text, *buttons, DialogButton("table", "Forget table", "error"))
        await ask(self._screen, dialog, erase)

    def _definition_at(self, origin: Origin) -> Definition:
        return definition_at(origin, self._settings, self._workspace.clock.now())

    def _leave_grid(self, task_id: TaskId | None) -> None:
        shown = self._screen.app.screen
        if isinstance(shown, TableScreen):
            shown.dismiss(task_id)


def _parts(view: GridView | None) -> dict[str, list[SlotKey]]:
    """Return the slots that "this cell" and "this row" mean, leaving out one that would mean the same or nothing."""
    if view is None or view.cell is None:
        return {}
    if len(view.row_keys) == 1 or view.column < 0:
        return {"row": view.row_keys}
    return {"cell": [view.cell.key[:2]], "row": view.row_keys}


def _subject(table: Table, view: GridView | None = None) -> Content:
    counts = counts_text(*table.tally)
    subject = Content.assemble((one_line(table.name), "bold"), "\n", (counts, MUTED), "\n")
    cell = view.cell if view else None
    if cell:
        subject += Content.assemble("\n", ("Row   ", MUTED), short_name(table.names[cell.row.id], 58), "\n")
    if cell and "cell" in _parts(view):
        subject += Content.assemble(("Cell  ", MUTED), one_line(cell.column.name, 58), "\n")
    return subject


def _listing(lines: Sequence[str]) -> Content:
    more = [f"And {len(lines) - MAX_LISTED:,} more."] if len(lines) > MAX_LISTED else []
    return Content(clean("\n".join([*lines[:MAX_LISTED], *more])))
