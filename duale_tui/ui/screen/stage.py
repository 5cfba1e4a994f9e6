"""The Task list, the panes and the Executors: what is shown at this size, where focus goes, and the keys they share.

The panes and the Executors share the height. The Executors get the rows that no pane is using, and show more detail
with them. From a long answer they take only what keeps every Executor in view, and never more than half. While the
user works in them they may have two thirds.
"""

from collections.abc import Mapping
from functools import partial
from typing import Literal, TypeAlias

from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.widget import Widget

from duale_tui.sdk.requests import TaskId
from duale_tui.tables.tables import Tables
from duale_tui.text.cleaning import clean
from duale_tui.ui.composer.composer import Composer
from duale_tui.ui.dialogs.dialog import Choice, DialogButton
from duale_tui.ui.executors.panel import ExecutorPanel
from duale_tui.ui.executors.tree import ExecutorTree, Room
from duale_tui.ui.input.intents import Intent, Wanted, faults_as_toasts, in_background
from duale_tui.ui.panes.arrangement import MAX_PANES, MIN_PANE_WIDTH
from duale_tui.ui.panes.deck import PaneDeck
from duale_tui.ui.panes.pane import ROOMY_HEIGHT, TaskPane
from duale_tui.ui.tasklist.listing import Filter
from duale_tui.ui.tasklist.view import TaskList
from duale_tui.ui.text.view import TextView
from duale_tui.workspace.workspace import Workspace

LIST_FROM_WIDTH = 108
TALL_FROM_HEIGHT = 30
"""Below this, a Task that has ended gives its Executors' rows to a long answer."""
SHARED_FROM_HEIGHT = 20
"""Below this, the Executors and the panes take turns."""
MIN_REGION_HEIGHT = 5
PANEL_HEIGHT = "executors_height"
"""The name of the preference that holds the Executors' rows, once the user has resized them."""

_Region: TypeAlias = Literal["list", "panes", "executors"]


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
        _task_key("delete", Intent.FORGET, "Forget", "forget", "Forget this Task, with every related one"),
        Binding("P", "parent", "Parent", id="task.parent", tooltip="Go to the parent Task"),
        Binding("u", "unread", "Unread", id="unread", tooltip="Go to the next unread outcome"),
        Binding("left,h", "step(-1)", "Previous pane", id="pane.previous"),
        Binding("right,l", "step(1)", "Next pane", id="pane.next"),
        *(Binding(str(n), f"pane({n})", f"Go to pane {n}", id=f"pane.{n}") for n in range(1, MAX_PANES + 1)),
        Binding("x", "close", "Close", id="pane.close", tooltip="Close this pane; the Task goes on"),
        Binding("p", "pin", "Pin", id="pane.pin", tooltip="Pin or unpin this pane"),
        Binding("plus", "zoom", "Zoom", id="zoom", tooltip="Zoom this region, or go back"),
        Binding("equals_sign", "compare", "Stop comparing", id="pane.compare", tooltip="Compare two panes, or stop"),
        Binding("t", "executors", "Executors", id="trace", tooltip="Go to the Executors, or fold them away"),
        Binding("right_curly_bracket,shift+up", "resize_panel(2)", "Make the Executors taller", id="trace.taller"),
        Binding("left_curly_bracket,shift+down", "resize_panel(-2)", "Make the Executors shorter", id="trace.shorter"),
        Binding("vertical_line", "fit_panel", "Let the Executors take the height that they need", id="trace.fit"),
        Binding("w", "wide_list", "Wide", id="list.wide", tooltip="Show the Task list wide, or go back"),
        Binding("exclamation_mark", "attention", "Attention", id="list.attention", tooltip="List what needs attention"),
    ]

    def __init__(
        self, workspace: Workspace, tables: Tables, composer: Composer, preferences: Mapping[str, str]
    ) -> None:
        super().__init__()
        self.task_list = TaskList(workspace, tables).add_class("region")
        self.deck = PaneDeck(workspace)
        self.executors = ExecutorPanel(workspace, preferences)
        self.upper = Horizontal(self.task_list, self.deck, id="upper")
        self._workspace, self._composer = workspace, composer
        self.target: TaskId | None = None
        """The Task that the composer aims at."""
        self._listed_task: TaskId | None = None
        """The current Task, as of the last frame. The list's cursor follows it."""
        self._list_wanted: bool | None = None
        """None leaves it to the size of the terminal."""
        self._wide_wanted = False
        self._panel_wanted = True
        remembered = preferences.get(PANEL_HEIGHT, "")
        self._panel_height = int(remembered) if remembered.isdecimal() else None
        """None leaves it to what the Executors and the panes need."""
        self._panel_layout: object = None
        self._zoomed = False
        self._front: _Region = "panes"
        """The region that fills the stage when they cannot share it."""

    def compose(self) -> ComposeResult:
        yield self.upper
        yield self.executors

    def shown_panes(self) -> list[TaskPane]:
        return [pane for pane in self.deck.panes.values() if pane.display and self.deck.display and self.upper.display]

    def is_showing(self, task_id: TaskId) -> bool:
        if self.task_list.is_wide:
            return self.task_list.is_showing(task_id)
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
        if self.upper.display and deck.display:
            deck.draw(self.aimed_at if self._composer.has_focus else None)
        self._fit_panel()
        if deck.current and deck.current.state.task_id != self._listed_task:
            self._listed_task = deck.current.state.task_id
            if not self.task_list.has_focus:
                self.task_list.select(self._listed_task)
        if self.upper.display and self.task_list.display:
            self.task_list.draw(deck.numbers())
        if self.executors.display:
            self.executors.draw()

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
        current = arrangement.current
        if current and self.has_focus_within:
            arrangement.open(self.deck.conversations.first(task_id))
            arrangement.current = current
            await self.refit()
        else:
            await self.open(task_id, focus=False)

    async def leave_for_pane(self, task_id: TaskId | None) -> None:
        """Go to the pane of this Task, of the one under the Executors' cursor, or else of the current one."""
        if self.executors.has_focus_within:
            task_id = self.subject()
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
        self._wide_wanted &= self._front == "list"
        list_alone = self._wide_wanted or (self._front == "list" and not with_list)

        self.task_list.set_wide(self._wide_wanted)
        self._composer.display = not self._wide_wanted
        self.deck.display = not list_alone
        self.task_list.display = list_alone or (with_list and not self._zoomed)
        self.task_list.styles.width = "1fr" if list_alone else list_width
        deck_width = width - list_width if with_list else width
        await self.deck.refit(deck_width, zoomed=self._zoomed, under_draft=bool(self._composer.text))
        if self.is_attached:
            self.call_after_refresh(self._workspace.tasks.notify_changed)
            self.draw()

    def _fit_panel(self) -> None:
        """Share the height between the panes and the Executors."""
        panel, current = self.executors, self.deck.current
        in_front = self._front == "executors"
        can_share = self._panel_wanted and self.app.size.height >= SHARED_FROM_HEIGHT and not self._zoomed
        is_alone = in_front and not can_share
        is_shown = in_front or (can_share and current is not None and self.deck.display)
        panel.tree_view.explored &= in_front
        room = Room(self._height, self._height) if is_alone else self._room_for_panel()
        # Even while hidden, or it would keep the Tasks of panes that have closed.
        needed = panel.choose_rows(self.deck.shown_tasks(), current.state if current else None, room)
        rows = "1fr" if is_alone else self._within_bounds(self._panel_height) if self._panel_height else needed
        layout = is_alone, is_shown, rows
        if layout != self._panel_layout:
            self._panel_layout = layout
            self.upper.display, panel.display, panel.styles.height = not is_alone, is_shown, rows
            self.call_after_refresh(self._workspace.tasks.notify_changed)

    def _room_for_panel(self) -> Room:
        height = self._height
        if self._panel_height:
            rows = self._within_bounds(self._panel_height)
            return Room(rows, rows)
        spare = height - max([ROOMY_HEIGHT, *(pane.rows_needed(height) for pane in self.shown_panes())])
        if self.executors.tree_view.explored:
            rows = max(spare, height * 2 // 3)
            return Room(rows, rows)
        return Room(spare, (height + 1) // 2, folds_ended=self.app.size.height < TALL_FROM_HEIGHT)

    @property
    def _height(self) -> int:
        return self.size.height or self.app.size.height

    def _within_bounds(self, rows: int) -> int:
        """Return the nearest height for the Executors that leaves both them and the panes some rows."""
        return max(MIN_REGION_HEIGHT, min(rows, self._height - MIN_REGION_HEIGHT))

    async def _go(self, region: _Region | None) -> None:
        """Rearrange, and move focus to a region unless it is None."""
        self._front = region or self._front
        await self.refit()
        if region == "panes" and self.deck.current is None and self._workspace.tasks.entries:
            region = self._front = "list"
            await self.refit()
        if region and self.is_attached:
            targets: dict[str, Widget] = {"list": self.task_list, "executors": self.executors.tree_view}
            self.screen.set_focus(targets.get(region, self.deck.current) or self._composer)

    @on(events.DescendantFocus)
    async def _focus_moved(self, event: events.DescendantFocus) -> None:
        if not event.widget.has_focus:
            return
        pane = next((pane for pane in self.deck.panes.values() if pane.has_focus_within), None)
        if event.widget is self.task_list:
            self._front = "list"
        else:
            self._front = "executors" if self.executors.has_focus_within else "panes"
        if pane and pane is not self.deck.current:
            await self.open(pane.state.task_id, focus=False)

    @property
    def _is_shared(self) -> bool:
        return self.executors.display and self.upper.display

    def on_mouse_down(self, event: events.MouseDown) -> None:
        on_the_edge = 0 <= self.executors.region.y - event.screen_y <= 1  # its own border, or that of the panes
        if on_the_edge and self._is_shared and event.button == 1:
            self.screen.clear_selection()
            self.capture_mouse()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self.app.mouse_captured is self:
            self._panel_height = self._within_bounds(self.region.bottom - event.screen_y)
            self._fit_panel()

    def on_mouse_up(self) -> None:
        if self.app.mouse_captured is self:
            self.release_mouse()
            self._set_panel_height(self._panel_height)

    def action_resize_panel(self, rows: int) -> None:
        if self._is_shared:
            height = self._within_bounds(self._panel_height or self.executors.outer_size.height)
            self._set_panel_height(self._within_bounds(height + rows))

    def action_fit_panel(self) -> None:
        self._set_panel_height(None)

    def _set_panel_height(self, rows: int | None) -> None:
        self._panel_height = rows
        self.draw()
        in_background(self, partial(self._workspace.preferences.remember, PANEL_HEIGHT, str(rows or "")))

    @on(TaskList.OpenWanted)
    async def _open_row(self, event: TaskList.OpenWanted) -> None:
        await self.open(event.task_id, focus=True, chosen=True)

    @on(ExecutorTree.Changed)
    def _tree_changed(self) -> None:
        self.draw()

    async def on_text_view_link_clicked(self, event: TextView.LinkClicked) -> None:
        dialog = Choice("Open this address?", Content(clean(event.url)), DialogButton("open", "Open in the browser"))
        await self.app.push_screen(dialog, lambda answer: self.app.open_url(event.url) if answer else None)

    def subject(self) -> TaskId | None:
        """The Task that a key is about: that of the row under the cursor, or else the current pane's."""
        tree = self.executors.tree_view
        if tree.has_focus and tree.selected_task:
            return tree.selected_task.task_id
        if self.task_list.has_focus:
            return self.task_list.selected.task_id if self.task_list.selected else None
        return self.deck.current.state.task_id if self.deck.current else None

    async def action_want(self, intent: str) -> None:
        task_id, waiting = self.subject(), self._workspace.approvals.pending
        if intent == Intent.STOP and self.task_list.has_focus and self.task_list.marked:
            self.screen.post_message(TaskList.StopWanted(self.task_list.marked))
            return
        if intent == Intent.APPROVE and waiting and not self._workspace.approvals.for_task(task_id or ""):
            task_id = waiting[0].task_id
            await self._workspace.archive.find(task_id)  # a table's cell is not listed until then
            await self.open(task_id, focus=True)
        elif self.task_list.has_focus and self.task_list.selected_table:
            self.screen.post_message(TaskList.TableWanted(self.task_list.selected_table, intent))
            return
        if task_id is None:
            self.notify("Open a Task first.")
            return
        with faults_as_toasts(self):
            self.screen.post_message(Wanted(Intent(intent), await self._workspace.tasks.load(task_id)))

    @on(ExecutorTree.ParentWanted)
    async def action_parent(self) -> None:
        entries = self._workspace.tasks.entries
        entry = entries.get(self.subject() or "")
        if entry and entry.parent_task_id and entry.parent_task_id in entries:
            self.executors.tree_view.following = True
            await self.open(entry.parent_task_id, focus=not self.executors.has_focus_within)
        else:
            self.notify("This Task has no parent in the journal.")

    async def action_unread(self) -> None:
        unread = [entry for entry in self._workspace.tasks.entries.values() if entry.unread]
        if unread:
            await self.open(max(unread, key=lambda entry: entry.number).task_id, focus=True, chosen=True)
        else:
            self.notify("No unread outcome.")

    async def action_step(self, step: int) -> None:
        if self.deck.current:
            panes = list(self.deck.panes.values())
            at = panes.index(self.deck.current) + (0 if self.task_list.has_focus else step)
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
        others = {f"pane-{pane.number}": pane for pane in self.deck.panes.values() if pane is not current}

        async def compare_with(name: str | None) -> None:
            if current and name:
                await self._compare(others[name].state.task_id, current.state.task_id)

        if self.deck.comparison:
            self.deck.compare(None)
            await self.refit()
        elif current and subject and self.deck.pane_of(subject) is not current:
            await self._compare(current.state.task_id, subject)
        elif not (current and others):
            self.notify("Comparing takes two panes. Open another Task, or press this key on its row of the list.")
        elif len(others) == 1:
            await compare_with(*others)
        else:
            buttons = [DialogButton(name, f"Pane {pane.number}") for name, pane in others.items()]
            text = Content("The two scroll together, and the words that only one has are marked.")
            dialog = Choice(f"Compare pane {current.number} with", text, *buttons, focus=buttons[0].id)
            await self.app.push_screen(dialog, compare_with)

    async def _compare(self, other: TaskId, task_id: TaskId) -> None:
        await self.open_beside(task_id, other)
        left, right = self.deck.pane_of(other), self.deck.pane_of(task_id)
        if left and right:
            self.deck.compare((left, right))
            await self.refit()
        else:
            self.notify(f"Comparing takes two panes, and so {2 * MIN_PANE_WIDTH} columns.")

    async def show_list(self, wanted: Filter) -> None:
        self._list_wanted, self._zoomed = True, False
        self.task_list.set_filter(wanted)
        await self._go("list")

    async def action_zoom(self) -> None:
        if self.task_list.has_focus:
            await self.action_wide_list()
        else:
            self._zoomed = not self._zoomed
            await self._go("executors" if self.executors.has_focus_within else "panes")

    async def action_wide_list(self) -> None:
        self._wide_wanted = not self._wide_wanted
        await self._go("list")

    async def action_attention(self) -> None:
        is_listed = self.task_list.has_focus and self.task_list.listing.filter is Filter.ATTENTION
        self._wide_wanted |= not is_listed
        self.task_list.set_filter(Filter.ALL if is_listed else Filter.ATTENTION)
        await self._go("list")

    async def action_executors(self) -> None:
        if self.executors.has_focus_within:
            self._panel_wanted = False
            await self._go("panes")
        elif self.deck.current:
            self._panel_wanted = self.executors.tree_view.explored = True
            await self._go("executors")
        else:
            self.notify("Open a Task first.")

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
