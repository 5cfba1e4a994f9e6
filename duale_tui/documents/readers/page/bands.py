"""Rows of a table whose cells have several lines, and stand at different heights.

A label that is centred beside a paragraph would be read in the middle of a sentence. But programs draw such a row cell
by cell, so its lines are drawn out of order from the top down. That shows which lines belong together: they are a band.
"""

from collections.abc import Iterator
from itertools import accumulate, pairwise

from duale_tui.documents.readers.page.phrases import Phrase, Rules, TextRow, as_one, rows_of


def top_aligned(rows: list[TextRow], rules: Rules) -> Iterator[TextRow]:
    """Yield the rows, with each band's cells moved up to begin on one row. Its other rows are marked as wrapped."""
    for band in bands(rows):
        cells = [rows_of(cell) for cell in _cells(band)] if len(band) > 1 else []
        if len(cells) < 2 or not _is_one_row(band, cells, rules):
            yield from band
            continue
        height = max(map(len, cells))
        step = (band[0].baseline - band[-1].baseline) / max(height - 1, 1)
        for line in range(height):
            phrases = [as_one(cell[line].phrases) for cell in cells if line < len(cell)]
            yield TextRow(phrases, band[0].baseline - line * step, band[0].size, is_wrapped=line > 0)


def bands(rows: list[TextRow]) -> Iterator[list[TextRow]]:
    """Part the rows wherever all that is above was drawn before all that is below."""
    firsts_below = list(accumulate((min(each.order for each in row.phrases) for row in reversed(rows)), min))[::-1]
    start = last_above = 0
    for index, row in enumerate(rows):
        last_above = max(last_above, *(each.order for each in row.phrases))
        if index + 1 == len(rows) or last_above < firsts_below[index + 1]:
            yield rows[start : index + 1]
            start = index + 1


def _cells(band: list[TextRow]) -> list[list[Phrase]]:
    """Part a band wherever all that is to the left stands clear of the rest, and was drawn before it."""
    phrases = sorted((phrase for row in band for phrase in row.phrases), key=lambda each: each.left)
    firsts_to_the_right = list(accumulate((each.order for each in reversed(phrases)), min))[::-1]
    cells: list[list[Phrase]] = []
    right, last = float("-inf"), -1
    for phrase, first in zip(phrases, firsts_to_the_right, strict=True):
        if phrase.left > right and first > last:
            cells.append([])
        cells[-1].append(phrase)
        right, last = max(right, phrase.right), max(last, phrase.order)
    return cells


def _is_one_row(band: list[TextRow], cells: list[list[TextRow]], rules: Rules) -> bool:
    """A whole table may be drawn column by column too. Its lines are rows of their own."""
    pairs = [(above.phrases[-1], below.phrases[0]) for cell in cells for above, below in pairwise(cell)]
    if any(above.is_figure and below.is_figure for above, below in pairs):
        return False
    for cell in cells:
        left = cell[0].phrases[0].left - 1.5
        if any(rules.part_rows(above, below, left) for above, below in pairwise(cell)):
            return False
    side_by_side = sum(map(len, cells)) - len(band)
    if side_by_side < 2:
        return True
    wrapping = [_wraps(cell) for cell in cells if len(cell) > 1]
    is_walled = rules.part_sideways(cells[0][0].phrases[-1].right, cells[1][0].phrases[0].left, band[0].baseline)
    if len(band) <= 3:
        return any(wrapping) or is_walled
    return all(wrapping) or (any(wrapping) and is_walled)


def _wraps(cell: list[TextRow]) -> bool:
    """Whether several of its lines go on with a sentence."""
    texts = [" ".join(phrase.text for phrase in row.phrases) for row in cell]
    going_on = sum(" " in above and not above.endswith(":") and below[0].islower() for above, below in pairwise(texts))
    # In a column of entries that all begin in lower case, the first does too.
    return going_on >= (len(texts) - 1) / 3 and not texts[0][0].islower()
