"""Which rows of a stack of sections are in view. Only the pieces that they come from are ever laid out.

The height of the whole text is therefore never known. A row is named by its section, its piece and its number in that
piece. Scrolling walks from piece to piece, and the scrollbar goes by each piece's weight, which its section gives
without any layout.

`update` chooses the top row in one of three ways:

- Following: the last page, as when an answer streams. Scrolling to the end follows again.
- Framing: round a stretch of text, such as a cited passage, at whatever size. Any scrolling ends this.
- Holding: where the reader stopped. That place is remembered by its words too, so that it is found again after a
  resize has rewrapped them or a new generation has moved them.
"""

from bisect import bisect_right
from collections.abc import Hashable, Sequence
from functools import partial
from itertools import accumulate
from typing import NamedTuple

from duale_tui.ui.text.runs import Row, start_of
from duale_tui.ui.text.sections import TextSection

_SPARE_LAYOUTS = 64


class RowPosition(NamedTuple):
    section: int
    piece: int = 0
    row: int = 0


class Place(NamedTuple):
    """A character, which unlike a `RowPosition` is the same at every width."""

    section: int
    piece: int
    offset: int


def scrollbar_thumb(height: int, above: float, in_view: float, total: float) -> range:
    """Return the rows that the thumb covers in a scrollbar of this height: none if everything is in view."""
    if not total > in_view > 0:
        return range(0)
    size = max(1, min(height - 1, round(height * in_view / total)))
    start = round((height - size) * above / (total - in_view))
    return range(start, start + size)


class Viewport:
    def __init__(self, sections: Sequence[TextSection] = ()) -> None:
        self.sections = sections
        """Their owner may add more at the end. An empty one takes no room; a blank row parts the others."""
        self.following = True
        self.width = self.height = 0
        self.shown: list[tuple[RowPosition, Row]] = []
        self.top = RowPosition(0)

        self._changed: set[int] = set()
        self._lengths: list[int] = []
        self._filled: list[int] = []
        """The numbers of the sections that are not empty."""
        self._section_starts = [0]
        """The weight that precedes each of those, and the end."""
        # Where the reader stopped. It outlives text that is briefly too short to reach it, as in a new generation.
        self._held = RowPosition(0)
        self._held_text = ""
        self._held_offset: int | None = None
        self._held_version = 0
        self._framed: tuple[Place, Place] | None = None
        self._layouts: dict[Hashable, list[Row]] = {}

    @property
    def is_catching_up(self) -> bool:
        """Whether `update` has more to scan, even if no more text comes."""
        return any(self.sections[number].is_behind for number in self._changed)

    @property
    def has_more_above(self) -> bool:
        return bool(self.shown) and self.top > (self._filled[0], 0, 0)

    @property
    def has_more_below(self) -> bool:
        return bool(self.shown) and self.shown[-1][0] < self._last_row(self._filled[-1])

    def update(self, width: int, height: int) -> None:
        """Take in new text, and fill `shown` for a view of this size."""
        self._take_changes()
        resized = width != self.width
        self.width, self.height = width, height
        self.shown = []
        if not self._filled:
            return
        if self._framed:
            self._fill(self._top_framing(*self._framed))
        elif not self.following:
            self._find_held(resized=resized)
            self._fill(self._nearest(self._held))
        if len(self.shown) < height:
            self._fill(self._last_page())

    def scroll(self, rows: int) -> None:
        self._catch_up()
        if self.shown and rows:
            self._hold(self._step(self.top, rows))

    def jump(self, fraction: float) -> None:
        """Go to a place between the top (0) and the last page (1)."""
        if fraction >= 1:
            self.following, self._framed = True, None
            return
        self._catch_up()
        if self.shown:
            target = max(0.0, fraction) * self._weight_before(self._last_page())
            place = bisect_right(self._section_starts, target) - 1
            self.go_to(self._filled[place], target - self._section_starts[place])
        elif not self.width:
            self.start_at(0)

    def start_at(self, section: int) -> None:
        """Hold the view at a section's first row. It needs no layout, so the section's text may come later."""
        self.following, self._framed = False, None
        self._held, self._held_text, self._held_offset = RowPosition(section), "", None

    def frame(self, first: Place, last: Place) -> None:
        """Keep a stretch of text in view until the reader scrolls. Its section must no longer change."""
        self.following, self._framed = False, (first, last)

    def go_to(self, section: int, reading: float) -> None:
        """Put a place in a section at the top. `reading` counts as the section's `starts` do."""
        self._catch_up()
        starts = self.sections[section].starts
        if self.shown and len(starts) > 1:
            piece = min(bisect_right(starts, reading), len(starts) - 1) - 1
            within = (reading - starts[piece]) / (starts[piece + 1] - starts[piece])
            height = len(self._rows(section, piece))
            self._hold(RowPosition(section, piece, min(height - 1, round(within * height))))

    def reveal(self, place: Place) -> None:
        """Bring a character into view, a third of the way down, unless it is in view already."""
        self._catch_up()
        if self.shown and place.piece < len(self.sections[place.section]):
            position = self._position_of(place)
            if not self.top <= position <= self.shown[-1][0]:
                self._hold(self._step(position, -(self.height // 3)))

    def first_place(self) -> Place:
        """Return the first character in view."""
        for (section, piece, _), row in self.shown:
            offset = start_of(row)
            if offset is not None:
                return Place(section, piece, offset)
        return Place(self.top.section, self.top.piece, 0)

    def weight_above(self, position: RowPosition) -> float:
        """Return the weight of its section that precedes a row."""
        start, end = self.sections[position.section].starts[position.piece : position.piece + 2]
        return start + (end - start) * position.row / len(self._rows(position.section, position.piece))

    def rows_up_to(self, limit: int) -> int:
        """Return how many rows all the text takes at the present width, counting no further than `limit`."""
        self._take_changes()
        at = (self._filled[0], 0) if self._filled and self.width else None
        rows = 0
        while at and rows < limit:
            rows += len(self._rows(*at))
            at = self._neighbour(*at, 1)
        return min(rows, limit)

    def thumb(self) -> range:
        """Return the rows that the scrollbar's thumb covers: none if everything is in view."""
        if not self.shown:
            return range(0)
        last = self.shown[-1][0]
        start, end = self._weight_before(self.top), self._weight_before(last._replace(row=last.row + 1))
        return scrollbar_thumb(self.height, start, end - start, self._section_starts[-1])

    def _take_changes(self, *, whole: bool = False) -> None:
        """Scan a part of any new text, or all of it where the reader has stopped within or below it."""
        for number in range(len(self._lengths), len(self.sections)):
            self.sections[number].on_change = partial(self._changed.add, number)
            self._changed.add(number)
            self._lengths.append(0)
        if not self._changed:
            return
        for number in [*self._changed]:
            section = self.sections[number]
            if section.is_behind:
                is_passed = not self.following and self._held > RowPosition(number)
                section.scan(whole=whole or is_passed)
            if not section.is_behind:
                self._changed.remove(number)
            self._lengths[number] = section.starts[-1]
        self._filled = [number for number, length in enumerate(self._lengths) if length]
        self._section_starts = [*accumulate(filter(None, self._lengths), initial=0)]

    def _catch_up(self) -> None:
        """Scan all that there is, and take in whatever has changed since the last update."""
        if self.width:
            self._take_changes(whole=True)
            self.update(self.width, self.height)

    def _hold(self, position: RowPosition) -> None:
        section = self.sections[position.section]
        self.following, self._framed = position >= self._last_page(), None
        self._held, self._held_version = position, section.version
        self._held_text = section.source(position.piece) if position.piece or position.row else ""
        self._held_offset = start_of(self._rows(position.section, position.piece)[position.row])

    def _find_held(self, *, resized: bool) -> None:
        """Find the words that the reader stopped at, after a replacement moved them or a resize rewrapped them."""
        number, piece, row = self._held
        if not self._held_text:
            return
        section = self.sections[number]
        replaced = section.version != self._held_version
        self._held_version = section.version
        if replaced:
            same = (index for index in range(len(section)) if section.source(index) == self._held_text)
            piece = min(same, key=lambda index: abs(index - self._held.piece), default=piece)
        if (resized or replaced) and piece < len(section) and self._held_offset is not None:
            row = self._position_of(Place(number, piece, self._held_offset)).row
        self._held = RowPosition(number, piece, row)

    def _top_framing(self, first: Place, last: Place) -> RowPosition:
        """Return the top that puts a stretch a little above the middle, or higher if it is long."""
        start, end = self._position_of(first), self._position_of(last)
        self._fill(start)
        rows = sum(position <= end for position, _ in self.shown)
        above = max(1, (self.height - rows) // 3)
        return self._step(start, -min(above, self.height - 1))

    def _position_of(self, place: Place) -> RowPosition:
        """Return the row that draws a character. If none does, as for markup, it is the row of the text before it."""
        section, piece, offset = place
        before = [
            (run.offset, number)
            for number, row in enumerate(self._rows(section, piece))
            for run in row
            if run.offset is not None and run.offset <= offset
        ]
        _, number = max(before, default=(0, 0))
        return RowPosition(section, piece, number)

    def _nearest(self, position: RowPosition) -> RowPosition:
        """Return the position, or what stands in for it if its text has gone."""
        section, piece, row = position
        if piece < len(self.sections[section]):
            return RowPosition(section, piece, min(row, len(self._rows(section, piece)) - 1))
        place = bisect_right(self._filled, section)
        if place == 0 or (piece == row == 0 and place < len(self._filled)):
            return RowPosition(self._filled[place])
        return self._last_row(self._filled[place - 1])

    def _last_row(self, section: int) -> RowPosition:
        piece = len(self.sections[section]) - 1
        return RowPosition(section, piece, len(self._rows(section, piece)) - 1)

    def _last_page(self) -> RowPosition:
        return self._step(self._last_row(self._filled[-1]), 1 - self.height)

    def _neighbour(self, section: int, piece: int, step: int) -> tuple[int, int] | None:
        """Return the next (1) or the previous (-1) piece."""
        if 0 <= piece + step < len(self.sections[section]):
            return section, piece + step
        place = bisect_right(self._filled, section) - 1 + step
        if not 0 <= place < len(self._filled):
            return None
        section = self._filled[place]
        return section, 0 if step > 0 else len(self.sections[section]) - 1

    def _fill(self, top: RowPosition) -> None:
        self.top, self.shown = top, []
        at: tuple[int, int] | None = top[:2]
        first = top.row
        while at and len(self.shown) < self.height:
            rows = self._rows(*at)[first : first + self.height - len(self.shown)]
            self.shown += [(RowPosition(*at, number), row) for number, row in enumerate(rows, first)]
            at, first = self._neighbour(*at, 1), 0

    def _step(self, start: RowPosition, rows: int) -> RowPosition:
        at, row = start[:2], start.row + rows
        while row < 0:
            before = self._neighbour(*at, -1)
            if before is None:
                return RowPosition(*at, 0)
            at, row = before, row + len(self._rows(*before))
        while True:
            height, after = len(self._rows(*at)), self._neighbour(*at, 1)
            if row < height or after is None:
                return RowPosition(*at, min(row, height - 1))
            at, row = after, row - height

    def _weight_before(self, position: RowPosition) -> float:
        place = bisect_right(self._filled, position.section) - 1
        return self._section_starts[place] + self.weight_above(position)

    def _rows(self, number: int, piece: int) -> list[Row]:
        section = self.sections[number]
        key = section.layout_key(piece), self.width
        # Taking it out and putting it back keeps the least recently used first.
        rows = self._layouts.pop(key, None) or section.lay_out(piece, self.width)
        self._layouts[key] = rows
        while len(self._layouts) > 2 * self.height + _SPARE_LAYOUTS:
            del self._layouts[next(iter(self._layouts))]
        # The blank row ends a section, so that the next one can start on the view's first row.
        return [*rows, ()] if piece == len(section) - 1 and number != self._filled[-1] else rows
