"""Quotations: how they are taken from Tool Results, shortened, and handed from one Executor to another."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import PurePosixPath

from duale_tui.documents.passages import HEADING_SEPARATOR
from duale_tui.harness.models.offline.situation import Exchange
from duale_tui.text.words import CLAUSE_WORDS, words_of

STEM_LENGTH = 6
QUOTED = r'"(?:[^"\\\n]|\\.)*"'
FIGURE = re.compile(
    r"[€$£]\d(?:[\d,.]*\d)?|\b\d+(?:\.\d+)?%|\b(?:\d+|one|two|three|four|five|six|twelve|thirty|sixty|ninety)"
    r"(?: \(\d+\))? (?:working |business |consecutive )?(?:hour|day|week|month|year)s?\b"
)
LIST_ITEM = re.compile(r"\s*(?:[-*+•]|\(?(?:\d{1,2}|[a-z]|[ivx]{1,4})\)|(?:\d{1,3}|[a-z])\.)\s")
LABEL = re.compile(r"\*\*[^*\n]{1,80}\*\* ?|\d+(?:\.\d+)+\.? |")
"""A clause's own number and title, ahead of its text."""

_REPORTED = re.compile(rf"^From ({QUOTED}), under ({QUOTED}), at ({QUOTED}) \((\d+)\+(\d+)\):((?:\n>.*)+)", re.M)
_NUMBER_AND_TITLE = re.compile(rf"(?:(?:{CLAUSE_WORDS}|§) )?(\d[\d.]*|(?-i:[IVXL]+\b\.?)|第\w+?[条條])?(.*)", re.I)
_SENTENCE_END = re.compile(
    r"(?<=[。！？；\n])|(?:(?<=[\w)\]][.!?] )|(?<=[.!?][\"”)] ))(?<!\b\w\. )(?<!\d\. (?=\D))(?<!\bNo\. )(?=[^a-z\d])"
    r"|(?<=\d{4}\. )(?=[A-Z])"
)


@dataclass(frozen=True, slots=True)
class Quote:
    document: str
    heading: str
    text: str
    """One line for each paragraph, list item or row."""
    location: str = ""
    offset: int = 0
    length: int = 0
    """With `offset`, the part of the document to read to see it again."""

    @classmethod
    def of(cls, document: str, heading: str, passage: str, location: str, offset: int, length: int) -> "Quote":
        return cls(document, heading, _tidied(passage, heading, document), location, offset, length)

    @property
    def place(self) -> str:
        return ", ".join(filter(None, [self.heading, self.location]))

    @property
    def section(self) -> str:
        """The outermost heading."""
        return self.heading.partition(HEADING_SEPARATOR)[0]

    @property
    def is_prose(self) -> bool:
        return not self.text.startswith("```") and not all(line.startswith("|") for line in self.text.split("\n"))

    @property
    def number_and_title(self) -> tuple[str, str]:
        """Those of the nearest heading that has one. Either may be empty."""
        parts = [_NUMBER_AND_TITLE.match(name) for name in reversed(self.heading.split(HEADING_SEPARATOR))]
        number, title = (next((each[n].strip(".: ") for each in parts if each and each[n]), "") for n in (1, 2))
        return number, title

    def shared(self, words: Iterable[str]) -> int:
        """Count the `words` that it or its heading has, in any inflection."""
        return shared_words(f"{self.heading} {self.text}", words)

    def narrowed(self, words: list[str], room: int) -> "Quote":
        """Keep the run of whole sentences, or the rows, that fits `room` and has most of `words`."""
        if len(self.text) <= room:
            return self
        opening, units, closing = ([], sentences_of(self.text), []) if self.is_prose else frame_of(self.text)
        wanted = stems_of(" ".join(words))
        found = [stems_of(unit) & wanted for unit in units]
        # A word that is in every sentence says little about which of them matters.
        counts = Counter(word for stems in found for word in stems)

        def weight(chosen: Iterable[int]) -> float:
            return sum(counts[word] ** -0.5 for word in {word for n in chosen for word in found[n]})

        if not self.is_prose:
            best = sorted(range(len(units)), key=lambda n: -weight([n]))[: room * len(units) // len(self.text) or 1]
            return replace(self, text="\n".join([*opening, *(units[n] for n in sorted(best)), *closing]))
        runs = []
        for first in range(len(units)):
            last = first + 1
            while last < len(units) and sum(map(len, units[first : last + 1])) <= room:
                last += 1
            runs.append(range(first, last))
        run = max(runs, key=lambda run: (weight(run), max(weight([n]) for n in run)))
        return replace(self, text="".join(units[n] for n in run).strip())


@lru_cache(maxsize=100_000)
def stem(word: str) -> str:
    from snowballstemmer.english_stemmer import EnglishStemmer  # type: ignore[import-untyped]

    # A stemmer holds the word that it is working on, so threads cannot share one.
    return str(EnglishStemmer().stemWord(word)) if len(word) < 40 and word.isascii() else word


def stems_of(text: str) -> set[str]:
    """Only a stem's start counts, since the stemmer leaves the endings of other languages on."""
    return {stem(word)[:STEM_LENGTH] if word.isalpha() else word for word in words_of(text)}


def shared_words(text: str, words: Iterable[str]) -> int:
    """Count the `words` that `text` has, in any inflection."""
    return len(stems_of(" ".join(words)) & stems_of(text))


def sentences_of(text: str) -> list[str]:
    """Each keeps the space or line end that follows it."""
    return [sentence for sentence in _SENTENCE_END.split(text) if sentence]


def frame_of(text: str) -> tuple[list[str], list[str], list[str]]:
    """Split a table or a listing into what opens it, its rows and what closes it."""
    lines = text.split("\n")
    if text.startswith("|"):
        return lines[:2], lines[2:], []
    opening = 2 if lines[0].endswith(("csv", "tsv")) and len(lines) > 3 else 1
    return lines[:opening], lines[opening:-1], lines[-1:]


def is_markdown(document: str) -> bool:
    return document.lower().endswith((".md", ".markdown"))


def matches_in(searches: Iterable[Exchange]) -> list[Quote]:
    """Return the passages that searches found, in the Library's order."""
    return [
        Quote.of(
            m["document"], m["heading"], m["excerpt"], m.get("location", ""), m.get("offset", 0), len(m["excerpt"])
        )
        for search in searches
        if search.call.name == "library_search"
        for m in search.data.get("matches", [])
    ]


def report(quotes: Iterable[Quote], notes: Iterable[str] = ()) -> str:
    blocks = [
        f"From {quoted(each.document)}, under {quoted(each.heading)}, at {quoted(each.location)} "
        f"({each.offset}+{each.length}):\n> " + each.text.replace("\n", "\n> ")
        for each in quotes
    ]
    return "\n\n".join([*blocks, *(f"Note: {note}" for note in notes)])


def quotes_in(text: str) -> list[Quote]:
    return [
        Quote(unquoted(name), unquoted(heading), body.replace("\n> ", "\n")[1:], unquoted(at), int(offset), int(length))
        for name, heading, at, offset, length, body in _REPORTED.findall(text)
    ]


def quoted(name: str) -> str:
    return json.dumps(name, ensure_ascii=False)


def unquoted(text: str) -> str:
    try:
        return str(json.loads(text))
    except ValueError:
        return text.strip('"')


def _tidied(passage: str, heading: str, document: str) -> str:
    """Undo hard wraps, and leave out the headings, which the citation gives."""
    if passage.startswith("```") or PurePosixPath(document).suffix.lower() in (".csv", ".tsv", ".json"):
        lines = [line for line in passage.split("\n") if not line.startswith("```")]
        return "\n".join(["```csv" if document.lower().endswith("sv") else "```", *lines, "```"])
    names = [words_of(name) for name in heading.split(HEADING_SEPARATOR)]
    blocks = re.split(
        rf"\n\s*\n|\n(?=\||{LIST_ITEM.pattern})",
        re.sub(r"^#+ .*", r"\n\g<0>\n", re.sub("(?m)^>", "", passage), flags=re.M),
    )
    lines = [" ".join(block.split()) for block in blocks if block.strip()]
    kept = [line for line in lines if not re.fullmatch("#+ .{1,100}", line) and (words_of(line) or None) not in names]
    return "\n".join(re.sub("^#+ ", "", line) for line in kept or lines)
