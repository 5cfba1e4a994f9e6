"""Rows of runs on Textual's Line API, which cost the same with ten rows as with a hundred thousand.

`LineView` is under every answer, document, list and grid. It is given only the rows in view, and repaints those that
differ from last time. It replaces `render_lines`, so that a row keeps its Strip, and the escape codes cached in that,
while it scrolls. Textual does not promise that this works, so check it on an upgrade.
"""

from collections.abc import Sequence
from itertools import groupby, zip_longest
from typing import TypeAlias

from rich.segment import Segment
from textual import events
from textual.binding import Binding
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from duale_tui.ui.text.palette import Palette
from duale_tui.ui.text.runs import Row, Run, on_ground, styled
from duale_tui.ui.text.viewport import scrollbar_thumb

WHEEL_ROWS = 3
ROW_BINDINGS = (
    Binding("j,down", "move(1)", "Down", id="rows.down"),
    Binding("k,up", "move(-1)", "Up", id="rows.up"),
    Binding("pagedown", "page(1)", "Page down", id="rows.page_down"),
    Binding("pageup", "page(-1)", "Page up", id="rows.page_up"),
    Binding("g,home", "top", "Go to the top", id="rows.top"),
    Binding("G,end", "end", "Go to the end", id="rows.end"),
)

_Line: TypeAlias = tuple[Row, bool]
"""A row, and whether the scrollbar's thumb covers its last cell."""
_BLANK: _Line = (), False


class LineView(Widget):
    ALLOW_SELECT = False
    DEFAULT_CSS = "LineView { background: $background; }"

    def __init__(self) -> None:
        super().__init__()
        self.auto_links = False
        self._lines: list[_Line] = []
        self._strips: dict[_Line, Strip] = {}
        self._palette: Palette | None = None

    def paint(self, rows: Sequence[Row], thumb: range = range(0)) -> None:
        """Show these rows from the top, with the scrollbar's thumb on those of `thumb`."""
        before = self._lines
        self.set_rows(rows, thumb)
        differs = [old != new for old, new in zip_longest(before, self._lines, fillvalue=_BLANK)]
        regions, y = [], 0
        for changed, stretch in groupby(differs):
            height = len(list(stretch))
            if changed:
                regions.append(Region(0, y, self.size.width, height))
            y += height
        if regions:
            self.refresh(*regions)

    def set_rows(self, rows: Sequence[Row], thumb: range = range(0)) -> None:
        """As `paint`, for a caller that Textual is painting already."""
        self._lines = [(row, y in thumb) for y, row in enumerate(rows)]
        if len(self._strips) > 2 * len(rows):
            self._strips = {line: self._strips[line] for line in self._lines if line in self._strips}

    def render_lines(self, crop: Region) -> list[Strip]:
        if any(self.styles.gutter):  # Textual draws the border and the padding, and calls `render_line` for the rest
            return super().render_lines(crop)
        width, palette = self.outer_size.width, self._current_palette()
        strips = [self._strip(y, width, palette) for y in crop.line_range]
        if crop.column_span == (0, width):
            return strips
        return [strip.crop(crop.x, crop.right) for strip in strips]

    def render_line(self, y: int) -> Strip:
        return self._strip(y, self.size.width, self._current_palette())

    def _strip(self, y: int, width: int, palette: Palette) -> Strip:
        line = self._lines[y] if y < len(self._lines) else _BLANK
        strip = self._strips.get(line)
        if strip is None or strip.cell_length != width:
            row, has_thumb = line
            thumb = [Segment("▐", palette.style(("thumb",)))] if has_thumb and width else []
            segments = [Segment(run.text, palette.style(run.roles)) for run in row if run.text]
            segments = Segment.adjust_line_length(segments, width - len(thumb), palette.style(()))
            strip = self._strips[line] = Strip(Segment.simplify(segments + thumb), width)
        return strip

    def _current_palette(self) -> Palette:
        variables, (_, background) = self.app.theme_variables, self.background_colors
        palette = self._palette
        if palette is None or palette.variables is not variables or palette.background != background:
            palette = Palette(variables, background, self.get_line_filters(), no_color=self.app.no_color)
            self._palette, self._strips = palette, {}
        return palette


class RowView(LineView, can_focus=True):
    """A list with a cursor. Subclasses give `row_count` and `row`, and call `sync` when either may have changed.

    For a list of a few hundred rows that seldom change, Textual's `OptionList` is simpler.
    """

    BINDINGS = [*ROW_BINDINGS]

    def __init__(self) -> None:
        super().__init__()
        self.cursor = 0
        self.top = 0

    @property
    def row_count(self) -> int:
        raise NotImplementedError

    def row(self, index: int, width: int) -> Row:
        """Return a row that is exactly `width` cells wide."""
        raise NotImplementedError

    @property
    def cursor_ground(self) -> str:
        return "cursor" if self.has_focus else "stripe"

    @property
    def shows_cursor(self) -> bool:
        return True

    def rows_in_view(self) -> Sequence[int]:
        """Return the index of the row on each line. A subclass may keep some rows in view as the others scroll."""
        return range(self.top, min(self.row_count, self.top + self.size.height))

    def cursor_moved(self) -> None:
        """Called after the user has moved the cursor or scrolled."""

    def row_clicked(self, x: int, *, twice: bool) -> None:
        """Called after a click has put the cursor on a row."""

    def sync(self) -> None:
        """Repaint the rows in view that changed."""
        (width, height), count = self.size, self.row_count
        self.cursor = max(0, min(self.cursor, count - 1))
        self.top = max(0, min(self.top, count - height))
        rows: list[Row] = []
        for index in self.rows_in_view():
            row = self.row(index, max(0, width - 2))
            if index == self.cursor and self.shows_cursor:
                mark = styled("▌", "active" if self.has_focus else "faint")  # it shows where there is no colour
                rows.append(on_ground((mark, *row, Run(" ")), self.cursor_ground))
            else:
                rows.append((Run(" "), *row))
        self.paint(rows, scrollbar_thumb(height, self.top, height, count))

    def reveal_cursor(self) -> None:
        """Scroll until the cursor is in view. A view with no height yet does it when it is resized."""
        if self.size.height:
            self.top = max(min(self.top, self.cursor), self.cursor - self.size.height + 1)

    def move_to(self, index: int) -> None:
        self.cursor = max(0, min(index, self.row_count - 1))
        self.reveal_cursor()
        self.cursor_moved()
        self.sync()

    def action_move(self, rows: int) -> None:
        self.move_to(self.cursor + rows)

    def action_page(self, pages: int) -> None:
        self.move_to(self.cursor + pages * max(1, self.size.height - 1))

    def action_top(self) -> None:
        self.move_to(0)

    def action_end(self) -> None:
        self.move_to(self.row_count - 1)

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is None:
            return
        if offset.x == self.size.width - 1 and self.row_count > self.size.height:
            self.move_to(round((self.row_count - 1) * offset.y / max(1, self.size.height - 1)))
        elif offset.y < len(self.rows_in_view()):
            self.move_to(self.rows_in_view()[offset.y])
            self.row_clicked(offset.x - 1, twice=event.chain == 2)

    def on_mouse_scroll_down(self) -> None:
        self._scroll_rows(WHEEL_ROWS)

    def on_mouse_scroll_up(self) -> None:
        self._scroll_rows(-WHEEL_ROWS)

    def _scroll_rows(self, rows: int) -> None:
        self.top += rows
        self.cursor_moved()
        self.sync()

    def on_resize(self) -> None:
        self.reveal_cursor()
        self.sync()

    def watch_has_focus(self, has_focus: bool) -> None:
        super().watch_has_focus(has_focus)
        self.sync()
