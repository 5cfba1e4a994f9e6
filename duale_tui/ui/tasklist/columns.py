"""The columns of the wide list: what each shows of a Task, how it sorts, and what it adds up to."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, TypeAlias

from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.events import ToolCallOutcome, Usage
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.state import Status
from duale_tui.sdk.trace import total_usage
from duale_tui.text.cleaning import one_line
from duale_tui.ui.tasklist.standing import Attention, Standing
from duale_tui.ui.text.runs import Row, filled, styled, width_of
from duale_tui.wording import OUTCOME_LABELS, STATUS_LABELS, cost_text, countdown, counted
from duale_tui.workspace.workspace import Workspace

GAP = 2
MIN_TITLE_WIDTH, ROOMY_TITLE_WIDTH = 14, 28
MAX_NAME_WIDTH = 20

Total: TypeAlias = Callable[[Sequence[Standing]], Row]


@dataclass(frozen=True, slots=True)
class ListColumn:
    heading: str
    cell: Callable[[Standing], Row]
    order: Callable[[Standing], Any]
    """Sorts first what an operator would look at first."""
    total: Total = lambda _: ()
    is_figure: bool = False
    """Whether it is aligned to the right."""
    is_descending: bool = False


def _status(task: Standing) -> Row:
    label = STATUS_LABELS[task.status]
    return (styled(str(label), label.tone),)


def _statuses(tasks: Sequence[Standing]) -> Row:
    counts = Counter(task.status for task in tasks)
    occurred = [(label, counts[status]) for status, label in STATUS_LABELS.items() if counts[status]]
    return tuple(styled(f"{label.symbol} {count:,}  ", label.tone) for label, count in occurred)


def _attention(task: Standing) -> Row:
    return (
        (styled(task.attention, "bad" if task.attention is Attention.FAILURE else "doubt"),) if task.attention else ()
    )


def _left(task: Standing) -> Row:
    if task.left is None:
        return ()
    return (
        styled(countdown(task.left), "doubt") if task.attention is Attention.DEADLINE else styled(countdown(task.left)),
    )


def _by_time_left(task: Standing) -> timedelta:
    return timedelta.max if task.left is None else task.left


def _name(text: str | None, role: str = "quiet") -> Row:
    return (styled(one_line(text or "", MAX_NAME_WIDTH), role),)


def _model_name(task: Standing) -> str:
    return task.entry.origin.model or task.entry.origin.backend


def _model(task: Standing, home: Origin) -> Row:
    """Blank for the one that the header names."""
    origin = task.entry.origin
    if (origin.backend, origin.model) == (home.backend, home.model):
        return ()
    return _name(_model_name(task), "doubt" if capabilities_of(origin).costs_money else "quiet")


def _outcomes(counts: Counter[ToolCallOutcome]) -> Row:
    occurred = [(label, counts[outcome]) for outcome, label in OUTCOME_LABELS.items() if counts[outcome]]
    return tuple(
        styled(f"{' ' if place else ''}{label.symbol} {count:,}", label.tone)
        for place, (label, count) in enumerate(occurred)
    )


def _calls(task: Standing) -> Row:
    if not task.unsuccessful and not capabilities_of(task.entry.origin).full_trace:
        return (styled("not told", "quiet"),)  # a blank would say that all had succeeded
    return _outcomes(task.unsuccessful)


def _all_calls(tasks: Sequence[Standing]) -> Row:
    return _outcomes(sum((task.unsuccessful for task in tasks if task.unsuccessful), Counter()))


def _tokens(usage: Usage | None) -> Row:
    if usage is None:
        return ()
    return (styled(f"~{usage.tokens:,}" if usage.estimated else f"{usage.tokens:,}"),)


def _costs(tasks: Sequence[Standing]) -> Row:
    by_currency: dict[str, float] = defaultdict(float)
    for task in tasks:
        if task.prices and task.cost is not None:
            by_currency[task.prices.currency] += task.cost
    text = " + ".join(cost_text(cost, currency) for currency, cost in by_currency.items())
    has_unpriced = any(task.usage and not task.prices for task in tasks)
    return (styled(f"over {text}" if text and has_unpriced else text),)


def _sent(task: Standing, now: datetime) -> Row:
    when = task.entry.submitted_at.astimezone()
    return (styled(f"{when:%H:%M}" if when.date() == now.astimezone().date() else f"{when.day} {when:%b}", "quiet"),)


_ATTENTION_ORDER = [*Attention, None]
_STATUS_ORDER = [*Status]

STATUS = ListColumn(
    "Status",
    _status,
    lambda task: _STATUS_ORDER.index(task.status),
    lambda tasks: (styled(counted(len(tasks), "Task")),),
)
TITLE = ListColumn("Task", lambda _: (), lambda task: task.entry.title.casefold(), _statuses)
"""The list writes its cells, since how an instruction is shortened depends on the others."""
ATTENTION = ListColumn(
    "Attention", _attention, lambda task: (_ATTENTION_ORDER.index(task.attention), _by_time_left(task))
)
LEFT = ListColumn("Left", _left, _by_time_left, is_figure=True)
IDENTITY = ListColumn(
    "Identity", lambda task: _name(task.entry.origin.identity), lambda task: task.entry.origin.identity or ""
)
CALLS = ListColumn("Calls not ✓", _calls, lambda task: task.unsuccessful.total(), _all_calls, is_descending=True)
TOKENS = ListColumn(
    "Tokens",
    lambda task: _tokens(task.usage),
    lambda task: task.usage.tokens if task.usage else 0,
    lambda tasks: _tokens(total_usage(*(task.usage for task in tasks))),
    is_figure=True,
    is_descending=True,
)
COST = ListColumn(
    "Cost", lambda task: _costs([task]), lambda task: task.cost or 0, _costs, is_figure=True, is_descending=True
)
_FIGURES = COST, TOKENS, CALLS, IDENTITY
"""In the order that they give way on a narrow screen."""


class WideLayout:
    """The wide list's order, and the widths of its columns."""

    def __init__(self, workspace: Workspace) -> None:
        model = ListColumn("Model", lambda task: _model(task, workspace.home), _model_name)
        sent = ListColumn(
            "Sent",
            lambda task: _sent(task, workspace.clock.now()),
            lambda task: task.entry.number,
            is_figure=True,
            is_descending=True,
        )
        self.sorted_by, self.is_reversed = sent, False
        self.widths: dict[ListColumn, int] = {}
        """Of those that fit, from left to right."""
        self._columns = STATUS, TITLE, ATTENTION, LEFT, IDENTITY, model, CALLS, TOKENS, COST, sent
        self._extras = sent, model, ATTENTION

    def sort(self, tasks: list[Standing]) -> None:
        tasks.sort(key=lambda task: task.entry.number, reverse=True)
        tasks.sort(key=self.sorted_by.order, reverse=self._is_descending)

    def sort_by(self, column: ListColumn) -> None:
        """Choosing a column again reverses its order."""
        self.is_reversed = column is self.sorted_by and not self.is_reversed
        self.sorted_by = column

    def sort_by_next(self) -> None:
        place = self._columns.index(self.sorted_by) + 1
        self.sort_by(self._columns[place % len(self._columns)])

    def column_at(self, x: int) -> ListColumn | None:
        for column, width in self.widths.items():
            x -= width + GAP
            if x < 0:
                return column
        return None

    def fit(self, width: int, in_view: Sequence[Standing], totals: Mapping[ListColumn, Row]) -> None:
        """Columns give way to the title, the least needed first. The one that is sorted by always stays."""
        widest = {each: max(map(width_of, (totals[each], *map(each.cell, in_view)))) for each in self._columns}
        widths = {column: max(widest[column], len(self._heading(column))) for column in self._columns}
        widths[TITLE] = 0

        def room_for_title() -> int:
            return width - sum(widths.values()) - GAP * (len(widths) - 1)

        for column in (*self._extras, *_FIGURES):
            wanted = ROOMY_TITLE_WIDTH if column in self._extras or not widest[column] else MIN_TITLE_WIDTH
            says_nothing = column in self._extras and not widest[column]
            if (says_nothing or room_for_title() < wanted) and column is not self.sorted_by:
                del widths[column]
        widths[TITLE] = max(0, room_for_title())
        self.widths = widths

    def totals(self, tasks: Sequence[Standing]) -> dict[ListColumn, Row]:
        return {column: column.total(tasks) for column in self._columns}

    def headings(self) -> Row:
        roles = {self.sorted_by: ("active", "strong")}
        return self.row({each: (styled(self._heading(each), *roles.get(each, ("quiet",))),) for each in self.widths})

    def row(self, cells: Mapping[ListColumn, Row]) -> Row:
        row: Row = ()
        for column, width in self.widths.items():
            padding = max(0, width - width_of(cells[column])) if column.is_figure else 0
            row += (*filled([styled(" " * padding), *cells[column]], width), styled(" " * GAP))
        return row[:-1]

    @property
    def _is_descending(self) -> bool:
        return self.sorted_by.is_descending != self.is_reversed

    def _heading(self, column: ListColumn) -> str:
        if column is not self.sorted_by:
            return column.heading
        return column.heading + ("↓" if self._is_descending else "↑")
