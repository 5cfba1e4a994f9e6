"""One row of a table, laid out so that it lines up with the others."""

from collections.abc import Mapping
from functools import lru_cache
from itertools import accumulate, zip_longest

from duale_tui.ui.text.columns import SEPARATOR, Columns, split_cells
from duale_tui.ui.text.inline import inline_runs
from duale_tui.ui.text.pieces import Kind, Piece
from duale_tui.ui.text.runs import Row, Run, text_of, width_of, wrap

COPIED_SEPARATOR = " | "

_share = lru_cache(maxsize=32)(Columns.share)


def cell_runs(piece: Piece, columns: Columns, references: Mapping[str, str]) -> list[list[Run]]:
    cells = split_cells(piece.text, len(columns.titles))
    cells += [""] * (len(columns.titles) - len(cells))
    return [inline_runs(cell, references, ("title",) if piece.kind is Kind.TABLE_HEAD else ()) for cell in cells]


def table_rows(piece: Piece, columns: Columns, references: Mapping[str, str], width: int) -> list[Row]:
    cells = cell_runs(piece, columns, references)
    offsets = list(accumulate((len(text_of(cell)) + len(COPIED_SEPARATOR) for cell in cells), initial=0))
    widths = _share(columns, width)
    if widths is None:
        if piece.kind is Kind.TABLE_HEAD:
            return wrap([run for cell in cells for run in (Run(" · ", ("muted",)), *cell)][1:], width)
        titles = [text_of(inline_runs(title, references)) for title in columns.titles]
        return _record(titles, cells, offsets, width)

    rows: list[Row] = []
    for parts in zip_longest(*map(wrap, cells, widths, offsets), fillvalue=()):
        row: list[Run] = []
        for part, room, delimiter in zip(parts, widths, columns.delimiters, strict=True):
            spare = room - width_of(part)
            before = 0 if not delimiter.endswith(":") else spare // 2 if delimiter.startswith(":") else spare
            row += [Run(SEPARATOR, ("line",)), Run(" " * before), *part, Run(" " * (spare - before))]
        rows.append(tuple(row[1:]))
    if piece.kind is Kind.TABLE_HEAD:
        return [*rows, (Run("━┿━".join("━" * room for room in widths), ("line",)),)]
    # Once cells wrap, only a line tells where a row ends.
    if piece.continues and widths != columns.widest:
        rows.insert(0, (Run("─┼─".join("─" * room for room in widths), ("line",)),))
    return rows


def _record(titles: list[str], cells: list[list[Run]], offsets: list[int], width: int) -> list[Row]:
    """Lay a row out as one "title  value" under another, for a table that is too wide."""
    title_width = max(2, min(width // 3, max(width_of([Run(title)]) for title in titles)))
    rows: list[Row] = [(Run("─" * width, ("line",)),)]
    for title, cell, offset in zip(titles, cells, offsets, strict=False):
        labels = [Run(text_of(row), ("muted",)) for row in wrap([Run(title)], title_width)]
        values = wrap(cell, width - title_width - 2, offset)
        for index in range(max(len(labels), len(values))):
            label = labels[index : index + 1]
            value = values[index] if index < len(values) else ()
            rows.append((*label, Run(" " * (title_width + 2 - width_of(label))), *value))
    return rows
