"""The row of panes."""

import asyncio

from textual import getters
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.geometry import Size
from textual.widget import Widget
from textual.widgets import Static

from duale_tui.journal.entries import Entry
from duale_tui.sdk.requests import TaskId
from duale_tui.ui.executors.rows import ShownTask
from duale_tui.ui.input.intents import faults_as_toasts
from duale_tui.ui.input.keys import keys_of
from duale_tui.ui.panes.arrangement import Arrangement, Conversations
from duale_tui.ui.panes.comparison import Comparison
from duale_tui.ui.panes.pane import TaskPane
from duale_tui.ui.panes.welcome import welcome
from duale_tui.ui.text.view import TextView
from duale_tui.workspace.workspace import Workspace


class PaneDeck(Horizontal):
    DEFAULT_CSS = """
    PaneDeck {
        width: 1fr;
        #empty { align: center middle; }
        #welcome { width: auto; max-width: 100%; padding: 0 1; }
    }
    """

    empty = getters.query_one("#empty", Vertical)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.arrangement = Arrangement(lambda first: self.conversations.parent(first))
        self.panes: dict[TaskId, TaskPane] = {}
        """By the first Task of each one's conversation, from left to right."""
        self.comparison: Comparison | None = None
        self.welcome = Static(id="welcome")
        self.welcome.auto_links = False
        self._workspace = workspace
        self._conversations, self._revision = Conversations({}), -1
        self._to_select: dict[TaskId, TaskId] = {}
        self._first_told_by: dict[str, TaskId] = {}
        self._welcomed: object = None
        self._arranging = asyncio.Lock()

    @property
    def conversations(self) -> Conversations:
        tasks = self._workspace.tasks
        if self._revision != tasks.revision:
            self._conversations, self._revision = Conversations(tasks.entries), tasks.revision
            for first, pane in self.panes.items():
                if first in tasks.entries:
                    pane.transcript.extend(self._conversations.tasks(first))
        return self._conversations

    @property
    def current(self) -> TaskPane | None:
        return self.panes.get(self.arrangement.current or "")

    def pane_of(self, task_id: TaskId) -> TaskPane | None:
        pane = self.panes.get(self.conversations.first(task_id))
        return pane if pane and task_id in pane.transcript.index else None

    def numbers(self) -> dict[TaskId, int]:
        """Return the number of the pane that each Task on screen is in."""
        return {task_id: pane.number for pane in self.panes.values() for task_id in pane.transcript.index}

    def labels(self) -> dict[TaskId, str]:
        return {task_id: pane.label(task_id) for pane in self.panes.values() for task_id in pane.transcript.index}

    def label(self, task_id: TaskId) -> str | None:
        """Return what the screen calls a Task that is in a pane, such as `2` or `2.3`."""
        pane = self.pane_of(task_id)
        return pane.label(task_id) if pane else None

    def lineage(self, entry: Entry) -> str:
        """Return `↳1` for a branch of Task 1, `↳` if its parent has no pane, and nothing for any other Task."""
        is_branch = entry.parent_task_id and self.conversations.first(entry.task_id) == entry.task_id
        return f"↳{self.label(entry.parent_task_id or '') or ''}" if is_branch else ""

    def shown_tasks(self) -> list[ShownTask]:
        """Return the Tasks whose state the panes have, from left to right and from the first reply to the last."""
        parents = {pane.transcript.turns[0].entry.parent_task_id for pane in self.panes.values()}
        tasks = []
        for pane in self.panes.values():
            for turn in pane.transcript.turns:
                entry, state = turn.entry, turn.state
                if state:
                    is_minor = state.ended and turn is not pane.turn and entry.task_id not in parents
                    label = pane.label(entry.task_id)
                    tasks.append(ShownTask(state, label, entry.title, self.lineage(entry), is_minor))
        return tasks

    def open(self, task_id: TaskId, *, chosen: bool = False) -> None:
        """Make a Task the current one, from the next `refit`."""
        first = self.conversations.first(task_id)
        self.arrangement.open(first, chosen=chosen)
        self._to_select[first] = task_id

    def compose(self) -> ComposeResult:
        with Vertical(id="empty", classes="region"):
            yield self.welcome

    async def refit(self, width: int, *, zoomed: bool, under_draft: bool) -> None:
        """Give a pane to each conversation that has a place at this width, and let go of the others."""
        async with self._arranging:
            while self.is_attached:  # the app may close while a Task is being read
                for first in [first for first in self.panes if first not in self._workspace.tasks.entries]:
                    self.arrangement.close(first)
                self.arrangement.arrange(width, under_draft=under_draft)
                for first in [first for first, pane in self.panes.items() if pane.transcript.is_outdated]:
                    self._drop_pane(first)
                missing = [first for first in self.arrangement.numbers if first not in self.panes]
                if missing:
                    await self._add(missing[0])
                elif self._to_select:
                    _, task_id = self._to_select.popitem()
                    pane = self.pane_of(task_id)
                    if pane:
                        await pane.select(task_id)
                else:
                    self._show_arrangement(zoomed=zoomed)
                    return

    def _show_arrangement(self, *, zoomed: bool) -> None:
        numbers = self.arrangement.numbers
        for first in [first for first in self.panes if first not in numbers]:
            self._drop_pane(first)
        if list(self.panes) != list(numbers):
            self.panes = {first: self.panes[first] for first in numbers}
            places: dict[Widget, int] = {pane: place for place, pane in enumerate(self.panes.values())}
            self.sort_children(key=lambda child: places.get(child, -1))
        compared = self.comparison.panes if self.comparison and self.current in self.comparison.panes else ()
        for first, pane in self.panes.items():
            pane.number, pane.display = numbers[first], not zoomed or pane is self.current or pane in compared
            if pane.has_class("-current") != (pane is self.current):
                pane.set_class(pane is self.current, "-current", update=False).restyle_border()
        self.empty.display = not self.panes

    def _drop_pane(self, first: TaskId) -> None:
        pane = self.panes.pop(first)
        if self.comparison and pane in self.comparison.panes:
            self.compare(None)
        if pane.has_focus_within:
            self.screen.set_focus(self.current)
        pane.remove()

    async def _add(self, first: TaskId) -> None:
        entries, state = self._workspace.tasks.entries, None
        if first in entries:
            with faults_as_toasts(self):
                state = await self._workspace.tasks.load(self._to_select.pop(first, "") or self._likely_task(first))
        if state is None or first not in entries or not self.is_attached:
            self.arrangement.close(first)
            return
        pane = TaskPane(self._workspace, self.conversations.tasks(first), state, self._first_told_by)
        pane.display = False
        await self.mount(pane)
        self.panes[first] = pane
        self._revision = -1  # a reply may have come meanwhile

    def _likely_task(self, first: TaskId) -> TaskId:
        """Return the Task that the current conversation branches from, if it is in this one, or else the last."""
        current = self._workspace.tasks.entries.get(self.arrangement.current or "")
        if current and current.parent_task_id and self.conversations.parent(current.task_id) == first:
            return current.parent_task_id
        return self.conversations.tasks(first)[-1].task_id

    def compare(self, panes: tuple[TaskPane, TaskPane] | None) -> None:
        """Start comparing two panes, or stop."""
        if self.comparison:
            self.comparison.end()
        self.comparison = Comparison(*sorted(panes, key=lambda pane: pane.number)) if panes else None

    def on_text_view_scrolled(self, event: TextView.Scrolled) -> None:
        if self.comparison:
            self.comparison.scrolled(event.view)

    def draw(self, aimed_at: TaskPane | None) -> None:
        """`aimed_at` is the pane that the composer's page keys move, while the composer has focus."""
        if not self.panes:
            self._draw_welcome()
        if self.comparison:
            self.comparison.draw()
        now, entries = self._workspace.clock.now(), self._workspace.tasks.entries
        shown = [(first, pane) for first, pane in self.panes.items() if pane.display and first in entries]
        width, height = self.size
        for place, (first, pane) in enumerate(shown):
            label = f"{pane.number} {self.lineage(entries[first])}".rstrip()
            pin = " pinned ·" if first in self.arrangement.pinned else ""
            pane.is_aimed_at = pane is aimed_at
            # Not the pane's own size, which lags a layout behind when another has just been opened or closed.
            share = width * (place + 1) // len(shown) - width * place // len(shown)
            pane.draw(label + pin, now, Size(share, height))

    def _draw_welcome(self) -> None:
        home, short = self._workspace.home, self.app.size.height < 18
        if self._welcomed != (home, short):
            self._welcomed = home, short
            self.welcome.update(welcome(home, keys_of(self.app), short=short))
