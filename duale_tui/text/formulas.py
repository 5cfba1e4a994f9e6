"""Keeping a spreadsheet from running text as a formula."""

import re

# A spreadsheet skips blanks before the sign, and some also take the full-width signs.
STARTS_A_FORMULA = re.compile("[\t\r]|[\\s\0\ufeff\u200b]*[=+\\-@\uff1d\uff0b\uff0d\uff20]")


def inert_in_csv(text: str) -> str:
    return f"'{text}" if STARTS_A_FORMULA.match(text) else text
