"""The document viewer: the text with a passage highlighted, what is amiss with the file, and search within it."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import partial
from itertools import islice, pairwise
from typing import TYPE_CHECKING, ClassVar, TypeAlias

import anyio
from rich.segment import Segment
from rich.style import Style
from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.geometry import Region
from textual.message import Message
from textual.selection import Selection
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import Input, Static

from duale_tui.text.cleaning import clean, one_line
from duale_tui.ui.dialogs.field import Field
from duale_tui.ui.documents.layout import PROSE_WIDTH, Layout, Position
from duale_tui.ui.documents.system_viewer import open_in_system_viewer
from duale_tui.ui.faults import in_background
from duale_tui.ui.internals.border import show_border
from duale_tui.ui.line import BORDER_LABEL_MARGIN
from duale_tui.ui.row_view import ROW_BINDINGS, WHEEL_ROWS
from duale_tui.ui.text.palette import Palette
from duale_tui.ui.text.runs import Row, Run, start_of

if TYPE_CHECKING:
    from duale_tui.documents.passages import DocumentText

Span: TypeAlias = tuple[int, int]

MOST_MATCHES = 10_000
_SEARCHED_AT_ONCE = 200_000
_GUTTER = 2
_MARKS = ("passage", "quoted", "match", "current", "selected")
_ALIKE = {character: f"[{group}]" for group in ("'‘’", '"“”', "-‐‑–—") for character in group}


class DocumentView(Widget, can_focus=True):
    """It keeps its place as a position in the text, so a document of any length opens and resizes at once."""

    COMPONENT_CLASSES: ClassVar[set[str]] = {f"document--{mark}" for mark in (*_MARKS, "margin")}
    DEFAULT_CSS = """
    DocumentView {
        height: 1fr; background: $background;
        & > .document--margin { color: $text-warning; }
        & > .document--passage { background: $warning 16%; }
        & > .document--quoted { background: $warning 30%; }
        & > .document--match { background: $primary 30%; text-style: underline; }
        & > .document--current { background: $primary; color: $background; text-style: bold underline; }
        & > .document--selected { background: $primary 40%; }
    }
    """
    BINDINGS = [*ROW_BINDINGS, Binding("space", "page(1)")]

    class Moved(Message):
        pass

    def __init__(self) -> None:
        super().__init__()
        self.auto_links = False
        self.passage: Span | None = None
        self.quoted: Span | None = None
        self.matches: list[Span] = []
        self.current: Span | None = None
        self._text_layout: Layout | None = None
        self._top = Position(0)
        self._revealed: Span | None = None
        """What stays in view through a resize, until the user scrolls."""
        self._rows: list[tuple[Position, Row]] = []
        self._palette: Palette | None = None
        self._looks: dict[tuple[str, ...], Style] = {}

    @property
    def visible_span(self) -> Span:
        runs = [(run.offset, len(run.text)) for _, row in self._rows for run in row if run.offset is not None]
        return (min(runs)[0], sum(max(runs))) if runs else (self._top.piece, self._top.piece)

    @property
    def shows_the_end(self) -> bool:
        layout = self._text_layout
        return not (layout and self._rows) or layout.moved(self._rows[-1][0], 1) == self._rows[-1][0]

    def show(self, layout: Layout | None, passage: Span | None = None, quoted: Span | None = None) -> None:
        self._text_layout, self.passage, self.quoted = layout, passage, quoted
        self._top, self.matches, self.current = Position(0), [], None
        self.reveal(quoted or passage)

    def reveal(self, span: Span | None) -> None:
        self._revealed = span
        self.redraw()

    def redraw(self) -> None:
        layout, (width, height) = self._text_layout, self.size
        self._rows = []
        if layout and layout.text and width > 12 and height:
            if layout.width != (room := width - self._margin - _GUTTER - 2):
                layout.width = room
                self._top = layout.moved(self._top, 0)
            if self._revealed:
                self._top = self._top_showing(layout, self._revealed)
            self._rows = [*islice(layout.rows_from(self._top), height)]
            if len(self._rows) < height:
                self._top = layout.moved(self._top, len(self._rows) - height)
                self._rows = [*islice(layout.rows_from(self._top), height)]
        self.refresh()
        self.post_message(self.Moved())

    def _top_showing(self, layout: Layout, span: Span) -> Position:
        """A little above the middle, or higher for a long passage."""
        first, last, height = layout.position_of(span[0]), layout.position_of(span[1] - 1), self.size.height
        rows = sum(position <= last for position, _ in islice(layout.rows_from(first), height))
        return layout.moved(first, -max(min(1, height - 1), (height - rows) // 3))

    @property
    def _margin(self) -> int:
        return max(0, min(12, (self.size.width - PROSE_WIDTH - _GUTTER - 2) // 2))

    def action_move(self, rows: int) -> None:
        if self._text_layout:
            self._top = self._text_layout.moved(self._top, rows)
            self.reveal(None)

    def action_page(self, pages: int) -> None:
        self.action_move(pages * max(1, self.size.height - 1))

    def action_top(self) -> None:
        self._jump(0)

    def action_end(self) -> None:
        self._jump(1)

    def _jump(self, fraction: float) -> None:
        if layout := self._text_layout:
            self._top = layout.position_of(int(fraction * len(layout.text))) if fraction else Position(0)
            self.action_move(self.size.height * (fraction >= 1))

    def on_mouse_scroll_down(self) -> None:
        self.action_move(WHEEL_ROWS)

    def on_mouse_scroll_up(self) -> None:
        self.action_move(-WHEEL_ROWS)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if event.x == self.size.width - 1:
            self.screen.clear_selection()
            self.capture_mouse()
            self._jump(event.y / max(1, self.size.height - 1))

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self.app.mouse_captured is self:
            self._jump(max(0, event.y) / max(1, self.size.height - 1))

    def on_mouse_up(self) -> None:
        self.release_mouse()

    def on_resize(self) -> None:
        self.redraw()

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._palette, self._looks = None, {}

    def get_selection(self, selection: Selection) -> tuple[str, str]:
        start, end = self._selected(selection) or (0, 0)
        return clean(self._text_layout.text[start:end]) if self._text_layout else "", "\n"

    def _selected(self, selection: Selection | None) -> Span | None:
        if selection is None:
            return None
        top, bottom = self.visible_span
        return selection.start.x if selection.start else top, selection.end.x if selection.end else bottom

    def render_lines(self, crop: Region) -> list[Strip]:
        width, thumb, barred = self.size.width, self._thumb(), self._passage_rows()
        strips = []
        for y in crop.line_range:
            bar = Run("▌ ", ("margin",)) if y in barred else Run("  ")
            runs = [Run(" " * self._margin), bar, *self._marked(self._rows[y][1] if y < len(self._rows) else ())]
            segments = [Segment(run.text, self._look(run.roles)) for run in runs if run.text]
            segments = Segment.adjust_line_length(segments, max(0, width - 1), self._look(()))
            edge = Segment("▐" if y in thumb else " ", self._look(("line",)))
            strips.append(Strip([*segments, edge]).crop(crop.x, crop.right))
        return strips

    def render_line(self, y: int) -> Strip:
        """Only the mouse asks for this, to learn which character of the text it is on."""
        position, row = self._rows[min(y, len(self._rows) - 1)] if self._rows else (self._top, ())
        at, segments = position.piece if (first := start_of(row)) is None else first, []
        for run in (Run(" " * (self._margin + _GUTTER)), *row):
            parts = [run.text] if run.offset is not None else run.text
            segments += [Segment(part, Style.from_meta({"offset": (run.offset or at, 0)})) for part in parts]
            at = at if run.offset is None else run.offset + len(run.text)
        return Strip([*segments, Segment("", Style.from_meta({"offset": (at, 0)}))])

    def _thumb(self) -> range:
        length, height = len(self._text_layout.text) if self._text_layout else 0, self.size.height
        if not self._rows or (self._top.piece == self._top.row == 0 and self.shows_the_end):
            return range(0)
        start, end = self.visible_span
        size = max(1, height * (end - start) // length)
        top = round((height - size) * start / max(1, length - end + start))
        return range(top, top + size)

    def _passage_rows(self) -> range:
        """The bar beside them shows the passage where there is no colour."""
        start, end = self.passage or (0, 0)
        inside = [
            y
            for y, (_, row) in enumerate(self._rows)
            if any(run.offset is not None and run.offset < end and start < run.offset + len(run.text) for run in row)
        ]
        return range(inside[0], inside[-1] + 1) if inside else range(0)

    def _marked(self, row: Row) -> Iterator[Run]:
        whole = (self.passage, self.quoted, None, self.current, self._selected(self.text_selection))
        for run in row:
            if run.offset is None:
                yield run
                continue
            start, end = run.offset, run.offset + len(run.text)
            near = self.matches[max(0, bisect_left(self.matches, (start,)) - 1) : bisect_left(self.matches, (end,))]
            marks = [
                (mark, span)
                for mark, its in zip(_MARKS, whole, strict=True)
                for span in (near if mark == "match" else [its])
                if span
            ]
            cuts = sorted({start, end, *(at for _, span in marks for at in span if start < at < end)})
            for left, right in pairwise(cuts):
                roles = (*run.roles, *(mark for mark, span in marks if span[0] <= left < span[1]))
                yield Run(run.text[left - start : right - start], roles)

    def _look(self, roles: tuple[str, ...]) -> Style:
        if roles not in self._looks:
            background, filters = self.background_colors[1], self.get_line_filters()
            self._palette = self._palette or Palette(
                self.app.theme_variables, background, (), no_color=self.app.no_color
            )
            marks = [role for role in roles if role in (*_MARKS, "margin")]
            style = self._palette.style(tuple(role for role in roles if role not in marks))
            for mark in marks:
                own = self.get_component_rich_style(f"document--{mark}")
                ink = own.color if mark in ("margin", "current") else None
                style += Style(color=ink, bgcolor=own.bgcolor, bold=own.bold, underline=own.underline)
            sample = [Segment(" ", style)]
            for line_filter in filters:
                sample = line_filter.apply(sample, background)
            self._looks[roles] = sample[0].style or style
        return self._looks[roles]


class Viewer(Vertical):
    DEFAULT_CSS = """
    Viewer {
        #remark { display: none; padding: 0 2; max-height: 4; color: $text-warning; background: $warning 10%; }
        &.-empty #remark { max-height: 100%; padding: 1 3; color: $foreground 80%; background: transparent; }
        Field, Field:focus { display: none; background: $foreground 10%; padding: 0 2; }
    }
    """
    BINDINGS = [
        Binding("slash,ctrl+f", "find", "Find", id="document.find", tooltip="Find text in this document"),
        Binding("n", "next_match(1)", "Next match", id="document.next_match"),
        Binding("N", "next_match(-1)", "Previous match", id="document.previous_match"),
        Binding("down", "next_match(1)"),
        Binding("up", "next_match(-1)"),
        Binding("p", "passage", "Passage", id="document.passage", tooltip="Go back to the highlighted passage"),
        Binding("v", "system_viewer", "System viewer", id="document.system", tooltip="Open it in its own program"),
    ]

    class SearchToggled(Message):
        pass

    def __init__(self) -> None:
        super().__init__()
        self.view, self.field = DocumentView(), Field(hint="Find in this document", limit=200)
        self.document: DocumentText | None = None
        self._remark = Static(id="remark", markup=False)
        self._heading = self._found = ""

    def compose(self) -> ComposeResult:
        yield self._remark
        yield self.view
        yield self.field

    def show(self, document: "DocumentText", passage: Span | None, quoted: Span | None, remarks: list[str]) -> None:
        self._set_document(
            document, document.name, [*remarks, *(f"Read only in part: {why}." for why in document.unread)]
        )
        is_markdown_file = document.name.lower().endswith((".md", ".markdown", ".mdx"))
        self.view.show(Layout(document.content, is_markdown_file=is_markdown_file), passage, quoted)

    def say(self, heading: str, message: str) -> None:
        """Show why there is no document."""
        self._set_document(None, heading, [message])
        self.view.show(None)

    def _set_document(self, document: "DocumentText | None", heading: str, remarks: list[str]) -> None:
        self.close_search()
        self.document, self._heading = document, heading
        self.set_class(document is None, "-empty")
        self._remark.display = any(remarks)
        self._remark.update(clean("\n".join(remarks)))

    @on(DocumentView.Moved)
    def _draw_border(self) -> None:
        view, room, parts = self.view, max(8, self.outer_size.width - BORDER_LABEL_MARGIN), []
        if document := self.document:
            top, bottom = view.visible_span
            seen = [span for span in (view.current, view.passage) if span and span[0] < bottom and top < span[1]]
            parts = [self._found, f"{100 if view.shows_the_end else 100 * bottom // max(1, len(document.text))}%"]
            spare = max(4, room - sum(len(part) + 3 for part in parts if part))
            place = one_line(document.place_at(*(seen[0] if seen else (top, top + 1))), 1000)
            parts.insert(0, place if len(place) <= spare else f"…{place[1 - spare :]}")
        title = Content.styled(one_line(self._heading, room), "bold")
        show_border(self, title, Content(" · ".join(filter(None, parts))))

    def action_find(self) -> None:
        if self.document:
            self.field.display = True
            self.screen.set_focus(self.field)

    def close_search(self) -> bool:
        """Return whether it was open."""
        was_open = self.field.display
        if self.field.has_focus:
            self.screen.set_focus(self.view)
        if was_open:
            self.workers.cancel_group(self, "find")
            self.field.display, self.field.value, self._found = False, "", ""
            self.view.matches, self.view.current = [], None
            self.view.redraw()
            self.post_message(self.SearchToggled())
        return was_open

    @on(Input.Changed)
    def _typed(self, event: Input.Changed) -> None:
        event.stop()
        if self.document and self.field.display:
            self.run_worker(partial(self._search, self.document.text, event.value), group="find", exclusive=True)  # type: ignore[arg-type]

    @on(Input.Submitted)
    def _submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self.screen.set_focus(self.view)

    async def _search(self, text: str, typed: str) -> None:
        view, words = self.view, unicodedata.normalize("NFC", typed).split()
        # Between two words there may be a line's end, the bar between two cells, or emphasis.
        spelled = ("".join(_ALIKE.get(character) or re.escape(character) for character in word) for word in words)
        pattern, found = re.compile(r"[\s|*_`]{1,200}".join(spelled), re.IGNORECASE), set[Span]()
        here = view.current[0] if view.current else view.visible_span[0]
        for first, last in ((here, len(text)), (0, here)) if words else ():
            for start in range(first, last, _SEARCHED_AT_ONCE):
                end = min(start + _SEARCHED_AT_ONCE, last)
                spans = (match.span() for match in pattern.finditer(text, start, end + 2_000) if match.start() < end)
                found.update(islice(spans, MOST_MATCHES - len(found)))
                await anyio.lowlevel.checkpoint()  # so that keys are answered meanwhile
        view.matches, view.current = sorted(found), None
        self._found = "no match" if words else ""
        if found:
            self._go_to_match(bisect_left(view.matches, (here,)))
        else:
            view.redraw()

    def action_next_match(self, step: int) -> None:
        if self.view.current:
            self._go_to_match(bisect_right(self.view.matches, self.view.current) - 1 + step)

    def _go_to_match(self, index: int) -> None:
        view, count = self.view, len(self.view.matches)
        view.current = start, end = view.matches[index % count]
        self._found = f"match {index % count + 1:,} of {count:,}{'+' * (count == MOST_MATCHES)}"
        top, bottom = view.visible_span
        view.reveal(None if top <= start and end <= bottom else view.current)

    def action_passage(self) -> None:
        self.view.reveal(self.view.quoted or self.view.passage)

    def action_system_viewer(self) -> None:
        if self.document:
            in_background(self, partial(open_in_system_viewer, self.document.file))
