"""The list beside a document: documents, passages and quotations, each on one row or several, under headings."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby
from typing import NamedTuple

from rich.cells import cell_len
from textual import events
from textual.binding import Binding
from textual.message import Message

from duale_tui.sdk.events import Source
from duale_tui.text.cleaning import clean, one_line
from duale_tui.ui.text.rows import RowView
from duale_tui.ui.text.runs import Row, filled, fit, styled, wrap_text

_MAX_EXCERPT = 3_000
_MARKUP = re.compile(r"[*#|`]+|-{3,}")


class ListedItem(NamedTuple):
    """What a row of the list opens: a passage, a whole document, or only a message."""

    name: str
    passage: Source | None = None
    quoted: Source | None = None
    """Exact words within the passage."""
    message: str = ""


class ListRow(NamedTuple):
    runs: Row = ()
    item: ListedItem | None = None
    """An item's rows follow one another, and the cursor stops on the first."""
    right: str = ""


def heading_row(text: str, right: str = "") -> ListRow:
    return ListRow((styled(text, "strong"),), right=right)


def wrapped(text: str, width: int, max_rows: int = 50) -> Iterator[str]:
    return wrap_text(one_line(text, 2 * width * max_rows + 2), max(8, width), max_rows)


def paragraph(text: str, width: int, look: str = "quiet") -> list[ListRow]:
    return [ListRow((styled(line, look),)) for line in wrapped(text, width)] if text else []


def ending_of(path: str, width: int) -> str:
    """Shorten from the left, since a path's last part says most."""
    return fit(one_line(path, 1000)[::-1], width).rstrip()[::-1]


def _short_place(place: str, width: int) -> str:
    """Leave out as many of the headings above a clause as it takes."""
    headings = one_line(place, 1000).split(" › ")
    while len(headings) > 1 and cell_len(" › ".join(headings)) > width:
        del headings[0]
    return fit(" › ".join(headings), width).rstrip()


def passage_rows(passages: Iterable[tuple[Source, str]], width: int, words: str = "") -> Iterator[ListRow]:
    """Yield each passage's place and some of its text, under its document's name. The `words` stand out."""
    wanted = _any_form_of(words)
    for document, group in groupby(passages, key=lambda each: each[0].document):
        yield ListRow((styled(ending_of(document, width), "active"),))
        for source, text in group:
            item, excerpt = ListedItem(document, source), _excerpt(text, source.place, wanted, width)
            if source.place:
                yield ListRow((styled(_short_place(source.place, width)),), item)
            if source.recognised:
                yield ListRow((styled("Recognised from a scan", "doubt"),), item)
            if excerpt or not source.place:  # every item needs a row
                yield from (ListRow(_highlighted(line, wanted), item) for line in wrapped(excerpt, width, 2))
            yield ListRow()


def _any_form_of(words: str) -> re.Pattern[str]:
    """The index matches other forms of a word, so only its stem is looked for here. With no words nothing matches."""
    stems = [re.escape(word[: max(4, len(word) - 3)]) for word in re.findall(r"\w+", words)]
    alternatives = "|".join(stems) or "(?!)"
    return re.compile(rf"((?<![a-z])(?:{alternatives})[a-z]*)", re.IGNORECASE)


def _excerpt(passage: str, place: str, wanted: re.Pattern[str], width: int) -> str:
    """Return a passage on one line, without the headings that its place shows, from just before a wanted word."""
    text = one_line(_MARKUP.sub(" ", passage), _MAX_EXCERPT)
    for heading in place.split(" › "):
        rest = text.removeprefix(heading)
        if text.startswith(heading) and rest[:1] in ("", ".", " "):
            text = rest.lstrip(". ")
    first = wanted.search(text)
    if first is None or first.start() <= width:
        return text
    space = text.find(" ", first.start() - width // 3, first.start())
    return "…" + text[space + 1 if space >= 0 else first.start() :]


def _highlighted(line: str, wanted: re.Pattern[str]) -> Row:
    parts = wanted.split(line)  # the matches are at the odd places
    return tuple(styled(part, "strong" if index % 2 else "quiet") for index, part in enumerate(parts))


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
        """Whether the cursor is where somebody put it, and not just on the first item."""

    @property
    def row_count(self) -> int:
        return len(self._rows)

    @property
    def item(self) -> ListedItem | None:
        return self._rows[self.cursor].item if self.cursor < len(self._rows) else None

    def row(self, index: int, width: int) -> Row:
        runs, _, right = self._rows[index]
        remark = f" {right}" if right else ""
        cleaned = (run._replace(text=clean(run.text).replace("\n", " ").replace("\t", " ")) for run in runs)
        return *filled(cleaned, width - len(remark)), styled(remark, "quiet")

    @property
    def cursor_ground(self) -> str:
        return "cursor" if self.has_focus else "near cursor"  # in the Library, the search field keeps the focus

    def show(self, rows: Iterable[ListRow], cursor_on: ListedItem | None) -> None:
        """Take new rows. If `cursor_on` is among them, the cursor goes to it and stays on its line of the screen."""
        line_on_screen = self.cursor - self.top
        self._rows = list(rows)
        found = next((index for index, row in enumerate(self._rows) if cursor_on and row.item == cursor_on), None)
        self.cursor = 0
        self.top = 0 if found is None else max(0, found - line_on_screen)
        self.move_to(found or 0)
        self.was_moved = found is not None

    def move_to(self, index: int) -> None:
        """Headings and blank rows are passed over, in the direction of the move if any item lies that way."""
        index = max(0, min(index, len(self._rows) - 1))
        down, up = range(index, len(self._rows)), range(index, -1, -1)
        candidates = chain(down, up) if index >= self.cursor else chain(up, down)
        self.cursor = next(filter(self._starts_item, candidates), 0)
        self.was_moved = True
        first, last = self._rows_to_reveal()
        self.top = max(min(self.top, first), last - self.size.height + 1)
        self.reveal_cursor()
        self.sync()
        self.post_message(self.Chosen(read=False))

    def _rows_to_reveal(self) -> tuple[int, int]:
        """Return the cursor's item with its heading. The first and the last item bring all that lies beyond them."""
        rows, first, last = self._rows, self.cursor, self.cursor
        while last + 1 < len(rows) and rows[last + 1].item and not self._starts_item(last + 1):
            last += 1
        if not any(rows[index].item for index in range(last + 1, len(rows))):
            last = len(rows) - 1
        if not any(rows[index].item for index in range(first)):
            first = 0
        elif not rows[first - 1].item:
            first -= 1
        return first, last

    def _starts_item(self, index: int) -> bool:
        item = self._rows[index].item if self._rows else None
        return item is not None and (index == 0 or self._rows[index - 1].item is not item)

    def action_read(self) -> None:
        self.post_message(self.Chosen(read=True))

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is None or offset.x == self.size.width - 1:  # `RowView` handles the scrollbar
            return
        event.prevent_default()
        index = self.top + offset.y
        if index < len(self._rows) and self._rows[index].item:
            self.cursor = index + 1  # from below, any row of an item leads to its first
            self.move_to(index)
            self.post_message(self.Chosen(read=event.chain == 2))

    def on_resize(self) -> None:
        self.post_message(self.Resized())
