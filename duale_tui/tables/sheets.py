"""Reading a sheet of answers that a person has had in their hands: a `document` column, and one for each question."""

import csv
import io
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias
from unicodedata import normalize

from duale_tui.documents.readers import ReadOptions, UnreadableError
from duale_tui.sdk.errors import UsageError
from duale_tui.storage.children import ChildError, call_in_child
from duale_tui.tables.columns import Column
from duale_tui.tables.values import DATE_ORDERS, DECIMAL_MARKS, USUAL_NOTATIONS, as_text, readings
from duale_tui.tables.workbook import ABOUT_SHEET, EXPORT_LABEL
from duale_tui.text.cleaning import one_line
from duale_tui.text.decoding import decoded
from duale_tui.text.formulas import STARTS_A_FORMULA

MAX_BYTES = 200_000_000
READING_SECONDS = 120
MAX_TITLE_ROWS = 10
NO_VALUE = "it holds an error, or a formula that was never calculated."

_Line: TypeAlias = tuple[list[Any], list[str]]
"""A row's values, and the comments on them."""


class AnswerRow(NamedTuple):
    name: str
    values: Mapping[str, Any]
    """By heading. A blank cell is "", and one with `NO_VALUE` is None."""
    comments: Mapping[str, str]


class AnswerSheet(NamedTuple):
    headings: list[str]
    rows: list[AnswerRow]
    export_id: str
    has_semicolons: bool
    """Whether it was saved as spreadsheets do where the comma is the decimal mark."""

    def notations(self, heading: str, column: Column) -> frozenset[str]:
        """Return those that fit the whole column. So 31/03/2027 in one row settles 03/04/2027 in another."""
        possible = {*DECIMAL_MARKS, *DATE_ORDERS}
        for row in self.rows:
            fitting = readings(column, row.values.get(heading), (*DECIMAL_MARKS, *DATE_ORDERS))
            possible.intersection_update(fitting or possible)
        if "." in possible and not self.has_semicolons:
            possible.discard(",")
        return frozenset(possible) or USUAL_NOTATIONS

    def check_unrepeated(self, headings: Collection[str]) -> None:
        for heading in headings:
            if self.headings.count(heading) > 1:
                raise UsageError(f"Several columns are headed {one_line(heading, 60)}. Rename all but one.")


def read_answer_sheet(file: Path) -> AnswerSheet:
    """Read a .csv file or a workbook, or raise `UsageError`. It blocks, so call it in a thread."""
    sheets = _sheets_in(file)
    about = (values for values, _ in sheets.get(ABOUT_SHEET, ()))
    export_id = next((str(values[1]) for values in about if values[0] == EXPORT_LABEL and values[1:]), "")
    for name, lines in sheets.items():
        for at, (values, _) in enumerate(lines[:MAX_TITLE_ROWS]):
            headings = [tidy_name(value) for value in values]
            names = [heading for heading in headings if heading.casefold() == "document"]
            if names:
                rows = _answer_rows(headings, names[0], lines[at + 1 :])
                others = [heading for heading in headings if heading and heading != names[0]]
                return AnswerSheet(others, rows, export_id, has_semicolons=name == ";")
    raise UsageError(f"{file} has no column headed document. It needs one, and then a column for each question.")


def tidy_name(value: object) -> str:
    return " ".join(normalize("NFC", as_text(value)).split())


def workbook_lines(path: str) -> dict[str, list[_Line]] | str:
    """Return each sheet's rows as JSON, or why there are none. It runs in a child, as a parser can crash."""
    from duale_tui.documents.readers.cells import cell_name  # only a child needs the parsers
    from duale_tui.documents.readers.number_formats import Quantity
    from duale_tui.documents.readers.workbooks import Sheet, SheetRow, sheets_of

    def plain(value: object) -> object:
        if isinstance(value, Quantity):
            return round(value.number * 100, 12) if value.unit == "%" else value.number
        return value if isinstance(value, str | int | float) else as_text(value)

    def line(sheet: Sheet, row: SheetRow) -> _Line:
        values = [None if at in row.valueless else plain(value) for at, value in enumerate(row.values)]
        places = range(len(values) if sheet.comments else 0)
        return values, [sheet.comments.get(cell_name((row.number - 1, at)), "") for at in places]

    try:
        sheets = sheets_of(Path(path).read_bytes(), ReadOptions())
    except UnreadableError as error:
        return str(error)
    return {sheet.name: [line(sheet, row) for row in sheet.rows] for sheet in sheets}


def _sheets_in(file: Path) -> Mapping[str, Sequence[_Line]]:
    """A CSV file gives a sheet for each delimiter, named by it. Only the right one has a cell that says "document"."""
    try:
        if not file.is_file() or file.stat().st_size > MAX_BYTES:
            raise UsageError(f"Cannot read {file}: it is not a file of at most {MAX_BYTES // 10**6} MB.")
        if file.suffix.lower() in (".csv", ".tsv", ".txt"):
            text = decoded(file.read_bytes())
            return {delimiter: _csv_lines(text, delimiter) for delimiter in ",;\t"}
        sheets: dict[str, list[_Line]] | str = call_in_child(workbook_lines, str(file), seconds=READING_SECONDS)
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}.") from None
    except (ChildError, csv.Error) as error:
        raise UsageError(f"Cannot read {file}: it is damaged, or not a .csv or .xlsx file ({error}).") from None
    if isinstance(sheets, str):
        raise UsageError(f"Cannot read {file}: {sheets}.")
    return sheets


def _csv_lines(text: str, delimiter: str) -> list[_Line]:
    csv.field_size_limit(MAX_BYTES)
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
    return [([*map(_unguarded, row)], []) for row in rows]


def _unguarded(text: str) -> str:
    """Take off the mark that kept it from being a formula."""
    return text[1:] if text.startswith("'") and STARTS_A_FORMULA.match(text, 1) else text


def _answer_rows(headings: Sequence[str], name_heading: str, lines: Iterable[_Line]) -> list[AnswerRow]:
    rows = []
    for values, comments in lines:
        by_heading = dict(zip(headings, values, strict=False))
        name = tidy_name(by_heading.get(name_heading) or "")
        if name:
            rows.append(AnswerRow(name, by_heading, dict(zip(headings, comments, strict=False))))
    return rows
