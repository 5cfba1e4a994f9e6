"""The type of each column. One is converted only if all of it can be read in just one way."""

import datetime as dt
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice, pairwise
from typing import TypeAlias
from unicodedata import normalize

from duale_tui.documents.readers.workbooks import Value, as_text
from duale_tui.library.data import dates
from duale_tui.library.data.model import Conventions, DataColumn, Doubt
from duale_tui.library.data.numbers import (
    MARKS,
    Amount,
    amount,
    any_amount,
    duration,
    is_currency,
    is_missing,
    may_depend_on_mark,
    read_all,
)

UNCALCULATED = "(an error or an uncalculated formula)"
"""What stands in a cell that has no value, though it is not empty."""

_SKIP_THEM = "If it is right to leave such values out, give skip_unreadable and tell the user."
_FIGURE_WITH_A_WORD = re.compile(r"\D{0,3}\d[\d.,' ]*[^\d\s]{0,12}")
_NAME_OF_MONEY = re.compile(r"amount|price|cost|value|fee|total|revenue|sales|betrag|preis|montant|prix|importe", re.I)
_NAME_OF_UNIT = re.compile(r"(?i)units?(?: of measure)?|uom|einheit|unit[éeà]|unidad|eenheid|单位|単位")
_NAME_OF_CURRENCY = re.compile(r"currency|ccy|währung|devise|moneda|moeda|valuta|币种|通貨", re.IGNORECASE)
_DURATION_OR_ERA = re.compile(
    r"P(?:T|\d+D)[\d.THMS]*|\d+ ?(?:d|days?),? \d.{0,12}|\d+:\d\d.{0,6}|\w{0,2}\d+[年月].{0,8}"
)
_CODE = re.compile(r"0\d+|\+?\d{9,}|\d+[Ee]\d+")
_SAMPLE = 1_000

_Amounts: TypeAlias = dict[Value, Amount]


def typed_columns(values: Mapping[str, list[Value]], delimiter: str, conventions: Conventions) -> list[DataColumn]:
    mark = conventions.decimal_mark
    if mark is None and any(map(may_depend_on_mark, values.values())):
        mark = _evident_mark(list(values.values()), delimiter)
    columns = []
    for name, cells in values.items():
        columns += _typed(name, cells, mark, conventions)
    _link_currencies(columns, values)
    _link_units(columns)
    return columns


def _typed(name: str, cells: list[Value], mark: str | None, conventions: Conventions) -> list[DataColumn]:
    """Return the column, followed by one for its units if they differ."""
    values = _distinct(cells)
    columns = _numbers(name, cells, values, mark)
    if columns:
        return columns
    column = _dates(name, cells, values, conventions.date_order)
    column = column or _durations(name, cells, values) or _truths(name, cells, values)
    if column:
        return [column]
    kind, odd = _odd_values(values)
    if not odd or not conventions.skip_unreadable:
        return [_text(name, cells, _doubt(values, kind, odd))]
    columns = _typed(
        name, ["" if cell in odd else cell for cell in cells], mark, conventions._replace(skip_unreadable=None)
    )
    skipped = sum(cell in odd for cell in cells)
    columns[0].note = f"{columns[0].note} NULL stands for {_some(odd)}, in {skipped:,} of its rows.".strip()
    return columns


def _distinct(cells: Sequence[Value]) -> list[Value]:
    return [cell for cell in dict.fromkeys(cells) if not is_missing(cell)]


def _text(name: str, cells: Sequence[Value], doubt: Doubt | None) -> DataColumn:
    texts = [as_text(cell) for cell in cells]
    if doubt:
        return DataColumn(name, "TEXT", [text or None for text in texts], f"Kept as text: {doubt.cause}", doubt)
    usual = _usual_spellings(texts)
    note = ", ".join(f"{slip!r} is read as {label!r}" for slip, label in islice(usual.items(), 3))
    return DataColumn(name, "TEXT", [usual.get(text, text) or None for text in texts], note and f"{note}.")


def _usual_spellings(texts: list[str]) -> dict[str, str]:
    """Map "NORTH" and "North." to "North" if that is there too, or each would make a group of its own.

    Case can tell codes and units apart, as with "a1B" and "mW", so those are left alone.
    """
    counts = Counter(text for text in texts if 3 <= len(text) <= 100 and not re.search(r"\d", text))
    usual = {}
    by_letters: dict[str, str] = {}
    for text in sorted(counts, key=lambda text: (-counts[text], text.isupper(), len(text.encode()))):
        letters = " ".join(normalize("NFKC", text).casefold().split()).rstrip(".")
        label = by_letters.setdefault(letters, text)
        if label != text:
            usual[text] = label
    return usual


def _missing_note(cells: Sequence[Value]) -> str:
    marks = sorted({str(cell) for cell in cells if cell and is_missing(cell)})
    return f"NULL stands for {', '.join(marks)}." if marks else ""


def _amounts(values: Sequence[Value], mark: str) -> _Amounts:
    return read_all(values, lambda value: amount(value, mark))


def _evident_mark(columns: list[list[Value]], delimiter: str) -> str | None:
    """Return the decimal mark that some column proves, provided that it is the usual one with this delimiter."""
    proven = set()
    for cells in columns:
        values = _distinct(cells)
        fitting = [mark for mark in MARKS if _amounts(values, mark)]
        if len(fitting) == 1:
            proven.add(fitting[0])
    # Where a comma is the decimal mark, programs part fields by semicolons. So here "1,250" has its thousands marked.
    if delimiter == "," and any("," in str(cell) and amount(cell, ".") for cells in columns for cell in set(cells)):
        proven.add(".")
    usual = {",": ".", ";": ","}.get(delimiter)
    return usual if proven == {usual} else None


def _numbers(name: str, cells: list[Value], values: list[Value], mark: str | None) -> list[DataColumn]:
    point = _amounts(values, ".")
    comma = _amounts(values, ",") if not point or may_depend_on_mark(values) else {}
    if point and comma and point != comma:
        if mark is None:
            value = next(value for value in point if point[value] != comma[value])
            cause = f"{value} may be {point[value].number} or {comma[value].number}. Give decimal_mark to say which."
            return [_text(name, cells, Doubt(cause))]
        point = point if mark == "." else comma
    amounts = point or comma
    if not amounts:
        return []
    is_whole = all(isinstance(each.number, int) for each in amounts.values())
    numbers = [amounts[cell].number if cell in amounts else None for cell in cells]
    column = DataColumn(name, "INTEGER" if is_whole else "REAL", numbers, _missing_note(cells))
    units = _units(amounts)
    named = sorted(set(units.values()) - {""})
    # A bare number among amounts of one unit is in that unit. Among percentages it may be 5 or 0.05.
    if len(named) > 1 or set(units.values()) == {"", "%"}:
        if not any(map(is_currency, named)):
            return []  # Such as "1st" and "2nd", or "3 days" and "2 weeks", which people filter as text.
        column.unit_column = f"{name}_unit"
        column.note = f"Its currencies differ ({', '.join(named)}): see {column.unit_column}. {column.note}".strip()
        return [column, DataColumn(column.unit_column, "TEXT", [units.get(cell) or None for cell in cells])]
    if named:
        column.unit = named[0]
        column.note = f"In {column.unit}. {column.note}".strip()
    return [column]


def _units(amounts: _Amounts) -> dict[Value, str]:
    """Return the unit of each value but a bare zero, which is the same in any. "day" counts as "days"."""
    written = {each.unit for each in amounts.values()}
    return {
        value: f"{each.unit}s" if each.unit and f"{each.unit}s" in written else each.unit
        for value, each in amounts.items()
        if each.unit or each.number
    }


def _link_currencies(columns: list[DataColumn], values: Mapping[str, list[Value]]) -> None:
    """Tie a column of several currencies to the amounts that have no currency of their own."""
    own = [column for column in columns if column.name in values]
    for place, currency in enumerate(own):
        codes = {as_text(value) for value in _distinct(values[currency.name])}
        are_currencies = all(is_currency(code) or is_currency(code.upper()) for code in codes)
        if len(codes) < 2 or not (are_currencies or _NAME_OF_CURRENCY.fullmatch(currency.name)):
            continue
        for column in _amounts_round(own, place):
            names_its_currency = any(is_currency(word) for word in re.split(r"[\s()_\[\]]+", column.name))
            if not names_its_currency and not column.unit:
                column.unit_column = currency.name
                column.note = f"Its currencies differ ({_some(sorted(codes))}): see {currency.name}."


def _link_units(columns: list[DataColumn]) -> None:
    """Tie a quantity to the column of units that follows it, if they differ as "g" and "kg" do."""
    for quantity, unit in pairwise(columns):
        units = sorted({str(cell) for cell in unit.cells if cell}) if _NAME_OF_UNIT.fullmatch(unit.name) else []
        if quantity.is_numeric and unit.type == "TEXT" and len(units) > 1:
            quantity.unit_column = unit.name
            quantity.note = f"Its units differ ({_some(units)}): see {unit.name}."


def _amounts_round(columns: list[DataColumn], place: int) -> list[DataColumn]:
    """Return the numbers that touch the column at `place`, have fractions or are named as money, or else all."""
    numbers = {index: column for index, column in enumerate(columns) if column.is_numeric}
    likely = [
        column
        for index, column in numbers.items()
        if abs(index - place) == 1 or column.type == "REAL" or _NAME_OF_MONEY.search(column.name)
    ]
    return likely or list(numbers.values())


def _truths(name: str, cells: list[Value], values: list[Value]) -> DataColumn | None:
    """As text, TRUE would fail `WHERE paid` and `paid = TRUE`."""
    if not values or any(as_text(value).lower() not in ("true", "false") for value in values):
        return None
    numbers = {value: int(as_text(value).lower() == "true") for value in values}
    return DataColumn(name, "INTEGER", [numbers.get(cell) for cell in cells], "TRUE is 1, and FALSE is 0.")


def _dates(name: str, cells: list[Value], values: list[Value], order: str | None) -> DataColumn | None:
    readings = dates.readings(values)
    if not readings:
        return None
    moments = readings.get(order or "") or next(iter(readings.values()))
    unclear = next((value for other in readings.values() for value in values if other[value] != moments[value]), None)
    if unclear and order not in readings:
        first = "day, month or year" if "ymd" in readings else "day or month"
        return _text(name, cells, Doubt(f"{unclear} may be {first} first. Give date_order."))
    has_times = any(moment.time() != dt.time() for moment in moments.values())
    texts = {value: str(moment if has_times else moment.date()) for value, moment in moments.items()}
    written = [texts.get(cell) for cell in cells]
    return DataColumn(name, "DATETIME" if has_times else "DATE", written, _missing_note(cells))


def _durations(name: str, cells: list[Value], values: list[Value]) -> DataColumn | None:
    lengths = read_all(values, duration)
    if not lengths:
        return None
    fits_a_day = all(dt.timedelta() <= length < dt.timedelta(days=1) for length in lengths.values())
    on_a_clock = all(":" in str(value) and not isinstance(value, dt.timedelta) for value in values)
    if fits_a_day and on_a_clock:
        times = {value: str(length).zfill(8) for value, length in lengths.items()}
        return DataColumn(name, "TIME", [times.get(cell) for cell in cells], _missing_note(cells))
    hours = [lengths[cell] / dt.timedelta(hours=1) if cell in lengths else None for cell in cells]
    return DataColumn(name, "REAL", hours, f"In hours: 1:30 is 1.5. {_missing_note(cells)}".strip())


def _odd_values(values: list[Value]) -> tuple[str, dict[Value, None]]:
    """If at least half of the values are of one kind of figure, return its name and the values that are not."""
    sample = values[:_SAMPLE]
    if not any(isinstance(value, str) and _CODE.fullmatch(value) for value in sample):
        for kind, read in (("number", any_amount), ("date", dates.is_date), ("time", duration)):
            fitting = [value for value in sample if read(value) not in (None, False)]
            if fitting and 2 * len(fitting) >= len(sample):
                return kind, {value: None for value in values if read(value) in (None, False)}
    return "value", {UNCALCULATED: None} if UNCALCULATED in values else {}


def _doubt(values: list[Value], kind: str, odd: dict[Value, None]) -> Doubt | None:
    """Return why text that was meant as figures is not, or None for plain text."""
    if UNCALCULATED in odd:
        cause = "some cells hold an error, or a formula that was never calculated. Open the file, and save it again."
        return Doubt(f"{cause} {_SKIP_THEM}")
    texts = [as_text(value) for value in values]
    if odd:
        is_plain = all(re.fullmatch(r"\d+|\d{4}-\d\d-\d\d", as_text(value)) for value in values if value not in odd)
        words = frozenset(map(as_text, odd))
        return Doubt(f"{_some(odd)} is not a {kind}. {_SKIP_THEM}", words, is_spelled_one_way=is_plain)
    if kind == "date":
        return Doubt("some dates have the day first, and others the month.")
    if kind == "number" and not any(_amounts(values, mark) for mark in MARKS):
        return Doubt("it mixes decimal points and commas.")
    if kind == "number":
        return Doubt(f"its units differ ({_some(texts)}).", is_spelled_one_way=True)
    if 1 < len(texts) <= 12 and all(map(dates.is_month, texts)):
        return Doubt("names of months do not sort by time. Number them with CASE.", is_spelled_one_way=True)
    sample = texts[:_SAMPLE]
    figures = [text for text in sample if _resembles_figure(text)]
    if 2 * len(figures) > len(sample):
        return Doubt(f"{_some(figures)} cannot be read as a number or a date.", is_spelled_one_way=True)
    numbers = [text for text in sample if any_amount(text)]
    if len(numbers) > max(1, len(sample) / 5) and not any(map(_CODE.fullmatch, sample)):
        return Doubt(f"it has numbers, such as {_some(numbers)}, among its words.", is_spelled_one_way=True)
    return None


def _resembles_figure(text: str) -> bool:
    """As "1.2k" and "Jan 2024" do. A code such as "A17" or "007" sorts well enough as text."""
    is_code = re.fullmatch(r"[A-Za-z#]{1,3}-? ?\d+", text) or _CODE.fullmatch(text)
    if dates.resembles_date(text) or _DURATION_OR_ERA.fullmatch(text):
        return True
    return bool(_FIGURE_WITH_A_WORD.fullmatch(text) and not is_code)


def _some(values: Sequence[Value] | dict[Value, None]) -> str:
    shown = [repr(as_text(value)[:40]) for value in islice(values, 3)]
    return ", ".join(shown) + (", …" if len(values) > 3 else "")
