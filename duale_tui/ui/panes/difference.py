"""The word-level difference between two answers, as marks on their pieces. No widgets, so it can run in a thread."""

import re
from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from duale_tui.ui.text.sections import Mark, Markdown

MAX_WORDS = 20_000
"""In each answer, counting punctuation. Comparing two of this length takes 50 MB."""
_MAX_CHARACTERS = 20 * MAX_WORDS

# Chinese and Japanese have no spaces, so each of their characters is a word.
_WORD = re.compile(r"\d+(?:[.,]\d+)+|[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+|\S")
_PHRASE = 4
"""This many words in a row are no coincidence."""


class _Word(NamedTuple):
    text: str
    piece: int
    start: int
    end: int


@dataclass
class Side:
    marks: dict[int, list[Mark]] = field(default_factory=lambda: defaultdict(list))
    """By piece."""
    words_only_here: int = 0
    anchors: list[float] = field(default_factory=lambda: [0.0])
    """Places in the reading, each of which matches the other side's of the same index."""


def difference(left: tuple[str, str | None], right: tuple[str, str | None]) -> tuple[Side, Side] | None:
    """Compare two answers, each given with its language, as they read on screen. None means that one is too long."""
    if max(len(left[0]), len(right[0])) > _MAX_CHARACTERS:
        return None
    sections, sides = (_scanned(*left), _scanned(*right)), (Side(), Side())
    words = [_words(section) for section in sections]
    if max(map(len, words)) > MAX_WORDS:
        return None
    runs = _common_runs(*([word.text for word in each] for each in words))
    for index, role in enumerate(("only left", "only right")):
        side, section, own, at = sides[index], sections[index], words[index], 0
        for run in runs:
            start, length = run[index], run[2]
            _mark(side, own[at:start], role)
            at = start + length
            if length >= _PHRASE:
                side.anchors += (section.starts[word.piece] + word.start for word in (own[start], own[at - 1]))
        _mark(side, own[at:], role)
        side.anchors.append(section.starts[-1])
    return sides


def _common_runs(a: list[str], b: list[str]) -> list[tuple[int, int, int]]:
    """Return where each run of a longest common subsequence starts in `a` and in `b`, and its length.

    This is the bit-parallel method, whose time depends only on the lengths. difflib's grows with the cube on text that
    repeats itself, as a table does: it took 42 s for 2,000 such words.
    """
    places: dict[str, int] = defaultdict(int)
    for index, word in enumerate(a):
        places[word] |= 1 << index
    # Bit i of rows[j] is 0 if a[i] lengthens the subsequence that a[:i] has in common with b[:j].
    every = (1 << len(a)) - 1
    rows = [every]
    for word in b:
        matched = rows[-1] & places.get(word, 0)
        rows.append(((rows[-1] + matched) | (rows[-1] - matched)) & every)

    runs: list[tuple[int, int, int]] = []
    i, j = len(a), len(b)
    while i and j:
        if a[i - 1] == b[j - 1]:
            length = runs.pop()[2] if runs and runs[-1][:2] == (i, j) else 0
            i, j = i - 1, j - 1
            runs.append((i, j, length + 1))
        elif rows[j] >> (i - 1) & 1:
            i -= 1
        else:
            j -= 1
    return runs[::-1]


def counterpart(reading: float, here: list[float], there: list[float]) -> float:
    """Return the place on the other side that goes with a place on this one, given the anchors of each."""
    at = max(1, min(bisect_right(here, reading), len(here) - 1))
    within = (reading - here[at - 1]) / max(1.0, here[at] - here[at - 1])
    return there[at - 1] + min(1.0, within) * (there[at] - there[at - 1])


def _scanned(text: str, language: str | None) -> Markdown:
    section = Markdown()
    section.replace(text, language)
    section.scan(whole=True)
    return section


def _words(section: Markdown) -> list[_Word]:
    pieces = range(len(section))
    return [_Word(found[0], piece, *found.span()) for piece in pieces for found in _WORD.finditer(section.text(piece))]


def _mark(side: Side, stretch: list[_Word], role: str) -> None:
    side.words_only_here += sum(word.text[0].isalnum() for word in stretch)
    for number, word in enumerate(stretch):
        marks = side.marks[word.piece]
        if number and stretch[number - 1].piece == word.piece:
            marks[-1] = marks[-1]._replace(end=word.end)
        else:
            marks.append(Mark(word.start, word.end, role))
