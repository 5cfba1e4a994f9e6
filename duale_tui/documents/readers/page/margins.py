"""Running headers and footers: rows that stand apart at a page's edge, and come back on other pages."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from itertools import pairwise

from duale_tui.documents.readers.page.phrases import Box, TextRow

_AMOUNT = re.compile(
    r"(?<![\d.])\d+[.,]\d\d(?![\d.])|\d[,'’]\d{3}(?!\d)|(?<![\d.])\d{1,3}\.\d{3}(?![\d.])|\d ?[%$€£¥元円]|[$€£¥₹] ?\d"
    r"|\b(?:EUR|USD|GBP|CHF|JPY|CNY|CAD|AUD|INR|SEK|NOK|DKK|PLN)\W{0,3}\d|\d (?:EUR|USD|GBP|CHF|kr|zł)\b"
)
_VERSION_OR_CLAUSE = re.compile(r"(?:version|rev|release|v)\W{0,2}\d|\d\.\d+\.? [A-Z]", re.IGNORECASE)
_LABELLED_NUMBER = re.compile(r"[^\W\d][^\d]*[ :\t](?!(?:19|20)\d\d$)\d{1,6}")
_PAGE_WORD = r"page|p|pg|pp|seite|s|blatt|p[aá]g|p[aá]gina|side|sida|sivu|str|strona|strana|стр|страница|sayfa|第|頁|页"
_BEFORE_PAGE_NUMBER = re.compile(rf"(?:^|\t|[|•·–—\[(-]|\b(?:{_PAGE_WORD})\.?:?) ?$", re.IGNORECASE)
_AFTER_PAGE_NUMBER = re.compile(r" ?(?:$|\t|[|•·–—\])/(-]|\w{1,3} \d|[页頁])")


def edge_rows(rows: list[TextRow], page: Box) -> Iterator[TextRow]:
    """Yield the rows that stand apart at the top or the bottom."""
    for inwards in (rows[:5], rows[::-1][:5]):
        for count, (row, following) in enumerate(pairwise(inwards), 1):
            if min(page.top - row.baseline - row.size, row.baseline - page.bottom) > 0.17 * page.height:
                break
            step = abs(row.baseline - following.baseline)
            if step > 1.95 * row.size:
                is_in_table = len(row.phrases) > 2 and len(following.phrases) > 2 and step < 3.3 * row.size
                yield from () if is_in_table else inwards[:count]
                break


def running_rows(edges: dict[int, list[TextRow]]) -> list[TextRow]:
    """Given each page's edge rows, return those that come back at one height with the same words or a page number."""
    heights = Counter(height for rows in edges.values() for height in {_height(row) for row in rows})
    signatures = {
        row: set(_signatures(row, number, len(edges)))
        for number, rows in edges.items()
        for row in rows
        if heights[_height(row)] > len(edges) / 5
    }
    counts = Counter(signature for found in signatures.values() for signature in found)
    enough = 2 if len(edges) < 4 else 3
    return [row for row, found in signatures.items() if any(counts[each] >= enough for each in found)]


def _height(row: TextRow) -> int:
    return round(row.baseline / 4)


def _signatures(row: TextRow, page: int, pages: int) -> Iterator[Hashable]:
    text = "\t".join(phrase.text for phrase in row.phrases)
    # Many invoices have the same total, and each needs its own. Its number may be the page's by chance.
    if _AMOUNT.search(text) and not _VERSION_OR_CLAUSE.search(text):
        return
    if not _LABELLED_NUMBER.fullmatch(text):
        yield _height(row), text
    for number in re.finditer(r"\d{1,7}", text[:200]):
        before, after = text[: number.start()], text[number.end() :]
        if _BEFORE_PAGE_NUMBER.search(before) and _AFTER_PAGE_NUMBER.match(after):
            offset = int(number[0]) - page
            if before and abs(offset) > max(pages, 20):  # an invoice's number, which also goes up by one
                continue
            yield _height(row), offset, before, after
            if pages > 4 and (not before or not after):  # beside the title of the chapter, which changes
                yield _height(row), offset
