"""A cell's value by its column's type: reading one that a model or a person wrote, and showing and comparing it.

A value is JSON: a date is its ISO text, and None means that there is no answer. Nothing here guesses. A date such as
03/04/2027, or "3 months" in a column of days, is refused.
"""

import json
import math
import operator
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import date
from typing import Any, TypeAlias
from unicodedata import normalize

from duale_tui.sdk.cells import says_nothing
from duale_tui.sdk.errors import UsageError
from duale_tui.tables.columns import Column, ColumnType
from duale_tui.text.cleaning import one_line
from duale_tui.text.words import has_words

Value: TypeAlias = Any

DECIMAL_MARKS = (".", ",")
DATE_ORDERS = ("dmy", "mdy")
USUAL_NOTATIONS = frozenset({".", *DATE_ORDERS})
"""A *notation* is a decimal mark or an order of day and month. We write a decimal point, and favour neither order."""

MAX_NUMBER = 1e300

_YES_NO = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}
_SIGNS = {"usd": "$", "dollar": "$", "eur": "€", "euro": "€", "gbp": "£", "pound": "£", "percent": "%"}
_DIGITS_AND_UNIT = re.compile(r"([^\d.,+-]*+)(.{0,40}\d)(\D*)")
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}
_LINE_MARKUP = re.compile(r"^(?:>(?: |$))+|^#{1,6} +|^---+$", re.MULTILINE)
_INLINE_MARKUP = re.compile(r"\\([][*_`#>|.()~-])|(?<!\w)\*\*(?=\S)(.{1,500}?)\*\*|`([^`\n]+)`")
_MIN_LENGTH_WITH_BLOCKS = 40


class ValueTypeError(UsageError):
    """A value does not fit its column's type."""


def parse_value(column: Column, given: object, notations: Collection[str] = USUAL_NOTATIONS) -> Value:
    """Return `given` as a value of the column's type, or raise `ValueTypeError`."""
    if isinstance(given, str):
        given = given.strip()
    if given in (None, "", []) or (isinstance(given, str) and says_nothing(given)):
        return None
    value: Value
    match column.type:
        case ColumnType.YES_NO:
            value = _YES_NO.get(as_text(given).casefold().rstrip("."))
        case ColumnType.DATE | ColumnType.NUMBER:
            value = _only_reading(column, given, notations)
        case ColumnType.CHOICE:
            value = _choice(given, column.choices)
        case ColumnType.LIST:
            items = given if isinstance(given, list) else re.split(r"[;\n]", as_text(given))
            return [text for text in (as_text(item).strip() for item in items) if text] or None
        case _:
            return as_text(given)
    if value is None:
        raise ValueTypeError(f"“{one_line(as_text(given), 60)}” is not {description_of(column)}.")
    return value


def kind_of(column: Column) -> str:
    """A value means the same for as long as this does."""
    return "a choice" if column.choices else description_of(column)


def still_has_kind(column: Column, kind: str) -> bool:
    """Whether a value that was stored with this `kind_of` means the same now. One stored with none is taken to."""
    return kind in ("", kind_of(column))


def description_of(column: Column) -> str:
    descriptions = {
        ColumnType.YES_NO: "yes or no",
        ColumnType.DATE: "a date such as 2027-03-31",
        ColumnType.NUMBER: f"a number of {column.unit}" if column.unit else "a number",
        ColumnType.CHOICE: f"one of {', '.join(column.choices)}",
        ColumnType.LIST: "a list",
    }
    return descriptions.get(column.type, "text")


def readings(column: Column, given: object, notations: Collection[str]) -> dict[str, Value]:
    """Return what a number or a date means under each of these notations that fits it, or else under any that does."""
    found: dict[str, Value] = {}
    if column.type is ColumnType.NUMBER:
        found = {mark: _number(given, mark, column.unit) for mark in DECIMAL_MARKS}
    elif column.type is ColumnType.DATE:
        found = {order: _date(given, order) for order in DATE_ORDERS}
    fitting = {notation: value for notation, value in found.items() if value is not None}
    return {notation: value for notation, value in fitting.items() if notation in notations} or fitting


def as_text(value: Value) -> str:
    match value:
        case str():
            return value
        case bool():
            return "yes" if value else "no"
        case float() if value.is_integer() and abs(value) < 1e15:
            return str(int(value))
        case list() if value and all(isinstance(item, str) for item in value):
            return "; ".join(value)
        case date():
            return value.isoformat().removesuffix("T00:00:00")
    return json.dumps(value, ensure_ascii=False, default=str)


def is_number(value: Value) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def natural_order(text: str) -> list[str | int]:
    """A key by which "Part 2" precedes "Part 10"."""
    parts = re.split(r"(\d{1,18})", text.casefold(), flags=re.ASCII)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def sort_key(column: Column, value: Value) -> tuple[float, list[str | int]]:
    """Numbers go by size, choices in the order given, and the rest, dates among them, by their text."""
    if is_number(value):
        return value, []
    if value in column.choices:
        return column.choices.index(value), []
    return math.inf, natural_order(without_markup(as_text(value)[:200]).lstrip("\"'“‘ ")[:80])


def value_filter(column: Column, condition: str) -> Callable[[Value], bool]:
    """Return the test that a condition such as `< 2027` or `30..90` stands for, or raise `ValueTypeError`."""
    condition = condition.strip()
    if condition == "-":
        return lambda value: value is None
    if column.type in (ColumnType.NUMBER, ColumnType.DATE):
        tests = [_comparison(column, sign, bound) for sign, bound in _bounds(condition)]
        return lambda value: all(test(value) for test in tests)
    if column.type is ColumnType.YES_NO or column.choices:
        is_one = _choice(condition, column.choices) is not None
        wanted = [parse_value(column, each) for each in ([condition] if is_one else condition.split(","))]
        return lambda value: value is not None and value in wanted
    return lambda value: value is not None and has_words(as_text(value), condition)


def agrees(column: Column, value: Value, known: Value) -> bool:
    """Whether an answer is the known one. Case and punctuation do not count, and prose need only hold it."""
    if value is None or known is None:
        return value is known
    if is_number(value) and is_number(known):
        is_in_range = max(abs(value), abs(known)) < MAX_NUMBER
        return math.isclose(value, known, rel_tol=1e-12) if is_in_range else value == known
    if isinstance(value, list) and isinstance(known, list):
        return set(map(_words, value)) == set(map(_words, known))
    if column.type is ColumnType.PROSE:
        return f" {_words(known)} " in f" {_words(value)} "
    return _words(value) == _words(known)


def without_markup(markdown: str) -> str:
    """Drop the commonest marks, for a grid or a spreadsheet. It is far quicker than parsing, and loses no word."""
    if len(markdown) >= _MIN_LENGTH_WITH_BLOCKS or "\n" in markdown.strip():  # or "> 5 days" would lose its meaning
        markdown = _LINE_MARKUP.sub("", markdown)
    return _INLINE_MARKUP.sub(lambda match: match[match.lastindex or 0], markdown)


def _words(value: Value) -> str:
    text = normalize("NFKC", as_text(value)).casefold()
    # Scripts with no spaces are taken a letter at a time. A sign that changes an amount counts as a word.
    return " ".join(re.findall(r"[\u3040-\u9fff]|\d+(?:[.,]\d+)*|[^\W\d_\u3040-\u9fff]+|[$€£¥%]", text)) or text


def _choice(given: object, choices: tuple[str, ...]) -> str | None:
    text = as_text(given)
    if text in choices:
        return text
    alike = [choice for choice in choices if _words(choice) == _words(text)]
    return alike[0] if len(alike) == 1 else None


def _only_reading(column: Column, given: object, notations: Collection[str]) -> Value:
    values = sorted(set(readings(column, given, notations).values()))
    if len(values) > 1:
        raise ValueTypeError(f"“{one_line(as_text(given), 60)}” could be {' or '.join(map(as_text, values))}.")
    return values[0] if values else None


def _number(given: Value, mark: str, unit: str) -> int | float | None:
    number = given if is_number(given) else _written_number(as_text(given), mark, unit)
    if number is None or not abs(number) < MAX_NUMBER:
        return None
    return int(number) if number == int(number) else number


def _written_number(text: str, mark: str, unit: str) -> int | float | None:
    from duale_tui.library.data.numbers import amount  # it loads the spreadsheet parsers, which are slow to import

    parts = _DIGITS_AND_UNIT.fullmatch(normalize("NFKC", text))
    found = amount(parts[2], mark) if parts else None
    if parts is None or found is None:
        return None
    return found.number if _unit(parts[1] + found.unit + parts[3]) in ("", _unit(unit)) else None


def _unit(text: str) -> str:
    singular = normalize("NFKC", text).strip(" .").casefold().removesuffix("s")
    return _SIGNS.get(singular, singular)


def _date(given: object, order: str) -> str | None:
    text = as_text(given)
    with suppress(ValueError):  # as a model writes it, which needs no slow import
        return date.fromisoformat(text).isoformat()
    from duale_tui.library.data.dates import date_of

    moment = date_of(re.sub(r"\bday of\b", "", text, flags=re.IGNORECASE), order)
    return moment.date().isoformat() if moment else None


def _bounds(condition: str) -> list[tuple[str, str]]:
    low, is_range, high = condition.partition("..")
    if is_range:
        return [(sign, bound.strip()) for sign, bound in ((">=", low), ("<=", high)) if bound.strip()]
    sign = next((each for each in _COMPARISONS if condition.startswith(each)), "")
    return [(sign or "=", condition.removeprefix(sign).strip())]


def _comparison(column: Column, sign: str, text: str) -> Callable[[Value], bool]:
    compare = _COMPARISONS[sign]
    is_year_or_month = column.type is ColumnType.DATE and re.fullmatch(r"\d{4}(?:-\d\d)?", text)
    bound = text if is_year_or_month else parse_value(column, text)
    if bound is None:
        raise ValueTypeError(f"Give a {column.type} after {sign}.")
    if column.type is ColumnType.NUMBER:
        return lambda value: is_number(value) and compare(value, bound)
    # ISO dates compare as text. Cutting one to the bound's length makes "<= 2027" take all of that year.
    return lambda value: isinstance(value, str) and compare(value[: len(bound)], bound)
