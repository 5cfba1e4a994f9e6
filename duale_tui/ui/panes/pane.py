"""One conversation: a Task and its replies, with the status and buttons of the one that is selected.

Nothing here listens for events. Each frame calls `draw`, which works out everything afresh from the Tasks' states and
repaints what differs, and a delta calls only `draw_text`. A Task's state is loaded when it comes near the view.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from textual import events, getters, on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.content import Content
from textual.geometry import Size
from textual.message import Message
from textual.widgets import Button, Static

from duale_tui.journal.entries import Entry
from duale_tui.sdk.errors import DualeError
from duale_tui.sdk.events import Source
from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.state import Status, TaskState
from duale_tui.text.cleaning import clean, one_line
from duale_tui.ui.documents.citations import cited_source
from duale_tui.ui.input.intents import Intent, Wanted, faults_as_toasts, in_background
from duale_tui.ui.input.keys import keys_of
from duale_tui.ui.panes import notes, wording
from duale_tui.ui.panes.transcript import ANSWER, FOOT, HEAD, READ_AHEAD, SECTIONS_PER_TURN, Transcript, TranscriptTurn
from duale_tui.ui.text.find import FindBar
from duale_tui.ui.text.line import BORDER_LABEL_MARGIN, OneLine, elsewhere, show_border
from duale_tui.ui.text.view import TextView
from duale_tui.workspace.lifetime import ended_with_process
from duale_tui.workspace.workspace import Workspace

ROOMY_HEIGHT = 12
"""A lower pane does without its spacing."""
_BESIDE_THE_TEXT = 4
"""The cells that the border, the margin and the scrollbar take."""
_BUTTONS = {
    "review": ("Review", Intent.APPROVE),
    "again": ("Retry", Intent.AGAIN),
    "resume": ("Resume", Intent.RESUME),
    "stop": ("Stop", Intent.STOP),
}


class TaskPane(Vertical, can_focus=True):
    REGION = "Pane"
    HELP = (
        "One Task and its replies. Keys act on the Task with the bar beside it. Streamed text is a preview until the "
        "Task completes. Drag to select text, and ctrl+c copies it."
    )
    DEFAULT_CSS = """
    TaskPane {
        width: 1fr;
        #top { height: 1; padding: 0 1; }
        #status { width: 1fr; }
        Button { min-width: 0; width: auto; background: $panel; text-style: none; }
        #stop { color: $text-error; }
        #review, #again, #resume { color: $text-warning; margin-right: 1; }
        #facts { display: none; height: 3; padding: 0 1; text-wrap: nowrap; text-overflow: ellipsis; }
        #context { padding: 0 1; }
        #alerts-box { height: auto; max-height: 50%; padding: 0 1; scrollbar-size-vertical: 1; }
        #alerts-box { border-bottom: solid $foreground 15%; }
        &.-no-text #alerts-box { max-height: 80%; border: none; margin-bottom: 1; }
        &.-conversation #alerts-box { dock: bottom; border: none; border-top: solid $foreground 15%; }
        &.-short #alerts-box { border: none; margin: 0; }
    }
    """
    BINDINGS = [
        Binding("enter", "reply", "Reply", id="task.reply", tooltip="Reply to this Task"),
        Binding("j,down", "scroll_rows(1)", "Scroll down", id="pane.down"),
        Binding("k,up", "scroll_rows(-1)", "Scroll up", id="pane.up"),
        Binding("pagedown,space", "scroll_pages(1)", "Page down", id="pane.page_down"),
        Binding("pageup", "scroll_pages(-1)", "Page up", id="pane.page_up"),
        Binding("g,home", "top", "Go to the top", id="pane.top", tooltip="Go to the start of the answer, then the top"),
        Binding("G,end", "end", "Go to the end and follow", id="pane.end"),
        Binding("left_square_bracket", "step(-1)", "Earlier", id="pane.earlier", tooltip="Select the earlier Task"),
        Binding("right_square_bracket", "step(1)", "Later", id="pane.later", tooltip="Select the later Task"),
        Binding("f", "find", "Find", id="pane.find", tooltip="Find text in this pane"),
        Binding("z", "reasoning", "Reasoning", id="pane.reasoning", tooltip="Show or fold the model's reasoning"),
        Binding("i", "notes", "Notes", id="pane.notes", tooltip="Show or fold the notes on quotations, files and cost"),
    ]

    @dataclass
    class SourceWanted(Message):
        state: TaskState
        source: Source

    status = getters.query_one("#status", OneLine)
    context = getters.query_one("#context", OneLine)
    alerts_box = getters.query_one("#alerts-box", VerticalScroll)
    alerts = getters.query_one("#alerts", Static)

    def __init__(
        self, workspace: Workspace, entries: Sequence[Entry], state: TaskState, first_told_by: dict[str, TaskId]
    ) -> None:
        """It opens on the Task whose `state` is given.

        All panes share `first_told_by`. It has, for each notice of unread files, the one Task that shows it unasked.
        """
        super().__init__(classes="region")
        self.transcript = Transcript(entries)
        self.answer = TextView(self.transcript.sections)
        self.number = 0
        self.facts = Content()
        """What is said of it while it is compared with another pane."""
        self.is_aimed_at = False
        """Whether the composer has focus, and its page keys move this pane."""
        self.redraw = workspace.tasks.notify_changed
        self._workspace, self._first_told_by = workspace, first_told_by
        self._text_width = 0
        self._buttons = {name: _button(name) for name in _BUTTONS}
        self._facts = Static(id="facts", markup=False)
        self._find_bar: FindBar | None = None
        self._loading = self._title_fits = False
        self._stage_of_text = False, False
        self._select(state)
        self._show_selected()

    @property
    def turn(self) -> TranscriptTurn:
        return self.transcript.turns[self.selected]

    @property
    def hints(self) -> tuple[str, ...]:
        steps = ("pane.earlier", "pane.later") if len(self.transcript.turns) > 1 else ()
        if self.facts:
            return "pane.compare", *steps, "task.reply", "task.branch", "task.copy"
        if not self.state.ended:
            return "task.branch", "task.stop", *steps, "new_task", "trace", "task.copy", "zoom", "pane.close"
        first = ("task.branch", "task.again") if self.state.answer is None else ("task.reply", "task.branch")
        if self._buttons["resume"].display:
            first = "task.resume", "task.branch"
        sources = ("task.sources",) if self.state.trace.sources or self.state.inherited_sources else ()
        return *first, *sources, "pane.notes", *steps, "new_task", "trace", "task.copy", "pane.find", "pane.close"

    def label(self, task_id: TaskId) -> str:
        """Return `2` for the only Task of pane 2, and `2.3` for the third of several."""
        several = len(self.transcript.turns) > 1
        return f"{self.number}.{self.transcript.index[task_id] + 1}" if several else str(self.number)

    def in_view(self) -> range:
        """Return the numbers of the Tasks that have rows in view."""
        sections = [position.section for position, row in self.answer.viewport.shown if row]
        if not sections:
            return range(self.selected, self.selected + 1)
        return range(sections[0] // SECTIONS_PER_TURN, sections[-1] // SECTIONS_PER_TURN + 1)

    def rows_needed(self, limit: int) -> int:
        """Return the height at which nothing in it would scroll, or `limit` if that is less."""
        round_the_text = self.outer_size.height - self.answer.size.height
        hidden_alerts = int(self.alerts_box.max_scroll_y) if self.alerts_box.display else 0
        return min(limit, round_the_text + hidden_alerts + self.answer.viewport.rows_up_to(limit))

    async def select(self, task_id: TaskId) -> None:
        """Make a Task of the conversation the one that keys act on, and bring it into view."""
        if task_id != self.state.task_id:
            with faults_as_toasts(self):
                self._select(await self._workspace.tasks.load(task_id))
                self._show_selected()
                self.redraw()

    def show_start(self) -> None:
        self.answer.viewport.start_at(self.selected * SECTIONS_PER_TURN + HEAD)

    def _select(self, state: TaskState) -> None:
        self.selected = self.transcript.index[state.task_id]
        self.state = self.turn.state = state

    def _show_selected(self) -> None:
        # An answer that nobody watched arrive is read from its start.
        if self.state.answer is None:
            self.answer.viewport.jump(1)
        else:
            self.show_start()

    def compose(self) -> ComposeResult:
        with Horizontal(id="top"):
            yield OneLine(id="status")
            yield from self._buttons.values()
        yield self._facts
        yield OneLine(id="context")
        with VerticalScroll(id="alerts-box", can_focus=False):
            yield Static(id="alerts", markup=False)
        yield self.answer

    def draw(self, label: str, now: datetime, size: Size) -> None:
        """`label` leads the title: the pane's number, its parent's, and whether it is pinned."""
        state, workspace, turns = self.state, self._workspace, self.transcript.turns
        room, first = max(0, size.width - BORDER_LABEL_MARGIN), turns[0].entry
        title = Content.assemble((label, "bold"), " ", "★ " if first.starred else "", one_line(first.title, 300))
        short, several = size.height < ROOMY_HEIGHT, len(turns) > 1
        self._text_width = size.width - _BESIDE_THE_TEXT
        self.set_class(short, "-short")
        self.set_class(several, "-conversation")
        self.set_class(not (several or self.turn.has_text), "-no-text")
        self._title_fits = short or (title.cell_length <= room and not first.name)

        approval, resumable = workspace.approvals.for_task(state.task_id), self._awaits_resuming()
        self._buttons["stop"].display = not state.ended
        self._buttons["review"].display = approval is not None
        self._buttons["again"].display = state.status(now) in (Status.NOT_SENT, Status.OUTCOME_NOT_SEEN)
        self._buttons["resume"].display = resumable
        self.draw_status(now)
        _show(self._facts, self.facts)
        # In a conversation, each Task's ending stands in its own place.
        alerts = wording.alerts(state, now, approval, self._press, resumable=resumable, with_ending=not several)
        self.alerts_box.display = _show(self.alerts, alerts)

        start = self.selected * SECTIONS_PER_TURN
        self.answer.barred = range(start, start + SECTIONS_PER_TURN) if several else ()
        self._write_turns(now)
        self.answer.sync()
        notes_in_view = any(position.section == start + FOOT and row for position, row in self.answer.viewport.shown)
        footing = wording.footing(state, len(self._new_notices(state)), room, notes_in_view=notes_in_view)
        show_border(self, title.truncate(room, ellipsis=True), footing)
        self._draw_context()
        self._load_near_view()

    def draw_status(self, now: datetime) -> None:
        several = len(self.transcript.turns) > 1
        which = Content.styled(f"{self.label(self.state.task_id)} " if several else "", "bold $text-primary")
        width = self.status.size.width - 1 - which.cell_length
        self.status.show(which + wording.status_line(self.state, now, width, is_cell=self.turn.is_cell))

    def _awaits_resuming(self) -> bool:
        if not ended_with_process(self.state):
            return False
        entry = self.turn.entry
        branches = (each for each in self._workspace.tasks.entries.values() if each.parent_task_id == entry.task_id)
        return all(branch.instruction != entry.instruction for branch in branches)

    def draw_text(self) -> None:
        """The part of `draw` that a delta calls for. Only the last Task of a conversation can be running."""
        turn = self.transcript.turns[-1]
        if turn.state is None:
            return
        if self._stage_of_text != (turn.has_text, turn.is_thinking):  # the notes round the text change too
            self.redraw()
        else:
            turn.feed()
            self.answer.sync()

    def _write_turns(self, now: datetime) -> None:
        turns, near = self.transcript.turns, self._near_view()
        for number in {*near, self.selected, len(turns) - 1}:
            self._write(turns[number], now)
        self._stage_of_text = turns[-1].has_text, turns[-1].is_thinking

    def _write(self, turn: TranscriptTurn, now: datetime) -> None:
        several = len(self.transcript.turns) > 1
        head = []
        if several or not self._title_fits:
            head.append(wording.instruction(turn, self.label(turn.entry.task_id) if several else ""))
        state = turn.state
        if state is None:
            if turn.fault:
                turn.head.show(head)
                turn.foot.show([wording.said(clean(turn.fault), "bad")])
            return
        turn.feed()
        turn.head.show(head + wording.reasoning_label(turn, self._keys_for(turn, "pane.reasoning")))
        foot = notes.ending(state, now) if several else []
        if not (turn.has_text or turn.is_thinking):
            parent_runs = turn.entry.parent_task_id in self._workspace.tasks.unended
            sending = self._workspace.activity(state)
            steps = wording.steps(state, self._workspace.approvals.for_task(state.task_id), self._text_width)
            foot += wording.activity(state, now, sending, steps, parent_runs=parent_runs, is_cell=turn.is_cell)
        cost = state.cost(self._workspace.backends.prices(state.origin))
        key = self._keys_for(turn, "pane.notes")
        if turn.shows_notes:
            foot += notes.in_full(state, cost, key, self._keys_for(turn, "task.sources"))
        else:
            foot += notes.in_one_line(state, self._new_notices(state), cost, key, self._text_width)
        turn.foot.show(foot)

    def _new_notices(self, state: TaskState) -> list[str]:
        """Return its notices, without any on unread files that another Task has given already."""
        for notice in state.file_notices:
            self._first_told_by.setdefault(notice, state.task_id)
        return [notice for notice in state.notices if self._first_told_by.get(notice, state.task_id) == state.task_id]

    def _keys_for(self, turn: TranscriptTurn, binding_id: str) -> str:
        """Return what to press, from where the focus is now, for a pane's key to act on that Task. It may be empty."""
        keys = keys_of(self.app)
        if turn is not self.turn or not (self.has_focus or self.is_aimed_at):
            return ""
        return keys[binding_id] if self.has_focus else f"{keys['panes']} {keys[binding_id]}"

    def _press(self, binding_id: str) -> str:
        """As `_keys_for`, but never empty. In the composer, a letter alone would only be typed."""
        key = keys_of(self.app)[binding_id]
        if not (self.has_focus or self.is_aimed_at):
            return f"{key} in this pane"
        return self._keys_for(self.turn, binding_id) if len(key) == 1 else key

    def _draw_context(self) -> None:
        """Say where the Task ran if the header does not, and whether its text begins above the view."""
        place = elsewhere(self.state.origin, self._workspace.home, always=bool(self.facts))
        origin = Content.styled(place, "$text-accent")
        above = Content()
        if self.state.ended and self.answer.viewport.has_more_above:
            binding = "pane.top" if self.has_focus else "composer.answer_start"
            above = wording.more_above(keys_of(self.app)[binding] if self.has_focus or self.is_aimed_at else "")
        self.context.display = bool(origin) or not self.has_class("-short")
        room = max(0, self.context.size.width - above.cell_length - 1)
        if above and origin.cell_length > room:
            above = wording.more_above("")
            room = max(0, self.context.size.width - above.cell_length - 1)
        self.context.show(origin.truncate(room, ellipsis=True, pad=True) + " " + above if above else origin)

    def _near_view(self, margin: int = 1) -> range:
        in_view = self.in_view()
        return range(max(0, in_view.start - margin), min(len(self.transcript.turns), in_view.stop + margin))

    def _unloaded_near_view(self, margin: int = 1) -> list[TranscriptTurn]:
        near = (self.transcript.turns[number] for number in self._near_view(margin))
        return [turn for turn in near if not (turn.state or turn.fault)]

    def _load_near_view(self) -> None:
        async def load() -> None:
            try:
                while turns := self._unloaded_near_view():
                    await self._load(turns)
                    self.answer.sync()
                    await self._load(self._unloaded_near_view(READ_AHEAD))
            finally:
                self._loading = False
            self._release_far_turns()
            self.redraw()

        if not self._loading and self._unloaded_near_view():
            self._loading = True
            in_background(self, load)

    def _release_far_turns(self) -> None:
        if not (self._find_bar or self.answer.text_selection):  # either may reach any of them
            self.transcript.release_far_from(self._near_view(), keep=self.selected)

    async def _load(self, turns: Sequence[TranscriptTurn]) -> None:
        for turn in turns:
            try:
                turn.state = await self._workspace.tasks.load(turn.entry.task_id)
            except DualeError as error:
                turn.fault = str(error)
            self._write(turn, self._workspace.clock.now())

    @on(TextView.Scrolled)
    def _follow_the_view(self) -> None:
        """Keys act on a Task that can be seen. When little of it is left, the one that fills the view is selected."""
        viewport = self.answer.viewport
        rows = Counter(position.section // SECTIONS_PER_TURN for position, _ in viewport.shown)
        starts_in_view = viewport.top <= (self.selected * SECTIONS_PER_TURN, 0, 0) or not viewport.has_more_above
        is_whole = self.selected in rows and starts_in_view and (viewport.following or self.selected + 1 in rows)
        stays = is_whole or rows[self.selected] >= max(1, viewport.height // 3) or self.facts or not rows
        state = None if stays else self.transcript.turns[rows.most_common(1)[0][0]].state
        if state:
            self._select(state)
        self._load_near_view()
        self.redraw()

    @on(TextView.Clicked)
    def _clicked(self, event: TextView.Clicked) -> None:
        number, part = divmod(event.position.section, SECTIONS_PER_TURN)
        turn = self.transcript.turns[number]
        state = turn.state
        if state is None:
            return
        self._select(state)
        self.redraw()
        if event.target == wording.REASONING_LINK:
            self.action_reasoning()
        elif event.target == notes.NOTES_LINK:
            self.action_notes()
        elif event.target == notes.SOURCES_LINK:
            self.post_message(Wanted(Intent.SOURCES, state))
        else:
            source = notes.linked_source(state, event.target)
            if part == ANSWER and event.offset is not None and event.position.piece < len(turn.answer):
                source = cited_source(state, turn.answer.text(event.position.piece), event.offset)
            if source:
                self.post_message(self.SourceWanted(state, source))

    @on(events.Click, "#context")
    async def _more_above_clicked(self) -> None:
        await self.action_top()

    @on(Button.Pressed)
    def _pressed(self, event: Button.Pressed) -> None:
        self.post_message(Wanted(_BUTTONS[event.button.id or ""][1], self.state))

    @on(FindBar.Closed)
    async def _close_find(self) -> None:
        if self._find_bar:
            self.screen.set_focus(self)
            bar, self._find_bar = self._find_bar, None
            self._release_far_turns()
            await bar.remove()

    def on_unmount(self) -> None:
        # Textual's layout caches keep the last few panes, which must not keep their Tasks.
        for turn in self.transcript.turns:
            turn.release()
        del self.state

    def watch_has_focus(self, _has_focus: bool) -> None:
        self.restyle_border()

    def restyle_border(self) -> None:
        """Textual would restyle everything in the pane, which takes ten times as long."""
        self.app.stylesheet.apply(self)

    def focus_on_click(self) -> bool:
        # Focus can rearrange the panes, and would move another Task's button under the mouse before it is released.
        return not isinstance(self.screen.get_widget_at(*self.app.mouse_position)[0], Button)

    def action_reply(self) -> None:
        self.post_message(Wanted(Intent.REPLY, self.state))

    def action_scroll_rows(self, rows: int) -> None:
        self.answer.scroll_rows(rows)
        self.alerts_box.scroll_relative(y=rows, animate=False)

    def action_scroll_pages(self, pages: int) -> None:
        self.answer.scroll_pages(pages)
        self.alerts_box.scroll_relative(y=pages * self.alerts_box.size.height, animate=False)

    async def action_top(self) -> None:
        self.alerts_box.scroll_home(animate=False)
        if self.answer.viewport.top <= (self.selected * SECTIONS_PER_TURN, 0, 0):
            await self.select(self.transcript.turns[0].entry.task_id)
        self.show_start()
        self.answer.moved()

    async def action_end(self) -> None:
        self.alerts_box.scroll_end(animate=False)
        await self.select(self.transcript.turns[-1].entry.task_id)
        self.answer.jump(1)

    async def action_step(self, step: int) -> None:
        number = self.selected + step
        if 0 <= number < len(self.transcript.turns):
            await self.select(self.transcript.turns[number].entry.task_id)

    async def action_find(self) -> None:
        if self._find_bar is None:
            self._find_bar = FindBar(self.answer)
            await self._load([turn for turn in self.transcript.turns if turn.state is None])
            await self.mount(self._find_bar)
        self.screen.set_focus(self._find_bar.field)

    def action_reasoning(self) -> None:
        if not self.turn.has_reasoning:
            self.notify("The model reported no reasoning for this Task.")
            return
        self.turn.unfolded = not self.turn.shows_reasoning
        if self.turn.has_text:
            self.show_start()
        self.redraw()

    def action_notes(self) -> None:
        self.turn.shows_notes = not self.turn.shows_notes
        self._write(self.turn, self._workspace.clock.now())
        if self.turn.shows_notes and self.state.ended:
            self.answer.viewport.start_at(self.selected * SECTIONS_PER_TURN + FOOT)
        self.redraw()


def _button(name: str) -> Button:
    button = Button(_BUTTONS[name][0], id=name, compact=True)
    button.can_focus = button.display = False
    button.active_effect_duration = 0
    return button


def _show(widget: Static, content: Content) -> bool:
    if not (isinstance(widget.content, Content) and content.is_same(widget.content)):
        widget.update(content)
        widget.display = bool(content)
    return bool(content)
