"""The Task list."""

from collections.abc import Mapping
from dataclasses import dataclass

from textual.binding import Binding
from textual.content import Content
from textual.message import Message

from duale_tui.journal.entries import Entry
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.text import one_line
from duale_tui.ui.line import show_border
from duale_tui.ui.row_view import Row, RowView, fit
from duale_tui.ui.tasklist.lineage import Listed, lineage
from duale_tui.ui.themes import toned
from duale_tui.wording import STATUS_LABELS
from duale_tui.workspace.workspace import Workspace

PAGE_IN_MARGIN = 50


class TaskList(RowView):
    REGION = "Task list"
    HELP = "Every Task, newest chain first, with its branches beneath it. A number is its pane; • is an unread outcome."
    hints = ("list.open", "task.branch", "task.stop", "new_task", "search", "task.forget")
    BINDINGS = [
        Binding("enter", "open", "Open", id="list.open", tooltip="Open this row in a pane"),
        Binding("space", "fold", "Fold", id="list.fold", tooltip="Fold or unfold this row's branches"),
    ]

    @dataclass
    class OpenWanted(Message):
        task_id: TaskId

    class OlderWanted(Message):
        pass

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._listed: list[Listed] = []
        self._folded: set[TaskId] = set()
        self._revision = -1
        self._pane_numbers: Mapping[TaskId, int] = {}

    @property
    def selected(self) -> Entry | None:
        return self._listed[self.cursor].entry if self.cursor < len(self._listed) else None

    @property
    def row_count(self) -> int:
        return len(self._listed)

    def draw(self, pane_numbers: Mapping[TaskId, int]) -> None:
        self._pane_numbers = pane_numbers
        if self._revision != self._workspace.revision:
            self._relist()
        self.sync()

    def select(self, task_id: TaskId) -> None:
        if self._revision != self._workspace.revision:
            self._relist()
        if (index := self._index_of(task_id)) is not None:
            self.cursor = index
            self.reveal_cursor()

    def sync(self) -> None:
        super().sync()
        # A row has room only for its status's symbol, so the word is here.
        entry = self.selected if self.has_focus else None
        word = (
            toned(STATUS_LABELS[self._workspace.status(entry)])
            if entry
            else Content("" if self._listed else "none yet")
        )
        show_border(self, Content("Tasks"), word)

    def row(self, index: int, width: int) -> Row:
        listed = self._listed[index]
        entry = listed.entry
        label = STATUS_LABELS[self._workspace.status(entry)]
        number = self._pane_numbers.get(entry.task_id)
        mark = f" {number}" if number else " •" if entry.unread else ""
        folded = f" +{listed.hidden}" if listed.hidden else ""
        elsewhere = (
            f" {entry.origin.backend}"
            if entry.origin.backend != self._workspace.home.backend and not listed.guides
            else ""
        )
        room = width - len(listed.guides) - 2 - len(folded + elsewhere + mark)
        return (
            (listed.guides, "faint"),
            (label.symbol + " ", label.tone),
            (fit(one_line(entry.title, 80), room), "strong" if entry.unread else "plain"),
            (folded, "quiet"),
            (elsewhere, "doubt" if capabilities_of(entry.origin).costs_money else "quiet"),
            (mark, "quiet" if number else "active"),
        )

    def cursor_moved(self) -> None:
        if self.top + self.size.height + PAGE_IN_MARGIN >= self.row_count:
            self.post_message(self.OlderWanted())

    def row_clicked(self, x: int, *, twice: bool) -> None:
        self.action_open()

    def action_open(self) -> None:
        if entry := self.selected:
            self.post_message(self.OpenWanted(entry.task_id))

    def action_fold(self) -> None:
        if entry := self.selected:
            self._folded ^= {entry.task_id}
            self._relist()
            self.sync()

    def _relist(self) -> None:
        selected, was_at = self.selected, self.cursor
        self._revision, self._listed = self._workspace.revision, lineage(self._workspace.entries, self._folded)
        # The cursor stays on its Task, so that a key never acts on a row that has just slid under it.
        if selected and (index := self._index_of(selected.task_id)) is not None:
            self.cursor = index
            if self.top or self.has_focus:
                self.top += index - was_at

    def _index_of(self, task_id: TaskId) -> int | None:
        return next((index for index, listed in enumerate(self._listed) if listed.entry.task_id == task_id), None)
