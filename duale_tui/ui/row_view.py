"""A list with a cursor on the Line API. It costs the same with ten rows as with a hundred thousand."""

from typing import ClassVar, TypeAlias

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

_LOOKS = ("active", "good", "bad", "doubt", "quiet", "plain", "strong", "faint")
WHEEL_ROWS = 3


def fit(text: str, width: int) -> str:
    """Pad or shorten `text` to exactly `width` cells."""
    if cell_len(text) <= width:
        return set_cell_size(text, width)
    return set_cell_size(set_cell_size(text, width - 1).rstrip() + "…", width) if width > 0 else ""


class RowView(Widget, can_focus=True):
    """Subclasses give `row_count` and `row`, and call `sync` once a frame."""

    ALLOW_SELECT = False
    COMPONENT_CLASSES: ClassVar[set[str]] = {f"row--{look}" for look in (*_LOOKS, "cursor")}
    DEFAULT_CSS = """
    RowView {
        background: $background;
        & > .row--active { color: $text-primary; }
        & > .row--good { color: $text-success; }
        & > .row--bad { color: $text-error; }
        & > .row--doubt { color: $text-warning; }
        & > .row--quiet { color: $text-muted; }
        & > .row--faint { color: $foreground 35%; }
        & > .row--plain { color: $foreground; }
        & > .row--strong { color: $foreground; text-style: bold; }
        & > .row--cursor { background: $surface; }
        &:focus > .row--cursor { background: $primary 22%; }
    }
    """
    BINDINGS = [
        Binding("j,down", "move(1)", "Down", id="rows.down"),
        Binding("k,up", "move(-1)", "Up", id="rows.up"),
        Binding("pagedown", "page(1)", "Page down", id="rows.page_down"),
        Binding("pageup", "page(-1)", "Page up", id="rows.page_up"),
        Binding("g,home", "top", "Go to the top", id="rows.top"),
        Binding("G,end", "end", "Go to the end", id="rows.end"),
    ]

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.auto_links = False
        self.cursor = 0
        self.top = 0
        self._drawn: list[tuple[Row, bool]] = []
        self._strips: dict[tuple[Row, bool], Strip] = {}
        self._looks: dict[tuple[str, bool], Style] = {}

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
        thumb = range(0)
        if count > height > 0:
            length = max(1, height * height // count)
            start = round((height - length) * self.top / (count - height))
            thumb = range(start, start + length)
        drawn: list[tuple[Row, bool]] = []
        for y, index in enumerate(range(self.top, min(count, self.top + height))):
            # The mark shows the cursor where there is no colour.
            mark = ("▌" if index == self.cursor else " ", "active" if self.has_focus else "faint")
            edge = ("▐" if y in thumb else " ", "faint")
            drawn.append(((mark, *self.row(index, max(0, width - 2)), edge), index == self.cursor))
        before, self._drawn = self._drawn, drawn
        changed = [y for y in range(max(len(before), len(drawn))) if before[y : y + 1] != drawn[y : y + 1]]
        if changed:
            self._strips = {row: self._strips[row] for row in drawn if row in self._strips}
            self.refresh(*(Region(0, y, width, 1) for y in changed))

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

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._looks.clear()
        self._strips.clear()

    def render_lines(self, crop: Region) -> list[Strip]:
        if self.styles.gutter.width or crop.width != self.size.width:
            return super().render_lines(crop)
        # With no border to add, Textual's own cache is skipped: a row then keeps its strip while the list scrolls.
        strips, background = [*map(self.render_line, crop.line_range)], self.background_colors[1]
        for line_filter in self.get_line_filters():
            strips = [strip.apply_filter(line_filter, background) for strip in strips]
        return strips

    def render_line(self, y: int) -> Strip:
        row, at_cursor = drawn = self._drawn[y] if y < len(self._drawn) else ((), False)
        strip = self._strips.get(drawn)
        if strip is None or strip.cell_length != self.size.width:
            strip = Strip([Segment(text, self._look(look, at_cursor)) for text, look in row if text])
            strip = self._strips[drawn] = strip.adjust_cell_length(self.size.width, self._look("plain", at_cursor))
        return strip

    def _look(self, look: str, at_cursor: bool) -> Style:
        if (style := self._looks.get((look, at_cursor))) is None:
            style = self.get_component_rich_style(f"row--{look}")
            if at_cursor:
                style += Style(bgcolor=self.get_component_rich_style("row--cursor").bgcolor)
            self._looks[look, at_cursor] = style
        return style
