"""The widget that shows answers and documents: a viewport, with the mouse's scrolling, clicks and selection."""

import asyncio
import sys
from collections.abc import Container, Sequence
from dataclasses import dataclass
from itertools import groupby

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.geometry import Region, Size
from textual.message import Message
from textual.selection import Selection
from textual.strip import Strip

from duale_tui.ui.text.rows import WHEEL_ROWS, LineView
from duale_tui.ui.text.runs import Row, Run, styled
from duale_tui.ui.text.sections import Mark, TextSection
from duale_tui.ui.text.selection import characters, marked, point_y, selected_sections, selected_text
from duale_tui.ui.text.viewport import RowPosition, Viewport

_MIN_TEXT_WIDTH = 6
_CATCH_UP_SECONDS = 0.002


class TextView(LineView, can_focus=False):
    """A stack of sections. Their owner gives them text, and `sync` shows it. It can have no border or padding."""

    ALLOW_SELECT = True
    DEFAULT_CSS = "TextView { width: 1fr; height: 1fr; }"

    @dataclass
    class LinkClicked(Message):
        """The user clicked an http or https link. Nothing has been opened."""

        url: str

    @dataclass
    class Clicked(Message):
        """The user clicked anything else."""

        position: RowPosition
        offset: int | None
        """The character in the piece's text; None beside the text."""
        target: str
        """What a note gave the clicked run as its address."""

    @dataclass
    class Scrolled(Message):
        """The user moved the view."""

        view: "TextView"

    def __init__(self, sections: Sequence[TextSection] = ()) -> None:
        super().__init__()
        self.viewport = Viewport(sections)
        self.barred: Container[int] = ()
        """The sections that have a bar in the margin."""
        self._laid_out_size = Size(0, 0)
        self._dragging_thumb = False
        self._catch_up_timer: asyncio.TimerHandle | None = None

    @property
    def margin_widths(self) -> tuple[int, int]:
        """The cells left and right of the text. The scrollbar has the last one on the right."""
        return 1, 1

    def margins(self, rows: Sequence[Row]) -> list[Run]:
        """Return what stands left of each row in view. The rows have their marks."""
        bar, blank = styled("▎", "marker"), Run(" ")
        return [bar if position.section in self.barred else blank for position, _ in self.viewport.shown]

    def sync(self) -> None:
        """Lay out what is in view, and repaint the rows that changed."""
        if not (self.is_mounted and self.is_attached):
            return
        self.paint(*self._lay_out())
        if self.viewport.is_catching_up and self._catch_up_timer is None:
            # A timer rather than a queued call, so that keys get their turn in between. It is asyncio's, because
            # Textual drops a timer of its own that is overdue by the time it starts.
            loop = asyncio.get_running_loop()
            self._catch_up_timer = loop.call_later(_CATCH_UP_SECONDS, self.call_next, self._catch_up)

    def _catch_up(self) -> None:
        self._catch_up_timer = None
        self.sync()

    def scroll_rows(self, rows: int) -> None:
        """Move down, or up if negative. Reaching the end follows again."""
        self.viewport.scroll(rows)
        self.moved()

    def scroll_pages(self, pages: int) -> None:
        self.scroll_rows(pages * max(1, self.outer_size.height - 1))

    def jump(self, fraction: float) -> None:
        self.viewport.jump(fraction)
        self.moved()

    def moved(self) -> None:
        """Show the viewport where the user has just put it."""
        self.sync()
        self.post_message(self.Scrolled(self))

    def on_unmount(self) -> None:
        self.viewport = Viewport()  # Textual's layout caches keep the last few widgets, which must not keep their text

    def on_resize(self) -> None:
        self.sync()

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        event.stop()
        self.scroll_rows(WHEEL_ROWS)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        event.stop()
        self.scroll_rows(-WHEEL_ROWS)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        thumb = self.viewport.thumb()
        if thumb and event.x == self.outer_size.width - 1:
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
        position, row = self.viewport.shown[event.y]
        offset, target = _run_at(row, event.x - self.margin_widths[0])
        is_web = target.lower().startswith(("http://", "https://"))
        self.post_message(self.LinkClicked(target) if is_web else self.Clicked(position, offset, target))

    def selection_updated(self, selection: Selection | None) -> None:
        self.sync()

    def get_selection(self, selection: Selection) -> tuple[str, str]:
        return selected_text(self.viewport.sections, selection.start, selection.end), "\n"

    def render_lines(self, crop: Region) -> list[Strip]:
        if self._laid_out_size != self.outer_size:  # the first paint at a new size comes before the Resize event
            self.set_rows(*self._lay_out())
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        """Only the mouse asks for this, to learn which character it is on. So painting never pays for the offsets."""
        shown = self.viewport.shown
        if not shown:
            return Strip.blank(self.outer_size.width)
        piece = shown[min(y, len(shown) - 1)][0][:2]
        # A row without text, such as a rule or the space below the answer, means the end of the text above it;
        # -1 is before the piece, as Textual adds one to a selection's end.
        above = [run for position, row in shown[:y] if position[:2] == piece for run in row]
        end = max((run.offset + len(run.text) for run in above if run.offset is not None), default=-1)
        text = shown[y][1] if y < len(shown) else ()
        row = (Run(" " * self.margin_widths[0]), *text, Run(" "))
        segments = [
            Segment(character, Style.from_meta({"offset": (offset, point_y(*piece))}))
            for character, offset in characters(row, end)
        ]
        # Textual takes the mouse beyond the last segment to mean its end, which for an empty one is its offset.
        return Strip([*segments, Segment("", segments[-1].style)])

    def _lay_out(self) -> tuple[list[Row], range]:
        """Return the rows in view, and those that the scrollbar's thumb covers."""
        self._laid_out_size = width, height = self.outer_size
        text_width = width - sum(self.margin_widths)
        if text_width < _MIN_TEXT_WIDTH or not height:
            return [], range(0)
        self.viewport.update(text_width, height)
        rows: list[Row] = []
        for (section, piece), shown in groupby(self.viewport.shown, key=lambda each: each[0][:2]):
            marks = self._marks(section, piece)
            rows += [marked(row, marks) if marks else row for _, row in shown]
        with_margins = [(margin, *row) for margin, row in zip(self.margins(rows), rows, strict=True)]
        return with_margins, self.viewport.thumb()

    def _marks(self, section: int, piece: int) -> list[Mark]:
        sections, selection = self.viewport.sections, self.text_selection
        marks = [mark for marks_of in sections[section].marks.values() for mark in marks_of(piece) or ()]
        span = selection.get_span(point_y(section, piece)) if selection else None
        if selection and span and section in selected_sections(sections, *selection):
            start, end = span
            marks.append(Mark(start, sys.maxsize if end < 0 else end, "selected"))
        return marks


def _run_at(row: Row, x: int) -> tuple[int | None, str]:
    """Return the offset of the character in a row's cell `x`, and the address of its run."""
    for run in row:
        if 0 <= x < cell_len(run.text):
            offset = None if run.offset is None else run.offset + len(set_cell_size(run.text, x))
            return offset, run.url
        x -= cell_len(run.text)
    return None, ""
