"""Spreadsheets: the values in their cells, as the program that saved them last calculated."""

import datetime as dt
import io
import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from python_calamine import CalamineError, CalamineWorkbook, PasswordError, SheetTypeEnum, SheetVisibleEnum

from duale_tui.library.readers.document import Block, Builder, Document, Paragraph, Unit, UnreadableError, table
from duale_tui.library.readers.drawings import drawn_blocks
from duale_tui.library.readers.package import LARGEST_UNPACKED, Package, outermost

MOST_CELLS = 5_000_000

_VALUELESS = re.compile(rb'<c r="(\w+)"(?: s="\d+")?(?: t="e">|(?: t="n")?><f[^<]*+</f>(?:<v ?/>|<v></v>)?</c>)')

Value = int | float | str | bool | dt.time | dt.date | dt.datetime | dt.timedelta


class Sheet(NamedTuple):
    name: str
    is_hidden: bool
    first_row: int
    rows: list[list[Value]]
    unread: str
    """Why some of its cells look empty and are not, if so."""


def read(data: bytes, _encoding: str) -> Document:
    builder = Builder()
    sheets = sheets_of(data)
    package = Package(data) if data.startswith(b"PK") else None
    parts = _sheet_parts(package) if package else {}
    for sheet in sheets:
        remarks = list(_remarks(package, parts[sheet.name])) if package and sheet.name in parts else []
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
    unread = _valueless_cells(Package(data)) if data.startswith(b"PK") else {}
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
            is_hidden = entry.visible != SheetVisibleEnum.Visible
            sheets.append(Sheet(entry.name, is_hidden, first_row, rows, unread.get(entry.name, "")))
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


def _sheet_parts(package: Package) -> dict[str, str]:
    """Return the part of each sheet of an XLSX file. Other formats have none."""
    return {
        sheet.get("name", ""): part
        for workbook in package.related("", "officeDocument")
        if workbook.endswith(".xml")
        for sheet in package.xml(workbook).iterfind("sheets/sheet")
        if (part := package.target(workbook, sheet.get("r:id"))) in package
    }


def _valueless_cells(package: Package) -> dict[str, str]:
    """Name the sheets with errors, or with formulas that were never calculated. calamine gives both as empty."""
    unread = {}
    for name, part in _sheet_parts(package).items():
        if cells := _VALUELESS.findall(package.unpacked(part, LARGEST_UNPACKED)):
            named = b", ".join(cells[:3]).decode() + (f" and {len(cells) - 3:,} more" if cells[3:] else "")
            unread[name] = f"cells with an error or an uncalculated formula are read as empty ({named})"
    return unread


def _remarks(package: Package, sheet: str) -> Iterator[Block]:
    """Yield a sheet's text boxes, charts and comments, which calamine does not read."""
    for part in package.related(sheet, "drawing"):
        yield from drawn_blocks(package.xml(part), package, part)
    for part in package.related(sheet, "comments"):
        for comment in package.xml(part).iter("comment"):
            text = "".join(run.text or "" for run in outermost(comment, "t"))
            yield Paragraph(f"Comment on {comment.get('ref')}: {text}")
