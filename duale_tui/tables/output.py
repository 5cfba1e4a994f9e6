"""A table as CSV, as a spreadsheet, or as lines of JSON. Nothing that a document or a model wrote can be a formula."""

import csv
import io
import json
import math
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from duale_tui.files import replace_whole
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.errors import DualeError, UsageError
from duale_tui.sdk.state import TaskState
from duale_tui.tables.store import Cell, CellKey, CellStatus
from duale_tui.tables.table import Selection, outcome_of, without_markup
from duale_tui.wording import NO_SOURCES_ON_THE_WIRE

SUFFIXES = (".csv", ".xlsx", ".jsonl")
LONGEST_IN_A_SHEET = 32_767
MOST_ROWS_OF_A_SHEET = 1_048_576
_TALLEST_ROW = 409
_LINE_HEIGHT = 15
# A spreadsheet skips blanks before the sign, and some also take the full-width signs.
_STARTS_A_FORMULA = re.compile("[\t\r]|[\\s\0\ufeff\u200b]*[=+\\-@\uff1d\uff0b\uff0d\uff20]")


class Evidence(NamedTuple):
    """What a cell's answer rests on."""

    sources: list[dict[str, str]]
    quotations: list[dict[str, Any]]
    is_reported: bool = True

    @classmethod
    def of(cls, state: TaskState | None) -> "Evidence":
        if state is None:
            return cls([], [])
        quotations = state.quotations.quotations if state.quotations else ()
        return cls(
            [{"place": source.place, "excerpt": source.excerpt} for source in state.sources],
            [
                {"text": each.text, "found": each.source is not None, "place": each.source.place if each.source else ""}
                for each in quotations
            ],
            capabilities_of(state.origin).has_library,
        )


def check_file(file: Path) -> None:
    """Raise `UsageError` if the table could plainly not be written there."""
    if file.suffix.lower() not in SUFFIXES:
        raise UsageError(f"Cannot tell the format of {file.name}. End its name with .csv, .xlsx or .jsonl.")
    if os.path.isdir(file):  # noqa: PTH112 - Path.is_dir raises for a path that cannot be reached
        raise UsageError(f"Cannot write {file}: it is a folder.")
    if not os.path.isdir(file.parent):  # noqa: PTH112
        raise UsageError(f"Cannot write {file}: there is no folder {file.parent}.")
    if not os.access(file.parent, os.W_OK) or (file.exists() and not os.access(file, os.W_OK)):
        raise UsageError(f"Cannot write {file}: permission is denied.")


def write_file(selection: Selection, evidence: Mapping[CellKey, Evidence], file: Path) -> None:
    match file.suffix.lower():
        case ".xlsx":
            content = as_xlsx(selection, evidence)
        case ".jsonl":
            content = "".join(json.dumps(row) + "\n" for row in _json_rows(selection, evidence)).encode()
        case _:  # Excel takes a CSV file for UTF-8 only if it starts with the mark
            content = as_csv(selection).encode("utf-8-sig", errors="replace")
    try:
        replace_whole(file, content)
    except OSError as error:
        raise DualeError(f"Cannot write {file}: {error.strerror}. The table is still in the journal.") from None


def as_csv(selection: Selection) -> str:
    written = io.StringIO()
    # The csv module quotes only the line breaks of its own terminator, so a lone carriage return is made one.
    csv.writer(written, lineterminator="\n").writerows(
        [_inert(value).replace("\r\n", "\n").replace("\r", "\n") if isinstance(value, str) else value for value in row]
        for row in _rows(selection)
    )
    return written.getvalue()


def cell_as_json(selection: Selection, key: CellKey, cell: Cell, evidence: Evidence) -> dict[str, Any]:
    answer = json.loads(cell.text) if selection.schema and cell.is_completed else cell.text
    return {
        "document": selection.rows[key[0]],
        "question": key[1],
        "status": "completed" if cell.is_completed else cell.status.name.lower(),
        "outcome": outcome_of(cell),
        "answer": answer if cell.is_completed else None,
        "not_said": cell.status is CellStatus.NOT_SAID,
        "note": cell.note or None,
        "task_id": cell.task_id,
        "sources": evidence.sources,
        "quotations": evidence.quotations,
    }


def as_xlsx(selection: Selection, evidence: Mapping[CellKey, Evidence]) -> bytes:
    import xlsxwriter  # type: ignore[import-untyped]

    written = io.BytesIO()
    with xlsxwriter.Workbook(written, {"in_memory": True}) as book:
        widths = [min(48, max(14, *(len(name) + 2 for name in selection.rows.values()), 0))]
        rows = [*_rows(selection, plain=selection.schema is None)]
        for column in range(1, len(rows[0])):
            widths.append(min(60, max(14, *(len(str(row[column])) + 2 for row in rows))))
        _add_sheet(book, "Table", rows, widths)
        _add_sheet(book, "Sources", [*_source_rows(selection, evidence)], [widths[0], 36, 22, 32, 80, 38])
    return written.getvalue()


def _rows(selection: Selection, *, plain: bool = False) -> Iterator[list[str | int | float]]:
    """Yield the header and each row. A number that a schema asked for stays a number."""
    yield ["document", *_headings(selection), "outcome"]
    for path, name in selection.rows.items():
        row: list[str | int | float] = [name]
        for column in selection.columns:
            value = selection.value(path, column)
            # A spreadsheet keeps fifteen digits of a number, and would change a longer one.
            is_number = type(value) in (int, float) and abs(value) < 1e15
            text = selection.text(path, column)
            row.append(value if is_number else without_markup(text) if plain else text)
        yield [*row, selection.outcome(path)]


def _headings(selection: Selection) -> list[str]:
    headings = (column.heading for column in selection.columns)
    return [f"{heading} (answer)" if heading in ("document", "outcome") else heading for heading in headings]


def _json_rows(selection: Selection, evidence: Mapping[CellKey, Evidence]) -> Iterator[dict[str, Any]]:
    headings, nothing = _headings(selection), Evidence([], [])
    for path, name in selection.rows.items():
        values = {}
        for heading, column in zip(headings, selection.columns, strict=True):
            value = selection.value(path, column)
            values[heading] = selection.text(path, column) or None if value is None and not selection.schema else value
        keys = [(path, question) for question in selection.questions]
        cells = [cell_as_json(selection, key, selection.table.cell(key), evidence.get(key, nothing)) for key in keys]
        row = {"document": name, **values, "outcome": selection.outcome(path)}
        yield {**row, "_cells": [{k: v for k, v in cell.items() if k not in ("document", "answer")} for cell in cells]}


def _source_rows(selection: Selection, evidence: Mapping[CellKey, Evidence]) -> Iterator[list[str | int | float]]:
    yield ["document", "question", "kind", "place", "text", "task"]
    for key, found in evidence.items():
        cell = selection.table.cell(key)
        lines = [("note", "", cell.note)] if cell.note else []
        lines += [] if found.is_reported else [("note", "", NO_SOURCES_ON_THE_WIRE)]
        for each in found.quotations:
            lines.append(("quotation, found" if each["found"] else "quotation, not found", each["place"], each["text"]))
        lines += [("passage retrieved", each["place"], each["excerpt"]) for each in found.sources]
        for line in lines:
            yield [selection.rows[key[0]], key[1], *line, cell.task_id or ""]


def _add_sheet(book: Any, name: str, rows: list[list[str | int | float]], widths: list[int]) -> None:
    if len(rows) > MOST_ROWS_OF_A_SHEET:
        rows = [*rows[: MOST_ROWS_OF_A_SHEET - 1], ["The rest does not fit in a sheet. Export .jsonl to have it all."]]
    sheet = book.add_worksheet(name)
    wrapped = {"text_wrap": True, "valign": "top", "border": 1, "border_color": "#D0D4DA"}
    header = {**wrapped, "bold": True, "bg_color": "#E8EAED"}
    # With the prefix, text that looks like a formula stays text even after someone has edited the cell.
    formats = {
        (is_header, prefixed): book.add_format({**(header if is_header else wrapped), "quote_prefix": prefixed})
        for is_header in (False, True)
        for prefixed in (False, True)
    }
    for column, width in enumerate(widths):
        sheet.set_column(column, column, width)
    for y, row in enumerate(rows):
        lines = 1
        for x, value in enumerate(row):
            if not isinstance(value, str):
                sheet.write_number(y, x, value, formats[False, False])
            elif value:
                text = _fitted(value)
                sheet.write_string(y, x, text, formats[y == 0, bool(_STARTS_A_FORMULA.match(text))])
                lines = max(lines, sum(math.ceil(len(line) / widths[x]) or 1 for line in text.split("\n")))
        # Not every program fits a row to its wrapped text.
        sheet.set_row(y, min(_TALLEST_ROW, _LINE_HEIGHT * lines + 3))
    sheet.freeze_panes(1, 1)
    sheet.autofilter(0, 0, len(rows) - 1, len(widths) - 1)


def _inert(text: str) -> str:
    return f"'{text}" if _STARTS_A_FORMULA.match(text) else text


def _fitted(text: str) -> str:
    text = text.encode(errors="replace").decode()
    if len(units := text.encode("utf-16-le")) > 2 * (LONGEST_IN_A_SHEET - 1):
        cut = " […cut here, at the limit of a spreadsheet's cell]"
        text = units[: 2 * (LONGEST_IN_A_SHEET - len(cut))].decode("utf-16-le", errors="ignore") + cut
    # XlsxWriter takes text of this shape for its own markup, and would write it unescaped.
    return f"{text} " if text.startswith("<r>") and text.endswith("</r>") else text
