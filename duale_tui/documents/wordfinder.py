"""Finding a run of words in a text, however the two were typeset. No word may differ, and none be added or dropped."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import accumulate, islice

from duale_tui.documents.readers import Span
from duale_tui.text.words import ELLIPSIS, FUNCTION_WORDS, NEGATIONS, UNSPACED, folded

MAX_OMISSION = 1_500
"""How many letters an ellipsis may stand for."""
MAX_ATTEMPTS = 2_000
MAX_COMPARED = 50

# Python does not count combining accents or the vowel signs of Indic scripts as letters.
_LETTER = rf"(?:[^\W\d_{UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0980-\u0dff])"
# In a script without spaces, each character counts as a word.
_TOKEN = re.compile(
    # Not words: a note's mark, a link's address, an HTML tag or entity.
    r"\[\^\w{1,20}\]|(?<=[.!?]) ?\[\d{1,3}\]|\]\([^()\s]{1,500}\)|</?(?:b|i|u|em|strong|br|sup|sub|mark) ?/?>|&\w{2,6};"
    rf"|({_LETTER}+(?:['’ʼ](?![sS]\b){_LETTER}+)*"
    r"|(?:(?<![\w.)%-])[-−–](?=[$€£]?\d))|(?:(?<![\w.])\.)?\d+(?:[.,/]\d+)*"
    # The marks round struck-out text count as words, so that no quotation runs into it as if it still stood.
    rf"|(?<!~)~~(?!~)|[{UNSPACED}$¢£¥₠-₿%％‰§&+±=≠≤≥<]|(?<=\S )>|>(?=\d))"
)
_INSIDE_FIGURE = re.compile(r"(?<=\d)[–:]\d|(?<=\d)(?<![\d.,]\d{3})(?<![.,]\d)(?<![.,]\d\d)[ \xa0\u202f]\d{3}(?!\d)")
"""It matches after the 30 of "30–60", and after the 1 of "1 500"."""
_FIGURE_SUFFIX = re.compile(r"(?<=\d)(?:\s?[%％‰]|[a-z¼-¾]|[KMB]\b)")
_OPENS_BRACKET, _CLOSES_BRACKET = re.compile(r"\( ?(?:[$€£¥] ?)?\Z"), re.compile(r" ?[%kKmM€]? ?\)")
_IN_WORDS = re.compile(
    r"one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
    r"|hundred|thousand|\w+illion|half|(?:per)?cents?|dollars?|euros?|pounds?|sterling|francs?|only"
)
"""The last word of an amount that a contract writes out, before it gives the figure in brackets."""
_BROKEN_WORD = re.compile(r"[-‐‑]\s+|[\xad\u200b-\u200d\u2060]\s*|\*{1,3}|[\[\]]")
"""What may stand inside one word: a hyphen at the end of a line, an invisible mark, emphasis, or "[t]he"."""
_PLAIN = str.maketrans("’ʼ−–", "''--")


class WordFinder:
    """It searches the words joined without spaces, which is fast, then checks that they divide alike."""

    def __init__(self, text: str, start: int, end: int, leave_out: Iterable[tuple[int, int]] = ()) -> None:
        self._text = text
        edges = [start, *(edge for span in leave_out for edge in span), end]
        stretches = zip(edges[::2], edges[1::2], strict=True)
        self._spans = [each.span() for stretch in stretches for each in _TOKEN.finditer(text, *stretch) if each[1]]
        words = [folded(text[first:last]).translate(_PLAIN) for first, last in self._spans]
        self._joined = "".join(words)
        self._starts = [0, *accumulate(map(len, words))]

    def __len__(self) -> int:
        return len(self._spans)

    def find(self, words: str) -> list[Span]:
        """Return where `words` stand, as a span for each part between their ellipses. It is empty if they do not.

        An ellipsis stands for any short stretch. Of several places, this is the first that leaves out least.
        """
        finders = (WordFinder(part, 0, len(part)) for part in ELLIPSIS.split(words))
        parts = [finder for finder in finders if len(finder)]
        if not parts:
            return []
        starts = self._places(parts[0], 0, len(self._joined))
        places = filter(None, (self._completed(start, parts[1:]) for start in starts))
        shortest = min(islice(places, MAX_COMPARED), key=lambda place: place[-1][1] - place[0][0], default=[])
        return [(self._spans[first][0], self._spans[last - 1][1]) for first, last in shortest]

    def _completed(self, start: tuple[int, int], later_parts: list["WordFinder"]) -> list[tuple[int, int]]:
        """Return the place of each part, if they all follow the one at `start`."""
        places = [start]
        for part in later_parts:
            end = places[-1][1]
            resumed = self._places(part, self._starts[end], self._starts[end] + MAX_OMISSION)
            # "is … liable" is no quotation of "is not liable".
            place = next((each for each in resumed if each[0] == end or not self._is_negated(each[0])), None)
            if place is None:
                return []
            places.append(place)
        return places

    def _places(self, part: "WordFinder", earliest: int, latest: int) -> Iterator[tuple[int, int]]:
        """Yield the number of the first word of each place that has `part`, and of the word after its last."""
        position = earliest - 1
        for _ in range(MAX_ATTEMPTS):
            position = self._joined.find(part._joined, position + 1, latest + len(part._joined))
            if position < 0:
                return
            end = position + len(part._joined)
            first, last = bisect_left(self._starts, position), bisect_left(self._starts, end)
            if (self._starts[first], self._starts[last]) != (position, end):
                continue
            if self._splits_word(first) or self._splits_word(last):
                continue
            if _FIGURE_SUFFIX.match(self._text, self._spans[last - 1][1]):  # "$5" is not in "$5m".
                continue
            here = {self._starts[n] - position: n for n in range(first, last)}
            there = {part._starts[n]: n for n in range(len(part))}
            if (
                all(self._joins(here[at]) for at in here.keys() - there.keys())
                and all(part._joins(there[at]) for at in there.keys() - here.keys())
                and all(self._has_sign_of(here[at], part, there[at]) for at in here.keys() & there.keys())
            ):
                yield first, last

    def _has_sign_of(self, word: int, other: "WordFinder", other_word: int) -> bool:
        """Accounts put a negative amount in brackets, so those are not mere punctuation."""
        if not self._word(word)[-1:].isdigit():
            return True
        is_bracketed = self._is_bracketed(word)
        if is_bracketed == other._is_bracketed(other_word):
            return True
        return not (self._is_amount(word) if is_bracketed else other._is_amount(other_word))

    def _is_bracketed(self, word: int) -> bool:
        start, end = self._spans[word]
        return bool(
            _OPENS_BRACKET.search(self._text, max(0, start - 4), start) and _CLOSES_BRACKET.match(self._text, end)
        )

    def _is_amount(self, word: int) -> bool:
        """Whether a figure in brackets is one, and neither the number of an item nor the 30 of "thirty (30)"."""
        earlier = [self._word(n) for n in range(max(0, word - 2), word)]
        has_currency = bool(earlier) and earlier[-1] in "$€£¥"
        before = "".join(earlier[:-1] if has_currency else earlier[-1:])
        if _IN_WORDS.fullmatch(before):
            return False
        is_in_table = word > 0 and "|" in self._gap(word)
        follows_verb = before in FUNCTION_WORDS and before not in ("and", "or") and self._gap(word).strip() == "("
        return has_currency or is_in_table or follows_verb or not self._word(word).isdigit()

    def _word(self, number: int) -> str:
        return self._joined[self._starts[number] : self._starts[number + 1]]

    def _splits_word(self, word: int) -> bool:
        """Whether a cut before this word would part "non-exclusive", "un- able" or a figure."""
        if not 0 < word < len(self):
            return False
        is_hyphenated = self._gap(word).rstrip() in ("-", "‐", "‑", "\xad")
        return is_hyphenated or bool(_INSIDE_FIGURE.match(self._text, self._spans[word - 1][1]))

    def _is_negated(self, word: int) -> bool:
        return self._word(word - 1) in NEGATIONS

    def _joins(self, word: int) -> bool:
        """Whether this word may be the second half of the one before it."""
        return bool(_BROKEN_WORD.fullmatch(self._gap(word))) and self._joined[self._starts[word]].isalpha()

    def _gap(self, word: int) -> str:
        return self._text[self._spans[word - 1][1] : self._spans[word][0]]
