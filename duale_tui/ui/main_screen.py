"""The one screen: it lays the regions out, draws them on the frame clock, and routes their intents."""

from collections.abc import Mapping
from functools import partial
from importlib import import_module

import anyio
from textual import events, getters, on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Static, TextArea

from duale_tui.sdk.backend import Backend
from duale_tui.sdk.events import ContentDelta, Envelope, TaskNotSent, event_reader
from duale_tui.sdk.text import clean
from duale_tui.settings import Settings
from duale_tui.ui.announcer import Announcer
from duale_tui.ui.bars import Footer, Header
from duale_tui.ui.composer.composer import Composer
from duale_tui.ui.composer.drafting import Drafting
from duale_tui.ui.faults import faults_as_toasts, in_background
from duale_tui.ui.intents import Intent, Wanted
from duale_tui.ui.internals.screen import LeanScreen
from duale_tui.ui.pacing import Pacing
from duale_tui.ui.panes.arrangement import MAX_PANES
from duale_tui.ui.stage import Stage
from duale_tui.ui.task_actions import TaskActions
from duale_tui.workspace.workspace import Workspace


def _load_ahead() -> None:
    """Load in a thread what the first answer or Stop would otherwise wait for."""
    event_reader()
    import_module("duale_tui.ui.markdown.view").preload()
    import_module("duale_tui.ui.dialogs.stop")


class MainScreen(LeanScreen[None]):
    AUTO_FOCUS = "Composer"
    BINDINGS = [
        Binding("ctrl+n,n", "new_task", "New Task", id="new_task", tooltip="Start a new Task"),
        Binding("ctrl+g,escape", "panes", "Panes", id="panes", tooltip="Go to the panes"),
        Binding("ctrl+l,L", "task_list", "Tasks", id="list", tooltip="Go to the Task list, or fold it away"),
        Binding("ctrl+f,slash", "search", "Search", id="search", tooltip="Search instructions and answers"),
        Binding("tab", "app.focus_next", "Next region", id="next_region"),
        Binding("shift+tab", "app.focus_previous", "Previous region", id="previous_region"),
        Binding("ctrl+p", "app.palette", "Commands", id="commands", tooltip="Open the command palette"),
        Binding("f1,question_mark", "help", "Help", id="help", tooltip="Help for the focused region"),
        Binding("ctrl+q", "app.quit", "Quit", id="quit"),
        Binding("ctrl+c,super+c", "copy_text"),
    ]

    header = getters.query_one(Header)
    composer = getters.query_one(Composer)
    footer = getters.query_one(Footer)
    journal_fault = getters.query_one("#journal-fault", Static)

    def __init__(self, workspace: Workspace, settings: Settings, preferences: Mapping[str, str]) -> None:
        super().__init__()
        self._workspace, self._settings, self._preferences = workspace, settings, preferences
        self._backend: Backend | None = None
        self.ready = anyio.Event()
        """Set once it can take keys, or be closed."""
        self.stage = Stage(workspace)
        self.pacing = Pacing(workspace, partial(self.call_next, self.draw), partial(self.call_next, self._draw_text))

    def compose(self) -> ComposeResult:
        yield Header()
        yield Static(id="journal-fault", classes="fault", markup=False)
        yield self.stage
        yield Composer()
        yield Static(id="draft-fault", classes="fault", markup=False)
        yield Footer()

    async def on_mount(self) -> None:
        workspace = self._workspace
        self.drafting = Drafting(
            workspace,
            self.composer,
            self.query_one("#draft-fault", Static),
            self._settings.deadline,
            lambda task_id: self.stage.bring(task_id),
        )
        self._arrangement = self.stage.deck.arrangement
        self.actions = TaskActions(workspace, self, self.stage)
        self._announcer = Announcer(self.app, workspace, self.stage.is_showing, bell=self._settings.bell)
        self._unsubscribe = workspace.subscribe(self.pacing.changed, self._hear)
        await self.drafting.reopen()
        await self.stage.refit()
        self.ready.set()
        self.call_after_refresh(in_background, self, self._reopen)

    async def on_unmount(self) -> None:
        self._unsubscribe()
        self.pacing.stop()
        await self.drafting.close()

    async def _reopen(self) -> None:
        unended = await self._workspace.reopen()
        for task_id in [*(state.task_id for state in unended[-MAX_PANES:]), self.drafting.target]:
            if task_id and task_id in self._workspace.entries:
                await self.stage.bring(task_id)
        await anyio.to_thread.run_sync(_load_ahead)
        self._backend = await self._workspace.open_backend(self._workspace.home)
        self.pacing.changed()

    def draw(self) -> None:
        if not self.app.is_running:  # its widgets are being taken down
            return
        workspace, numbers = self._workspace, self._arrangement.numbers
        for task_id, pane in self.stage.deck.panes.items():
            if pane.entry.unread and self.app.app_focus and self.stage.is_showing(task_id):
                workspace.mark_read(pane.entry)
        self.stage.draw()
        if self.stage.deck.panes.keys() - workspace.entries.keys():  # another process forgot it
            self.call_later(self.stage.refit)
        self.header.draw(workspace, self._backend)
        self.footer.draw(self.drafting.draw(numbers))
        self._announcer.announce()
        if (fault := workspace.journal_fault) or self.journal_fault.display:
            self.journal_fault.display = bool(fault)
            if self.journal_fault.content != (text := clean(f"Not being recorded. {fault}")):
                self.journal_fault.update(text)
        self._go_on()

    @on(events.ScreenSuspend)
    @on(events.ScreenResume)
    def _go_on(self) -> None:
        self.pacing.go_on(behind_a_dialog=not self.is_active)

    def _draw_text(self) -> None:
        if self.app.is_running:
            for task_id, pane in self.stage.deck.panes.items():
                if self.stage.is_showing(task_id):
                    pane.draw_text()

    def _hear(self, envelope: Envelope) -> None:
        if isinstance(envelope.event, ContentDelta):
            if envelope.task_id in self._arrangement.numbers:
                self.pacing.text_arrived()
            return
        self.pacing.hear(envelope.event)
        self._announcer.hear(envelope)
        if isinstance(envelope.event, TaskNotSent) and (state := self._workspace.state(envelope.task_id)):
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
            match event.intent:
                case Intent.BRANCH:
                    self.drafting.aim(event.state.task_id, branch=True)
                case Intent.QUOTE:
                    self.drafting.quote(event.state)
                case Intent.RESTORE:
                    await self.drafting.restore(event.state)
                case intent:
                    await self.actions.carry_out(intent, event.state)

    @on(Composer.Wanted)
    async def _serve_composer(self, event: Composer.Wanted) -> None:
        await self.drafting.serve(event.action)

    def action_new_task(self) -> None:
        self.drafting.aim(None)

    async def action_panes(self) -> None:
        await self.stage.leave_for_pane(self.drafting.target if self.composer.has_focus else None)

    async def action_task_list(self) -> None:
        await self.stage.toggle_list()

    async def action_search(self) -> None:
        await self.actions.search()

    async def action_help(self) -> None:
        from duale_tui.ui.dialogs.help import help_dialog

        await self.app.push_screen(help_dialog(self.focused or self.composer, self.stage))

    def action_copy_text(self) -> None:
        if text := self.get_selected_text():
            self.actions.copy(text, "the selection")
        else:
            self.app.action_help_quit()
