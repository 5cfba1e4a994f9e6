"""What calamine leaves out of a spreadsheet's cells: the units that their formats show, their errors and comments.

Without its format 25% is 0.25 and a price has no currency, and a cell with an error looks empty.
"""

import html
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import xlrd  # type: ignore[import-untyped]

from duale_tui.documents.readers.document import UnreadableError, whole_number
from duale_tui.documents.readers.package import MAX_UNPACKED_BYTES, OLE_SIGNATURE, Package, outermost

MAX_CELLS = 5_000_000
TOO_MANY_CELLS = f"it has more than the limit of {MAX_CELLS:,} cells"

_CURRENCY = re.compile(r"[A-Z]{0,2}[$£¥₠-₿]|\b(?:EUR|USD|GBP|CHF|JPY|CNY|CAD|AUD|INR|SEK|NOK|DKK|PLN)\b")
_BUILT_IN_FORMATS = {"9": "0%", "10": "0.00%"}
# A sheet may have millions of cells, which take too much memory as a tree of elements.
_XLSX_VALUELESS = re.compile(
    rb'<c r="([A-Z]+)(\d+)"(?: s="\d+")?(?: t="e"[ >]|(?: t="n")?><f[^<]*+</f>(?:<v ?/>|<v></v>)?</c>)'
)
_ODS_TAG = re.compile(
    r"<table:(table|table-row|table-cell|covered-table-cell)(?=[\s/>])([^<>]*+)>"
    r"|<office:annotation[\s>]((?:(?!</?office:annotation[\s>]).)*+)",
    re.S,
)
_ODS_ATTRIBUTE = re.compile(r'([\w:-]++)="([^"]*+)"')

Position = tuple[int, int]
"""A cell's row and column, from 0."""


@dataclass
class CellDetails:
    units: dict[Position, str] = field(default_factory=dict)
    """Each is "%", a currency, or the zeros that a code such as 01234 is padded to."""
    valueless: list[Position] = field(default_factory=list)
    """The cells with an error, or with a formula that was never calculated."""
    comments: dict[str, str] = field(default_factory=dict)
    """By the cell's name."""


def details_of(data: bytes) -> dict[str, CellDetails]:
    """Return them by the name of the sheet. An XLSB file gives none."""
    if data.startswith(OLE_SIGNATURE):
        return dict(_xls_details(data))
    if not data.startswith(b"PK"):
        return {}
    package = Package(data)
    return dict(_ods_details(package) if "content.xml" in package else _xlsx_details(package))


def cell_name(position: Position) -> str:
    row, column = position
    letters = ""
    while column >= 0:
        letters, column = chr(ord("A") + column % 26) + letters, column // 26 - 1
    return f"{letters}{row + 1}"


def sheet_parts(package: Package) -> dict[str, str]:
    """Return the part of each sheet of an XLSX file. Other formats have none."""
    return {
        sheet.get("name", ""): part
        for workbook in package.related("", "officeDocument")
        if workbook.endswith(".xml")
        for sheet in package.xml(workbook).iterfind("sheets/sheet")
        if (part := package.target(workbook, sheet.get("r:id"))) in package
    }


def _unit_of(number_format: str) -> str:
    code = number_format[:255].partition(";")[0]
    if re.fullmatch("00+", code):
        return code
    # A percent sign in quotation marks is only text, and does not multiply by 100.
    if "%" in re.sub(r'"[^"]*"|[\\_*].', "", code):
        return "%"
    # "[$€-407]" is a currency and a language, and "[$-407]" only a language.
    currency = _CURRENCY.search(re.sub(r"\[\$([^\]-]*)[^\]]*\]|[_*].", lambda part: part[1] or "", code))
    return currency[0] if currency else ""


def _xlsx_details(package: Package) -> Iterator[tuple[str, CellDetails]]:
    if not (parts := sheet_parts(package)):
        return
    styles = package.xml(next(iter(package.related(package.main_part(), "styles")), ""))
    formats = {each.get("numFmtId", ""): each.get("formatCode", "") for each in styles.iterfind("numFmts/numFmt")}
    formats = _BUILT_IN_FORMATS | formats
    units = {
        str(index).encode(): unit
        for index, style in enumerate(styles.iterfind("cellXfs/xf"))
        if (unit := _unit_of(formats.get(style.get("numFmtId", ""), "")))
    }
    for name, part in parts.items():
        xml, details = package.unpacked(part, MAX_UNPACKED_BYTES), CellDetails()
        details.valueless = [_position(cell) for cell in _XLSX_VALUELESS.finditer(xml)]
        if units:
            styled = re.finditer(rb'<c r="([A-Z]+)(\d+)"(?: t="\w+")? s="(\d+)"(?! ?/)', xml)
            details.units = {_position(cell): units[cell[3]] for cell in styled if cell[3] in units}
        for comments in package.related(part, "comments"):
            for comment in package.xml(comments).iter("comment"):
                details.comments[comment.get("ref", "")] = "".join(run.text or "" for run in outermost(comment, "t"))
        yield name, details


def _position(cell: re.Match[bytes]) -> Position:
    column = 0
    for letter in cell[1][:3]:
        column = 26 * column + letter - ord("A") + 1
    return int(cell[2][:9]) - 1, column - 1


def _ods_details(package: Package) -> Iterator[tuple[str, CellDetails]]:
    details, rows, columns, marked = CellDetails(), range(0), range(0), 0
    for tag in _ODS_TAG.finditer(package.unpacked("content.xml", MAX_UNPACKED_BYTES).decode(errors="replace")):
        attributes = dict(_ODS_ATTRIBUTE.findall(tag[2] or ""))
        if tag[1] == "table":
            details, rows = CellDetails(), range(0)
            yield html.unescape(attributes.get("table:name", "")), details
        elif tag[1] == "table-row":
            count = whole_number(attributes.get("table:number-rows-repeated"), 1, MAX_CELLS)
            rows, columns = range(rows.stop, rows.stop + count), range(0)
        elif tag[1]:
            count = whole_number(attributes.get("table:number-columns-repeated"), 1, MAX_CELLS)
            columns = range(columns.stop, columns.stop + count)
            unit = "%" if attributes.get("office:value-type") == "percentage" else attributes.get("office:currency")
            is_error = attributes.get("calcext:value-type") == "error"
            if (unit or is_error) and (marked := marked + len(rows) * len(columns)) > MAX_CELLS:
                raise UnreadableError(TOO_MANY_CELLS)
            positions = ((row, column) for row in rows for column in columns)
            if is_error:
                details.valueless += positions
            elif unit:
                details.units |= dict.fromkeys(positions, unit)
        else:
            paragraphs = (re.sub("<[^<>]*>", "", each.partition(">")[2]) for each in tag[3].split("<text:p")[1:])
            details.comments[cell_name((rows.start, columns.start))] = html.unescape(" ".join(paragraphs))


def _xls_details(data: bytes) -> Iterator[tuple[str, CellDetails]]:
    try:
        book = xlrd.open_workbook(file_contents=data, formatting_info=True, ragged_rows=True, logfile=io.StringIO())
    except Exception:  # noqa: BLE001 - xlrd has no one error for damage, and calamine has read the values already.
        return
    formats = {key: _unit_of(each.format_str or "") for key, each in book.format_map.items()}
    units = {index: unit for index, style in enumerate(book.xf_list) if (unit := formats.get(style.format_key))}
    for sheet in book.sheets():
        details = CellDetails(comments={cell_name(at): note.text for at, note in sheet.cell_note_map.items()})
        for row in range(sheet.nrows):
            for column, cell in enumerate(sheet.row(row)):
                if cell.ctype == xlrd.XL_CELL_ERROR:
                    details.valueless.append((row, column))
                elif cell.ctype == xlrd.XL_CELL_NUMBER and cell.xf_index in units:
                    details.units[row, column] = units[cell.xf_index]
        yield sheet.name, details
