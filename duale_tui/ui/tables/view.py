"""What the grid shows of a table: which rows in which order, where the cursor is, and the words in each cell."""

import re
from functools import lru_cache
from typing import Any

from rich.cells import cell_len, chop_cells

from duale_tui.tables.documents import natural_order
from duale_tui.tables.store import CellKey, CellStatus
from duale_tui.tables.table import CELL_LABELS, Column, Selection, Table, as_text, without_markup
from duale_tui.tables.tables import Tables
from duale_tui.text.cleaning import one_line
from duale_tui.ui.text.runs import fit
from duale_tui.wording import Label

GLANCE_CHARACTERS = 600
WAITING = Label("○", "Waiting", "quiet")


@lru_cache(maxsize=2048)
def glance(answer: str) -> str:
    """Return an answer as one line. A title is left out, as it would fill the cell and only repeat the question."""
    start = re.sub(r"\A\s*#{1,6} .*\n+(?=.)", "", answer[: 2 * GLANCE_CHARACTERS])
    return one_line(without_markup(start), GLANCE_CHARACTERS)


def short_name(name: str, room: int) -> str:
    """A name that is too long loses its folders, and then its middle, since names often differ only at one end."""
    name = one_line(name, 1000)
    folders = name.split("/")
    while cell_len(name) > room and len(folders) > 1:
        name = "/".join(["…", *(folders := folders[1:])])
    if cell_len(name) <= room:
        return name
    tail = chop_cells(name[::-1], max(2, room // 3))[0][::-1]
    return fit(folders[-1], room - cell_len(tail)).rstrip() + tail


class GridView:
    """It outlives its screen, so that coming back from a cell's pane finds the grid as it was left."""

    def __init__(self, table: Table, tables: Tables) -> None:
        self.table, self.tables = table, tables
        self.whole = table.whole
        self.paths: list[str] = []
        self.row = self.top = self.left = 0
        self.column = 0
        """The cursor's, among the table's columns. -1 is the documents' names."""
        self.words = ""
        self.sorted_by: Column | None = None
        """None is the documents' names."""
        self.is_descending = False
        self.row_height: int | None = None
        """None leaves it to the room that there is."""
        self._listed_version = -1
        self.relist()

    @property
    def columns(self) -> list[Column]:
        return self.whole.columns

    @property
    def path(self) -> str | None:
        return self.paths[self.row] if self.paths else None

    @property
    def key(self) -> CellKey | None:
        """The cell under the cursor. On a document's name, it is the row's first."""
        return (self.path, self.columns[max(0, self.column)].question) if self.path else None

    @property
    def title(self) -> str:
        """What to call the Task of the cell under the cursor. Its question alone would fit the whole column."""
        return f"{short_name(self.whole.rows[key[0]], 40)} · {one_line(key[1], 190)}" if (key := self.key) else ""

    @property
    def row_keys(self) -> list[CellKey]:
        return [(self.path, question) for question in self.whole.questions] if self.path else []

    @property
    def shown(self) -> Selection:
        whole = self.whole
        return Selection(self.table, {path: whole.rows[path] for path in self.paths}, whole.questions, whole.schema)

    @property
    def has_new_layout(self) -> bool:
        return self.whole.rows is not self.table.rows or self.whole.questions != self.table.summary.definition.questions

    @property
    def has_stale_order(self) -> bool:
        return bool(self.words or self.sorted_by) and self._listed_version != self.table.version

    def relist(self) -> None:
        """Apply the filter and the order. The cursor stays on its document, so that no key acts on another."""
        selected, self.whole, self._listed_version = self.path, self.table.whole, self.table.version
        self.sorted_by = self.sorted_by if self.sorted_by in self.columns else None
        words = self.words.casefold().split()
        paths = [path for path in self.whole.rows if not words or self._has_all(path, words)]
        if column := self.sorted_by:
            values = {path: self.whole.value(path, column) for path in paths}
            answered = [path for path in paths if values[path] is not None]
            answered.sort(key=lambda path: _order(values[path]), reverse=self.is_descending)
            # Cells with no answer come last in either direction, grouped by why.
            rest = (path for path in paths if values[path] is None)
            paths = answered + sorted(rest, key=lambda path: self.label(path, column).word)
        elif self.is_descending:
            paths.reverse()
        self.paths, was_at = paths, self.row
        self.row = paths.index(selected) if selected in paths else max(0, min(self.row, len(paths) - 1))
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

    def stamp(self, key: CellKey) -> tuple[int, bool]:
        """Return a value that changes whenever the cell does."""
        return self.table.cell(key).revision, self.is_waiting(key)

    def is_waiting(self, key: CellKey) -> bool:
        is_started = self.table.cell(key).status is CellStatus.RUNNING
        return self.tables.is_queued(self.table, key) if is_started else self.tables.is_waiting(self.table, key)

    def label(self, path: str, column: Column) -> Label:
        key = path, column.question
        status = self.table.cell(key).status
        if self.is_waiting(key):
            return WAITING
        if status is CellStatus.ANSWERED and column.property and self.whole.value(path, column) is None:
            status = CellStatus.NOT_SAID
        return CELL_LABELS[status]

    def _has_all(self, path: str, words: list[str]) -> bool:
        parts = [self.whole.rows[path]]
        for column in self.columns:
            cell = self.table.cell((path, column.question))
            parts += [self.label(path, column).word, self.whole.text(path, column) or cell.text]
        text = " ".join(parts).casefold()
        return all(word in text for word in words)


def _order(value: Any) -> tuple[float, list[str | int]]:
    if type(value) in (int, float):
        return value, []
    return float("inf"), natural_order(glance(as_text(value))[:80].lstrip("\"'“‘ "))
