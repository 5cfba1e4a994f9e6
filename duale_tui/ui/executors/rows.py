"""The text of the tree's rows. All of them share one set of columns:

▽ 1 Summarize the contract.         ● Running  29:46 left   2,400 tokens  14.0s  ━━━━━━━━━━━━
  ▽ ● Main work                     4 turns  ✓ 6            1,900 tokens  14.0s  ━━━━━━━━━━━━
    ▽ ✓ Research  Find the term     3 turns  ✓ 4  ✗ 1         500 tokens   3.1s   ━━━
        ✗ library_read  lease.pdf   Failed                                 12ms    ╸
└─ name ──────────────────────────┘ └─ state ────────────┘  └─ tokens ─┘  time   └─ bar ────┘
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from duale_tui.sdk.events import ToolCallOutcome, Usage
from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.state import Status, TaskState
from duale_tui.sdk.trace import Executor, ModelTurn, Span, ToolCall
from duale_tui.text.cleaning import one_line
from duale_tui.ui.executors.axis import Axis, Period
from duale_tui.ui.executors.detail import arguments_in_brief
from duale_tui.ui.executors.outline import Group, Node, SpanNode
from duale_tui.ui.text.runs import Row, Run, filled, styled, width_of
from duale_tui.wording import (
    OUTCOME_LABELS,
    SPAN_RUNNING,
    STATUS_LABELS,
    Label,
    countdown,
    counted,
    rounded_tokens,
    seconds_text,
    span_label,
    stopwatch,
)

UNAPPROVED = Label("○", "Needs approval", "doubt", "It does not run until you approve it.")
MAX_BAR_WIDTH = 40

_WATCHED = (Status.RUNNING, Status.STOP_REQUESTED, Status.PAST_DEADLINE)
_GAP = 2
_TURNS_WIDTH = len("12 turns")
_TOKENS_WIDTH = len("~1,234 tokens") + 1
_TIME_WIDTH = len("10.0s") + _GAP
_STATUS_WIDTH = len("● Running  29:46 left")
_ROOMY_NAME_WIDTH, _TIGHT_NAME_WIDTH = 34, 24
_OBJECTIVE_BESIDE_ACTIVITY_FROM = 44
"""With fewer cells than this after its name, a running Executor says only what it is doing now."""


class ShownTask(NamedTuple):
    """A Task that has a pane."""

    state: TaskState
    label: str
    """What the screen calls it, such as `2` or `2.3`."""
    title: str
    lineage: str = ""
    """`↳1` for a branch of Task 1, and `↳` if its parent has no pane."""
    is_minor: bool = False
    """Whether it is only one of the other Tasks in its pane's conversation, and so needs no more than a row."""


def is_watched(state: TaskState, now: datetime) -> bool:
    return state.status(now) in _WATCHED


def period_of(state: TaskState, now: datetime) -> Period:
    """Return from when until when the Task is known to have run."""
    end = now if is_watched(state, now) else state.ended_at
    known = (state.submitted_at, end, state.trace.last_reported_at)
    return state.submitted_at, max(instant for instant in known if instant)


@dataclass(frozen=True, slots=True)
class TreeColumns:
    """The width of each, with the gap before it. One that does not fit has none."""

    whole: int
    name: int
    state: int
    tokens: int
    time: int
    bar: int
    outcomes: tuple[tuple[ToolCallOutcome, int], ...]
    """Each outcome that occurred, and the cells that its count takes."""

    @classmethod
    def sharing(cls, width: int, states: Sequence[TaskState]) -> "TreeColumns":
        outcomes = []
        for outcome in OUTCOME_LABELS:
            most = max((state.trace.outcomes[outcome] for state in states), default=0)
            if most:
                outcomes.append((outcome, _GAP + len(f"✓ {most:,}")))
        state = _GAP + max(_STATUS_WIDTH, _TURNS_WIDTH + sum(cells for _, cells in outcomes))
        state = min(state, max(0, width - _TIGHT_NAME_WIDTH))
        left = width - state

        def take(cells: int, name_width: int) -> int:
            nonlocal left
            taken = cells if left - cells >= name_width else 0
            left -= taken
            return taken

        time = take(_TIME_WIDTH, _TIGHT_NAME_WIDTH)
        tokens = take(_TOKENS_WIDTH, _TIGHT_NAME_WIDTH) if any(state.usage for state in states) else 0
        bar = take(min(MAX_BAR_WIDTH, max(10, (left - _ROOMY_NAME_WIDTH) * 2 // 5)), _ROOMY_NAME_WIDTH)
        return cls(width, left, state, tokens, time, bar, tuple(outcomes))


@dataclass(frozen=True, slots=True)
class RowWriter:
    """Writes the rows of one frame."""

    now: datetime
    axis: Axis | None
    unapproved: Collection[tuple[TaskId, str]]
    """The Task and the ID of each call that waits for approval."""

    def label(self, span: Span, state: TaskState) -> Label:
        if (state.task_id, span.span_id) in self.unapproved:
            return UNAPPROVED
        return span_label(span, watching=is_watched(state, self.now))

    def current_call(self, group: Group, state: TaskState) -> ToolCall | None:
        """Return the call that stands for what an Executor is doing: one that waits for approval, or the latest."""
        waiting = (state.trace.span(call_id) for task_id, call_id in self.unapproved if task_id == state.task_id)
        unapproved = [call for call in waiting if isinstance(call, ToolCall) and call in group.running_calls]
        if unapproved:
            return min(unapproved, key=lambda call: (call.started_at, call.span_id))
        return next(reversed(group.running_calls), None)

    def row(self, node: Node, task: ShownTask, columns: TreeColumns) -> Row:
        indent = styled("  " * node.depth)
        match node:
            case Group(executor=Executor() as executor):
                return self._executor_row(node, executor, task.state, columns)
            case Group():
                return self._task_row(node, task, columns)
            case SpanNode():
                return self._span_row(indent, node.span, task.state, columns)
        assert node.parent is not None
        call = self.current_call(node.parent, task.state)
        if call:
            return self._span_row(indent, call, task.state, columns, _others_running(node.parent))
        return filled([indent, styled("  "), *self._activity(node.parent, task.state)], columns.whole)

    def _task_row(self, group: Group, task: ShownTask, columns: TreeColumns) -> Row:
        state = task.state
        status = STATUS_LABELS[state.status(self.now)]
        name = [
            _fold_mark(group),
            styled(f"{task.label} ", "active", "strong"),
            styled(f"{task.lineage} " if task.lineage else "", "active"),
            styled(one_line(task.title, 300), "quiet" if task.is_minor else "strong"),
        ]
        told = [styled(str(status), status.tone)]
        left = state.time_left(self.now)
        if left:
            told.append(styled(f"  {countdown(left)} left", "quiet"))
        if not (group.shown_children and group.groups):  # or its Executors' rows count them
            told += _unsuccessful_counts(state)
        start, end = period_of(state, self.now)
        took = (state.ended_at or end) - start
        is_timed = state.ended or is_watched(state, self.now)
        return (
            *_name_and_state(name, told, columns),
            *_figures(state.usage, took if is_timed else None, columns),
            self._bar(None if task.is_minor else (start, end), "faint", columns),
        )

    def _executor_row(self, group: Group, executor: Executor, state: TaskState, columns: TreeColumns) -> Row:
        label = self.label(executor, state)
        name = [
            styled("  " * group.depth),
            _fold_mark(group),
            styled(f"{label.symbol} ", label.tone),
            styled(one_line(executor.name, 80)),
        ]
        if label is not SPAN_RUNNING and label.tone != "good":
            name.append(styled(f"  {label.word}", label.tone))
        room = columns.name - width_of(name)
        objective = one_line(executor.objective, 300) if executor.objective != executor.name else ""
        if label is SPAN_RUNNING and group.is_busy and not group.shows_activity:
            if objective and room >= _OBJECTIVE_BESIDE_ACTIVITY_FROM:
                name.append(styled(f"  {one_line(objective, room * 2 // 5)}", "quiet"))
            name += [styled("  "), *self._activity(group, state)]
        elif objective:
            name.append(styled(f"  {objective}", "quiet"))

        turns = f"{group.turns:2,} turn{' ' if group.turns == 1 else 's'}" if group.turns else ""
        counts = [styled(turns.ljust(_TURNS_WIDTH), "quiet")]
        for outcome, cells in columns.outcomes:
            count, looks = group.outcomes[outcome], OUTCOME_LABELS[outcome]
            counts.append(styled((f"  {looks.symbol} {count:,}" if count else "").ljust(cells), looks.tone))
        period = self._period(executor, label)
        return (
            *filled(name, columns.name),
            *filled([styled(" " * _GAP), *counts], columns.state),
            *_figures(executor.usage, _length(period), columns),
            self._bar(period, label.tone, columns),
        )

    def _span_row(self, indent: Run, span: Span, state: TaskState, columns: TreeColumns, more: str = "") -> Row:
        label = self.label(span, state)
        is_turn = isinstance(span, ModelTurn)
        name = [indent, styled("  "), *_span_text(span, label, more)]
        # The symbol is enough for a call that runs or has succeeded. Only the others take room from the arguments.
        is_usual = is_turn or label is SPAN_RUNNING or label.tone == "good"
        told = [] if is_usual else [styled(label.word, label.tone)]
        period = self._period(span, label)
        return (
            *_name_and_state(name, told, columns),
            *_figures(span.usage if isinstance(span, ModelTurn) else None, _length(period), columns),
            self._bar(period or (span.started_at, span.started_at), "faint" if is_turn else label.tone, columns),
        )

    def _activity(self, group: Group, state: TaskState) -> list[Run]:
        """Say what a busy Executor is doing now."""
        assert group.executor is not None
        call = self.current_call(group, state)
        if call:
            label = self.label(call, state)
            return _span_text(call, label, label.word if label is UNAPPROVED else _others_running(group))
        since = state.silences.get(group.executor.span_id)
        if since:
            return [styled(f"◇ nothing from the model for {stopwatch(self.now - since)}", "doubt")]
        is_main = group.executor.parent is None
        return [styled("◇ the model is writing" if is_main and state.preview else "◇ waiting for the model", "quiet")]

    def _period(self, span: Span, label: Label) -> Period | None:
        """Return None if it has no end, and is not known to be running."""
        end = span.ended_at or (self.now if label in (SPAN_RUNNING, UNAPPROVED) else None)
        return (span.started_at, end) if end else None

    def _bar(self, period: Period | None, role: str, columns: TreeColumns) -> Run:
        bar = self.axis.bar(*period, columns.bar - _GAP) if self.axis and period else ""
        return styled(bar.rjust(columns.bar), role)


def _length(period: Period | None) -> timedelta | None:
    return period[1] - period[0] if period else None


def _fold_mark(group: Group) -> Run:
    """`▶` shows none of what it holds, `▽` some and `▼` all."""
    if not group.children:
        return styled("  ")
    if not group.shown_children:
        return styled("▶ ", "quiet")
    return styled("▼ " if group.is_open or group.shown_children == len(group.children) else "▽ ", "quiet")


def _name_and_state(name: list[Run], told: list[Run], columns: TreeColumns) -> Row:
    """A long state takes room from the name, and with no state the name has both columns."""
    both = columns.name + columns.state
    if not told:
        return filled(name, both)
    cells = min(max(columns.state, _GAP + width_of(told)), max(columns.state, both // 2))
    return *filled(name, both - cells), *filled([styled(" " * _GAP), *told], cells)


def _figures(usage: Usage | None, took: timedelta | None, columns: TreeColumns) -> Row:
    tokens = f"{rounded_tokens(usage)} tokens" if usage and columns.tokens else ""
    time = seconds_text(took) if took is not None and columns.time else ""
    figures = tokens.rjust(columns.tokens) + time.rjust(columns.time)
    return filled([styled(figures, "quiet")], columns.tokens + columns.time)


def _unsuccessful_counts(state: TaskState) -> list[Run]:
    counts = ((OUTCOME_LABELS[outcome], count) for outcome, count in state.trace.outcomes.items())
    return [styled(f"  {label.symbol} {count:,}", label.tone) for label, count in counts if label.tone != "good"]


def _others_running(group: Group) -> str:
    others = len(group.running_calls) - 1
    return f"and {others:,} more" if others else ""


def _span_text(span: Span, label: Label, more: str) -> list[Run]:
    """Return its symbol, its name and what tells it from its neighbours, the most important first."""
    if isinstance(span, ToolCall):
        head = [styled(f"{label.symbol} ", label.tone), styled(one_line(span.name, 80))]
        asides = [
            (more, "active"),
            ("(by the application)" if span.by_application else "", "active"),
            ("" if span.ended_at else span.progress, "active"),
            (arguments_in_brief(span), "quiet"),
        ]
    else:
        requests = len(span.requests) if isinstance(span, ModelTurn) else 0
        head = [styled(f"◇ {one_line(span.name, 80)}", "quiet")]
        asides = [(counted(requests, "request") if requests > 1 else "", "doubt"), (span.result, "quiet")]
    return [*head, *(styled(f"  {one_line(text, 300)}", role) for text, role in asides if text)]
