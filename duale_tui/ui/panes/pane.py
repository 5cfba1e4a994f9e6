"""One Task: its instruction, status, answer and Stop button."""

from datetime import datetime

from textual import getters, on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.content import Content
from textual.geometry import Size
from textual.widgets import Button, Static

from duale_tui.journal.entries import Entry
from duale_tui.sdk.state import Status, TaskState
from duale_tui.sdk.text import one_line
from duale_tui.ui.intents import Intent, Wanted
from duale_tui.ui.keys import keys_of
from duale_tui.ui.line import BORDER_LABEL_MARGIN, Line, show_border
from duale_tui.ui.markdown.view import AnswerView
from duale_tui.ui.panes import wording
from duale_tui.workspace.workspace import Workspace


class TaskPane(Vertical, can_focus=True):
    REGION = "Pane"
    HELP = "One Task. Streamed text is a preview until the Task completes. Drag to select text, and ctrl+c copies it."
    DEFAULT_CSS = """
    TaskPane {
        width: 1fr;
        #top { height: 1; padding: 0 1; }
        #status { width: 1fr; }
        Button { min-width: 0; width: auto; background: $panel; text-style: none; }
        #stop { color: $text-error; }
        #review, #again { color: $text-warning; margin-right: 1; }
        #instruction { max-height: 3; padding: 0 1; color: $foreground 65%; text-style: italic; }
        #notes-box { height: auto; max-height: 50%; margin-top: 1; padding: 0 1; scrollbar-size-vertical: 1; }
        #notes-box { border-bottom: solid $foreground 15%; }
        &.-no-text #notes-box { max-height: 1fr; border: none; }
        #activity { height: 1fr; padding: 1 1 0 1; text-wrap: nowrap; text-overflow: ellipsis; }
        AnswerView { margin-top: 1; }
        &.-short AnswerView { margin: 0; }
        &.-short #notes-box { margin: 0; border: none; }
    }
    """
    BINDINGS = [
        Binding("j,down", "scroll_rows(1)", "Scroll down", id="pane.down"),
        Binding("k,up", "scroll_rows(-1)", "Scroll up", id="pane.up"),
        Binding("pagedown,space", "scroll_pages(1)", "Page down", id="pane.page_down"),
        Binding("pageup", "scroll_pages(-1)", "Page up", id="pane.page_up"),
        Binding("g,home", "top", "Go to the top", id="pane.top"),
        Binding("G,end", "end", "Go to the end and follow", id="pane.end"),
    ]

    status = getters.query_one("#status", Line)
    stop_button = getters.query_one("#stop", Button)
    review_button = getters.query_one("#review", Button)
    again_button = getters.query_one("#again", Button)
    instruction = getters.query_one("#instruction", Static)
    notes_box = getters.query_one("#notes-box", VerticalScroll)
    notes = getters.query_one("#notes", Static)
    activity = getters.query_one("#activity", Static)

    def __init__(self, workspace: Workspace, entry: Entry, state: TaskState) -> None:
        super().__init__(classes="region")
        self.entry, self.state = entry, state
        self.answer = AnswerView()
        self._workspace = workspace
        self._fed: object = None
        """Which text the answer view holds."""
        self._fed_deltas = 0

    @property
    def hints(self) -> tuple[str, ...]:
        rest = "new_task", "trace", "task.copy", "zoom", "pane.close"
        return (
            ("task.branch", "task.quote", *rest, "task.again")
            if self.state.ended
            else ("task.branch", "task.stop", *rest)
        )

    def compose(self) -> ComposeResult:
        with Horizontal(id="top"):
            yield Line(id="status")
            for name, label in (("review", "Review"), ("again", "Retry"), ("stop", "Stop")):
                button = Button(label, id=name, compact=True)
                button.can_focus, button.display, button.active_effect_duration = False, False, 0
                yield button
        yield Static(id="instruction", markup=False)
        with VerticalScroll(id="notes-box", can_focus=False):
            yield Static(id="notes", markup=False)
        yield Static(id="activity", markup=False)
        yield self.answer

    def draw(self, label: str, now: datetime, size: Size) -> None:
        """`label` leads the title: the pane's number, its parent's, and whether it is pinned."""
        state, workspace = self.state, self._workspace
        room = max(0, size.width - BORDER_LABEL_MARGIN)
        title = Content.assemble((label, "bold"), " ", one_line(self.entry.title, 300))
        show_border(self, title.truncate(room, ellipsis=True), wording.footing(state, workspace.home, room))
        self.set_class(short := size.height < 12, "-short")
        _show(
            self.instruction, Content(one_line(self.entry.title, 300) if title.cell_length > room and not short else "")
        )

        approval = workspace.approval_for(state.task_id)
        self.stop_button.display = not state.ended
        self.review_button.display = approval is not None
        self.again_button.display = state.status(now) in (Status.NOT_SENT, Status.OUTCOME_NOT_SEEN)
        self.status.show(wording.status_line(state, now, self.status.size.width - 1))
        self.notes_box.display = _show(self.notes, wording.notes(state, now, approval, keys_of(self.app)))

        self.answer.display = has_text = self._feed()
        self.activity.display = not has_text
        self.set_class(not has_text, "-no-text")
        if has_text and state.ended:  # until then the text has its own, faster clock
            self.answer.sync()
        elif not has_text:
            doing = wording.activity(state, now, workspace.activity(state))
            if not _same(self.activity, doing):
                self.activity.update(doing, layout=False)

    def draw_text(self) -> None:
        """The part of `draw` that a delta calls for."""
        if self.answer.display and self._feed():
            self.answer.sync()
        else:
            self._workspace.notify_changed()

    def _feed(self) -> bool:
        """Give the answer view whatever text it lacks, and return whether there is any."""
        state, preview = self.state, self.state.preview
        if state.status(state.submitted_at) is Status.COMPLETED:
            if not isinstance(self._fed, bool):
                answer = state.answer or ""
                self.answer.replace(answer, language=state.answer_language(self.entry.answer_format))
                if self._fed is None:
                    self.answer.go_top()  # nobody watched it arrive, so it is read from the start
                self._fed = bool(answer)
            return self._fed
        if not preview:
            return False
        # Deltas in order are appended. Anything else, a new generation or a gap, replaces the text.
        version = (preview.generation, preview.count if preview.has_gap else None)
        if version != self._fed:
            self.answer.replace(preview.text, language=state.answer_language(self.entry.answer_format))
        elif len(preview.settled) > self._fed_deltas:
            self.answer.append("".join(preview.settled[self._fed_deltas :]))
        self._fed, self._fed_deltas = version, len(preview.settled)
        return True

    @on(Button.Pressed)
    def _pressed(self, event: Button.Pressed) -> None:
        intent = {"stop": Intent.STOP, "review": Intent.APPROVE, "again": Intent.AGAIN}[event.button.id or ""]
        self.post_message(Wanted(intent, self.state))

    def on_unmount(self) -> None:
        del self.state  # Textual's layout caches keep the last few panes, which must not keep their Tasks

    def watch_has_focus(self, _has_focus: bool) -> None:
        self.restyle_border()

    def restyle_border(self) -> None:
        """Textual would restyle everything in the pane, which takes ten times as long."""
        self.app.stylesheet.apply(self)

    def focus_on_click(self) -> bool:
        # Focus can rearrange the panes, and would move another Task's button under the mouse before it is released.
        return not isinstance(self.screen.get_widget_at(*self.app.mouse_position)[0], Button)

    def action_scroll_rows(self, rows: int) -> None:
        self.answer.scroll_rows(rows)
        self.notes_box.scroll_relative(y=rows, animate=False)

    def action_scroll_pages(self, pages: int) -> None:
        self.answer.scroll_pages(pages)
        self.notes_box.scroll_relative(y=pages * self.notes_box.size.height, animate=False)

    def action_top(self) -> None:
        self.answer.go_top()
        self.notes_box.scroll_home(animate=False)

    def action_end(self) -> None:
        self.answer.go_end()
        self.notes_box.scroll_end(animate=False)


def _same(widget: Static, content: Content) -> bool:
    return isinstance(widget.content, Content) and content.is_same(widget.content)


def _show(widget: Static, content: Content) -> bool:
    if not _same(widget, content):
        widget.update(content)
        widget.display = bool(content)
    return bool(content)
