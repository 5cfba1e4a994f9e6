"""The Executor tree, with outcomes, durations and time bars."""

from dataclasses import dataclass
from datetime import datetime
from weakref import WeakKeyDictionary

from rich.cells import cell_len
from textual.binding import Binding
from textual.message import Message

from duale_tui.sdk.state import Status, TaskState
from duale_tui.sdk.text import one_line
from duale_tui.sdk.trace import Executor, ModelTurn, Span, ToolCall
from duale_tui.ui.row_view import Row, RowView, fit
from duale_tui.ui.trace.bars import Axis
from duale_tui.ui.trace.detail import first_argument
from duale_tui.ui.trace.outline import Node, Outline
from duale_tui.wording import SPAN_RUNNING, Label, seconds_text, span_label

_WATCHED = (Status.RUNNING, Status.STOP_REQUESTED, Status.PAST_DEADLINE)
_UNAPPROVED = Label("○", "Needs approval", "doubt", "It does not run until you approve it.")
_OUTCOME_WIDTH = len(" Outcome unknown")
_DURATION_WIDTH = 7
_MAX_DEPTH = 8


class TraceTree(RowView):
    REGION = "Trace"
    HELP = (
        "What the Task reported doing: Executors nested as delegated, model turns and Tool Calls. Writing the final "
        "answer is not traced. Only the Task Outcome says whether the request completed."
    )
    hints = ("trace.open", "trace.fold", "trace.filter", "task.stop", "zoom", "panes")
    BINDINGS = [
        Binding("enter", "open", "Details", id="trace.open", tooltip="Open this row's arguments and result"),
        Binding("space", "fold", "Fold", id="trace.fold", tooltip="Fold or unfold this Executor"),
        Binding("f", "filter", "Filter", id="trace.filter", tooltip="Show only calls that did not succeed, or all"),
    ]

    class Changed(Message):
        pass

    @dataclass
    class DetailWanted(Message):
        span: Span
        label: Label

    def __init__(self) -> None:
        super().__init__()
        self.filtered = False
        self.watching = False
        self.unapproved: set[str] = set()
        self.axis: Axis | None = None
        self._state: TaskState | None = None
        self._outline: Outline | None = None
        self._outlines: WeakKeyDictionary[TaskState, Outline] = WeakKeyDictionary()
        self._now = datetime.min  # noqa: DTZ901 - replaced before anything is drawn

    @property
    def row_count(self) -> int:
        if self._state is None or self._outline is None:
            return 0
        return len(self._state.trace.unsuccessful if self.filtered else self._outline.rows)

    @property
    def following(self) -> bool:
        return bool(self._outline and self._outline.following and not self.filtered)

    @property
    def selected(self) -> Span | None:
        return self._node(self.cursor).span if self.cursor < self.row_count else None

    def draw(self, state: TaskState | None, now: datetime) -> None:
        self._remember_place()
        if state is not self._state:
            self._state, self.filtered = state, False
            self._outline = self._outlines.setdefault(state, Outline(state.trace)) if state else None
        self.axis = None
        if state and (outline := self._outline):
            self._now, self.watching = now, state.status(now) in _WATCHED
            outline.catch_up()
            if state.trace.spans and state.trace.last_reported_at:
                working = self.watching and bool(state.trace.open)
                end = max(now, state.trace.last_reported_at) if working else state.trace.last_reported_at
                self.axis = Axis.covering(state.trace.spans[0].started_at, end, growing=not state.ended)
            if not self.filtered:
                self.cursor, self.top = outline.cursor, outline.top
                if outline.following:
                    self.cursor = max(0, self.row_count - 1)
                    self.reveal_cursor()
        self.sync()

    def label(self, span: Span) -> Label:
        return _UNAPPROVED if span.span_id in self.unapproved else span_label(span, watching=self.watching)

    def row(self, index: int, width: int) -> Row:
        node = self._node(index)
        span = node.span
        label = self.label(span)
        end = span.ended_at or (self._now if label in (SPAN_RUNNING, _UNAPPROVED) else None)
        duration = (seconds_text(end - span.started_at) if end else "").rjust(_DURATION_WIDTH) if width >= 50 else ""
        word = fit(f" {label.word}", _OUTCOME_WIDTH)
        rest = width - _OUTCOME_WIDTH - len(duration)
        bar_width = rest * 2 // 5 if width >= 70 else 0
        bar = self.axis.bar(span.started_at, end or span.started_at, bar_width - 2) if self.axis else ""

        lead = "  " * min(node.depth, _MAX_DEPTH)
        symbol = ("▶" if node.folded else "▼") if node.children else label.symbol or " "
        room = max(0, rest - bar_width - len(lead) - 2)
        name = fit(one_line(span.name, 80), room).rstrip()
        look = "strong" if isinstance(span, Executor) else "quiet" if isinstance(span, ModelTurn) else "plain"
        return (
            (f"{lead}{symbol} ", "quiet" if node.children else label.tone),
            (name, look),
            (_aside(span, room - cell_len(name)), "quiet"),
            (word, label.tone),
            (duration, "quiet"),
            (bar.rjust(bar_width), "faint" if isinstance(span, ModelTurn) else label.tone),
        )

    def cursor_moved(self) -> None:
        if self._outline and not self.filtered:
            self._outline.following = False
        self.post_message(self.Changed())

    def row_clicked(self, x: int, *, twice: bool) -> None:
        node = self._node(self.cursor)
        if node.children and x <= 2 * min(node.depth, _MAX_DEPTH) + 1:
            self.action_fold()
        elif twice:
            self.action_open()

    def action_end(self) -> None:
        super().action_end()
        if self._outline:
            self._outline.following = True

    def action_open(self) -> None:
        if span := self.selected:
            self.post_message(self.DetailWanted(span, self.label(span)))

    def action_fold(self) -> None:
        if self._outline and self.selected and not self.filtered:
            node = self._node(self.cursor)
            if holder := node if node.children else node.parent:
                self.cursor = self._outline.index(holder)
                self._remember_place()
                self._outline.toggle(holder)
                self.move_to(self._outline.cursor)

    def action_filter(self) -> None:
        self._remember_place()
        self.filtered = not self.filtered
        outline = None if self.filtered else self._outline
        self.cursor, self.top = (outline.cursor, outline.top) if outline else (0, 0)
        self.sync()
        self.post_message(self.Changed())

    def _remember_place(self) -> None:
        if self._outline and not self.filtered:
            self._outline.cursor, self._outline.top = self.cursor, self.top

    def _node(self, index: int) -> Node:
        assert self._state is not None
        assert self._outline is not None
        return Node(self._state.trace.unsuccessful[index]) if self.filtered else self._outline.rows[index]


def _aside(span: Span, room: int) -> str:
    """What tells a row from its neighbours: an objective, a first argument, or a turn's requests."""
    text = ""
    match span:
        case Executor(parent=Span()):
            text = span.objective
        case ToolCall():
            text = first_argument(span)
        case ModelTurn() if len(span.requests) > 1:
            text = f"{len(span.requests)} requests"
    if isinstance(span, Executor) and span.usage:
        text = f"{span.usage.input_tokens + span.usage.output_tokens:,} tokens  {text}"
    return fit(f"  {one_line(text, 100)}" if room >= 10 else "", room)
