"""The columns of the wide list: what each shows of a Task, how it sorts, and what it adds up to."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, TypeAlias

from duale_tui.journal.entries import Entry
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.events import ToolCallOutcome, Usage
from duale_tui.sdk.origin import Origin
from duale_tui.sdk.state import Status
from duale_tui.sdk.trace import total_usage
from duale_tui.text.cleaning import one_line
from duale_tui.ui.tasklist.standing import Attention, Standing
from duale_tui.ui.text.runs import Row, filled, styled, width_of
from duale_tui.wording import OUTCOME_LABELS, STATUS_LABELS, Label, cost_text, countdown, counted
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
    return (styled(str(task.label), task.label.tone),)


def _symbols(counts: Sequence[tuple[Label, int]], gap: str) -> Row:
    return tuple(
        styled(f"{gap if place else ''}{label.symbol} {count:,}", label.tone)
        for place, (label, count) in enumerate(counts)
    )


def _by_status(task: Standing) -> int:
    """A status that only a table can have comes last."""
    return _STATUS_ORDER.index(task.label.word) if task.label.word in _STATUS_ORDER else len(_STATUS_ORDER)


def _statuses(tasks: Sequence[Standing]) -> Row:
    counts = Counter(task.label for task in tasks)
    occurred = [(label, counts[label]) for label in STATUS_LABELS.values() if counts[label]]
    return _symbols(occurred, gap="  ")


def _attention(task: Standing) -> Row:
    return (styled(task.attention or "", "bad" if task.attention is Attention.FAILURE else "doubt"),)


def _left(task: Standing) -> Row:
    if task.left is None:
        return ()
    roles = ["doubt"] if task.attention is Attention.DEADLINE else []
    return (styled(countdown(task.left), *roles),)


def _by_time_left(task: Standing) -> timedelta:
    return timedelta.max if task.left is None else task.left


def _name(text: str | None, role: str = "quiet") -> Row:
    return (styled(one_line(text or "", MAX_NAME_WIDTH), role),)


def _model_name(task: Standing) -> str:
    return task.origin.model or task.origin.backend


def _model(task: Standing, home: Origin) -> Row:
    """Blank for the one that the header names."""
    origin = task.origin
    if (origin.backend, origin.model) == (home.backend, home.model):
        return ()
    return _name(_model_name(task), "doubt" if capabilities_of(origin).costs_money else "quiet")


def _outcomes(counts: Counter[ToolCallOutcome]) -> Row:
    occurred = [(label, counts[outcome]) for outcome, label in OUTCOME_LABELS.items() if counts[outcome]]
    return _symbols(occurred, gap=" ")


def _calls(task: Standing) -> Row:
    if not task.unsuccessful and not capabilities_of(task.origin).full_trace:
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
        if task.cost:
            by_currency[task.cost.currency] += task.cost.amount
    text = " + ".join(cost_text(cost, currency) for currency, cost in by_currency.items())
    has_unpriced = any(task.usage and not task.cost for task in tasks)
    return (styled(f"over {text}" if text and has_unpriced else text),)


def _by_cost(task: Standing) -> float:
    return task.cost.amount if task.cost else 0


def _sent(task: Standing, now: datetime) -> Row:
    when = task.sent_at.astimezone()
    return (styled(f"{when:%H:%M}" if when.date() == now.astimezone().date() else f"{when.day} {when:%b}", "quiet"),)


_ATTENTION_ORDER = [*Attention, None]
_STATUS_ORDER = [STATUS_LABELS[status].word for status in Status]

STATUS = ListColumn("Status", _status, _by_status, lambda tasks: (styled(counted(len(tasks), "Task")),))
TITLE = ListColumn("Task", lambda _: (), lambda task: task.title.casefold(), _statuses)
"""The list writes its cells, since how an instruction is shortened depends on the others."""
ATTENTION = ListColumn(
    "Attention", _attention, lambda task: (_ATTENTION_ORDER.index(task.attention), _by_time_left(task))
)
LEFT = ListColumn("Left", _left, _by_time_left, is_figure=True)
IDENTITY = ListColumn("Identity", lambda task: _name(task.origin.identity), lambda task: task.origin.identity or "")
CALLS = ListColumn("Calls not ✓", _calls, lambda task: task.unsuccessful.total(), _all_calls, is_descending=True)
TOKENS = ListColumn(
    "Tokens",
    lambda task: _tokens(task.usage),
    lambda task: task.usage.tokens if task.usage else 0,
    lambda tasks: _tokens(total_usage(*(task.usage for task in tasks))),
    is_figure=True,
    is_descending=True,
)
COST = ListColumn("Cost", lambda task: _costs([task]), _by_cost, _costs, is_figure=True, is_descending=True)
_FIGURES = COST, TOKENS, CALLS, IDENTITY
"""In the order that they give way on a narrow screen."""


class WideLayout:
    """The wide list's order, and the widths of its columns."""

    def __init__(self, workspace: Workspace) -> None:
        model = ListColumn("Model", lambda task: _model(task, workspace.home), _model_name)
        sent = ListColumn(
            "Sent",
            lambda task: _sent(task, workspace.clock.now()),
            lambda task: task.recency,
            is_figure=True,
            is_descending=True,
        )
        self.sorted_by, self.is_reversed = sent, False
        self.widths: dict[ListColumn, int] = {}
        """Of those that fit, from left to right."""
        self.totals: dict[ListColumn, Row] = {}
        self._workspace, self._sent = workspace, sent
        self._columns = STATUS, TITLE, ATTENTION, LEFT, IDENTITY, model, CALLS, TOKENS, COST, sent
        self._extras = sent, model, ATTENTION

    def arrange(self, standings: list[Standing]) -> None:
        """Sort them in place, and add up those of Tasks."""
        standings.sort(key=self._sent.order, reverse=True)
        standings.sort(key=self.sorted_by.order, reverse=self._is_descending)
        tasks = [standing for standing in standings if isinstance(standing.subject, Entry)]
        self.totals = {column: column.total(tasks) for column in self._columns}

    def put_first(self, *, most_pressing: bool) -> None:
        """Or else the newest."""
        self.sorted_by, self.is_reversed = ATTENTION if most_pressing else self._sent, False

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

    def fit(self, width: int, in_view: Sequence[Standing]) -> None:
        """Columns give way to the title, the least needed first. The one that is sorted by always stays."""
        widest = {each: max(map(width_of, (self.totals[each], *map(each.cell, in_view)))) for each in self._columns}
        widths = {column: max(widest[column], len(self._heading(column))) for column in self._columns}
        widths[TITLE] = 0

        def room_for_title() -> int:
            return width - sum(widths.values()) - GAP * (len(widths) - 1)

        extras: tuple[ListColumn, ...] = self._extras
        if all(task.origin.identity == self._workspace.home.identity for task in in_view):
            extras = IDENTITY, *extras
        for column in dict.fromkeys((*extras, *_FIGURES)):
            wanted = ROOMY_TITLE_WIDTH if column in extras or not widest[column] else MIN_TITLE_WIDTH
            says_nothing = column in extras and not widest[column]
            if (says_nothing or room_for_title() < wanted) and column is not self.sorted_by:
                del widths[column]
        widths[TITLE] = max(0, room_for_title())
        self.widths = widths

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
