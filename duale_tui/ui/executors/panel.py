"""The trace of the current Task: a summary line, the tree, and a glance at the row under the cursor."""

from collections.abc import Callable, Mapping
from datetime import timedelta
from functools import partial
from itertools import islice
from time import monotonic

from textual import events, getters, on
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.message import Message
from textual.widgets import Static

from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.state import TaskState
from duale_tui.sdk.trace import MAX_SPANS, ModelTurn, Span
from duale_tui.text.cleaning import one_line
from duale_tui.ui.executors.detail import as_content, changing_parts, glance_rows
from duale_tui.ui.executors.dialog import DetailsDialog
from duale_tui.ui.executors.tree import TraceTree
from duale_tui.ui.input.intents import in_background
from duale_tui.ui.input.keys import keys_of
from duale_tui.ui.text.line import BORDER_LABEL_MARGIN, Line, fitting, show_border
from duale_tui.ui.text.themes import MUTED, TONE_STYLES
from duale_tui.wording import PARTIAL_TRACE, counted, outcome_counts, seconds_text, usage_text
from duale_tui.workspace.workspace import Workspace

DETAIL_FROM_WIDTH = 110
GLANCE_SECONDS = 1.0
HIDE_TURNS = "trace_hides_turns"
"""The name of the preference that is "yes" while model turns are hidden."""


class TracePanel(Horizontal):
    DEFAULT_CSS = """
    TracePanel {
        #tree-frame { width: 1fr; }
        #summary { padding: 0 1; }
        #caveat { padding: 0 1; color: $foreground 65%; text-style: italic; max-height: 3; }
        TraceTree { height: 1fr; }
        #glance { width: 33%; max-width: 64; height: 100%; padding: 0 1; text-wrap: nowrap; }
    }
    """

    frame = getters.query_one("#tree-frame", Vertical)
    summary = getters.query_one("#summary", Line)
    caveat = getters.query_one("#caveat", Static)
    glance = getters.query_one("#glance", Static)

    class ParentWanted(Message):
        pass

    def __init__(self, workspace: Workspace, preferences: Mapping[str, str]) -> None:
        super().__init__()
        self._workspace = workspace
        self.tree_view = TraceTree(shows_turns=preferences.get(HIDE_TURNS) != "yes")
        self._link_width = 0
        self._glanced: tuple[object, ...] | None = None
        self._glanced_at = 0.0
        self._state_id: TaskId | None = None

    def compose(self) -> ComposeResult:
        with Vertical(id="tree-frame", classes="region"):
            yield Line(id="summary")
            yield Static(id="caveat", markup=False)
            yield self.tree_view
        yield Static(id="glance", classes="region", markup=False)

    @on(TraceTree.TurnsToggled)
    def _remember_turns(self) -> None:
        in_background(
            self,
            partial(self._workspace.preferences.remember, HIDE_TURNS, "no" if self.tree_view.shows_turns else "yes"),
        )

    @on(TraceTree.DetailWanted)
    async def _show_details(self, event: TraceTree.DetailWanted) -> None:
        await self.app.push_screen(DetailsDialog(self._workspace, event.state, event.subject, self.tree_view.label))

    def draw(self, state: TaskState | None, label: Callable[[TaskId], str | None]) -> None:
        """`label` gives what the screen calls a Task that is in a pane."""
        tree = self.tree_view
        if self._state_id != (state_id := state.task_id if state else None):
            self._state_id, self._glanced_at = state_id, 0.0
        waiting = self._workspace.approvals.pending
        tree.unapproved = {each.tool_call_id for each in waiting if state and each.task_id == state.task_id}
        tree.draw(state, self._workspace.clock.now())
        title = "Trace"
        if state:
            parent_id = state.request.parent_task_id if state.request else None
            title += f" of {label(state.task_id) or state.task_id[:8]}"
            title += f" · continues {label(parent_id) or parent_id[:8]}" if parent_id else ""
        title += " · only calls that did not succeed" if tree.filtered else ""
        title += "" if tree.filtered or tree.shows_turns else " · model turns hidden"
        show_border(self.frame, Content(title), self._figures(state))
        self.summary.show(self._summary(state))
        caveat = self._caveat(state)
        if self.caveat.display != bool(caveat) or (caveat and self.caveat.content != caveat):
            self.caveat.display = bool(caveat)
            self.caveat.update(caveat)
        self._draw_glance()

    def _figures(self, state: TaskState | None) -> Content:
        """The trace's own token use leaves out the final answer, as the Dashboard does, so the whole is beside it."""
        parts = []
        if state and (whole := state.usage):
            traced = state.trace.usage
            parts += [usage_text(traced)] if traced else []
            if whole != traced:
                parts.append(f"with the final answer {whole.input_tokens:,} in, {whole.output_tokens:,} out")
        if axis := self.tree_view.axis:
            parts.append(f"bars span {seconds_text(timedelta(seconds=axis.seconds))}")
        width = self.frame.outer_size.width - BORDER_LABEL_MARGIN
        return fitting([*map(Content, parts)], width, Content(" · ")) if parts else Content()

    def _summary(self, state: TaskState | None) -> Content:
        self._link_width = 0
        if state is None:
            return Content.styled("A Task's Executors and Tool Calls appear here as they run.", MUTED)
        parts = [Content.styled(text, TONE_STYLES[tone]) for text, tone in outcome_counts(state.trace)]
        if parts:
            parts[0] = Content.styled("Tool Calls: ", MUTED) + parts[0]
        if not state.trace.spans:
            parts.append(Content.styled("Nothing was reported." if state.ended else "Nothing reported yet.", MUTED))
        elif not capabilities_of(state.origin).full_trace:
            parts.append(Content.styled(f"{counted(len(state.trace.spans), 'Tool Call')} seen", MUTED))
        elif not parts:
            parts.append(
                Content.styled(
                    "No Tool Calls." if state.ended and not state.trace.open else "No Tool Call has ended.", MUTED
                )
            )
        width = self.summary.size.width
        counts = fitting(parts, width, Content("   ")) if parts else Content()
        parent = self._workspace.tasks.entries.get((state.request and state.request.parent_task_id) or "")
        room = min(40, width - counts.cell_length - 16)
        if parent is None or room < 8:
            return counts
        link = Content.assemble(("↰ ", MUTED), (one_line(parent.title, room), "underline $text-accent"))
        self._link_width = link.cell_length
        return Content.assemble(link, (f" ({keys_of(self.app)['task.parent']})   ", MUTED), counts)

    def _caveat(self, state: TaskState | None) -> str:
        if state and state.trace.truncated:
            return f"The trace is cut at {MAX_SPANS:,} rows. Later work is not shown."
        if self.tree_view.filtered and not self.tree_view.row_count:
            return f"No call was reported to end without succeeding. Press {keys_of(self.app)['trace.filter']} for all."
        return PARTIAL_TRACE if state and not capabilities_of(state.origin).full_trace else ""

    def _draw_glance(self) -> None:
        tree = self.tree_view
        subject, (width, height) = tree.selected, self.glance.size
        seen = (subject, changing_parts(subject), tree.label(subject), width, height) if subject else ()
        # While the cursor follows a busy trace, a new detail for each frame would be unreadable, and is costly.
        hurried = tree.following and tree.watching and subject and monotonic() - self._glanced_at < GLANCE_SECONDS
        has_ended = isinstance(subject, Span) and subject.ended_at and subject in (self._glanced or ())[:1]
        if seen != self._glanced and self.glance.display and width and (has_ended or not hurried):
            self._glanced, self._glanced_at = seen, monotonic()
            rows = list(islice(glance_rows(subject, tree.label(subject), width), height + 1)) if subject else []
            self.glance.update(Content("\n").join(map(as_content, rows[:height])), layout=False)
            title = one_line(subject.name) if isinstance(subject, Span) else "Summary" if subject else "Details"
            has_more = bool(rows[height:]) or isinstance(subject, ModelTurn | TaskState)
            more = f"{keys_of(self.app)['trace.open']} for more" if has_more else ""
            show_border(self.glance, Content(title), Content(more))

    def on_resize(self) -> None:
        self.glance.display = self.size.width >= DETAIL_FROM_WIDTH
        self.call_after_refresh(self.post_message, TraceTree.Changed())  # the glance is wrapped to its new size

    @on(events.Click, "#summary")
    def _follow_link(self, event: events.Click) -> None:
        if event.x <= self._link_width > 0:
            self.post_message(self.ParentWanted())
        else:
            self.tree_view.focus()
            self.tree_view.action_filter()

    @on(events.Click, "#glance")
    def _open_details(self) -> None:
        if not self.screen.get_selected_text():
            self.tree_view.action_open()
