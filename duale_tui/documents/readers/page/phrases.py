"""Phrases, which are words with no wide gap or drawn line between them, and the rows that they stand in."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import reduce
from typing import NamedTuple

from duale_tui.documents.readers.document import one_line
from duale_tui.documents.readers.marks import Fragment, Look, marked

RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
UNSPACED_LETTER = re.compile("[\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]")
"""Of the scripts that put no spaces between words."""
UNSPACED_PAIR = re.compile(UNSPACED_LETTER.pattern * 2)

_FIGURE = re.compile(r"\W{0,4}(?:[A-Z]{3} ?)?\d[\d\W]*(?:[A-Za-z]{1,3}\W{0,3})?")
_ENDS_IN_FIGURE = re.compile(r"(?<![^\s($€£+−-])\d[\d.,/:%)]*$")
_STARTS_WITH_FIGURE = re.compile(r"[($€£+−-]{0,2}(?:(?<=[$€£]) )?\d")
_TAKES_EXPONENT = re.compile(r"(?<![\w.,])(?:10|[kcm]?m|ft|in)$|\d(?:[kcm]?m|ft)$")


class Box(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.top - self.bottom

    def holds(self, x: float, y: float) -> bool:
        return self.left <= x <= self.right and self.bottom <= y <= self.top

    def meets(self, other: "Box", within: float = 0) -> bool:
        apart = max(other.left - self.right, self.left - other.right, other.bottom - self.top, self.bottom - other.top)
        return apart <= within

    def around(self, other: "Box") -> "Box":
        left, bottom = min(self.left, other.left), min(self.bottom, other.bottom)
        return Box(left, bottom, max(self.right, other.right), max(self.top, other.top))


class Rule(NamedTuple):
    """A drawn line. It is `at` a height and runs from left to right, or is `at` an x and runs upwards."""

    at: float
    start: float
    end: float


@dataclass
class Rules:
    """Each list is sorted."""

    level: list[Rule] = field(default_factory=list)
    upright: list[Rule] = field(default_factory=list)

    def part_sideways(self, left: float, right: float, y: float) -> bool:
        return any(rule.start <= y <= rule.end for rule in _between(self.upright, left, right))

    def part_rows(self, above: "TextRow", below: "TextRow", x: float) -> bool:
        rules = _between(self.level, below.baseline + 0.6 * below.size, above.baseline)
        return any(rule.start <= x <= rule.end for rule in rules)


def _between(rules: list[Rule], low: float, high: float) -> list[Rule]:
    return rules[bisect_left(rules, (low,)) : bisect_right(rules, (high,))]


class Gap(Enum):
    """What the file itself has before a phrase."""

    NONE = auto()
    SPACE = auto()
    JUMP = auto()
    """No space, in a file that types them between words. So a gap there is the edge of a cell, however narrow."""


@dataclass(slots=True, eq=False)
class Phrase:
    fragments: list[Fragment]
    left: float
    right: float
    baseline: float
    size: float
    order: int
    """Its place in the order in which the page was drawn."""
    follows: Gap = Gap.NONE
    text: str = ""
    """Its characters, without marks."""

    def __post_init__(self) -> None:
        self.text = self.text or "".join(fragment.text for fragment in self.fragments)

    @property
    def box(self) -> Box:
        return Box(self.left, self.baseline - 0.2 * self.size, self.right, self.baseline + 0.8 * self.size)

    @property
    def is_figure(self) -> bool:
        return bool(_FIGURE.fullmatch(self.text))

    def written(self) -> str:
        is_plain = len(self.fragments) == 1 and self.fragments[0].look is Look.PLAIN
        return one_line(self.text if is_plain else marked(self.fragments))

    def overlaps(self, left: float, right: float) -> bool:
        return self.left < right and left < self.right


@dataclass(eq=False)
class TextRow:
    phrases: list[Phrase]
    """From left to right."""
    baseline: float
    size: float
    is_wrapped: bool = False
    """Whether it is known to hold only more lines of the cells above it."""


def joined(words: Iterable[Phrase], rules: Rules) -> list[Phrase]:
    """Join each word to the one before it, where they belong to one phrase."""
    phrases: list[Phrase] = []
    for word in words:
        if phrases and _belong_together(phrases[-1], word, rules):
            phrases[-1] = _join(phrases[-1], word)
        else:
            phrases.append(word)
    return phrases


def as_one(phrases: list[Phrase]) -> Phrase:
    return reduce(_join, phrases)


def rows_of(phrases: Iterable[Phrase]) -> list[TextRow]:
    """Return the rows from the top down."""
    rows: list[TextRow] = []
    longest = 0
    for phrase in sorted(phrases, key=lambda each: -each.baseline):
        if not rows or not _is_in_row(phrase, rows[-1]):
            rows.append(TextRow([], phrase.baseline, phrase.size))
            longest = 0
        row = rows[-1]
        row.phrases.append(phrase)
        if len(phrase.text) > longest:  # A raised digit comes first, and must not set the baseline.
            longest, row.baseline, row.size = len(phrase.text), phrase.baseline, phrase.size
    for row in rows:
        row.phrases.sort(key=lambda each: each.left)
    return rows


def _is_in_row(phrase: Phrase, row: TextRow) -> bool:
    drop = row.baseline - phrase.baseline
    smaller, larger = sorted((row.size, phrase.size))
    if drop > larger:
        return False
    if drop < 0.25 * smaller:
        return True
    is_below_another = any(each.overlaps(phrase.left + smaller / 2, phrase.right - smaller / 2) for each in row.phrases)
    return drop < min(0.5 * larger, 0.8 * smaller) and not is_below_another


def _gap(first: Phrase, second: Phrase) -> float:
    if second.left < first.left and RIGHT_TO_LEFT.search(first.text + second.text):
        return first.left - second.right
    return second.left - first.right


def _belong_together(first: Phrase, second: Phrase, rules: Rules) -> bool:
    size, gap = max(first.size, second.size), _gap(first, second)
    if abs(first.baseline - second.baseline) > 0.55 * size or gap < -0.8 * size:
        return False
    if gap < 0.15 * size and not first.text[-1].isdigit():  # one word, drawn in pieces
        return True
    is_between_figures = _STARTS_WITH_FIGURE.match(second.text) and _ENDS_IN_FIGURE.search(first.text[-30:])
    # A typewriter's space is twice as wide as others.
    is_typed = gap > 0.45 * size and _is_typed(first) and _is_typed(second)
    if second.follows is Gap.JUMP and gap > 0.25 * size and abs(first.baseline - second.baseline) < 0.2 * size:
        return False
    if is_between_figures:
        fits = -0.2 * size < gap < (0.9 if is_typed else 0.45) * size
    elif first.text.endswith(("(", "[")):  # a box to tick, or a blank to fill in
        fits = gap < 3 * size
    else:
        fits = gap < (1.5 if is_typed and not second.is_figure else 0.9) * size
    margin = 0.1 * size
    return fits and not rules.part_sideways(first.right - margin, second.left + margin, second.baseline + size / 3)


def _is_typed(phrase: Phrase) -> bool:
    """Whether every character is as wide as one of Courier, or of TeX's typewriter font."""
    pitch = (phrase.right - phrase.left) / len(phrase.text) / phrase.size
    return abs(pitch - 0.6) < 0.005 or abs(pitch - 0.525) < 0.002


def _join(first: Phrase, second: Phrase) -> Phrase:
    size, rise = max(first.size, second.size), second.baseline - first.baseline
    before, after = first.fragments, second.fragments
    is_spaced = second.follows is Gap.SPACE or _gap(first, second) > 0.15 * size
    if rise > 0.2 * size and second.size <= first.size and second.text[:1] not in ".,":
        after = _raised(second, first.text)
        is_spaced = _gap(first, second) > 0.25 * size
    elif rise < -0.2 * size and first.size < second.size and first.text.isdigit():
        is_spaced = True  # the number of a footnote, before its text
    elif first.text[-1].isdigit() and second.text[0].isdigit() and _are_apart(first, second):
        is_spaced = True
    is_struck = before[-1].look is after[0].look is Look.STRUCK
    space = [Fragment(" ", Look.STRUCK if is_struck else Look.PLAIN)] if is_spaced else []
    # A small character beside a large one is raised or lowered, and the large one is on the baseline.
    base = second if second.size > 1.1 * first.size and len(first.text) < 4 else first
    left, right = min(first.left, second.left), max(first.right, second.right)
    text = first.text + (" " if is_spaced else "") + second.text
    is_plain = len(before) == len(after) == 1 and before[0].look is after[0].look is Look.PLAIN
    fragments = [Fragment(text)] if is_plain else [*before, *space, *after]
    return Phrase(fragments, left, right, base.baseline, base.size, second.order, first.follows, text)


def _are_apart(first: Phrase, second: Phrase) -> bool:
    """Whether two runs of digits that touch are two numbers."""
    return abs(second.order - first.order) > 1 and abs(_gap(first, second)) > 0.03 * second.size


def _raised(phrase: Phrase, before: str) -> list[Fragment]:
    is_note = phrase.text.isdigit() and len(phrase.text) < 4 and not _TAKES_EXPONENT.search(before[-8:])
    look = Look.NOTE_MARK if is_note else Look.RAISED
    return [Fragment(each.text, each.look | look) for each in phrase.fragments]
