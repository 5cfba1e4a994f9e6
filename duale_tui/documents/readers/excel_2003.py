"""Workbooks in the XML format of Excel 2003, which many programs still export and calamine does not read."""

import datetime as dt
import re
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

from duale_tui.documents.readers.cells import (
    EVERYWHERE,
    MAX_CELLS,
    MAX_COLUMNS,
    CellDetails,
    CellStyle,
    Position,
    cell_name,
    cell_style,
)
from duale_tui.documents.readers.document import whole_number
from duale_tui.documents.readers.marks import Look, inked, on_background
from duale_tui.documents.readers.package import attribute, parsed_xml

_FORMATS = {"Percent": "0%", "Euro Currency": "[$€]0", "Yes/No": '"Yes";"Yes";"No"', "On/Off": '"On";"On";"Off"'}
_PLAIN_FORMAT = re.compile(r"(?:[A-Z][a-z]+[ /]?)+")
"""Excel 2003 gives its other built-in formats by names too, such as "Fixed"."""
_LOOKS = {"S": Look.STRUCK, "Sup": Look.RAISED}

_Value = float | str | bool | dt.date


class XmlSheet(NamedTuple):
    name: str
    rows: list[tuple[int, list[_Value]]]
    """Each with its place, from 0."""
    details: CellDetails
    is_hidden: bool


def sheets_in(data: bytes) -> list[XmlSheet]:
    root = parsed_xml(data, "its XML")
    styles = _styles(root)
    return [_sheet(sheet, styles) for sheet in root.findall("Worksheet")]


def _styles(workbook: Element) -> dict[str, CellStyle | None]:
    parts: dict[str, dict[str, dict[str, str]]] = {}
    styles = {}
    for style in workbook.iterfind("Styles/Style"):
        name = style.get("ID", "")
        parts[name] = parts.get(style.get("Parent", "Default"), {}) | {part.tag: part.attrib for part in style}
        font, fill, number = (parts[name].get(tag, {}) for tag in ("Font", "Interior", "NumberFormat"))
        is_patterned = fill.get("Pattern", "None") not in ("None", "Solid")
        look = Look.ON_COLOUR if is_patterned else on_background(fill.get("Color"))
        if font.get("StrikeThrough") == "1":
            look |= Look.STRUCK
        look = inked(look, font.get("Color"), whole_number(font.get("Size")) or None)
        code = number.get("Format", "")
        code = _FORMATS.get(code, "" if _PLAIN_FORMAT.fullmatch(code) else code)
        styles[name] = cell_style(code, look, font.get("FontName", ""))
    return styles


def _sheet(worksheet: Element, styles: dict[str, CellStyle | None]) -> XmlSheet:
    rows, details, top = [], CellDetails(), -1
    if worksheet.find("ConditionalFormatting") is not None:
        details.backdrops.append(EVERYWHERE)
    columns = dict(_columns(worksheet))
    details.hidden_columns = {place for place, column in columns.items() if column.get("Hidden") == "1"}
    usual_style = attribute(worksheet, "Table", "StyleID") or "Default"
    for row in worksheet.iterfind("Table/Row"):
        top = whole_number(row.get("Index"), top + 2, MAX_CELLS) - 1
        if row.get("Hidden") == "1":
            details.hidden_rows.add(top)
        values: list[_Value] = []
        left = 0
        for cell in row.findall("Cell"):
            left = min(max(left, whole_number(cell.get("Index")) - 1), MAX_COLUMNS)
            values += [""] * (left - len(values)) + [_value(cell)]
            name = cell.get("StyleID") or row.get("StyleID") or columns.get(left, cell).get("StyleID", usual_style)
            _note_cell(details, (top, left), cell, styles.get(name))
            down, across = whole_number(cell.get("MergeDown")), whole_number(cell.get("MergeAcross"))
            if down or across:
                details.merged.append(((top, left), (top + down, left + across)))
            left += across + 1
        rows.append((top, values))
        top += whole_number(row.get("Span"))
    is_hidden = "Hidden" in worksheet.findtext("WorksheetOptions/Visible", "")
    return XmlSheet(worksheet.get("Name", ""), rows, details, is_hidden)


def _columns(worksheet: Element) -> Iterator[tuple[int, Element]]:
    places = range(0)
    for column in worksheet.iterfind("Table/Column"):
        first = max(places.stop, whole_number(column.get("Index")) - 1)
        places = range(first, min(first + whole_number(column.get("Span")) + 1, MAX_COLUMNS))
        yield from ((place, column) for place in places)


def _note_cell(details: CellDetails, position: Position, cell: Element, style: CellStyle | None) -> None:
    if style:
        details.styles[position] = style
    for comment in cell.findall("Comment"):
        details.comments[cell_name(position)] = "".join(comment.itertext())
    data = cell.find("Data")
    if data is None:
        details.valueless += [position] if "Formula" in cell.attrib else []
    elif data.get("Type") == "Error":
        details.valueless.append(position)
    elif len(data) and data.get("Type") == "String":
        style = style or CellStyle()
        # Where only some words are struck, the cell's style may be that of the first.
        look = style.look if data.find(".//S") is None else style.look & ~Look.STRUCK
        details.add_rich_text(position, _runs(data, style._replace(look=look)))


def _runs(parent: Element, style: CellStyle) -> Iterator[tuple[str, CellStyle]]:
    look = style.look | _LOOKS.get(parent.tag, Look.PLAIN)
    if parent.tag == "Font":
        look = inked(look, parent.get("Color", "auto"), whole_number(parent.get("Size")) or None)
    style = CellStyle("", look, parent.get("Face", style.font))
    yield parent.text or "", style
    for child in parent:
        yield from _runs(child, style)
        yield child.tail or "", style


def _value(cell: Element) -> _Value:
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
    return text == "1" if kind == "Boolean" else text
