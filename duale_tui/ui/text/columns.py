"""A table's columns: what its rows need, measured as they arrive, and how a width is shared between them."""

import re
from collections.abc import Callable
from itertools import zip_longest
from typing import NamedTuple

from rich.cells import cell_len

MAX_COLUMNS = 64
SEPARATOR = " │ "

_BATCH = 64
_LONGEST_UNBROKEN_WORD = 14
_PIPE = re.compile(r"(?<!\\)\|")
_DELIMITER = re.compile(r":?-+:?")


def split_cells(row: str, count: int = MAX_COLUMNS + 1) -> list[str]:
    """Return at most `count` cells. The last keeps any excess, which GitHub's tables would drop."""
    row = row.strip().removeprefix("|")
    if "\\|" not in row:
        return [cell.strip() for cell in row.removesuffix("|").split("|", count - 1)]
    cells = _PIPE.split(row if row.endswith("\\|") else row.removesuffix("|"))
    cells[count - 1 :] = ["|".join(cells[count - 1 :])] if len(cells) >= count else []
    return [cell.strip().replace("\\|", "|") for cell in cells]


class Columns(NamedTuple):
    titles: tuple[str, ...]
    delimiters: tuple[str, ...]
    widest: tuple[int, ...]
    longest_word: tuple[int, ...]
    unmeasured: tuple[str, ...] = ()

    @classmethod
    def parse(cls, head: str, delimiter_row: str) -> "Columns | None":
        """Return the columns of the table that these two lines begin, if they do."""
        if "|" not in head or delimiter_row.startswith("- "):
            return None
        titles, delimiters = split_cells(head), split_cells(delimiter_row)
        if not len(titles) == len(delimiters) <= MAX_COLUMNS or not all(map(_DELIMITER.fullmatch, delimiters)):
            return None
        least = (1,) * len(titles)
        return cls(tuple(titles), tuple(delimiters), least, least, (head,))

    def including(self, row: str) -> "Columns":
        """Return these columns with one more row. Most tables are never in view, so measuring waits for a batch."""
        columns = Columns(self.titles, self.delimiters, self.widest, self.longest_word, (*self.unmeasured, row))
        return columns.measured() if len(columns.unmeasured) == _BATCH else columns

    def measured(self) -> "Columns":
        """Return these columns widened for every row. Cells count as typed, since parsing them all costs too much."""
        widest, longest_word = list(self.widest), list(self.longest_word)
        rows = [split_cells(row.replace("**", ""), len(self.titles)) for row in self.unmeasured]
        for column, cells in enumerate(zip_longest(*rows, fillvalue="")):
            text = " ".join(cells)
            measure: Callable[[str], int] = len if text.isascii() else cell_len
            widest[column] = max(widest[column], *map(measure, cells))
            longest_word[column] = max(longest_word[column], *map(measure, text.split(" ")))
        return Columns(self.titles, self.delimiters, tuple(widest), tuple(longest_word))

    def share(self, width: int) -> tuple[int, ...] | None:
        """Return each column's part of `width`, or None if side by side they would break ordinary words."""
        room = width - len(SEPARATOR) * (len(self.titles) - 1)
        if sum(self.widest) <= room:
            return self.widest
        widths = [min(word, _LONGEST_UNBROKEN_WORD) for word in self.longest_word]
        if sum(widths) > room:
            return None
        for _ in range(room - sum(widths)):
            # Narrowest first, so that short columns end up on one line and long prose takes the wrapping.
            wanting = (column for column, widest in enumerate(self.widest) if widths[column] < widest)
            widths[min(wanting, key=widths.__getitem__)] += 1
        return tuple(widths)
