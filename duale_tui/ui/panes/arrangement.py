"""Which Tasks have panes, in what order and under which numbers. No widgets, so that it is tested as a table.

The current Task comes first, then its parent, then pinned Tasks, then the most recently opened. A Task that stays
visible keeps its number and its place among the others.
"""

from collections.abc import Callable

from duale_tui.sdk.requests import TaskId

MAX_PANES = 4
MIN_PANE_WIDTH = 40
_REMEMBERED = 16


class Arrangement:
    def __init__(self, parent_of: Callable[[TaskId], TaskId | None]) -> None:
        self.current: TaskId | None = None
        self.numbers: dict[TaskId, int] = {}
        """The visible Tasks, from left to right."""
        self.pinned: list[TaskId] = []
        self._parent_of = parent_of
        self._opened: list[TaskId] = []
        self._closed: set[TaskId] = set()

    def open(self, task_id: TaskId) -> None:
        if task_id not in self.numbers:
            self._closed.clear()
            self._opened = [task_id, *(other for other in self._opened if other != task_id)][:_REMEMBERED]
        self.current = task_id

    def close(self, task_id: TaskId) -> None:
        """A closed parent stays away until another Task is opened."""
        self._closed.add(task_id)
        self._opened = [other for other in self._opened if other != task_id]
        self.pinned = [other for other in self.pinned if other != task_id]
        if self.current == task_id:
            order = list(self.numbers)
            at = order.index(task_id) if task_id in order else 0
            self.current = next(iter([*reversed(order[:at]), *order[at + 1 :], *self._opened]), None)
        self.numbers.pop(task_id, None)

    def toggle_pin(self, task_id: TaskId) -> None:
        self.pinned = (
            [other for other in self.pinned if other != task_id] if task_id in self.pinned else [*self.pinned, task_id]
        )

    def arrange(self, width: int) -> None:
        parent = self._parent_of(self.current) if self.current else None
        # What is on screen outranks what is not, so that moving between panes never swaps one that need not go.
        candidates = dict.fromkeys([self.current, parent, *self.pinned, *self._recent_first(), *self._opened])
        wanted = [task_id for task_id in candidates if task_id and task_id not in self._closed]
        wanted = wanted[: max(1, min(MAX_PANES, width // MIN_PANE_WIDTH))]
        numbers = {task_id: number for task_id, number in self.numbers.items() if task_id in wanted}
        order = list(numbers)
        for task_id in sorted(
            (new for new in wanted if new not in numbers), key=lambda new: (new != parent, -wanted.index(new))
        ):
            numbers[task_id] = min(set(range(1, MAX_PANES + 1)) - set(numbers.values()))
            order.insert(self._place(task_id, order, numbers), task_id)
        self.numbers = {task_id: numbers[task_id] for task_id in order}

    def _recent_first(self) -> list[TaskId]:
        return sorted(self.numbers, key=lambda each: self._opened.index(each) if each in self._opened else _REMEMBERED)

    def _place(self, task_id: TaskId, order: list[TaskId], numbers: dict[TaskId, int]) -> int:
        parent = self._parent_of(task_id)
        if parent in order:
            at = order.index(parent) + 1
            while at < len(order) and self._parent_of(order[at]) == parent:
                at += 1  # after its elder siblings
            return at
        if self.current in order and self._parent_of(self.current) == task_id:
            return order.index(self.current)
        return sum(numbers[other] < numbers[task_id] for other in order)
