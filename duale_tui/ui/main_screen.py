"""The one screen: it lays the regions out, draws them on the frame clock, and routes their intents."""

import anyio
from textual import events, getters, on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Static, TextArea

from duale_tui.sdk.backend import Backend
from duale_tui.sdk.errors import DualeError
from duale_tui.sdk.events import Envelope, StopRequested, TaskNotSent
from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.state import TaskState
from duale_tui.sdk.text import clean, one_line
from duale_tui.settings import Settings
from duale_tui.ui.announcer import Announcer
from duale_tui.ui.bars import Footer, Header
from duale_tui.ui.composer.composer import Composer
from duale_tui.ui.composer.drafting import SAVE_SECONDS, Drafting
from duale_tui.ui.composer.editor import edited
from duale_tui.ui.dialogs.dialog import Answer, Choice
from duale_tui.ui.dialogs.help import help_dialog
from duale_tui.ui.frame_clock import FrameClock
from duale_tui.ui.intents import Intent, Wanted
from duale_tui.ui.markdown.view import AnswerView, preload
from duale_tui.ui.panes.arrangement import MAX_PANES
from duale_tui.ui.stage import Stage
from duale_tui.ui.task_actions import TaskActions
from duale_tui.ui.trace.detail import FULL_CHARACTERS, span_detail
from duale_tui.ui.trace.tree import TraceTree
from duale_tui.ui.typing_guard import TypingGuard
from duale_tui.workspace.workspace import Workspace

TICK_SECONDS = 0.25
IDLE_TICK_SECONDS = 1.0


class MainScreen(Screen[None]):
    AUTO_FOCUS = "Composer"
    VERTICAL_BREAKPOINTS = [(0, "-low"), (20, "-tall")]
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
    stage = getters.query_one(Stage)
    composer = getters.query_one(Composer)
    footer = getters.query_one(Footer)
    journal_fault = getters.query_one("#journal-fault", Static)

    def __init__(self, workspace: Workspace, settings: Settings, saved_draft: str | None) -> None:
        super().__init__()
        self._workspace, self._settings, self._saved_draft = workspace, settings, saved_draft
        self._backend: Backend | None = None
        self._typing = TypingGuard()
        self._frames = FrameClock(lambda: self.call_next(self.draw))
        self._saves = FrameClock(lambda: self.call_next(self._save_draft))

    def compose(self) -> ComposeResult:
        yield Header()
        yield Static(id="journal-fault", classes="fault", markup=False)
        yield Stage(self._workspace)
        yield Composer()
        yield Static(id="draft-fault", classes="fault", markup=False)
        yield Footer()

    async def on_mount(self) -> None:
        workspace = self._workspace
        self.actions = TaskActions(workspace, self, self.stage)
        fault_line = self.query_one("#draft-fault", Static)
        self.drafting = Drafting(workspace, self.composer, fault_line, self._settings.deadline, self._show)
        self._announcer = Announcer(self.app, workspace, self.stage.is_showing, bell=self._settings.bell)
        workspace.known.on_change.append(self._frames.request)
        workspace.known.on_event.append(self._hear)
        await self.drafting.reopen(self._saved_draft)
        await self.stage.refit()
        self.call_after_refresh(self.actions.run, self._reopen)

    async def on_unmount(self) -> None:
        self._workspace.known.on_change.remove(self._frames.request)
        self._workspace.known.on_event.remove(self._hear)
        self._frames.stop()
        self._saves.stop()
        await self.drafting.save()

    async def _reopen(self) -> None:
        unended = await self._workspace.reopen()
        for task_id in filter(None, [*(state.task_id for state in unended[-MAX_PANES:]), self.drafting.target]):
            await self._show(task_id)
        await anyio.to_thread.run_sync(preload)
        self._backend = await self._workspace.open_backend(self._workspace.home)
        self._frames.request()

    async def _show(self, task_id: TaskId) -> None:
        await self.stage.open(task_id, focus=self.stage.deck.has_focus_within)

    def draw(self) -> None:
        if not self.is_running or not self.composer.is_running:
            return
        workspace, numbers = self._workspace, self.stage.deck.arrangement.numbers
        for task_id, pane in self.stage.deck.panes.items():
            if pane.entry.unread and self.stage.is_showing(task_id):
                workspace.mark_read(pane.entry)
        self.stage.draw()
        if self.stage.deck.panes.keys() - workspace.known.entries.keys():  # another process forgot it
            self.call_later(self.stage.refit)
        self.drafting.draw(numbers)
        self.header.draw(workspace, self._backend)
        self.footer.draw(self.drafting.action_label(numbers))
        self._announcer.announce()
        if (fault := workspace.journal.fault) or self.journal_fault.display:
            self.journal_fault.display = bool(fault)
            if self.journal_fault.content != (text := clean(f"Not being recorded. {fault}")):
                self.journal_fault.update(text)
        self._frames.request_within(TICK_SECONDS if workspace.jobs.running else IDLE_TICK_SECONDS)

    def _hear(self, envelope: Envelope) -> None:
        self._announcer.hear(envelope)
        if isinstance(envelope.event, StopRequested):
            self._frames.request_within(0)
        elif isinstance(envelope.event, TaskNotSent) and (state := self._workspace.known.state(envelope.task_id)):
            self.call_next(self.drafting.not_sent, state)

    async def on_resize(self) -> None:
        await self.stage.refit()

    def on_key(self, event: events.Key) -> None:
        if self.stage.has_focus_within and self._typing.swallows(event, bound=event.key in self.active_bindings):
            event.stop()
            if self._typing.just_began:
                self.notify("Keys here are commands, so that text was ignored. To write, go to the composer.")

    async def on_descendant_focus(self) -> None:
        if self.composer.has_focus:
            await self.stage.focus_left()
        self.draw()

    @on(TextArea.Changed)
    def _draft_changed(self) -> None:
        self.drafting.edited()
        self._saves.request_within(SAVE_SECONDS)

    def _save_draft(self) -> None:
        self.actions.run(self.drafting.save)

    @on(Wanted)
    async def _carry_out(self, event: Wanted) -> None:
        try:
            match event.intent:
                case Intent.BRANCH:
                    self.drafting.aim(event.state.task_id)
                case Intent.QUOTE:
                    self._quote(event.state)
                case Intent.RESTORE:
                    self.drafting.restore(event.state)
                case intent:
                    await getattr(self.actions, intent)(event.state)
        except DualeError as error:
            self.notify(str(error), severity="error", timeout=10)

    def _quote(self, state: TaskState) -> None:
        if text := self.get_selected_text() or state.answer:
            self.clear_selection()
            self.drafting.aim(state.task_id, "".join(f"> {line}\n" for line in clean(text).splitlines()) + "\n")
        else:
            self.notify("It has no answer to quote. Select part of the preview to quote that.")

    @on(Composer.Wanted)
    async def _serve_composer(self, event: Composer.Wanted) -> None:
        # These dialogs are imported when first opened: their widgets would add to every start-up.
        drafting = self.drafting
        try:
            match event.what:
                case "send":
                    await drafting.send()
                case "earlier" | "later":
                    await drafting.recall(1 if event.what == "earlier" else -1)
                case "options":
                    from duale_tui.ui.dialogs.options import OptionsDialog

                    await self.app.push_screen(
                        OptionsDialog(drafting.options, self._workspace.clock), drafting.set_options
                    )
                case "attach":
                    from duale_tui.ui.dialogs.picker import FilePicker

                    await self.app.push_screen(FilePicker(), drafting.attach)
                case "editor":
                    self.composer.put(await edited(self.app, self.composer.text))
        except DualeError as error:
            drafting.complain(str(error))
        self.draw()

    @on(TraceTree.DetailWanted)
    async def _open_detail(self, event: TraceTree.DetailWanted) -> None:
        detail = span_detail(event.span, event.label, FULL_CHARACTERS)
        await self.app.push_screen(Choice(one_line(event.span.name), detail, wide=True))

    @on(AnswerView.LinkClicked)
    async def _offer_link(self, event: AnswerView.LinkClicked) -> None:
        dialog = Choice("Open this address?", Content(clean(event.url)), Answer("open", "Open in the browser"))
        await self.app.push_screen(dialog, lambda answer: self.app.open_url(event.url) if answer else None)

    def action_new_task(self) -> None:
        self.drafting.aim(None)

    async def action_panes(self) -> None:
        await self.stage.leave_for_pane(self.drafting.target if self.composer.has_focus else None)

    async def action_task_list(self) -> None:
        await self.stage.toggle_list()

    async def action_search(self) -> None:
        from duale_tui.ui.dialogs.picker import TaskSearch

        async def open_found(task_id: TaskId | None) -> None:
            if task_id and await self._workspace.archive.find(task_id):
                await self.stage.open(task_id, focus=True)

        await self.app.push_screen(TaskSearch(self._workspace), open_found)

    async def action_help(self) -> None:
        await self.app.push_screen(help_dialog(self.focused or self.composer, self.stage))

    def action_copy_text(self) -> None:
        if text := self.get_selected_text():
            self.actions.copy(text, "the selection")
        else:
            self.app.action_help_quit()
