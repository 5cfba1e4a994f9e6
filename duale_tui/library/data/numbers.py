"""Numbers and durations as people write them."""

import datetime as dt
import math
import re
import string
import unicodedata
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from typing import NamedTuple, TypeVar

from babel.core import get_global

from duale_tui.documents.readers.number_formats import Quantity
from duale_tui.documents.readers.workbooks import Value

T = TypeVar("T")

MARKS = ".,"
"""The decimal marks."""
FRACTIONS = "fractions (0.25 is shown as 25%)"

_MISSING = frozenset({"na", "n/a", "#n/a", "null", "nan", "none", "-", "--", "\u2013", "\u2014"})
_LOCAL_CURRENCIES = frozenset({"kr", "kr.", "zł", "Kč", "Ft", "lei", "лв", "руб", "Fr.", "Rs", "Rs.", "元", "円", "원"})
_AMOUNT = re.compile(
    r"""(?P<sign>[-+]?) \s? (?P<before>[^-+\d\s.,][^-+\d\s,]{0,3})? \s? (?P<inner_sign>[-+]?)
        (?P<digits>[\d.,](?:[\d.,'\u2019\s]*\d)?(?:[eE][-+]?\d+)?)
        (?P<gap>\s?) (?P<after>[^-+\d\s.,][^-+\d\s,]{0,11})? (?P<last_sign>-?)""",
    re.VERBOSE,
)
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,14})(?:([.,])\d{1,20})?", re.ASCII)
_PLAIN_FORMS = {0x2212: "-", 0xA0: " ", 0x2009: " ", 0x202F: " "}
_PLAIN_FORMS |= {code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}  # the full-width forms of ASCII
_DIGITS = {
    mark: re.compile(
        rf"(?:0|[1-9]\d*|[1-9]\d{{0,2}}(?:[{other}'\u2019\s]\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}|(?=[{mark}]))"
        rf"(?:[{mark}]\d+(?:[eE][-+]?\d+)?|[eE][-+]\d+)?",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}
_THREE_DECIMALS = re.compile(r"[.,]\d{3}(?!\d)")
_CLOCK = re.compile(r"(?P<sign>-?)(?P<hours>\d{1,6}):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d))?", re.ASCII)
_SPELLED_DURATION = re.compile(r"(?:(?P<hours>\d{1,6}) ?h)? ?(?:(?P<minutes>\d{1,6}) ?(?:m|min)?)?", re.ASCII)
_TWELVE_HOUR_CLOCK = re.compile(r"(1[0-2]|0?[1-9]):([0-5]\d)(?::([0-5]\d))? ?([ap])\.?m\.?", re.ASCII | re.IGNORECASE)


class Amount(NamedTuple):
    number: int | float
    unit: str


def is_missing(value: Value) -> bool:
    return isinstance(value, str) and (not value or value.lower() in _MISSING)


def read_all(values: Iterable[Value], read: Callable[[Value], T | None]) -> dict[Value, T]:
    """Return what each value is, or nothing if one of them cannot be read so."""
    found = {}
    for value in values:
        meaning = read(value)
        if meaning is None:
            return {}
        found[value] = meaning
    return found


def is_currency(text: str) -> bool:
    """Whether this is a currency's code, its sign, or a usual short name such as "kr"."""
    sign = text.strip(string.ascii_uppercase)  # as in "US$"
    has_sign = len(text) <= 4 and len(sign) == 1 and unicodedata.category(sign) == "Sc"
    return has_sign or text in _LOCAL_CURRENCIES or (len(text) == 3 and text.isupper() and text in _currency_codes())


def may_depend_on_mark(values: Iterable[Value]) -> bool:
    """Whether some value, such as 1.234, may be one number with a decimal point and another with a comma."""
    return any(isinstance(value, str) and _THREE_DECIMALS.search(value) for value in values)


def any_amount(value: Value) -> Amount | None:
    """Read a number under whichever decimal mark fits it."""
    return amount(value, ".") or amount(value, ",")


def amount(value: Value, mark: str) -> Amount | None:
    """Read a number whose decimal mark is `mark`. Codes such as 007 and +4930123456 are not numbers."""
    if isinstance(value, str):
        return _written_amount(value, mark)
    if isinstance(value, Quantity):
        return Amount(_whole_if_it_is(value.number), FRACTIONS if value.unit == "%" else value.unit)
    if isinstance(value, int | float) and not isinstance(value, bool):
        return Amount(_whole_if_it_is(value), "")
    return None


def duration(value: Value) -> dt.timedelta | None:
    """Read "37:30" or "1h 30m". A time of day is read as the time since midnight."""
    if isinstance(value, dt.timedelta):
        return value
    if isinstance(value, dt.time):
        return dt.timedelta(hours=value.hour, minutes=value.minute, seconds=value.second)
    if not isinstance(value, str):
        return None
    clock = _CLOCK.fullmatch(value)
    if clock:
        hours, minutes, seconds = (int(clock[part] or 0) for part in ("hours", "minutes", "seconds"))
        length = dt.timedelta(hours=hours, minutes=minutes, seconds=seconds)
        return -length if clock["sign"] else length
    clock = _TWELVE_HOUR_CLOCK.fullmatch(value)
    if clock:
        hours = int(clock[1]) % 12 + (12 if clock[4] in "pP" else 0)
        return dt.timedelta(hours=hours, minutes=int(clock[2]), seconds=int(clock[3] or 0))
    spelled = _SPELLED_DURATION.fullmatch(value)
    if spelled and re.search("[hm]", value):
        return dt.timedelta(hours=int(spelled["hours"] or 0), minutes=int(spelled["minutes"] or 0))
    return None


def _whole_if_it_is(number: int | float) -> int | float:
    return int(number) if abs(number) < 2**53 and number == int(number) else number


@lru_cache(maxsize=100_000)
def _written_amount(text: str, mark: str) -> Amount | None:
    plain = _PLAIN_NUMBER.fullmatch(text)
    if plain and plain[1] in (None, mark):  # most numbers are, and a file may have millions
        return Amount(float(text.replace(",", ".")) if plain[1] else int(text), "")
    text = text.translate(_PLAIN_FORMS)
    in_brackets = text.startswith("(") and text.endswith(")")  # how accounts write a negative amount
    parts = _AMOUNT.fullmatch(text[1:-1] if in_brackets else text)
    if parts is None:
        return None
    signs = ("-" if in_brackets else "") + parts["sign"] + parts["inner_sign"] + parts["last_sign"]
    number, unit = _number(parts["digits"], mark), _unit(parts)
    is_phone_number = signs == "+" and isinstance(number, int) and number >= 10**8
    if number is None or unit is None or len(signs) > 1 or is_phone_number:
        return None
    return Amount(-number if signs == "-" else number, unit)


def _number(digits: str, mark: str) -> int | float | None:
    if len(digits) > 40 or not _DIGITS[mark].fullmatch(digits):
        return None
    plain = re.sub(rf"[^-+\deE{mark}]", "", digits).replace(mark, ".")
    if plain.isdigit():
        return int(plain) if len(plain) <= 18 else None
    return float(plain) if plain.count(".") <= 1 and math.isfinite(float(plain)) else None


def _unit(parts: re.Match[str]) -> str | None:
    """Return the unit round some digits, or None if the letters make them a code, as in "A17" and "12b"."""
    before, after = parts["before"] or "", parts["after"] or ""
    if before and not is_currency(before):
        return None
    is_word = after[:1].isalpha() and after.islower() and not before and (bool(parts["gap"]) or len(after) > 1)
    if after and not (after == "%" or is_currency(after) or is_word):
        return None
    return before + after


@cache
def _currency_codes() -> frozenset[str]:
    """Those in use today. Older ones include common abbreviations, such as ADP and ESP."""
    by_territory = get_global("territory_currencies").values()
    return frozenset(code for used in by_territory for code, _, until, is_tender in used if is_tender and not until)
