"""What calamine leaves out of a spreadsheet's cells: their formats, looks, errors and comments, and what is hidden.

The same `CellDetails` are found here for each kind of workbook. An XLSB file gives none.
"""

import io
import re
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, ParseError, fromstring

import xlrd  # type: ignore[import-untyped]

from duale_tui.documents.readers.backdrops import theme_colours
from duale_tui.documents.readers.document import UnreadableError, whole_number
from duale_tui.documents.readers.marks import (
    UNKNOWN_COLOUR,
    Fragment,
    Look,
    has_own_letters,
    in_font,
    inked,
    on_background,
)
from duale_tui.documents.readers.number_formats import Quantity, sets_colour, with_unit
from duale_tui.documents.readers.opendocument import Styles
from duale_tui.documents.readers.package import MAX_UNPACKED_BYTES, Package, attribute, outermost, without_namespaces

MAX_CELLS = 5_000_000
TOO_MANY_CELLS = f"it has more than the limit of {MAX_CELLS:,} cells"
MAX_COLUMNS = 16_384
MAX_BACKDROPS = 200
"""A sheet with more of them is taken to have one everywhere."""

_BUILT_IN_FORMATS = {"9": "0%", "10": "0.00%"} | dict.fromkeys(["6", "8", "38", "40"], "0;[Red]0")
_THEME_ORDER = ("lt1", "dk1", "lt2", "dk2", *(f"accent{number}" for number in range(1, 7)))
_XLS_BACKDROPS = frozenset({0x01B0, 0x0879, 0x0872, 0x0878, 0x00B0, 0x00E9})
"""The records of conditional formats, tables, pivot tables and a background picture."""
# A sheet may have millions of cells, which take too much memory as a tree of elements.
_XLSX_TAG = re.compile(
    rb"""<(?:\w+:)?(?:
      (?P<tag>row|col|mergeCell|conditionalFormatting|picture)(?P<attributes>\s[^<>]*+)?>
    | c(?=[\s/>])
      (?=[^<>]*?\sr="(?P<column>[A-Z]{1,3})\d|) (?=[^<>]*?\ss="(?P<style>\d++)"|) (?=[^<>]*?\st="(?P<type>\w++)"|)
      [^<>]*+> (?:(?<=/>) | (?P<content>(?:[^<]++|<(?!/?(?:\w+:)?c[\s/>]))*+))
    )""",
    re.VERBOSE,
)
_ATTRIBUTE = re.compile(r'(\w++)="([^"]*+)"')
_FORMULA = re.compile(rb"\s*<(?:\w+:)?f[\s/>]")
_VALUE = re.compile(rb"<(?:\w+:)?v>([^<]*)")
_RANGE = re.compile(r"([A-Z]{1,3})(\d{1,7})(?::([A-Z]{1,3})(\d{1,7}))?")
_LATER_RANGES = re.compile(rb"<\w+:sqref>([^<]*)")
"""Where the conditional formats that were added after Excel 2007 apply."""
_ODS_SHEET_NAME = re.compile(r"(?:'[^']*+'|(?<![^\s:])[^\s:.]*+)\.")
_DURATION = re.compile(r"(-?)PT(\d{1,9})H(\d\d?)M(\d\d?(?:\.\d+)?)S")
_SHOWN_NUMBER = re.compile(r"(\D*?)(\d(?:[\d.,'\s-]*\d)?)(\D*)")

_Found = str | int | float | Quantity | timedelta
Position = tuple[int, int]
"""A cell's row and column, from 0."""
Area = tuple[Position, Position]
"""Its first and its last cell."""
EVERYWHERE: Area = (0, 0), (10**9, 10**9)


class CellStyle(NamedTuple):
    number_format: str = ""
    look: Look = Look.PLAIN
    font: str = ""


@dataclass
class CellDetails:
    styles: dict[Position, CellStyle] = field(default_factory=dict)
    """Only those that change how a value reads."""
    values: dict[Position, _Found] = field(default_factory=dict)
    """What to read in place of calamine's value."""
    rich_texts: dict[Position, list[Fragment]] = field(default_factory=dict)
    backdrops: list[Area] = field(default_factory=list)
    """Where colours may come from something other than a cell's style, such as a conditional format or a table."""
    valueless: list[Position] = field(default_factory=list)
    """The cells with an error, or with a formula that was never calculated."""
    merged: list[Area] = field(default_factory=list)
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: set[int] = field(default_factory=set)
    comments: dict[str, str] = field(default_factory=dict)
    """By the cell's name."""
    used_rows: set[int] = field(default_factory=set)
    used_columns: set[int] = field(default_factory=set)
    """Those that hold a value. Only an XLSX file gives them."""

    def add_rich_text(self, position: Position, runs: Iterable[tuple[str, CellStyle | None]]) -> None:
        """A run with no style of its own has the cell's."""
        cell = self.styles.get(position, CellStyle())
        styled = ((text, own or cell) for text, own in runs)
        fill = cell.look & Look.ON_COLOUR
        self.rich_texts[position] = [Fragment(in_font(text, style.font), style.look | fill) for text, style in styled]

    def add_backdrops(self, ranges: str) -> None:
        self.backdrops += [_area(each) or EVERYWHERE for each in ranges.split() or [""]]
        if len(self.backdrops) > MAX_BACKDROPS:
            self.backdrops = [EVERYWHERE]

    def look_at(self, position: Position, look: Look) -> Look:
        """Return how text that a cell gives this look is shown."""
        if Look.WHITE not in look:
            return look
        row, column = position
        are_over = (top <= row <= bottom and left <= column <= right for (top, left), (bottom, right) in self.backdrops)
        return look | Look.ON_COLOUR if any(are_over) else look


def check_cells(count: int) -> None:
    if count > MAX_CELLS:
        raise UnreadableError(TOO_MANY_CELLS)


def cell_name(position: Position) -> str:
    row, column = position
    letters = ""
    while column >= 0:
        letters, column = chr(ord("A") + column % 26) + letters, column // 26 - 1
    return f"{letters}{row + 1}"


@lru_cache(maxsize=MAX_COLUMNS)
def column_of(letters: bytes) -> int:
    column = 0
    for letter in letters:
        column = 26 * column + letter - ord("A") + 1
    return column - 1


def sheet_parts(package: Package) -> dict[str, str]:
    """Return the part of each sheet of an XLSX file. Other formats have none."""
    parts = {
        sheet.get("name", ""): package.target(workbook, sheet.get("r:id"))
        for workbook in package.related("", "officeDocument")
        if workbook.endswith(".xml")
        for sheet in package.xml(workbook).iterfind("sheets/sheet")
    }
    return {name: part for name, part in parts.items() if part in package}


def cell_style(number_format: str, look: Look, font: str) -> CellStyle | None:
    """Return None for a style that changes nothing, as most do, so that its cells take no memory."""
    is_plain_number = re.fullmatch(r"General|@|(?!00)[0#,.]*", number_format, re.IGNORECASE)
    font = font if has_own_letters(font) else ""
    look |= Look.ON_COLOUR if sets_colour(number_format) else Look.PLAIN
    style = CellStyle("" if is_plain_number else number_format, look & ~Look.RAISED, font)
    return style if any(style) else None


def _area(cells: str) -> Area | None:
    found = _RANGE.fullmatch(cells)
    if found is None:
        return None
    first = int(found[2]) - 1, column_of(found[1].encode())
    return first, (int(found[4]) - 1, column_of(found[3].encode())) if found[3] else first


class XlsxWorkbook:
    def __init__(self, package: Package) -> None:
        self._package = package
        self._cells = 0
        main = package.main_part()
        self._asks_to_calculate = attribute(package.xml(main), "calcPr", "fullCalcOnLoad") in ("1", "true")
        styles, theme = package.related_xml(main, "styles"), theme_colours(package.related_xml(main, "theme"))
        palette = [each.get("rgb", "")[-6:] for each in styles.iterfind("colors/indexedColors/rgbColor")]
        self._palette = dict(enumerate(palette)) or {1: "white", 9: "white"}
        self._theme = {index: theme[name] for index, name in enumerate(_THEME_ORDER) if name in theme}
        self._styles = dict(self._cell_styles(styles))
        self._rich_texts: dict[bytes, Element] = {}
        for part in package.related(main, "sharedStrings"):
            if part in package and b"rPr>" in package.unpacked(part, MAX_UNPACKED_BYTES):
                for index, string in enumerate(package.streamed(part, "si")):
                    if string.find("r") is not None:
                        self._rich_texts[b"%d" % index] = string

    def details(self, part: str) -> CellDetails:
        xml, details = self._package.unpacked(part, MAX_UNPACKED_BYTES), CellDetails()
        self._cells += xml.count(b"</c>")
        check_cells(self._cells)
        results: dict[Position, bytes] = {}
        row = column = -1
        for tag in _XLSX_TAG.finditer(xml):
            name, attributes, letters, style, kind, content = tag.groups()
            if name:
                row = _note_layout(details, name, dict(_ATTRIBUTE.findall((attributes or b"").decode("latin-1"))), row)
                column = -1
                continue
            column = column_of(letters) if letters else column + 1
            if not content:
                continue
            details.used_rows.add(row)
            details.used_columns.add(column)
            if style in self._styles:
                details.styles[row, column] = self._styles[style]
            if kind == b"e":
                details.valueless.append((row, column))
            elif kind in (None, b"n") and _FORMULA.match(content):
                results[row, column] = _value_in(content)
            elif kind == b"s" and self._rich_texts:
                self._note_rich_text(details, (row, column), self._rich_texts.get(_value_in(content)))
            elif kind == b"inlineStr" and b"rPr>" in content:
                self._note_rich_text(details, (row, column), _inline_string(content))
        # Programs that cannot calculate save 0 for every formula, and ask Excel to calculate on opening.
        are_placeholders = self._asks_to_calculate and set(results.values()) <= {b"", b"0"}
        details.valueless += [position for position, result in results.items() if are_placeholders or not result]
        for ranges in _LATER_RANGES.findall(xml) if b":sqref>" in xml else []:
            details.add_backdrops(ranges.decode("latin-1"))
        for table in map(self._package.xml, self._package.related(part, "table")):
            details.add_backdrops(table.get("ref", ""))
        if self._package.related(part, "pivotTable"):  # Its filters stand outside the range that it gives.
            details.backdrops.append(EVERYWHERE)
        for comments in self._package.related(part, "comments"):
            for comment in self._package.xml(comments).iter("comment"):
                details.comments[comment.get("ref", "")] = "".join(run.text or "" for run in outermost(comment, "t"))
        return details

    def _cell_styles(self, styles: Element) -> Iterator[tuple[bytes | None, CellStyle]]:
        formats = {each.get("numFmtId", ""): each.get("formatCode", "") for each in styles.iterfind("numFmts/numFmt")}
        formats = _BUILT_IN_FORMATS | formats
        fonts = dict(enumerate(styles.iterfind("fonts/font")))
        fills = dict(enumerate(map(self._fill, styles.iterfind("fills/fill"))))
        for index, entry in enumerate(styles.iterfind("cellXfs/xf")):
            font = fonts.get(whole_number(entry.get("fontId")), Element("font"))
            look = self._look(font) | fills.get(whole_number(entry.get("fillId")), Look.PLAIN)
            style = cell_style(formats.get(entry.get("numFmtId", ""), ""), look, attribute(font, "name") or "")
            if style:
                yield b"%d" % index, style

    def _fill(self, fill: Element) -> Look:
        pattern = attribute(fill, "patternFill", "patternType")
        if pattern == "solid":
            return on_background(self._colour(fill.find("patternFill/fgColor")))
        return on_background(pattern) if fill.find("gradientFill") is None else Look.ON_COLOUR

    def _look(self, font: Element) -> Look:
        look = Look.RAISED if attribute(font, "vertAlign") == "superscript" else Look.PLAIN
        if font.find("strike") is not None and attribute(font, "strike") not in ("0", "false"):
            look |= Look.STRUCK
        return inked(look, self._colour(font.find("color")), whole_number(attribute(font, "sz")) or None)

    def _colour(self, colour: Element | None) -> str:
        if colour is None or colour.get("tint", "0").strip("0."):
            return UNKNOWN_COLOUR
        if "theme" in colour.attrib:
            return self._theme.get(whole_number(colour.get("theme"), -1), UNKNOWN_COLOUR)
        return colour.get("rgb", "")[-6:] or self._palette.get(whole_number(colour.get("indexed"), -1), UNKNOWN_COLOUR)

    def _note_rich_text(self, details: CellDetails, position: Position, string: Element | None) -> None:
        if string is None:
            return
        runs = []
        for run in string.findall("r"):
            font = run.find("rPr")
            style = None if font is None else CellStyle("", self._look(font), attribute(font, "rFont") or "")
            runs.append((run.findtext("t", ""), style))
        details.add_rich_text(position, runs)


def _note_layout(details: CellDetails, tag: bytes, attributes: dict[str, str], row: int) -> int:
    """Take in a tag that is not a cell's. Return the row that the next cells are in."""
    is_hidden = attributes.get("hidden") in ("1", "true")
    if tag == b"row":
        row = whole_number(attributes.get("r"), row + 2, most=10**8) - 1
        if is_hidden:
            details.hidden_rows.add(row)
    elif tag == b"col" and is_hidden:
        first, last = (whole_number(attributes.get(end), most=MAX_COLUMNS) for end in ("min", "max"))
        details.hidden_columns.update(range(first - 1, last))
    elif tag == b"mergeCell":
        details.merged += filter(None, [_area(attributes.get("ref", ""))])
    elif tag in (b"conditionalFormatting", b"picture") and attributes.keys() & {"sqref", "id"}:
        details.add_backdrops(attributes.get("sqref", ""))
    return row


def _value_in(content: bytes) -> bytes:
    value = _VALUE.search(content)
    return value[1] if value else b""


def _inline_string(content: bytes) -> Element | None:
    try:
        return without_namespaces(fromstring(b"<c>%s</c>" % re.sub(rb"(</?)\w+:", rb"\1", content))).find("is")
    except ParseError:
        return None


def ods_details(package: Package) -> dict[str, CellDetails]:
    styles = Styles([package.xml("styles.xml")])
    sheets: dict[str, CellDetails] = {}
    details, row, cells = CellDetails(), 0, 0
    column_styles: list[str | None] = []
    for element in package.streamed("content.xml", "automatic-styles", "table-column", "table-row", "table"):
        is_hidden = element.get("visibility") in ("collapse", "filter")
        if element.tag == "automatic-styles":
            styles.add(element)
        elif element.tag == "table":  # It ends after its columns and rows.
            sheets[element.get("name", "")] = details
            for rule in element.iter("conditional-format"):
                details.add_backdrops(_ODS_SHEET_NAME.sub("", rule.get("target-range-address", "")))
            if element.find("shapes/*[@table-background='true']") is not None:
                details.backdrops.append(EVERYWHERE)
            details, row, column_styles = CellDetails(), 0, []
        elif element.tag == "table-column":
            count = whole_number(element.get("number-columns-repeated"), 1, MAX_COLUMNS - len(column_styles))
            if is_hidden:
                details.hidden_columns.update(range(len(column_styles), len(column_styles) + count))
            column_styles += [element.get("default-cell-style-name")] * count
        else:
            rows = range(row, row + whole_number(element.get("number-rows-repeated"), 1, MAX_CELLS))
            row = rows.stop
            if element.find("*/*[@table-background='true']") is not None:
                details.backdrops = [EVERYWHERE]
            for cell, columns in _ods_cells(element):
                cells += len(rows) * len(columns)
                check_cells(cells)
                if is_hidden:
                    details.hidden_rows.update(rows)
                if "style-name" not in cell.attrib and columns.start < len(column_styles):
                    cell.set("style-name", column_styles[columns.start] or "")
                _note_ods_cell(details, cell, [(each, column) for each in rows for column in columns], styles)
    return sheets


def _ods_cells(row: Element) -> Iterator[tuple[Element, range]]:
    """Yield each cell that holds something, with the columns that it is repeated in."""
    columns = range(0)
    for cell in row:
        count = whole_number(cell.get("number-columns-repeated"), 1, MAX_COLUMNS)
        columns = range(columns.stop, columns.stop + count)
        if count and (len(cell) or cell.attrib.keys() & {"value-type", "formula"}):
            yield cell, columns


def _note_ods_cell(details: CellDetails, cell: Element, positions: list[Position], styles: Styles) -> None:
    if not positions:
        return
    row, column = positions[0]
    for comment in cell.findall("annotation"):
        details.comments[cell_name((row, column))] = " ".join("".join(each.itertext()) for each in comment.iter("p"))
    height, width = (whole_number(cell.get(f"number-{name}-spanned"), 1) for name in ("rows", "columns"))
    if height * width > 1:
        details.merged.append(((row, column), (row + height - 1, column + width - 1)))
    kind = cell.get("value-type")
    if kind == "error" or (kind is None and "formula" in cell.attrib):
        details.valueless += positions
        return
    look = styles.look(cell, Look.ON_COLOUR if styles.may_change_colour(cell) else Look.PLAIN)
    style = cell_style("0%" if kind == "percentage" else "", look, styles.font(cell))
    value: _Found | None = None
    if kind == "string" and cell.find("p/span") is not None:
        lines = ([Fragment("\n"), *styles.fragments(paragraph, look)] for paragraph in cell.findall("p"))
        details.rich_texts |= dict.fromkeys(positions, [fragment for line in lines for fragment in line][1:])
    elif kind in ("float", "currency"):
        value = _ods_number(cell)
    else:
        value = _ods_duration(cell)
    if style:
        details.styles |= dict.fromkeys(positions, style)
    if value is not None:
        details.values |= dict.fromkeys(positions, value)


def _ods_duration(cell: Element) -> timedelta | None:
    """calamine reads only the lengths that are also a time of day."""
    length = _DURATION.fullmatch(cell.get("time-value", ""))
    if length is None or not (length[1] or int(length[2]) > 23):
        return None
    duration = timedelta(hours=int(length[2]), minutes=int(length[3]), seconds=float(length[4]))
    return -duration if length[1] else duration


def _ods_number(cell: Element) -> _Found | None:
    """The file holds the text that a cell shows, so its unit is taken from that."""
    shown = _SHOWN_NUMBER.fullmatch("".join(text for each in cell.findall("p") for text in each.itertext()))
    try:
        number = float(cell.get("value", ""))
    except ValueError:
        return None
    currency = cell.get("currency")
    if currency:
        return with_unit(number, "", f" {currency}")
    if shown is None:
        return None
    before, digits, after = shown.groups()
    if re.fullmatch(r"0\d[\d-]*|\d+-[\d-]+", digits):
        return shown[0]
    # With fewer digits than its value it is shown in thousands or millions, and a "k" or an "M" is no unit of it.
    is_scaled = len(re.sub(r"\D", "", re.sub(r"[.,]\d{1,2}$", "", digits))) < len(f"{abs(number):.0f}") - 1
    value = with_unit(number, before, "" if is_scaled else after)
    return value if isinstance(value, Quantity) else None


def xls_details(data: bytes) -> dict[str, CellDetails]:
    try:
        book = xlrd.open_workbook(
            file_contents=data, formatting_info=True, ragged_rows=True, on_demand=True, logfile=io.StringIO()
        )
        sheets = book.sheets()
    except Exception:  # noqa: BLE001 - xlrd has no one error for damage, and calamine may still read the values.
        return {}
    colours = {index: bytes(colour).hex() for index, colour in book.colour_map.items() if colour}
    fonts = {index: _xls_font(font, colours) for index, font in enumerate(book.font_list)}
    formats = {key: each.format_str or "" for key, each in book.format_map.items()}
    styles = {}
    for index, entry in enumerate(book.xf_list):
        font, fill = fonts.get(entry.font_index, CellStyle()), entry.background
        is_filled = fill.fill_pattern > 1 or (
            fill.fill_pattern and on_background(colours.get(fill.pattern_colour_index, UNKNOWN_COLOUR))
        )
        look = font.look | Look.ON_COLOUR if is_filled else font.look
        styles[index] = cell_style(formats.get(entry.format_key, ""), look, font.font)
    details = {sheet.name: _xls_sheet(sheet, styles, fonts) for sheet in sheets}
    if any(Look.WHITE in font.look for font in fonts.values()) and not _XLS_BACKDROPS.isdisjoint(_xls_records(book)):
        for each in details.values():
            each.backdrops.append(EVERYWHERE)
    return details


def _xls_records(book: Any) -> Iterator[int]:
    """Yield the kind of each record, since xlrd passes over some. It keeps their bytes only `on_demand`."""
    start = book.base
    while start + 4 <= min(book.base + book.stream_len, len(book.mem)):
        kind, length = struct.unpack_from("<HH", book.mem, start)
        yield kind
        start += 4 + length


def _xls_font(font: Any, colours: dict[int, str]) -> CellStyle:
    look = Look.RAISED if font.escapement == 1 else Look.PLAIN
    look = inked(look, colours.get(font.colour_index), font.height / 20 or None)
    return CellStyle("", look | Look.STRUCK if font.struck_out else look, font.name)


def _xls_sheet(sheet: Any, styles: dict[int, CellStyle | None], fonts: dict[int, CellStyle]) -> CellDetails:
    details = CellDetails(
        merged=[((top, left), (bottom - 1, right - 1)) for top, bottom, left, right in sheet.merged_cells],
        hidden_rows={row for row, layout in sheet.rowinfo_map.items() if layout.hidden},
        hidden_columns={column for column, layout in sheet.colinfo_map.items() if layout.hidden},
        comments={cell_name(position): note.text for position, note in sheet.cell_note_map.items()},
    )
    for row in range(sheet.nrows):
        for column, cell in enumerate(sheet.row(row)):
            style = styles.get(cell.xf_index)
            if cell.ctype == xlrd.XL_CELL_ERROR:
                details.valueless.append((row, column))
            elif style:
                details.styles[row, column] = style
    for position, runs in sheet.rich_text_runlist_map.items():
        text = str(sheet.cell_value(*position))
        edges = pairwise([(0, -1), *runs, (len(text), -1)])  # Each run is given by its start and its font.
        details.add_rich_text(position, ((text[start:end], fonts.get(font)) for (start, font), (end, _) in edges))
    return details
