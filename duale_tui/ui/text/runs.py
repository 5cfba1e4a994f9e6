"""Styled text, and how it is broken into rows. Styles are named roles, so that rows outlive a change of theme."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len, chop_cells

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


def text_of(runs: Iterable[Run]) -> str:
    return "".join([run.text for run in runs])


def width_of(row: Iterable[Run]) -> int:
    return sum([cell_len(run.text) for run in row])


def start_of(row: Row) -> int | None:
    return next((run.offset for run in row if run.offset is not None), None)


def wrap(runs: Sequence[Run], width: int, offset: int = 0) -> list[Row]:
    """Break `runs` into rows of at most `width` cells, numbering their characters from `offset`."""
    return [row for line in lines_of(runs, offset) for row in wrap_line(line, width)]


def lines_of(runs: Sequence[Run], offset: int = 0) -> Iterator[list[Run]]:
    """Split `runs` at newlines, number their characters and turn tabs into spaces."""
    line: list[Run] = []
    for text, roles, url, _ in runs:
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
    for start, end in _breaks(text, max(width, 2), max(width - len(hang.text if hang else ""), 2)):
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
        ahead = text[start : start + 2 * width + 16]
        rows = [ahead[:width]] if ahead.isascii() else chop_cells(ahead, width)
        end = len(rows[0] if rows else ahead) or 1  # text that has no width is chopped into no rows
        # Chinese and Japanese have no spaces, and break between any two characters.
        if end < len(ahead) and cell_len(ahead[end]) < 2:
            space = ahead.rfind(" ", len(ahead) - len(ahead.lstrip(" ")), end + 1)
            word = ahead[space + 1 :].partition(" ")[0]
            if space > 0 and (cell_len(word) <= later_width or end - space < 8):
                end = space
        yield start, start + end
        start, width = start + end, later_width
        while text.startswith(" ", start):
            start += 1
