"""Spreadsheets as text: each sheet's tables, then its text boxes, charts, pictures and comments."""

from duale_tui.documents.readers.backdrops import looks_in_sheet
from duale_tui.documents.readers.cells import sheet_parts
from duale_tui.documents.readers.document import Block, Builder, Document, Paragraph, Unit, table
from duale_tui.documents.readers.drawings import Drawings
from duale_tui.documents.readers.formats import OLE_SIGNATURE
from duale_tui.documents.readers.marks import hidden, struck
from duale_tui.documents.readers.options import ReadOptions
from duale_tui.documents.readers.package import Package
from duale_tui.documents.readers.workbooks import SheetRow, as_text, sheets_of


def read(data: bytes, options: ReadOptions) -> Document:
    builder = Builder()
    sheets = sheets_of(data, options)
    drawn: dict[str, list[Block]] = {}
    has_pictures = data.startswith(OLE_SIGNATURE) and (b"\x89PNG\r\n" in data or b"JFIF\0" in data)
    if data.startswith(b"PK"):
        package = Package(data)
        drawn = _drawn_blocks(package, Drawings(package, options, builder.unread))
        has_pictures = any(name.startswith(("pictures/", "xl/media/")) for name in package.names())
    if has_pictures and not drawn:  # Only an XLSX file says where its pictures are.
        builder.unread.append("its pictures were not read (save it as .xlsx)")
    for sheet in sheets:
        comments = [Paragraph(f"Comment on {cell}: {text}") for cell, text in sheet.comments.items()]
        remarks = [*drawn.get(sheet.name, []), *comments]
        if sheet.unread:
            builder.unread.append(f"in sheet {sheet.name}, {sheet.unread}")
        builder.unread += sheet.left_out
        if not sheet.rows and not remarks:
            continue
        builder.begin(Unit.SHEET, sheet.name, sheet.name, is_hidden=sheet.is_hidden)
        # A passage may begin at any row.
        sheet.repeat_merged_labels(lambda value, _place: isinstance(value, str))
        for rows in _tables(sheet.rows):
            _write(builder, rows, sheet.hidden_places)
        builder.add(remarks)
    return builder.build()


def _drawn_blocks(package: Package, drawings: Drawings) -> dict[str, list[Block]]:
    drawn: dict[str, list[Block]] = {}
    for name, sheet in sheet_parts(package).items():
        drawn[name] = []
        for part in package.related(sheet, "drawing"):
            drawing = package.xml(part)
            drawings.looks = looks_in_sheet(package, drawing)
            drawn[name] += drawings.blocks(drawing, part)
    return drawn


def _tables(rows: list[SheetRow]) -> list[list[SheetRow]]:
    """Part the rows at blank ones, unless those only space out one table, whose header is still needed below."""
    runs: list[list[SheetRow]] = []
    for row in rows:
        if not runs or row.number > runs[-1][-1].number + 1:
            runs.append([])
        runs[-1].append(row)
    tables: list[list[SheetRow]] = []
    for run in runs:
        if tables and _continues(tables[-1], run):
            tables[-1] += run
        else:
            tables.append(run)
    return tables


def _continues(above: list[SheetRow], run: list[SheetRow]) -> bool:
    header, first = _header_at(above), _header_at(run)
    if header == len(above) or first == len(run):
        return False
    headed = {place for row in above[header : header + 3] for place in _filled(row)}
    if not set(_filled(run[first])[1:]) <= headed:
        return False
    figures = [value for value in run[first].values if not isinstance(value, str)]
    are_years = all(isinstance(value, int | float) and 1900 < value < 2100 for value in figures)
    return header == len(above) - 1 or not are_years


def _header_at(rows: list[SheetRow]) -> int:
    """A title above a table is not its header, which is repeated in each of the table's passages."""
    return next((index for index, row in enumerate(rows) if len(_filled(row)) > 1), len(rows))


def _filled(row: SheetRow) -> list[int]:
    return [place for place, value in enumerate(row.values) if as_text(value)]


def _write(builder: Builder, rows: list[SheetRow], hidden_places: frozenset[int]) -> None:
    start = _header_at(rows)
    builder.add(Paragraph("".join(_texts(row, hidden_places))) for row in rows[:start])
    # A hidden column is labelled once, in the header.
    texts = [_texts(row) for row in rows[start:]]
    for place in hidden_places:
        if any(row[place] for row in texts):
            texts[0][place] = hidden(texts[0][place], "column")
    builder.write(table(texts))


def _texts(row: SheetRow, hidden_places: frozenset[int] = frozenset()) -> list[str]:
    texts = [as_text(value) for value in row.values]
    for place in row.struck:
        texts[place] = struck(texts[place])
    for place in row.blanked | hidden_places:
        texts[place] = texts[place] and hidden(texts[place], "cell")
    if row.is_hidden and any(texts):
        first = _filled(row)[0]
        texts[first] = hidden(texts[first], "row")
    return texts
