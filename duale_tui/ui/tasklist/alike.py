"""Shortens instructions that begin alike to the parts that tell them apart.

A script sends "Summarize the support ticket number 17 for Acme" thirty times with other values. Cut at the end, they
would all read the same. So the words at which an instruction parts from the others are kept, and shared ones give way.
"""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rich.cells import cell_len

# A word with the punctuation and spaces after it. Chinese and Japanese have no spaces, so each character is one.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"(?:[{_UNSPACED}]|[^\W_{_UNSPACED}]+|^)[\W_]*")
_LAST_CHARACTER = "\U0010ffff"
_MIN_LETTERS = 3


class _Fork(NamedTuple):
    """A word at which some other title, the same until then, goes another way."""

    position: int
    is_major: bool
    """Whether at least a third of those titles do."""
    letters: int
    """How many of its letters it takes to tell it from their words."""


class Titles:
    """All the titles of a list, each on one line."""

    def __init__(self, titles: Iterable[str]) -> None:
        # The space ends the last word, so that "ticket 1" is not taken for the start of "ticket 17".
        self._sorted = sorted({f"{title} " for title in titles})
        self._shortened: dict[tuple[str, int], str] = {}

    def shortened(self, title: str, width: int) -> str:
        """Return what to show of a title in `width` cells. It may be longer, if cutting its end loses no difference."""
        if (title, width) not in self._shortened:
            self._shortened[title, width] = self._shorten(title, width)
        return self._shortened[title, width]

    def _shorten(self, title: str, width: int) -> str:
        words = [word for word in _WORD.findall(f"{title} ") if word]
        forks = [*self._forks(words)]
        if not forks or cell_len(title) <= width:
            return title
        last = forks[-1].position
        if cell_len("".join(words[: last + 1])) <= width:
            return title
        major = [fork for fork in forks if fork.is_major or fork.position == last]
        kept = {fork.position for fork in major}
        if cell_len(_joined(words, kept)) > width:
            abbreviations = (text for text in _abbreviations(words, major) if cell_len(text) <= width)
            abbreviated = next(abbreviations, None)
            if abbreviated:
                return abbreviated
            kept = {last}

        def keep(index: int) -> bool:
            fits = 0 <= index < len(words) and cell_len(_joined(words, kept | {index})) <= width
            if fits:
                kept.add(index)
            return fits

        for index in (*(fork.position for fork in reversed(forks)), 0, last - 1, last + 1):
            keep(index)
        for further in (range(last + 1, len(words)), range(last)):
            for index in further:
                if not keep(index):
                    break
        return _joined(words, kept)

    def _forks(self, words: list[str]) -> Iterator[_Fork]:
        start, alike = "", len(self._sorted)
        for index, word in enumerate(words):
            still_alike = self._count_starting(start + word)
            if still_alike < alike:
                lengths = range(1, len(word) + 1)
                letters = next(count for count in lengths if self._count_starting(start + word[:count]) == still_alike)
                yield _Fork(index, 3 * still_alike <= 2 * alike, letters)
            if still_alike <= 1:
                return
            start, alike = start + word, still_alike

    def _count_starting(self, start: str) -> int:
        return bisect_left(self._sorted, start + _LAST_CHARACTER) - bisect_left(self._sorted, start)


def _abbreviations(words: list[str], forks: list[_Fork]) -> Iterator[str]:
    """Yield just these words, ever shorter. A number stays whole, since a part of one reads as another."""
    shortened = [*words]
    longest = max(len(words[fork.position]) for fork in forks)
    for length in range(longest, _MIN_LETTERS - 1, -1):
        for fork in forks:
            word, letters = words[fork.position].rstrip(), max(length, fork.letters)
            if word[:letters].isalpha() and word[letters : letters + 1].isalpha():
                shortened[fork.position] = word[:letters] + "…"
        yield _joined(shortened, {fork.position for fork in forks}).replace("……", "…")


def _joined(words: list[str], kept: set[int]) -> str:
    text, following = "", 0
    for index in sorted(kept):
        if index > following:
            text = text.rstrip() + "…"
        text, following = text + words[index], index + 1
    return text.rstrip() + ("…" if following < len(words) else "")
