"""Rows of text on Textual's Line API, which cost the same with ten rows as with a hundred thousand."""

from collections.abc import Hashable
from typing import ClassVar, Generic, TypeAlias, TypeVar

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.binding import Binding
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

Run: TypeAlias = tuple[str, str]
"""Clean text, and the name of its look: a tone, `plain`, `strong` or `faint`."""
Row: TypeAlias = tuple[Run, ...]
L = TypeVar("L", bound=Hashable)

_LOOKS = ("active", "good", "bad", "doubt", "quiet", "plain", "strong", "faint")
WHEEL_ROWS = 3
ROW_BINDINGS = (
    Binding("j,down", "move(1)", "Down", id="rows.down"),
    Binding("k,up", "move(-1)", "Up", id="rows.up"),
    Binding("pagedown", "page(1)", "Page down", id="rows.page_down"),
    Binding("pageup", "page(-1)", "Page up", id="rows.page_up"),
    Binding("g,home", "top", "Go to the top", id="rows.top"),
    Binding("G,end", "end", "Go to the end", id="rows.end"),
)


def fit(text: str, width: int) -> str:
    """Pad or shorten `text` to exactly `width` cells."""
    if cell_len(text) <= width:
        return set_cell_size(text, width)
    return set_cell_size(set_cell_size(text, width - 1).rstrip() + "…", width) if width > 0 else ""


def scrollbar_thumb(height: int, top: int, in_view: int, count: int) -> range:
    """Return the rows that the thumb covers, in a scrollbar of this height. It is empty if all `count` are in view."""
    if not count > in_view > 0:
        return range(0)
    length = max(1, height * in_view // count)
    start = round((height - length) * top / (count - in_view))
    return range(start, start + length)


class LineView(Widget, Generic[L]):
    """Repaints only the lines that change. Subclasses give `strip_of`, and call `paint` with the lines in view."""

    ALLOW_SELECT = False
    COMPONENT_CLASSES: ClassVar[set[str]] = {f"row--{look}" for look in _LOOKS}
    DEFAULT_CSS = """
    LineView {
        background: $background;
        & > .row--active { color: $text-primary; }
        & > .row--good { color: $text-success; }
        & > .row--bad { color: $text-error; }
        & > .row--doubt { color: $text-warning; }
        & > .row--quiet { color: $text-muted; }
        & > .row--faint { color: $foreground 35%; }
        & > .row--plain { color: $foreground; }
        & > .row--strong { color: $foreground; text-style: bold; }
    }
    """

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.auto_links = False
        self._drawn: list[L] = []
        self._strips: dict[L | None, Strip] = {}
        self._looks: dict[tuple[str, str], Style] = {}

    def strip_of(self, line: L, width: int) -> Strip:
        raise NotImplementedError

    def paint(self, lines: list[L]) -> None:
        (width, height), before, self._drawn = self.size, self._drawn, lines
        if changed := [y for y in range(height) if before[y : y + 1] != lines[y : y + 1]]:
            self._strips = {line: self._strips[line] for line in lines if line in self._strips}
            self.refresh(*(Region(0, y, width, 1) for y in changed))

    def style_of(self, look: str, ground: str = "") -> Style:
        """Return the style of the component class `row--{look}`, on the background of `row--{ground}`."""
        if (style := self._looks.get((look, ground))) is None:
            style = self.get_component_rich_style(f"row--{look}")
            if ground:
                style += Style(bgcolor=self.get_component_rich_style(f"row--{ground}").bgcolor)
            self._looks[look, ground] = style
        return style

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._looks.clear()
        self._strips.clear()

    def render_lines(self, crop: Region) -> list[Strip]:
        if self.styles.gutter.width or crop.width != self.size.width:
            return super().render_lines(crop)
        # With no border to add, Textual's own cache is skipped: a line then keeps its strip while it scrolls.
        strips, background = [self._strip(y, crop.width) for y in crop.line_range], self.background_colors[1]
        for line_filter in self.get_line_filters():
            strips = [strip.apply_filter(line_filter, background) for strip in strips]
        return strips

    def render_line(self, y: int) -> Strip:
        return self._strip(y, self.size.width)

    def _strip(self, y: int, width: int) -> Strip:
        line = self._drawn[y] if y < len(self._drawn) else None
        strip = self._strips.get(line)
        if strip is None or strip.cell_length != width:
            strip = Strip.blank(width, self.style_of("plain")) if line is None else self.strip_of(line, width)
            self._strips[line] = strip
        return strip


class RowView(LineView[tuple[Row, bool]], can_focus=True):
    """A list with a cursor. Subclasses give `row_count` and `row`, and call `sync` once a frame."""

    COMPONENT_CLASSES: ClassVar[set[str]] = {"row--cursor"}
    DEFAULT_CSS = """
    RowView {
        & > .row--cursor { background: $surface; }
        &:focus > .row--cursor { background: $primary 22%; }
    }
    """
    BINDINGS = [*ROW_BINDINGS]

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.cursor = 0
        self.top = 0

    @property
    def row_count(self) -> int:
        raise NotImplementedError

    def row(self, index: int, width: int) -> Row:
        """Return a row that is exactly `width` cells wide."""
        raise NotImplementedError

    def cursor_moved(self) -> None:
        """Called after the user has moved the cursor or scrolled."""

    def row_clicked(self, x: int, *, twice: bool) -> None:
        """Called after a click has put the cursor on a row."""

    def sync(self) -> None:
        """Repaint the rows in view that changed."""
        (width, height), count = self.size, self.row_count
        self.cursor = max(0, min(self.cursor, count - 1))
        self.top = max(0, min(self.top, count - height))
        thumb = scrollbar_thumb(height, self.top, height, count)
        drawn: list[tuple[Row, bool]] = []
        for y, index in enumerate(range(self.top, min(count, self.top + height))):
            # The mark shows the cursor where there is no colour.
            mark = ("▌" if index == self.cursor else " ", "active" if self.has_focus else "faint")
            edge = ("▐" if y in thumb else " ", "faint")
            drawn.append(((mark, *self.row(index, max(0, width - 2)), edge), index == self.cursor))
        self.paint(drawn)

    def strip_of(self, line: tuple[Row, bool], width: int) -> Strip:
        row, at_cursor = line
        ground = "cursor" if at_cursor else ""
        strip = Strip([Segment(text, self.style_of(look, ground)) for text, look in row if text])
        return strip.adjust_cell_length(width, self.style_of("plain", ground))

    def reveal_cursor(self) -> None:
        self.top = max(min(self.top, self.cursor), self.cursor - max(1, self.size.height) + 1)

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
        if (offset := event.get_content_offset(self)) is None:
            return
        if offset.x == self.size.width - 1 and self.row_count > self.size.height:
            self.move_to(round((self.row_count - 1) * offset.y / max(1, self.size.height - 1)))
        elif self.top + offset.y < self.row_count:
            self.move_to(self.top + offset.y)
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
