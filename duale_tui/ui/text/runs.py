"""Styled text, and how it is fitted to a width. Styles are roles, named in palette.py, so rows outlive a theme."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len, chop_cells, set_cell_size

Roles = tuple[str, ...]

TAB = "tab"
_TAB_SIZE = 4


class Run(NamedTuple):
    text: str
    roles: Roles = ()
    url: str = ""
    offset: int | None = None
    """Where it starts in the text that copying its piece gives. None for bullets, bars and padding."""

    def part(self, start: int, end: int) -> "Run":
        offset = self.offset if self.offset is None or TAB in self.roles else self.offset + start
        return Run(self.text[start:end], self.roles, self.url, offset)


Row = tuple[Run, ...]


def styled(text: str, *roles: str) -> Run:
    return Run(text, roles)


def on_ground(row: Iterable[Run], *ground: str) -> Row:
    """Return `row` with these roles beneath each run's own."""
    return tuple([Run(run.text, ground + run.roles, run.url, run.offset) for run in row])


def text_of(runs: Iterable[Run]) -> str:
    return "".join([run.text for run in runs])


def width_of(row: Iterable[Run]) -> int:
    return sum([cell_len(run.text) for run in row])


def start_of(row: Row) -> int | None:
    return next((run.offset for run in row if run.offset is not None), None)


def fit(text: str, width: int) -> str:
    """Pad or shorten `text` to exactly `width` cells."""
    if cell_len(text) <= width:
        return set_cell_size(text, width)
    if width <= 0:
        return ""
    return set_cell_size(set_cell_size(text, width - 1).rstrip() + "…", width)


def filled(runs: Iterable[Run], width: int) -> Row:
    """Pad or shorten `runs` to exactly `width` cells."""
    kept, room = [], max(0, width)
    for run in runs:
        shown = run if cell_len(run.text) <= room else run._replace(text=fit(run.text, room))
        kept.append(shown)
        room -= cell_len(shown.text)
    return *kept, Run(" " * room)


def wrap_text(text: str, width: int, max_rows: int | None = None) -> Iterator[str]:
    """Break one line of clean text into rows, one by one. The last of `max_rows` ends in … if more follow."""
    if cell_len(text[: 2 * width + 1]) <= width and len(text) <= 2 * width:
        yield text
        return
    for number, (start, end) in enumerate(_breaks(text, max(width, 2), max(width, 2)), 1):
        if number == max_rows and text[end:].strip():
            yield fit(text[start : end + width] + "…", width).rstrip()
            return
        yield text[start:end]


def wrap_to_box(text: str, width: int, height: int) -> list[str]:
    """Return exactly `height` rows of exactly `width` cells."""
    rows = list(wrap_text(text, width, height))
    return [fit(row, width) for row in rows + [""] * (height - len(rows))]


def wrap(runs: Sequence[Run], width: int) -> list[Row]:
    """Break `runs` into rows of at most `width` cells."""
    return [row for line in lines_of(runs) for row in wrap_line(line, width)]


def lines_of(runs: Sequence[Run]) -> Iterator[list[Run]]:
    """Split `runs` at newlines and turn tabs into spaces. A run with no offset is numbered on from the one before."""
    offset = 0
    line: list[Run] = []
    for text, roles, url, own_offset in runs:
        if own_offset is not None:
            offset = own_offset
        for index, part in enumerate(text.split("\n")):
            if index:
                yield line or [Run("", offset=offset)]
                line, offset = [], offset + 1
            for tabs, word in enumerate(part.split("\t")):
                if tabs:
                    line.append(Run(" " * (_TAB_SIZE - width_of(line) % _TAB_SIZE), (*roles, TAB), url, offset))
                    offset += 1
                if word:
                    line.append(Run(word, roles, url, offset))
                    offset += len(word)
    yield line or [Run("", offset=offset)]


def wrap_line(line: list[Run], width: int, hang: Run | None = None) -> list[Row]:
    """Break one line into rows, all but the first starting with `hang`."""
    text = text_of(line)
    if cell_len(text) <= width:
        return [tuple(line)]
    rows: list[Row] = []
    index = run_start = 0
    later_width = width - len(hang.text) if hang else width
    for start, end in _breaks(text, max(width, 2), max(later_width, 2)):
        row = [hang] if hang and rows else []
        while index < len(line) and run_start < end:
            run_end = run_start + len(line[index].text)
            if run_end > start:
                row.append(line[index].part(max(0, start - run_start), end - run_start))
            if run_end > end:
                break
            index, run_start = index + 1, run_end
        rows.append(tuple(row))
    return rows


def _breaks(text: str, width: int, later_width: int) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each row. Spaces at a break belong to neither."""
    start = 0
    while start < len(text):
        ahead = text[start : start + 2 * width + 16]  # a row, and enough to see how long its last word is
        rows = [ahead[:width]] if ahead.isascii() else chop_cells(ahead, width)
        end = len(rows[0] if rows else ahead) or 1  # text that has no width is chopped into no rows
        # Chinese and Japanese have no spaces, and break between any two characters.
        if end < len(ahead) and cell_len(ahead[end]) < 2:
            space = ahead.rfind(" ", len(ahead) - len(ahead.lstrip(" ")), end + 1)
            word = ahead[space + 1 :].partition(" ")[0]
            # A word too long for any row has to be cut, and starts here unless only a few letters would fit.
            if space > 0 and (cell_len(word) <= later_width or end - space < 8):
                end = space
        yield start, start + end
        start, width = start + end, later_width
        while text.startswith(" ", start):
            start += 1
