"""Dates as people write them."""

import datetime as dt
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, partial

from babel import Locale

from duale_tui.documents.readers.workbooks import Value
from duale_tui.library.data.numbers import duration, read_all
from duale_tui.text.words import folded

ORDERS = ("dmy", "mdy", "ymd")
"""The orders in which the day, the month and the year may be written."""
FIRST_SHORT_YEAR = 1950
"""A year of two digits falls in the hundred years from here."""

_LANGUAGES = "en de fr es it pt nl sv da nb fi pl cs ro hu tr ru uk el id"
_TIME = re.compile(
    r"(?:T|,? (?:at )?)(\d\d?:\d\d(?::\d\d)?)(?:[.,]\d+)?( ?[ap]\.?m\.?)? ?(?:Z|UTC|GMT|[-+]\d\d:?\d\d)?$",
    re.IGNORECASE,
)
_IN_FIGURES = re.compile(r"(\d{1,4})([-/.]) ?(\d\d?)\2 ?(\d{1,4})\.?", re.ASCII)
_EAST_ASIAN = re.compile(r"(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일号]")
_ORDINAL_ENDING = re.compile(r"(?<=\d)(?:st|nd|rd|th|er|o)\b")
_FILLERS = ("of", "the", "de", "del", "den", "le", "г", "r")


def readings(values: Sequence[Value]) -> dict[str, dict[Value, dt.datetime]]:
    """Return what the values are under each order that fits them all. A time is kept as written, without its zone."""
    by_order = {order: read_all(values, partial(date_of, order=order)) for order in ORDERS}
    found = {order: dates for order, dates in by_order.items() if dates}
    # 15/01/24 could be in 2015, but few people put a short year first. It is likely only if it keeps dates together.
    others = [_years_spanned(dates) for order, dates in found.items() if order != "ymd"]
    if "ymd" in found and others and _years_spanned(found["ymd"]) >= min(others):
        del found["ymd"]
    return found


def is_date(value: Value) -> bool:
    return any(date_of(value, order) for order in ORDERS)


def is_month(text: str) -> bool:
    return folded(text).rstrip(".") in _months()


def resembles_date(text: str) -> bool:
    """Whether it is a month, such as "Jan 2024", or a date that cannot be read. Such text does not sort by time."""
    if re.fullmatch(r"\d\d?[-/.]\d\d(?:\d\d)?|\d{1,4}([-/.])\d\d?\1\d{1,4}\b.{0,20}", text):
        return True
    words = _words(text) if len(text) < 30 else []
    return any(map(str.isdigit, words)) and any(word in _months() for word in words if not word.isdigit())


def date_of(value: Value, order: str) -> dt.datetime | None:
    if isinstance(value, dt.datetime):
        return value
    if isinstance(value, dt.date):
        return dt.datetime.combine(value, dt.time())
    if not isinstance(value, str) or not 6 <= len(value) <= 60:
        return None
    time = _TIME.search(value)
    since_midnight = duration(time[1] + (time[2] or "")) if time else dt.timedelta()
    parts = _year_month_day(value[: time.start()] if time else value, order)
    if parts is None or since_midnight is None:
        return None
    year, month, day = parts
    if len(year) not in (2, 4) or len(day) > 2:
        return None
    full_year = int(year) if len(year) == 4 else FIRST_SHORT_YEAR + (int(year) - FIRST_SHORT_YEAR) % 100
    try:
        return dt.datetime.combine(dt.date(full_year, int(month), int(day)), dt.time()) + since_midnight
    except (ValueError, OverflowError):
        return None


def _year_month_day(text: str, order: str) -> tuple[str, str, str] | None:
    east_asian = _EAST_ASIAN.fullmatch(text)
    if east_asian:
        return east_asian[1], east_asian[2], east_asian[3]
    figures = _IN_FIGURES.fullmatch(text)
    if figures is None:
        return _with_named_month(text)
    first, separator, second, third = figures.groups()
    if len(first) == 4 or (order == "ymd" and len(third) <= 2):
        return first, second, third
    if order == "ymd":
        return None
    is_month_first = order == "mdy" and (separator != "." or int(second) > 12)  # with dots that is very rare
    return (third, first, second) if is_month_first else (third, second, first)


def _with_named_month(text: str) -> tuple[str, str, str] | None:
    words = _words(text)
    numbers = [word for word in words if word.isdigit()]
    names = [word for word in words if not word.isdigit()]
    if len(numbers) != 2 or not names:
        return None
    *before, month = names
    if month not in _months() or len(before) > 1 or not _weekdays().issuperset(before):
        return None
    year, day = numbers if len(numbers[0]) == 4 else numbers[::-1]
    return year, str(_months()[month]), day


def _words(text: str) -> list[str]:
    words = re.findall(r"[0-9]+|[^\W\d_]+", _ORDINAL_ENDING.sub("", folded(text)))
    return [word for word in words if word not in _FILLERS]


def _years_spanned(dates: dict[Value, dt.datetime]) -> int:
    years = [moment.year for moment in dates.values()]
    return max(years) - min(years)


def _names(kind: str) -> dict[str, set[int]]:
    """Return the numbers that each name of a month or a day has, in all the languages."""
    numbers: defaultdict[str, set[int]] = defaultdict(set)
    for language in _LANGUAGES.split():
        for widths in getattr(Locale(language), kind).values():
            for width in ("wide", "abbreviated"):
                for number, name in widths[width].items():
                    numbers[folded(name).rstrip(".")].add(number)
    return numbers


@cache
def _months() -> dict[str, int]:
    """A name that is another month in another language is left out."""
    return {name: min(numbers) for name, numbers in _names("months").items() if len(numbers) == 1} | {"mrz": 3}


@cache
def _weekdays() -> frozenset[str]:
    return frozenset(_names("days"))
