"""Which rows of a document are in view. Only the pieces that they come from are ever laid out."""

from bisect import bisect_right
from collections.abc import Hashable
from typing import NamedTuple

from duale_tui.ui.markdown.document import Document
from duale_tui.ui.markdown.layout import has_gap, lay_out
from duale_tui.ui.markdown.runs import Row, start_of

_SPARE_LAYOUTS = 64
_ENDING_SIZE = 16_000
_SCANNED_PER_UPDATE = 16_000


class Position(NamedTuple):
    piece: int
    row: int


_TOP = Position(0, 0)


class Viewport:
    def __init__(self) -> None:
        self.document = Document()
        self.following = True
        self.width = self.height = 0
        self.shown: list[tuple[Position, Row]] = []

        self._top = _TOP
        # Where the reader stopped. It outlives text that is briefly too short to reach it, as in a new generation.
        self._held = _TOP
        self._held_text = ""
        self._held_offset: int | None = None
        self._replaced = False
        self._layouts: dict[Hashable, list[Row]] = {}
        # A long answer opens on its ending alone, while the whole is scanned here a part at a time.
        self._whole: Document | None = None

    @property
    def is_catching_up(self) -> bool:
        """Whether `update` has more to scan, even if no more text comes."""
        return self._whole is not None or self.document.is_behind

    def append(self, text: str) -> None:
        self.document.append(text)
        if self._whole is not None:
            self._whole.append(text)

    def replace(self, text: str, language: str | None) -> None:
        self._take_whole()
        if language != self.document.language:
            self.document = Document(language)
            self._layouts.clear()
        self.document.replace(text)
        self._replaced = True

    def update(self, width: int, height: int) -> None:
        """Take in new text, and fill `shown` for a view of this size."""
        self._scan()
        resized, self.width, self.height = width != self.width, width, height
        if not self.following and (resized or self._replaced):
            self._find_held()
        self._replaced = False
        self.shown = []
        if not self.document:
            return
        if not self.following and self._held.piece < len(self.document):
            self._fill(Position(self._held.piece, min(self._held.row, len(self._rows(self._held.piece)) - 1)))
        if len(self.shown) < height:
            self._fill(self._last_page())

    def scroll(self, rows: int) -> None:
        self._catch_up()
        if self.shown and rows:
            self._hold(self._step(self._top, rows))

    def jump(self, fraction: float) -> None:
        """Go to a place between the top (0) and the last page (1)."""
        if fraction >= 1:
            self.following = True
        elif not self.width:
            self.following = False
        elif self.shown:
            self._catch_up()
            starts, target = self.document.starts, max(0.0, fraction) * self._reading_before(self._last_page())
            piece = bisect_right(starts, target) - 1
            within = (target - starts[piece]) / (starts[piece + 1] - starts[piece])
            self._hold(Position(piece, int(within * len(self._rows(piece)))))

    def thumb(self) -> range:
        """Return the rows that the scrollbar's thumb covers: none while following, or if everything is in view."""
        if self.following or not self.shown:
            return range(0)
        last, total = self.shown[-1][0], self.document.starts[-1]
        above, below = self._reading_before(self._top), total - self._reading_before(Position(last.piece, last.row + 1))
        if not above + below:
            return range(0)
        size = max(1, min(self.height - 1, round(self.height * (total - above - below) / total)))
        start = round((self.height - size) * above / (above + below))
        return range(start, start + size)

    def _scan(self) -> None:
        if self._whole is not None:
            self._whole.scan(_SCANNED_PER_UPDATE)
            if not self._whole.is_behind:
                self._take_whole()
        elif self.following and (ending := self.document.ending(_ENDING_SIZE)) is not None:
            self._whole, self.document = self.document, ending
        if not self.following and self._held == _TOP:  # the first page needs only the start
            self.document.scan(_SCANNED_PER_UPDATE)
        else:
            self.document.scan()

    def _catch_up(self) -> None:
        if self.is_catching_up:
            (self.document if self._whole is None else self._whole).scan()
            self.update(self.width, self.height)

    def _take_whole(self) -> None:
        if self._whole is not None:
            self.document, self._whole = self._whole, None
            self._layouts.clear()

    def _hold(self, position: Position) -> None:
        self.following = position >= self._last_page()
        self._held, self._held_text = position, self.document[position.piece].text
        self._held_offset = start_of(self._rows(position.piece)[position.row])

    def _find_held(self) -> None:
        """Find the words that the reader stopped at, after a replacement moved them or a resize rewrapped them."""
        document, (piece, row) = self.document, self._held
        if self._replaced and self._held_text and self._held != _TOP:
            same = (index for index in range(len(document)) if document[index].text == self._held_text)
            piece = min(same, key=lambda index: abs(index - self._held.piece), default=piece)
        if piece < len(document) and self._held_offset is not None:
            starts = enumerate(map(start_of, self._rows(piece)))
            before = [(start, index) for index, start in starts if start is not None and start <= self._held_offset]
            row = max(before, default=(0, 0))[1]
        self._held = Position(piece, row)

    def _fill(self, top: Position) -> None:
        self._top, self.shown = top, []
        piece, first = top
        while len(self.shown) < self.height and piece < len(self.document):
            rows = self._rows(piece)[first : first + self.height - len(self.shown)]
            self.shown += [(Position(piece, number), row) for number, row in enumerate(rows, first)]
            piece, first = piece + 1, 0

    def _last_page(self) -> Position:
        last = len(self.document) - 1
        return self._step(Position(last, len(self._rows(last))), -self.height)

    def _step(self, start: Position, rows: int) -> Position:
        piece, row = start.piece, start.row + rows
        while row < 0 and piece > 0:
            piece -= 1
            row += len(self._rows(piece))
        while row >= (height := len(self._rows(piece))) and piece < len(self.document) - 1:
            piece, row = piece + 1, row - height
        return Position(piece, max(0, min(row, height - 1)))

    def _reading_before(self, position: Position) -> float:
        start, end = self.document.starts[position.piece : position.piece + 2]
        return start + (end - start) * position.row / len(self._rows(position.piece))

    def _rows(self, index: int) -> list[Row]:
        document, piece = self.document, self.document[index]
        references = document.references_version if "[" in piece.text else 0
        key = (piece, has_gap(document, index), self.width, document.columns(piece), references)
        # Taking it out and putting it back keeps the least recently used first.
        rows = self._layouts[key] = self._layouts.pop(key, []) or lay_out(document, index, self.width)
        while len(self._layouts) > 2 * self.height + _SPARE_LAYOUTS:
            del self._layouts[next(iter(self._layouts))]
        return rows
