"""Spreadsheets: the values in their cells, as the program that saved them last calculated."""

import datetime as dt
import io
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from python_calamine import CalamineError, CalamineWorkbook, PasswordError, SheetTypeEnum, SheetVisibleEnum

from duale_tui.library.readers.document import Block, Builder, Document, Paragraph, Unit, UnreadableError, table
from duale_tui.library.readers.drawings import drawn_blocks
from duale_tui.library.readers.package import Package, outermost

MOST_CELLS = 5_000_000

Value = int | float | str | bool | dt.time | dt.date | dt.datetime | dt.timedelta


class Sheet(NamedTuple):
    name: str
    is_hidden: bool
    first_row: int
    rows: list[list[Value]]


def read(data: bytes, _encoding: str) -> Document:
    builder = Builder()
    sheets = sheets_of(data)
    remarks = _remarks(Package(data)) if data.startswith(b"PK") else {}
    for sheet in sheets:
        if not sheet.rows and not remarks.get(sheet.name):
            continue
        builder.anchor(Unit.SHEET, sheet.name)
        builder.heading(2, f"{sheet.name} (hidden sheet)" if sheet.is_hidden else sheet.name)
        for _, run in groupby(([as_text(value) for value in row] for row in sheet.rows), key=any):
            rows = list(run)
            # A title above a table is not its header, which is repeated in each of the table's passages.
            start = next((number for number, row in enumerate(rows) if sum(map(bool, row)) > 1), len(rows))
            builder.add(Paragraph("".join(row)) for row in rows[:start])
            builder.write(table(rows[start:]))
        builder.add(remarks.get(sheet.name, []))
    return builder.build()


def sheets_of(data: bytes) -> list[Sheet]:
    if data.startswith(b"PK"):
        Package(data)  # for its limit on the unpacked size
    sheets, cells = [], 0
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        for entry in workbook.sheets_metadata:
            first_row, rows = 1, []
            if entry.typ == SheetTypeEnum.WorkSheet:
                sheet = workbook.get_sheet_by_name(entry.name)
                if (cells := cells + sheet.height * sheet.width) > MOST_CELLS:
                    raise UnreadableError(f"it has more than the limit of {MOST_CELLS:,} cells")
                first_row, rows = (sheet.start or (0, 0))[0] + 1, sheet.to_python()
            sheets.append(Sheet(entry.name, entry.visible != SheetVisibleEnum.Visible, first_row, rows))
    except PasswordError as error:
        raise UnreadableError("it is encrypted") from error
    except (CalamineError, OSError, OverflowError, ValueError) as error:
        is_encrypted = "EncryptedPackage".encode("utf-16-le") in data
        raise UnreadableError("it is encrypted" if is_encrypted else "it is damaged, or not a spreadsheet") from error
    return sheets


def as_text(value: Value) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        # Spreadsheets show 15 digits, which hides that 0.1 + 0.2 is not quite 0.3.
        return str(int(value)) if value.is_integer() and abs(value) < 2**53 else f"{value:.15g}"
    return str(value).strip()


def _remarks(package: Package) -> dict[str, list[Block]]:
    """Return the comments, text boxes and charts of each sheet of an XLSX file, which calamine does not read."""
    return {
        sheet.get("name", ""): list(_sheet_remarks(package, package.target(workbook, sheet.get("r:id"))))
        for workbook in package.related("", "officeDocument")
        if workbook.endswith(".xml")
        for sheet in package.xml(workbook).iterfind("sheets/sheet")
    }


def _sheet_remarks(package: Package, sheet: str) -> Iterator[Block]:
    for part in package.related(sheet, "drawing"):
        yield from drawn_blocks(package.xml(part), package, part)
    for part in package.related(sheet, "comments"):
        for comment in package.xml(part).iter("comment"):
            text = "".join(run.text or "" for run in outermost(comment, "t"))
            yield Paragraph(f"Comment on {comment.get('ref')}: {text}")
