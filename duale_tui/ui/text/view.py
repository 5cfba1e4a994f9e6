"""The widget that shows answers.

It leans on two things that Textual does not promise, both for speed. `render_lines` is replaced, so a row keeps its
Strip, and the escape codes cached in it, while it scrolls; CSS borders, padding and opacity therefore do nothing here.
And `render_line` is left to the mouse's hit test, so only that pays for selection offsets.
"""

import asyncio
from collections.abc import Container, Sequence
from dataclasses import dataclass

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.geometry import Region, Size
from textual.message import Message
from textual.selection import Selection
from textual.strip import Strip
from textual.widget import Widget

from duale_tui.ui.row_view import WHEEL_ROWS
from duale_tui.ui.text.palette import Palette
from duale_tui.ui.text.runs import Row, Run
from duale_tui.ui.text.sections import Markdown, Section
from duale_tui.ui.text.selection import characters, marked, point_y, selected_sections, selected_text
from duale_tui.ui.text.viewport import Position, Viewport

_MARGIN = Run(" ")
_BAR = Run("▎", ("marker",))
_THUMB = Run("▐", ("thumb",))
_LEAST_WIDTH = 8


def preload() -> None:
    """Load the parser and the highlighter, which the first answer would otherwise wait for. Safe in a thread."""
    sample = Markdown()
    sample.replace("*a*\n\nhttps://a.example\n```python\na")
    Viewport([sample]).update(40, 10)


class AnswerView(Widget, can_focus=False):
    """A stack of sections. Their owner gives them text, and `sync` shows it."""

    DEFAULT_CSS = "AnswerView { width: 1fr; height: 1fr; }"

    @dataclass
    class LinkClicked(Message):
        """The user clicked an http or https link. Nothing has been opened."""

        url: str

    @dataclass
    class Clicked(Message):
        """The user clicked anything else."""

        position: Position
        offset: int | None
        """The character in the piece's text; None beside the text."""
        target: str
        """What a note gave the clicked run as its address."""

    @dataclass
    class Scrolled(Message):
        """The user moved the view."""

        view: "AnswerView"

    def __init__(self, sections: Sequence[Section] = (), *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.auto_links = False
        self.viewport = Viewport(sections)
        self.barred: Container[int] = ()
        """The sections that have a bar in the margin."""
        self._palette: Palette | None = None
        self._drawn_size = Size(0, 0)
        self._drawn: list[Strip] = []
        self._strips: dict[tuple[Run, Row, Run], Strip] = {}
        self._dragging_thumb = False
        self._catch_up_timer: asyncio.TimerHandle | None = None

    @property
    def following(self) -> bool:
        """Whether the view keeps to the end as text arrives."""
        return self.viewport.following

    def sync(self) -> None:
        """Lay out what is in view, and repaint the rows that changed."""
        if not (self.is_mounted and self.is_attached):
            return
        before = self._drawn
        self._draw()
        changed = [y for y, strip in enumerate(self._drawn) if y >= len(before) or strip is not before[y]]
        if changed:
            self.refresh(Region(0, changed[0], self._drawn_size.width, changed[-1] - changed[0] + 1))
        if self.viewport.is_catching_up and self._catch_up_timer is None:
            # A timer rather than a queued call, so that keys get their turn in between. It is asyncio's, because
            # Textual drops a timer of its own that is overdue by the time it starts.
            self._catch_up_timer = asyncio.get_running_loop().call_later(0.002, self.call_next, self._catch_up)

    def _catch_up(self) -> None:
        self._catch_up_timer = None
        self.sync()

    def scroll_rows(self, rows: int) -> None:
        """Move down, or up if negative. Reaching the end follows again."""
        self.viewport.scroll(rows)
        self.moved()

    def scroll_pages(self, pages: int) -> None:
        self.scroll_rows(pages * max(1, self.outer_size.height - 1))

    def go_end(self) -> None:
        self.jump(1)

    def jump(self, fraction: float) -> None:
        self.viewport.jump(fraction)
        self.moved()

    def moved(self) -> None:
        """Show the viewport where the user has just put it."""
        self.sync()
        self.post_message(self.Scrolled(self))

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self.sync())

    def on_unmount(self) -> None:
        # The signal would keep this view, and Textual's layout caches keep the last few for a while.
        self.app.theme_changed_signal.unsubscribe(self)
        self.viewport, self._drawn, self._strips = Viewport(), [], {}

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._palette = None

    def on_resize(self) -> None:
        self.sync()

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        event.stop()
        self.scroll_rows(WHEEL_ROWS)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        event.stop()
        self.scroll_rows(-WHEEL_ROWS)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if event.x == self.outer_size.width - 1 and (thumb := self.viewport.thumb()):
            self._dragging_thumb = True
            self.screen.clear_selection()
            self.capture_mouse()
            if event.y not in thumb:
                self._drag_thumb(event.y)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self._dragging_thumb:
            self._drag_thumb(event.y)
        elif event.button and self.text_selection is not None and event.y in (0, self.outer_size.height - 1):
            # A selection dragged along the edge reaches for text out of view.
            self.scroll_rows(1 if event.y else -1)

    def on_mouse_up(self) -> None:
        if self._dragging_thumb:
            self._dragging_thumb = False
            self.release_mouse()

    def _drag_thumb(self, y: int) -> None:
        self.jump(y / max(1, self.outer_size.height - 1))

    def on_click(self, event: events.Click) -> None:
        # A drag that selects part of a link ends in a click too.
        if event.button != 1 or event.chain > 1 or self.text_selection is not None:
            return
        if not (0 <= event.y < len(self.viewport.shown) and event.x < self.outer_size.width - 1):
            return
        (position, row), x = self.viewport.shown[event.y], event.x - len(_MARGIN.text)
        offset, target = None, ""
        for run in row:
            if 0 <= x < cell_len(run.text):
                target = run.url
                offset = None if run.offset is None else run.offset + len(set_cell_size(run.text, x))
            x -= cell_len(run.text)
        is_web = target.lower().startswith(("http://", "https://"))
        self.post_message(self.LinkClicked(target) if is_web else self.Clicked(position, offset, target))

    def selection_updated(self, selection: Selection | None) -> None:
        self.sync()

    def get_selection(self, selection: Selection) -> tuple[str, str]:
        return selected_text(self.viewport.sections, selection.start, selection.end), "\n"

    def render_lines(self, crop: Region) -> list[Strip]:
        # The first paint at a new size comes before the Resize event.
        if self._drawn_size != self.outer_size:
            self._draw()
        strips = self._drawn[crop.y : crop.bottom]
        strips += [Strip.blank(self._drawn_size.width, Style())] * (crop.height - len(strips))
        if crop.column_span == (0, self._drawn_size.width):
            return strips
        return [strip.crop(crop.x, crop.right) for strip in strips]

    def render_line(self, y: int) -> Strip:
        shown = self.viewport.shown
        if not shown:
            return Strip.blank(self.outer_size.width)
        piece = shown[min(y, len(shown) - 1)][0][:2]
        # A row without text, such as a rule or the space below the answer, means the end of the text above it;
        # -1 is before the piece, as Textual adds one to a selection's end.
        above = [run for position, row in shown[:y] if position[:2] == piece for run in row]
        end = max((run.offset + len(run.text) for run in above if run.offset is not None), default=-1)
        row = (_MARGIN, *(shown[y][1] if y < len(shown) else ()), _MARGIN)
        segments = [
            Segment(text, Style.from_meta({"offset": (x, point_y(*piece))})) for text, x in characters(row, end)
        ]
        # Textual takes the mouse beyond the last segment to mean its end, which for an empty one is its offset.
        return Strip([*segments, Segment("", segments[-1].style)])

    def _draw(self) -> None:
        width, height = self._drawn_size = self.outer_size
        palette, viewport, selection = self._current_palette(), self.viewport, self.text_selection
        rows: list[tuple[Run, Row]] = []
        if width >= _LEAST_WIDTH and height:
            viewport.update(width - 2, height)
            selected = selected_sections(viewport.sections, *selection) if selection else ()
            for (section, piece, _), row in viewport.shown:
                for marks in viewport.sections[section].marks.values():
                    for mark in marks(piece) or ():
                        row = marked(row, *mark)
                if selection and section in selected and (span := selection.get_span(point_y(section, piece))):
                    row = marked(row, span[0], None if span[1] < 0 else span[1])
                rows.append((_BAR if section in self.barred else _MARGIN, row))
        thumb = viewport.thumb() if rows else range(0)
        rows += [(_MARGIN, ())] * (height - len(rows))

        known, self._strips, self._drawn = self._strips, {}, []
        for y, (margin, row) in enumerate(rows):
            key = margin, row, _THUMB if y in thumb else _MARGIN
            strip = known.get(key)
            if strip is None or strip.cell_length != width:
                strip = known[key] = self._strip(*key, palette)
            self._strips[key] = strip
            self._drawn.append(strip)

    def _strip(self, margin: Run, row: Row, edge: Run, palette: Palette) -> Strip:
        width = self._drawn_size.width
        segments = [Segment(run.text, palette.style(run.roles)) for run in (margin, *row) if run.text]
        segments = Segment.adjust_line_length(segments, width - 1, palette.style(()))
        return Strip(Segment.simplify([*segments, Segment(edge.text, palette.style(edge.roles))]), width)

    def _current_palette(self) -> Palette:
        if self._palette is None:
            variables, background = self.app.theme_variables, self.background_colors[1]
            self._palette = Palette(variables, background, self.get_line_filters(), no_color=self.app.no_color)
            self._strips = {}
        return self._palette
