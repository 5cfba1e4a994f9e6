"""CSV files and spreadsheets as typed tables.

A column becomes numbers or dates only if all of it can be read in just one way. Otherwise it stays text, and a note
says why: a wrong number is worse than none.
"""

import csv
import datetime as dt
import io
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple

from duale_tui.documents.readers.cells import MAX_CELLS, TOO_MANY_CELLS
from duale_tui.documents.readers.document import MEGABYTE, UnreadableError, one_line
from duale_tui.documents.readers.formats import DELIMITED, contents_of, suffix_of
from duale_tui.documents.readers.number_formats import Quantity
from duale_tui.documents.readers.options import ReadOptions
from duale_tui.documents.readers.text import text_of
from duale_tui.documents.readers.workbooks import Value, as_text, sheets_of

LARGEST_CSV = 50 * MEGABYTE
MOST_COLUMNS = 1_000

Cell = int | float | str | None
_Row = tuple[int, list[Value]]
"""A row's number in the file, and its values."""

_MISSING = frozenset({"na", "n/a", "#n/a", "null", "nan", "none", "-", "--", "\u2013", "\u2014"})
_TOTAL_WORD = r"(?:grand |sub-? ?)?(?:totals?|sum|summe|gesamt|gesamtsumme|zwischensumme|totale|totaal|合计|合計|小计)"
_TOTAL = re.compile(rf"{_TOTAL_WORD}:?", re.IGNORECASE)
_MAYBE_TOTAL = re.compile(rf"\t(?:{_TOTAL_WORD}\b[^\t]{{0,30}}|[^\t]{{1,30}} {_TOTAL_WORD}:?)\t", re.IGNORECASE)
"""It finds "North total" among cells joined by tabs, but also "Total Energies"."""
_UNIT_LABEL = re.compile(r"[(\[].{1,20}[)\]]|(?:in )?[^\s\d]\S{0,5}")
_UNIT = r"[A-Z]{0,2}[$€£¥₹]|%|EUR|USD|GBP|CHF|JPY|CAD|AUD"
_AMOUNT = re.compile(
    rf"([-+]?)\s?({_UNIT})?\s?([-+]?)([\d.,](?:[\d.,'\u2019\s]*\d)?(?:[eE][-+]?\d+)?)\s?({_UNIT})?(-?)"
)
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,14})(?:([.,])\d{1,20})?", re.ASCII)
_PLAIN_FORMS = {0x2212: "-", 0xA0: " ", 0x2009: " ", 0x202F: " "}
_PLAIN_FORMS |= {code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}  # the full-width forms of ASCII
_NUMBERS = {
    mark: re.compile(
        rf"(?:0|[1-9]\d*|[1-9]\d{{0,2}}(?:[{other}'\u2019\s]\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}|(?=[{mark}]))"
        rf"(?:[{mark}]\d+(?:[eE][-+]?\d+)?|[eE][-+]\d+)?",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}
_DATE = re.compile(r"(\d{4}|\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d?)(?:[ T](\d\d?):(\d\d)(?::(\d\d))?(?: ?([AP])M)?)?")
_NAMED_MONTHS = ("%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y")


class Conventions(NamedTuple):
    """What the user knows of the files. The last two settle only what a file leaves open."""

    text_encoding: str
    decimal_mark: str | None = None
    date_order: str | None = None


@dataclass
class Column:
    name: str
    type: str
    cells: Sequence[Cell]
    note: str = ""


@dataclass
class DataTable:
    sheet: str
    columns: list[Column] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def tables_of(path: Path, conventions: Conventions) -> list[DataTable]:
    """Return the tables of a CSV file, or of all sheets. Raise `UnreadableError` if there is none."""
    if suffix_of(path.name) in DELIMITED:
        rows, delimiter = _csv_rows(text_of(contents_of(path, LARGEST_CSV), ReadOptions(conventions.text_encoding)))
        tables = [_table(DataTable(""), part, delimiter, conventions) for part in _stacked(rows)]
    else:
        tables = [
            _table(DataTable(sheet.name, notes=[f"Its {sheet.unread}."] if sheet.unread else []), part, "", conventions)
            for sheet in sheets_of(contents_of(path), ReadOptions(conventions.text_encoding))
            for part in _stacked([(row.number, row.values) for row in sheet.rows if _extent(row.values)])
        ]
    if not tables:
        raise UnreadableError("it holds no rows")
    return tables


def _csv_rows(text: str) -> tuple[list[_Row], str]:
    if fenced := re.fullmatch(r"\s*```\w*(\n.*\n)```\s*", text, re.DOTALL):  # as it is when pasted from a chat
        text = fenced[1]
    if declared := re.match(r"sep=([^\n\"])\n", text):  # Excel's way to name the delimiter
        text = text[declared.end() - 1 :]
    csv.field_size_limit(LARGEST_CSV)
    delimiter = declared[1] if declared else _delimiter(text[:100_000])
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=delimiter != " ", strict=True)
    rows: list[_Row] = []
    cells = 0
    try:
        for row in reader:
            rows.append((reader.line_num, [cell.replace("\xa0", " ").strip() for cell in row]))
            if (cells := cells + len(row) + (not row)) > MAX_CELLS:
                raise UnreadableError(TOO_MANY_CELLS)
    except csv.Error as error:
        line = rows[-1][0] + 1 if rows else 1
        raise UnreadableError(f"a quotation mark on line {line} is not closed, or has text after it") from error
    return [row for row in rows if _extent(row[1])], delimiter


def _delimiter(sample: str) -> str:
    """Return the delimiter that gives the most rows one width. The comma is last, since numbers have commas too."""

    def rows_alike(delimiter: str) -> int:
        rows = islice(csv.reader(io.StringIO(sample), delimiter=delimiter, skipinitialspace=True), 200)
        return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)

    first, *others = sample.strip().split("\n")[:200]
    if "," not in first and all(_amount(line, ",") or _amount(line, ".") for line in others if line.strip()):
        return "\t"  # One column, whose commas are inside its numbers.
    return max("\t;|,", key=rows_alike)


def _stacked(rows: list[_Row]) -> Iterator[list[_Row]]:
    """Yield the rows of each table. Another begins after a blank line, where words head a column that had numbers."""
    blocks: list[list[_Row]] = []
    for row in rows:
        if not blocks or row[0] > blocks[-1][-1][0] + 1:
            blocks.append([])
        blocks[-1].append(row)
    table: list[_Row] = []
    titles: list[_Row] = []
    for block in blocks:
        titles += (title := list(takewhile(lambda row: len(_filled(row[1])) == 1, block)))
        if not (block := block[len(title) :]):
            continue
        names = block[0][1]
        is_header = len(block) > 1 and not _number_places(names) and _number_places(block[1][1])
        if is_header and len(table) > 1 and all(names != row for _, row in table[:10]):
            under_numbers = (names[place] for place in _number_places(table[-1][1]) if place < len(names))
            if not all(map(_is_missing, under_numbers)) and table[-1][0] == table[-2][0] + 1:
                yield table
                table = []
        table += [*titles, *block]
        titles = []
    if table or titles:
        yield [*table, *titles]


def _number_places(row: Sequence[Value]) -> dict[int, float]:
    amounts = ((place, _amount(value, ".") or _amount(value, ",")) for place, value in enumerate(row))
    return {place: amount.number for place, amount in amounts if amount}


def _table(table: DataTable, rows: list[_Row], delimiter: str, conventions: Conventions) -> DataTable:
    start = _header_position(rows)
    if start:
        table.notes.append(f"Left out above the header: {_quoted(rows[:start])}.")
    header, body = rows[start][1], rows[start + 1 :]
    if _is_data(header, body):
        table.notes.append("Its first row holds values and not names, so the columns are numbered.")
        header, body = [""] * len(header), rows[start:]
    body = _without_footer([row for row in body if row[1] != header], _extent(header), table.notes)
    body = _without_totals(_without_units(header, body, table.notes), table.notes)
    if delimiter and (long := next((number for number, row in body if _extent(row) > len(header)), None)):
        raise UnreadableError(f"line {long} has more fields than the header: a value with {delimiter!r} needs quotes")
    if (width := max([_extent(header), *(_extent(row) for _, row in body)])) > MOST_COLUMNS:
        raise UnreadableError(f"it has more than the limit of {MOST_COLUMNS:,} columns")
    if len(body) * width > MAX_CELLS:
        raise UnreadableError(TOO_MANY_CELLS)
    values: dict[str, list[Value]] = {}
    for index in range(width):
        name = one_line(as_text(header[index]))[:200] if index < len(header) else ""
        cells = [row[index] if index < len(row) else "" for _, row in body]
        if name or any(cell != "" for cell in cells):
            name = name or f"column_{index + 1}"
            while name.lower() in map(str.lower, values):
                name += f"_{index + 1}"
            values[name] = cells
    readings = {name: {mark: _numbers(cells, mark) for mark in ".,"} for name, cells in values.items()}
    mark = conventions.decimal_mark or _evident_mark(list(readings.values()), delimiter)
    for name, cells in values.items():
        column = _number_column(name, cells, readings[name], mark) or _date_column(name, cells, conventions.date_order)
        table.columns.append(column or _text_column(name, cells))
    return table


def _extent(row: Sequence[Value]) -> int:
    """Return the row's width without the empty cells at its end."""
    return next((index for index in range(len(row), 0, -1) if row[index - 1] != ""), 0)


def _filled(row: Sequence[Value]) -> list[Value]:
    return [value for value in row if value != ""]


def _header_position(rows: list[_Row]) -> int:
    """Pass over titles: rows much narrower than the table, and those that a blank line parts from a row of names."""
    top = rows[:50]
    widths = Counter(len(_filled(row)) for _, row in top)
    usual = max(widths, key=lambda width: (widths[width] * (width > 1), width))
    for position, (number, row) in enumerate(top[:-1]):
        filled, (next_number, following) = len(_filled(row)), top[position + 1]
        names_follow = all(isinstance(value, str) and not re.search(r"^\W?\d", value) for value in following)
        is_label = as_text(_filled(row)[0]).endswith(":") or next_number > number + 1
        is_title = names_follow and is_label and (len(_filled(following)) > filled or filled == usual == 2)
        is_corner_empty = row[0] == "" and _extent(row) >= usual and not names_follow
        if (filled > usual / 2 or is_corner_empty) and not is_title and _extent(row) >= usual - (not names_follow):
            return position
    return 0


def _is_data(header: Sequence[Value], body: list[_Row]) -> bool:
    """Whether the first row has a number or a date above another. Years are common as the names of columns."""
    for text, below in zip(map(as_text, header), map(as_text, body[0][1] if body else header), strict=False):
        if _DATE.fullmatch(text) and _DATE.fullmatch(below):
            return True
        if all(_amount(each, ".") or _amount(each, ",") for each in (text, below)):
            return not re.fullmatch(r"(?:19|20)\d\d", text)
    return False


def _without_footer(body: list[_Row], width: int, notes: list[str]) -> list[_Row]:
    """Leave out the notes and the total under a table. With its total, a column would add up to twice its sum."""

    def is_total(row: _Row) -> bool:
        first, *others = map(as_text, _filled(row[1]))
        return bool(_TOTAL.fullmatch(first) and others) and not any(other.isalpha() for other in others)

    end = len(body)
    while width > 1 and end > 1 and len(_filled(body[end - 1][1])) == 1:
        end -= 1
    # Rows with one cell are notes only if a blank line, or the total, parts them from the table.
    while end < len(body) and body[end][0] == body[end - 1][0] + 1 and not is_total(body[end - 1]):
        end += 1
    if end > 1 and is_total(body[end - 1]):
        end -= 1
    if body[end:]:
        notes.append(f"Left out below the table: {_quoted(body[end:])}.")
    return body[:end]


def _without_units(header: Sequence[Value], body: list[_Row], notes: list[str]) -> list[_Row]:
    """Leave out a first row such as "kg, EUR", which has only short words and has them only above numbers."""
    if len(body) < 2 or _number_places(first := body[0][1]):
        return body
    units = {place: as_text(value) for place, value in enumerate(first[: len(header)]) if not _is_missing(value)}
    if units.get(0, "").lower().rstrip("s:") in ("unit", "einheit"):
        del units[0]
    is_short = all(map(_UNIT_LABEL.fullmatch, units.values()))
    if len(header) < 2 or not (units and is_short and units.keys() <= _number_places(body[1][1]).keys()):
        return body
    named = ", ".join(f"{as_text(header[place])}: {unit}" for place, unit in units.items())
    notes.append(f"Left out row {body[0][0]}, which gives the units ({named}).")
    return body[1:]


def _without_totals(body: list[_Row], notes: list[str]) -> list[_Row]:
    """Leave out each row that is labelled like a total, or is last and has no label, if the rows above add up to it."""
    labelled = {
        number
        for number, row in body
        if _MAYBE_TOTAL.search("\t".join(["", *(value for value in row if isinstance(value, str)), ""]))
    }
    has_no_label = [len(_number_places(row)) == len(_filled(row)) for _, row in body[-3:]]
    suspects = labelled | ({body[-1][0]} if has_no_label[-1:] == [True] and body[2:] and not has_no_label[0] else set())
    if not suspects:
        return body
    kept, totals, doubtful = [], [], []
    of_group, of_all = defaultdict[int, float](float), defaultdict[int, float](float)
    for row in body:
        numbers = _number_places(row[1])
        is_suspect = row[0] in suspects and bool(numbers)
        if is_suspect and any(
            sums and all(math.isclose(sums[place], number, abs_tol=0.005) for place, number in numbers.items())
            for sums in (of_group, of_all)
        ):
            totals.append(row)
            of_group.clear()
            continue
        kept.append(row)
        doubtful += [row] if is_suspect and row[0] in labelled else []
        for place, number in numbers.items():
            of_group[place] += number
            of_all[place] += number
    if totals:
        notes.append(f"Left out as totals of the rows above them: {_quoted(totals)}.")
    if doubtful:
        notes.append(f"Some rows look like totals, which a sum would count twice: {_quoted(doubtful)}.")
    return kept


def _quoted(rows: list[_Row]) -> str:
    shown = [f"row {number} ({one_line(' '.join(map(as_text, row)))[:80]})" for number, row in rows[:3]]
    return ", ".join(shown) + (f" and {len(rows) - 3:,} more" if rows[3:] else "")


class _Amount(NamedTuple):
    number: int | float
    unit: str


def _amount(value: Value, mark: str) -> _Amount | None:
    """Read a number whose decimal mark is `mark`. Codes such as 007 and +4930123456 are not numbers."""
    if isinstance(value, Quantity):
        unit = "fractions (0.25 is shown as 25%)" if value.unit == "%" else value.unit
        return amount._replace(unit=unit) if (amount := _amount(value.number, mark)) else None
    if not isinstance(value, str):
        if isinstance(value, bool) or not isinstance(value, int | float):
            return None
        return _Amount(int(value) if abs(value) < 2**53 and value == int(value) else value, "")
    if (plain_number := _PLAIN_NUMBER.fullmatch(value)) and plain_number[1] in (None, mark):  # most are, so be quick
        return _Amount(float(value.replace(",", ".")) if plain_number[1] else int(value), "")
    text = value if value.isascii() else value.translate(_PLAIN_FORMS)
    in_brackets = text.startswith("(") and text.endswith(")")  # how accounts write a negative amount
    if not (match := _AMOUNT.fullmatch(text[1:-1] if in_brackets else text)):
        return None
    signs, digits = "-" * in_brackets + match[1] + match[3] + match[6], match[4]
    if len(signs) > 1 or len(digits) > 40 or not _NUMBERS[mark].fullmatch(digits):
        return None
    plain = re.sub(rf"[^-+\deE{mark}]", "", digits).replace(mark, ".")
    if plain.isdigit() and (len(plain) > 18 or (signs == "+" and len(plain) > 8)):
        return None
    if plain.count(".") > 1 or not math.isfinite(number := int(plain) if plain.isdigit() else float(plain)):
        return None
    return _Amount(-number if signs == "-" else number, (match[2] or "") + (match[5] or ""))


def _is_missing(value: Value) -> bool:
    return isinstance(value, str) and (not value or value.lower() in _MISSING)


_Reading = dict[Value, _Amount] | None
"""What each of a column's values is under one decimal mark, or None if some value is no number under it."""


def _numbers(cells: list[Value], mark: str) -> _Reading:
    amounts = {}
    for value in cells:
        if isinstance(value, bool):
            return None
        if value not in amounts and not _is_missing(value):
            if (amount := _amount(value, mark)) is None:
                return None
            amounts[value] = amount
    return amounts or None


def _evident_mark(columns: list[dict[str, _Reading]], delimiter: str) -> str | None:
    """Return the decimal mark that other columns prove, provided that it is the usual one with this delimiter."""
    proven = {mark for column in columns for mark, other in (".,", ",.") if column[mark] and not column[other]}
    usual = {",": ".", ";": ","}.get(delimiter)
    return usual if proven == {usual} else None


def _number_column(name: str, cells: list[Value], readings: dict[str, _Reading], mark: str | None) -> Column | None:
    point, comma = readings["."], readings[","]
    if point and comma and point != comma:
        if mark is None:
            value = next(value for value in point if point[value] != comma[value])
            either = f"{value} may be {point[value].number} or {comma[value].number}"
            return _text_column(name, cells, f"Kept as text: {either}. Give decimal_mark to say which.")
        point = readings[mark]
    if not (amounts := point or comma):
        return None
    units = sorted({amount.unit for amount in amounts.values() if amount.unit or amount.number})
    if len(set(units) - {""}) > 1 or units == ["", "%"]:
        return _text_column(name, cells, f"Kept as text: its units differ ({', '.join(filter(None, units))}).")
    is_whole = all(isinstance(amount.number, int) for amount in amounts.values())
    numbers = [amounts[cell].number if cell in amounts else None for cell in cells]
    notes = [f"In {units[-1]}." if any(units) else "", _missing_note(cells)]
    return Column(name, "INTEGER" if is_whole else "REAL", numbers, " ".join(filter(None, notes)))


def _missing_note(cells: list[Value]) -> str:
    marks = sorted({str(cell) for cell in cells if cell and _is_missing(cell)})
    return f"NULL stands for {', '.join(marks)}." if marks else ""


def _date_column(name: str, cells: list[Value], order: str | None) -> Column | None:
    values = [value for value in dict.fromkeys(cells) if not _is_missing(value)]
    readings = {each: dates for each in ("dmy", "mdy") if (dates := _dates(values, each))}
    if not readings:
        return None
    if len(readings) == 2 and readings["dmy"] != readings["mdy"]:
        if order is None:
            value = next(value for value in values if readings["dmy"][value] != readings["mdy"][value])
            return _text_column(name, cells, f"Kept as text: {value} may be day or month first. Give date_order.")
        readings = {order: readings[order]}
    dates = next(iter(readings.values()))
    has_times = any(date.time() != dt.time() for date in dates.values())
    texts = {value: str(date if has_times else date.date()) for value, date in dates.items()}
    return Column(name, "DATETIME" if has_times else "DATE", [texts.get(cell) for cell in cells], _missing_note(cells))


def _dates(values: list[Value], order: str) -> dict[Value, dt.datetime]:
    try:
        return {value: _date(value, order) for value in values}
    except ValueError:
        return {}


def _date(value: Value, order: str) -> dt.datetime:
    if isinstance(value, dt.date):
        return value if isinstance(value, dt.datetime) else dt.datetime.combine(value, dt.time())
    if match := _DATE.fullmatch(text := str(value)):
        first, separator, second, third, hour, minute, seconds, half = match.groups("0")
        if len(first) == 4 or len(third) == 4:  # A year of two digits could be in either century, or be the day.
            year, month, day = (first, second, third) if len(first) == 4 else (third, second, first)
            if len(first) < 4 and order == "mdy" and separator != ".":  # No one writes the month first with dots.
                month, day = day, month
            hours = int(hour) if half == "0" else int(hour) % 12 + 12 * (half == "P")
            day_only = dt.date(int(year), int(month), int(day))
            return dt.datetime.combine(day_only, dt.time(hours, int(minute), int(seconds)))
    for form in _NAMED_MONTHS:
        with suppress(ValueError):
            return dt.datetime.strptime(text, form)  # noqa: DTZ007 - the file gives no time zone
    raise ValueError(text)


def _text_column(name: str, cells: list[Value], note: str = "") -> Column:
    sample = [value for value in cells[:1_000] if not _is_missing(value)]
    if not note and sum(bool(_amount(value, ".") or _amount(value, ",")) for value in sample) > len(sample) / 2:
        others = (value for value in cells if not (_is_missing(value) or _amount(value, ".") or _amount(value, ",")))
        other = as_text(next(others, ""))[:40]
        note = f"Kept as text: {f'{other!r} is not a number' if other else 'it mixes decimal points and commas'}."
    return Column(name, "TEXT", [as_text(value) or None for value in cells], note)
