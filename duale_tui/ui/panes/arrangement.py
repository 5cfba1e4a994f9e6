"""Which conversations have panes, in what order and under which numbers. No widgets, so that it is tested as a table.

A conversation is a Task and the chain of replies that follows it, and is named by that first Task. The current one
comes first, then the one that it is paired with, its parent, pinned ones and the most recently opened.
"""

from collections.abc import Callable, Mapping

from duale_tui.journal.entries import Entry
from duale_tui.sdk.requests import TaskId

MAX_PANES = 4
MIN_PANE_WIDTH = 40
ROOMY_PANE_WIDTH = 60
"""What each pane must have for there to be more than two."""
_REMEMBERED = 16


class Conversations:
    """A Task's first reply carries its conversation on. A later one starts another, as a branch does."""

    def __init__(self, entries: Mapping[TaskId, Entry]) -> None:
        self._entries = entries
        self._replies: dict[TaskId | None, Entry] = {}
        self._firsts: dict[TaskId, TaskId] = {}
        for entry in sorted((each for each in entries.values() if each.is_reply), key=lambda each: each.number):
            parent = entries.get(entry.parent_task_id or "")
            if parent and parent.number < entry.number and self._replies.setdefault(parent.task_id, entry) is entry:
                self._firsts[entry.task_id] = self.first(parent.task_id)

    def first(self, task_id: TaskId) -> TaskId:
        """Return the Task that names the conversation which this one is in."""
        return self._firsts.get(task_id, task_id)

    def tasks(self, first: TaskId) -> list[Entry]:
        tasks = [self._entries[first]]
        while reply := self._replies.get(tasks[-1].task_id):
            tasks.append(reply)
        return tasks

    def parent(self, first: TaskId) -> TaskId | None:
        """Return the conversation that this one branches from."""
        entry = self._entries.get(first)
        parent = self._entries.get(entry.parent_task_id or "") if entry else None
        return self.first(parent.task_id) if entry and parent and parent.number < entry.number else None


class Arrangement:
    def __init__(self, parent_of: Callable[[TaskId], TaskId | None]) -> None:
        self.current: TaskId | None = None
        self.numbers: dict[TaskId, int] = {}
        """The visible ones, from left to right."""
        self.pinned: list[TaskId] = []
        self.pair: tuple[TaskId, ...] = ()
        """Two that stay side by side while either is current."""
        self._parent_of = parent_of
        self._recent: list[TaskId] = []
        self._chosen: set[TaskId] = set()
        """Those that the user asked to see, rather than just started."""
        self._staying: set[TaskId] = set()
        self._closed: set[TaskId] = set()

    @property
    def has_gaps(self) -> bool:
        """Whether numbers that were held under a draft no longer count from 1."""
        return max(self.numbers.values(), default=0) > len(self.numbers)

    def open(self, task_id: TaskId, *, chosen: bool = False) -> None:
        if task_id in self.numbers:
            self._staying = set(self.numbers)  # moving between panes closes none
        else:
            self._closed.clear()
            self._staying.clear()
            self._recent = [task_id, *(other for other in self._recent if other != task_id)][:_REMEMBERED]
        self._chosen = self._chosen.intersection(self._recent) | ({task_id} if chosen else set())
        self.current = task_id

    def close(self, task_id: TaskId) -> None:
        """A closed parent stays away until another Task is opened."""
        self._closed.add(task_id)
        self._recent = [other for other in self._recent if other != task_id]
        self.pinned = [other for other in self.pinned if other != task_id]
        if self.current == task_id:
            order = list(self.numbers)
            at = order.index(task_id) if task_id in order else 0
            self.current = next(iter([*reversed(order[:at]), *order[at + 1 :], *self._recent]), None)
        self.numbers.pop(task_id, None)

    def toggle_pin(self, task_id: TaskId) -> None:
        if task_id in self.pinned:
            self.pinned.remove(task_id)
        else:
            self.pinned.append(task_id)

    def arrange(self, width: int, *, under_draft: bool = False) -> None:
        """Numbers run from left to right. Under a draft, a pane that stays keeps the one that it has."""
        wanted = self._wanted(width)
        if self.current not in self.pair and not set(self.pair) <= set(wanted):
            self.pair = ()  # or going back to one of them would push another pane out
        order = [task_id for task_id in self.numbers if task_id in wanted]
        kept = {task_id: self.numbers[task_id] for task_id in order}
        for task_id in sorted((new for new in wanted if new not in kept), key=self._age):
            order.insert(self._place(task_id, order), task_id)
        if not under_draft:
            self.numbers = {task_id: number for number, task_id in enumerate(order, 1)}
            return
        for place, task_id in enumerate(order):
            if task_id not in kept:
                free = set(range(1, MAX_PANES + 1)) - set(kept.values())
                left = kept[order[place - 1]] if place else 0
                kept[task_id] = min((number for number in free if number > left), default=max(free))
        self.numbers = dict(sorted(kept.items(), key=lambda item: item[1]))

    def _wanted(self, width: int) -> list[TaskId]:
        current = self.current
        room = 1 if width < 2 * MIN_PANE_WIDTH else max(2, min(MAX_PANES, width // ROOMY_PANE_WIDTH))
        paired = self.pair if current in self.pair else ()
        first = [current, *paired, self._parent_of(current) if current else None, *self.pinned]
        # What is on screen outranks what is not, so that moving between panes never swaps one that need not go.
        others = [*sorted(self.numbers, key=self._age, reverse=True), *self._recent]
        root = self._root(current) if current else None
        asked_for = self._chosen | self._staying
        belonging = self._unclosed(
            [*first, *(each for each in others if each in asked_for or self._root(each) == root)]
        )
        if len(belonging) > 1:
            return belonging[:room]
        # An unrelated Task that was merely started may have the second pane, and no other.
        return self._unclosed([*belonging, *others])[: min(room, 2)]

    def _unclosed(self, candidates: list[TaskId | None]) -> list[TaskId]:
        return [each for each in dict.fromkeys(candidates) if each and each not in self._closed]

    def _age(self, task_id: TaskId) -> int:
        """Sorts the one that was opened longest ago first."""
        return -self._recent.index(task_id) if task_id in self._recent else -_REMEMBERED

    def _root(self, task_id: TaskId) -> TaskId:
        while parent := self._parent_of(task_id):
            task_id = parent
        return task_id

    def _place(self, task_id: TaskId, order: list[TaskId]) -> int:
        parent = self._parent_of(task_id)
        if parent in order:
            at = order.index(parent) + 1
            while at < len(order) and self._parent_of(order[at]) == parent:
                at += 1  # after its elder siblings
            return at
        return next((at for at, other in enumerate(order) if self._parent_of(other) == task_id), len(order))
