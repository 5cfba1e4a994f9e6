"""The main screen: it lays the regions out, draws them, and routes their intents.

It has two frame clocks. Streamed text is drawn quickly and alone, and the whole screen keeps up on a slower tick.
"""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path

import anyio
from textual import events, getters, on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import TextArea

from duale_tui.config.settings import Settings
from duale_tui.sdk.backend import Backend, lacks_model
from duale_tui.sdk.events import Delta, Envelope, TaskNotSent, ToolUse, TraceEvent
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.requests import TaskId
from duale_tui.tables.tables import Tables
from duale_tui.ui.composer.composer import Composer
from duale_tui.ui.composer.drafting import Drafting
from duale_tui.ui.dialogs.dialog import ask
from duale_tui.ui.dialogs.help import region_help
from duale_tui.ui.dialogs.profiles import ProfilePicker
from duale_tui.ui.dialogs.tools import ToolsScreen
from duale_tui.ui.documents.browser import show_library
from duale_tui.ui.documents.sources import open_source
from duale_tui.ui.input.clipboard import copy
from duale_tui.ui.input.commands import Command, binding_commands
from duale_tui.ui.input.intents import Intent, Wanted, faults_as_toasts, in_background
from duale_tui.ui.input.pacing import FrameClock
from duale_tui.ui.internals.screen import LeanScreen
from duale_tui.ui.panes.arrangement import MAX_PANES
from duale_tui.ui.panes.pane import TaskPane
from duale_tui.ui.screen.announcer import Announcer
from duale_tui.ui.screen.bars import FaultLine, Footer, Header
from duale_tui.ui.screen.stage import Stage
from duale_tui.ui.screen.task_actions import TaskActions
from duale_tui.ui.tables.actions import TableActions
from duale_tui.ui.tasklist.listing import Filter
from duale_tui.ui.tasklist.view import TaskList
from duale_tui.workspace.workspace import Workspace

TICK_SECONDS = 0.25
IDLE_TICK_SECONDS = 2.0
CHARACTER_SECONDS, COMMAND_SECONDS = 0.01, 0.04
"""About how long each takes from arriving to being painted, when no frame gets in its way."""


class MainScreen(LeanScreen[None]):
    AUTO_FOCUS = "Composer"
    BINDINGS = [
        Binding("ctrl+n,n", "new_task", "New Task", id="new_task", tooltip="Start a new Task"),
        Binding("ctrl+g,escape", "panes", "Panes", id="panes", tooltip="Go to the panes"),
        Binding("ctrl+l,L", "task_list", "Tasks", id="list", tooltip="Go to the Task list, or fold it away"),
        Binding("ctrl+f,slash", "search", "Search", id="search", tooltip="Search instructions and answers"),
        Binding("ctrl+b,B", "library", "Library", id="library", tooltip="Browse, search and read the Library"),
        Binding("T", "tables", "Tables", id="tables", tooltip="Open a table, or go back to this cell's"),
        Binding("f4", "tools", "Tools", id="tools", tooltip="List the Tools, with their states and outcomes"),
        Binding("ctrl+r", "profile", "Model", id="profile", tooltip="Choose the profile, model and Library"),
        Binding("f5", "resume", "Resume", id="task.resume", tooltip="Resume a Task that ended with its process"),
        Binding("tab", "app.focus_next", "Next region", id="next_region"),
        Binding("shift+tab", "app.focus_previous", "Previous region", id="previous_region"),
        Binding("ctrl+p", "app.palette", "Commands", id="commands", tooltip="Open the command palette"),
        Binding("f1,question_mark", "help", "Help", id="help", tooltip="Help for the focused region"),
        Binding("ctrl+q", "app.quit", "Quit", id="quit"),
        Binding("ctrl+c,super+c", "copy_text"),
    ]

    header = getters.query_one(Header)
    footer = getters.query_one(Footer)

    def __init__(
        self, workspace: Workspace, tables: Tables, settings: Settings, preferences: Mapping[str, str]
    ) -> None:
        super().__init__()
        self._workspace, self._tables, self._settings = workspace, tables, settings
        self._backend: Backend | None = None
        self._labels: Mapping[TaskId, str] = {}
        self.ready = anyio.Event()
        """Set once it can take keys, or be closed."""
        self.composer = Composer(workspace, lambda: self.drafting.origin)
        self.stage = Stage(workspace, tables, self.composer, preferences)
        self._journal_fault, self._draft_fault = FaultLine(), FaultLine()
        self._frames = FrameClock(partial(self.call_next, self.draw))
        self._text_frames = FrameClock(partial(self.call_next, self._draw_text))

    def compose(self) -> ComposeResult:
        yield Header()
        yield self._journal_fault
        yield self.stage
        yield self.composer
        yield self._draft_fault
        yield Footer()
        yield self.composer.mentions

    async def on_mount(self) -> None:
        workspace, deadline = self._workspace, self._settings.deadline
        self.drafting = Drafting(workspace, self.composer, deadline, self.stage.bring, self._draft_fault.show)
        self.actions = TaskActions(workspace, self, self.stage, self._choose_origin)
        self._announcer = Announcer(self.stage, workspace, self._tables, bell=self._settings.bell)
        self._unsubscribe = workspace.tasks.subscribe(self._frames.request, self._hear)
        await self.drafting.reopen()
        await self.stage.refit()
        self.ready.set()
        self.call_after_refresh(in_background, self, self._reopen)

    async def on_unmount(self) -> None:
        self._unsubscribe()
        self._frames.stop()
        self._text_frames.stop()
        await self.drafting.close()

    async def _reopen(self) -> None:
        unended = await self._workspace.reopen()
        await self._tables.reopen()
        for task_id in [*(state.task_id for state in unended[-MAX_PANES:]), self.drafting.target]:
            if task_id and task_id in self._workspace.tasks.entries:
                await self.stage.bring(task_id)
        if lacks_model(self._workspace.home):
            await self.action_profile()
        else:
            await self._open_home()

    async def _open_home(self) -> None:
        """Open the backend that new Tasks run on, which starts indexing its Library."""
        home = self._workspace.home
        backend = await self._workspace.backends.open(home)
        if home == self._workspace.home:
            self._backend = backend
            self._frames.request()

    def draw(self) -> None:
        if not self.app.is_running:  # its widgets are being taken down
            return
        workspace, self._labels = self._workspace, self.stage.deck.labels()
        self.stage.target = self.drafting.target
        self.stage.draw()
        self._text_frames.skip()
        for pane in self.stage.shown_panes() if self.app.app_focus else ():
            for index in pane.in_view():
                entry = pane.transcript.turns[index].entry
                if entry.unread:
                    workspace.archive.mark_read(entry)
                    self._frames.request()
        self.header.draw(workspace, self._backend)
        self.footer.draw(self.drafting.draw(self._labels))
        self._announcer.announce()
        self._journal_fault.show(f"Not being recorded. {workspace.archive.fault}" if workspace.archive.fault else "")
        if workspace.tasks.unended:
            self._text_frames.request()
        self._frames.request_within(TICK_SECONDS if workspace.followed_count else IDLE_TICK_SECONDS)

    def make_way_for(self, key: events.Key) -> None:
        for clock in (self._frames, self._text_frames):
            clock.postpone(CHARACTER_SECONDS if key.is_printable else COMMAND_SECONDS)

    def _draw_text(self) -> None:
        if self.app.is_running:
            for pane in self.stage.shown_panes():
                pane.draw_text()

    def _hear(self, envelope: Envelope) -> None:
        if isinstance(envelope.event, Delta):
            if envelope.task_id in self._labels:
                self._text_frames.request()
            return
        if isinstance(envelope.event, TraceEvent | ToolUse):
            self._frames.request_within(TICK_SECONDS)
        else:
            self._frames.request()
        self._announcer.hear(envelope)
        state = self._workspace.tasks.state(envelope.task_id)
        if state and isinstance(envelope.event, TaskNotSent):
            self.call_next(self.drafting.not_sent, state)

    async def on_resize(self) -> None:
        self.set_class(self.app.size.height < 20, "-low")
        await self.stage.refit()

    async def on_descendant_focus(self) -> None:
        if self.composer.has_focus:
            await self.stage.focus_left()
        self.draw()

    @on(TextArea.Changed)
    def _draft_changed(self, event: TextArea.Changed) -> None:
        event.stop()
        self.drafting.edited()

    @on(Wanted)
    async def _carry_out(self, event: Wanted) -> None:
        with faults_as_toasts(self):
            entry = self._workspace.tasks.entries.get(event.state.task_id)
            match event.intent:
                case Intent.REPLY:
                    self.drafting.aim(event.state.task_id)
                case Intent.CONTINUE_ELSEWHERE:
                    then = partial(self._continue_on, event.state.task_id)
                    await self._choose_origin("Continue on", then, event.state.origin)
                case Intent.BRANCH:
                    self.drafting.aim(event.state.task_id, branch=True)
                case Intent.QUOTE:
                    self.drafting.quote(event.state)
                case Intent.RESTORE:
                    await self.drafting.restore(event.state)
                case Intent.AGAIN if entry and entry.table_id:
                    if not await self.tables.again_as_cell(entry):
                        await self.actions.carry_out(Intent.AGAIN, event.state)
                case intent:
                    await self.actions.carry_out(intent, event.state)

    @on(Composer.Wanted)
    async def _serve_composer(self, event: Composer.Wanted) -> None:
        await self.drafting.serve(event.action)

    async def on_task_pane_source_wanted(self, event: TaskPane.SourceWanted) -> None:
        with faults_as_toasts(self):
            await open_source(self.app, self._workspace, event.state, event.source)

    @cached_property
    def tables(self) -> TableActions:
        open_task = partial(self.stage.open, focus=True, chosen=True)
        return TableActions(self._workspace, self._tables, self, self._settings, open_task, self._choose_origin)

    @on(TaskList.TableWanted)
    async def _serve_table(self, event: TaskList.TableWanted) -> None:
        with faults_as_toasts(self):
            await self.tables.carry_out(event.action, event.table)

    @on(TaskList.StopWanted)
    async def _stop_marked(self, event: TaskList.StopWanted) -> None:
        await self.actions.stop_several(event.states)

    async def _make_table(self, files: Sequence[Path]) -> None:
        with faults_as_toasts(self):
            await self.tables.make(files)

    async def action_tables(self) -> None:
        entries = self._workspace.tasks.entries
        entry = entries.get(self.stage.subject() or "") if self.stage.deck.has_focus_within else None
        root = entries.get(entry.chain_id) if entry else None
        with faults_as_toasts(self):
            await self.tables.choose(root.table_id if root else None)

    def commands(self) -> Iterator[Command]:
        yield from binding_commands(self)
        yield Command("Make a table", partial(self._make_table, ()), remark="ask the same questions of many documents")
        yield Command("Mark all as read", partial(in_background, self, self._workspace.archive.mark_all_read))
        for wanted, title in ((Filter.STARRED, "starred"), (Filter.RUNNING, "running"), (Filter.ALL, "all")):
            yield Command(f"List {title} Tasks", partial(self.stage.show_list, wanted))

    async def _choose_origin(
        self, title: str, then: Callable[[Origin], Awaitable[object]], task: Origin | None
    ) -> None:
        await ask(self, ProfilePicker(self._workspace, self._settings, title=title, task=task), then)

    async def _continue_on(self, task_id: TaskId, origin: Origin) -> None:
        self.drafting.aim(task_id, origin=origin)

    async def _move_home(self, origin: Origin) -> None:
        self._workspace.home, self._backend = origin, None
        if not self.composer.text.strip():  # or the next instruction would continue a Task on the old model
            self.drafting.aim(None)
        self._frames.request()
        await self._open_home()

    async def action_profile(self) -> None:
        await self._choose_origin("Run new Tasks on", self._move_home, None)

    async def action_tools(self) -> None:
        await self.app.push_screen(ToolsScreen(self._workspace, self.drafting.origin))

    async def action_library(self) -> None:
        write = partial(self.drafting.add, separator=" ")
        with faults_as_toasts(self):
            await show_library(self.app, self._workspace, self.drafting.origin, write, self._make_table)

    async def action_resume(self) -> None:
        await self.stage.action_want(Intent.RESUME)

    def action_page_answer(self, pages: int) -> None:
        if self.stage.aimed_at:
            self.stage.aimed_at.action_scroll_pages(pages)

    async def action_answer_start(self) -> None:
        if self.stage.aimed_at:
            await self.stage.aimed_at.action_top()

    def action_new_task(self) -> None:
        self.drafting.aim(None)

    async def action_panes(self) -> None:
        await self.stage.leave_for_pane(self.drafting.target if self.composer.has_focus else None)

    async def action_task_list(self) -> None:
        await self.stage.toggle_list()

    async def action_search(self) -> None:
        await self.actions.search()

    async def action_help(self) -> None:
        await self.app.push_screen(region_help(self.focused or self.composer, self.stage))

    def action_copy_text(self) -> None:
        text = self.get_selected_text()
        if text:
            copy(self, text, "the selection")
        else:
            self.app.action_help_quit()
