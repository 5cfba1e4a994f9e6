"""A trace as a flat list of visible rows, with its folds and cursor. A new span is inserted without a rebuild."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from duale_tui.sdk.trace import Executor, ModelTurn, Span, ToolCall, Trace

REBUILD_PAST = 64
"""With more new spans than this, flattening the whole tree once is cheaper than inserting each."""


@dataclass(eq=False, slots=True)
class Node:
    span: Span
    parent: "Node | None" = None
    depth: int = 0
    children: "list[Node]" = field(default_factory=list)
    folded: bool = False
    rows: int = 1
    """How many rows it and its unfolded descendants take."""


def _from(node: Node, siblings: list[Node]) -> Iterator[Node]:
    """Yield `node` and the siblings after it, last first: a new node is near the end, so this is short."""
    for sibling in reversed(siblings):
        yield sibling
        if sibling is node:
            return


class Outline:
    """A `delegate` call and the Executor that it started share one row, which shows the Executor."""

    def __init__(self, trace: Trace) -> None:
        self.rows: list[Node] = []
        self.cursor = 0
        self.top = 0
        self.following = True
        self.concluded = False
        """Whether the cursor has been placed for a Task that has ended, which is done once."""
        self._shows_turns = True
        self._trace = trace
        self._total = 0
        self._roots: list[Node] = []
        self._nodes: dict[Span, Node] = {}

    def catch_up(self) -> None:
        new = self._trace.spans[len(self._nodes) :]
        for span in new:
            if (node := self._add(span)) and len(new) <= REBUILD_PAST:
                self._insert(node)
        if len(new) > REBUILD_PAST:
            self._flatten()

    def toggle(self, node: Node) -> None:
        node.folded = not node.folded
        self._flatten()

    def show_turns(self, shown: bool) -> None:
        if shown != self._shows_turns:
            self._shows_turns = shown
            self._flatten()

    def reveal(self, span: Span) -> int:
        """Unfold whatever holds a call, and return its row."""
        node = self._nodes[span]
        ancestor = node.parent
        while ancestor:
            if ancestor.folded:
                self.toggle(ancestor)
            ancestor = ancestor.parent
        return self.index(node)

    def index(self, node: Node) -> int:
        """Return a visible node's row, from the sizes of the subtrees after it rather than by a search."""
        if node.parent is None:
            return self._total - sum(each.rows for each in _from(node, self._roots))
        end = self.index(node.parent) + node.parent.rows
        return end - sum(each.rows for each in _from(node, node.parent.children))

    def _add(self, span: Span) -> Node | None:
        parent = self._nodes.get(span.parent) if span.parent else None
        if parent and isinstance(span, Executor) and isinstance(parent.span, ToolCall):
            parent.span, self._nodes[span] = span, parent
            return None
        node = self._nodes[span] = Node(span, parent, parent.depth + 1 if parent else 0)
        (parent.children if parent else self._roots).append(node)
        return node

    def _is_hidden(self, node: Node) -> bool:
        return not self._shows_turns and isinstance(node.span, ModelTurn)

    def _insert(self, node: Node) -> None:
        if self._is_hidden(node):
            node.rows = 0
            return
        ancestor = node.parent
        while ancestor and not ancestor.folded:
            ancestor.rows += 1
            ancestor = ancestor.parent
        if ancestor:
            return  # it is inside a fold
        self._total += 1
        at = self.index(node)
        if self.rows:
            self.cursor += at <= self.cursor
            self.top += at < self.top
        self.rows.insert(at, node)

    def _flatten(self) -> None:
        # A cursor on a turn that is being hidden goes to the row before it, and one past the last row stays past it.
        was_past = self.cursor >= len(self.rows) > 0
        before = (self.rows[row] for row in range(min(self.cursor, len(self.rows) - 1), -1, -1))
        at_cursor = next((node for node in before if not self._is_hidden(node)), None)
        self.rows, pending = [], self._roots[::-1]
        while pending:
            if self._is_hidden(node := pending.pop()):
                node.rows = 0
                continue
            self.rows.append(node)
            node.rows = 1
            if not node.folded:
                pending += reversed(node.children)
        for node in reversed(self.rows):
            if node.parent:
                node.parent.rows += node.rows
        self._total = len(self.rows)
        if at_cursor in self.rows:
            moved = (len(self.rows) if was_past else self.rows.index(at_cursor)) - self.cursor
            self.cursor, self.top = self.cursor + moved, self.top + moved
