"""Which rows of a Task's trace are shown. No widgets, so that it is tested as a table.

A Task and each of its Executors is a `Group`. Left to itself a Group is brief: it shows the Executors under it, its
calls that did not succeed, and what it is doing now. Opened by the user, it shows every model turn and Tool Call.
How brief is the `Density`, which the panel chooses by the room that it has.

Each Group keeps the flat list of its rows. An event discards only the lists of the Groups above it, and joining the
others is a copy of pointers. So a change costs about the same in a trace of ten rows as in one of ten thousand.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from operator import attrgetter
from typing import NamedTuple

from duale_tui.sdk.events import ToolCallOutcome
from duale_tui.sdk.state import TaskState
from duale_tui.sdk.trace import Executor, ModelTurn, Span, ToolCall

MAX_DEPTH = 12
"""Work that is delegated deeper than this is listed at this depth."""
MAX_LOOSE_CALLS = 5
"""Duale AI does not say which Executor made a call. A brief Task shows this many of the latest such calls."""


class Density(Enum):
    FULL = auto()
    """Every Executor and every call that did not succeed. What an Executor is doing now has a row of its own."""
    BRIEF = auto()
    """As FULL, but what an Executor is doing now shares its row."""
    BARE = auto()
    """Only Executors, or on Duale AI the latest call. Their rows count the calls that did not succeed."""
    CROWDED = auto()
    """Even those do not fit, so the rows scroll. As BRIEF, but finished delegated work hides its own Executors."""


class Fold(Enum):
    AUTOMATIC = auto()
    OPEN = auto()
    CLOSED = auto()


class View(NamedTuple):
    """All that decides a Task's rows, apart from its trace and the user's folds."""

    density: Density = Density.FULL
    watching: bool = False
    """Whether the Task's events are arriving, so that work with no end is known to be running."""
    folded: bool = False
    """Whether the Task takes one row unless the user opens it."""
    shows_turns: bool = True
    only_unsuccessful: bool = False


@dataclass(eq=False, slots=True)
class Node:
    parent: "Group | None"
    depth: int
    place: int = 0
    """Its index among its parent's children."""

    def ancestors(self) -> Iterator["Group"]:
        """Yield the Groups that hold it, the nearest first."""
        group = self.parent
        while group:
            yield group
            group = group.parent


@dataclass(eq=False, slots=True, kw_only=True)
class SpanNode(Node):
    """A model turn or a Tool Call."""

    span: Span


@dataclass(eq=False, slots=True)
class Activity(Node):
    """What its Executor is doing now. It is one row for as long as that runs, so nothing jumps as calls come and go."""


@dataclass(eq=False, slots=True, kw_only=True)
class Group(Node):
    executor: Executor | None = None
    """None for the Task itself. Delegated work takes over the row of the `delegate` call that started it."""
    fold: Fold = Fold.AUTOMATIC
    children: list[Node] = field(default_factory=list)
    groups: "list[Group]" = field(default_factory=list)
    unsuccessful: list[Node] = field(default_factory=list)
    """The children whose call did not succeed."""
    holds_unsuccessful: bool = False
    """Whether there is such a call at any depth under it."""
    running_calls: dict[ToolCall, None] = field(default_factory=dict)
    """In the order that they started, without those that delegated work."""
    running_groups: int = 0
    turns: int = 0
    outcomes: Counter[ToolCallOutcome] = field(default_factory=Counter)
    activity: Activity | None = None
    shown_children: int = 0
    shows_activity: bool = False
    rows: list[Node] | None = None
    """Itself and what is shown under it. None once that is out of date."""

    @property
    def is_open(self) -> bool:
        return self.fold is Fold.OPEN

    @property
    def is_busy(self) -> bool:
        """Whether it has work of its own under way, and is not just waiting for what it delegated."""
        is_running = self.executor is not None and self.executor.ended_at is None
        return is_running and bool(self.running_calls or not self.running_groups)


class Outline:
    def __init__(self, state: TaskState) -> None:
        self.state = state
        self.root = Group(None, 0)
        self._view = View()
        self._groups: list[Group] = []
        """One for each Executor."""
        self._nodes: dict[Span, Node] = {}
        self._unended: list[Span] = []
        self._fold_of_new_groups = Fold.AUTOMATIC

    def catch_up(self) -> None:
        """Take in the spans that have started or ended since the last call."""
        trace = self.state.trace
        for span in trace.spans[len(self._nodes) :]:
            self._add(span)
        if len(self._unended) > len(trace.open):
            for span in self._unended:
                if span.ended_at:
                    self._end(span)
            self._unended = [span for span in self._unended if not span.ended_at]

    def rows(self, view: View) -> list[Node]:
        if view != self._view:
            self._view = view
            self._outdate_all()
        return self._rows_of(self.root)

    def rows_needed(self, view: View) -> int:
        """Return how many rows it takes at most if the user has opened nothing. Not for `Density.CROWDED`."""
        if view.folded:
            return 1
        needed = 1 + len(self._groups)
        if view.density is Density.BARE:
            needed += len(self._latest_loose_calls(1))
        else:
            calls = [*self.root.unsuccessful, *self._latest_loose_calls()]
            needed += len(set(calls)) + len(self.state.trace.unsuccessful) - len(self.root.unsuccessful)
        if view.density is Density.FULL and view.watching:
            running = (self._nodes[span] for span in self._unended if isinstance(span, Executor))
            needed += sum(isinstance(group, Group) and group.is_busy for group in running)
        return needed

    def latest_work(self) -> Node:
        """Return the last row of the last Executor that is running, among the rows last made."""
        group = self.root
        while group.shown_children and group.running_groups:
            group = next(each for each in reversed(group.groups) if each.executor and not each.executor.ended_at)
        return self._rows_of(group)[-1]

    def first_unsuccessful(self) -> Node:
        """Return the first row of a call that did not succeed, or else the Task's own, among the rows last made."""
        group = self.root
        while True:
            leading = set(_leading_to_unsuccessful(group)).intersection(self._children_shown(group))
            first = min(leading, key=attrgetter("place"), default=group)
            if first is group or not (isinstance(first, Group) and first.holds_unsuccessful):
                return first
            group = first

    def toggle(self, group: Group) -> None:
        """An Executor goes between brief and open. A Task goes between open and one row."""
        if group.executor:
            group.fold = Fold.AUTOMATIC if group.fold is Fold.OPEN else Fold.OPEN
        else:
            group.fold = Fold.OPEN if group.shown_children < len(group.children) else Fold.CLOSED
        _outdate(group)

    def toggle_all(self) -> None:
        """Open every Executor, those still to come too, or leave them all to themselves again."""
        is_open = self._fold_of_new_groups is Fold.OPEN
        self._fold_of_new_groups = Fold.AUTOMATIC if is_open else Fold.OPEN
        for group in (self.root, *self._groups):
            group.fold = self._fold_of_new_groups
        self._outdate_all()

    def _add(self, span: Span) -> None:
        above = self._nodes[span.parent] if span.parent else self.root
        holder = above if isinstance(above, Group) else above.parent
        if holder and (holder.depth >= MAX_DEPTH or _is_call_of(holder, span.parent)):
            holder = holder.parent
        assert holder is not None
        if isinstance(span, Executor):
            self._add_executor(span, holder, above)
        else:
            self._nodes[span] = step = SpanNode(holder, holder.depth + 1, len(holder.children), span=span)
            holder.children.append(step)
        if isinstance(span, ModelTurn):
            holder.turns += 1
        else:
            self._unended.append(span)
        if isinstance(span, ToolCall):
            holder.running_calls[span] = None
        _outdate(holder)

    def _add_executor(self, executor: Executor, holder: Group, above: Node) -> None:
        group = Group(holder, holder.depth + 1, len(holder.children), executor=executor, fold=self._fold_of_new_groups)
        group.activity = Activity(group, group.depth + 1)
        if isinstance(above, SpanNode) and isinstance(above.span, ToolCall) and above.span in holder.running_calls:
            del holder.running_calls[above.span]
            group.place = above.place
            holder.children[group.place] = self._nodes[above.span] = group
        else:
            holder.children.append(group)
        holder.groups.append(group)
        holder.running_groups += 1
        self._nodes[executor] = group
        self._groups.append(group)

    def _end(self, span: Span) -> None:
        node = self._nodes[span]
        holder = node.parent
        assert holder is not None
        if isinstance(span, ToolCall) and span.outcome:
            holder.running_calls.pop(span, None)
            holder.outcomes[span.outcome] += 1
            if span.outcome is not ToolCallOutcome.SUCCEEDED:
                holder.unsuccessful.append(node)
                for group in node.ancestors():
                    group.holds_unsuccessful = True
        else:
            holder.running_groups -= 1
        _outdate(node if isinstance(node, Group) else holder)

    def _outdate_all(self) -> None:
        for group in (self.root, *self._groups):
            group.rows = None

    def _rows_of(self, group: Group) -> list[Node]:
        if group.rows is not None:
            return group.rows
        view, children = self._view, self._children_shown(group)
        rows: list[Node] = [group]
        for child in children:
            if isinstance(child, Group):
                rows += self._rows_of(child)
            else:
                rows.append(child)
        has_room = view.density is Density.FULL and group.fold is Fold.AUTOMATIC and not view.only_unsuccessful
        group.shows_activity = has_room and view.watching and group.is_busy
        if group.shows_activity and group.activity:
            rows.append(group.activity)
        group.rows, group.shown_children = rows, len(children)
        return rows

    def _is_closed(self, group: Group) -> bool:
        is_left_folded = group is self.root and group.fold is Fold.AUTOMATIC and self._view.folded
        return is_left_folded or group.fold is Fold.CLOSED

    def _children_shown(self, group: Group) -> list[Node]:
        view = self._view
        if view.only_unsuccessful:
            return _in_order(_leading_to_unsuccessful(group))
        if self._is_closed(group):
            return []
        if group.fold is Fold.OPEN:
            return [child for child in group.children if view.shows_turns or not _is_turn(child)]
        if view.density is Density.BARE:
            return _in_order([*group.groups, *(self._latest_loose_calls(1) if group is self.root else [])])
        if view.density is Density.CROWDED and group.depth > 1 and group.executor and group.executor.ended_at:
            return _in_order(_leading_to_unsuccessful(group))
        loose_calls = self._latest_loose_calls() if group is self.root else []
        return _in_order([*group.groups, *group.unsuccessful, *loose_calls])

    def _latest_loose_calls(self, count: int = MAX_LOOSE_CALLS) -> list[Node]:
        return [child for child in self.root.children[-count:] if isinstance(child, SpanNode)]


def _outdate(group: Group) -> None:
    for each in (group, *group.ancestors()):
        each.rows = None


def _is_call_of(group: Group, span: Span | None) -> bool:
    """Whether `span` is the call whose row this Group took over. More work under that call goes beside the Group."""
    return isinstance(span, ToolCall) and group.executor is not None and group.executor.parent is span


def _is_turn(node: Node) -> bool:
    return isinstance(node, SpanNode) and isinstance(node.span, ModelTurn)


def _leading_to_unsuccessful(group: Group) -> list[Node]:
    return [*group.unsuccessful, *(child for child in group.groups if child.holds_unsuccessful)]


def _in_order(nodes: list[Node]) -> list[Node]:
    return sorted(set(nodes), key=attrgetter("place"))


def pinned(rows: list[Node], top: int, limit: int) -> list[Node]:
    """Return the Groups to draw over the first lines in view, so that the row after them has its ancestors in sight."""
    count = 0
    while top + count < len(rows) and rows[top + count].depth > count:
        count += 1
    if not count or limit <= 0:
        return []
    ancestors = [*rows[top + count - 1].ancestors()][::-1][:count]
    # Where they do not all fit, the Task and the nearest Executors say the most.
    return [*ancestors] if count <= limit else [ancestors[0], *ancestors[count - limit + 1 :]]
