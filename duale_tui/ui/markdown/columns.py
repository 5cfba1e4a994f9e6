"""A table's columns: what its rows need, measured as they arrive, and how a width is shared between them."""

import re
from operator import gt
from typing import NamedTuple

from rich.cells import cell_len

MAX_COLUMNS = 64
SEPARATOR = " │ "

_FULLY_MEASURED_ROWS = 64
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

    @classmethod
    def parse(cls, head: str, delimiter_row: str) -> "Columns | None":
        """Return the columns of the table that these two lines begin, if they do."""
        if "|" not in head or delimiter_row.startswith("- "):
            return None
        titles, delimiters = split_cells(head), split_cells(delimiter_row)
        if not len(titles) == len(delimiters) <= MAX_COLUMNS or not all(map(_DELIMITER.fullmatch, delimiters)):
            return None
        least = (1,) * len(titles)
        return cls(tuple(titles), tuple(delimiters), least, least).including(head, 0)

    def including(self, row: str, position: int) -> "Columns":
        """Return these columns, widened for `row`. Cells are measured as typed, since parsing them costs too much."""
        cells = split_cells(row.replace("**", ""), len(self.titles))
        if position > _FULLY_MEASURED_ROWS and not any(map(gt, map(cell_len, cells), self.widest)):
            return self
        widest, longest_word = list(self.widest), list(self.longest_word)
        for column, cell in enumerate(cells):
            if (width := cell_len(cell)) > longest_word[column]:
                widest[column] = max(widest[column], width)
                longest_word[column] = max(longest_word[column], *map(cell_len, cell.split(" ")))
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
