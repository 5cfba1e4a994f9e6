"""The rows of a trace: Executors, model turns and Tool Calls with their time bars, and last a summary."""

from dataclasses import dataclass
from datetime import datetime
from weakref import WeakKeyDictionary

from textual.binding import Binding
from textual.message import Message

from duale_tui.sdk.state import Status, TaskState
from duale_tui.sdk.trace import Executor, ModelTurn, Span, ToolCall
from duale_tui.text.cleaning import one_line
from duale_tui.ui.executors.detail import Subject, arguments_in_brief, task_label
from duale_tui.ui.executors.outline import Node, Outline
from duale_tui.ui.text.rows import RowView
from duale_tui.ui.text.runs import Row, Run, filled, styled
from duale_tui.wording import SPAN_RUNNING, Label, counted, seconds_text, span_label

_WATCHED = (Status.RUNNING, Status.STOP_REQUESTED, Status.PAST_DEADLINE)
_UNAPPROVED = Label("○", "Needs approval", "doubt", "It does not run until you approve it.")
_DURATION_WIDTH = 7
_MAX_DEPTH = 8
_MAX_BAR_WIDTH = 36
_STEPS = (1, 2, 5, 10, 15, 20, 30, 45, 60, 90, 120, 180, 300, 600, 900, 1200, 1800, 2700, 3600)
_LEFT_EIGHTHS = " ▏▎▍▌▋▊▉█"


@dataclass(frozen=True, slots=True)
class Axis:
    start: datetime
    seconds: float

    @classmethod
    def covering(cls, start: datetime, end: datetime, *, growing: bool) -> "Axis":
        """A growing axis moves in steps, so that finished bars do not creep with every frame."""
        seconds = max((end - start).total_seconds(), 0.001)
        if growing:
            seconds = next((step for step in _STEPS if step >= seconds), 3600 * (seconds // 3600 + 1))
        return cls(start, seconds)

    def bar(self, start: datetime, end: datetime, width: int) -> str:
        """Return `width` cells. However short the span, some of it shows."""
        if width <= 0:
            return ""
        first, last = (
            round((instant - self.start).total_seconds() / self.seconds * width * 8) for instant in (start, end)
        )
        first = max(0, min(first, width * 8 - 1))
        last = max(first + 1, min(last, width * 8))
        cell, into = divmod(first, 8)
        # A bar that starts inside a cell needs a block on the cell's right, and Unicode has only two: 1/2 and 1/8.
        head = "" if into < 3 else "▐" if into < 6 and last - first > 2 else "▕"
        length = max(0, last - (cell + len(head)) * 8) if head else max(1, last - cell * 8)
        return (" " * cell + head + "█" * (length // 8) + _LEFT_EIGHTHS[length % 8].strip()).ljust(width)


class TraceTree(RowView):
    REGION = "Trace"
    HELP = (
        "What the Task reported doing: Executors nested as delegated, model turns and Tool Calls. Writing the final "
        "answer is not traced: the summary at the end has its turns. Only the Task Outcome says whether the request "
        "completed."
    )
    hints = ("trace.open", "trace.fold", "trace.filter", "trace.turns", "task.stop", "zoom", "panes")
    BINDINGS = [
        Binding("enter", "open", "Details", id="trace.open", tooltip="Open this row's details"),
        Binding("space", "fold", "Fold", id="trace.fold", tooltip="Fold or unfold this Executor"),
        Binding("f", "filter", "Filter", id="trace.filter", tooltip="Show only calls that did not succeed, or all"),
        Binding("m", "turns", "Model turns", id="trace.turns", tooltip="Hide or show the trace's model turns"),
    ]

    class Changed(Message):
        pass

    @dataclass
    class DetailWanted(Message):
        state: TaskState
        subject: Subject

    class TurnsToggled(Message):
        pass

    def __init__(self, *, shows_turns: bool) -> None:
        super().__init__()
        self.filtered = False
        self.shows_turns = shows_turns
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
        if self.filtered:
            return len(self._state.trace.unsuccessful)
        has_summary = self._state.ended and bool(self._state.trace.spans or self._state.answer_turns)
        return len(self._outline.rows) + has_summary

    @property
    def following(self) -> bool:
        return bool(self._outline and self._outline.following and not self.filtered)

    @property
    def selected(self) -> Subject | None:
        if self.cursor >= self.row_count:
            return None
        return node.span if (node := self._node(self.cursor)) else self._state

    def draw(self, state: TaskState | None, now: datetime) -> None:
        self._remember_place()
        if state is not self._state:
            self._state, self.filtered = state, False
            self._outline = self._outlines.setdefault(state, Outline(state.trace)) if state else None
        self.axis = None
        if state and (outline := self._outline):
            self._now, self.watching = now, state.status(now) in _WATCHED
            outline.show_turns(self.shows_turns)
            outline.catch_up()
            if state.trace.spans and state.trace.last_reported_at:
                working = self.watching and bool(state.trace.open)
                end = max(now, state.trace.last_reported_at) if working else state.trace.last_reported_at
                self.axis = Axis.covering(state.trace.spans[0].started_at, end, growing=not state.ended)
            if not self.filtered:
                self.cursor, self.top = outline.cursor, outline.top
                if outline.following:
                    self._follow(state, outline)
                outline.concluded = state.ended
        self.sync()

    def _follow(self, state: TaskState, outline: Outline) -> None:
        """Keep to the last row. A Task that has just ended, or been opened, goes to what needs a look first."""
        self.cursor = max(0, self.row_count - 1)
        if state.ended and not outline.concluded and state.trace.unsuccessful:
            outline.following = False
            self.cursor = outline.reveal(min(state.trace.unsuccessful, key=lambda call: call.started_at))
            self.top = max(0, self.cursor - 2)
        self.reveal_cursor()

    def label(self, subject: Subject) -> Label:
        if isinstance(subject, TaskState):
            return task_label(subject)
        return _UNAPPROVED if subject.span_id in self.unapproved else span_label(subject, watching=self.watching)

    def row(self, index: int, width: int) -> Row:
        if (node := self._node(index)) is None:
            assert self._state is not None
            return filled(
                [styled("≡ ", "quiet"), styled("Summary", "strong"), styled(f"  {_in_brief(self._state)}", "quiet")],
                width,
            )
        span = node.span
        label = self.label(span)
        end = span.ended_at or (self._now if label in (SPAN_RUNNING, _UNAPPROVED) else None)
        duration = (seconds_text(end - span.started_at) if end else "").rjust(_DURATION_WIDTH) if width >= 50 else ""
        bar_width = min(width // 5, _MAX_BAR_WIDTH) if width >= 70 else 0
        bar = self.axis.bar(span.started_at, end or span.started_at, bar_width - 2) if self.axis else ""
        # Success is the usual case, and its symbol says it. Only the other outcomes take room from the arguments.
        word = f"  {label.word}" if label.word and label.tone != "good" else ""
        is_turn = isinstance(span, ModelTurn)
        symbol = ("▶" if node.folded else "▼") if node.children else "◇" if is_turn else label.symbol
        left = [
            styled(f"{'  ' * min(node.depth, _MAX_DEPTH)}{symbol} ", "quiet" if node.children else label.tone),
            styled(
                one_line(span.name, 80), "strong" if isinstance(span, Executor) else "quiet" if is_turn else "plain"
            ),
            *(run._replace(text=f"  {one_line(run.text, max(width, 2))}") for run in _asides(span) if run.text),
        ]
        return (
            *filled(left, width - len(word) - len(duration) - bar_width),
            styled(word, label.tone),
            styled(duration, "quiet"),
            styled(bar.rjust(bar_width), "faint" if is_turn else label.tone),
        )

    def cursor_moved(self) -> None:
        if self._outline and not self.filtered:
            self._outline.following = False
        self.post_message(self.Changed())

    def row_clicked(self, x: int, *, twice: bool) -> None:
        node = self._node(self.cursor)
        if node and node.children and x <= 2 * min(node.depth, _MAX_DEPTH) + 1:
            self.action_fold()
        elif twice:
            self.action_open()

    def action_end(self) -> None:
        super().action_end()
        if self._outline:
            self._outline.following = True

    def action_open(self) -> None:
        if self._state and (subject := self.selected):
            self.post_message(self.DetailWanted(self._state, subject))

    def action_fold(self) -> None:
        if self._outline and self.selected and not self.filtered:
            node = self._node(self.cursor)
            if node and (holder := node if node.children else node.parent):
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

    def action_turns(self) -> None:
        self.shows_turns = not self.shows_turns
        self.draw(self._state, self._now)
        self.post_message(self.TurnsToggled())
        self.post_message(self.Changed())

    def _remember_place(self) -> None:
        if self._outline and not self.filtered:
            self._outline.cursor, self._outline.top = self.cursor, self.top

    def _node(self, index: int) -> Node | None:
        """Return None for the summary."""
        assert self._state is not None
        assert self._outline is not None
        if self.filtered:
            return Node(self._state.trace.unsuccessful[index])
        return self._outline.rows[index] if index < len(self._outline.rows) else None


def _asides(span: Span) -> list[Run]:
    """What tells a row from its neighbours, the most important first."""
    match span:
        case Executor():
            tokens = f"{span.usage.input_tokens + span.usage.output_tokens:,} tokens" if span.usage else ""
            return [
                styled(tokens, "quiet"),
                styled(span.objective if span.parent and span.objective != span.name else "", "quiet"),
            ]
        case ToolCall():
            return [
                styled("(by the application)" if span.by_application else "", "active"),
                styled("" if span.ended_at else span.progress, "active"),
                styled(arguments_in_brief(span), "quiet"),
            ]
        case ModelTurn():
            return [
                styled(f"{len(span.requests)} requests" if len(span.requests) > 1 else "", "doubt"),
                styled(span.result, "quiet"),
            ]
    return []


def _in_brief(state: TaskState) -> str:
    turns = f" · {counted(len(state.answer_turns), 'turn')} for the final answer" if state.answer_turns else ""
    return task_label(state).word + turns
