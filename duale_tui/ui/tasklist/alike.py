"""Shortens instructions that begin alike to the parts that tell them apart.

A script sends "Summarize the support ticket number 17 for Acme" thirty times with other values. Cut at the end, they
would all read the same. So the words at which an instruction parts from the others are kept, and shared ones give way.
"""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator

from rich.cells import cell_len

# A word with the punctuation and spaces after it. Chinese and Japanese have no spaces, so each character is one.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"(?:[{_UNSPACED}]|[^\W_{_UNSPACED}]+|^)[\W_]*")
_LAST_CHARACTER = "\U0010ffff"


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
        if not forks or cell_len(title) <= width or cell_len("".join(words[: forks[-1] + 1])) <= width:
            return title
        last = forks[-1]
        kept = {last}

        def keep(index: int) -> bool:
            fits = 0 <= index < len(words) and cell_len(_joined(words, kept | {index})) <= width
            if fits:
                kept.add(index)
            return fits

        for index in (*reversed(forks), 0, last - 1, last + 1):
            keep(index)
        for further in (range(last + 1, len(words)), range(last)):
            for index in further:
                if not keep(index):
                    break
        return _joined(words, kept)

    def _forks(self, words: list[str]) -> Iterator[int]:
        """Yield the index of each word at which some other title, the same until then, goes another way."""
        start, alike = "", len(self._sorted)
        for index, word in enumerate(words):
            start += word
            still_alike = bisect_left(self._sorted, start + _LAST_CHARACTER) - bisect_left(self._sorted, start)
            if still_alike < alike:
                yield index
            if still_alike <= 1:
                return
            alike = still_alike


def _joined(words: list[str], kept: set[int]) -> str:
    text, following = "", 0
    for index in sorted(kept):
        if index > following:
            text = text.rstrip() + "…"
        text, following = text + words[index], index + 1
    return text.rstrip() + ("…" if following < len(words) else "")
