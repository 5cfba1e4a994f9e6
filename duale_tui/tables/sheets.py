"""Reading a sheet of answers that a person has had in their hands: a `document` column, and one for each question."""

import csv
import io
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

from duale_tui.documents.readers import ReadOptions, UnreadableError
from duale_tui.sdk.errors import UsageError
from duale_tui.storage.children import ChildError, call_in_child
from duale_tui.tables.output import STARTS_A_FORMULA
from duale_tui.tables.values import as_text
from duale_tui.tables.workbook import ABOUT_SHEET, EXPORT_LABEL
from duale_tui.text.decoding import decoded

MAX_BYTES = 200_000_000
READING_SECONDS = 120


class AnswerSheet(NamedTuple):
    headings: list[str]
    rows: list[tuple[str, dict[str, Any]]]
    """Each document's name, with its values by heading. A cell that shows an error is left out."""
    export_id: str = ""


def read_answer_sheet(file: Path) -> AnswerSheet:
    """Read a .csv file or a workbook, or raise `UsageError`. It blocks, so call it in a thread."""
    try:
        if not file.is_file() or file.stat().st_size > MAX_BYTES:
            raise UsageError(f"Cannot read {file}: it is not a file of at most {MAX_BYTES // 10**6} MB.")
        if file.suffix.lower() in (".csv", ".tsv", ".txt"):
            sheets = {"": _csv_rows(decoded(file.read_bytes()))}
        else:
            sheets = call_in_child(workbook_rows, str(file), seconds=READING_SECONDS)
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}.") from None
    except (ChildError, csv.Error) as error:
        raise UsageError(f"Cannot read {file}: it is damaged, or not a .csv or .xlsx file ({error}).") from None
    if isinstance(sheets, str):
        raise UsageError(f"Cannot read {file}: {sheets}.")
    export_id = next((row[1] for row in sheets.get(ABOUT_SHEET, ()) if row[0] == EXPORT_LABEL and row[1:]), "")
    for rows in sheets.values():
        for at, row in enumerate(rows[:10]):  # someone may have put a title above it
            headings = [tidy_name(value) for value in row]
            if "document" in map(str.casefold, headings):
                return _answers(headings, rows[at + 1 :], str(export_id))
    raise UsageError(f"{file} has no column headed document. It needs one, and then a column for each question.")


def tidy_name(value: object) -> str:
    return " ".join(normalize("NFC", as_text(value)).split())


def workbook_rows(path: str) -> dict[str, list[list[Any]]] | str:
    """Return each sheet's rows as JSON, or why there are none. It runs in a child, as a parser can crash."""
    from duale_tui.documents.readers.number_formats import Quantity  # only a child loads the parsers
    from duale_tui.documents.readers.workbooks import sheets_of

    def plain(value: object) -> object:
        if isinstance(value, Quantity):
            return round(value.number * 100, 12) if value.unit == "%" else value.number
        return value if isinstance(value, str | int | float) else as_text(value)

    try:
        sheets = sheets_of(Path(path).read_bytes(), ReadOptions())
    except UnreadableError as error:
        return str(error)
    return {
        sheet.name: [
            [None if at in row.valueless else plain(each) for at, each in enumerate(row.values)] for row in sheet.rows
        ]
        for sheet in sheets
    }


def _csv_rows(text: str) -> list[list[Any]]:
    """A spreadsheet saves with semicolons where the comma is the decimal sign."""
    csv.field_size_limit(MAX_BYTES)
    first_line = text.partition("\n")[0]
    delimiter = min(",;\t", key=lambda each: (first_line + each).index(each))
    return [[*map(_unguarded, row)] for row in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)]


def _unguarded(text: str) -> str:
    """Take off the mark that kept it from being a formula."""
    return text[1:] if text.startswith("'") and STARTS_A_FORMULA.match(text, 1) else text


def _answers(headings: list[str], rows: list[list[Any]], export_id: str) -> AnswerSheet:
    name_at = [heading.casefold() for heading in headings].index("document")
    answers = []
    for row in rows:
        if len(row) > name_at and row[name_at]:
            values = {heading: value for heading, value in zip(headings, row, strict=False) if value is not None}
            answers.append((tidy_name(row[name_at]), values))
    return AnswerSheet(
        [heading for at, heading in enumerate(headings) if heading and at != name_at], answers, export_id
    )
