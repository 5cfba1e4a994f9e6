"""A table as a workbook that someone can verify without this program. All text is stored as text, never a formula."""

import io
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from duale_tui.sdk.backend import capabilities_of
from duale_tui.tables.cell import Cell
from duale_tui.tables.columns import Column, ColumnType
from duale_tui.tables.output import MAX_EXACT_NUMBER, SheetValue, Snapshot, by_slot, heading_of
from duale_tui.tables.table import row_outcome
from duale_tui.tables.values import is_number, without_markup
from duale_tui.text.formulas import STARTS_A_FORMULA
from duale_tui.wording import NO_SOURCES_REPORTED, QUOTATIONS_MEAN

TICK = "✓"
TICK_HEADING = "{} (checked)"
REMARKS_HEADING = "{} (remarks)"
EVIDENCE_HEADINGS = "{} (quotation)", "{} (clause)"
ABOUT_SHEET = "About"
EXPORT_LABEL = "Export"

MAX_CHARACTERS = 32_767
MAX_ROWS = 1_048_576
MAX_LINKS = 65_530
MAX_LINK_LENGTH = 2_000
MAX_ROW_HEIGHT = 409
MAX_WIDTH = 70
_MAX_WIDTHS = {"side": 26, "link": 36, "quotation": 56}
_LINE_HEIGHT = 15
_FIRST_DATE = date(1900, 3, 1)
"""Spreadsheets disagree about earlier days."""
_PLAIN = {"text_wrap": True, "valign": "top", "align": "left", "border": 1, "border_color": "#D0D4DA"}
_LOOKS: dict[str, dict[str, object]] = {
    "plain": {},
    "heading": {"bold": True, "bg_color": "#DDE3EC"},
    "side heading": {"font_color": "#555555", "bg_color": "#F1F3F5"},
    "side": {"font_color": "#555555"},
    "quotation": {"font_color": "#555555"},
    "link": {"font_color": "#0B57D0", "underline": 1},
    "tick": {"align": "center"},
    "doubt": {"bg_color": "#FFE8A3"},
    "vouched": {"bg_color": "#DDF2DD"},
}


class _Entry(NamedTuple):
    value: SheetValue
    look: str = "plain"
    link: str = ""
    unit: str = ""


def workbook_value(cell: Cell) -> SheetValue:
    value = cell.value
    if isinstance(value, bool) or (is_number(value) and abs(value) < MAX_EXACT_NUMBER):
        number: float = value
        return number
    if cell.column.type is ColumnType.DATE and isinstance(value, str):
        with suppress(ValueError):  # the user's schema may let other text through
            day = date.fromisoformat(value)
            return day if day >= _FIRST_DATE else value
    return _fitted(without_markup(cell.text) if cell.column.type is ColumnType.PROSE else cell.text)


def evidence_of(cell: Cell) -> tuple[str, ...]:
    """Return what stands under `EVIDENCE_HEADINGS`. The parts of a schema have none."""
    if cell.column.part:
        return ()
    quoted = "\n".join(each.text for each in cell.quotations)
    places = "\n".join(each.place if each.found else each.mark for each in cell.quotations)
    return _fitted(quoted), _fitted(places)


def remarks_on(cell: Cell) -> str:
    sentences = [f"{remark[0].upper()}{remark[1:].rstrip('.')}." for remark in cell.review_remarks]
    note = f"Note: {cell.review.note}" if cell.review.note else ""
    return " ".join(filter(None, ["" if cell.is_completed else cell.outcome, *sentences, cell.coverage, note]))


def as_workbook(snapshot: Snapshot, folder: Path, export_id: str) -> bytes:
    """`folder` is where it will be, so that its links still work when it is sent along with the documents."""
    import xlsxwriter  # type: ignore[import-untyped]  # too slow to import for every start of the app

    written = io.BytesIO()
    with xlsxwriter.Workbook(written, {"in_memory": True}) as book:
        writer = _Writer(book)
        rows = [_headings(snapshot.columns), *(_row(name, cells, folder) for name, cells in snapshot.rows.items())]
        sheet = writer.add_sheet("Table", rows, filtered=True)
        for x, entry in enumerate(rows[-1]):
            if entry.look == "tick":
                sheet.data_validation(
                    1, x, len(rows) - 1, x, {"validate": "list", "source": [TICK], "show_error": False}
                )
        writer.add_sheet("Sources", [*_source_rows(snapshot)], filtered=True)
        writer.add_sheet(ABOUT_SHEET, [*_about_rows(snapshot, export_id)], filtered=False)
    return written.getvalue()


def _headings(columns: Sequence[Column]) -> list[_Entry]:
    headings = [_Entry("document", "heading")]
    for column in columns:
        name = heading_of(column)
        beside = [] if column.part else [heading.format(name) for heading in EVIDENCE_HEADINGS]
        beside += [REMARKS_HEADING.format(name), TICK_HEADING.format(name)]
        headings += [_Entry(name, "heading"), *(_Entry(text, "side heading") for text in beside)]
    return [*headings, _Entry("outcome", "heading")]


def _row(name: str, cells: Sequence[Cell], folder: Path) -> list[_Entry]:
    row = cells[0].row
    # A file that no reader knows may be a program, which a click would start.
    link = "" if row.fault else _link(Path(row.path), folder)
    entries = [_Entry(name, "link" if link else "plain", link)]
    for cell in cells:
        look = "doubt" if cell.doubts else "vouched" if cell.is_vouched_for else "plain"
        entries.append(_Entry(workbook_value(cell), look, unit=cell.column.unit))
        entries += map(_Entry, evidence_of(cell), ("quotation", "side"))
        entries += [_Entry(remarks_on(cell), "side"), _Entry(TICK if cell.is_vouched_for else "", "tick")]
    return [*entries, _Entry(row_outcome(cells))]


def _link(path: Path, folder: Path) -> str:
    if path.is_relative_to(folder):
        return "external:" + quote(os.fsencode(path.relative_to(folder)))
    # XlsxWriter takes a lower-case scheme for a Windows path, and drops its first slash.
    return path.as_uri().replace("file:", "FILE:", 1)


def _source_rows(snapshot: Snapshot) -> Iterator[list[_Entry]]:
    yield [_Entry(text, "heading") for text in ("document", "question", "kind", "place", "text", "task")]
    for name, cells in snapshot.rows.items():
        for cell, *_ in by_slot(cells):
            result = cell.result
            if result is None or not cell.is_completed:
                continue
            lines = [("note", "", note) for note in result.notes]
            if result.origin and not capabilities_of(result.origin).has_library:
                lines.append(("note", "", NO_SOURCES_REPORTED))
            lines += [(f"quotation, {each.mark}", each.place, each.text) for each in cell.quotations]
            retrieved = snapshot.sources.get(cell.task_id or "", ())
            lines += [("passage retrieved", source.place, source.excerpt) for source in retrieved]
            for line in lines:
                yield [*map(_Entry, (name, cell.column.question, *line, cell.task_id or ""))]


def _about_rows(snapshot: Snapshot, export_id: str) -> Iterator[list[_Entry]]:
    results = (cell.result for cells in snapshot.rows.values() for cell in cells)
    origins = {result.origin.model or result.origin.backend for result in results if result and result.origin}
    shown, total = len(snapshot.rows), len(snapshot.rows) + snapshot.rows_left_out
    lines = [
        ("Table", snapshot.name),
        ("Documents", f"Only {shown:,} of the table's {total:,}" if snapshot.rows_left_out else f"All {shown:,}"),
        ("Answered by", ", ".join(sorted(origins))),
        ("To check a value", f"Compare it with its quotation and the file. Put {TICK} or x in its checked column."),
        ("To correct one", "Type over it. Clear it if the document does not say."),
        ("To say more", "Add to its remarks, or put a comment on it. Remove a tick that you disagree with."),
        ("Colours", "Yellow needs review, and its remarks say why. Green has been checked."),
        ("Quotations", QUOTATIONS_MEAN),
        (EXPORT_LABEL, export_id),
    ]
    asked = (column for column in snapshot.columns if column.name != column.question)
    lines += [
        (column.name, f"{column.question} ({column.unit})" if column.unit else column.question) for column in asked
    ]
    for label, text in lines:
        yield [_Entry(label, "heading"), _Entry(text)]


class _Writer:
    def __init__(self, book: Any) -> None:
        self._book = book
        self._formats: dict[tuple[str, str, bool], Any] = {}

    def add_sheet(self, name: str, rows: list[list[_Entry]], *, filtered: bool) -> Any:
        if len(rows) > MAX_ROWS:
            rows = [*rows[: MAX_ROWS - 1], [_Entry("The rest does not fit in a sheet. Export .jsonl to have it all.")]]
        sheet = self._book.add_worksheet(name)
        widths = [_width([row[x] for row in rows if x < len(row)]) for x in range(len(rows[0]))]
        for x, width in enumerate(widths):
            sheet.set_column(x, x, width)
        for y, row in enumerate(rows):
            for x, entry in enumerate(row):
                self._write(sheet, y, x, entry)
            # Not every program fits a row to its wrapped text.
            lines = max(_lines(str(entry.value), width) for entry, width in zip(row, widths, strict=False))
            sheet.set_row(y, min(MAX_ROW_HEIGHT, _LINE_HEIGHT * lines + 3))
        if filtered:
            sheet.freeze_panes(1, 1)
            sheet.autofilter(0, 0, len(rows) - 1, len(widths) - 1)
        return sheet

    def _write(self, sheet: Any, y: int, x: int, entry: _Entry) -> None:
        value = entry.value
        if isinstance(value, bool):
            sheet.write_boolean(y, x, value, self._format(entry.look))
        elif isinstance(value, date):
            sheet.write_datetime(y, x, value, self._format(entry.look, "yyyy-mm-dd"))
        elif not isinstance(value, str):
            unit = entry.unit.replace('"', "")
            sheet.write_number(y, x, value, self._format(entry.look, f'General" {unit}"' if unit else ""))
        elif not value:
            sheet.write_blank(y, x, None, self._format(entry.look))
        else:
            if entry.link and y <= MAX_LINKS and len(entry.link) <= MAX_LINK_LENGTH:
                sheet.write_url(y, x, entry.link)
            text = _fitted(value)
            sheet.write_string(y, x, text, self._format(entry.look, is_prefixed=bool(STARTS_A_FORMULA.match(text))))

    def _format(self, look: str, number_format: str = "", *, is_prefixed: bool = False) -> Any:
        """With the prefix, text that looks like a formula stays text even after someone has edited the cell."""
        key = look, number_format, is_prefixed
        if key not in self._formats:
            shape = {"num_format": number_format} if number_format else {}
            self._formats[key] = self._book.add_format({**_PLAIN, **_LOOKS[look], **shape, "quote_prefix": is_prefixed})
        return self._formats[key]


def _width(entries: Sequence[_Entry]) -> int:
    """A heading wraps, so it counts for less."""
    heading, *rest = (len(str(entry.value)) + 2 for entry in entries)
    most = _MAX_WIDTHS.get(entries[-1].look, MAX_WIDTH)
    return min(most, max(12, min(heading, 24), *rest))


def _lines(text: str, width: int) -> int:
    return sum(math.ceil(len(line) / (width - 1)) or 1 for line in text.split("\n"))


def _fitted(text: str) -> str:
    units = text.encode("utf-16-le")
    if len(units) > 2 * (MAX_CHARACTERS - 1):
        cut = " […cut here, at the limit of a spreadsheet's cell]"
        text = units[: 2 * (MAX_CHARACTERS - 1 - len(cut))].decode("utf-16-le", errors="ignore") + cut
    # XlsxWriter takes text of this shape for its own markup, and would write it unescaped.
    return f"{text} " if text.startswith("<r>") and text.endswith("</r>") else text
