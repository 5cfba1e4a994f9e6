"""What a spreadsheet's number format adds to a number: without it 25% is 0.25, and invoice INV-00042 is 42.

Rounding and thousands separators are not applied, since they would only lose or obscure digits.
"""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

_PART = re.compile(
    r"""
      "(?P<quoted>[^"]*)" | \\(?P<escaped>.)
    | \[\$(?P<currency>[^\]-]*)[^\]]*\]     # "[$€-407]" is a currency and a language
    | (?P<layout>\[[^\]]*\] | [_*].)        # a colour, a condition or padding
    | (?P<digits>(?:[0\#?.,]|(?<=[0\#?])(?:E[-+]|/(?=[\d\#?])\d*))+ | General)
    | (?P<other>.)
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_NO_UNIT = " \xa0()+-−"
"""What formats put round a number only to show its sign."""


class Quantity(NamedTuple):
    """A number that is shown with a unit or a currency. A percentage is as it is stored: 25% is 0.25."""

    number: int | float
    unit: str
    pattern: str = "{}"
    """How it is shown, with "{}" for the digits."""


class _Section(NamedTuple):
    literals: list[str]
    """The text before, between and after the groups of digits."""
    digits: list[str]
    is_percentage: bool


def formatted(number: int | float, code: str) -> int | float | str | Quantity:
    """Return the number with the unit that an Excel format code gives it, or as text if that makes it a code."""
    sections = _sections(code[:255])
    if not any(section.digits for section in sections):  # as in "Yes";;"No"
        by_sign = 0 if number > 0 else 1 if number < 0 else 2
        return sections[by_sign if by_sign < len(sections) else 0].literals[0].strip() or number
    literals, digits, is_percentage = next(section for section in sections if section.digits)
    before, after = literals[0], literals[-1]
    if is_percentage:
        return Quantity(number, "%")
    if number >= 0 and number == int(number) and _is_code(literals, digits):
        return _filled(str(int(number)), literals, digits)
    if digits[-1].endswith(","):  # It is shown in thousands or millions, and a "k" or an "M" is no unit of it.
        after = "".join(filter(_is_currency_sign, after))
    return with_unit(number, before, after)


def with_unit(number: int | float, before: str, after: str) -> int | float | Quantity:
    """Return the number with the text that is shown before and after it, if that is more than its sign."""
    prefix, suffix = before.strip(_NO_UNIT), after.strip(_NO_UNIT)
    if not prefix and not suffix:
        return number
    if suffix == "%" and not prefix:  # The sign is only text, so 25 is shown as 25%.
        return Quantity(number / 100, "%")
    if len(suffix) == 1 and _is_currency_sign(suffix) and not prefix:
        prefix, suffix = suffix, ""
    gap_before = " " if prefix[-1:].isalpha() and before[-1].isspace() else ""
    gap_after = " " if suffix and after[0].isspace() else ""
    return Quantity(number, prefix + suffix, f"{prefix}{gap_before}{{}}{gap_after}{suffix}")


def shows_nothing(code: str) -> bool:
    return code.startswith(";;")


def sets_colour(code: str) -> bool:
    return bool(re.search(r"\[(?:black|blue|cyan|green|magenta|red|yellow|colou?r ?\d+)\]", code, re.IGNORECASE))


@lru_cache(maxsize=1024)
def _sections(code: str) -> list[_Section]:
    """Split a code into its forms for positive numbers, negative ones, zero and text."""
    sections = [_Section([""], [], False)]
    for part in _PART.finditer(code):
        section = sections[-1]
        if part["digits"] and part["digits"].strip(".,"):
            section.digits.append(part["digits"])
            section.literals.append("")
        elif part["other"] == ";":
            sections.append(_Section([""], [], False))
        elif part["other"] == "%":
            sections[-1] = section._replace(is_percentage=True)
        elif part["other"] == "@" or (part["other"] or "-") in "dmyhsDMYHS":  # Text or a date has no unit.
            return [_Section(["", ""], ["General"], False)] if len(sections) == 1 else sections[:-1]
        elif part.lastgroup != "layout":
            section.literals[-1] += part[part.lastgroup or 0]
    return sections


def _is_code(literals: list[str], digits: list[str]) -> bool:
    """Whether the format pads with zeros or puts hyphens among the digits, as for a postcode or an invoice."""
    if any(group.strip("0#") for group in digits):
        return False
    return digits[0].startswith("00") or any(between.strip() for between in literals[1:-1])


def _filled(number: str, literals: list[str], digits: list[str]) -> str:
    number = number.zfill("".join(digits).count("0"))
    text = literals[-1]
    for literal, group in zip(literals[-2:0:-1], digits[:0:-1], strict=True):
        text = literal + number[-len(group) :] + text
        number = number[: -len(group)]
    return (literals[0] + number + text).strip()


def _is_currency_sign(character: str) -> bool:
    return unicodedata.category(character) == "Sc"
