"""The grid, on the Line API. It costs the same with ten rows as with a hundred thousand."""

from collections.abc import Callable, Sequence

from rich.cells import cell_len, chop_cells
from textual import events
from textual.binding import Binding
from textual.message import Message

from duale_tui.tables.cell import CELL_LABELS, REVIEW_LABELS, Cell
from duale_tui.tables.columns import ColumnType
from duale_tui.tables.model import CellStatus, Verdict
from duale_tui.ui.tables.view import GridView, heading_of, label_of, short_name, words_of
from duale_tui.ui.text.rows import ROW_BINDINGS, WHEEL_ROWS, LineView
from duale_tui.ui.text.runs import Row, fit, styled, width_of, wrap_to_box
from duale_tui.ui.text.viewport import scrollbar_thumb
from duale_tui.wording import Label

MIN_PROSE_COLUMN = 23
MIN_VALUE_COLUMN = 15
MAX_ROW_HEIGHT = 4
_RULE = 3
"""The cells between two columns."""
_SYMBOL = 2
"""The cells of a row's status symbol."""
_URGENCY = ("active", "bad", "doubt", "quiet", "good")


def _row_label(cells: Sequence[Cell]) -> Label:
    """Return the most urgent of a row's statuses and doubts. It is checked only once all its cells are."""
    if all(cell.is_vouched_for for cell in cells):
        return REVIEW_LABELS[Verdict.CHECKED]
    labels = [label_of(cell) for cell in cells if cell.doubts or not (cell.is_completed or cell.is_vouched_for)]
    return min(labels, key=lambda label: _URGENCY.index(label.tone), default=CELL_LABELS[CellStatus.ANSWERED])


def _wrap_name(name: str, width: int, height: int) -> tuple[str, ...]:
    lines: list[str] = []
    rest = short_name(name, width * height)
    while cell_len(rest) > width > 1 and len(lines) < height - 1:
        line = chop_cells(rest, width)[0]
        # It breaks after a separator, if what is left then still fits.
        early = line[: max(map(line.rfind, "/-_ ")) + 1]
        lines.append(early if early and cell_len(rest[len(early) :]) <= width * (height - len(lines) - 1) else line)
        rest = rest[len(lines[-1]) :]
    return tuple(fit(line, width) for line in [*lines, rest, *[""] * height][:height])


class CellGrid(LineView, can_focus=True):
    DEFAULT_CSS = "CellGrid { height: 1fr; }"
    BINDINGS = [
        *ROW_BINDINGS,
        Binding("h,left", "move(0, -1)", "Previous column", id="table.left"),
        Binding("l,right", "move(0, 1)", "Next column", id="table.right"),
        Binding("S", "sort", "Sort", id="table.sort", tooltip="Sort by this column, the other way, or by name again"),
        Binding("w", "row_height", "Row height", id="table.rows", tooltip="Show more or fewer lines of each answer"),
    ]

    class Chosen(Message):
        """A cell was double-clicked."""

    def __init__(self, view: GridView, on_move: Callable[[], None]) -> None:
        """`on_move` is no message, so that what follows the cursor is painted in the same frame."""
        super().__init__()
        self.view, self._on_move = view, on_move
        self._rows: dict[object, list[Row]] = {}
        self._rows_of = view.whole
        self._name_width = self._column_width = self._columns_in_view = self._header_height = self._row_height = 1

    @property
    def columns_in_view(self) -> range:
        return range(self.view.left, min(len(self.view.columns), self.view.left + self._columns_in_view))

    @property
    def _rows_in_view(self) -> int:
        return max(1, (self.size.height - self._header_height - 1) // self._row_height)

    def draw(self, *, reveal: bool = False) -> None:
        """Repaint the lines in view that changed."""
        view, (width, height) = self.view, self.size
        if not (width and height):
            return
        if view.has_new_layout:
            view.relist()
        self._measure(width, height)
        if reveal:
            view.top = max(min(view.top, view.row), view.row - self._rows_in_view + 1)
            if view.column >= 0:
                view.left = max(min(view.left, view.column), view.column - self._columns_in_view + 1)
        view.top = max(0, min(view.top, len(view.row_ids) - self._rows_in_view))
        view.left = max(0, min(view.left, len(view.columns) - self._columns_in_view))
        if self._rows_of is not view.whole:
            self._rows, self._rows_of = {}, view.whole
        geometry = width, self._name_width, self._column_width, self._row_height, self.columns_in_view
        indexes = range(view.top, min(len(view.row_ids), view.top + self._rows_in_view + 1))
        stamps = {(geometry, self._stamp(index)): index for index in indexes}
        self._rows = {stamp: self._rows.get(stamp) or self._row(index) for stamp, index in stamps.items()}
        body = [line for row in self._rows.values() for line in row]
        body = body or [(styled(" No row passes the filter.", "quiet"),)]
        header = self._header()
        thumb = scrollbar_thumb(height - len(header), view.top, self._rows_in_view, len(view.row_ids))
        self.paint(header + body, range(thumb.start + len(header), thumb.stop + len(header)))

    def _stamp(self, index: int) -> object:
        """Return a value that changes whenever the row has to be drawn again."""
        view, row_id = self.view, self.view.row_ids[index]
        return row_id, index % 2, view.column if index == view.row else None, view.table.row_versions.get(row_id)

    def _measure(self, width: int, height: int) -> None:
        view = self.view
        has_prose = any(column.type is ColumnType.PROSE for column in view.columns)
        least = MIN_PROSE_COLUMN if has_prose else MIN_VALUE_COLUMN
        # Names get a quarter, or else whatever a few roomy columns leave.
        spare = width - _SYMBOL - 2 - len(view.columns) * (2 * least + _RULE)
        self._name_width = max(min(view.longest_name, max(min(width // 4, 44), spare)), min(14, width // 4), 2)
        room = width - self._name_width - _SYMBOL - 2
        self._columns_in_view = max(1, min(len(view.columns), room // (least + _RULE)))
        self._column_width = max(4, room // self._columns_in_view - _RULE)
        is_long = any(cell_len(heading_of(column)) > self._column_width - 2 for column in view.columns)
        self._header_height = 2 if is_long and height > 8 else 1
        fitting = (height - self._header_height - 1) // max(1, len(view.whole.names))
        usual = 2 if has_prose and height >= 20 else 1
        roomy = min(MAX_ROW_HEIGHT if has_prose else 2, max(usual, fitting))
        self._row_height = max(1, min(view.row_height or roomy, height - 3))

    def _header(self) -> list[Row]:
        view, height = self.view, self._header_height
        arrow = " ▼" if view.is_descending else " ▲"
        name = f"Document{arrow}" if view.sorted_by is None and view.is_descending else "Document"
        look = "chosen" if view.column < 0 else "strong"
        lines = [[styled(" " * (1 + _SYMBOL) + line, look)] for line in wrap_to_box(name, self._name_width, height)]
        rule = "─" * (1 + _SYMBOL + self._name_width)
        for index in self.columns_in_view:
            column, look = view.columns[index], "chosen" if index == view.column else "strong"
            mark = arrow if column == view.sorted_by else "  "
            for y, text in enumerate(wrap_to_box(heading_of(column), self._column_width - 2, height)):
                lines[y] += [styled(" │ ", "faint"), styled(text + ("  " if y else mark), look)]
            rule += "─┼─" + "─" * self._column_width
        return [*map(tuple, lines), (styled(rule.ljust(self.size.width, "─"), "faint"),)]

    def _row(self, index: int) -> list[Row]:
        view, height, row_id = self.view, self._row_height, self.view.row_ids[index]
        is_current = index == view.row
        ground = "near cursor" if is_current else "stripe" if index % 2 else "plain"
        cells = view.whole.row_cells(row_id)
        label = _row_label(cells)
        name_ground = "cursor" if is_current and view.column < 0 else ground
        # The marks show the cursor where there is no colour.
        lines = [
            [
                styled("▌" if is_current else " ", "active", name_ground),
                styled("  " if y else f"{label.symbol} ", label.tone, name_ground),
                styled(text, "strong" if is_current else "plain", name_ground),
                styled(" ", "faint", name_ground),
            ]
            for y, text in enumerate(_wrap_name(view.whole.names[row_id], self._name_width, height))
        ]
        for number in self.columns_in_view:
            text, look = words_of(cells[number])
            is_cursor = is_current and number == view.column
            own = "cursor" if is_cursor else ground
            for y, line in enumerate(wrap_to_box(text, self._column_width, height)):
                lines[y] += [
                    styled("▌", "active", own) if is_cursor else styled("│", "faint", ground),
                    styled(f" {line} ", look, own),
                ]
        spare = self.size.width - width_of(lines[0])
        return [(*line, styled(" " * spare, "plain", ground)) for line in lines]

    def move_to(self, row: int, column: int) -> None:
        view = self.view
        view.row, view.column = max(0, min(row, len(view.row_ids) - 1)), max(-1, min(column, len(view.columns) - 1))
        self.draw(reveal=True)
        self._on_move()

    def action_move(self, rows: int, columns: int = 0) -> None:
        self.move_to(self.view.row + rows, self.view.column + columns)

    def action_page(self, pages: int) -> None:
        self.view.top += pages * self._rows_in_view
        self.action_move(pages * self._rows_in_view, 0)

    def action_top(self) -> None:
        self.move_to(0, self.view.column)

    def action_end(self) -> None:
        self.move_to(len(self.view.row_ids), self.view.column)

    def action_sort(self) -> None:
        self.view.sort()
        self.action_move(0, 0)

    def action_row_height(self) -> None:
        self.view.row_height = next((height for height in (2, 4, 8) if height > self._row_height), 1)
        if self.view.row_height > self.size.height - 3:
            self.view.row_height = 1
        self.action_move(0, 0)

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is None:
            return
        view, x, y = self.view, offset.x - self._name_width - _SYMBOL - 2, offset.y - self._header_height - 1
        column = -1 if x < 0 else min(view.left + x // (self._column_width + _RULE), self.columns_in_view[-1])
        row = view.top + y // self._row_height
        if y < 0:
            view.column = column
            self.action_sort()
        elif offset.x == self.size.width - 1 and len(view.row_ids) > self._rows_in_view:
            self.move_to(len(view.row_ids) * y // max(1, self.size.height - self._header_height - 2), view.column)
        elif row < len(view.row_ids):
            self.move_to(row, column)
            if event.chain == 2:
                self.post_message(self.Chosen())

    def on_mouse_scroll_down(self) -> None:
        self.view.top += max(1, WHEEL_ROWS // self._row_height)
        self.draw()

    def on_mouse_scroll_up(self) -> None:
        self.view.top -= max(1, WHEEL_ROWS // self._row_height)
        self.draw()

    def on_resize(self) -> None:
        self.action_move(0, 0)
