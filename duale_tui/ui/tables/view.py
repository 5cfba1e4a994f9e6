"""What the grid shows of a table: which rows in which order, where the cursor is, and the words in each cell."""

import re
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from rich.cells import cell_len, chop_cells

from duale_tui.tables.cell import CELL_LABELS, Cell
from duale_tui.tables.columns import Column, ColumnType
from duale_tui.tables.model import CellKey, CellStatus, Review, SlotKey, Verdict
from duale_tui.tables.rows import FolderChanges
from duale_tui.tables.table import Selection, Table
from duale_tui.tables.values import Value, sort_key, value_filter, without_markup
from duale_tui.text.cleaning import one_line
from duale_tui.text.words import has_words
from duale_tui.ui.text.runs import fit
from duale_tui.wording import Label

GLANCE_CHARACTERS = 600
CHANGED = Label("Δ", "Changed", "active", "Its answer differs from the one before it was last run.")


def _glance(answer: str) -> str:
    """Return an answer as one line. A title is left out, as it would fill the cell and only repeat the question."""
    start = re.sub(r"\A\s*#{1,6} .*\n+(?=.)", "", answer[: 2 * GLANCE_CHARACTERS])
    return one_line(without_markup(start), GLANCE_CHARACTERS)


def label_of(cell: Cell) -> Label:
    """Return what is most worth knowing of a cell: a person's verdict, a doubt, or else its status."""
    if cell.status.is_busy or not cell.has_answer:
        return CELL_LABELS[cell.status]
    return cell.mark or (CELL_LABELS[cell.status] if cell.earlier_text is None else CHANGED)


def words_of(cell: Cell) -> tuple[str, str]:
    """Return what the grid shows in a cell, and its tone."""
    label = label_of(cell)
    if cell.status.is_busy or not cell.has_answer:
        has_cause = label.tone in ("bad", "doubt") and cell.fault
        return f"{label}: {one_line(cell.fault)}" if has_cause else str(label), label.tone
    if cell.value is None:
        word = CELL_LABELS[CellStatus.NOT_SAID if cell.is_corrected else cell.status].word
        has_quoted = cell.quotations and not cell.is_corrected
        return f"{label.symbol} {'No value' if has_quoted else word}", label.tone
    text = _glance(cell.text) if cell.column.type is ColumnType.PROSE else one_line(cell.text, GLANCE_CHARACTERS)
    return (text, "plain") if label is CELL_LABELS[CellStatus.ANSWERED] else (f"{label.symbol} {text}", label.tone)


def heading_of(column: Column) -> str:
    return one_line(f"{column.name} ({column.unit})" if column.unit else column.name)


def short_name(name: str, room: int) -> str:
    """A name that is too long loses its folders, and then its middle, since names often differ only at one end."""
    name = one_line(name, 1000)
    folders = name.split("/")
    while cell_len(name) > room and len(folders) > 1:
        folders = folders[1:]
        name = "/".join(["…", *folders])
    if cell_len(name) <= room:
        return name
    tail = chop_cells(name[::-1], max(2, room // 3))[0][::-1]
    return fit(folders[-1], room - cell_len(tail)).rstrip() + tail


class Condition(NamedTuple):
    text: str
    test: Callable[[Value], bool]


class GridView:
    """It outlives its screen, so that coming back from a cell's pane finds the grid as it was left."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.whole = table.whole
        self.row_ids: list[int] = []
        self.row = self.top = self.left = 0
        self.column = 0
        """The cursor's, among the table's columns. -1 is the documents' names."""
        self.words = ""
        self.conditions: dict[str, Condition] = {}
        """What the values of some columns must be, by the column's name."""
        self.sorted_by: Column | None = None
        """None is the documents' names."""
        self.is_descending = False
        self.row_height: int | None = None
        """None leaves it to the room that there is."""
        self.is_reviewing = False
        self.undoable: list[tuple[CellKey, Review]] = []
        """Each review that was made here, as the one that it replaced."""
        self.folder_changes = FolderChanges()
        self.updated: Collection[SlotKey] = ()
        """The slots that were last run from here."""
        self._listed_version = -1
        self.relist()

    @property
    def columns(self) -> list[Column]:
        return self.whole.columns

    @property
    def is_filtered(self) -> bool:
        return bool(self.words or self.conditions)

    @property
    def row_id(self) -> int | None:
        return self.row_ids[self.row] if self.row_ids else None

    @property
    def cell(self) -> Cell | None:
        """The one under the cursor. On a document's name, it is the row's first."""
        if self.row_id is None or self.row_id not in self.table.rows:
            return None
        return self.table.cell(self.row_id, self.columns[max(0, self.column)])

    @property
    def title(self) -> str:
        """What to call the Task of the cell under the cursor. Its question alone would fit the whole column."""
        cell = self.cell
        if cell is None:
            return ""
        return f"{short_name(self.whole.names[cell.row.id], 40)} · {one_line(cell.column.question, 190)}"

    @property
    def row_keys(self) -> list[SlotKey]:
        return [(self.row_id, column.id) for column in self.whole.asked] if self.row_id else []

    @property
    def shown(self) -> Selection:
        return Selection(self.table, {row_id: self.whole.names[row_id] for row_id in self.row_ids}, self.whole.asked)

    @property
    def has_new_layout(self) -> bool:
        return self.whole.names is not self.table.names

    @property
    def has_stale_order(self) -> bool:
        return bool(self.is_filtered or self.sorted_by) and self._listed_version != self.table.version

    def relist(self) -> None:
        """Apply the filters and the order. The cursor stays on its document, so that no key acts on another."""
        selected = self.row_id
        self.whole, self._listed_version = self.table.whole, self.table.version
        self.longest_name = max(map(len, self.whole.names.values()), default=0)
        by_name = {column.name: column for column in self.columns}
        self.sorted_by = by_name.get(self.sorted_by.name) if self.sorted_by else None
        self.conditions = {name: condition for name, condition in self.conditions.items() if name in by_name}
        row_ids = [*self.whole.names]
        for name, condition in self.conditions.items():
            row_ids = [each for each in row_ids if _meets(self.table.cell(each, by_name[name]), condition)]
        if self.words:
            row_ids = [each for each in row_ids if self._has_words(each)]
        was_at = self.row
        self.row_ids = self._in_order(row_ids)
        self.row = self.row_ids.index(selected) if selected in row_ids else max(0, min(self.row, len(row_ids) - 1))
        self.top += self.row - was_at
        self.column = min(self.column, len(self.columns) - 1)

    def sort(self) -> None:
        """Sort by the cursor's column, then the other way, then by name again."""
        column = self.columns[self.column] if self.column >= 0 else None
        if column != self.sorted_by:
            self.sorted_by, self.is_descending = column, False
        elif self.is_descending:
            self.sorted_by, self.is_descending = None, False
        else:
            self.is_descending = True
        self.relist()
        self.row = self.top = 0

    def set_condition(self, column: Column, text: str) -> None:
        """Filter by one column, or raise `ValueTypeError`. Blank text lifts that filter."""
        if text:
            self.conditions[column.name] = Condition(text, value_filter(column, text))
        else:
            self.conditions.pop(column.name, None)
        self.relist()

    def next_to_review(self, *, from_here: bool = False) -> tuple[int, int] | None:
        """Return the row and column of the next cell that nobody has settled. Doubtful ones come first."""
        for only_doubtful in (True, False):
            for row, column in self._places_onward(from_here=from_here):
                row_id, shown = self.row_ids[row], self.columns[column]
                if only_doubtful and not self.table.has_doubt((row_id, shown.id)):
                    continue
                cell = self.table.cell(row_id, shown)
                is_settled = cell.is_vouched_for or (cell.review.verdict is Verdict.FLAGGED and not cell.why_stale)
                if cell.has_answer and not is_settled and (cell.doubts or not only_doubtful):
                    return row, column
        return None

    def place_of(self, key: CellKey) -> tuple[int, int] | None:
        columns = [(column.id, column.part) for column in self.columns]
        is_shown = key[0] in self.row_ids and key[1:] in columns
        return (self.row_ids.index(key[0]), columns.index(key[1:])) if is_shown else None

    def _places_onward(self, *, from_here: bool) -> Iterator[tuple[int, int]]:
        width, count = len(self.columns), len(self.columns) * len(self.row_ids)
        start = self.row * width + max(0, self.column) + (0 if from_here else 1)
        return (divmod((start + step) % count, width) for step in range(count))

    def _in_order(self, row_ids: list[int]) -> list[int]:
        column = self.sorted_by
        if column is None:
            return row_ids[::-1] if self.is_descending else row_ids
        cells = [self.table.cell(row_id, column) for row_id in row_ids]
        answered = [cell for cell in cells if cell.value is not None]
        answered.sort(key=lambda cell: sort_key(column, cell.value), reverse=self.is_descending)
        # Cells with no answer come last in either direction, grouped by why.
        rest = sorted((cell for cell in cells if cell.value is None), key=lambda cell: cell.status)
        return [cell.row.id for cell in (*answered, *rest)]

    def _has_words(self, row_id: int) -> bool:
        parts = [self.whole.names[row_id]]
        for cell in self.whole.row_cells(row_id):
            parts += [label_of(cell).word, CELL_LABELS[cell.status].word, cell.text or cell.fault, cell.review.note]
            parts += [*cell.doubts, "" if cell.earlier_text is None else CHANGED.word]
        return has_words(" ".join(parts), self.words)


def _meets(cell: Cell, condition: Condition) -> bool:
    return cell.has_answer and condition.test(cell.value)
