"""A cell's value by its column's type: reading one that a model or a person wrote, and showing and comparing it.

A value is JSON: a date is its ISO text, and None means that there is no answer. Nothing here guesses. A date such as
03/04/2027, or "3 months" in a column of days, is refused.
"""

import json
import math
import operator
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime
from typing import Any, TypeAlias
from unicodedata import normalize

from duale_tui.sdk.cells import says_nothing
from duale_tui.sdk.errors import UsageError
from duale_tui.tables.columns import Column, ColumnType
from duale_tui.text.cleaning import one_line

Value: TypeAlias = Any

_YES_NO = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}
_SIGNS = {"usd": "$", "dollar": "$", "eur": "€", "euro": "€", "gbp": "£", "pound": "£", "percent": "%"}
_NUMBER = re.compile(r"([^\d.,+-]*)([+-]?(?:\d{1,3}(?:,\d{3})+|\d+|(?=\.\d))(?:\.\d+)?(?:e[+-]?\d{1,3})?)(\D*)", re.I)
_DATE_FORMATS = ("%Y %m %d", "%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y")
_AMBIGUOUS_DATE_FORMATS = ("%d %m %Y", "%m %d %Y")
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}
_LINE_MARKUP = re.compile(r"^(?:>(?: |$))+|^#{1,6} +|^---+$", re.MULTILINE)
_INLINE_MARKUP = re.compile(r"\\([][*_`#>|.()~-])|(?<!\w)\*\*(?=\S)(.{1,500}?)\*\*|`([^`\n]+)`")
_SHORTEST_WITH_BLOCKS = 40


class ValueTypeError(UsageError):
    """A value does not fit its column's type."""


def parse_value(column: Column, given: object) -> Value:
    """Return `given` as a value of the column's type, or raise `ValueTypeError`."""
    if isinstance(given, str):
        given = given.strip()
    if given in (None, "", []) or (isinstance(given, str) and says_nothing(given)):
        return None
    value: Value
    match column.type:
        case ColumnType.YES_NO:
            value, wanted = _yes_or_no(given), "yes or no"
        case ColumnType.DATE:
            value, wanted = _date(given), "a date such as 2027-03-31"
        case ColumnType.NUMBER:
            value, wanted = _number(given, column.unit), f"a number of {column.unit}" if column.unit else "a number"
        case ColumnType.CHOICE:
            value, wanted = _choice(given, column.choices), f"one of {', '.join(column.choices)}"
        case ColumnType.LIST:
            items = given if isinstance(given, list) else re.split(r"[;\n]", as_text(given))
            return [text for text in (as_text(item).strip() for item in items) if text] or None
        case _:
            return as_text(given)
    if value is None:
        raise ValueTypeError(f"“{one_line(as_text(given), 60)}” is not {wanted}.")
    return value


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
    words = condition.casefold().split()
    return lambda value: value is not None and all(word in as_text(value).casefold() for word in words)


def agrees(column: Column, value: Value, known: Value) -> bool:
    """Whether an answer is the known one. Case and punctuation do not count, and prose need only hold it."""
    if value is None or known is None:
        return value is known
    if is_number(value) and is_number(known):
        return value == known or (max(abs(value), abs(known)) < 1e300 and math.isclose(value, known, rel_tol=1e-12))
    if isinstance(value, list) and isinstance(known, list):
        return set(map(_words, value)) == set(map(_words, known))
    if column.type is ColumnType.PROSE:
        return f" {_words(known)} " in f" {_words(value)} "
    return _words(value) == _words(known)


def without_markup(markdown: str) -> str:
    """Drop the commonest marks, for a grid or a spreadsheet. It is far quicker than parsing, and loses no word."""
    if len(markdown) >= _SHORTEST_WITH_BLOCKS or "\n" in markdown.strip():  # or "> 5 days" would lose its meaning
        markdown = _LINE_MARKUP.sub("", markdown)
    return _INLINE_MARKUP.sub(lambda match: match[match.lastindex or 0], markdown)


def _words(value: Value) -> str:
    text = normalize("NFKC", as_text(value)).casefold()
    # Scripts with no spaces are taken a letter at a time. A sign that changes an amount counts as a word.
    return " ".join(re.findall(r"[\u3040-\u9fff]|\d+(?:[.,]\d+)*|[^\W\d_\u3040-\u9fff]+|[$€£¥%]", text)) or text


def _yes_or_no(given: object) -> bool | None:
    return _YES_NO.get(as_text(given).casefold().rstrip("."))


def _choice(given: object, choices: tuple[str, ...]) -> str | None:
    text = as_text(given)
    if text in choices:
        return text
    alike = [choice for choice in choices if _words(choice) == _words(text)]
    return alike[0] if len(alike) == 1 else None


def _number(given: object, unit: str) -> int | float | None:
    match = _NUMBER.fullmatch(as_text(given).replace("−", "-"))
    if match is None or _unit(match[1] + match[3]) not in ("", _unit(unit)):
        return None
    digits = match[2].replace(",", "")
    number = float(digits)
    if not math.isfinite(number):
        return None
    if digits.lstrip("+-").isdigit():
        return int(digits)
    return int(number) if number.is_integer() else number


def _unit(text: str) -> str:
    singular = text.strip(" .").casefold().removesuffix("s")
    return _SIGNS.get(singular, singular)


def date_readings(given: object) -> set[str]:
    """Return each date that this could mean."""
    if isinstance(given, date):
        return {given.isoformat()[:10]}
    text = re.sub(r"(?<=\d)(?:st|nd|rd|th)\b|\b(?:the|day|of)\b|[T ]00:00:00Z?$", " ", as_text(given), flags=re.I)
    text = " ".join(re.findall(r"[^\W_]+", text))
    readings = set()
    for form in (*_DATE_FORMATS, *_AMBIGUOUS_DATE_FORMATS):
        with suppress(ValueError):
            readings.add(datetime.strptime(text, form).date().isoformat())  # noqa: DTZ007 - a date has no zone
    return readings


def _date(given: object) -> str | None:
    readings = date_readings(given)
    return readings.pop() if len(readings) == 1 else None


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
