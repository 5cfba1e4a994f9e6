"""Tables, in answers and in documents: how wide their columns are, and how one row is drawn in them.

Each row is laid out alone, so that a table of any length costs only the rows in view. `Columns` holds what they share.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import NamedTuple

from rich.cells import cell_len

from duale_tui.ui.text.runs import Row, Run, styled, text_of, width_of, wrap

MAX_COLUMNS = 64

_SEPARATOR = " │ "
_MAX_UNBROKEN_WORD = 14
_PIPE = re.compile(r"(?<!\\)\|")
_DELIMITER = re.compile(r":?-+:?")


def split_cells(row: str, count: int = MAX_COLUMNS + 1) -> list[str]:
    """Return at most `count` cells. The last keeps any excess, which GitHub's tables would drop."""
    row = row.strip().removeprefix("|")
    cells = _PIPE.split(row if row.endswith("\\|") else row.removesuffix("|"))
    if len(cells) > count:
        cells[count - 1 :] = ["|".join(cells[count - 1 :])]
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
        return cls(tuple(titles), tuple(delimiters), least, least).including(head)

    def including(self, row: str) -> "Columns":
        """Return these columns widened for a row. Cells count as typed, since parsing them all costs too much."""
        widest, longest_word = list(self.widest), list(self.longest_word)
        for column, cell in enumerate(split_cells(row.replace("**", ""), len(self.titles))):
            widest[column] = max(widest[column], cell_len(cell))
            longest_word[column] = max(longest_word[column], *map(cell_len, cell.split(" ")))
        return self._replace(widest=tuple(widest), longest_word=tuple(longest_word))


def table_rows(
    cells: Sequence[Sequence[Run]],
    columns: Columns,
    titles: Sequence[str],
    width: int,
    *,
    is_head: bool,
    is_first: bool,
) -> list[Row]:
    """Lay out a table's head, or one of its rows. `is_first` is for the row just under the head.

    Where the columns do not fit side by side, each cell goes under the last, labelled with its title.
    """
    widths = _column_widths(columns, width)
    if widths is None and is_head:
        return wrap([run for cell in cells for run in (styled(" · ", "muted"), *cell)][1:], width)
    if widths is None:
        return _labelled(titles, cells, width)
    rows = _side_by_side(cells, columns.delimiters, widths)
    if is_head:
        return [*rows, _rule(widths, "━", "┿")]
    if is_first or widths == columns.widest:
        return rows
    return [_rule(widths, "─", "┼"), *rows]  # once cells wrap, only a line tells where a row ends


@lru_cache(maxsize=32)
def _column_widths(columns: Columns, width: int) -> tuple[int, ...] | None:
    """Return each column's part of `width`, or None if side by side they would break ordinary words."""
    room = width - len(_SEPARATOR) * (len(columns.titles) - 1)
    if sum(columns.widest) <= room:
        return columns.widest
    widths = [min(word, _MAX_UNBROKEN_WORD) for word in columns.longest_word]
    if sum(widths) > room:
        return None
    for _ in range(room - sum(widths)):
        # Narrowest first, so that short columns end up on one line and long prose takes the wrapping.
        wanting = (column for column, widest in enumerate(columns.widest) if widths[column] < widest)
        widths[min(wanting, key=widths.__getitem__)] += 1
    return tuple(widths)


def _side_by_side(cells: Sequence[Sequence[Run]], delimiters: Sequence[str], widths: Sequence[int]) -> list[Row]:
    wrapped = [wrap(cell, room) if cell else [()] for cell, room in zip(cells, widths, strict=True)]
    rows: list[Row] = []
    for parts in zip_longest(*wrapped, fillvalue=()):
        row: list[Run] = []
        for part, room, delimiter in zip(parts, widths, delimiters, strict=True):
            spare = room - width_of(part)
            before = _padding_before(delimiter, spare)
            row += [styled(_SEPARATOR, "line"), Run(" " * before), *part, Run(" " * (spare - before))]
        rows.append(tuple(row[1:]))
    return rows


def _padding_before(delimiter: str, spare: int) -> int:
    """`:-:` centres a column, and `--:` aligns it to the right."""
    if not delimiter.endswith(":"):
        return 0
    return spare // 2 if delimiter.startswith(":") else spare


def _rule(widths: Sequence[int], line: str, crossing: str) -> Row:
    return (styled(f"{line}{crossing}{line}".join(line * room for room in widths), "line"),)


def _labelled(titles: Sequence[str], cells: Sequence[Sequence[Run]], width: int) -> list[Row]:
    """A cell with no runs is left out, since a sheet can have dozens of empty ones in a row."""
    label_width = max(2, min(width // 3, max(map(cell_len, titles))))
    rows: list[Row] = [(styled("─" * width, "line"),)]
    for title, cell in zip(titles, cells, strict=True):
        if not cell:
            continue
        labels = wrap([Run(title)], label_width)
        values = wrap(cell, width - label_width - 2)
        for label, value in zip_longest(labels, values, fillvalue=()):
            gap = " " * (label_width + 2 - width_of(label))
            rows.append((styled(text_of(label) + gap, "muted"), *value))
    return rows
