"""What an instruction is about, as word stems."""

import re
from dataclasses import dataclass
from functools import cache, lru_cache

from duale_tui.library.words import content_words, words_of

MOST_TERMS = 16

# Words that say what to do with a subject, or how to present it, and are not the subject.
_REQUEST_WORDS = """
    summarize summarise summary overview outline tldr tl dr gist brief briefly short shorter shorten concise detail
    list show tell give find quote cite explain describe extract identify read look check need want know please thanks
    compare comparison contrast differ difference different versus vs say mention state talk cover regarding concerning
    relate relevant happen mean meaning define key main important point bullet table json yaml xml html csv markdown
    clause section passage paragraph provision sentence line part document file attachment attached library text
    make get go let put take write draft prepare exactly really now many long often soon quickly allowed able ok okay
    thing kind way every everything hi hello hey help yes rule apply instead
"""

_SYNONYMS = """
    terminate termination cancel end exit quit
    price cost fee charge money
    sell charge fee price
    rise raise increase
    fall drop reduce reduction decrease lower
    pay payment payable paid
    late overdue delay
    liable liability damages
    cap limit maximum
    warranty warrant guarantee
    confidential secret
    defect defective faulty damaged broken
    deliver delivery ship
    renew renewal extend
    term duration
    binary executable object
    provide supply available
    buy purchase
    deadline due days
    breach violate violation infringe
    distribute redistribute convey share
    modify modification change alter
    sue lawsuit litigation
    dispute disagreement
    law jurisdiction
    approve approval authorize authorise
    discount rebate
    insolvent insolvency bankrupt bankruptcy
    penalty credit
    trademark logo
    endorse promote advertise
    license licence
    start begin commence
    fast rush urgent
    obligation duty shall must
    own ownership
"""


@lru_cache(maxsize=100_000)
def stem(word: str) -> str:
    from snowballstemmer.english_stemmer import EnglishStemmer  # type: ignore[import-untyped]

    # A stemmer holds the word that it is working on, so threads cannot share one.
    return str(EnglishStemmer().stemWord(word)) if len(word) < 40 else word


def stems_of(text: str) -> list[str]:
    return [stem(word) for word in words_of(text)]


@dataclass(frozen=True, slots=True)
class Term:
    word: str
    stem: str
    synonyms: tuple[str, ...]

    def strength_in(self, stems: frozenset[str]) -> float:
        if self.stem in stems:
            return 1.0
        return 0.7 if any(stem(synonym) in stems for synonym in self.synonyms) else 0.0


def subject_words(text: str) -> list[str]:
    """Return the words of `text` that name a subject, one for each stem."""
    text = re.sub(r"\b(?:in|to|as) (?:\d+|one|two|three|four|five|ten) (?=bullet|point|sentence|line|word)", "", text)
    words = [word for word in content_words(text) if stem(word) not in _request_stems()]
    return list({stem(word): word for word in words if len(word) > 1 or word.isdigit()}.values())[:MOST_TERMS]


def terms_of(words: list[str]) -> list[Term]:
    # One word of a passage must not count for two terms, as itself and as the other's synonym.
    taken = set(map(stem, words))
    return [
        Term(word, stem(word), tuple(each for each in _synonyms().get(stem(word), ()) if stem(each) not in taken))
        for word in words
    ]


def query_for(words: list[str]) -> str:
    return " ".join(dict.fromkeys([*words, *(synonym for term in terms_of(words) for synonym in term.synonyms)]))


@cache
def _request_stems() -> frozenset[str]:
    return frozenset(stems_of(_REQUEST_WORDS))


@cache
def _synonyms() -> dict[str, tuple[str, ...]]:
    synonyms: dict[str, tuple[str, ...]] = {}
    for group in map(str.split, _SYNONYMS.splitlines()):
        for root in dict.fromkeys(map(stem, group)):
            synonyms[root] = (*synonyms.get(root, ()), *(word for word in group if stem(word) != root))
    return synonyms
