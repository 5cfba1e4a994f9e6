"""Which documents some words name.

"The notice period in the Acme contract" names acme-supply.pdf, and "the price of a late delivery" does not name
price-schedule.md, though each shares one word with the file's name. The difference is that other documents talk about
prices too. So words name a document if they spell out its whole name, or if they are written as a name is, and
are part of few names and few other texts.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from difflib import get_close_matches
from functools import lru_cache
from itertools import accumulate
from pathlib import PurePosixPath
from typing import TypeVar
from unicodedata import combining, normalize

from duale_tui.text.words import FUNCTION_WORDS, UNSPACED, folded

Key = TypeVar("Key")

MAX_NAMESAKES = 4
"""Words that fit more names than this describe a kind of document."""
MAX_SHARE_OF_MENTIONS = 0.2
"""Words that more of the other documents use are no name."""
MAX_WORDS = 120
MAX_COMPARED = 2_000
MIN_NAME, MIN_PREFIX = 3, 6
"""Words must have this many letters to count, and this many to stand for a longer word, as in "LIMEENERGYCO"."""

_WORD = re.compile(rf"[{UNSPACED}]|\d+|[^\W\d_{UNSPACED}]+")
_AFTER_A_NAME = re.compile(
    r"['’]s\b|(?: \w+)?[ -](?:agreement|contract|deal|doc|document|file|lease|letter|nda|policy|report|say)s?\b", re.I
)
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


class _Name:
    """A name with its words run together, so that "VirtualScopics" and "virtual scopics" agree."""

    def __init__(self, name: str, title: str) -> None:
        path = PurePosixPath(name)
        words = _words(f"{path.with_suffix('')} {title}")
        self.words = frozenset(words)
        self.letters = "".join(words)
        self.stem = "".join(_words(path.stem))
        self.file_name = "".join(_words(path.name))
        self._edges = {0, *accumulate(map(len, words))}

    def has(self, letters: str) -> bool:
        starts = (edge for edge in self._edges if self.letters.startswith(letters, edge))
        return any(len(letters) >= MIN_PREFIX or start + len(letters) in self._edges for start in starts)


def named_in(
    text: str, documents: Mapping[Key, tuple[str, str]], mentioning: Callable[[str], Collection[Key]]
) -> tuple[list[Key], str]:
    """Return the documents that `text` plainly names, in its order, and the rest of it.

    `documents` gives each one's name and title. `mentioning` gives those whose text has a phrase.
    """
    text = normalize("NFC", text)
    names = {key: _name(*labels) for key, labels in documents.items()}
    said = {word for word in _words(text) if word not in FUNCTION_WORDS and not re.fullmatch(r"\d{1,3}", word)}
    named: list[Key] = []
    rest = text
    for start, end, keys in _runs_in_names(text, names):
        phrase = text[start:end]
        spelt_out = [key for key in keys if _spells_out(text, start, end, names[key])]
        if not spelt_out and not (
            _is_used_as_name(text, start, end) and _is_distinctive(phrase, keys, names, mentioning)
        ):
            continue
        # Of the "Acme lease" and the "Acme NDA", the other words of the text may choose one.
        shared = {key: len(names[key].words & said) for key in spelt_out or keys}
        best = [key for key in shared if shared[key] == max(shared.values())]
        if len(best) <= MAX_NAMESAKES:
            named += best
            rest = rest[:start] + " " * len(phrase) + rest[end:]
    return list(dict.fromkeys(named)), rest


def near_names(wanted: str, names: Collection[str]) -> list[str]:
    """Return the few names that someone who wrote `wanted` may have meant, the likeliest first."""
    words = _words(PurePosixPath(wanted[:200]).stem)
    letters = "".join(words)
    containing = [name for name in names if letters and letters in _name(name, "").letters]
    if containing:
        return sorted(containing, key=len)[:MAX_NAMESAKES]
    some = [*names][:MAX_COMPARED]
    close = get_close_matches(wanted[:200], some, 1)
    if close:
        return close
    # A slip in one word of a long name leaves the two names, taken whole, far apart.
    by_word = {word: name for name in some for word in _name(name, "").words}
    longest = max(words, key=len, default="")
    return [by_word[word] for word in get_close_matches(longest, by_word, 1, cutoff=0.8)]


def _runs_in_names(text: str, names: Mapping[Key, _Name]) -> Iterator[tuple[int, int, list[Key]]]:
    """Yield each longest run of words that some names have in a row, with those names."""
    words = [*_WORD.finditer(text)]
    if len(words) > MAX_WORDS:
        words = [*words[: MAX_WORDS // 2], *words[-MAX_WORDS // 2 :]]
    first = 0
    while first < len(words):
        letters, candidates, longest = "", [*names], None
        for last in range(first, len(words)):
            letters += _plain(words[last][0])
            candidates = [key for key in candidates if letters in names[key].letters]
            if not candidates:
                break
            keys = [key for key in candidates if names[key].has(letters)]
            if keys:
                longest = last, keys
        if longest is None:
            first += 1
            continue
        last, keys = longest
        yield words[first].start(), words[last].end(), keys
        first = last + 1


def _spells_out(text: str, start: int, end: int, name: _Name) -> bool:
    """Whether this is all of a name of several words, or a name of one word with its suffix."""
    words = _words(text[start:end])
    has_suffix = name.file_name != name.stem and name.file_name in "".join(_words(text[start : end + 12]))
    return name.stem in "".join(words) and (has_suffix or (len(words) > 1 and name.stem not in name.words))


def _is_used_as_name(text: str, start: int, end: int) -> bool:
    """In lower case, "the acme contract" is one, and "the policy on refunds" is not."""
    phrase = text[start:end]
    return not phrase.islower() or bool(_AFTER_A_NAME.match(text, end) or _AFTER_A_NAME.search(phrase))


def _is_distinctive(
    phrase: str, keys: list[Key], names: Mapping[Key, _Name], mentioning: Callable[[str], Collection[Key]]
) -> bool:
    words = [word for word in _words(phrase) if word not in FUNCTION_WORDS and not word.isdigit()]
    is_long_enough = len("".join(words).encode()) >= MIN_NAME
    others = names.keys() - set(keys)
    if not is_long_enough or not others:
        return False
    return len(others.intersection(mentioning(phrase))) <= MAX_SHARE_OF_MENTIONS * len(others)


@lru_cache(maxsize=20_000)
def _name(name: str, title: str) -> _Name:
    return _Name(name, title)


def _words(text: str) -> list[str]:
    return [_plain(word) for word in _WORD.findall(_CAMEL_HUMP.sub(" ", normalize("NFC", text)))]


def _plain(word: str) -> str:
    return "".join(letter for letter in normalize("NFD", folded(word)) if not combining(letter))
