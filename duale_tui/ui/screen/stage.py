"""The Task list, the panes and the trace: what is shown at this size, where focus goes, and the keys they share."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Literal, TypeAlias

from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.widget import Widget

from duale_tui.sdk.origin import Budget, Origin
from duale_tui.sdk.requests import TaskId
from duale_tui.tables.tables import Tables
from duale_tui.text.cleaning import clean
from duale_tui.ui.composer.composer import Composer
from duale_tui.ui.dialogs.dialog import Choice, DialogButton
from duale_tui.ui.executors.panel import TracePanel
from duale_tui.ui.executors.tree import TraceTree
from duale_tui.ui.input.intents import Intent, Wanted, faults_as_toasts, in_background
from duale_tui.ui.panes.arrangement import MAX_PANES, MIN_PANE_WIDTH
from duale_tui.ui.panes.deck import PaneDeck
from duale_tui.ui.panes.pane import TaskPane
from duale_tui.ui.tasklist.view import Filter, TaskList
from duale_tui.ui.text.view import TextView
from duale_tui.workspace.workspace import Workspace

LIST_FROM_WIDTH = 108
TRACE_FROM_HEIGHT = 30
SHARED_FROM_HEIGHT = 20
"""Below this, the trace and the panes take turns."""
MIN_REGION_HEIGHT = 5
TRACE_HEIGHT = "trace_height"
"""The name of the preference that holds the trace's rows, once the user has resized it."""

_Region: TypeAlias = Literal["list", "panes", "trace"]


def _task_key(key: str, intent: Intent, label: str, name: str, tooltip: str) -> Binding:
    return Binding(key, f"want('{intent}')", label, id=f"task.{name}", tooltip=tooltip)


class Stage(Vertical):
    DEFAULT_CSS = """
    Stage {
        height: 1fr;
        #upper { height: 1fr; }
    }
    """
    BINDINGS = [
        _task_key("b", Intent.BRANCH, "Branch", "branch", "Branch from this Task"),
        _task_key("greater_than_sign", Intent.QUOTE, "Quote", "quote", "Branch, quoting the answer or selection"),
        _task_key("s", Intent.STOP, "Stop", "stop", "Stop this Task"),
        _task_key("o", Intent.SOURCES, "Sources", "sources", "List this Task's sources"),
        _task_key("O", Intent.FIRST_SOURCE, "Open source", "first_source", "Open the first source that it cites"),
        _task_key("r", Intent.RESTORE, "Edit", "restore", "Put the instruction back in the composer"),
        _task_key("R", Intent.AGAIN, "Again", "again", "Run again, or retry sending or following"),
        _task_key("A", Intent.AGAIN_ELSEWHERE, "Ask another", "again_elsewhere", "Ask again on another profile"),
        _task_key("C", Intent.CONTINUE_ELSEWHERE, "Continue", "continue_elsewhere", "Continue on another profile"),
        _task_key("a", Intent.APPROVE, "Approve", "approve", "Review a Tool Call that needs approval"),
        _task_key("y", Intent.COPY_ANSWER, "Copy", "copy", "Copy the answer"),
        _task_key("Y", Intent.COPY_ID, "Copy ID", "copy_id", "Copy the Task ID"),
        _task_key("e", Intent.EXPORT, "Export", "export", "Export the answer, the conversation or the record"),
        _task_key("asterisk", Intent.STAR, "Star", "star", "Star this Task, or take its star away"),
        _task_key("f2", Intent.RENAME, "Rename", "rename", "Rename this Task"),
        _task_key("delete", Intent.FORGET, "Forget", "forget", "Forget this Task's chain"),
        Binding("P", "parent", "Parent", id="task.parent", tooltip="Go to the parent Task"),
        Binding("u", "unread", "Unread", id="unread", tooltip="Go to the next unread outcome"),
        Binding("left,h", "step(-1)", "Previous pane", id="pane.previous"),
        Binding("right,l", "step(1)", "Next pane", id="pane.next"),
        *(Binding(str(n), f"pane({n})", f"Go to pane {n}", id=f"pane.{n}") for n in range(1, MAX_PANES + 1)),
        Binding("x", "close", "Close", id="pane.close", tooltip="Close this pane; the Task goes on"),
        Binding("p", "pin", "Pin", id="pane.pin", tooltip="Pin or unpin this pane"),
        Binding("plus", "zoom", "Zoom", id="zoom", tooltip="Zoom this pane or the trace, or go back"),
        Binding("equals_sign", "compare", "Stop comparing", id="pane.compare", tooltip="Compare two panes, or stop"),
        Binding("t", "trace", "Trace", id="trace", tooltip="Go to the trace, or fold it away"),
        Binding("right_curly_bracket,shift+up", "resize_trace(2)", "Make the trace taller", id="trace.taller"),
        Binding("left_curly_bracket,shift+down", "resize_trace(-2)", "Make the trace shorter", id="trace.shorter"),
    ]

    def __init__(
        self,
        workspace: Workspace,
        tables: Tables,
        composer: Composer,
        budget: Callable[[Origin], Budget],
        preferences: Mapping[str, str],
    ) -> None:
        super().__init__()
        self.task_list = TaskList(workspace, tables).add_class("region")
        self.deck, self.trace = PaneDeck(workspace, budget), TracePanel(workspace, preferences)
        self.upper = Horizontal(self.task_list, self.deck, id="upper")
        self._workspace, self._composer = workspace, composer
        self.target: TaskId | None = None
        """The Task that the composer aims at."""
        self._listed_task: TaskId | None = None
        """The current Task, as of the last frame. The list's cursor follows it."""
        self._list_wanted: bool | None = None
        self._trace_wanted: bool | None = None
        """None leaves it to the size of the terminal."""
        self._trace_height = int(rows) if (rows := preferences.get(TRACE_HEIGHT, "")).isdecimal() else None
        self._trace_layout: object = None
        self._dragging_trace = self._zoomed = False
        self._front: _Region = "panes"
        """The region that fills the stage when they cannot share it."""

    def compose(self) -> ComposeResult:
        yield self.upper
        yield self.trace

    def shown_panes(self) -> list[TaskPane]:
        return [pane for pane in self.deck.panes.values() if pane.display and self.deck.display and self.upper.display]

    def is_showing(self, task_id: TaskId) -> bool:
        pane = self.deck.pane_of(task_id)
        return pane is not None and pane in self.shown_panes() and pane.transcript.index[task_id] in pane.in_view()

    @property
    def aimed_at(self) -> TaskPane | None:
        """The pane that the composer's page keys move."""
        return (self.deck.pane_of(self.target) if self.target else None) or self.deck.current

    def draw(self) -> None:
        deck = self.deck
        forgotten = deck.panes.keys() - self._workspace.tasks.entries.keys()  # perhaps by another process
        if forgotten or (deck.arrangement.has_gaps and not self._composer.text):
            self.call_later(self.refit)
        self._fit_trace()
        if self.upper.display and deck.display:
            deck.draw(self.aimed_at if self._composer.has_focus else None)
        if deck.current and deck.current.state.task_id != self._listed_task:
            self._listed_task = deck.current.state.task_id
            if not self.task_list.has_focus:
                self.task_list.select(self._listed_task)
        if self.upper.display and self.task_list.display:
            self.task_list.draw(deck.numbers())
        if self.trace.display:
            self.trace.draw(deck.current.state if deck.current else None, deck.label)

    async def open(self, task_id: TaskId, *, focus: bool, chosen: bool = False) -> None:
        """Make a Task the current one. It is `chosen` if the user picked it out, and then keeps its pane if it can."""
        self.deck.open(task_id, chosen=chosen)
        self.task_list.select(task_id)
        await self._go("panes" if focus else None)

    async def open_beside(self, task_id: TaskId, other: TaskId) -> None:
        self.deck.open(other)
        self.deck.arrangement.pair = tuple(map(self.deck.conversations.first, (other, task_id)))
        await self.open(task_id, focus=self.has_focus_within)

    async def bring(self, task_id: TaskId) -> None:
        """Give a Task a pane. It becomes current only if that cannot change what the user's next key acts on."""
        arrangement = self.deck.arrangement
        if (current := arrangement.current) and self.has_focus_within:
            arrangement.open(self.deck.conversations.first(task_id))
            arrangement.current = current
            await self.refit()
        else:
            await self.open(task_id, focus=False)

    async def leave_for_pane(self, task_id: TaskId | None) -> None:
        """Leave the composer for the pane it aims at, or any other region for the current pane."""
        if self.deck.has_focus_within:
            self._zoomed = False
        if task_id in self._workspace.tasks.entries and task_id:
            await self.open(task_id, focus=True)
        else:
            await self._go("panes")

    async def refit(self) -> None:
        """Show what fits."""
        width = self.app.size.width
        list_width = max(26, min(40, width // 5))
        with_list = width >= LIST_FROM_WIDTH if self._list_wanted is None else self._list_wanted
        with_list &= width >= list_width + MIN_PANE_WIDTH
        list_alone = self._front == "list" and not with_list

        self.deck.display = not list_alone
        self.task_list.display = list_alone or (with_list and not self._zoomed)
        self.task_list.styles.width = "1fr" if list_alone else list_width
        await self.deck.refit(
            width - list_width * with_list, zoomed=self._zoomed, under_draft=bool(self._composer.text)
        )
        if self.is_attached:
            self.call_after_refresh(self._workspace.tasks.notify_changed)
            self.draw()

    def _fit_trace(self) -> None:
        height, current = self.app.size.height, self.deck.current
        wanted = height >= TRACE_FROM_HEIGHT if self._trace_wanted is None else self._trace_wanted
        fits, in_front = wanted and height >= SHARED_FROM_HEIGHT, self._front == "trace"
        alone = in_front and (self._zoomed or not fits)
        has_rows = current is not None and bool(current.state.trace.spans)
        shown = alone or (fits and not self._zoomed and (has_rows or in_front))
        rows = "1fr" if alone else self._trace_rows(self._trace_height)
        if (layout := (alone, shown, rows)) != self._trace_layout:
            self._trace_layout = layout
            self.upper.display, self.trace.display, self.trace.styles.height = not alone, shown, rows
            self.call_after_refresh(self._workspace.tasks.notify_changed)

    def _trace_rows(self, rows: int | None) -> int:
        """Return the nearest height that leaves both the trace and the panes some rows; for None, the usual one."""
        if rows is None:
            spans = len(self.deck.current.state.trace.spans) if self.deck.current else 0
            rows = max(7, min(spans + 5, self.app.size.height // 4))  # with its border, counts, caveat and summary
        return max(MIN_REGION_HEIGHT, min(rows, (self.size.height or self.app.size.height) - MIN_REGION_HEIGHT))

    async def _go(self, region: _Region | None) -> None:
        """Rearrange, and move focus to a region unless it is None."""
        self._front = region or self._front
        await self.refit()
        if region == "panes" and self.deck.current is None and self._workspace.tasks.entries:
            region = self._front = "list"
            await self.refit()
        if region and self.is_attached:
            targets: dict[str, Widget] = {"list": self.task_list, "trace": self.trace.tree_view}
            self.screen.set_focus(targets.get(region, self.deck.current) or self._composer)

    @on(events.DescendantFocus)
    async def _focus_moved(self, event: events.DescendantFocus) -> None:
        if not event.widget.has_focus:
            return
        pane = next((pane for pane in self.deck.panes.values() if pane.has_focus_within), None)
        self._front = "list" if event.widget is self.task_list else "trace" if self.trace.has_focus_within else "panes"
        if pane and pane is not self.deck.current:
            await self.open(pane.state.task_id, focus=False)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        on_the_edge = 0 <= self.trace.region.y - event.screen_y <= 1  # its own border, or that of the panes
        if on_the_edge and self.trace.display and self.upper.display and event.button == 1:
            self._dragging_trace = True
            self.screen.clear_selection()
            self.capture_mouse()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self._dragging_trace:
            self._trace_height = self._trace_rows(self.region.bottom - event.screen_y)
            self._fit_trace()

    def on_mouse_up(self) -> None:
        if self._dragging_trace:
            self._dragging_trace = False
            self.release_mouse()
            self._remember_trace_height()

    def action_resize_trace(self, rows: int) -> None:
        if self.trace.display and self.upper.display:
            self._trace_height = self._trace_rows(self._trace_rows(self._trace_height) + rows)
            self._fit_trace()
            self._remember_trace_height()

    def _remember_trace_height(self) -> None:
        if self._trace_height:
            in_background(self, partial(self._workspace.preferences.remember, TRACE_HEIGHT, str(self._trace_height)))

    @on(TaskList.OpenWanted)
    async def _open_row(self, event: TaskList.OpenWanted) -> None:
        await self.open(event.task_id, focus=True, chosen=True)

    @on(TraceTree.Changed)
    def _trace_changed(self) -> None:
        self.draw()

    async def on_text_view_link_clicked(self, event: TextView.LinkClicked) -> None:
        dialog = Choice("Open this address?", Content(clean(event.url)), DialogButton("open", "Open in the browser"))
        await self.app.push_screen(dialog, lambda answer: self.app.open_url(event.url) if answer else None)

    def subject(self) -> TaskId | None:
        """The Task that a key is about: the list's row while the list has focus, and otherwise the current pane's."""
        if self.task_list.has_focus:
            return self.task_list.selected.task_id if self.task_list.selected else None
        return self.deck.current.state.task_id if self.deck.current else None

    async def action_want(self, intent: str) -> None:
        task_id, waiting = self.subject(), self._workspace.approvals.pending
        if intent == Intent.APPROVE and waiting and not self._workspace.approvals.for_task(task_id or ""):
            await self._workspace.archive.find(task_id := waiting[0].task_id)  # a table's cell is not listed until then
            await self.open(task_id, focus=True)
        elif self.task_list.has_focus and (table := self.task_list.selected_table):
            self.screen.post_message(TaskList.TableWanted(table, intent))
            return
        if task_id is None:
            self.notify("Open a Task first.")
            return
        with faults_as_toasts(self):
            self.screen.post_message(Wanted(Intent(intent), await self._workspace.tasks.load(task_id)))

    @on(TracePanel.ParentWanted)
    async def action_parent(self) -> None:
        entries = self._workspace.tasks.entries
        entry = entries.get(self.subject() or "")
        if entry and entry.parent_task_id and entry.parent_task_id in entries:
            await self.open(entry.parent_task_id, focus=not self.trace.has_focus_within)
        else:
            self.notify("This Task has no parent in the journal.")

    async def action_unread(self) -> None:
        unread = [entry for entry in self._workspace.tasks.entries.values() if entry.unread]
        if unread:
            await self.open(max(unread, key=lambda entry: entry.number).task_id, focus=True, chosen=True)
        else:
            self.notify("No unread outcome.")

    async def action_step(self, step: int) -> None:
        if current := self.deck.current:
            panes = list(self.deck.panes.values())
            at = panes.index(current) + step * (not self.task_list.has_focus)
            await self.open(panes[at % len(panes)].state.task_id, focus=True)

    async def action_pane(self, number: int) -> None:
        for pane in [pane for pane in self.deck.panes.values() if pane.number == number]:
            await self.open(pane.state.task_id, focus=True)

    async def action_close(self) -> None:
        if task_id := self.subject():
            self.deck.arrangement.close(self.deck.conversations.first(task_id))
            await self._go("panes" if self.deck.has_focus_within else None)

    async def action_pin(self) -> None:
        if task_id := self.subject():
            self.deck.arrangement.toggle_pin(self.deck.conversations.first(task_id))
            await self.refit()

    async def action_compare(self) -> None:
        """Compare the current pane with the list's row, with the only other pane, or with one that the user names."""
        current, subject = self.deck.current, self.subject()
        others = {str(pane.number): pane for pane in self.deck.panes.values() if pane is not current}
        if self.deck.comparison:
            self.deck.compare(None)
            await self.refit()
        elif current and subject and self.deck.pane_of(subject) is not current:
            await self._compare(current.state.task_id, subject)
        elif not (current and others):
            self.notify("Comparing takes two panes. Open another Task, or press this key on its row of the list.")
        elif len(others) == 1:
            await self._compare(others.popitem()[1].state.task_id, current.state.task_id)
        else:
            tasks = {f"pane-{number}": pane.state.task_id for number, pane in others.items()}
            then = partial(self._compare_with, tasks, current.state.task_id)
            buttons = [DialogButton(f"pane-{number}", f"Pane {number}") for number in others]
            text = Content("The two scroll together, and the words that only one has are marked.")
            await self.app.push_screen(
                Choice(f"Compare pane {current.number} with", text, *buttons, focus=buttons[0].id), then
            )

    def _compare_with(self, tasks: dict[str, TaskId], task_id: TaskId, answer: str | None) -> None:
        if answer:
            self.call_later(self._compare, tasks[answer], task_id)

    async def _compare(self, other: TaskId, task_id: TaskId) -> None:
        await self.open_beside(task_id, other)
        if (left := self.deck.pane_of(other)) and (right := self.deck.pane_of(task_id)):
            self.deck.compare((left, right))
            await self.refit()
        else:
            self.notify(f"Comparing takes two panes, and so {2 * MIN_PANE_WIDTH} columns.")

    async def show_list(self, wanted: Filter) -> None:
        self._list_wanted, self._zoomed = True, False
        self.task_list.set_filter(wanted)
        await self._go("list")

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
            self.screen.set_focus(self._composer)
            await self.refit()

    async def focus_left(self) -> None:
        """A region that had taken the panes' place gives it back."""
        if self._front != "panes":
            self._front = "panes"
            await self.refit()
