"""Which rows of a table only add up others. With them, a column would come to twice its sum.

Totals are found by arithmetic, so in any language. But 100, 200 and 300 may be three sales, so a row is left out only
when something bears the arithmetic out: it lacks a label that its parts have, it is called a total, or so many digits
agree that it can be no accident. A row with arithmetic alone for it, or a name alone, is doubtful.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from duale_tui.documents.readers.workbooks import SheetRow, Value, as_text
from duale_tui.library.data.dates import is_date
from duale_tui.library.data.numbers import MARKS, amount, any_amount, duration, is_missing, may_depend_on_mark

_WORD = (
    r"(?:(?:grand|sub|sous|sotto)[- ]?)?"
    r"(?:totals?|totale|totaal|totalt|totaux|sum|summe|summa|suma|soma|gesamt|insgesamt|(?:gesamt|zwischen|end)summe"
    r"|razem|celkem|toplam|yhteensä|összesen|итого|всего|[合总總小][计計]|합계|소계|المجموع)"
)
_IS_TOTAL = re.compile(rf"{_WORD} ?:?", re.IGNORECASE)
_ENDS_IN_TOTAL = re.compile(rf"(?:.{{1,40}}\b)?{_WORD} ?:?", re.IGNORECASE)
_NAMES_A_TOTAL = re.compile(rf"(?:.{{1,40}}\b)?{_WORD} ?:?|{_WORD}\b.{{1,40}}", re.IGNORECASE)
"""As "Total North" does, but also the firm "Total Energies"."""
_AVERAGE = re.compile(r"(?:average|avg|mean|median|moyenne|durchschnitt|mittelwert|promedio|m[eé]dia|平均)\W*", re.I)
_SERIAL = re.compile(r"\d+|\b[A-Za-z]\b")
MAX_NESTING = 50
"""How many earlier totals a row's parts may reach back over, apart from the top of the table."""

_is_date = lru_cache(maxsize=10_000)(is_date)


class Totals(NamedTuple):
    certain: set[int]
    doubtful: set[int]
    trailing: set[int]
    """The rows below the last total, such as an average. Each set holds places in the list of rows."""


class _Row(NamedTuple):
    figures: dict[int, float]
    labels: dict[int, str]
    is_named: bool
    """Whether a label has a word for a total."""


@dataclass(slots=True)
class _Tally:
    """The rows so far that are no totals. What a run of rows adds up to is the difference between two tallies."""

    rows: int = 0
    sums: dict[int, float] = field(default_factory=dict)
    labelled: dict[int, int] = field(default_factory=dict)

    def add(self, row: _Row) -> None:
        self.rows += 1
        for place, figure in row.figures.items():
            self.sums[place] = self.sums.get(place, 0) + figure
        for place in row.labels:
            self.labelled[place] = self.labelled.get(place, 0) + 1

    def copy(self) -> "_Tally":
        return _Tally(self.rows, dict(self.sums), dict(self.labelled))


class _Match(NamedTuple):
    is_borne_out: bool
    lacks_label: bool
    is_whole_row: bool = True
    is_slight: bool = False
    """Whether it adds up only two rows, and is labelled as fully as they are. Alone, that shows nothing."""


def find_totals(rows: Sequence[SheetRow]) -> Totals:
    best = Totals(set(), set(), set())
    for parsed in _under_each_mark(rows):
        found = _judge(parsed)
        if not found.certain:  # Some reports put each total above its parts.
            upwards = _judge(parsed[::-1])
            certain, doubtful = ({len(rows) - 1 - index for index in each} for each in upwards[:2])
            found = Totals(certain, (found.doubtful | doubtful) - certain, set())
        best = max(best, found, key=lambda totals: (len(totals.certain), len(totals.doubtful)))
    return best


def is_named_total(row: SheetRow) -> bool:
    """Whether its one label is a word for a total. It is no data then, even if its figures do not add up."""
    if not any(isinstance(value, str) and _IS_TOTAL.fullmatch(value) for value in row.values):
        return False
    kinds = Counter(type(_read(value, ".")) for value in row.values)
    return kinds[str] == 1 and kinds[float] > 0


def _under_each_mark(rows: Sequence[SheetRow]) -> Iterator[list[_Row]]:
    """Yield the rows as figures and labels. If a value such as 1.234 depends on the decimal mark, yield both ways."""
    values = {value for row in rows for value in row.values}
    for mark in MARKS if may_depend_on_mark(values) else ".":
        read = {value: _read(value, mark) for value in values}
        names = {label for label in read.values() if isinstance(label, str) and _NAMES_A_TOTAL.fullmatch(label)}
        is_numbered = _counts_up([read[row.values[0]] for row in rows])
        parsed = []
        for row in rows:
            cells = [read[value] for value in row.values]
            if is_numbered and cells[0] is not None:  # Row 3 is not the total of rows 1 and 2.
                cells[0] = as_text(row.values[0])
            figures = {place: cell for place, cell in enumerate(cells) if isinstance(cell, float)}
            labels = {place: cell for place, cell in enumerate(cells) if isinstance(cell, str)}
            parsed.append(_Row(figures, labels, is_named=not names.isdisjoint(labels.values())))
        yield parsed


def _counts_up(cells: list[float | str | None]) -> bool:
    numbers = [cell for cell in cells if isinstance(cell, float)]
    return len(numbers) > 2 and all(second == first + 1 for first, second in pairwise(numbers))


def _read(value: Value, mark: str) -> float | str | None:
    if is_missing(value):
        return None
    number = amount(value, mark) or any_amount(value)
    if number:
        return float(number.number)
    length = duration(value)
    return as_text(value) if length is None else length.total_seconds() / 3600


def _judge(rows: list[_Row]) -> Totals:
    last = max((index for index, row in enumerate(rows) if row.figures), default=-1)
    # Sums with nothing to bear them out count only if they end every group of rows, down to the last.
    matches = _matches(rows, last, bare_from=0)
    if last not in matches and not all(match.is_borne_out or match.lacks_label for match in matches.values()):
        matches = _matches(rows, last, bare_from=last)
    if len(matches) == 1:
        matches = {index: match for index, match in matches.items() if not match.is_slight}
    # A missing label is evidence only if no other row lacks the same ones.
    others = [row for index, row in enumerate(rows) if index not in matches and row.figures]
    shapes_of_data = {frozenset(row.labels) for row in others}
    certain = {
        index
        for index, match in matches.items()
        if match.is_borne_out or (match.lacks_label and frozenset(rows[index].labels) not in shapes_of_data)
    }
    named = {index for index, row in enumerate(rows) if _looks_like_a_total(row, is_last=index == last)}
    possible = {index for index, match in matches.items() if match.is_whole_row}
    doubtful = (possible | named) - certain
    below = range(max(certain | doubtful) + 1, last + 1) if certain else ()
    return Totals(certain, doubtful, {index for index in below if rows[index].figures})


def _looks_like_a_total(row: _Row, *, is_last: bool) -> bool:
    if len(row.labels) != 1 or not row.figures:
        return False
    [label] = row.labels.values()
    if is_last:
        return row.is_named or bool(_AVERAGE.fullmatch(label))
    return row.is_named and bool(_ENDS_IN_TOTAL.fullmatch(label))


def _matches(rows: list[_Row], last: int, bare_from: int) -> dict[int, _Match]:
    """Return the rows that equal the sum of a run of rows above. Before `bare_from`, arithmetic alone is too little."""
    matches: dict[int, _Match] = {}
    most_labels = max((len(row.labels) for row in rows), default=0)
    tally, top = _Tally(), _Tally()
    starts: list[_Tally] = []  # where a run may begin: after a total or a heading
    group_start, group = top, None  # or where the first label last changed
    for index, row in enumerate(rows):
        if not row.figures:
            starts.append(tally.copy())
            continue
        match = None
        is_like_data = _is_labelled_like_data(row, most_labels)
        if index > 0 and not _is_plainly_data(row, rows[index - 1], rows[last], is_like_data=is_like_data):
            runs = [*reversed(starts[-MAX_NESTING:]), group_start, top]
            match = next(filter(None, (_match(row, start, tally, is_like_data=is_like_data) for start in runs)), None)
        if match and (match.is_borne_out or match.lacks_label or index >= bare_from):
            matches[index] = match
            starts.append(tally.copy())
            continue
        first_label = next(iter(row.labels.items()), None)
        if first_label != group and (group is None or first_label is None or first_label[0] <= group[0]):
            group_start, group = tally.copy(), first_label
        tally.add(row)
    return matches


def _is_labelled_like_data(row: _Row, most_labels: int) -> bool:
    """Whether it has several labels, and either a date or as many as any row."""
    if row.is_named or len(row.labels) < 2:
        return False
    return len(row.labels) == most_labels or any(map(_is_date, row.labels.values()))


def _is_plainly_data(row: _Row, previous: _Row, last: _Row, *, is_like_data: bool) -> bool:
    """Whether a row is the next of a series such as "Item 1" and "Item 2", or nothing sets it apart from data."""
    if is_like_data:
        # Such a row can be a total only by a word that we do not know. The last row would have that word too.
        place = max(row.labels)
        return row.labels[place] != last.labels.get(place) or row.labels[place] == previous.labels.get(place)
    if row.is_named or len(row.labels) != 1 or row.labels.keys() != previous.labels.keys():
        return False
    [label], [earlier] = row.labels.values(), previous.labels.values()
    return _SERIAL.sub("", label) == _SERIAL.sub("", earlier) or _is_date(label)


def _match(row: _Row, start: _Tally, end: _Tally, *, is_like_data: bool) -> _Match | None:
    parts = end.rows - start.rows
    differences = {
        place: abs(end.sums.get(place, 0) - start.sums.get(place, 0) - figure)
        for place, figure in row.figures.items()
        if figure
    }
    exact = [row.figures[place] for place, difference in differences.items() if difference < 0.005]
    # Each part may have been rounded by itself.
    is_near = any(gap <= min(parts / 2, abs(row.figures[place]) / 500) for place, gap in differences.items())
    if not parts or not (exact or is_near):
        return None
    if row.is_named:
        # With a label among its figures, the row may also belong to another table that stands beside this one.
        is_shared = len(row.labels) > 1 and any(min(row.figures) < place < max(row.figures) for place in row.labels)
        return _Match(is_borne_out=not is_shared, lacks_label=is_shared)
    is_whole_row = parts > 1 and len(exact) == len(differences)
    if is_like_data:
        return _Match(is_borne_out=False, lacks_label=False, is_slight=parts == 2) if is_whole_row else None
    full = {place for place, count in end.labelled.items() if count - start.labelled.get(place, 0) == parts}
    lacks_label = not full <= row.labels.keys()
    # Five digits that agree, as in 1234.5, would do so by chance in one table of 100,000.
    digits = sum(len(f"{abs(figure):.2f}".replace(".", "").strip("0")) for figure in set(exact))
    is_no_accident = parts > 1 and digits >= 5
    if is_no_accident or is_whole_row or (lacks_label and (parts > 1 or not row.labels)):
        return _Match(is_no_accident, lacks_label, is_whole_row)
    return None
