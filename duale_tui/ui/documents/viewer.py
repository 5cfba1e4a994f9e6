"""The document viewer: the text with a passage highlighted, what is amiss with the file, and search within it."""

from collections.abc import Sequence
from functools import partial
from typing import TypeAlias

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.geometry import Offset
from textual.message import Message
from textual.selection import Selection
from textual.widgets import Static

from duale_tui.documents.passages import DocumentText
from duale_tui.text.cleaning import clean, one_line
from duale_tui.ui.documents.layout import PROSE_WIDTH, DocumentPieces
from duale_tui.ui.documents.system_viewer import open_in_system_viewer
from duale_tui.ui.input.intents import in_background
from duale_tui.ui.text.find import FindBar
from duale_tui.ui.text.line import BORDER_LABEL_MARGIN, show_border
from duale_tui.ui.text.rows import ROW_BINDINGS
from duale_tui.ui.text.runs import Row, Run, styled
from duale_tui.ui.text.sections import Mark
from duale_tui.ui.text.view import TextView
from duale_tui.ui.text.viewport import Place, Viewport

Stretch: TypeAlias = tuple[int, int]
"""A start and an end in a document's text."""

_BAR = "▌ "
_RIGHT_MARGIN = 2
_MAX_INDENT = 12
"""In a wide view, the text moves this far towards the middle."""


class DocumentView(TextView, can_focus=True):
    """One document, with a passage highlighted and kept in view until the user scrolls."""

    BINDINGS = [*ROW_BINDINGS, Binding("space", "page(1)")]

    class Drawn(Message):
        pass

    def __init__(self) -> None:
        super().__init__()
        self.passage: Stretch | None = None
        self._quoted: Stretch | None = None
        self._pieces: DocumentPieces | None = None

    def show(
        self, document: DocumentText | None, passage: Stretch | None = None, quoted: Stretch | None = None
    ) -> None:
        """`quoted` are exact words within the passage."""
        self.passage, self._quoted, self._pieces = passage, quoted, None
        self.viewport = Viewport()
        if self.is_mounted and self.text_selection:
            self.screen.clear_selection()
        if document and document.text:
            is_markdown_file = document.name.lower().endswith((".md", ".markdown", ".mdx"))
            self._pieces = DocumentPieces(document.content, is_markdown_file=is_markdown_file)
            self._pieces.marks["passage"] = self._passage_marks
            self.viewport = Viewport([self._pieces])
            self.viewport.start_at(0)
        self.go_to_passage()

    def go_to_passage(self) -> None:
        wanted = self._quoted or self.passage
        if wanted and self._pieces:
            start, end = wanted
            self.viewport.frame(_place_of(self._pieces, start), _place_of(self._pieces, max(start, end - 1)))
        self.sync()

    def piece_start(self, piece: int) -> int:
        return self._pieces.starts[piece] if self._pieces else 0

    @property
    def in_view(self) -> Stretch:
        runs = [
            (self.piece_start(position.piece) + run.offset, len(run.text))
            for position, row in self.viewport.shown
            for run in row
            if run.offset is not None
        ]
        if not runs:
            top = self.piece_start(self.viewport.top.piece)
            return top, top
        (first, _), (last, length) = min(runs), max(runs)
        return first, last + length

    @property
    def margin_widths(self) -> tuple[int, int]:
        spare = self.outer_size.width - len(_BAR) - PROSE_WIDTH - _RIGHT_MARGIN
        return max(0, min(_MAX_INDENT, spare // 2)) + len(_BAR), _RIGHT_MARGIN

    def margins(self, rows: Sequence[Row]) -> list[Run]:
        """A bar beside the passage shows it where there is no colour."""
        marked = [y for y, row in enumerate(rows) if any("passage" in run.roles for run in row)]
        barred = range(marked[0], marked[-1] + 1) if marked else range(0)
        width, _ = self.margin_widths
        return [styled(_BAR.rjust(width), "doubt") if y in barred else Run(" " * width) for y in range(len(rows))]

    def sync(self) -> None:
        super().sync()
        self.post_message(self.Drawn())

    def get_selection(self, selection: Selection) -> tuple[str, str]:
        """A selection that leaves the widget stops at what is in view, and does not take hundreds of pages."""
        if not self._pieces:
            return "", "\n"
        top, bottom = (_place_of(self._pieces, offset) for offset in self.in_view)
        start = selection.start or Offset(top.offset, top.piece)
        end = selection.end or Offset(bottom.offset, bottom.piece)
        return super().get_selection(Selection(start, end))

    def action_move(self, rows: int) -> None:
        self.scroll_rows(rows)

    def action_page(self, pages: int) -> None:
        self.scroll_pages(pages)

    def action_top(self) -> None:
        self.jump(0)

    def action_end(self) -> None:
        self.jump(1)

    def _passage_marks(self, piece: int) -> list[Mark]:
        base, stretches = self.piece_start(piece), {"passage": self.passage, "quoted": self._quoted}
        return [Mark(each[0] - base, each[1] - base, role) for role, each in stretches.items() if each]


def _place_of(pieces: DocumentPieces, offset: int) -> Place:
    piece = pieces.piece_at(offset)
    return Place(0, piece, offset - pieces.starts[piece])


class DocumentFindBar(FindBar):
    BINDINGS = [Binding("enter", "leave", priority=True)]

    def __init__(self, view: DocumentView) -> None:
        super().__init__(view, "Find in this document")
        self.display = False

    def action_leave(self) -> None:
        """Go back to the text, and keep the matches."""
        self.screen.set_focus(self._view)


class Viewer(Vertical):
    """A `DocumentView` in a frame that names the file and the place, with remarks above it and a search below."""

    DEFAULT_CSS = """
    Viewer {
        #remark { display: none; padding: 0 2; max-height: 4; color: $text-warning; background: $warning 10%; }
        &.-empty #remark { max-height: 100%; padding: 1 3; color: $foreground 80%; background: transparent; }
    }
    """
    BINDINGS = [
        Binding("slash,ctrl+f", "find", "Find", id="document.find", tooltip="Find text in this document"),
        Binding("n", "next_match(1)", "Next match", id="document.next_match"),
        Binding("N", "next_match(-1)", "Previous match", id="document.previous_match"),
        Binding("p", "passage", "Passage", id="document.passage", tooltip="Go back to the highlighted passage"),
        Binding("v", "system_viewer", "System viewer", id="document.system", tooltip="Open it in its own program"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.view = DocumentView()
        self.find_bar = DocumentFindBar(self.view)
        self.document: DocumentText | None = None
        self._remark = Static(id="remark", markup=False)
        self._heading = ""

    def compose(self) -> ComposeResult:
        yield self._remark
        yield self.view
        yield self.find_bar

    def show(self, document: DocumentText, passage: Stretch | None, quoted: Stretch | None, remarks: list[str]) -> None:
        unread = [f"Read only in part: {why}." for why in document.unread]
        self._set_document(document, document.name, remarks + unread)
        self.view.show(document, passage, quoted)

    def say(self, heading: str, message: str) -> None:
        """Show why there is no document."""
        self._set_document(None, heading, [message])
        self.view.show(None)

    def _set_document(self, document: DocumentText | None, heading: str, remarks: list[str]) -> None:
        self.close_search()
        self.document, self._heading = document, heading
        self.set_class(document is None, "-empty")
        self._remark.display = any(remarks)
        self._remark.update(clean("\n".join(filter(None, remarks))))

    @on(DocumentView.Drawn)
    def _draw_border(self) -> None:
        room = max(8, self.outer_size.width - BORDER_LABEL_MARGIN)
        title = Content.styled(one_line(self._heading, room), "bold")
        show_border(self, title, Content(self._whereabouts(self.document, room) if self.document else ""))

    def _whereabouts(self, document: DocumentText, room: int) -> str:
        """Name the clause or page of the match or passage in view, or else of the top row, and how far down it is."""
        top, bottom = self.view.in_view
        stretches = [self.view.passage] if self.view.passage else []
        hit = self.find_bar.current
        if hit:
            base = self.view.piece_start(hit.start.piece)
            stretches.insert(0, (base + hit.start.offset, base + hit.end))
        seen = next(((start, end) for start, end in stretches if start < bottom and top < end), (top, top + 1))
        percent = 100 * bottom // len(document.text) if self.view.viewport.has_more_below else 100
        place = one_line(document.place_at(*seen), 1000)
        spare = max(4, room - len(f" · {percent}%"))
        if len(place) > spare:
            place = f"…{place[1 - spare :]}"
        return f"{place} · {percent}%" if place else f"{percent}%"

    def action_find(self) -> None:
        if self.document:
            self.find_bar.display = True
            self.screen.set_focus(self.find_bar.field)

    def close_search(self) -> bool:
        """Return whether it was open."""
        was_open = self.find_bar.display
        if was_open:
            self.find_bar.action_close()
        return was_open

    @on(FindBar.Closed)
    def _hide_search(self) -> None:
        if self.find_bar.has_focus_within:
            self.screen.set_focus(self.view)
        self.find_bar.display = False

    def action_next_match(self, step: int) -> None:
        if self.find_bar.display:
            self.find_bar.action_step(step)

    def action_passage(self) -> None:
        self.view.go_to_passage()

    def action_system_viewer(self) -> None:
        if self.document:
            in_background(self, partial(open_in_system_viewer, self.document.file))
