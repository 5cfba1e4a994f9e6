"""The word-level difference between two answers, as marks on their pieces. No widgets, so it can run in a thread."""

import re
from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import NamedTuple

from duale_tui.ui.markdown.sections import Mark, Markdown

MAX_COMPARED = 100_000
"""Characters of each answer, about 17,000 words. The work grows with the square of it."""

# Chinese and Japanese have no spaces, so each of their characters is a word.
_WORD = re.compile(r"\d+(?:[.,]\d+)+|[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+|\S")
_EXACT_UP_TO = 2_000
"""In a text of more words than this, a match does not start at a very common one."""
_ANCHOR_WORDS = 4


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


def difference(left: tuple[str, str | None], right: tuple[str, str | None]) -> tuple[Side, Side]:
    """Compare two answers, each given with its language, as they read on screen."""
    sections, sides = (_scanned(*left), _scanned(*right)), (Side(), Side())
    words = [_words(section) for section in sections]
    a, b = ([word.text for word in each] for each in words)
    for kind, *bounds in SequenceMatcher(None, a, b, autojunk=len(b) > _EXACT_UP_TO).get_opcodes():
        stretches = words[0][bounds[0] : bounds[1]], words[1][bounds[2] : bounds[3]]
        for side, section, stretch, role in zip(sides, sections, stretches, ("only left", "only right"), strict=True):
            if kind != "equal":
                _mark(side, stretch, role)
            elif len(stretch) >= _ANCHOR_WORDS:
                side.anchors += (section.starts[word.piece] + word.start for word in (stretch[0], stretch[-1]))
    for side, section in zip(sides, sections, strict=True):
        side.anchors.append(section.starts[-1])
    return sides


def counterpart(reading: float, here: list[float], there: list[float]) -> float:
    """Return the place on the other side that goes with a place on this one, given the anchors of each."""
    at = max(1, min(bisect_right(here, reading), len(here) - 1))
    within = (reading - here[at - 1]) / max(1.0, here[at] - here[at - 1])
    return there[at - 1] + min(1.0, within) * (there[at] - there[at - 1])


def _scanned(text: str, language: str | None) -> Markdown:
    section = Markdown()
    section.replace(text, language)
    section.scan("middle")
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
