"""The tables among a region's rows. A table is two or more rows whose phrases keep to the same columns."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import pairwise
from statistics import median, median_low

from duale_tui.documents.readers.marks import Fragment
from duale_tui.documents.readers.page.bands import top_aligned
from duale_tui.documents.readers.page.phrases import RIGHT_TO_LEFT, Box, Phrase, Rules, TextRow, joined

MAX_COLUMNS = 100

_Cells = list[list[Phrase]]
"""One row of the page: the phrases in each column."""

_YEAR = re.compile(r"(?:19|20)\d\d")
_MARKER = re.compile(
    r"""
      [^\w$€£] | o | \[[\w ]*\] | \([ xX]*\)        # a bullet, a reference or a box to tick
    | \(? (?:\d{1,3}(?:\.\d{1,3})* | [a-zA-Z] | [ivxIVX]{1,5}) [.)]{1,2}
    | \d{1,2} (?:\.\d{1,2})*
    """,
    re.VERBOSE,
)


@dataclass(eq=False)
class Line:
    text: str
    box: Box
    """Its bottom is the baseline."""
    level: int = 0
    """Its level as a heading, if a bookmark names it."""
    ends_in_split_word: bool = False
    limit: float = math.inf
    """The right edge of the page's column that it is in."""


@dataclass
class _Column:
    left: float
    right: float
    rows: set[int] = field(default_factory=set)
    """Those with a phrase that is in this column alone."""
    has_figures: bool = False

    @property
    def is_only_a_header(self) -> bool:
        return max(self.rows) < 3 and not self.has_figures


@dataclass(eq=False)
class Grid:
    rows: list[list[list[Line]]]
    """Each cell has its lines."""
    box: Box
    columns: list[_Column]


def line_of(phrases: list[Phrase]) -> Line:
    longest = max(phrases, key=lambda each: len(each.text))
    ordered = phrases[::-1] if RIGHT_TO_LEFT.search(longest.text) else phrases
    text = ordered[0].written()
    for before, phrase in pairwise(ordered):
        # With only a space between them, 12 and 345 could be read as one number.
        are_two_figures = before.text[-1].isdigit() and phrase.text[0].isdigit()
        text += (" | " if are_two_figures else " ") + phrase.written()
    right = max(each.right for each in phrases)
    return Line(text.strip(), Box(phrases[0].left, longest.baseline, right, longest.baseline + 1.15 * longest.size))


def lines_and_grids(region: list[TextRow], rules: Rules, continued: Grid | None = None) -> Iterator[Line | Grid]:
    """`continued` is the table that ends the page before, which these rows may go on with."""
    rows = list(top_aligned([TextRow(joined(row.phrases, rules), row.baseline, row.size) for row in region], rules))
    limit = max((row.phrases[-1].right for row in rows), default=0)
    start = 0
    while start < len(rows):
        stop = _end_of_table(rows, start, rules)
        grid = _grid(rows[start:stop], rules, continued if start < 3 else None) if _has_cells(rows[start]) else None
        if grid:
            continued = None
            yield grid
        else:
            yield from (replace(line_of(row.phrases), limit=limit) for row in rows[start:stop])
        start = stop


def _has_cells(row: TextRow) -> bool:
    """A clause's number or a bullet stands apart from its text, and is still no cell."""
    first, *others = row.phrases
    if len(others) == 1 and _MARKER.fullmatch(first.text) and not others[0].is_figure:
        return others[0].left - first.right > 5 * row.size
    return bool(others)


def _end_of_table(rows: list[TextRow], start: int, rules: Rules) -> int:
    """Return the index after the last row that keeps to the columns of those from `start` on."""
    if not _has_cells(rows[start]):
        return start + 1
    fullest = last = rows[start]
    stop = start + 1
    steps: list[float] = []
    for index in range(start + 1, len(rows)):
        above, row = rows[index - 1], rows[index]
        step, size = above.baseline - row.baseline, max(fullest.size, last.size)
        is_ruled = rules.part_rows(above, row, fullest.phrases[0].right + size / 2)
        if row.is_wrapped or (stop == index and _is_in_same_box(above, row, fullest, rules)):
            stop = index + 1
            continue
        is_alike = len(row.phrases) > 2 and step > 3.3 * size and _fits(row, fullest) and not _is_set_off(step, steps)
        if step > (6 if is_ruled or is_alike else 3.3) * size or index - stop > 5:
            break
        if _has_cells(row):
            is_after_pause = index > stop or _is_set_off(step, steps)
            shares_gutter = _shares_gutter(row, last) or _shares_gutter(row, fullest)
            if not (_fits(row, fullest) if is_after_pause else shares_gutter):
                break
            last, stop = row, index + 1
            fullest = max(fullest, row, key=lambda each: len(each.phrases))
        elif row.size > 1.15 * size:
            break
        elif _spans_columns(row, last if len(last.phrases) == 2 else fullest):
            # A note may run across a wide table, between two of its rows.
            if len(fullest.phrases) < 4 or index > stop:
                break
        elif stop == index and _may_be_wrapped(row, last, step / size):
            stop = index + 1
        steps.append(step)
    return stop


def _is_set_off(step: float, steps: list[float]) -> bool:
    return bool(steps) and step > 1.5 * median_low(steps[-9:])


def _is_in_same_box(above: TextRow, row: TextRow, fullest: TextRow, rules: Rules) -> bool:
    """Whether a line has a drawn wall to its left, and nothing drawn between it and the line above."""
    first = row.phrases[0]
    heights = above.baseline + 1, row.baseline + 1
    is_walled = all(rules.part_sideways(fullest.phrases[0].right, first.left, y) for y in heights)
    return is_walled and not rules.part_rows(above, row, first.left - 1.5)


def _shares_gutter(row: TextRow, other: TextRow) -> bool:
    return any(
        min(second.left, other_second.left) - max(first.right, other_first.right) > 0
        for first, second in pairwise(row.phrases)
        for other_first, other_second in pairwise(other.phrases)
    )


def _fits(row: TextRow, other: TextRow) -> bool:
    """Whether two rows have the same columns, though either may leave some empty."""
    fewer, more = sorted((row.phrases, other.phrases), key=len)
    matches = [[each for each in more if each.overlaps(phrase.left, phrase.right)] for phrase in fewer]
    if len(fewer) == len(more) and all(found == [each] for found, each in zip(matches, more, strict=True)):
        return True
    aligned = sum(len(found) == 1 and _line_up(found[0], each) for found, each in zip(matches, fewer, strict=True))
    is_narrower_above = len(row.phrases) > len(other.phrases) + 2
    return aligned > len(fewer) / 2 and not (is_narrower_above and aligned < len(fewer))


def _line_up(first: Phrase, second: Phrase) -> bool:
    left, right = first.left - second.left, first.right - second.right
    return min(abs(left), abs(right), abs(left + right) / 2) < 0.6 * first.size


def _spans_columns(row: TextRow, other: TextRow) -> bool:
    left, right = row.phrases[0].left, row.phrases[-1].right
    return sum(each.overlaps(left, right) for each in other.phrases) > 1


def _may_be_wrapped(row: TextRow, above: TextRow, step: float) -> bool:
    first = row.phrases[0]
    if first.left > above.phrases[0].right:
        return step < 2.2
    return step < 1.5 and not (first.text[0].isupper() or first.text[0].isdigit())


def _grid(rows: list[TextRow], rules: Rules, continued: Grid | None) -> Grid | None:
    if continued and _continues(rows, continued):
        columns = continued.columns
        header = [[[Line(each.text, each.box) for each in cell] for cell in continued.rows[0]]]
    else:
        columns, header = _columns(rows), []
        if not _is_table(rows, columns, rules):
            return None
    cells = [_cells(row, columns) for row in rows]
    lines = [
        [[line_of(each[place]) for each in group if each[place]] for place in range(len(columns))]
        for group in _table_rows(rows, cells, columns, rules)
    ]
    if not header and _has_two_headers(rows) and len(lines) == len(rows):
        lines[:2] = [_as_one_header(rows[0], lines[1], columns)]
    box = reduce(Box.around, (phrase.box for row in rows for phrase in row.phrases))
    return Grid([*header, *lines], box, columns)


def _has_two_headers(rows: list[TextRow]) -> bool:
    """Whether the first row only groups the columns that the second one names."""
    if len(rows) < 3 or len(rows[0].phrases) >= len(rows[1].phrases) - 1:
        return False
    are_labels = not any(each.is_figure and not _YEAR.fullmatch(each.text) for each in rows[1].phrases)
    return are_labels and any(each.is_figure for each in rows[2].phrases)


def _is_centred_group(phrase: Phrase, rows: list[TextRow]) -> bool:
    """Whether a phrase of the first row stands over the gap between two names, and so groups their columns."""
    return _has_two_headers(rows) and any(
        abs(first.left + second.right - phrase.left - phrase.right) < 2 * phrase.size
        for first, second in pairwise(rows[1].phrases)
    )


def _as_one_header(groups: TextRow, names: list[list[Line]], columns: list[_Column]) -> list[list[Line]]:
    """Only a table's first row is repeated in each of its passages, so it has to name the columns."""
    for phrase in groups.phrases:
        following = sum(column.left < phrase.left for column in columns)
        neighbours = range(max(following - 1, 0), min(following + 1, len(columns)))
        for place in _places(phrase, columns) or neighbours:
            names[place].insert(max(len(names[place]) - 1, 0), line_of([phrase]))
    return names


def _continues(rows: list[TextRow], grid: Grid) -> bool:
    """Whether these rows have no header of their own, and keep to the columns of a table that has one."""
    header = " ".join(line.text for cell in grid.rows[0] for line in cell)
    if len(grid.columns) < 3 or not all(grid.rows[0][1:]) or re.search(r"\d[.,]\d|(?<!\d)\d{1,3}(?!\d)", header):
        return False
    places = [[_places(phrase, grid.columns) for phrase in row.phrases] for row in rows]
    keeps_to_them = all(len(each) == 1 for row in places for each in row)
    is_one_to_a_column = all(len({tuple(each) for each in row}) == len(row) for row in places)
    return keeps_to_them and is_one_to_a_column and any(each.is_figure for each in rows[0].phrases[1:])


def _places(phrase: Phrase, columns: list[_Column]) -> list[int]:
    return [place for place, each in enumerate(columns) if phrase.overlaps(each.left, each.right)]


def _places_or_nearest(phrase: Phrase, columns: list[_Column]) -> list[int]:
    return _places(phrase, columns) or [min(range(len(columns)), key=lambda n: abs(columns[n].left - phrase.left))]


def _columns(rows: list[TextRow]) -> list[_Column]:
    """The fullest rows set the columns, so that a heading over several of them joins none."""
    columns: list[_Column] = []
    spanning: list[Phrase] = []
    for index, row in sorted(enumerate(rows), key=lambda each: (-len(each[1].phrases), -each[0])):
        for phrase in row.phrases:
            places = _places(phrase, columns)
            if len(places) > 1:
                spanning.append(phrase)
            elif places:
                column = columns[places[0]]
                column.left, column.right = min(column.left, phrase.left), max(column.right, phrase.right)
                column.rows.add(index)
                column.has_figures |= phrase.is_figure
            elif len(columns) < MAX_COLUMNS and not (index == 0 and _is_centred_group(phrase, rows)):
                columns.append(_Column(phrase.left, phrase.right, {index}, phrase.is_figure))
    columns.sort(key=lambda each: each.left)
    merged = columns[:1]
    for column in columns[1:]:
        before = merged[-1]
        if _are_one_column(before, column, spanning, rows):
            before.right = column.right
            before.rows |= column.rows
            before.has_figures |= column.has_figures
        else:
            merged.append(column)
    return merged


def _are_one_column(first: _Column, second: _Column, spanning: list[Phrase], rows: list[TextRow]) -> bool:
    together = first.rows & second.rows
    if not together and (first.is_only_a_header or second.is_only_a_header):
        return True  # A header is at the left of its column, and the figures at the right.
    if together and second.left - first.right < 4 * rows[0].size:  # a currency sign that is set apart
        phrases = (each for index in first.rows for each in rows[index].phrases)
        if {each.text for each in phrases if each.overlaps(first.left, first.right)} <= set("$€£¥"):
            return True
    across = sum(each.left < first.right and second.left < each.right for each in spanning)
    return across > len(together)  # The gap was only a wide space in justified text.


def _is_table(rows: list[TextRow], columns: list[_Column], rules: Rules) -> bool:
    with_cells = [row for row in rows if _has_cells(row)]
    counts = Counter(index for column in columns for index in column.rows)
    if len(with_cells) < 2 or sum(count > 1 for count in counts.values()) < 2:
        return False
    # Wide spaces in justified prose may fall below each other by chance.
    pairs = [(row, *pair) for row in with_cells for pair in pairwise(row.phrases)]
    gap = median((second.left - first.right) / row.size for row, first, second in pairs)
    has_figures = sum(second.is_figure for *_, second in pairs) > len(pairs) / 3
    is_walled = any(rules.part_sideways(first.right, second.left, row.baseline) for row, first, second in pairs)
    starts = Counter(round(second.left) for *_, second in pairs)
    return gap > 1.8 or has_figures or is_walled or max(starts.values()) >= max(3, len(with_cells) / 2)


def _cells(row: TextRow, columns: list[_Column]) -> _Cells:
    cells: _Cells = [[] for _ in columns]
    for phrase in row.phrases:
        places = _places_or_nearest(phrase, columns)
        words = phrase.text.split()
        if len(words) == len(places) > 1 and phrase.is_figure and phrase.written() == phrase.text:
            for place, word in zip(places, words, strict=True):  # Wide figures left only a space between cells.
                cells[place].append(replace(phrase, fragments=[Fragment(word)], text=word))
            continue
        cells[next((place for place in places if not cells[place]), places[0])].append(phrase)
    return cells


def _table_rows(rows: list[TextRow], cells: list[_Cells], columns: list[_Column], rules: Rules) -> list[list[_Cells]]:
    """Group the rows of the page into those of the table, whose cells may wrap over several lines."""
    middles = [(column.left + column.right) / 2 for column in columns]
    # A line under a word is below that word alone. One under a row starts before its text, or is below several cells.
    is_ruled = [
        rules.part_rows(above, row, row.phrases[0].left - 1.5)
        or all(rules.part_rows(above, row, x) for x in middles[-2:])
        for above, row in pairwise(rows)
    ]
    is_boxed = rules.part_sideways(middles[0], middles[-1], rows[0].baseline + 1) and any(is_ruled)
    groups = [[cells[0]]]
    for index, (above, row) in enumerate(pairwise(rows)):
        step = (above.baseline - row.baseline) / row.size
        is_in_box = is_boxed and not cells[index + 1][0] and not any(each.is_figure for each in row.phrases)
        may_wrap = is_in_box or _wraps(groups[-1], cells[index + 1], columns, step, sum(is_ruled) > 1)
        if row.is_wrapped or (may_wrap and not is_ruled[index]):
            groups[-1].append(cells[index + 1])
        else:
            groups.append([cells[index + 1]])
    return groups


def _wraps(group: list[_Cells], cells: _Cells, columns: list[_Column], step: float, has_rules: bool) -> bool:
    """Whether `cells` holds more of the cells in `group`, and is no row of its own."""
    stacked: list[tuple[Phrase, Phrase, _Column]] = []
    fills_empty_cell = False
    for place, cell in enumerate(cells):
        last = next((each[place] for each in reversed(group) if each[place]), None)
        if cell and last:
            stacked.append((last[-1], cell[0], columns[place]))
        elif cell:
            fills_empty_cell = True
    if any(above.is_figure and below.is_figure for above, below, _ in stacked):
        return False
    if sum(map(bool, cells)) == len(stacked) == 1 and not cells[0] and not stacked[0][1].is_figure:
        return step < 2.2  # More text beside the same label.
    if step > 1.6:
        return False
    if step < 0.85 and not stacked:  # A short cell is centred beside a tall one.
        return True
    for above, below, column in stacked:
        next_word = (len(below.text.partition(" ")[0]) + 2) * 0.55 * below.size
        if column.right - above.right + max(above.left - column.left - 3 * below.size, 0) > next_word:
            return False
    goes_on = bool(stacked) and all(below.text[0].islower() for _, below, _ in stacked)
    in_first_column = bool(cells[0]) and any(each[0] for each in group)
    if fills_empty_cell:  # A label may wrap, with its amount on its last line.
        return step < 0.85 or (goes_on and sum(map(bool, group[-1])) == 1)
    if len(stacked) == sum(map(any, zip(*group, strict=True))):  # Every cell would wrap, so it may be a row.
        are_phrases = all(" " in above.text for above, _, _ in stacked)
        return goes_on and are_phrases and any(cell[0].text[0].isupper() for cell in group[0] if cell)
    is_text = all(not below.is_figure for _, below, _ in stacked)
    return has_rules or goes_on or (is_text and not in_first_column)
