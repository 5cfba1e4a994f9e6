"""Columns that are read in turn, as a newspaper's are. A table's columns are not: its rows are read across.

Both show as a gutter, a strip of white that runs down through several rows. They are told apart by whether the text on
each side is prose that wraps, and by whether the page draws one side before the other.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby, pairwise
from statistics import median
from typing import NamedTuple

from duale_tui.documents.readers.page.bands import bands
from duale_tui.documents.readers.page.phrases import RIGHT_TO_LEFT, UNSPACED_LETTER, Phrase, Rules, TextRow, rows_of

MAX_DEPTH = 8
MAX_GUTTERS = 12


class _Split(NamedTuple):
    rows: list[TextRow]
    x: float
    is_by_column: bool
    """Whether the page draws all of one side before the other."""


def regions(phrases: list[Phrase], rules: Rules, depth: int = 0) -> Iterator[list[TextRow]]:
    """Yield the rows of each region, in reading order."""
    rows = rows_of(phrases)
    splits = _splits(rows, rules) if depth < MAX_DEPTH else ()
    split = max(splits, key=lambda each: (len(each.rows), -each.x), default=None)
    if split is None:
        yield rows
        return
    start = rows.index(split.rows[0])
    parts = [_phrases(rows[:start])]
    # Sides that are drawn together and pause together belong together, as a clause and its translation do.
    for stretch in [split.rows] if split.is_by_column else _stretches(split.rows, split.x):
        sides = _sides(stretch, split.x)
        is_backwards = sum(bool(RIGHT_TO_LEFT.search(each.text)) for each in sides[1]) > len(sides[1]) / 2
        parts += reversed(sides) if is_backwards and split.is_by_column else sides
    parts.append(_phrases(rows[start + len(split.rows) :]))
    for part in filter(None, parts):
        yield from regions(part, rules, depth + 1)


def _phrases(rows: list[TextRow]) -> list[Phrase]:
    return [phrase for row in rows for phrase in row.phrases]


def _sides(rows: list[TextRow], x: float) -> tuple[list[Phrase], list[Phrase]]:
    phrases = _phrases(rows)
    return [each for each in phrases if each.left < x], [each for each in phrases if each.left >= x]


def _splits(rows: list[TextRow], rules: Rules) -> Iterator[_Split]:
    for x in _gutters(_phrases(rows)):
        crossed = {row for row in rows if any(each.left < x < each.right for each in row.phrases)}
        for is_crossed, group in groupby(rows, key=crossed.__contains__):
            run = list(group)
            if is_crossed or len(run) < 3:
                continue
            if _changes_of_side(run, x) > 1:
                # What follows the columns is drawn after both, though it may stand below only one.
                largest = max(bands(run), key=len)
                run = largest if len(largest) > max(2, 0.6 * len(run)) else _trimmed(run, x)
            split = _Split(run, x, _changes_of_side(run, x) <= (1 if len(run) < 20 else 3))
            if _is_read_in_turn(split, rules):
                yield split


def _gutters(phrases: list[Phrase]) -> list[float]:
    """Return places just left of where several phrases begin."""
    margin = min((each.left for each in phrases), default=0)
    starts = Counter(int(each.left // 3) for each in phrases if each.left > margin + 8 * each.size)
    firsts = [start for start in starts if start - 1 not in starts and starts[start] + starts[start + 1] > 1]
    firsts.sort(key=lambda start: -starts[start] - starts[start + 1])
    return [3 * start - 0.5 for start in firsts[:MAX_GUTTERS]]


def _changes_of_side(rows: list[TextRow], x: float) -> int:
    """Return how often the drawing goes from one side of `x` to the other."""
    drawn = sorted(_phrases(rows), key=lambda each: each.order)
    return sum((first.left < x) != (second.left < x) for first, second in pairwise(drawn))


def _stretches(rows: list[TextRow], x: float) -> list[list[TextRow]]:
    """Part the rows where both sides leave a blank line."""
    baselines = [row.baseline for row in rows if row.phrases[0].left < x]
    usual = median([above - below for above, below in pairwise(baselines)] or [0])
    stretches = [[rows[0]]]
    for above, row in pairwise(rows):
        if above.baseline - row.baseline > max(1.6 * row.size, 1.3 * usual):
            stretches.append([])
        stretches[-1].append(row)
    return stretches


def _trimmed(rows: list[TextRow], x: float) -> list[TextRow]:
    """Leave out what only happens to have a gap at the same place, such as a table above the columns."""
    stretches = _stretches(rows, x)

    def is_stranger(stretch: list[TextRow]) -> bool:
        return all(_sides(stretch, x)) and not any(map(_is_wordy, _phrases(stretch)))

    for end in (0, -1):
        while len(stretches) > 1 and is_stranger(stretches[end]):
            del stretches[end]
    return [row for stretch in stretches for row in stretch]


def _is_read_in_turn(split: _Split, rules: Rules) -> bool:
    rows, x, is_by_column = split
    left, right = _sides(rows, x)
    if not left or len(right) < 2:
        return False
    middle = (max(each.right for each in left) + x) / 2
    if sum(rules.part_rows(above, below, middle) for above, below in pairwise(rows)) > 1 + len(rows) / 20:
        return False
    if not is_by_column:
        has_figures = sum(each.is_figure and each.left > left[0].left + 3 * each.size for each in left + right) > 1
        is_by_line = _changes_of_side(rows, x) > min(len(left), len(right))  # and not cell by cell, as a table is
        return is_by_line and _is_prose(left) and _is_prose(right) and not has_figures
    left_rows = sum(row.phrases[0].left < x for row in rows)
    right_rows = sum(row.phrases[-1].left >= x for row in rows)
    is_aligned = left_rows + right_rows - len(rows) >= 0.7 * min(left_rows, right_rows)
    if _is_prose(left):  # unless each has its amount beside it
        return not (is_aligned and sum(each.is_figure for each in right) >= len(right) / 2)
    if _is_prose(right):  # unless each has its label beside it
        return not is_aligned or _wordy_share(left) > 0.3
    return not is_aligned and min(left_rows, right_rows) > 2


def _is_wordy(phrase: Phrase) -> bool:
    is_long = phrase.right - phrase.left > 8 * phrase.size
    has_words = phrase.text.count(" ") > 1 or bool(UNSPACED_LETTER.search(phrase.text))
    return is_long and has_words and not phrase.is_figure


def _wordy_share(phrases: list[Phrase]) -> float:
    return sum(len(each.text) for each in phrases if _is_wordy(each)) / sum(len(each.text) for each in phrases)


def _is_prose(phrases: list[Phrase]) -> bool:
    """Whether it is mostly long phrases, some of which begin in the middle of a sentence."""
    texts = [each.text for each in phrases if _is_wordy(each)]
    wrapped = sum((text[0].isalpha() and not text[0].isupper()) or text.isupper() for text in texts)
    return len(texts) > 1 and _wordy_share(phrases) > 0.6 and wrapped >= len(texts) / 4
