"""A table as this process knows it: what was last read from the store, and the cells that follow from it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from duale_tui.sdk.requests import TaskId
from duale_tui.sdk.state import Submission, TaskState
from duale_tui.tables.cell import CELL_LABELS, NEEDS_REVIEW, Cell, completed
from duale_tui.tables.columns import Column
from duale_tui.tables.model import Attempt, CellKey, CellStatus, Result, Review, Row, Slot, SlotKey, Sources
from duale_tui.tables.stored import TableContent, TableSummary, Tally
from duale_tui.wording import Label

_UNASKED = Slot()


class Table:
    """Its summary and tally are always there. The rest is there once `Tables.load` has read it."""

    def __init__(self, summary: TableSummary) -> None:
        self.summary = summary
        self.sources = Sources()
        self.columns: Mapping[int, Column] = {}
        self.rows: dict[int, Row] = {}
        self.names: Mapping[int, str] = {}
        """The name of each row, in the order that they are listed."""
        self.slots: dict[SlotKey, Slot] = {}
        self.unsettled: set[SlotKey] = set()
        """The slots whose Task has no result."""
        self.followed: dict[SlotKey, TaskState] = {}
        """The Tasks that this process runs or follows."""
        self.read_to = -1
        """The revision up to which everything has been read."""
        self.version = 0
        """Goes up whenever a row, column or cell changes."""
        self.is_running_here = False
        self.unrecorded_pause = ""
        self.on_change: list[Callable[[SlotKey], None]] = []
        self.parts: Mapping[int, Sequence[Column]] = {}
        self.row_versions: dict[int, int] = {}
        """The version at which each row last changed."""
        self._reviews: dict[CellKey, Review] = {}
        self.reviewed_rows: set[int] = set()
        self._denied: frozenset[int] = frozenset()
        self._unrecorded: dict[TaskId, Result] = {}
        self._tallied: dict[SlotKey, tuple[CellStatus, int]] = {}
        self._counts: Counter[CellStatus] = Counter()
        self._doubtful = 0

    @property
    def table_id(self) -> int:
        return self.summary.table_id

    @property
    def name(self) -> str:
        return self.summary.name

    @property
    def is_loaded(self) -> bool:
        return self.read_to >= 0

    @property
    def is_running(self) -> bool:
        return self.is_running_here or bool(self.summary.feeders or self.followed)

    @property
    def pause(self) -> str:
        """The fault that paused it, if one did."""
        return self.summary.pause or self.unrecorded_pause

    @property
    def why_waiting(self) -> str:
        """What holds its running cells up, such as a rate limit."""
        here = (state.retry.reason for state in self.followed.values() if state.retry)
        return next(filter(None, [*here, *self.summary.feeders.values()]), "")

    @property
    def tally(self) -> Tally:
        return Tally(+self._counts, self._doubtful) if self.is_loaded else self.summary.tally or Tally(Counter(), 0)

    @property
    def label(self) -> Label:
        counts, doubtful = self.tally
        if self.is_running:
            return CELL_LABELS[CellStatus.RUNNING]
        if self.pause:
            return Label("‖", "Paused", "bad", self.pause)
        if self.summary.output_fault:
            return Label("✗", "Not written", "bad", self.summary.output_fault)
        if completed(counts) == counts.total():
            return NEEDS_REVIEW if doubtful else CELL_LABELS[CellStatus.ANSWERED]
        return Label("◐", "Incomplete", "bad" if counts[CellStatus.FAILED] else "doubt")

    @property
    def whole(self) -> "Selection":
        return Selection(self, self.names, tuple(self.columns.values()))

    def has(self, key: SlotKey) -> bool:
        return key[0] in self.rows and key[1] in self.columns

    def has_doubt(self, key: SlotKey) -> bool:
        return key in self._tallied and self._tallied[key][1] > 0

    def slot(self, key: SlotKey) -> Slot:
        return self.slots.get(key, _UNASKED)

    def cell(self, row_id: int, column: Column) -> Cell:
        """`column` may be one of a column's parts."""
        row, key = self.rows[row_id], (row_id, column.id)
        review = self._reviews.get((*key, column.part))
        return Cell(row, column, self.slot(key), review, self.progress(key), row.is_denied or row_id in self._denied)

    def cell_at(self, key: SlotKey) -> Cell:
        return self.cell(key[0], self.columns[key[1]])

    def take(self, content: TableContent, names: Mapping[int, str] | None) -> None:
        """Take in what has changed in the store. `names` comes with a new layout."""
        feeders_changed = content.summary.feeders.keys() != self.summary.feeders.keys()
        self.summary, self.read_to = content.summary, content.summary.revision
        if content.layout and names is not None:
            self.sources, self.names = content.layout.sources, names
            self.columns = {column.id: column for column in content.layout.columns}
            self.parts = {column.id: column.parts() for column in content.layout.columns}
            self.rows, self.slots, self._reviews, self._tallied = {}, {}, {}, {}
            self._counts, self._doubtful = Counter(), 0
            self.unsettled, self.reviewed_rows = set(), set()
            self.version += 1
        self.rows |= content.rows
        self._reviews |= content.reviews
        self.reviewed_rows |= {key[0] for key in content.reviews}
        for key, slot in content.slots.items():
            self._take_slot(key, slot)
        changed = {*content.slots, *(key[:2] for key in content.reviews), *self._keys_of(content.rows)}
        if feeders_changed:
            changed |= self.unsettled | {key for key, slot in self.slots.items() if slot.is_wanted}
        self.recount(changed)

    def take_attempt(self, key: SlotKey, attempt: Attempt) -> None:
        """Know of a Task that this process has just recorded, without waiting to read it back."""
        if self.slot(key).task_id != attempt.task_id:
            self._take_slot(key, self.slot(key)._replace(attempt=attempt, is_wanted=False))

    def hold_unrecorded(self, key: SlotKey, task_id: TaskId, result: Result) -> None:
        """Show a result that the store could not take, as on a full disk."""
        self._unrecorded[task_id] = result
        self._take_slot(key, self.slot(key))

    def deny(self, row_ids: Iterable[int]) -> None:
        """Hide these rows' cells in this process, whoever else may read them."""
        before, self._denied = self._denied, frozenset(row_ids)
        self.recount(self._keys_of(before ^ self._denied))

    def recount(self, keys: Iterable[SlotKey]) -> None:
        """Bring the tally up to date with these slots, and tell the listeners."""
        for key in filter(self.has, keys):
            if key in self._tallied:
                status, doubtful = self._tallied[key]
                self._counts[status] -= 1
                self._doubtful -= doubtful
            status, doubtful = self._tallied[key] = self._status_and_doubts(key)
            self._counts[status] += 1
            self._doubtful += doubtful
            self.version += 1
            self.row_versions[key[0]] = self.version
            for listener in self.on_change:
                listener(key)

    def _status_and_doubts(self, key: SlotKey) -> tuple[CellStatus, int]:
        row_id, column_id = key
        is_ordinary = not (row_id in self.reviewed_rows or row_id in self._denied or self.rows[row_id].fault)
        # All 100,000 cells of a new table are such, and making each `Cell` would take seconds.
        if is_ordinary and self.slot(key).attempt is None:
            return self.progress(key) or CellStatus.NOT_RUN, 0
        cells = [self.cell(row_id, part) for part in self.parts[column_id]]
        return cells[0].status, sum(bool(cell.doubts) for cell in cells)

    def _keys_of(self, row_ids: Iterable[int]) -> list[SlotKey]:
        return [(row_id, column_id) for row_id in row_ids for column_id in self.columns]

    def _take_slot(self, key: SlotKey, slot: Slot) -> None:
        attempt = slot.attempt
        if attempt and attempt.task_id in self._unrecorded:
            slot = slot._replace(attempt=attempt._replace(result=self._unrecorded[attempt.task_id]))
        self.slots[key] = slot
        if slot.attempt and slot.attempt.result is None:
            self.unsettled.add(key)
        else:
            self.unsettled.discard(key)

    def progress(self, key: SlotKey) -> CellStatus | None:
        if key in self.followed:
            return CellStatus.WAITING if self.followed[key].submission is Submission.QUEUED else CellStatus.RUNNING
        slot, feeders = self.slot(key), self.summary.feeders
        if slot.attempt and slot.attempt.result is None and slot.attempt.owner_id in feeders:
            return CellStatus.RUNNING if slot.attempt.is_accepted else CellStatus.WAITING
        return CellStatus.WAITING if slot.is_wanted and feeders else None


@dataclass(frozen=True)
class Selection:
    """Some of a table's rows and columns, in order: those that a command names, or those that a filter leaves."""

    table: Table
    names: Mapping[int, str]
    """The name of each row, by its ID."""
    asked: Sequence[Column]
    started: Collection[SlotKey] = ()
    """The slots that were given a new Task when it was made."""

    @cached_property
    def columns(self) -> list[Column]:
        """The columns as they are shown."""
        return [part for column in self.asked for part in column.parts()]

    def slot_keys(self) -> Iterator[SlotKey]:
        keys = ((row_id, column.id) for row_id in self.names for column in self.asked)
        return filter(self.table.has, keys)

    def row_cells(self, row_id: int) -> list[Cell]:
        return [self.table.cell(row_id, column) for column in self.columns]

    def cells_by_name(self) -> dict[str, list[Cell]]:
        """Return every row's cells as they are now, for work in a thread."""
        return {name: self.row_cells(row_id) for row_id, name in self.names.items() if row_id in self.table.rows}

    def tally(self) -> Tally:
        counts = Counter(self.table.cell_at(key).status for key in self.slot_keys())
        return Tally(counts, sum(bool(cell.doubts) for cells in self.cells_by_name().values() for cell in cells))


def row_outcome(cells: Sequence[Cell]) -> str:
    """Return `completed` or what went wrong, and then which cells need review and why, or rest on part of a file."""
    faults: dict[str, list[int]] = {}
    remarks: dict[str, list[int]] = {}
    for index, cell in enumerate(cells):
        if not cell.is_completed:
            faults.setdefault(cell.outcome, []).append(index)
        for remark in filter(None, [*cell.review_remarks, cell.partial_reading]):
            remarks.setdefault(remark, []).append(index)

    def with_columns(texts: dict[str, list[int]]) -> list[str]:
        return [text if len(at) == len(cells) else f"{_naming(cells, at)} {text}" for text, at in texts.items()]

    return "; ".join([*(with_columns(faults) or ["completed"]), *with_columns(remarks)])


def _naming(cells: Sequence[Cell], indexes: list[int]) -> str:
    """A column that is named by its whole question goes by its number."""
    columns = [cells[index].column for index in indexes]
    if all(column.name != column.question for column in columns):
        return ", ".join(column.name for column in columns)
    noun = "question" if len(indexes) == 1 else "questions"
    return f"{noun} {', '.join(str(index + 1) for index in indexes)}"
