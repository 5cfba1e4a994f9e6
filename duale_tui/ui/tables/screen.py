"""A table's screen: its counts, the grid, the whole of the cell under the cursor, and for a review its document."""

import time
from collections.abc import Awaitable, Callable
from functools import partial

from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.widgets import Input

from duale_tui.sdk.errors import UsageError
from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.state import TaskState
from duale_tui.tables.cell import CELL_LABELS, NEEDS_REVIEW, REVIEW_LABELS, count_phrases
from duale_tui.tables.columns import ColumnType
from duale_tui.tables.model import CellStatus
from duale_tui.tables.table import Table
from duale_tui.tables.tables import Tables
from duale_tui.text.cleaning import clean, one_line
from duale_tui.ui.dialogs.form import LineDialog
from duale_tui.ui.dialogs.help import help_dialog
from duale_tui.ui.documents.sources import show_sources
from duale_tui.ui.input.clipboard import copy
from duale_tui.ui.input.intents import faults_as_toasts
from duale_tui.ui.input.keys import keys_of
from duale_tui.ui.input.pacing import FrameClock
from duale_tui.ui.internals.screen import LeanScreen
from duale_tui.ui.tables.detail import Detail
from duale_tui.ui.tables.evidence import Evidence
from duale_tui.ui.tables.grid import CellGrid
from duale_tui.ui.tables.reviewing import Reviewer
from duale_tui.ui.tables.view import CHANGED, GridView
from duale_tui.ui.text.line import DOT, Field, OneLine, fitting, progress_bar, show_border
from duale_tui.ui.text.themes import MUTED, TONE_STYLES, toned
from duale_tui.wording import Tone, counted
from duale_tui.workspace.workspace import Workspace

FRAME_SECONDS = 0.2
RELIST_SECONDS = 1.0
"""While cells end, a sorted or filtered grid is put in order at most this often."""
BAR_WIDTH = 16
SIDE_BY_SIDE_WIDTH = 90
HELP = (
    "Each row is a document, and each cell a Task that was given that document alone. "
    "The filter looks at names, answers and statuses, so `failed` or `review` finds the rows with such a cell."
)
_HINTS = "review open filter filter_column sort ask again stop export score query back sources rows forget"
_REVIEW_HINTS = "accept correct flag note undo skip quotation back"
_CONDITIONS = {
    ColumnType.NUMBER: "Such as 30, >= 30 or 30..90.",
    ColumnType.DATE: "Such as 2027, < 2027-06 or 2026..2028.",
    ColumnType.YES_NO: "Give yes or no.",
    ColumnType.CHOICE: "One or more of its choices, with commas between.",
}


class TableScreen(LeanScreen[TaskId | None]):
    """Dismissed with a Task to open in a pane, or with None."""

    AUTO_FOCUS = "CellGrid"
    DEFAULT_CSS = """
    TableScreen {
        background: $background; overflow: hidden;
        #heading, #hints { padding: 0 1; background: $surface; }
        #news { display: none; height: 2; text-wrap: wrap; padding: 0 1; background: $foreground 6%; }
        #middle { height: 1fr; }
        #middle.-stacked { layout: vertical; }
        #frame, Evidence { width: 1fr; height: 1fr; border: round $foreground 30%; border-title-color: $text-primary; }
        #frame, Evidence { border-subtitle-color: $text-muted; }
        #frame:focus-within, Evidence:focus-within { border: heavy $primary; }
        #filter, #filter:focus { display: none; background: $foreground 10%; padding: 0 1; }
    }
    """
    BINDINGS = [
        Binding("enter", "open", "Open", id="table.open", tooltip="Open this cell in a pane, to read it or reply"),
        Binding("o", "sources", "Sources", id="table.sources", tooltip="List this cell's sources"),
        Binding("slash,ctrl+f", "filter", "Filter", id="table.filter", tooltip="Show only the rows with some words"),
        Binding("f", "filter_column", "Values", id="table.filter_column", tooltip="Filter by this column's values"),
        Binding("r", "review", "Review", id="table.review", tooltip="Put the document beside the grid, or away"),
        Binding("space", "say('accept')", "Accept", id="table.accept", tooltip="Accept this cell, and go to the next"),
        Binding("c", "say('correct')", "Correct", id="table.correct", tooltip="Give this cell another value"),
        Binding("x", "say('flag')", "Flag", id="table.flag", tooltip="Flag this cell, or take its flag off"),
        Binding("n", "say('note')", "Note", id="table.note", tooltip="Write a note on this cell"),
        Binding("u", "say('undo')", "Undo", id="table.undo", tooltip="Undo the last check, correction, flag or note"),
        Binding("N", "skip", "Skip", id="table.skip", tooltip="Go to the next cell to review"),
        Binding("q", "quotation", "Next quotation", id="table.quotation", tooltip="Show this cell's next quotation"),
        Binding("a,plus", "act('add')", "Add question", id="table.ask", tooltip="Add a question, as a new column"),
        Binding("C", "act('change')", "Change column", id="table.change", tooltip="Change a column's question or type"),
        Binding("U", "act('update')", "Update", id="table.update", tooltip="Run the new and changed files"),
        Binding("R", "act('again')", "Run", id="table.again", tooltip="Run this cell, its row or the table again"),
        Binding("s", "act('stop')", "Stop", id="table.stop", tooltip="Stop this cell, its row or the whole table"),
        Binding("e", "act('export')", "Export", id="table.export", tooltip="Write the rows shown, or the columns"),
        Binding("i", "act('import')", "Take back", id="table.import", tooltip="Take back an export's changes"),
        Binding("equals_sign", "act('score')", "Score", id="table.score", tooltip="Compare it with known answers"),
        Binding("m", "act('rival')", "Other model", id="table.rival", tooltip="Run and score it on another profile"),
        Binding("A", "act('query')", "Ask about it", id="table.query", tooltip="Start a Task that queries the table"),
        Binding("y,ctrl+c,super+c", "copy", "Copy", id="table.copy", tooltip="Copy this cell"),
        Binding("delete", "act('forget')", "Forget", id="table.forget", tooltip="Erase a row, a column or the table"),
        Binding("escape,ctrl+g", "back", "Back", id="table.back", tooltip="Clear the filter, or leave; it runs on"),
        Binding("f1,question_mark", "help", "Help", id="help", tooltip="Help for the focused region"),
        Binding("ctrl+q", "app.quit", "Quit", id="quit"),
    ]

    def __init__(
        self,
        workspace: Workspace,
        tables: Tables,
        view: GridView,
        carry_out: Callable[[str, Table, GridView], Awaitable[None]],
    ) -> None:
        super().__init__()
        self._workspace, self._tables, self.view, self._carry_out = workspace, tables, view, carry_out
        self._heading, self._news, self._hints = OneLine(id="heading"), OneLine(id="news"), OneLine(id="hints")
        self.grid, self._detail = CellGrid(view, self._draw_cursor), Detail(view)
        self._frame, self._middle = Vertical(id="frame"), Horizontal(id="middle")
        self.evidence = Evidence(tables.reader_of(view.table))
        self.evidence.display = view.is_reviewing
        self._reviewer = Reviewer(tables, self, self.grid)
        self.field = Field(view.words, hint="Words of a name, an answer or a status", id="filter", limit=200)
        self.field.display = bool(view.words)
        self._frames = FrameClock(partial(self.call_next, self.draw))
        self._frames.period = FRAME_SECONDS
        self._relist_at = 0.0
        self._changed_answers: tuple[object, int] = (None, 0)

    def compose(self) -> ComposeResult:
        yield self._heading
        yield self._news
        with self._middle:
            with self._frame:
                yield self.field
                yield self.grid
            yield self.evidence
        yield self._detail
        yield self._hints

    def on_mount(self) -> None:
        self._unsubscribe = self._workspace.tasks.subscribe(self._frames.request)
        self.on_resize()

    def on_unmount(self) -> None:
        self._unsubscribe()
        self._frames.stop()

    def on_resize(self) -> None:
        width, height = self.app.size
        self._detail.display, self._detail.styles.height = height >= 18, max(6, min(12, height // 4))
        self._middle.set_class(width < SIDE_BY_SIDE_WIDTH, "-stacked")
        self.draw()

    @on(events.ScreenResume)
    def _come_back(self) -> None:
        self._frames.request()

    def draw(self) -> None:
        view, table = self.view, self.view.table
        if not (self.app.is_running and self.is_attached):
            return
        if self._tables.get(table.table_id) is None:  # it was forgotten, perhaps by another process
            if self.is_active:
                self.dismiss(None)
            return
        if view.has_new_layout or (view.has_stale_order and self.is_active and time.monotonic() >= self._relist_at):
            self._relist()
        elif view.has_stale_order:
            self._frames.request_within(RELIST_SECONDS)
        if table.summary.unread and self.is_active and self.app.app_focus:
            self.call_later(self._tables.mark_read, table)
        self.grid.draw()
        self._draw_heading()
        self._draw_news()
        self._draw_cursor()
        self._draw_hints()

    def _relist(self) -> None:
        began = time.monotonic()
        self.view.relist()
        # The longer that a large table takes to put in order, the less often that is done.
        self._relist_at = began + max(RELIST_SECONDS, 30 * (time.monotonic() - began))

    def _draw_heading(self) -> None:
        table, origin = self.view.table, self.view.table.summary.definition.origin
        (counts, doubtful), state = table.tally, toned(table.label)
        if table.is_running:
            left = counts[CellStatus.RUNNING] + counts[CellStatus.WAITING]
            state += Content(" ") + progress_bar(counts.total() - left, counts.total(), BAR_WIDTH)
        parts = [
            Content.assemble(("Table ", "bold $text-primary"), (one_line(table.name, 24), "bold")),
            state,
            *(Content.styled(phrase, TONE_STYLES[tone]) for phrase, tone in count_phrases(counts, doubtful)),
            Content.styled(one_line(origin.model or origin.backend, 30), MUTED),
        ]
        self._heading.show(fitting(parts, self.app.size.width - 2, DOT))

    def _draw_news(self) -> None:
        text, tone = self._most_pressing_news()
        if self._news.display != bool(text):
            self._news.display = bool(text)
        self._news.show(Content.styled(one_line(text, 500), TONE_STYLES[tone]))

    def _most_pressing_news(self) -> tuple[str, Tone]:
        view, table, keys = self.view, self.view.table, keys_of(self.app)
        if table.pause:
            return f"Paused. {table.pause}", "bad"
        if table.why_waiting:
            return f"Waiting. {table.why_waiting}", "doubt"
        if table.summary.output_fault:
            return f"Its output was not written. {table.summary.output_fault} {keys['table.export']} exports it.", "bad"
        if view.is_reviewing:  # the document needs the room, and each cell says if its own file has changed
            return "", "quiet"
        if view.folder_changes.summary:
            changes = view.folder_changes
            advice = ""
            if changes.new or changes.changed:
                advice = f"{keys['table.update']} brings it up to date."
            elif not changes.found:
                advice = f"If the folder has moved, {keys['table.update']} asks where to."
            elif changes.gone:
                advice = f"{keys['table.forget']} removes a row."
            return f"{advice} {changes.description}".strip(), "doubt"
        if not view.updated or table.is_running:
            return "", "quiet"
        if self._changed_answers[0] is not view.updated:
            cells = (
                table.cell(key[0], part) for key in filter(table.has, view.updated) for part in table.parts[key[1]]
            )
            self._changed_answers = view.updated, sum(cell.earlier_text is not None for cell in cells)
        count = self._changed_answers[1]
        where = f", marked {CHANGED.symbol}. To list them, filter by “changed”" if count else ""
        return f"{counted(count, 'answer')} changed{where}.", "active"

    def _draw_cursor(self) -> None:
        view, in_view, total = self.view, self.grid.columns_in_view, len(self.view.whole.names)
        rows = counted(total, "folder" if view.table.summary.definition.rows_are_folders else "document")
        conditions = [one_line(f"{name} {condition.text}", 40) for name, condition in view.conditions.items()]
        title = " · ".join([f"{len(view.row_ids):,} of {rows}", *conditions]) if view.is_filtered else rows
        before, after = in_view.start, len(view.columns) - in_view.stop
        hidden = [f"← {counted(before, 'column')}" if before else "", f"{counted(after, 'column')} →" if after else ""]
        show_border(self._frame, Content(title), Content(" · ".join(filter(None, hidden))))
        self._detail.draw()
        if view.is_reviewing:
            self.evidence.follow(view.cell)

    def _draw_hints(self) -> None:
        unused = "again" if self.view.table.is_running else "stop"
        names = [name for name in (_REVIEW_HINTS if self.view.is_reviewing else _HINTS).split() if name != unused]
        ids = [f"table.{name}" for name in (names if self.grid.has_focus else ["back"])]
        self._hints.show(keys_of(self.app).footer(ids, self.app.size.width - 2))

    def on_descendant_focus(self) -> None:
        self._draw_hints()

    # Filters.

    def action_filter(self) -> None:
        self.field.display = True
        self.set_focus(self.field)

    @on(Input.Changed, "#filter")
    def _filter(self) -> None:
        words = self.field.value.strip()
        if words != self.view.words:
            self.view.words = words
            self._relist()
            self.grid.action_move(0, 0)

    @on(Input.Submitted, "#filter")
    def _leave_filter(self) -> None:
        self._filter()
        self.field.display = bool(self.view.words)
        self.set_focus(self.grid)

    async def action_filter_column(self) -> None:
        view = self.view
        if view.column < 0:
            self.action_filter()
            return

        async def apply(text: str) -> bool:
            view.set_condition(column, text)
            self.grid.action_move(0, 0)
            return True

        column = view.columns[view.column]
        text = f"{_CONDITIONS.get(column.type, 'Words that it must have.')} A lone - finds those with no answer."
        field = Field(view.conditions[column.name].text if column.name in view.conditions else "", hint="", limit=200)
        await self.app.push_screen(LineDialog(f"Filter by {one_line(column.name, 50)}", "Filter", text, field, apply))

    def action_back(self) -> None:
        if self.evidence.has_focus_within:
            if not self.evidence.close_search():
                self.set_focus(self.grid)
        elif self.view.is_reviewing and not self.field.has_focus:
            self.action_review()
        elif self.field.display or self.view.conditions:
            self.field.value, self.view.conditions = "", {}
            self._leave_filter()
            self._relist()
            self.grid.action_move(0, 0)
        elif self.is_active:
            self.dismiss(None)

    # Reviewing.

    def action_review(self) -> None:
        self.view.is_reviewing = self.evidence.display = not self.view.is_reviewing
        self.set_focus(self.grid)
        if self.view.is_reviewing:
            self._reviewer.go_on(from_here=True)
        self.draw()

    async def action_say(self, name: str) -> None:
        reviewer = self._reviewer
        actions = {"accept": reviewer.accept, "correct": reviewer.correct, "flag": reviewer.flag}
        actions |= {"note": reviewer.note, "undo": reviewer.undo}
        with faults_as_toasts(self):
            await actions[name]()

    def action_skip(self) -> None:
        self._reviewer.go_on()

    def action_quotation(self) -> None:
        self.evidence.step()

    # The cell and the table.

    async def _with_task(self, then: Callable[[TaskState], Awaitable[object]]) -> None:
        cell = self.view.cell
        with faults_as_toasts(self):
            if cell is None:
                return
            state = await self._tables.task_of(cell)
            if state is None:
                cause = f": {cell.fault}" if cell.fault else ""
                raise UsageError(f"This cell has no Task. {CELL_LABELS[cell.status].word}{cause}.")
            await then(state)

    @on(CellGrid.Chosen)
    async def action_open(self) -> None:
        async def leave_for(state: TaskState) -> None:
            if self.is_active:
                self.dismiss(state.task_id)

        await self._with_task(leave_for)

    async def action_sources(self) -> None:
        await self._with_task(partial(show_sources, self.app, self._workspace, title=self.view.title))

    async def action_act(self, name: str) -> None:
        with faults_as_toasts(self):
            await self._carry_out(name, self.view.table, self.view)

    def action_copy(self) -> None:
        cell, selected = self.view.cell, self.get_selected_text()
        if selected:
            copy(self, selected, "the selection")
        elif cell and self.view.column < 0:
            copy(self, clean(cell.row.path), "the file's path")
        elif cell and (cell.text or cell.fault):
            copy(self, cell.text or cell.fault, "the cell")
        else:
            self.notify("There is no text to copy yet.")

    async def action_help(self) -> None:
        sections = {"The table": self, "The grid": self.grid}
        legends = {"Cell status": [*CELL_LABELS.values()], "Marks": [NEEDS_REVIEW, *REVIEW_LABELS.values(), CHANGED]}
        await self.app.push_screen(help_dialog("Table", HELP, sections, legends))
