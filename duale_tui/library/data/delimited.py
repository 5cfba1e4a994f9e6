"""A CSV file as a sheet of text."""

import csv
import io
import re
from collections import Counter
from itertools import islice

from duale_tui.documents.fences import fences_in
from duale_tui.documents.readers.cells import MAX_CELLS, TOO_MANY_CELLS
from duale_tui.documents.readers.document import MEGABYTE, UnreadableError
from duale_tui.documents.readers.workbooks import Sheet, SheetRow
from duale_tui.library.data.numbers import any_amount

MAX_CSV_BYTES = 50 * MEGABYTE


def delimited_sheet(text: str) -> tuple[Sheet, str]:
    """Return the rows that hold something, each with its line's number and its own width, and their delimiter."""
    text = _unfenced(text)
    declared = re.match(r"sep=([^\n\"])\n", text)  # Excel's way to name the delimiter
    if declared:
        text = text[declared.end() - 1 :]
    csv.field_size_limit(MAX_CSV_BYTES)
    delimiter = declared[1] if declared else _delimiter(text[:100_000])
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=delimiter != " ", strict=True)
    rows: list[SheetRow] = []
    cells = line = 0
    try:
        for row in reader:
            # A row is numbered as a spreadsheet would, so that a line break in a cell is not taken for a blank row.
            line += 1
            rows.append(SheetRow(line, [cell.replace("\xa0", " ").strip() for cell in row]))
            cells += max(len(row), 1)
            if cells > MAX_CELLS:
                raise UnreadableError(TOO_MANY_CELLS)
    except csv.Error as error:
        raise UnreadableError(f"a quotation mark on line {line + 1} is not closed, or has text after it") from error
    return Sheet("", [row for row in rows if any(row.values)]), delimiter


def _delimiter(sample: str) -> str:
    """Return the delimiter that gives the most rows one width. The comma is last, since numbers have commas too."""

    def rows_alike(delimiter: str) -> int:
        rows = islice(csv.reader(io.StringIO(sample), delimiter=delimiter, skipinitialspace=True), 200)
        return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)

    first, *others = sample.strip().split("\n")[:200]
    if "," not in first and all(any_amount(line) for line in others if line.strip()):
        return "\t"  # One column, whose commas are inside its numbers.
    return max("\t;|,", key=rows_alike)


def _unfenced(text: str) -> str:
    """A table that was pasted from a chat is in a code fence. Its rows keep the numbers of their lines."""
    for fence in fences_in(text)[:1]:
        if not text[: fence.start].strip() and not text[fence.end :].strip():
            return "\n" * text.count("\n", 0, fence.code_start) + text[fence.code_start : fence.code_end]
    return text
