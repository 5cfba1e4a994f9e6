"""The Task list. Narrow, it shows chains beside the panes. Wide, it is a sortable sheet that fills the screen.

Rows come and go by themselves as Tasks start and end. A key must never act on a row that has just slid under the
cursor, so the cursor stays on its Task, and that Task stays listed even when it no longer passes the filter.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial

from textual import events
from textual.binding import Binding
from textual.content import Content
from textual.message import Message

from duale_tui.journal.entries import Entry
from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.state import TaskState
from duale_tui.tables.cell import count_phrases
from duale_tui.tables.table import Table
from duale_tui.tables.tables import Tables
from duale_tui.ui.input.intents import in_background
from duale_tui.ui.tasklist.columns import TITLE
from duale_tui.ui.tasklist.lineage import Listed
from duale_tui.ui.tasklist.listing import Edge, Filter, Listing, ListingRow, subject_of
from duale_tui.ui.tasklist.narrow import PlaceHeading, heading_row, table_title
from duale_tui.ui.tasklist.standing import Attention, Standing
from duale_tui.ui.text.line import BORDER_LABEL_MARGIN, fitting, show_border
from duale_tui.ui.text.rows import RowView
from duale_tui.ui.text.runs import Row, Run, filled, on_ground, styled, width_of
from duale_tui.ui.text.themes import TONE_STYLES, toned
from duale_tui.wording import STATUS_LABELS, countdown
from duale_tui.workspace.workspace import Workspace

PAGE_IN_MARGIN = 50
"""Older Tasks are listed once the view comes within this many rows of the end."""
_MARK = styled("◆ ", "active")


class TaskList(RowView):
    REGION = "Task list"
    HELP = (
        "Every Task, under the day when its chain was last active. › is a reply, and ├ or └ a branch. A number is its "
        "pane, • an unread outcome, ! a need of attention, ◆ your mark, ★ a star and ▦ a table, with how many of its "
        "cells have completed. The wide list adds the time left, the Agent Identity, tokens and cost."
    )
    BINDINGS = [
        Binding("enter", "open", "Open", id="list.open", tooltip="Open this row in a pane"),
        Binding("space", "fold", "Fold", id="list.fold", tooltip="Fold its replies and branches; if wide, mark it"),
        Binding("f", "filter", "Filter", id="list.filter", tooltip="List starred, running, needing attention or all"),
        Binding("m", "mark", "Mark", id="list.mark", tooltip="Mark this Task, to stop several at once"),
        Binding("M", "mark_all", "Mark all", id="list.mark_all", tooltip="Mark all listed running Tasks, or none"),
        Binding("S", "sort", "Sort", id="list.sort", tooltip="Sort the wide list by its next column"),
        Binding("I", "reverse", "Reverse", id="list.reverse", tooltip="Reverse the wide list's order"),
    ]

    @dataclass
    class OpenWanted(Message):
        task_id: TaskId

    @dataclass
    class TableWanted(Message):
        table: Table
        action: str = "open"

    @dataclass
    class StopWanted(Message):
        states: list[TaskState]

    def __init__(self, workspace: Workspace, tables: Tables) -> None:
        super().__init__()
        self.listing = Listing(workspace, tables, partial(in_background, self))
        self._workspace, self._wide = workspace, self.listing.wide
        self._rows: Sequence[ListingRow] = []
        self._marked: set[TaskId] = set()
        self._pane_numbers: Mapping[TaskId, int] = {}

    @property
    def is_wide(self) -> bool:
        return self.listing.is_wide

    @property
    def selected(self) -> Entry | None:
        subject = self._subject_at(self.cursor)
        return subject if isinstance(subject, Entry) else None

    @property
    def selected_table(self) -> Table | None:
        subject = self._subject_at(self.cursor)
        return subject if isinstance(subject, Table) else None

    @property
    def marked(self) -> list[TaskState]:
        """The marked Tasks that have not ended, the oldest first."""
        return [state for task_id, state in self._workspace.tasks.unended.items() if task_id in self._marked]

    @property
    def hints(self) -> tuple[str, ...]:
        always = "list.wide", "list.attention", "list.filter", "new_task", "search"
        if self.marked:
            return "task.stop", "list.mark", "list.mark_all", "list.open", *always
        entry, table = self.selected, self.selected_table
        if table:
            stop = ("task.stop",) if table.is_running else ()
            return "list.open", *stop, "task.export", *always, "task.forget"
        if entry is None:
            return always
        running = ("task.stop", "list.mark") if entry.ending is None else ()
        if self.is_wide:
            return "list.open", "panes", "list.sort", "list.attention", *running, "list.reverse", "list.filter"
        return "list.open", "task.branch", *running[:1], *always, *running[1:], "task.star", "task.rename"

    @property
    def row_count(self) -> int:
        return len(self._rows)

    def is_showing(self, task_id: TaskId) -> bool:
        return self._index_of(self._workspace.tasks.entries.get(task_id)) in self.rows_in_view()

    def draw(self, pane_numbers: Mapping[TaskId, int]) -> None:
        self._pane_numbers = pane_numbers
        self._marked &= self._workspace.tasks.unended.keys()
        self._relist()
        self.sync()

    def select(self, task_id: TaskId) -> None:
        self._relist()
        index = self._index_of(self._workspace.tasks.entries.get(task_id))
        if index is not None:
            self.cursor = index
            self.reveal_cursor()

    def set_filter(self, wanted: Filter) -> None:
        self.listing.set_filter(wanted)
        self._start_afresh()

    def set_wide(self, wide: bool) -> None:
        if wide != self.is_wide:
            self.listing.is_wide = wide
            self._start_afresh()

    def unmark(self) -> None:
        self._marked.clear()

    # Drawing.

    def sync(self) -> None:
        if self.is_wide and self._rows:
            in_view = self._rows[max(0, self.top) : self.top + self.size.height + 1]
            width = self.size.width - 2 - width_of([_MARK])
            self._wide.fit(width, [row for row in in_view if isinstance(row, Standing)])
        super().sync()
        show_border(self, Content(self.listing.filter), self._remark())

    def row(self, index: int, width: int) -> Row:
        row = self._rows[index]
        match row:
            case date() | PlaceHeading():
                return heading_row(row, self._today(), width)
            case Table():
                return styled(f"{row.label.symbol} ", row.label.tone), *table_title(row, width - 2)
            case Listed():
                return self._narrow_row(row, width)
            case Standing():
                return filled(self._wide_row(row), width)
            case Edge.HEADINGS:
                return filled([Run("  "), *self._wide.headings()], width)
        return on_ground(filled([Run("  "), *self._wide.row(self._wide.totals)], width), "stripe", "strong")

    def rows_in_view(self) -> Sequence[int]:
        in_view = super().rows_in_view()
        if self.is_wide and len(in_view) > len(Edge):
            return [0, *in_view[1:-1], self.row_count - 1]
        return in_view

    def _narrow_row(self, listed: Listed, width: int) -> Row:
        entry = listed.entry
        label = STATUS_LABELS[self._workspace.tasks.status(entry)]
        before = [
            styled(listed.guides, "quiet" if entry.is_reply else "faint"),
            styled(f"{label.symbol} ", label.tone),
        ]
        if self._marked:
            before.insert(0, _MARK if entry.task_id in self._marked else Run("  "))
        after = [styled(f" +{listed.hidden}" if listed.hidden else "", "quiet"), *self._badges(entry)]
        if entry.ending is None:
            standing = self.listing.standings.of(entry)
            if standing.attention is Attention.DEADLINE:
                after.insert(0, styled(f" {countdown(standing.left or timedelta(0))}", "doubt"))
            elif standing.attention:
                after.insert(0, styled(" !", "doubt", "strong"))
        return *before, *self._title(entry, width - width_of(before + after)), *after

    def _wide_row(self, standing: Standing) -> Row:
        subject, width = standing.subject, self._wide.widths[TITLE]
        cells = {column: column.cell(standing) for column in self._wide.widths}
        flag = styled("! ", "doubt", "strong") if standing.attention else Run("  ")
        if isinstance(subject, Table):
            cells[TITLE] = table_title(subject, width)
            return flag, *self._wide.row(cells)
        kinship = styled("› " if subject.is_reply else "↳ " if subject.parent_task_id else "", "quiet")
        badges = self._badges(subject)
        cells[TITLE] = kinship, *self._title(subject, width - width_of([kinship, *badges])), *badges
        return _MARK if subject.task_id in self._marked else flag, *self._wide.row(cells)

    def _title(self, entry: Entry, width: int) -> Row:
        return filled([Run(self.listing.title_of(entry, width), ("strong",) if entry.unread else ())], width)

    def _badges(self, entry: Entry) -> list[Run]:
        badges = [styled(" ★", "doubt")] if entry.starred else []
        if entry.unread:
            badges.append(styled(" •", "active"))
        elif entry.task_id in self._pane_numbers:
            badges.append(styled(f" {self._pane_numbers[entry.task_id]}", "quiet"))
        return badges

    def _remark(self) -> Content:
        """A narrow row has room only for its status's symbol, so the word and the time are in the border."""
        entry, table = self.selected, self.selected_table
        if self._marked:
            parts = [Content.styled(f"{len(self._marked):,} marked", TONE_STYLES["active"])]
        elif self.listing.is_reading and (self.is_wide or self.listing.filter is Filter.ATTENTION):
            parts = [Content("reading…")]
        elif not (entry or table):
            parts = [Content("none yet" if self.listing.filter is Filter.ALL else "none")]
        elif self.is_wide:
            parts = [Content("older Tasks are added as you scroll" if self.listing.has_older else "")]
        elif entry and self.has_focus:
            when = entry.submitted_at.astimezone()
            label = STATUS_LABELS[self._workspace.tasks.status(entry)]
            parts = [toned(label), Content(f"{when:%H:%M}"), Content(f"{when.day} {when:%b}")]
        elif table and self.has_focus:
            parts = [toned(table.label), *(Content(f"· {phrase}") for phrase, _ in count_phrases(*table.tally)[1:])]
        else:
            parts = [Content()]
        return fitting(parts, self.outer_size.width - BORDER_LABEL_MARGIN, Content(" "))

    def _today(self) -> date:
        return self._workspace.clock.now().astimezone().date()

    # Keys and the mouse.

    def move_to(self, index: int) -> None:
        hints = self.hints
        super().move_to(self._subject_near(index, 1 if index > self.cursor else -1))
        if self.hints != hints:
            self._workspace.tasks.notify_changed()

    def reveal_cursor(self) -> None:
        """With the headings just above it, and clear of the rows that stay in view."""
        if not self.size.height:
            return
        above = 1 if self.is_wide else 0
        while isinstance(self._row_at(self.cursor - above - 1), date | PlaceHeading):
            above += 1
        below = 1 if self.is_wide else 0
        self.top = max(min(self.top, self.cursor - above), self.cursor + below - self.size.height + 1)
        super().reveal_cursor()

    def cursor_moved(self) -> None:
        if self.top + self.size.height + PAGE_IN_MARGIN >= self.row_count:
            self.listing.list_older()

    def on_click(self, event: events.Click) -> None:
        offset, in_view = event.get_content_offset(self), self.rows_in_view()
        if offset is None or offset.x == self.size.width - 1 or offset.y >= len(in_view):
            return
        event.prevent_default()
        index = in_view[offset.y]
        row, x = self._rows[index], offset.x - 1 - width_of([_MARK])
        column = self._wide.column_at(x)
        if row is Edge.HEADINGS and column:
            self._wide.sort_by(column)
            self._start_at_top()
        elif subject_of(row):
            self.move_to(index)
            if self.is_wide and x < 0:
                self._toggle_mark()
            elif event.chain == 2 or not self.is_wide:
                self.action_open()

    def action_open(self) -> None:
        if self.selected:
            self.post_message(self.OpenWanted(self.selected.task_id))
        elif self.selected_table:
            self.post_message(self.TableWanted(self.selected_table))

    def action_fold(self) -> None:
        if self.is_wide:
            self.action_mark()
        elif self.selected:
            self.listing.folded ^= {self.selected.task_id}
            self._relist()
            self.sync()

    def action_filter(self) -> None:
        filters = list(Filter)
        self.set_filter(filters[(filters.index(self.listing.filter) + 1) % len(filters)])

    def action_mark(self) -> None:
        self._toggle_mark()
        self.action_move(1)

    def action_mark_all(self) -> None:
        listed = {each.task_id for each in map(subject_of, self._rows) if isinstance(each, Entry)}
        self._marked = set() if self._marked else listed & self._workspace.tasks.unended.keys()
        self._workspace.tasks.notify_changed()
        self.sync()

    def action_sort(self) -> None:
        if self.is_wide:
            self._wide.sort_by_next()
            self._start_at_top()

    def action_reverse(self) -> None:
        if self.is_wide:
            self._wide.sort_by(self._wide.sorted_by)
            self._start_at_top()

    def _toggle_mark(self) -> None:
        entry = self.selected
        if entry and entry.task_id in self._workspace.tasks.unended:
            self._marked ^= {entry.task_id}
            self._workspace.tasks.notify_changed()
        else:
            self.notify("A mark is for stopping, so only a Task that has not ended takes one.")

    # Keeping the cursor on its Task.

    def _start_afresh(self) -> None:
        self._take_rows(self.listing.rows(kept=None))
        self.top = 0
        self.reveal_cursor()
        self.sync()

    def _start_at_top(self) -> None:
        self._relist()
        self.move_to(0)

    def _relist(self) -> None:
        self._take_rows(self.listing.rows(kept=self._subject_at(self.cursor) if self.has_focus else None))

    def _take_rows(self, rows: Sequence[ListingRow]) -> None:
        if rows is self._rows:
            return
        subject, was_at = self._subject_at(self.cursor), self.cursor
        was_first = was_at == self._subject_near(0, 1)
        self._rows = rows
        index = self._index_of(subject)
        has_pane = isinstance(subject, Entry) and subject.task_id in self._pane_numbers
        # Until the user or a pane has chosen a Task, the cursor stays at the top as newer ones come.
        is_unplaced = was_first and not (self.has_focus or has_pane)
        if index is None or is_unplaced:
            self.cursor = self._subject_near(0 if is_unplaced else self.cursor, -1)
            return
        self.cursor = index
        if self.top or (self.has_focus and not self.is_wide):
            self.top += index - was_at
        elif self.has_focus and index != was_at:
            self.reveal_cursor()

    def _row_at(self, index: int) -> ListingRow | None:
        return self._rows[index] if 0 <= index < len(self._rows) else None

    def _subject_at(self, index: int) -> Entry | Table | None:
        row = self._row_at(index)
        return subject_of(row) if row else None

    def _subject_near(self, index: int, step: int) -> int:
        """Return the first row of a Task or a table from `index` on in a direction, or else in the other one."""
        index = max(0, min(index, self.row_count - 1))
        near = (index + distance * step for distance in (0, 1, 2, -1, -2))
        return next(filter(self._subject_at, near), 0)

    def _index_of(self, subject: Entry | Table | None) -> int | None:
        if subject is None:
            return None
        return next((index for index, row in enumerate(self._rows) if subject_of(row) is subject), None)
