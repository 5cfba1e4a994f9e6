"""Finding a run of words in a text, however the two were typeset. No word may differ, and none be added or dropped."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import accumulate

from duale_tui.text.words import CJK, folded

LONGEST_OMISSION = 1_500
"""How many letters an ellipsis may stand for."""
MOST_ATTEMPTS = 2_000

_UNSPACED = CJK + "\u0e01-\u0e4e"
"""Scripts without spaces, Thai too, in which each character counts as a word."""
# Python does not count combining accents or the vowel signs of Indic scripts as letters.
_LETTER = rf"(?:[^\W\d_{_UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0980-\u0dff])"
_TOKEN = (
    # Not words: a note's mark, a link's address, an HTML tag or entity.
    r"\[\^\w{1,20}\]|\]\([^()\s]{1,500}\)|</?(?:b|i|u|em|strong|br|sup|sub|mark) ?/?>|&\w{2,6};"
    rf"|({_LETTER}+(?:['’ʼ](?![sS]\b){_LETTER}+)*"
    r"|(?:(?<![\w.)%-])[-−–](?=[$€£]?\d))|(?:(?<![\w.])\.)?\d+(?:[.,/]\d+)*"
    # The marks round struck-out text count as words, so that no quotation runs into it as if it still stood.
    rf"|(?<!~)~~(?!~)|[{_UNSPACED}$¢£¥₠-₿%％‰§&+±=≠≤≥<]|(?<=\S )>|>(?=\d))"
)
_INSIDE_FIGURE = re.compile(r"(?<=\d)[–:]\d|(?<=\d)(?<![\d.,]\d{3})(?<![.,]\d)(?<![.,]\d\d)[ \xa0\u202f]\d{3}(?!\d)")
"""It matches after the 30 of "30–60", and after the 1 of "1 500"."""
_FIGURE_SUFFIX = re.compile(r"(?<=\d)(?:\s?[%％‰]|[a-z¼-¾]|[KMB]\b)")
_NEGATIONS = frozenset({"not", "no", "never", "neither", "nor", "non", "nicht", "kein", "keine", "不"})
_BROKEN_WORD = re.compile(r"[-‐‑]\s+|[\xad\u200b-\u200d\u2060]\s*|\*{1,3}|[\[\]]")
"""What may stand inside one word: a hyphen at the end of a line, an invisible mark, emphasis, or "[t]he"."""
_ELLIPSIS = re.compile(r"…|\.(?: ?\.){2,}")
_PLAIN = str.maketrans("’ʼ−–", "''--")


class WordFinder:
    """It searches the words joined without spaces, which is fast, then checks that they divide alike."""

    def __init__(self, text: str, start: int, end: int, leave_out: Iterable[tuple[int, int]] = ()) -> None:
        self._text = text
        edges = [start, *(edge for span in leave_out for edge in span), end]
        stretches = zip(edges[::2], edges[1::2], strict=True)
        tokens = re.compile(_TOKEN)  # not at import, since its wide classes of letters take milliseconds
        self._spans = [each.span() for stretch in stretches for each in tokens.finditer(text, *stretch) if each[1]]
        words = [folded(text[first:last]).translate(_PLAIN) for first, last in self._spans]
        self._joined = "".join(words)
        self._starts = [0, *accumulate(map(len, words))]

    def __len__(self) -> int:
        return len(self._spans)

    def find(self, words: str) -> tuple[int, int] | None:
        """Return the span of the first place that has `words`. An ellipsis in them stands for any short stretch."""
        parts = [finder for part in _ELLIPSIS.split(words) if (finder := WordFinder(part, 0, len(part)))]
        if not parts:
            return None
        for first, last in self._places(parts[0], 0, len(self._joined)):
            for part in parts[1:]:
                position = self._starts[last]
                resumed = self._places(part, position, position + LONGEST_OMISSION)
                # "is … liable" is no quotation of "is not liable".
                last = next((end for start, end in resumed if start == last or not self._is_negated(start)), 0)
                if not last:
                    break
            else:
                return self._spans[first][0], self._spans[last - 1][1]
        return None

    def _places(self, part: "WordFinder", earliest: int, latest: int) -> Iterator[tuple[int, int]]:
        """Yield the number of the first word of each place that has `part`, and of the word after its last."""
        position = earliest - 1
        for _ in range(MOST_ATTEMPTS):
            if (position := self._joined.find(part._joined, position + 1, latest + len(part._joined))) < 0:
                return
            end = position + len(part._joined)
            first, last = bisect_left(self._starts, position), bisect_left(self._starts, end)
            if (self._starts[first], self._starts[last]) != (position, end):
                continue
            if self._splits_word(first) or self._splits_word(last):
                continue
            if _FIGURE_SUFFIX.match(self._text, self._spans[last - 1][1]):  # "$5" is not in "$5m".
                continue
            here = {self._starts[n] - position: n for n in range(first + 1, last)}
            there = {part._starts[n]: n for n in range(1, len(part))}
            if all(self._joins(here[at]) for at in here.keys() - there.keys()) and all(
                part._joins(there[at]) for at in there.keys() - here.keys()
            ):
                yield first, last

    def _splits_word(self, word: int) -> bool:
        """Whether a cut before this word would part "non-exclusive", "un- able" or a figure."""
        if not 0 < word < len(self):
            return False
        is_hyphenated = self._gap(word).rstrip() in ("-", "‐", "‑", "\xad")
        return is_hyphenated or bool(_INSIDE_FIGURE.match(self._text, self._spans[word - 1][1]))

    def _is_negated(self, word: int) -> bool:
        return self._joined[self._starts[word - 1] : self._starts[word]] in _NEGATIONS

    def _joins(self, word: int) -> bool:
        """Whether this word may be the second half of the one before it."""
        return bool(_BROKEN_WORD.fullmatch(self._gap(word))) and self._joined[self._starts[word]].isalpha()

    def _gap(self, word: int) -> str:
        return self._text[self._spans[word - 1][1] : self._spans[word][0]]
