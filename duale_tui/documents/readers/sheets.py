"""Spreadsheets: the values in their cells, as the program that saved them last calculated."""

import datetime as dt
import io
from itertools import groupby
from typing import NamedTuple, cast

from python_calamine import CalamineError, CalamineWorkbook, PasswordError, SheetTypeEnum, SheetVisibleEnum

from duale_tui.documents.readers.cells import (
    MAX_CELLS,
    TOO_MANY_CELLS,
    CellDetails,
    cell_name,
    details_of,
    sheet_parts,
)
from duale_tui.documents.readers.document import Builder, Document, Paragraph, Unit, UnreadableError, table
from duale_tui.documents.readers.drawings import drawn_blocks
from duale_tui.documents.readers.options import ReadOptions
from duale_tui.documents.readers.package import Package


class Quantity(NamedTuple):
    """A number whose format shows a currency or "%". A percentage is as it is stored: 25% is 0.25."""

    number: int | float
    unit: str


Value = int | float | Quantity | str | bool | dt.time | dt.date | dt.datetime | dt.timedelta


class Sheet(NamedTuple):
    name: str
    is_hidden: bool
    first_row: int
    rows: list[list[Value]]
    unread: str
    """Why some of its cells look empty and are not, if so."""
    comments: dict[str, str]


def read(data: bytes, _options: ReadOptions) -> Document:
    builder = Builder()
    sheets = sheets_of(data)
    package = Package(data) if data.startswith(b"PK") else None
    parts = sheet_parts(package) if package else {}
    for sheet in sheets:
        drawings = package.related(parts[sheet.name], "drawing") if package and sheet.name in parts else []
        remarks = [block for part in drawings if package for block in drawn_blocks(package.xml(part), package, part)]
        remarks += [Paragraph(f"Comment on {cell}: {text}") for cell, text in sheet.comments.items()]
        builder.unread += [f"in sheet {sheet.name}, {sheet.unread}"] if sheet.unread else []
        if not sheet.rows and not remarks:
            continue
        builder.anchor(Unit.SHEET, sheet.name)
        builder.heading(2, f"{sheet.name} (hidden sheet)" if sheet.is_hidden else sheet.name)
        for _, run in groupby(([as_text(value) for value in row] for row in sheet.rows), key=any):
            rows = list(run)
            # A title above a table is not its header, which is repeated in each of the table's passages.
            start = next((number for number, row in enumerate(rows) if sum(map(bool, row)) > 1), len(rows))
            builder.add(Paragraph("".join(row)) for row in rows[:start])
            builder.write(table(rows[start:]))
        builder.add(remarks)
    return builder.build()


def sheets_of(data: bytes) -> list[Sheet]:
    if data.startswith(b"PK"):
        Package(data)  # It refuses an archive that unpacks to too much, before calamine opens it.
    grids: dict[str, tuple[bool, tuple[int, int], list[list[Value]]]] = {}
    cells = 0
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        for entry in workbook.sheets_metadata:
            is_hidden = entry.visible != SheetVisibleEnum.Visible
            grids[entry.name] = is_hidden, (0, 0), []
            if entry.typ == SheetTypeEnum.WorkSheet:
                sheet = workbook.get_sheet_by_name(entry.name)
                if (cells := cells + sheet.height * sheet.width) > MAX_CELLS:
                    raise UnreadableError(TOO_MANY_CELLS)
                grids[entry.name] = is_hidden, sheet.start or (0, 0), cast("list[list[Value]]", sheet.to_python())
    except PasswordError as error:
        raise UnreadableError("it is encrypted") from error
    except (CalamineError, OSError, OverflowError, ValueError) as error:
        is_encrypted = "EncryptedPackage".encode("utf-16-le") in data
        raise UnreadableError("it is encrypted" if is_encrypted else "it is damaged, or not a spreadsheet") from error
    details = details_of(data)
    return [_sheet(name, *grid, details.get(name, CellDetails())) for name, grid in grids.items()]


def as_text(value: Value) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, Quantity):
        if value.unit == "%":
            return f"{value.number * 100:.13g}%"
        if value.unit.isalpha():
            return f"{as_text(value.number)} {value.unit}"
        return f"{'-' * (value.number < 0)}{value.unit}{as_text(abs(value.number))}"
    if isinstance(value, float):
        # Spreadsheets show 15 digits, which hides that 0.1 + 0.2 is not quite 0.3.
        return str(int(value)) if value.is_integer() and abs(value) < 2**53 else f"{value:.15g}"
    return str(value).strip()


def _sheet(name: str, is_hidden: bool, start: tuple[int, int], rows: list[list[Value]], details: CellDetails) -> Sheet:
    for (row, column), unit in details.units.items():
        row, column = row - start[0], column - start[1]
        value = rows[row][column] if 0 <= row < len(rows) and 0 <= column < len(rows[row]) else None
        if isinstance(value, bool) or not isinstance(value, int | float):
            continue
        if not unit.startswith("0"):
            rows[row][column] = Quantity(value, unit)
        elif as_text(value).isdigit():
            rows[row][column] = as_text(value).zfill(len(unit))
    unread = ""
    if cells := details.valueless:
        named = ", ".join(map(cell_name, cells[:3])) + (f" and {len(cells) - 3:,} more" if cells[3:] else "")
        unread = f"cells with an error or an uncalculated formula are read as empty ({named})"
    return Sheet(name, is_hidden, start[0] + 1, rows, unread, details.comments)
