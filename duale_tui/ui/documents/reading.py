"""The screen that the sources of a Task and the Library view share: a list, and beside it the document of its item."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import ClassVar, NamedTuple, TypeVar

from rich.cells import cell_len
from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.message import Message
from textual.widget import Widget

from duale_tui.library.library import Library, NotAllowedError
from duale_tui.sdk.errors import DualeError
from duale_tui.sdk.events import Source
from duale_tui.text.cleaning import clean, one_line
from duale_tui.ui.dialogs.help import help_dialog
from duale_tui.ui.documents.viewer import Viewer
from duale_tui.ui.input.clipboard import copy
from duale_tui.ui.input.intents import in_background
from duale_tui.ui.input.keys import keys_of
from duale_tui.ui.internals.screen import LeanScreen
from duale_tui.ui.text.find import FindBar
from duale_tui.ui.text.line import Line
from duale_tui.ui.text.rows import RowView
from duale_tui.ui.text.runs import Row, filled, fit, styled, wrap_text
from duale_tui.wording import citation

T = TypeVar("T")

SIDE_BY_SIDE_FROM_WIDTH = 110
SLOW_SECONDS = 0.2


class Item(NamedTuple):
    """What a row of the list opens: a passage, a whole document, or only a message."""

    name: str
    passage: Source | None = None
    quoted: Source | None = None
    """Exact words within the passage."""
    message: str = ""


class ListRow(NamedTuple):
    runs: Row = ()
    item: Item | None = None
    """An item's rows follow one another, and the cursor stops on the first."""
    right: str = ""


def wrapped(text: str, width: int, max_rows: int = 50) -> Iterator[str]:
    return wrap_text(one_line(text, 2 * width * max_rows + 2), max(8, width), max_rows)


def paragraph(text: str, width: int, look: str = "quiet") -> list[ListRow]:
    return [ListRow((styled(line, look),)) for line in wrapped(text, width)] if text else []


def ending_of(path: str, width: int) -> str:
    """Shorten from the left, since a path's last part says most."""
    return fit(one_line(path, 1000)[::-1], width).rstrip()[::-1]


def short_place(place: str, width: int) -> str:
    """Leave out as many of the headings above a clause as it takes."""
    headings = one_line(place, 1000).split(" › ")
    while len(headings) > 1 and cell_len(" › ".join(headings)) > width:
        del headings[0]
    return fit(" › ".join(headings), width).rstrip()


def passage_rows(passages: Iterable[tuple[Source, str]], width: int, words: str = "") -> Iterator[ListRow]:
    """Yield each passage's place and some of its text, under its document's name. The `words` stand out."""
    # The index matches other forms of a word, so only its stem is looked for here.
    stems = [re.escape(word[: max(4, len(word) - 3)]) for word in re.findall(r"\w+", words)] or ["(?!)"]
    pattern = re.compile(rf"((?<![a-z])(?:{'|'.join(stems)})[a-z]*)", re.IGNORECASE)
    for document, group in groupby(passages, key=lambda each: each[0].document):
        yield ListRow((styled(ending_of(document, width), "active"),))
        for source, whole in group:
            item, text = Item(document, source), one_line(re.sub(r"[*#|`]+|-{3,}", " ", whole), 3_000)
            for heading in source.place.split(" › "):
                if text.startswith(heading) and text[len(heading) : len(heading) + 1] in ". ":
                    text = text[len(heading) :].lstrip(". ")
            if (first := pattern.search(text)) and first.start() > width:
                text = f"…{text[text.find(' ', first.start() - width // 3, first.start()) + 1 or first.start() :]}"
            if source.place:
                yield ListRow((styled(short_place(source.place, width), "plain"),), item)
            for line in wrapped(text, width, 2) if text or not source.place else ():
                parts = enumerate(pattern.split(line))
                yield ListRow(tuple(styled(part, "strong" if index % 2 else "quiet") for index, part in parts), item)
            yield ListRow()


class ItemList(RowView):
    DEFAULT_CSS = "ItemList { height: 1fr; }"
    BINDINGS = [Binding("enter", "read", "Read", id="reading.read", tooltip="Go to the document")]

    @dataclass
    class Chosen(Message):
        read: bool
        """Whether the user wants to go to the document, and has not only moved the cursor."""

    class Resized(Message):
        pass

    def __init__(self) -> None:
        super().__init__()
        self._rows: list[ListRow] = []
        self.was_moved = False

    @property
    def row_count(self) -> int:
        return len(self._rows)

    @property
    def item(self) -> Item | None:
        return self._rows[self.cursor].item if self.cursor < len(self._rows) else None

    def row(self, index: int, width: int) -> Row:
        runs, _, right = self._rows[index]
        remark = f" {right}" if right else ""
        cleaned = (run._replace(text=clean(run.text).replace("\n", " ").replace("\t", " ")) for run in runs)
        return *filled(cleaned, width - len(remark)), styled(remark, "quiet")

    @property
    def cursor_ground(self) -> str:
        return "cursor" if self.has_focus else "near cursor"  # in the Library, the search field keeps the focus

    def show(self, rows: Iterable[ListRow], cursor_on: Item | None) -> None:
        self._rows, on_screen = [*rows], self.cursor - self.top
        at = next((index for index, row in enumerate(self._rows) if cursor_on and row.item == cursor_on), None)
        self.top, self.cursor = 0 if at is None else max(0, at - on_screen), 0
        self.move_to(at or 0)
        self.was_moved = at is not None

    def move_to(self, index: int) -> None:
        rows, self.was_moved = self._rows, True
        index = max(0, min(index, len(rows) - 1))
        # Headings and blank rows are passed over, in the direction of the move if any item lies that way.
        ahead, behind = range(index, len(rows)), range(index, -1, -1)
        ways = (ahead, behind) if index >= self.cursor else (behind, ahead)
        self.cursor = next((at for way in ways for at in way if self._starts_item(at)), 0)
        last = self.cursor
        while last + 1 < len(rows) and rows[last + 1].item and not self._starts_item(last + 1):
            last += 1
        if not any(rows[at].item for at in range(last + 1, len(rows))):
            last = len(rows) - 1
        is_first = not any(rows[at].item for at in range(self.cursor - 1, -1, -1))
        above = self.cursor - (not rows[self.cursor - 1].item) if rows else 0  # it may be the item's heading
        self.top = max(0 if is_first else min(self.top, above), last - self.size.height + 1)
        self.reveal_cursor()
        self.sync()
        self.post_message(self.Chosen(read=False))

    def _starts_item(self, index: int) -> bool:
        item = self._rows[index].item if self._rows else None
        return item is not None and (index == 0 or self._rows[index - 1].item is not item)

    def action_read(self) -> None:
        self.post_message(self.Chosen(read=True))

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset and offset.x < self.size.width - 1 and (index := self.top + offset.y) < len(self._rows):
            event.prevent_default()
            if self._rows[index].item:
                self.cursor = index + 1  # from below, any row of an item leads to its first
                self.move_to(index)
                self.post_message(self.Chosen(read=event.chain == 2))

    def on_resize(self) -> None:
        self.post_message(self.Resized())


class ReadingScreen(LeanScreen[T | None]):
    """Subclasses give `rows`, `library` and `hints`, and call `relist` when the rows would differ."""

    REGION: ClassVar[str]
    HELP: ClassVar[str]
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
        self.heading, self._hints = Line(id="heading"), Line(id="hints")
        self.items, self.viewer, self.side = ItemList(), Viewer(), Vertical(id="side")
        self._reading = self._came_to_read = reading
        self._shown: Item | None = None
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

    def hints(self, *, reading: bool) -> list[str]:
        """Return the ids of the bindings for the footer, those that matter most first."""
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

    def relist(self, cursor_on: Item | None = None) -> None:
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

    async def _load(self, item: Item | None) -> None:
        def show(drawing: Callable[[], None]) -> None:
            if item is self._shown:
                drawing()
                self._is_loading = False
                self._draw_hints()
                self._load_soon()

        name = item.name if item else ""
        slow = self.set_timer(SLOW_SECONDS, partial(show, partial(self.viewer.say, name, "Reading the file…")))
        drawing = await self._open(item) if item else partial(self.viewer.say, "", "")
        slow.stop()
        show(drawing)

    async def _open(self, item: Item) -> Callable[[], None]:
        """Read what an item stands for, and return the call that shows it."""
        if item.message:
            return partial(self.viewer.say, item.name, item.message)
        try:
            library = await self.library()
            if item.passage is None:
                return partial(self.viewer.show, await library.read(item.name), None, None, [])
            document, span, changed = await library.open_source(item.passage)
        except DualeError as error:
            return partial(self.viewer.say, item.name, _why_not_shown(error, item.passage))
        quoted = (item.quoted.start, item.quoted.end) if item.quoted and not changed else None
        fate = "Its first words are highlighted where they are now." if span else "The passage was not found in it."
        remarks = [f"This file has changed since the passage was retrieved. {fate}"] if changed else []
        return partial(self.viewer.show, document, span, quoted, remarks)

    def _go(self, *, reading: bool) -> None:
        self._reading = reading
        self._arrange()
        self.set_focus(self.viewer.view if reading else self.list_focus)

    def _arrange(self) -> None:
        both = self.app.size.width >= SIDE_BY_SIDE_FROM_WIDTH
        self.side.display, self.viewer.display = both or not self._reading, both or self._reading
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
        viewer, names = self.viewer, self.hints(reading=self._reading)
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
        if text := self.get_selected_text():
            copy(self, text, "the selection")
        elif document and passage:
            cited = citation(document.source(*passage))
            copy(self, clean(f"{document.text[slice(*passage)].strip()}\n({cited})"), "the passage and its citation")

    async def action_help(self) -> None:
        sections = {"In the document": self.viewer, "Anywhere": self, "In the list": self.items}
        await self.app.push_screen(help_dialog(self.REGION, self.HELP, sections, {}))


def _why_not_shown(error: DualeError, passage: Source | None) -> str:
    if passage is None or isinstance(error, NotAllowedError):
        return str(error)
    is_gone = passage.file is not None and not os.path.lexists(passage.file)
    cause = f"{passage.document} is no longer there. It was {passage.file}" if is_gone else error
    return f"{cause}\n\nThe passage began: “{passage.excerpt}”"
