"""The tables in a file: where each begins, what its columns are called, and which of its rows are data."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile
from pathlib import Path

from duale_tui.documents.readers.cells import MAX_CELLS, TOO_MANY_CELLS
from duale_tui.documents.readers.document import UnreadableError, one_line
from duale_tui.documents.readers.formats import contents_of, format_of, named_format
from duale_tui.documents.readers.options import ReadOptions
from duale_tui.documents.readers.text import text_of, undecoded
from duale_tui.documents.readers.workbooks import Sheet, SheetRow, Value, as_text, sheets_of
from duale_tui.library.data.columns import UNCALCULATED, typed_columns
from duale_tui.library.data.dates import is_date
from duale_tui.library.data.delimited import MAX_CSV_BYTES, delimited_sheet
from duale_tui.library.data.model import Conventions, DataTable
from duale_tui.library.data.numbers import any_amount, is_missing
from duale_tui.library.data.totals import find_totals, is_named_total

MAX_COLUMNS = 1_000
MAX_HEADER_ROWS = 3

_UNIT_LABEL = re.compile(r"[(\[].{1,20}[)\]]|(?:in )?[^\s\d]\S{0,5}")
_YEAR = re.compile(r"(?:19|20)\d\d")


def tables_of(path: Path, conventions: Conventions) -> list[DataTable]:
    """Return the tables of a CSV file, or of all sheets. Raise `UnreadableError` if there is none."""
    sheets, delimiter = _sheets(path, ReadOptions(conventions.text_encoding))
    tables = []
    for sheet in sheets:
        sheet.repeat_merged_labels(_is_label)
        tables += [_table(sheet, rows, delimiter, conventions) for rows in _stacked(sheet.rows)]
    if not tables:
        raise UnreadableError("it holds no rows")
    return tables


def _sheets(path: Path, options: ReadOptions) -> tuple[list[Sheet], str]:
    """Return the file's sheets, and its delimiter if it is text."""
    data = contents_of(path, MAX_CSV_BYTES if named_format(path.name).is_text else None)
    if not format_of(path.name, data).is_text:
        return sheets_of(data, options), ""
    text = text_of(data, options)
    sheet, delimiter = delimited_sheet(text)
    sheet.unread = "".join(undecoded(text, options))
    return [sheet], delimiter


def _is_label(value: Value, place: int) -> bool:
    """A number in the first column is taken for a key, such as an order's."""
    return place == 0 or bool(_YEAR.fullmatch(as_text(value))) or not any_amount(value)


def _extent(row: SheetRow) -> int:
    """Return the row's width without the empty cells at its end."""
    return next((index for index in range(len(row.values), 0, -1) if row.values[index - 1] != ""), 0)


def _filled(row: SheetRow) -> list[Value]:
    return [value for value in row.values if value != ""]


def _cell(row: SheetRow, place: int) -> Value:
    if place in row.valueless:
        return UNCALCULATED
    value = row.values[place] if place < len(row.values) else ""
    # As text, TRUE cannot be taken for the number 1.
    return as_text(value) if isinstance(value, str | bool) else value


def _number_places(row: SheetRow) -> set[int]:
    return {place for place, value in enumerate(row.values) if any_amount(value)} | row.valueless


def _quoted(rows: Sequence[SheetRow]) -> str:
    shown = [f"row {row.number} ({one_line(' '.join(map(as_text, row.values)))[:80]})" for row in rows[:3]]
    return ", ".join(shown) + (f" and {len(rows) - 3:,} more" if rows[3:] else "")


def _stacked(rows: list[SheetRow]) -> Iterator[list[SheetRow]]:
    """Yield the rows of each table, with its titles."""
    table: list[SheetRow] = []
    titles: list[SheetRow] = []
    for index, row in enumerate(rows):
        if len(_filled(row)) == 1:
            titles.append(row)
            continue
        if table and index + 1 < len(rows) and _begins_another(table, titles, row, rows[index + 1]):
            yield table
            table = []
        table += [*titles, row]
        titles = []
    if table or titles:
        yield [*table, *titles]


def _begins_another(table: list[SheetRow], titles: list[SheetRow], row: SheetRow, below: SheetRow) -> bool:
    """Whether `row` is the header of another table: words over a column of numbers, or our own under a new title."""
    if any(row.values == earlier.values for earlier in table[:10]) and not _is_data(row, below):
        # A printout repeats its header on each page, perhaps with the same title or a page's number.
        first_titles = {_title(each) for each in takewhile(lambda each: len(_filled(each)) == 1, table)}
        return bool(first_titles and titles) and _title(titles[-1]) not in first_titles
    last = table[-1]
    is_after_a_gap = row.number > last.number + len(titles) + 1
    if not is_after_a_gap or len(table) < 2 or last.number != table[-2].number + 1 or below.number != row.number + 1:
        return False
    has_words_over_numbers = not all(is_missing(_cell(row, place)) for place in _number_places(last))
    return has_words_over_numbers and not _number_places(row) and bool(_number_places(below))


def _title(row: SheetRow) -> str:
    return re.sub(r"(?i)\b(?:page|seite|página|pagina|p\.) ?\d+", "", as_text(_filled(row)[0]))


def _table(sheet: Sheet, rows: list[SheetRow], delimiter: str, conventions: Conventions) -> DataTable:
    table = DataTable(sheet.name)
    if delimiter and sheet.unread:
        table.notes.append(f"In this file, {sheet.unread}.")
    header, body = _split_header(rows, table.notes)
    names = _names(header)
    header_values = [row.values for row in header]
    body = [row for row in body if row.values not in header_values]
    body, footer = _split_footer(body, len(names), table.notes)
    body = _without_units(names, body, table.notes)
    width = max([len(names), *map(_extent, body)])
    if delimiter and header:
        fields = max(len(row.values) for row in header)
        long = next((row for row in body if _extent(row) > fields), None)
        if long:
            raise UnreadableError(
                f"line {long.number} has more fields than the header: a value with {delimiter!r} needs quotes"
            )
    if width > MAX_COLUMNS:
        raise UnreadableError(f"it has more than the limit of {MAX_COLUMNS:,} columns")
    if len(body) * width > MAX_CELLS:
        raise UnreadableError(TOO_MANY_CELLS)
    body = _data_rows(body, footer, width, table, conventions)
    hidden = [row for row in body if row.is_hidden or row.blanked]
    if hidden:
        table.notes.append(f"Counted, though they are hidden in the file, wholly or in part: {_quoted(hidden)}.")
    values = _by_column(names, body, width)
    numbers = {row.number for row in body}
    merged = {merge.places.start for merge in sheet.merged if merge.rows.start in numbers}
    _fill_down(values, {name for place, name in enumerate(names) if place in merged}, table, conventions)
    table.columns = typed_columns(values, delimiter, conventions)
    return table


def _split_header(rows: list[SheetRow], notes: list[str]) -> tuple[list[SheetRow], list[SheetRow]]:
    """Return the rows of the header, which may be none, and those below it."""
    start = _header_position(rows)
    end = start + 1
    while start > 0 and end - start < MAX_HEADER_ROWS and _groups_columns(rows[start - 1], rows[start]):
        start -= 1
    while end + 1 < len(rows) and end - start < MAX_HEADER_ROWS and _refines(rows[end - 1], rows[end], rows[end + 1]):
        end += 1
    if start:
        notes.append(f"Left out above the header: {_quoted(rows[:start])}.")
    if end == start + 1 and _is_data(rows[start], rows[min(end, len(rows) - 1)]):
        notes.append("Its first row holds values and not names, so the columns are numbered.")
        return [], rows[start:]
    return rows[start:end], rows[end:]


def _header_position(rows: list[SheetRow]) -> int:
    """Pass over titles: rows much narrower than the table, and those that a blank line parts from a row of names."""
    top = rows[:50]
    widths = Counter(len(_filled(row)) for row in top)
    usual = max(widths, key=lambda width: (widths[width] if width > 1 else 0, width))
    for position, row in enumerate(top[:-1]):
        filled, following = len(_filled(row)), top[position + 1]
        names_follow = all(isinstance(value, str) and not re.search(r"^\W?\d", value) for value in following.values)
        is_label = as_text(_filled(row)[0]).endswith(":") or following.number > row.number + 1
        is_title = names_follow and is_label and (len(_filled(following)) > filled or filled == usual == 2)
        is_corner_empty = row.values[0] == "" and _extent(row) >= usual and not names_follow
        is_wide_enough = _extent(row) >= (usual if names_follow else usual - 1)
        if (filled > usual / 2 or is_corner_empty) and is_wide_enough and not is_title:
            return position
    return 0


def _is_data(row: SheetRow, below: SheetRow) -> bool:
    """Whether a row has a number or a date above another. Years are common as the names of columns."""
    for value, under in zip(row.values, below.values, strict=False):
        if is_date(value) and is_date(under):
            return True
        if any_amount(value) and any_amount(under):
            return not _YEAR.fullmatch(as_text(value))
    return False


def _holds_names(row: SheetRow) -> bool:
    return all(_YEAR.fullmatch(as_text(value)) or not any_amount(value) for value in row.values)


def _groups_columns(upper: SheetRow, lower: SheetRow) -> bool:
    """Whether `upper` names groups of the columns in `lower`, as "Budget" and "Actual" do over "H1" and "H2"."""
    groups = [place for place, value in enumerate(upper.values) if value != ""]
    if lower.number != upper.number + 1 or len(groups) < 2 or not (_holds_names(upper) and _holds_names(lower)):
        return False
    is_spanned = any(_cell(upper, place + 1) == "" and _cell(lower, place + 1) != "" for place in groups if place)
    is_key_and_value = groups == [0, 1] and as_text(upper.values[0]).endswith(":")
    return is_spanned and not is_key_and_value and (len(groups) > 2 or groups[0] > 0 or _has_repeats(lower, upper))


def _has_repeats(row: SheetRow, above: SheetRow) -> bool:
    """Whether a row needs the one above to tell its columns apart, or takes its first name from it."""
    names = _filled(row)
    return len(set(names)) < len(names) or row.values[0] in ("", above.values[0])


def _refines(upper: SheetRow, lower: SheetRow, below: SheetRow) -> bool:
    """Whether `lower` is one more row of the header. It must stand over numbers, and have none of its own but years."""
    numbers = _number_places(below)
    names = {place for place in numbers if not is_missing(_cell(lower, place))}
    if not names or not _holds_names(lower) or all(_YEAR.fullmatch(as_text(below.values[place])) for place in names):
        return False
    repeats_a_group = len(set(_filled(upper))) < len(_filled(upper)) and names == numbers
    is_unlabelled = lower.values[0] == "" != below.values[0]
    if is_unlabelled and all(_YEAR.fullmatch(as_text(value)) for value in _filled(lower)):
        return True
    return _groups_columns(upper, lower) or (repeats_a_group and _has_repeats(lower, upper))


def _names(header: list[SheetRow]) -> list[str]:
    """Join each column's names from the top down. A group's name holds to its right, until the next begins."""
    names = []
    groups = [""] * len(header)
    for place in range(max(map(_extent, header), default=0)):
        own = [one_line(as_text(row.values[place])) if place < len(row.values) else "" for row in header]
        changed = next((level for level, name in enumerate(own) if name), 0)
        groups[changed:] = own[changed:]
        names.append(" ".join(dict.fromkeys(filter(None, groups)))[:200])
    return names


def _split_footer(body: list[SheetRow], width: int, notes: list[str]) -> tuple[list[SheetRow], list[SheetRow]]:
    """Return the table's rows, and those below them: a last row that is called its total, and notes."""
    end = len(body)
    while width > 1 and end > 1 and len(_filled(body[end - 1])) == 1 and not body[end - 1].valueless:
        end -= 1
    # Rows with one cell are notes only if a blank line, or the total, parts them from the table.
    while end < len(body) and body[end].number == body[end - 1].number + 1 and not is_named_total(body[end - 1]):
        end += 1
    if end > 1 and is_named_total(body[end - 1]):
        end -= 1
    if body[end:]:
        notes.append(f"Left out below the table: {_quoted(body[end:])}.")
    return body[:end], body[end:]


def _without_units(names: list[str], body: list[SheetRow], notes: list[str]) -> list[SheetRow]:
    """Leave out a first row such as "kg, EUR", which has only short words and has them only above numbers."""
    if len(body) < 2 or len(names) < 2 or _number_places(body[0]):
        return body
    units = {place: as_text(value) for place, value in enumerate(body[0].values[: len(names)]) if not is_missing(value)}
    if units.get(0, "").lower().rstrip("s:") in ("unit", "einheit"):
        del units[0]
    is_short = all(map(_UNIT_LABEL.fullmatch, units.values()))
    if not (units and is_short and units.keys() <= _number_places(body[1])):
        return body
    named = ", ".join(f"{names[place]}: {unit}" for place, unit in units.items())
    notes.append(f"Left out row {body[0].number}, which gives the units ({named}).")
    return body[1:]


def _data_rows(
    body: list[SheetRow], footer: list[SheetRow], width: int, table: DataTable, conventions: Conventions
) -> list[SheetRow]:
    """Leave out the totals, and the doubtful rows if the caller says so."""
    # The table's own total shows which rows count.
    found = find_totals([*body, *filter(is_named_total, footer[:1])])
    left_out, doubtful, trailing = (indexes - {len(body)} for indexes in found)
    if left_out:
        table.notes.append(f"Left out as totals of other rows: {_quoted([body[index] for index in sorted(left_out)])}.")
    headings = {index for index, row in enumerate(body) if _extent(row) == 1 and not row.valueless}
    reasons = {
        "may be totals of other rows": doubtful,
        "stand below the last total": trailing,
        "are struck out": {index for index, row in enumerate(body) if row.struck},
        "may be headings": headings if 0 in headings and width > 2 else set(),
    }
    doubts = []
    for reason, indexes in reasons.items():
        rows = [body[index] for index in sorted(indexes - left_out)]
        if rows:
            doubts.append(f"Some rows {reason}: {_quoted(rows)}.")
        if conventions.skip_doubtful_rows:
            left_out |= indexes
    if doubts and conventions.skip_doubtful_rows is None:
        table.open_questions["skip_doubtful_rows"] = " ".join(doubts)
    elif doubts:
        table.notes += [*doubts, "They are left out." if conventions.skip_doubtful_rows else "They are counted."]
    return [row for index, row in enumerate(body) if index not in left_out]


def _by_column(names: list[str], body: list[SheetRow], width: int) -> dict[str, list[Value]]:
    values: dict[str, list[Value]] = {}
    for place in range(width):
        name = names[place] if place < len(names) else ""
        cells = [_cell(row, place) for row in body]
        if name or any(cell != "" for cell in cells):
            name = name or f"column_{place + 1}"
            while name.lower() in map(str.lower, values):
                name += f"_{place + 1}"
            values[name] = cells
    return values


def _fill_down(values: dict[str, list[Value]], merged: set[str], table: DataTable, conventions: Conventions) -> None:
    """Reports write a label once over its rows, and merged cells look the same once they are saved as CSV."""
    with_gaps = [name for name, cells in values.items() if _has_gaps_under_labels(cells)]
    leading = [
        name for name in takewhile(lambda name: name in with_gaps or name in merged, values) if name in with_gaps
    ]
    if not leading or len(leading) == len(values) or conventions.fill_down is False:
        return
    if conventions.fill_down is None:
        table.open_questions["fill_down"] = f"An empty cell in {' or '.join(leading)} may stand for the label above it."
        return
    for name in leading:
        cells = values[name]
        for index in range(1, len(cells)):
            if cells[index] == "":
                cells[index] = cells[index - 1]


def _has_gaps_under_labels(cells: list[Value]) -> bool:
    """A label that is written on two rows running shows that the empty cells are really empty."""
    is_ever_repeated = any(cell == above != "" for above, cell in pairwise(cells))
    return bool(cells) and cells[0] != "" and "" in cells and not is_ever_repeated
