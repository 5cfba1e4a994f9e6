"""The Task list."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime
from enum import StrEnum
from functools import partial
from typing import NamedTuple

from rich.cells import cell_len
from textual import events
from textual.binding import Binding
from textual.content import Content
from textual.message import Message

from duale_tui.journal.entries import Entry
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.requests import TaskId
from duale_tui.tables.table import Table, completed, count_phrases
from duale_tui.tables.tables import Tables
from duale_tui.text.cleaning import one_line
from duale_tui.ui.input.intents import in_background
from duale_tui.ui.tasklist.lineage import Listed, lineage
from duale_tui.ui.text.line import BORDER_LABEL_MARGIN, elsewhere, fitting, show_border
from duale_tui.ui.text.rows import RowView
from duale_tui.ui.text.runs import Row, fit, styled
from duale_tui.ui.text.themes import toned
from duale_tui.wording import STATUS_LABELS
from duale_tui.workspace.workspace import Workspace

PAGE_IN_MARGIN = 50


class Filter(StrEnum):
    ALL = "Tasks"
    STARRED = "Starred"
    RUNNING = "Running"


class _Origin(NamedTuple):
    """A row under a Task that ran on another model or Library than the header shows."""

    of: Listed
    text: str


class TaskList(RowView):
    REGION = "Task list"
    HELP = (
        "Every Task, under the day when its chain was last active. › is a reply, and ├ or └ a branch. A number is its "
        "pane, • an unread outcome, ★ a star and ▦ a table, with how many of its cells have completed."
    )
    BINDINGS = [
        Binding("enter", "open", "Open", id="list.open", tooltip="Open this row in a pane"),
        Binding("space", "fold", "Fold", id="list.fold", tooltip="Fold or unfold this row's replies and branches"),
        Binding("f", "filter", "Filter", id="list.filter", tooltip="List starred Tasks, running ones, or all"),
    ]

    @dataclass
    class OpenWanted(Message):
        task_id: TaskId

    @dataclass
    class TableWanted(Message):
        table: Table
        action: str = "open"

    def __init__(self, workspace: Workspace, tables: Tables) -> None:
        super().__init__()
        self.filter = Filter.ALL
        self._workspace, self._tables = workspace, tables
        self._rows: list[Listed | Table | _Origin | date] = []
        """The cursor rests only on a Task's own row, or a table's."""
        self._folded: set[TaskId] = set()
        self._listed_for: tuple[object, ...] = ()
        self._pane_numbers: Mapping[TaskId, int] = {}
        self._paging = False

    @property
    def selected(self) -> Entry | None:
        row = self._rows[self.cursor] if self.cursor < len(self._rows) else None
        return row.entry if isinstance(row, Listed) else None

    @property
    def selected_table(self) -> Table | None:
        row = self._rows[self.cursor] if self.cursor < len(self._rows) else None
        return row if isinstance(row, Table) else None

    @property
    def hints(self) -> tuple[str, ...]:
        always = "new_task", "search", "list.filter"
        if table := self.selected_table:
            return "list.open", *["task.stop"] * table.is_running, "task.export", *always, "task.forget"
        if entry := self.selected:
            stop = ["task.stop"] * (entry.ending is None)
            return "list.open", "task.branch", *stop, "task.star", *always, "task.rename"
        return always

    @property
    def row_count(self) -> int:
        return len(self._rows)

    def draw(self, pane_numbers: Mapping[TaskId, int]) -> None:
        self._pane_numbers = pane_numbers
        self._relist()
        self.sync()

    def select(self, task_id: TaskId) -> None:
        self._relist()
        if (index := self._index_of(task_id)) is not None:
            self.cursor = index
            self.reveal_cursor()

    def set_filter(self, wanted: Filter) -> None:
        self.filter, self.top, self._listed_for = wanted, 0, ()
        if wanted is Filter.STARRED:
            in_background(self, partial(self._workspace.archive.newest, starred=True))  # which adds them to the entries
        self._relist()
        self.reveal_cursor()
        self.sync()

    def sync(self) -> None:
        super().sync()
        # A row has room only for its status's symbol, so the word and the time are here.
        remark = Content("" if self._rows else "none yet" if self.filter is Filter.ALL else "none")
        if self.has_focus and (entry := self.selected):
            when = entry.submitted_at.astimezone()
            parts = [toned(STATUS_LABELS[self._workspace.tasks.status(entry)]), Content(f"{when:%H:%M}")]
            room = self.outer_size.width - BORDER_LABEL_MARGIN
            remark = fitting([*parts, Content(f"{when.day} {when:%b}")], room, Content(" "))
        elif self.has_focus and (table := self.selected_table):
            parts = [toned(table.label), *(Content(phrase) for phrase, _ in count_phrases(table.counts)[1:])]
            remark = fitting(parts, self.outer_size.width - BORDER_LABEL_MARGIN, Content(" · "))
        show_border(self, Content(self.filter if self.filter is Filter.ALL else f"{self.filter} Tasks"), remark)

    def row(self, index: int, width: int) -> Row:
        match row := self._rows[index]:
            case date():
                day = _day(row, self._workspace.clock.now().astimezone().date())[:width]
                return styled(day, "quiet"), styled((" " + "─" * width)[: width - len(day)], "faint")
            case _Origin(of, text):
                look = "doubt" if capabilities_of(of.entry.origin).costs_money else "quiet"
                guides = of.guides.replace("├", "│").replace("└", " ").replace("›", " ") + "  "
                return styled(guides, "faint"), styled(fit(text, width - len(guides)), look)
            case Table():
                return _table_row(row, width)
        entry = row.entry
        label = STATUS_LABELS[self._workspace.tasks.status(entry)]
        number = self._pane_numbers.get(entry.task_id)
        mark = " •" if entry.unread else f" {number}" if number else ""
        folded, star = f" +{row.hidden}" if row.hidden else "", " ★" if entry.starred else ""
        room = width - len(row.guides) - 2 - cell_len(folded + star + mark)
        return (
            styled(row.guides, "quiet" if entry.is_reply else "faint"),
            styled(label.symbol + " ", label.tone),
            styled(fit(one_line(entry.title, 80), room), "strong" if entry.unread else "plain"),
            styled(folded, "quiet"),
            styled(star, "doubt"),
            styled(mark, "active" if entry.unread else "quiet"),
        )

    def move_to(self, index: int) -> None:
        hints = self.hints
        super().move_to(self._task_near(index, 1 if index > self.cursor else -1))
        if self.hints != hints:
            self._workspace.tasks.notify_changed()

    def reveal_cursor(self) -> None:
        """With the date above it and the origin below it, if it has them."""
        height, rows, cursor = max(1, self.size.height), self._rows, self.cursor
        above = any(isinstance(row, date) for row in rows[max(0, cursor - 1) : cursor])
        below = any(isinstance(row, _Origin) for row in rows[cursor + 1 : cursor + 2])
        self.top = max(min(self.top, cursor - above), cursor + below - height + 1)
        super().reveal_cursor()

    def cursor_moved(self) -> None:
        async def list_older() -> None:
            try:
                await self._workspace.archive.list_older()
            finally:
                self._paging = False

        near_the_end = self.top + self.size.height + PAGE_IN_MARGIN >= self.row_count
        if near_the_end and self.filter is Filter.ALL and self._workspace.archive.has_older and not self._paging:
            self._paging = True
            in_background(self, list_older)

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset and offset.x < self.size.width - 1 and self.top + offset.y < self.row_count:
            event.prevent_default()
            row = self._rows[index := self.top + offset.y]
            if not isinstance(row, date):
                self.move_to(index - isinstance(row, _Origin))
                self.action_open()

    def action_open(self) -> None:
        if entry := self.selected:
            self.post_message(self.OpenWanted(entry.task_id))
        elif table := self.selected_table:
            self.post_message(self.TableWanted(table))

    def action_fold(self) -> None:
        if entry := self.selected:
            self._folded ^= {entry.task_id}
            self._relist()
            self.sync()

    def action_filter(self) -> None:
        filters = list(Filter)
        self.set_filter(filters[(filters.index(self.filter) + 1) % len(filters)])

    def _relist(self) -> None:
        workspace = self._workspace
        wanted = self._wanted()
        tables = self._wanted_tables()
        listed_for = workspace.tasks.revision, workspace.home, frozenset(self._folded), self.filter, wanted, tables
        if listed_for == self._listed_for:
            return
        selected, selected_table, was_at = self.selected, self.selected_table, self.cursor
        entries = (
            workspace.tasks.entries
            if wanted is None
            else {task_id: workspace.tasks.entries[task_id] for task_id in wanted}
        )
        self._listed_for, self._rows = listed_for, []
        origins = {
            origin: elsewhere(origin, workspace.home, brief=True)
            for origin in {each.origin for each in entries.values()}
        }
        days: set[date] = set()

        def begin(row: Listed | Table, active_at: datetime) -> None:
            if (day := active_at.astimezone().date()) not in days:
                days.add(day)
                self._rows.append(day)
            self._rows.append(row)

        for listed in lineage(entries, self._folded):
            entry, latest = listed.entry, listed.latest
            if latest is entry and entry.table_id is not None and not entry.starred:
                continue  # a cell that was only opened: its table's row stands for it
            while latest and tables and tables[0][0] >= latest.submitted_at:
                begin(tables[0][1], tables[0][0])
                tables = tables[1:]
            if latest:
                begin(listed, latest.submitted_at)
            else:
                self._rows.append(listed)
            text = origins[entry.origin]
            if listed.carries_on and (before := origins[entries[entry.parent_task_id or ""].origin]):
                # A conversation names its model once, and again where it changes.
                text = "" if text == before else elsewhere(entry.origin, workspace.home, always=True, brief=True)
            if text:
                self._rows.append(_Origin(listed, text))
        for started_at, table in tables:
            begin(table, started_at)
        # The cursor stays on its Task, so that a key never acts on a row that has just slid under it.
        index = self._index_of(selected.task_id) if selected else None
        if selected_table and selected_table in self._rows:
            index = self._rows.index(selected_table)
        if index is not None:
            self.cursor = index
            if self.top or self.has_focus:
                self.top += index - was_at
        else:
            self.cursor = self._task_near(self.cursor, -1)

    def _wanted(self) -> set[TaskId] | None:
        """Return the Tasks that the filter lets through, or None for all."""
        entries = self._workspace.tasks.entries
        if self.filter is Filter.ALL:
            return None
        if self.filter is Filter.STARRED:
            wanted = {task_id for task_id, entry in entries.items() if entry.starred}
        else:
            wanted = self._workspace.tasks.unended.keys() & entries.keys()
        # A Task that ends under the cursor stays, or a Stop that was meant for it would go to its neighbour.
        stays = self.has_focus and self._listed_for and self.selected
        return wanted | {stays.task_id} if stays and stays.task_id in entries else wanted

    def _wanted_tables(self) -> list[tuple[datetime, Table]]:
        return [
            (table.summary.started_at, table)
            for table in self._tables.listed
            if self.filter is Filter.ALL
            or (
                self.filter is Filter.RUNNING
                and (table.is_running or (self.has_focus and table is self.selected_table))
            )
        ]

    def _task_near(self, index: int, step: int) -> int:
        """Return the first row of a Task from `index` on in a direction, or else in the other one."""
        index = max(0, min(index, self.row_count - 1))
        near = (index + distance * step for distance in (0, 1, 2, -1, -2))
        return next((at for at in near if 0 <= at < self.row_count and isinstance(self._rows[at], Listed | Table)), 0)

    def _index_of(self, task_id: TaskId) -> int | None:
        tasks = ((index, row) for index, row in enumerate(self._rows) if isinstance(row, Listed))
        return next((index for index, row in tasks if row.entry.task_id == task_id), None)


def _table_row(table: Table, width: int) -> Row:
    label, counts, unread = table.label, table.counts, table.summary.unread and not table.is_running
    done, mark = f" {completed(counts):,}/{counts.total():,}", " •" if unread else ""
    name = fit(one_line(table.name, 80), width - 4 - len(done + mark))
    symbols = styled(label.symbol + " ", label.tone), styled("▦ ", "quiet")
    return *symbols, styled(name, "strong" if unread else "plain"), styled(done, "quiet"), styled(mark, "active")


def _day(day: date, today: date) -> str:
    if 0 <= (ago := (today - day).days) <= 1:
        return "Yesterday" if ago else "Today"
    return f"{day:%a} {day.day} {day:%b}" + (f" {day.year}" if day.year != today.year else "")
