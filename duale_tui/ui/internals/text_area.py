"""A text area in which a key costs the same on a line of any length.

For each key Textual wraps the whole line again, and splits all of it once for every row in view: 60 ms on a line of
99,000 characters.
"""

from bisect import bisect_right
from itertools import pairwise

from rich.text import Text
from textual._wrap import compute_wrap_offsets
from textual.document._document import Location
from textual.document._document_navigator import DocumentNavigator
from textual.document._wrapped_document import WrappedDocument
from textual.strip import Strip
from textual.widgets import TextArea
from textual.widgets.text_area import Edit, EditResult

LONG_LINE = 2_000
REWRAPPED_ROWS = 20
"""After an edit, the breaks further down than this stay where they were. One row out of view may end early."""


class _Wrapping(WrappedDocument):
    exact_range = False
    """An edit tells which columns changed. Undo tells only which lines."""

    def get_sections(self, line_index: int) -> list[str]:
        line = self.document[line_index]
        return [line[start:end] for start, end in pairwise([0, *self._wrap_offsets[line_index], len(line)])]

    def wrap_range(self, start: Location, old_end: Location, new_end: Location) -> None:
        index = start[0]
        line = self.document[index] if self.exact_range and index == old_end[0] == new_end[0] else ""
        if len(line) < LONG_LINE or not self._width:
            super().wrap_range(start, old_end, new_end)
            return
        old, growth = self._wrap_offsets[index], new_end[1] - old_end[1]
        before = old[: max(0, bisect_right(old, start[1]) - 1)]
        after = [offset + growth for offset in old[bisect_right(old, old_end[1]) + REWRAPPED_ROWS :]]
        left, right = before[-1] if before else 0, after[0] if after else len(line)
        between = compute_wrap_offsets(line[left:right], self._width, self._tab_width)
        new = self._wrap_offsets[index] = [*before, *(left + offset for offset in between), *after]
        self._tab_width_cache[index] = []
        if len(new) != len(old):
            self._offset_to_line_info, self._line_index_to_offsets = [], []
            for number, offsets in enumerate(self._wrap_offsets):
                top, rows = len(self._offset_to_line_info), range(len(offsets) + 1)
                self._line_index_to_offsets.append([top + row for row in rows])
                self._offset_to_line_info += [(number, row) for row in rows]


class LongLineTextArea(TextArea):
    wrapped_document: _Wrapping

    def _set_document(self, text: str, language: str | None) -> None:
        super()._set_document(text, language)
        self.wrapped_document = _Wrapping(self.document, self.wrap_width, self.indent_width)
        self.navigator = DocumentNavigator(self.wrapped_document)

    def edit(self, edit: Edit) -> EditResult:
        self.wrapped_document.exact_range = True
        try:
            return super().edit(edit)
        finally:
            self.wrapped_document.exact_range = False

    def _render_line(self, y: int) -> Strip:
        rows, at = self.wrapped_document._offset_to_line_info, y + self.scroll_offset.y
        if at >= len(rows) or len(line := self.document[rows[at][0]]) < LONG_LINE:
            return super()._render_line(y)
        index, section = rows[at]
        start, end = [0, *self.wrapped_document.get_offsets(index), len(line) + 1][section : section + 2]
        # A tab gets one cell, since its stop depends on all of the line before it.
        row, theme = Text(line[start:end].replace("\t", " ").ljust(end - start), end="", no_wrap=True), self._theme
        left, right = (min(max(place, (index, start)), (index, end))[1] - start for place in sorted(self.selection))
        row.stylize(theme.selection_style or "", left, right)
        if self._draw_cursor and (index, start) <= self.cursor_location < (index, end):
            row.stylize(theme.cursor_style or "", cursor := self.cursor_location[1] - start, cursor + 1)
        strip = Strip(row.render(self.app.console)).adjust_cell_length(self.scrollable_content_region.width)
        return strip.apply_style(theme.base_style or self.rich_style)
