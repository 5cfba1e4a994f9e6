"""The Executors panel: the tree in its frame, and beside it a glance at the row under the cursor."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from functools import partial
from itertools import islice
from time import monotonic

from textual import events, getters, on
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.content import Content
from textual.widgets import Static

from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.state import TaskState
from duale_tui.sdk.trace import MAX_SPANS, ModelTurn, Span
from duale_tui.text.cleaning import one_line
from duale_tui.ui.executors.detail import as_content, changing_parts, glance_rows
from duale_tui.ui.executors.dialog import DetailsDialog
from duale_tui.ui.executors.outline import Density
from duale_tui.ui.executors.rows import ShownTask
from duale_tui.ui.executors.tree import ExecutorTree, Room
from duale_tui.ui.input.intents import in_background
from duale_tui.ui.input.keys import keys_of
from duale_tui.ui.text.line import BORDER_LABEL_MARGIN, fitting, show_border
from duale_tui.ui.text.themes import TONE_STYLES
from duale_tui.wording import counted, seconds_text
from duale_tui.workspace.workspace import Workspace

BORDER_ROWS = 2
GLANCE_FROM_WIDTH = 140
GLANCE_ROWS = 7
GLANCE_SECONDS = 1.0
HIDE_TURNS = "trace_hides_turns"
"""The name of the preference that is "yes" while model turns are hidden."""


class ExecutorPanel(Horizontal):
    DEFAULT_CSS = """
    ExecutorPanel {
        ExecutorTree { width: 1fr; height: 100%; }
        #glance { display: none; width: 30%; max-width: 64; height: 100%; padding: 0 1; text-wrap: nowrap; }
    }
    """

    glance = getters.query_one("#glance", Static)

    def __init__(self, workspace: Workspace, preferences: Mapping[str, str]) -> None:
        super().__init__()
        self._workspace = workspace
        self.tree_view = ExecutorTree(shows_turns=preferences.get(HIDE_TURNS) != "yes").add_class("region")
        self._tallest = 0
        """The most rows that it has asked for since some Task began to run."""
        self._glanced: tuple[object, ...] | None = None
        self._glanced_at = 0.0

    def compose(self) -> ComposeResult:
        yield self.tree_view
        yield Static(id="glance", classes="region", markup=False)

    def choose_rows(self, tasks: Sequence[ShownTask], current: TaskState | None, room: Room) -> int:
        """Choose what to show, and return the height that it needs. Both that and `room` count its border."""
        tree, workspace = self.tree_view, self._workspace
        inside = room._replace(spare=room.spare - BORDER_ROWS, claim=room.claim - BORDER_ROWS)
        unapproved = {(request.task_id, request.tool_call_id) for request in workspace.approvals.pending}
        rows = tree.choose_rows(tasks, current, inside, workspace.clock.now(), unapproved)
        self._tallest = max(self._tallest, rows) if tree.is_watching and not tree.explored else 0
        self.glance.display = tree.explored and self.app.size.width >= GLANCE_FROM_WIDTH
        # While work comes and goes, it keeps those of its rows that no pane wants, so that the screen does not bounce.
        if_spare = GLANCE_ROWS if self.glance.display else self._tallest
        return BORDER_ROWS + max(1, rows, min(if_spare, inside.spare))

    def draw(self) -> None:
        tree = self.tree_view
        tree.sync()
        width, dot = tree.outer_size.width - BORDER_LABEL_MARGIN, Content(" · ")
        title = fitting([Content("Executors"), *map(Content, self._left_out())], width, dot)
        show_border(tree, title, fitting(self._remarks() or [Content()], width, dot))
        if self.glance.display:
            self._draw_glance()

    def _left_out(self) -> Iterator[str]:
        """Say what the rows do not show."""
        tree = self.tree_view
        if tree.filtered:
            yield "only calls that did not succeed"
        elif tree.explored and not tree.shows_turns:
            yield "model turns hidden"
        if any(state.trace.truncated for state in tree.states):
            yield f"a trace is cut at {MAX_SPANS:,} rows"
        if not all(capabilities_of(state.origin).full_trace for state in tree.states):
            yield "Duale AI reports only Tool Calls"
            yield "its Dashboard has the rest"

    def _remarks(self) -> list[Content]:
        tree, keys = self.tree_view, keys_of(self.app)
        unsuccessful = sum(len(state.trace.unsuccessful) for state in tree.states)
        remarks = []
        if tree.filtered and not unsuccessful:
            remarks.append(Content(f"none was reported; {keys['trace.filter']} shows all"))
        elif unsuccessful and not tree.filtered and tree.density in (Density.BARE, Density.CROWDED):
            how = f"; {keys['trace.filter']} lists them" if tree.has_focus else ""
            text = f"{counted(unsuccessful, 'call')} did not succeed{how}"
            remarks.append(Content.styled(text, TONE_STYLES["doubt"]))
        if tree.writer.axis and tree.has_bars:
            remarks.append(Content(f"bars span {seconds_text(timedelta(seconds=tree.writer.axis.seconds))}"))
        return remarks

    def _draw_glance(self) -> None:
        tree, (width, height) = self.tree_view, self.glance.size
        state, subject = tree.selected_task, tree.selected
        if state is None or subject is None or not width:
            return
        label = tree.label(state, subject)
        seen = subject, changing_parts(subject), label, width, height
        # While the cursor follows a busy Task, a new row for each frame would be unreadable, and is costly.
        is_other_row = self._glanced is not None and self._glanced[0] is not subject
        is_hurried = tree.following and tree.is_watching and monotonic() - self._glanced_at < GLANCE_SECONDS
        if seen == self._glanced or (is_other_row and is_hurried):
            return
        self._glanced, self._glanced_at = seen, monotonic()
        rows = list(islice(glance_rows(subject, label, width), height + 1))
        self.glance.update(Content("\n").join(map(as_content, rows[:height])), layout=False)
        has_more = len(rows) > height or isinstance(subject, ModelTurn | TaskState)
        show_border(
            self.glance,
            Content(one_line(subject.name) if isinstance(subject, Span) else "Summary"),
            Content(f"{keys_of(self.app)['trace.open']} for more" if has_more else ""),
        )

    @on(ExecutorTree.TurnsToggled)
    def _remember_turns(self) -> None:
        hidden = "no" if self.tree_view.shows_turns else "yes"
        in_background(self, partial(self._workspace.preferences.remember, HIDE_TURNS, hidden))

    @on(ExecutorTree.DetailsWanted)
    async def _show_details(self, event: ExecutorTree.DetailsWanted) -> None:
        label = partial(self.tree_view.label, event.state)
        await self.app.push_screen(DetailsDialog(self._workspace, event.state, event.subject, label))

    @on(events.Click, "#glance")
    def _open_details(self) -> None:
        if not self.screen.get_selected_text():
            self.tree_view.action_open()
