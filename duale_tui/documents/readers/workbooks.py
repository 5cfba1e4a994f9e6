"""The values in a workbook's sheets, as the program that saved it last calculated them."""

import datetime as dt
import io
import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple
from unicodedata import normalize
from xml.etree.ElementTree import Element

from python_calamine import CalamineError, CalamineWorkbook, PasswordError, SheetTypeEnum, SheetVisibleEnum

from duale_tui.documents.readers import html
from duale_tui.documents.readers.cells import (
    MAX_CELLS,
    MAX_COLUMNS,
    TOO_MANY_CELLS,
    CellDetails,
    CellStyle,
    cell_name,
    column_of,
    ods_details,
    sheet_parts,
    xls_details,
    xlsx_details,
)
from duale_tui.documents.readers.document import UnreadableError, flattened, whole_number
from duale_tui.documents.readers.formats import XML_WORKBOOK, is_web_page
from duale_tui.documents.readers.marks import in_font
from duale_tui.documents.readers.number_formats import Quantity, formatted, shows_nothing
from duale_tui.documents.readers.options import ReadOptions
from duale_tui.documents.readers.package import MAX_UNPACKED_BYTES, Package, attribute, parsed_xml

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
    """The cells whose format shows nothing."""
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
        return [_xml_sheet(sheet) for sheet in parsed_xml(data, "its XML").findall("Worksheet")]
    if is_web_page(data):
        tables = enumerate(html.tables_of(data, options), 1)
        return [
            _plain_sheet(f"Table {n}", enumerate((map(flattened, row) for row in each.rows), 1)) for n, each in tables
        ]
    if not data.startswith(b"PK"):
        return _calamine_sheets(data, xls_details(data), frozenset())
    package = Package(data)
    if "content.xml" in package:
        return _calamine_sheets(data, ods_details(package), frozenset())
    details = xlsx_details(package)
    sparse = {name: part for name, part in sheet_parts(package).items() if _is_sparse(details[name])}
    if sparse:
        data = package.with_parts({part: _closed_up(package, part, details[name]) for name, part in sparse.items()})
    return _calamine_sheets(data, details, frozenset(sparse))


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
    if not details.used_rows:
        return False
    if len(details.used_rows) * len(details.used_columns) > MAX_CELLS:
        raise UnreadableError(TOO_MANY_CELLS)
    return (max(details.used_rows) + 1) * (max(details.used_columns) + 1) > MAX_CELLS


def _closed_up(package: Package, part: str, details: CellDetails) -> bytes:
    """Return a sheet's XML with its empty rows and columns closed up."""
    rows, columns = sorted(details.used_rows), sorted(details.used_columns)

    def moved(reference: re.Match[bytes]) -> bytes:
        row = bisect_left(rows, int(reference[2]) - 1)
        if not reference[1]:
            return b' r="%d"' % (row + 1)
        return b' r="%s"' % cell_name((row, bisect_left(columns, column_of(reference[1])))).encode()

    xml = re.sub(rb"<(?:\w+:)?(?:dimension\s|c\s)[^<>]*/>", b"", package.unpacked(part, MAX_UNPACKED_BYTES))
    return re.sub(rb'\sr="([A-Z]{0,3})(\d{1,9})"', moved, xml)


def _calamine_sheets(data: bytes, all_details: dict[str, CellDetails], closed_up: frozenset[str]) -> list[Sheet]:
    sheets, cells = [], 0
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        for entry in workbook.sheets_metadata:
            details, sheet = all_details.get(entry.name, CellDetails()), Sheet(entry.name, [])
            columns: Sequence[int] = ()
            if entry.typ == SheetTypeEnum.WorkSheet:
                grid = workbook.get_sheet_by_name(entry.name)
                if grid.height * grid.width > 4 * MAX_CELLS:
                    raise UnreadableError(TOO_MANY_CELLS)
                top, left = grid.start or (0, 0)
                rows: Sequence[int] = range(top, top + grid.height)
                columns = range(left, left + grid.width)
                if entry.name in closed_up:
                    rows, columns = sorted(details.used_rows)[top:], sorted(details.used_columns)[left:][: grid.width]
                sheet.rows = [
                    SheetRow(row + 1, list(values))
                    for row, values in zip(rows, grid.to_python(), strict=False)
                    if values.count("") < len(values)
                ]
                cells += len(sheet.rows) * grid.width
                if cells > MAX_CELLS:
                    raise UnreadableError(TOO_MANY_CELLS)
            sheet.is_hidden = entry.visible != SheetVisibleEnum.Visible
            _add_details(sheet, columns, details)
            sheets.append(sheet)
    except PasswordError as error:
        raise UnreadableError("it is encrypted") from error
    except (CalamineError, OSError, OverflowError, ValueError) as error:
        is_encrypted = "EncryptedPackage".encode("utf-16-le") in data
        raise UnreadableError("it is encrypted" if is_encrypted else "it is damaged, or not a spreadsheet") from error
    return sheets


def _add_details(sheet: Sheet, columns: Sequence[int], details: CellDetails) -> None:
    """`columns` gives the column of each place in a row."""
    valueless = set(details.valueless)
    rows_with_details = {row for row, _ in (*details.styles, *details.values, *valueless)}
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
                if position in details.styles:
                    _apply(details.styles[position], row, place)
        row.values = [normalize("NFC", value) if isinstance(value, str) else value for value in row.values]
    sheet.hidden_places = frozenset(place for place, column in enumerate(columns) if column in details.hidden_columns)
    for (top, left), (bottom, right) in details.merged:
        places = range(bisect_left(columns, left), bisect_right(columns, right))
        if places:
            sheet.merged.append(Merge(range(top + 1, bottom + 2), places))
    sheet.comments = details.comments
    if valueless:
        named = ", ".join(map(cell_name, sorted(valueless)[:3]))
        others = f" and {len(valueless) - 3:,} more" if len(valueless) > 3 else ""
        sheet.unread = f"cells with an error or an uncalculated formula are read as empty ({named}{others})"


def _apply(style: CellStyle, row: SheetRow, place: int) -> None:
    value = row.values[place]
    if value == "":
        return
    if style.is_struck:
        row.struck |= {place}
    if shows_nothing(style.number_format):
        row.blanked |= {place}
    elif isinstance(value, str):
        row.values[place] = in_font(value, style.font)
    elif isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value):
        row.values[place] = formatted(value, style.number_format)


def _plain_sheet(name: str, numbered: Iterable[tuple[int, Iterable[Value]]]) -> Sheet:
    rows = [SheetRow(number, list(values)) for number, values in numbered]
    rows = [row for row in rows if any(map(as_text, row.values))]
    width = max((len(row.values) for row in rows), default=0)
    if len(rows) * width > MAX_CELLS:
        raise UnreadableError(TOO_MANY_CELLS)
    for row in rows:
        row.values += [""] * (width - len(row.values))
    return Sheet(name, rows)


def _xml_sheet(worksheet: Element) -> Sheet:
    """Read a sheet in the XML format of Excel 2003."""
    rows: dict[int, list[Value]] = {}
    merged, hidden_rows, number = [], set(), 0
    for row in worksheet.iterfind("Table/Row"):
        number = whole_number(row.get("Index"), number + 1, MAX_CELLS)
        if row.get("Hidden") == "1":
            hidden_rows.add(number)
        values = rows[number] = []
        for cell, place, width in _xml_cells(row):
            values += [""] * (place - len(values)) + [_xml_value(cell)]
            height = whole_number(cell.get("MergeDown")) + 1
            if height * width > 1:
                merged.append(Merge(range(number, number + height), range(place, place + width)))
    sheet = _plain_sheet(worksheet.get("Name", ""), rows.items())
    sheet.merged = merged
    for each in sheet.rows:
        each.is_hidden = each.number in hidden_rows
    return sheet


def _xml_cells(row: Element) -> Iterator[tuple[Element, int, int]]:
    """Yield each cell with its place and its width."""
    place = 0
    for cell in row.findall("Cell"):
        place = min(max(place, whole_number(cell.get("Index")) - 1), MAX_COLUMNS)
        width = whole_number(cell.get("MergeAcross")) + 1
        yield cell, place, width
        place += width


def _xml_value(cell: Element) -> Value:
    text = "".join(piece for data in cell.findall("Data") for piece in data.itertext())
    kind = attribute(cell, "Data", "Type")
    try:
        if kind == "Number":
            return float(text)
        if kind == "DateTime":
            moment = dt.datetime.fromisoformat(text)
            return moment.date() if moment.time() == dt.time() else moment
    except ValueError:
        pass  # It is shown as it was written.
    return text == "1" if kind == "Boolean" else normalize("NFC", text)
