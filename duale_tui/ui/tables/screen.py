"""A table's screen: its counts, the grid, and the whole of the cell under the cursor."""

import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING

from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.widgets import Input

from duale_tui.sdk.errors import UsageError
from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.state import TaskState
from duale_tui.tables.store import CellStatus
from duale_tui.tables.table import CELL_LABELS, count_phrases
from duale_tui.text.cleaning import clean, one_line
from duale_tui.ui.dialogs.help import help_dialog
from duale_tui.ui.documents.sources import show_sources
from duale_tui.ui.input.clipboard import copy
from duale_tui.ui.input.intents import faults_as_toasts
from duale_tui.ui.input.keys import keys_of
from duale_tui.ui.input.pacing import FrameClock
from duale_tui.ui.internals.screen import LeanScreen
from duale_tui.ui.tables.detail import Detail
from duale_tui.ui.tables.grid import Grid
from duale_tui.ui.tables.view import WAITING, GridView
from duale_tui.ui.text.line import DOT, Field, Line, fitting, progress_bar, show_border
from duale_tui.ui.text.themes import MUTED, TONE_STYLES, toned
from duale_tui.wording import counted
from duale_tui.workspace.workspace import Workspace

if TYPE_CHECKING:
    from duale_tui.ui.tables.actions import TableActions

FRAME_SECONDS = 0.2
RELIST_SECONDS = 1.0
"""While cells end, a sorted or filtered grid is put in order at most this often."""
BAR_WIDTH = 16
HELP = (
    "Each row is a document, and each cell a Task that was given that document alone. "
    "The filter looks at names, answers and statuses, so `failed` finds the rows with a Failed cell."
)
_HINTS = ("open", "sources", "filter", "sort", "ask", "again", "stop", "export", "back", "rows", "forget")


class TableScreen(LeanScreen[TaskId | None]):
    """Dismissed with the Task of a cell to open in a pane, or with None."""

    AUTO_FOCUS = "Grid"
    DEFAULT_CSS = """
    TableScreen {
        background: $background; overflow: hidden;
        #heading, #hints { padding: 0 1; background: $surface; }
        #pause { display: none; height: 2; text-wrap: wrap; padding: 0 1; color: $text-error; background: $error 12%; }
        #frame { height: 1fr; border: heavy $primary; border-title-color: $text-primary; }
        Field, Field:focus { display: none; background: $foreground 10%; padding: 0 1; }
    }
    """
    BINDINGS = [
        Binding("enter", "open", "Open", id="table.open", tooltip="Open this cell in a pane, to read it or reply"),
        Binding("o", "sources", "Sources", id="table.sources", tooltip="List this cell's sources"),
        Binding("slash,ctrl+f", "filter", "Filter", id="table.filter", tooltip="Show only the rows with some words"),
        Binding("a,plus", "act('ask')", "Add question", id="table.ask", tooltip="Add a question, as a new column"),
        Binding("R", "act('again')", "Run", id="table.again", tooltip="Run this cell, its row or the table again"),
        Binding("s", "act('stop')", "Stop", id="table.stop", tooltip="Stop this cell, its row or the whole table"),
        Binding("e", "act('export')", "Export", id="table.export", tooltip="Write the rows shown to a file"),
        Binding("y,ctrl+c,super+c", "copy", "Copy", id="table.copy", tooltip="Copy this cell"),
        Binding("delete", "act('forget')", "Forget", id="table.forget", tooltip="Forget the table, or drop a column"),
        Binding("escape,ctrl+g", "back", "Back", id="table.back", tooltip="Clear the filter, or leave; it runs on"),
        Binding("f1,question_mark", "help", "Help", id="help", tooltip="Help for the focused region"),
        Binding("ctrl+q", "app.quit", "Quit", id="quit"),
    ]

    def __init__(self, workspace: Workspace, view: GridView, actions: "TableActions") -> None:
        super().__init__()
        self._workspace, self.view, self._actions = workspace, view, actions
        self._heading, self._pause, self._hints = Line(id="heading"), Line(id="pause"), Line(id="hints")
        self.grid, self._detail, self._frame = Grid(view, self._draw_cursor), Detail(view), Vertical(id="frame")
        self.field = Field(view.words, hint="Words of a name, an answer or a status", limit=200)
        self.field.display = bool(view.words)
        self._frames = FrameClock(partial(self.call_next, self.draw))
        self._frames.period = FRAME_SECONDS
        self._relist_at = 0.0

    def compose(self) -> ComposeResult:
        yield self._heading
        yield self._pause
        with self._frame:
            yield self.field
            yield self.grid
        yield self._detail
        yield self._hints

    def on_mount(self) -> None:
        self._unsubscribe = self._workspace.subscribe(self._frames.request)
        self.on_resize()

    def on_unmount(self) -> None:
        self._unsubscribe()
        self._frames.stop()

    def on_resize(self) -> None:
        height = self.app.size.height
        self._detail.display, self._detail.styles.height = height >= 18, max(6, min(12, height // 4))
        self.draw()

    @on(events.ScreenResume)
    def _come_back(self) -> None:
        self._frames.request()

    def draw(self) -> None:
        view, table = self.view, self.view.table
        if not (self.app.is_running and self.is_attached):
            return
        if self.view.tables.get(table.table_id) is None:  # it was forgotten, perhaps by another process
            if self.is_active:
                self.dismiss(None)
            return
        if view.has_new_layout or (view.has_stale_order and self.is_active and time.monotonic() >= self._relist_at):
            self._relist()
        elif view.has_stale_order:
            self._frames.request_within(RELIST_SECONDS)
        if table.summary.unread and self.is_active and self.app.app_focus:
            self.call_later(self.view.tables.mark_read, table)
        self.grid.draw()
        self._draw_heading()
        self._draw_cursor()
        self._draw_hints()

    def _relist(self) -> None:
        began = time.monotonic()
        self.view.relist()
        # The longer that a large table takes to put in order, the less often that is done.
        self._relist_at = began + max(RELIST_SECONDS, 30 * (time.monotonic() - began))

    def _draw_heading(self) -> None:
        table, origin = self.view.table, self.view.table.summary.definition.origin
        counts, state = table.counts, toned(table.label)
        if table.is_running:
            queued = self.view.tables.queued_count(table)
            counts.update({CellStatus.RUNNING: -queued, CellStatus.NOT_RUN: queued})
            left = counts[CellStatus.RUNNING] + counts[CellStatus.NOT_RUN]
            state += Content(" ") + progress_bar(counts.total() - left, counts.total(), BAR_WIDTH)
        parts = [
            Content.assemble(("Table ", "bold $text-primary"), (one_line(table.name, 24), "bold")),
            state,
            *(Content.styled(phrase, TONE_STYLES[tone]) for phrase, tone in count_phrases(counts)),
            Content.styled(one_line(origin.model or origin.backend, 30), MUTED),
        ]
        self._heading.show(fitting(parts, self.app.size.width - 2, DOT))
        if self._pause.display != bool(table.pause):
            self._pause.display = bool(table.pause)
        self._pause.show(Content(f"Paused. {one_line(table.pause, 500)}"))

    def _draw_cursor(self) -> None:
        view, in_view, total = self.view, self.grid.columns_in_view, len(self.view.whole.rows)
        rows = f"{len(view.paths):,} of {counted(total, 'document')}" if view.words else counted(total, "document")
        before, after = in_view.start, len(view.columns) - in_view.stop
        hidden = [f"← {counted(before, 'column')}"] * bool(before) + [f"{counted(after, 'column')} →"] * bool(after)
        show_border(self._frame, Content(rows), Content(" · ".join(hidden)))
        self._detail.draw()

    def _draw_hints(self) -> None:
        unused = "again" if self.view.table.is_running else "stop"
        names = ["table.back"] if self.field.has_focus else [f"table.{name}" for name in _HINTS if name != unused]
        self._hints.show(keys_of(self.app).footer(names, self.app.size.width - 2))

    def on_descendant_focus(self) -> None:
        self._draw_hints()

    def action_filter(self) -> None:
        self.field.display = True
        self.set_focus(self.field)

    @on(Input.Changed)
    def _filter(self) -> None:
        if (words := self.field.value.strip()) != self.view.words:
            self.view.words = words
            self._relist()
            self.grid.action_move(0, 0)

    @on(Input.Submitted)
    def _leave_filter(self) -> None:
        self._filter()
        self.field.display = bool(self.view.words)
        self.set_focus(self.grid)

    def action_back(self) -> None:
        if self.field.display:
            self.field.value = ""
            self._leave_filter()
        elif self.is_active:
            self.dismiss(None)

    async def _with_task(self, then: Callable[[TaskState], Awaitable[object]]) -> None:
        view = self.view
        with faults_as_toasts(self):
            if view.key is None:
                return
            if (state := await self.view.tables.task_of(cell := view.table.cell(view.key))) is None:
                raise UsageError(
                    f"This cell has no Task. {CELL_LABELS[cell.status].word}{': ' * bool(cell.text)}{cell.text}."
                )
            await then(state)

    @on(Grid.Chosen)
    async def action_open(self) -> None:
        async def leave_for(state: TaskState) -> None:
            if self.is_active:
                self.dismiss(state.task_id)

        await self._with_task(leave_for)

    async def action_sources(self) -> None:
        await self._with_task(partial(show_sources, self.app, self._workspace, title=self.view.title))

    async def action_act(self, name: str) -> None:
        with faults_as_toasts(self):
            await self._actions.carry_out(name, self.view.table, self.view)

    def action_copy(self) -> None:
        view = self.view
        if view.path is None:
            return
        if view.column < 0:
            copy(self, clean(view.path), "the file's path")
            return
        column = view.columns[view.column]
        if text := view.whole.text(view.path, column) or view.table.cell((view.path, column.question)).text:
            copy(self, text, "the cell")
        else:
            self.notify("There is no text to copy yet.")

    async def action_help(self) -> None:
        sections = {"The table": self, "The grid": self.grid}
        legends = {"Cell status": [WAITING, *CELL_LABELS.values()]}
        await self.app.push_screen(help_dialog("Table", HELP, sections, legends))
