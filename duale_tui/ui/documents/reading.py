"""The screen that the sources of a Task and the Library view share: a list, and beside it the document of its item."""

import os
from collections.abc import Iterator
from functools import partial
from typing import ClassVar, NamedTuple, TypeVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.widget import Widget

from duale_tui.documents.passages import DocumentText
from duale_tui.library.library import Library, NotAllowedError
from duale_tui.sdk.errors import DualeError
from duale_tui.sdk.events import Source
from duale_tui.text.cleaning import clean
from duale_tui.ui.dialogs.help import help_dialog
from duale_tui.ui.documents.items import ItemList, ListedItem, ListRow
from duale_tui.ui.documents.viewer import Stretch, Viewer
from duale_tui.ui.input.clipboard import copy
from duale_tui.ui.input.intents import in_background
from duale_tui.ui.input.keys import keys_of
from duale_tui.ui.internals.screen import LeanScreen
from duale_tui.ui.text.find import FindBar
from duale_tui.ui.text.line import OneLine
from duale_tui.wording import citation

T = TypeVar("T")

SIDE_BY_SIDE_FROM_WIDTH = 110
SLOW_SECONDS = 0.2


class _Contents(NamedTuple):
    """What the viewer shows for an item: a document, a remark, or both."""

    name: str
    document: DocumentText | None = None
    passage: Stretch | None = None
    quoted: Stretch | None = None
    remark: str = ""


class ReadingScreen(LeanScreen[T | None]):
    """Subclasses give `rows` and `library`, and call `relist` when the rows would differ."""

    REGION: ClassVar[str]
    HELP: ClassVar[str]
    LIST_HINTS: ClassVar[list[str]]
    DOCUMENT_HINTS: ClassVar[list[str]]
    """The ids of the bindings for the footer, those that matter most first."""
    DEFAULT_CSS = """
    ReadingScreen {
        background: $background; overflow: hidden;
        #heading, #hints { padding: 0 1; background: $surface; }
        #side, Viewer {
            border: round $foreground 25%;
            border-title-color: $foreground 80%; border-subtitle-color: $foreground 65%;
        }
        #side:focus-within, Viewer:focus-within { border: heavy $primary; border-title-color: $text-primary; }
        & > Horizontal { height: 1fr; }
    }
    """
    BINDINGS = [
        Binding("escape,ctrl+g", "back", "Back", id="reading.back"),
        Binding("tab,shift+tab", "switch", "Between the list and the document", id="reading.switch"),
        Binding("right_square_bracket", "step(1)", "Next", id="reading.next", tooltip="Next item of the list"),
        Binding(
            "left_square_bracket", "step(-1)", "Previous", id="reading.previous", tooltip="Previous item of the list"
        ),
        Binding("y,ctrl+c,super+c", "copy", "Copy", id="reading.copy", tooltip="Copy the selection, or the passage"),
        Binding("f1,question_mark", "help", "Help", id="help", tooltip="Help for the focused region"),
        Binding("ctrl+q", "app.quit", "Quit", id="quit"),
    ]

    def __init__(self, *, reading: bool = False) -> None:
        """If it opens `reading`, Esc closes it from the document too."""
        super().__init__()
        self.heading, self._hints = OneLine(id="heading"), OneLine(id="hints")
        self.items, self.viewer, self.side = ItemList(), Viewer(), Vertical(id="side")
        self._reading = self._came_to_read = reading
        self._shown: ListedItem | None = None
        self._is_loading = False

    @property
    def list_width(self) -> int:
        width = self.app.size.width
        return width if width < SIDE_BY_SIDE_FROM_WIDTH else min(64, width * 36 // 100)

    @property
    def list_focus(self) -> Widget:
        return self.items

    def rows(self, width: int) -> Iterator[ListRow]:
        raise NotImplementedError

    async def library(self) -> Library:
        raise NotImplementedError

    def above_the_list(self) -> ComposeResult:
        yield from ()

    def compose(self) -> ComposeResult:
        yield self.heading
        with Horizontal():
            with self.side:
                yield from self.above_the_list()
                yield self.items
            yield self.viewer
        yield self._hints

    def on_mount(self) -> None:
        self._go(reading=self._reading)

    def relist(self, cursor_on: ListedItem | None = None) -> None:
        self.items.show(self.rows(self.list_width - 4), cursor_on)

    @on(ItemList.Resized)
    def _list_resized(self) -> None:
        self.relist(self.items.item)

    @on(ItemList.Chosen)
    def _chosen(self, event: ItemList.Chosen) -> None:
        if event.read and self.items.item:
            self._came_to_read = False
            self._go(reading=True)
        self._load_soon()

    def _load_soon(self) -> None:
        """One document at a time, so that a held key skips those that it passes. A slow one holds up no other."""
        if self.viewer.display and not self._is_loading and self.items.item != self._shown:
            self._shown, self._is_loading = self.items.item, True
            in_background(self, partial(self._load, self._shown))

    async def _load(self, item: ListedItem | None) -> None:
        waiting = _Contents(item.name if item else "", remark="Reading the file…")
        slow = self.set_timer(SLOW_SECONDS, partial(self._show, item, waiting))
        contents = await self._open(item) if item else _Contents("")
        slow.stop()
        self._show(item, contents)

    def _show(self, item: ListedItem | None, contents: _Contents) -> None:
        if item is not self._shown:  # it was slow, and the user has moved on
            return
        if contents.document:
            self.viewer.show(contents.document, contents.passage, contents.quoted, [contents.remark])
        else:
            self.viewer.say(contents.name, contents.remark)
        self._is_loading = False
        self._draw_hints()
        self._load_soon()

    async def _open(self, item: ListedItem) -> _Contents:
        if item.message:
            return _Contents(item.name, remark=item.message)
        try:
            library = await self.library()
            if item.passage is None:
                return _Contents(item.name, await library.read(item.name))
            document, passage, has_changed = await library.open_source(item.passage)
        except DualeError as error:
            return _Contents(item.name, remark=_why_not_shown(error, item.passage))
        if has_changed:
            fate = "The passage was not found in it."
            if passage:
                fate = "Its first words are highlighted where they are now."
            remark = f"This file has changed since the passage was retrieved. {fate}"
            return _Contents(item.name, document, passage, remark=remark)
        quoted = (item.quoted.start, item.quoted.end) if item.quoted else None
        return _Contents(item.name, document, passage, quoted)

    def _go(self, *, reading: bool) -> None:
        self._reading = reading
        self._arrange()
        self.set_focus(self.viewer.view if reading else self.list_focus)

    def _arrange(self) -> None:
        both = self.app.size.width >= SIDE_BY_SIDE_FROM_WIDTH
        self.side.display = both or not self._reading
        self.viewer.display = both or self._reading
        self.side.styles.width = self.list_width
        self._load_soon()
        self._draw_hints()

    def on_resize(self) -> None:
        self._arrange()

    def on_descendant_focus(self) -> None:
        self._reading = self.viewer.has_focus_within
        self._draw_hints()

    @on(FindBar.Closed)
    def _draw_hints(self) -> None:
        viewer, names = self.viewer, self.DOCUMENT_HINTS if self._reading else self.LIST_HINTS
        if self.items.item is None:
            names = [name for name in names if name != "reading.read"]
        if self._reading and viewer.find_bar.has_focus_within:
            names = ["reading.back"]
        elif self._reading and viewer.find_bar.display:
            names = ["document.next_match", "document.previous_match", *names]
        if viewer.document is None:
            names = [name for name in names if not name.startswith("document.")]
        self._hints.show(keys_of(self.app).footer(names, self.app.size.width - 2))

    def action_back(self) -> None:
        if self._reading and self.viewer.close_search():
            return
        if self._reading and not self._came_to_read:
            self._go(reading=False)
        elif self.is_active:
            self.dismiss(None)

    def action_switch(self) -> None:
        self._came_to_read = False
        self._go(reading=not self._reading)

    def action_step(self, step: int) -> None:
        self.items.action_move(step)

    def action_copy(self) -> None:
        document, passage = self.viewer.document, self.viewer.view.passage
        selected = self.get_selected_text()
        if selected:
            copy(self, selected, "the selection")
        elif document and passage:
            cited = citation(document.source(*passage))
            words = document.text[slice(*passage)].strip()
            copy(self, clean(f"{words}\n({cited})"), "the passage and its citation")

    async def action_help(self) -> None:
        sections = {"In the document": self.viewer, "Anywhere": self, "In the list": self.items}
        await self.app.push_screen(help_dialog(self.REGION, self.HELP, sections, {}))


def _why_not_shown(error: DualeError, passage: Source | None) -> str:
    if passage is None or isinstance(error, NotAllowedError):
        return str(error)
    is_gone = passage.file is not None and not os.path.lexists(passage.file)
    cause = f"{passage.document} is no longer there. It was {passage.file}" if is_gone else error
    return f"{cause}\n\nThe passage began: “{passage.excerpt}”"
