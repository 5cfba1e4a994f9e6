"""The values in a workbook's sheets, as the program that saved it last calculated them."""

import datetime as dt
import io
import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import and_
from typing import NamedTuple
from unicodedata import normalize

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from duale_tui.documents.readers import cells, excel_2003, html
from duale_tui.documents.readers.cells import (
    MAX_CELLS,
    CellDetails,
    CellStyle,
    Position,
    cell_name,
    check_cells,
)
from duale_tui.documents.readers.document import TableBlock, UnreadableError, flattened
from duale_tui.documents.readers.formats import XML_WORKBOOK, is_web_page
from duale_tui.documents.readers.marks import Fragment, Look, in_font, is_shown, marked
from duale_tui.documents.readers.number_formats import Quantity, formatted, shows_nothing
from duale_tui.documents.readers.options import ReadOptions
from duale_tui.documents.readers.package import MAX_UNPACKED_BYTES, Package

Value = int | float | Quantity | str | bool | dt.time | dt.date | dt.datetime | dt.timedelta


@dataclass(slots=True)
class SheetRow:
    """Its sets hold places in `values`."""

    number: int
    """From 1, as the spreadsheet shows it."""
    values: list[Value]
    """An empty cell is "". Text is in NFC, with marks round any part of it that is struck."""
    is_hidden: bool = False
    struck: frozenset[int] = frozenset()
    blanked: frozenset[int] = frozenset()
    """The cells that look empty, by their format or because they are white on white."""
    valueless: frozenset[int] = frozenset()
    """The cells that are "" because they hold an error, or a formula that was never calculated."""


class Merge(NamedTuple):
    """Cells that are shown as one. Only the first has the value."""

    rows: range
    """By their numbers."""
    places: range


@dataclass
class Sheet:
    name: str
    rows: list[SheetRow]
    """Those that hold something, all of one width."""
    is_hidden: bool = False
    merged: list[Merge] = field(default_factory=list)
    hidden_places: frozenset[int] = frozenset()
    unread: str = ""
    """Why some of its cells look empty and are not, if so."""
    left_out: list[str] = field(default_factory=list)
    """What its cells hold that is missing from their values."""
    comments: dict[str, str] = field(default_factory=dict)

    def repeat_merged_labels(self, is_label: Callable[[Value, int], bool]) -> None:
        """Give each row the label that is merged over it. An amount stays in one row, or it would be counted again."""
        numbers = [row.number for row in self.rows]
        for merge in self.merged:
            rows = self.rows[bisect_left(numbers, merge.rows.start) : bisect_left(numbers, merge.rows.stop)]
            place = merge.places.start
            if rows and place < len(rows[0].values) and is_label(rows[0].values[place], place):
                for row in rows[1:]:
                    row.values[place] = rows[0].values[place]
                    row.struck |= rows[0].struck & {place}


def sheets_of(data: bytes, options: ReadOptions) -> list[Sheet]:
    """Return the sheets of a workbook, or of the web page or XML that some programs export as one."""
    if XML_WORKBOOK in data[:2_048]:
        return [*map(_xml_sheet, excel_2003.sheets_in(data))]
    if is_web_page(data):
        return [_html_sheet(number, table) for number, table in enumerate(html.tables_of(data, options), 1)]
    if not data.startswith(b"PK"):
        return _calamine_sheets(data, cells.xls_details(data))
    package = Package(data)
    if "content.xml" in package:
        return _calamine_sheets(data, cells.ods_details(package))
    parts = cells.sheet_parts(package)
    if not parts:  # XLSB
        return _calamine_sheets(data, {})
    workbook = cells.XlsxWorkbook(package)
    details = {name: workbook.details(part) for name, part in parts.items()}
    sparse = {parts[name]: each for name, each in details.items() if _is_sparse(each)}
    closed_up = {part: _closed_up(package, part, each) for part, each in sparse.items()}
    return _calamine_sheets(package.with_parts(closed_up) if closed_up else data, details)


def as_text(value: Value) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, Quantity):
        if value.unit == "%":
            return f"{value.number * 100:.13g}%"
        sign = "-" if value.number < 0 else ""
        return sign + value.pattern.replace("{}", as_text(abs(value.number)))
    if isinstance(value, float):
        # Spreadsheets show 15 digits, which hides that 0.1 + 0.2 is not quite 0.3.
        return str(int(value)) if value.is_integer() and abs(value) < 2**53 else f"{value:.15g}"
    if isinstance(value, dt.timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        sign = "-" if value.days < 0 else ""
        return f"{sign}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(value)


def _is_sparse(details: CellDetails) -> bool:
    """One stray cell in a far corner makes calamine take memory for every cell on the way there."""
    rows, columns = details.used_rows, details.used_columns
    check_cells(len(rows) * len(columns))
    return bool(rows) and (max(rows) + 1) * (max(columns) + 1) > MAX_CELLS


def _closed_up(package: Package, part: str, details: CellDetails) -> bytes:
    """Return a sheet's XML with its empty rows and columns closed up."""
    rows, columns = sorted(details.used_rows), sorted(details.used_columns)

    def moved(reference: re.Match[bytes]) -> bytes:
        row = bisect_left(rows, int(reference[2]) - 1)
        if not reference[1]:
            return b' r="%d"' % (row + 1)
        column = bisect_left(columns, cells.column_of(reference[1]))
        return b' r="%s"' % cell_name((row, column)).encode()

    xml = re.sub(rb"<(?:\w+:)?(?:dimension\s|c\s)[^<>]*/>", b"", package.unpacked(part, MAX_UNPACKED_BYTES))
    return re.sub(rb'\sr="([A-Z]{0,3})(\d{1,9})"', moved, xml)


def _calamine_sheets(data: bytes, all_details: dict[str, CellDetails]) -> list[Sheet]:
    sheets, count = [], 0
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        for entry in workbook.sheets_metadata:
            details = all_details.get(entry.name, CellDetails())
            is_worksheet = entry.typ == SheetTypeEnum.WorkSheet
            rows, columns = _filled_rows(workbook.get_sheet_by_name(entry.name), details) if is_worksheet else ([], ())
            count += len(rows) * len(columns)
            check_cells(count)
            sheet = _sheet(entry.name, rows, columns, details)
            sheet.is_hidden = entry.visible != SheetVisibleEnum.Visible
            sheets.append(sheet)
    except PasswordError as error:
        raise UnreadableError("it is encrypted") from error
    except (CalamineError, OSError, OverflowError, ValueError) as error:
        is_encrypted = "EncryptedPackage".encode("utf-16-le") in data
        raise UnreadableError("it is encrypted" if is_encrypted else "it is damaged, or not a spreadsheet") from error
    return sheets


def _filled_rows(grid: CalamineSheet, details: CellDetails) -> tuple[list[SheetRow], Sequence[int]]:
    """Return the rows that hold something, and the column of each place in them."""
    check_cells(grid.height * grid.width // 4)  # Empty rows are dropped below, so it may span more than the limit.
    top, left = grid.start or (0, 0)
    rows: Sequence[int] = range(top, top + grid.height)
    columns: Sequence[int] = range(left, left + grid.width)
    if _is_sparse(details):
        rows, columns = sorted(details.used_rows)[top:], sorted(details.used_columns)[left : left + grid.width]
    numbered = zip(rows, grid.to_python(), strict=False)
    return [SheetRow(row + 1, list(values)) for row, values in numbered if values.count("") < len(values)], columns


def _sheet(name: str, rows: list[SheetRow], columns: Sequence[int], details: CellDetails) -> Sheet:
    sheet = Sheet(name, rows, comments=details.comments)
    valueless = set(details.valueless)
    rows_with_details = {row for row, _ in (*details.styles, *details.values, *details.rich_texts, *valueless)}
    for row in sheet.rows:
        row.is_hidden = row.number - 1 in details.hidden_rows
        if row.number - 1 in rows_with_details:
            for place, column in enumerate(columns):
                position = row.number - 1, column
                if position in valueless:
                    row.values[place] = ""
                    row.valueless |= {place}
                    continue
                row.values[place] = details.values.get(position, row.values[place])
                style = details.styles.get(position)
                if position in details.rich_texts:
                    row.values[place], look = _rich_text(details, position, sheet.left_out)
                    style = CellStyle(style.number_format if style else "", look)
                if style and row.values[place] != "":
                    _apply(style, details.look_at(position, style.look), row, place)
        row.values = [normalize("NFC", value) if isinstance(value, str) else value for value in row.values]
    sheet.hidden_places = frozenset(place for place, column in enumerate(columns) if column in details.hidden_columns)
    for (top, left), (bottom, right) in details.merged:
        places = range(bisect_left(columns, left), bisect_right(columns, right))
        if places:
            sheet.merged.append(Merge(range(top + 1, bottom + 2), places))
    if valueless:
        named = ", ".join(map(cell_name, sorted(valueless)[:3]))
        others = f" and {len(valueless) - 3:,} more" if len(valueless) > 3 else ""
        sheet.unread = f"cells with an error or an uncalculated formula are read as empty ({named}{others})"
    return sheet


def _rich_text(details: CellDetails, position: Position, left_out: list[str]) -> tuple[str, Look]:
    """Return a cell's text, and the look that all its words share, which is then the cell's and not theirs."""
    fragments = [Fragment(text, details.look_at(position, look)) for text, look in details.rich_texts[position]]
    looks = [look for text, look in fragments if text.strip()] or [Look.PLAIN]
    shared = reduce(and_, looks) & ~Look.RAISED
    own = ~shared | Look.ON_COLOUR
    return marked((Fragment(text, look & own) for text, look in fragments), left_out), shared


def _apply(style: CellStyle, look: Look, row: SheetRow, place: int) -> None:
    value = row.values[place]
    if Look.STRUCK in look:
        row.struck |= {place}
    if not is_shown(look):
        row.blanked |= {place}
    if shows_nothing(style.number_format):
        row.blanked |= {place}
    elif isinstance(value, str):
        row.values[place] = in_font(value, style.font)
    elif isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value):
        row.values[place] = formatted(value, style.number_format)


def _padded_sheet(name: str, rows: list[SheetRow], details: CellDetails) -> Sheet:
    with_faults = {row + 1 for row, _ in details.valueless}
    rows = [row for row in rows if any(map(as_text, row.values)) or row.number in with_faults]
    width = max((len(row.values) for row in rows), default=0)
    check_cells(len(rows) * width)
    for row in rows:
        row.values += [""] * (width - len(row.values))
    return _sheet(name, rows, range(width), details)


def _html_sheet(number: int, table: TableBlock) -> Sheet:
    rows = [SheetRow(index, [*map(flattened, row)]) for index, row in enumerate(table.rows, 1)]
    return _padded_sheet(f"Table {number}", rows, CellDetails())


def _xml_sheet(found: excel_2003.XmlSheet) -> Sheet:
    rows = [SheetRow(row + 1, [*values]) for row, values in found.rows]
    return replace(_padded_sheet(found.name, rows, found.details), is_hidden=found.is_hidden)
