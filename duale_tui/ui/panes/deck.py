"""The row of panes."""

import asyncio

from textual import getters
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.geometry import Size
from textual.widget import Widget
from textual.widgets import Static

from duale_tui.sdk.requests import TaskId
from duale_tui.ui.faults import faults_as_toasts
from duale_tui.ui.keys import keys_of
from duale_tui.ui.panes.arrangement import Arrangement
from duale_tui.ui.panes.pane import TaskPane
from duale_tui.ui.panes.welcome import welcome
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
    welcome = getters.query_one("#welcome", Static)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.arrangement = Arrangement(self.parent_of)
        self.panes: dict[TaskId, TaskPane] = {}
        self._workspace = workspace
        self._arranging = asyncio.Lock()

    @property
    def current(self) -> TaskPane | None:
        return self.panes.get(self.arrangement.current or "")

    def compose(self) -> ComposeResult:
        with Vertical(id="empty", classes="region"):
            yield Static(id="welcome")

    def on_resize(self) -> None:
        self.welcome.update(welcome(self._workspace.home, keys_of(self.app), short=self.size.height < 11))

    def parent_of(self, task_id: TaskId) -> TaskId | None:
        entries = self._workspace.entries
        parent_id = entries[task_id].parent_task_id if task_id in entries else None
        return parent_id if parent_id in entries else None

    async def refit(self, width: int, *, zoomed: bool) -> None:
        """Give a pane to each Task that has a place at this width, and let go of the others."""
        async with self._arranging:
            self.arrangement.arrange(width)
            while missing := [task_id for task_id in self.arrangement.numbers if task_id not in self.panes]:
                await self._add(missing[0])
                self.arrangement.arrange(width)
            numbers = self.arrangement.numbers
            for task_id in [task_id for task_id in self.panes if task_id not in numbers]:
                pane = self.panes.pop(task_id)
                if pane.has_focus:
                    self.screen.set_focus(self.current)
                pane.remove()
            if list(self.panes) != list(numbers):
                self.panes = {task_id: self.panes[task_id] for task_id in numbers}
                places: dict[Widget, int] = {pane: place for place, pane in enumerate(self.panes.values())}
                self.sort_children(key=lambda child: places.get(child, -1))
            for pane in self.panes.values():
                pane.display = not zoomed or pane is self.current
                if pane.has_class("-current") != (pane is self.current):
                    pane.set_class(pane is self.current, "-current", update=False).restyle_border()
            self.empty.display = not self.panes

    async def _add(self, task_id: TaskId) -> None:
        state = None
        with faults_as_toasts(self):
            state = await self._workspace.load(task_id)
        if state is None or task_id not in self._workspace.entries:
            self.arrangement.close(task_id)
            return
        pane = TaskPane(self._workspace, self._workspace.entries[task_id], state)
        pane.display = False
        await self.mount(pane)
        self.panes[task_id] = pane

    def draw(self) -> None:
        now, numbers = self._workspace.clock.now(), self.arrangement.numbers
        shown = [task_id for task_id, pane in self.panes.items() if pane.display and task_id in numbers]
        width, height = self.size
        for place, task_id in enumerate(shown):
            pane = self.panes[task_id]
            parent_id = pane.entry.parent_task_id
            lineage = f" ↳{numbers.get(parent_id, '')}" if parent_id else ""
            pin = " pinned ·" if task_id in self.arrangement.pinned else ""
            # Not the pane's own size, which lags a layout behind when another has just been opened or closed.
            share = width * (place + 1) // len(shown) - width * place // len(shown)
            pane.draw(f"{numbers[task_id]}{lineage}{pin}", now, Size(share, height))
