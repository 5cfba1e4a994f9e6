"""The Task list, the panes and the trace: what is shown at this size, where focus goes, and the keys they share."""

from typing import Literal, TypeAlias

from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.widget import Widget

from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.text import clean, one_line
from duale_tui.ui.dialogs.dialog import Answer, Choice
from duale_tui.ui.faults import faults_as_toasts, in_background
from duale_tui.ui.intents import Intent, Wanted
from duale_tui.ui.markdown.view import AnswerView
from duale_tui.ui.panes.arrangement import MAX_PANES, MIN_PANE_WIDTH
from duale_tui.ui.panes.deck import PaneDeck
from duale_tui.ui.panes.pane import TaskPane
from duale_tui.ui.tasklist.view import TaskList
from duale_tui.ui.trace.detail import FULL_CHARACTERS, span_detail
from duale_tui.ui.trace.panel import TracePanel
from duale_tui.ui.trace.tree import TraceTree
from duale_tui.workspace.workspace import Workspace

LIST_FROM_WIDTH = 108
TRACE_FROM_HEIGHT = 30
SHARED_FROM_HEIGHT = 20
"""Below this, the trace and the panes take turns."""


_Region: TypeAlias = Literal["list", "panes", "trace"]


class Stage(Vertical):
    DEFAULT_CSS = """
    Stage {
        height: 1fr;
        #upper { height: 3fr; }
        TracePanel { height: 2fr; }
    }
    """
    BINDINGS = [
        Binding("b", "want('branch')", "Branch", id="task.branch", tooltip="Branch from this Task"),
        Binding(
            "greater_than_sign",
            "want('quote')",
            "Quote",
            id="task.quote",
            tooltip="Branch, quoting the answer or selection",
        ),
        Binding("s", "want('stop')", "Stop", id="task.stop", tooltip="Stop this Task"),
        Binding("r", "want('restore')", "Edit", id="task.restore", tooltip="Put the instruction back in the composer"),
        Binding("R", "want('again')", "Again", id="task.again", tooltip="Run again, or retry sending or following"),
        Binding("a", "want('approve')", "Approve", id="task.approve", tooltip="Review a Tool Call that needs approval"),
        Binding("y", "want('copy_answer')", "Copy", id="task.copy", tooltip="Copy the answer"),
        Binding("Y", "want('copy_id')", "Copy ID", id="task.copy_id", tooltip="Copy the Task ID"),
        Binding("e", "want('export')", "Export", id="task.export", tooltip="Export this Task and its branches"),
        Binding("delete", "want('forget')", "Forget", id="task.forget", tooltip="Forget this Task's chain"),
        Binding("P", "parent", "Parent", id="task.parent", tooltip="Go to the parent Task"),
        Binding("u", "unread", "Unread", id="unread", tooltip="Go to the next unread outcome"),
        Binding("left,h", "step(-1)", "Previous pane", id="pane.previous"),
        Binding("right,l", "step(1)", "Next pane", id="pane.next"),
        *(Binding(str(n), f"pane({n})", f"Go to pane {n}", id=f"pane.{n}") for n in range(1, MAX_PANES + 1)),
        Binding("x", "close", "Close", id="pane.close", tooltip="Close this pane; the Task goes on"),
        Binding("p", "pin", "Pin", id="pane.pin", tooltip="Pin or unpin this pane"),
        Binding("plus", "zoom", "Zoom", id="zoom", tooltip="Zoom this pane or the trace, or go back"),
        Binding("t", "trace", "Trace", id="trace", tooltip="Go to the trace, or fold it away"),
    ]

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.task_list = TaskList(workspace).add_class("region")
        self.deck, self.trace = PaneDeck(workspace), TracePanel(workspace)
        self.upper = Horizontal(self.task_list, self.deck, id="upper")
        self._workspace = workspace
        self._list_wanted: bool | None = None
        self._trace_wanted: bool | None = None
        """None leaves it to the size of the terminal."""
        self._zoomed = False
        self._front: _Region = "panes"
        """The region that fills the stage when they cannot share it."""

    def compose(self) -> ComposeResult:
        yield self.upper
        yield self.trace

    def is_showing(self, task_id: TaskId) -> bool:
        pane = self.deck.panes.get(task_id)
        return bool(pane and pane.display and self.deck.display and self.upper.display)

    def draw(self) -> None:
        numbers, current = self.deck.arrangement.numbers, self.deck.current
        if self.upper.display and self.deck.display:
            self.deck.draw()
        if self.upper.display and self.task_list.display:
            self.task_list.draw(numbers)
        if self.trace.display:
            self.trace.draw(current.state if current else None, numbers)

    async def open(self, task_id: TaskId, *, focus: bool) -> None:
        self.deck.arrangement.open(task_id)
        self.task_list.select(task_id)
        await self._go("panes" if focus else None)

    async def bring(self, task_id: TaskId) -> None:
        """Give a Task a pane. It becomes current only if that cannot change what the user's next key acts on."""
        current = self.deck.arrangement.current
        if current and self.has_focus_within:
            self.deck.arrangement.open(task_id)
            self.deck.arrangement.current = current
            await self.refit()
        else:
            await self.open(task_id, focus=False)

    async def leave_for_pane(self, task_id: TaskId | None) -> None:
        """Leave the composer for the pane it aims at, or any other region for the current pane."""
        if self.deck.has_focus_within:
            self._zoomed = False
        if task_id in self._workspace.entries and task_id:
            await self.open(task_id, focus=True)
        else:
            await self._go("panes")

    async def refit(self) -> None:
        """Show what fits."""
        for task_id in [task_id for task_id in self.deck.panes if task_id not in self._workspace.entries]:
            self.deck.arrangement.close(task_id)
        width, height = self.app.size
        list_width = max(26, min(40, width // 5))
        with_list = width >= LIST_FROM_WIDTH if self._list_wanted is None else self._list_wanted
        with_trace = height >= TRACE_FROM_HEIGHT if self._trace_wanted is None else self._trace_wanted
        with_list &= width >= list_width + MIN_PANE_WIDTH
        with_trace &= height >= SHARED_FROM_HEIGHT
        trace_alone = self._front == "trace" and (self._zoomed or not with_trace)
        list_alone = self._front == "list" and not with_list

        self.upper.display, self.deck.display = not trace_alone, not list_alone
        self.trace.display = trace_alone or (with_trace and not self._zoomed)
        self.task_list.display = list_alone or (with_list and not self._zoomed)
        self.task_list.styles.width = "1fr" if list_alone else list_width
        await self.deck.refit(width - list_width * with_list, zoomed=self._zoomed)
        self.call_after_refresh(self._workspace.notify_changed)
        self.draw()

    async def _go(self, region: _Region | None) -> None:
        """Rearrange, and move focus to a region unless it is None."""
        self._front = region or self._front
        await self.refit()
        if region == "panes" and self.deck.current is None and self._workspace.entries:
            region = self._front = "list"
            await self.refit()
        targets: dict[str | None, Widget | None] = {"list": self.task_list, "trace": self.trace.tree_view}
        if region:
            self.screen.set_focus(targets.get(region, self.deck.current) or self.screen.query_one("Composer"))

    @on(events.DescendantFocus)
    async def _focus_moved(self, event: events.DescendantFocus) -> None:
        if not event.widget.has_focus:
            return
        if isinstance(event.widget, TaskPane) and event.widget is not self.deck.current:
            await self.open(event.widget.state.task_id, focus=True)
        self._front = "list" if event.widget is self.task_list else "trace" if self.trace.has_focus_within else "panes"

    @on(TaskList.OpenWanted)
    async def _open_row(self, event: TaskList.OpenWanted) -> None:
        await self.open(event.task_id, focus=True)

    @on(TaskList.OlderWanted)
    def _list_older(self) -> None:
        if self._workspace.has_older and not any(worker.node is self for worker in self.workers):
            in_background(self, self._workspace.list_older)

    @on(TraceTree.Changed)
    def _trace_changed(self) -> None:
        self.draw()

    @on(TraceTree.DetailWanted)
    async def _open_detail(self, event: TraceTree.DetailWanted) -> None:
        detail = span_detail(event.span, event.label, FULL_CHARACTERS)
        await self.app.push_screen(Choice(one_line(event.span.name), detail, wide=True))

    @on(AnswerView.LinkClicked)
    async def _offer_link(self, event: AnswerView.LinkClicked) -> None:
        dialog = Choice("Open this address?", Content(clean(event.url)), Answer("open", "Open in the browser"))
        await self.app.push_screen(dialog, lambda answer: self.app.open_url(event.url) if answer else None)

    def _subject(self) -> TaskId | None:
        """The Task that a key is about: the list's row while the list has focus, and otherwise the current pane's."""
        if self.task_list.has_focus:
            return self.task_list.selected.task_id if self.task_list.selected else None
        return self.deck.arrangement.current

    async def action_want(self, intent: str) -> None:
        task_id, waiting = self._subject(), self._workspace.pending_approvals
        if intent == Intent.APPROVE and waiting and not self._workspace.approval_for(task_id or ""):
            await self.open(task_id := waiting[0].task_id, focus=True)
        if task_id is None:
            self.notify("Open a Task first.")
            return
        with faults_as_toasts(self):
            self.screen.post_message(Wanted(Intent(intent), await self._workspace.load(task_id)))

    @on(TracePanel.ParentWanted)
    async def action_parent(self) -> None:
        if parent_id := self.deck.parent_of(self._subject() or ""):
            await self.open(parent_id, focus=not self.trace.has_focus_within)
        else:
            self.notify("This Task has no parent in the journal.")

    async def action_unread(self) -> None:
        unread = [entry for entry in self._workspace.entries.values() if entry.unread]
        if unread:
            await self.open(max(unread, key=lambda entry: entry.number).task_id, focus=True)
        else:
            self.notify("No unread outcome.")

    async def action_step(self, step: int) -> None:
        order, current = list(self.deck.arrangement.numbers), self.deck.arrangement.current
        if current in order and current:
            at = order.index(current) + step * (not self.task_list.has_focus)
            await self.open(order[at % len(order)], focus=True)

    async def action_pane(self, number: int) -> None:
        for task_id in [task_id for task_id, its in self.deck.arrangement.numbers.items() if its == number]:
            await self.open(task_id, focus=True)

    async def action_close(self) -> None:
        if task_id := self._subject():
            self.deck.arrangement.close(task_id)
            await self._go("panes" if self.deck.has_focus_within else None)

    async def action_pin(self) -> None:
        if task_id := self._subject():
            self.deck.arrangement.toggle_pin(task_id)
            await self.refit()

    async def action_zoom(self) -> None:
        self._zoomed = not self._zoomed
        await self._go("trace" if self.trace.has_focus_within else "panes")

    async def action_trace(self) -> None:
        self._trace_wanted = not self.trace.has_focus_within
        await self._go("trace" if self._trace_wanted else "panes")

    async def toggle_list(self) -> None:
        self._list_wanted, self._zoomed = not self.task_list.has_focus, False
        self._front = "list" if self._list_wanted else "panes"
        if self._list_wanted or self.deck.current:
            await self._go(self._front)
        else:
            self.screen.set_focus(self.screen.query_one("Composer"))
            await self.refit()

    async def focus_left(self) -> None:
        """A region that had taken the panes' place gives it back."""
        if self._front != "panes":
            self._front = "panes"
            await self.refit()
