"""The Executors of every Task that has a pane, as one list of rows with a cursor.

Until the user moves it, the cursor follows the current Task: its latest work while it runs, and then its first call
that did not succeed. The view follows the cursor. Moving it, or folding, ends that until another Task becomes current.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from textual import events
from textual.binding import Binding
from textual.message import Message

from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.state import TaskState
from duale_tui.ui.executors.axis import Axis
from duale_tui.ui.executors.detail import Subject
from duale_tui.ui.executors.outline import Activity, Density, Group, Node, Outline, SpanNode, View, pinned
from duale_tui.ui.executors.rows import RowWriter, ShownTask, TreeColumns, is_watched, period_of
from duale_tui.ui.text.rows import RowView
from duale_tui.ui.text.runs import Row
from duale_tui.wording import STATUS_LABELS, Label

MIN_SCROLLING_ROWS = 2
"""Pinned ancestors leave at least this many lines to the other rows."""


class Room(NamedTuple):
    """How many rows the tree may have."""

    spare: int
    """Those that the panes are not using."""
    claim: int
    """Those that it may take from a long answer, to keep every Executor in view."""
    folds_ended: bool = False
    """Whether the terminal is so short that a Task which has ended must make do with the spare rows, or one row."""


class ExecutorTree(RowView):
    REGION = "Executors"
    HELP = (
        "What each Task in a pane reported doing. An Executor is its main work, or work that it delegated. ▶ hides its "
        "model turns and Tool Calls, ▽ shows those that need a look, and ▼ shows all. Keys act on the Task under the "
        "cursor. Only the Task Outcome says whether the request completed."
    )
    hints = ("trace.open", "trace.fold", "trace.unfold_all", "trace.filter", "task.stop", "zoom", "panes")
    BINDINGS = [
        Binding("enter", "open", "Details", id="trace.open", tooltip="Open this row's details"),
        Binding("space", "fold", "Unfold", id="trace.fold", tooltip="Fold or unfold this Executor or Task"),
        Binding("z", "unfold_all", "Unfold all", id="trace.unfold_all", tooltip="Fold or unfold all of this Task"),
        Binding("f", "filter", "Filter", id="trace.filter", tooltip="Show only calls that did not succeed, or all"),
        Binding("m", "turns", "Model turns", id="trace.turns", tooltip="Hide or show unfolded Executors' model turns"),
    ]

    class Changed(Message):
        pass

    @dataclass
    class DetailsWanted(Message):
        state: TaskState
        subject: Subject

    class ParentWanted(Message):
        pass

    class TurnsToggled(Message):
        pass

    def __init__(self, *, shows_turns: bool) -> None:
        super().__init__()
        self.filtered = False
        self.shows_turns = shows_turns
        self.following = True
        self.explored = False
        """Whether the user is working in it by key, or has unfolded something. It then gets more room."""
        self.density = Density.FULL
        self.writer = RowWriter(datetime.min, None, ())  # noqa: DTZ901 - replaced before anything is drawn
        self._outlines: dict[TaskState, Outline] = {}
        self._tasks: dict[Node, ShownTask] = {}
        """Those that have rows, by their first row."""
        self._current: TaskState | None = None
        self._rows: list[Node] = []
        self._columns: dict[int, TreeColumns] = {}
        """For this frame, by width."""

    @property
    def row_count(self) -> int:
        return len(self._rows)

    @property
    def shows_cursor(self) -> bool:
        return self.has_focus

    @property
    def is_watching(self) -> bool:
        return any(is_watched(task.state, self.writer.now) for task in self._tasks.values())

    @property
    def has_bars(self) -> bool:
        return any(columns.bar for columns in self._columns.values())

    @property
    def states(self) -> list[TaskState]:
        return [task.state for task in self._tasks.values()]

    @property
    def selected_task(self) -> TaskState | None:
        return self._task_of(self._rows[self.cursor]).state if self._rows else None

    @property
    def selected(self) -> Subject | None:
        """What the row under the cursor is about."""
        state = self.selected_task
        if state is None:
            return None
        node = self._rows[self.cursor]
        match node:
            case SpanNode():
                return node.span
            case Group():
                return node.executor or state
            case Activity(parent=Group() as group):
                return self.writer.current_call(group, state) or group.executor
        return state

    def label(self, state: TaskState, subject: Subject) -> Label:
        if isinstance(subject, TaskState):
            return STATUS_LABELS[subject.status(self.writer.now)]
        return self.writer.label(subject, state)

    def choose_rows(
        self,
        tasks: Sequence[ShownTask],
        current: TaskState | None,
        room: Room,
        now: datetime,
        unapproved: Collection[tuple[TaskId, str]],
    ) -> int:
        """Choose the rows, in as much detail as there is room for, and return the height that they ask for."""
        self._outlines = {task.state: self._outlines.get(task.state) or Outline(task.state) for task in tasks}
        for outline in self._outlines.values():
            outline.catch_up()
        if current is not self._current:
            self._current = current
            self.following |= not self.has_focus
        views, height = self._fitting_views(tasks, room, now)
        rows: list[Node] = []
        for task, view in views.items():
            rows += self._outlines[task.state].rows(view)
        self._tasks = {self._outlines[task.state].root: task for task in views}
        periods = [period_of(task.state, now) for task in views if not task.is_minor]
        is_growing = any(is_watched(task.state, now) for task in views)
        axis = Axis.covering(periods, growing=is_growing) if periods else None
        self.writer, self._columns = RowWriter(now, axis, unapproved), {}
        self._take_rows(rows)
        return max(height, min(len(rows), room.spare))

    def _fitting_views(
        self, tasks: Sequence[ShownTask], room: Room, now: datetime
    ) -> tuple[dict[ShownTask, View], int]:
        """Return the Tasks that get rows, how each is shown, and the height that this needs."""
        main = [task for task in tasks if not task.is_minor or self._outlines[task.state].root.is_open]
        most = max(room.spare, room.claim)
        # From the most detailed: which Tasks, in what detail, whether ended ones fold, and the rows allowed.
        choices = [
            (tasks, Density.FULL, False, room.spare),
            (main, Density.FULL, False, room.spare),
            (main, Density.BRIEF, False, room.spare),
            (main, Density.BRIEF, room.folds_ended, most),
            (main, Density.BARE, room.folds_ended, most),
        ]
        for shown, density, folds_ended, limit in choices:
            views = self._views(shown, density, now, folds_ended=folds_ended)
            needed = sum(self._outlines[task.state].rows_needed(view) for task, view in views.items())
            if needed <= limit:
                self.density = density
                return views, needed
        self.density = Density.CROWDED
        views = self._views(main, self.density, now, folds_ended=room.folds_ended)
        count = sum(len(self._outlines[task.state].rows(view)) for task, view in views.items())
        # Scrolling is needed either way, so it takes less from a long answer.
        return views, min(count, room.claim * 2 // 3)

    def _views(
        self, tasks: Sequence[ShownTask], density: Density, now: datetime, *, folds_ended: bool
    ) -> dict[ShownTask, View]:
        views = {}
        for task in tasks:
            folded = task.is_minor or (folds_ended and task.state.ended)
            views[task] = View(density, is_watched(task.state, now), folded, self.shows_turns, self.filtered)
        return views

    def _take_rows(self, rows: list[Node]) -> None:
        """The cursor stays on its row, and on the same line. If that row has gone, it goes to what held it."""
        before, self._rows = self._rows, rows
        if self.following:
            self._follow()
        elif rows != before and self.cursor < len(before):
            node = before[self.cursor]
            still_shown = next((each for each in (node, *node.ancestors()) if each in rows), None)
            moved = rows.index(still_shown) - self.cursor if still_shown else 0
            self.cursor, self.top = self.cursor + moved, self.top + moved
        self.cursor = max(0, min(self.cursor, len(rows) - 1))

    def _follow(self) -> None:
        outline = self._outlines.get(self._current) if self._current else None
        if outline is None or outline.root not in self._tasks:
            return
        is_working = not (self.filtered or outline.state.ended)
        node = outline.latest_work() if is_working else outline.first_unsuccessful()
        self.cursor = self._rows.index(node)
        # From the top, so that as much as possible of what comes before it is in view.
        self.top = 0
        self.reveal_cursor()

    def _task_of(self, node: Node) -> ShownTask:
        *_, root = node, *node.ancestors()
        return self._tasks[root]

    def row(self, index: int, width: int) -> Row:
        if width not in self._columns:
            self._columns[width] = TreeColumns.sharing(width, self.states)
        node = self._rows[index]
        return self.writer.row(node, self._task_of(node), self._columns[width])

    def rows_in_view(self) -> Sequence[int]:
        ancestors = [self._rows.index(group) for group in self._pinned()]
        return [*ancestors, *super().rows_in_view()[len(ancestors) :]]

    def _pinned(self) -> list[Node]:
        return pinned(self._rows, self.top, self.size.height - MIN_SCROLLING_ROWS)

    def reveal_cursor(self) -> None:
        super().reveal_cursor()
        while self.top and self.cursor < self.top + len(self._pinned()):
            self.top -= 1

    def cursor_moved(self) -> None:
        self.following = False
        self.post_message(self.Changed())

    def on_key(self, _event: events.Key) -> None:
        self.explored = True

    def row_clicked(self, x: int, *, twice: bool) -> None:
        node = self._rows[self.cursor]
        task = self._task_of(node)
        lineage_starts = len(f"▼ {task.label} ")
        if isinstance(node, Group) and x <= 2 * node.depth + 1:
            self.action_fold()
        elif node in self._tasks and 0 <= x - lineage_starts < len(task.lineage):
            self.post_message(self.ParentWanted())
        elif twice:
            self.action_open()

    def action_end(self) -> None:
        """Go to the last row. If that is the current Task's latest work, follow it again."""
        super().action_end()
        state = self.selected_task
        if state and state is self._current and not (state.ended or self.filtered):
            self.following = self._rows[-1] is self._outlines[state].latest_work()

    def action_open(self) -> None:
        state, subject = self.selected_task, self.selected
        if state and subject:
            self.post_message(self.DetailsWanted(state, subject))

    def action_fold(self) -> None:
        if self.selected_task is None or self.filtered:
            return
        node = self._rows[self.cursor]
        group = node if isinstance(node, Group) else next(node.ancestors())
        self._outlines[self.selected_task].toggle(group)
        self.explored = True
        self.move_to(self._rows.index(group))

    def action_unfold_all(self) -> None:
        if self.selected_task:
            self._outlines[self.selected_task].toggle_all()
            self.post_message(self.Changed())

    def action_filter(self) -> None:
        self.filtered = not self.filtered
        self.following |= self.filtered
        self.post_message(self.Changed())

    def action_turns(self) -> None:
        self.shows_turns = not self.shows_turns
        self.post_message(self.TurnsToggled())
        self.post_message(self.Changed())
