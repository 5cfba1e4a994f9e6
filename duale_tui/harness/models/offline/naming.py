"""Which documents an instruction names, in any of the ways that people name them."""

import re
from dataclasses import dataclass, field
from itertools import pairwise, takewhile
from pathlib import PurePosixPath

from duale_tui.harness.models.offline.terms import stem
from duale_tui.library.words import name_words

MOST_ALIKE = 3

_KINDS = "contract|agreement|policy|schedule|licen[cs]e|report|manual|guide|handbook|plan|notes?|memo|document|file"
_DESCRIPTION = re.compile(rf"\b((?:[\w.-]+ ){{0,4}}?)({_KINDS})s?\b", re.I)
_PATH = re.compile(r"(?<![\w/.:@-])(?:(?:\.\.|~)?/[\w./-]*\w|[\w./-]+\.(?:md|markdown|txt|pdf|docx|csv)\b)")
_BEFORE_VERSION = frozenset({"version", "licens", "licenc", "public"})


@dataclass(slots=True)
class Named:
    documents: list[str] = field(default_factory=list)
    stems: set[str] = field(default_factory=set)
    """The stems spent on naming them, which are no part of the subject."""
    passed_over: list[str] = field(default_factory=list)
    """Earlier versions of a document that was named without a version."""
    rest: str = ""
    """The instruction without the file names in it."""


def name_stems(document: str) -> list[str]:
    return _stems(re.sub(r"\.[A-Za-z]+$", "", PurePosixPath(document).name))


def named_in(instruction: str, titles: dict[str, str]) -> Named:
    """`titles` has the title of each known document."""
    named = Named(rest=instruction)
    for document in sorted(titles, key=lambda name: -len(name)):
        for spelling in (document, PurePosixPath(document).name):
            written = rf"(?<![\w/.-]){re.escape(spelling)}(?![\w/-]|\.\w)"
            if re.search(r"\.[A-Za-z]", spelling) and re.search(written, named.rest, re.I):
                named.documents.append(document)
                named.rest = re.sub(written, " ", named.rest, flags=re.I)
    # A file that is not listed is tried all the same, so that the answer can say why it cannot be read.
    named.documents += _PATH.findall(named.rest)
    named.rest = _PATH.sub(" ", named.rest)

    said = _stems(named.rest)
    by_name = [document for document in titles if (letters := _letters(document)) and _has_run(said, letters)]
    _add(named, [*by_name, *_by_proper_name(named.rest, titles)], said, titles)
    for description in _descriptions(named.rest):
        if not named.stems & set(description[:-1]):
            _add(named, _best_described(description, titles), said, titles)
    for document in titles.keys() & named.documents:
        named.stems |= _vocabulary(document, titles) & set(_stems(" ".join(re.findall(_KINDS, named.rest, re.I))))
    named.documents = sorted(set(named.documents), key=lambda document: (_position(document, instruction), document))
    named.passed_over = sorted(set(named.passed_over) - set(named.documents))
    return named


def described_by(words: list[str], titles: dict[str, str]) -> list[str]:
    """Return the few documents that have every one of `words` in their name or title."""
    wanted = set(_stems(" ".join(words)))
    found = [document for document in titles if wanted <= _vocabulary(document, titles)]
    return found if len(found) <= MOST_ALIKE else []


def _add(named: Named, documents: list[str], said: list[str], titles: dict[str, str]) -> None:
    for letters in dict.fromkeys(tuple(_letters(document)) for document in documents):
        family = [document for document in documents if tuple(_letters(document)) == letters]
        words = {word for document in family for word in _vocabulary(document, titles) if not word[0].isdigit()}
        versions = _versions_said(said, set(letters) if set(letters) & set(said) else words)
        chosen = [document for document in family if versions & set(name_stems(document))]
        latest = [document for document in family if _version(document) == max(map(_version, family))]
        if chosen or len(latest) <= MOST_ALIKE:
            named.documents += chosen or latest
            named.passed_over += [] if chosen else family
            # A word of the title helps to name it only beside another: "patent license" is a subject.
            beside = {word for pair in pairwise(said) if set(pair) <= words | versions for word in pair}
            named.stems |= {*letters, *beside, *({"version"} if chosen else ()), *_stems(titles[family[0]])[:1]}


def _by_proper_name(text: str, titles: dict[str, str]) -> list[str]:
    """Return the documents that are known by the word their title opens with, as "Mozilla" is."""
    capitalised = set(_stems(" ".join(re.findall(r"(?<=\w )[A-Z][a-z]+", text))))
    found = []
    for word in capitalised:
        family = [document for document, title in titles.items() if word in _stems(title)[:1]]
        if len({tuple(_letters(document)) for document in family}) == 1 and word not in name_stems(family[0]):
            found += family
    return found


def _version(document: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d{1,18}", PurePosixPath(document).name)]


def _versions_said(said: list[str], name: set[str]) -> set[str]:
    runs = (said[n + 1 :] for n, word in enumerate(said) if word in name)
    following = (word for run in runs for word in takewhile(lambda w: w[0].isdigit() or w in _BEFORE_VERSION, run))
    return {word for word in following if word[0].isdigit()}


def _descriptions(text: str) -> list[list[str]]:
    """Return each phrase such as "the Mozilla licence" as stems, ending in the kind of document."""
    phrases = re.split(r"\b(?:the|this|that|our|my|and|with|to|of|in)\b", text, flags=re.I)[1:]
    found = (_DESCRIPTION.match(phrase.strip()) for phrase in phrases)
    return [_stems(description[0]) for description in found if description]


def _best_described(description: list[str], titles: dict[str, str]) -> list[str]:
    scores = {document: len(set(description) & _vocabulary(document, titles)) for document in titles}
    best = max(scores.values(), default=0)
    if best < max(1, len(description) - 1):
        return []
    found = [document for document, score in scores.items() if score == best]
    # "General Public License" is all of one title, and only part of "Lesser General Public License".
    families = {tuple(_letters(document)) for document in found}
    if len(families) > 1 and best > 2:
        nearest = _letters(min(found, key=lambda document: len(_vocabulary(document, titles))))
        return [document for document in found if _letters(document) == nearest]
    return found if len(families) == 1 else []


def _vocabulary(document: str, titles: dict[str, str]) -> set[str]:
    return {*name_stems(document), *_stems(titles[document])}


def _letters(document: str) -> list[str]:
    return [word for word in name_stems(document) if not word[0].isdigit()]


def _has_run(said: list[str], run: list[str]) -> bool:
    return any(said[n : n + len(run)] == run for n in range(len(said)))


def _position(document: str, instruction: str) -> int:
    said, letters = _stems(instruction), _letters(document)
    return min((said.index(word) for word in letters if word in said), default=len(said))


def _stems(text: str) -> list[str]:
    return [stem(word) for word in name_words(text.replace("icence", "icense"))]
