"""What a document has round some of its words, which can give them another meaning than they have alone."""

import re
from typing import NamedTuple

from duale_tui.documents.readers.marks import PENDING
from duale_tui.text.words import NEGATIONS

MAX_AROUND = 300
"""How much of a long sentence is given, on each side."""
MAX_LIST = 3_000

_MARKER = r"(?:[-*+•] +|\(?(?:\d{1,2}|[a-z]|[ivx]{1,4})\) +)"
_BOUNDARY = re.compile(
    r"(?<=[\w)\]\"”%]{2})(?<!\bNo)(?<!\bInc|\bLtd|\bArt|\bSec)[.!?][\"”)*]*\s+(?![a-z\s])|[。！？]"
    rf"|\n[ \t]*\n\s*|\n(?=[ \t]*(?:[|#]|{_MARKER}))|^#.*\n",
    re.M,
)
_ITEM = re.compile(rf"[ \t]*{_MARKER}")
_LEAD_IN = re.compile(rf"[:：][ \t]*\n\s*(?={_MARKER})")
_END_OF_LIST = re.compile(rf"\n[ \t]*\n(?!\s|{_MARKER}|\Z)")
_STRUCK_MARK = re.compile(r"(?<!~)~~(?!~)")


class Surroundings(NamedTuple):
    before: str
    """The words of the sentence that come before. Those of a list's item start with what leads into the list."""
    sentence: str
    """The whole sentence, or "" if it has no other words."""
    earlier: str
    later: str
    """What a reader would meet next in each direction: the rest of the sentence, or else its neighbour."""


def surroundings(text: str, start: int, end: int) -> Surroundings:
    first, last = _sentence_start(text, start), _sentence_end(text, end)
    before, after = _lead_in(text, first) + text[first:start], text[end:last]
    is_cut_before, is_cut_after = _has_words(_ITEM.sub("", before)), _has_words(after)
    opening = "… " if start - first >= MAX_AROUND - 1 else ""
    closing = " …" if last - end >= MAX_AROUND else ""
    sentence = f"{opening}{before}{text[start:end]}{after}{closing}" if is_cut_before or is_cut_after else ""
    return Surroundings(
        before=_plain(before),
        sentence=_plain(sentence),
        earlier=_plain(before if is_cut_before else text[_sentence_start(text, max(0, first - 4)) : first]),
        later=_plain(after if is_cut_after else text[last : _sentence_end(text, last + 2)]),
    )


def negation_ending(before: str) -> str:
    """Return the word that negates what follows `before`, such as "Neither", or "" if none plainly does."""
    # A comma ends a condition, as in "If it does not pay, …". Two commas only enclose an aside.
    clause = re.split(r"[;,，；]", re.sub(r",[^,;]*,", " ", before))[-1]
    words = re.findall(r"[^\W\d]+(?:['’]t)?", re.sub(r"\bNo\. ?\d", "", clause))
    negations = [word for word in words if word.lower() in NEGATIONS or word.endswith(("n't", "n’t"))]
    return negations[-1] if negations else next((letter for letter in clause[-2:] if letter == "不"), "")


def is_struck_out(text: str, offset: int) -> bool:
    line_start = text.rfind("\n", 0, offset) + 1
    return len(_STRUCK_MARK.findall(text, line_start, offset)) % 2 == 1


def has_pending_change(text: str, start: int, end: int) -> bool:
    """A reader writes a paragraph on one line, and its tracked changes at the end of that."""
    line_end = text.find("\n", end)
    return PENDING in text[text.rfind("\n", 0, start) + 1 : line_end if line_end >= 0 else None]


def _sentence_start(text: str, offset: int) -> int:
    earliest = max(0, offset - MAX_AROUND)
    # A little more, since a boundary is known by what follows it.
    ends = [each.end() for each in _BOUNDARY.finditer(text, earliest, offset + 6) if each.end() <= offset]
    return ends[-1] if ends else earliest


def _sentence_end(text: str, offset: int) -> int:
    latest = min(len(text), offset + MAX_AROUND)
    boundary = _BOUNDARY.search(text, offset, latest)
    return boundary.end() if boundary else latest


def _lead_in(text: str, sentence_start: int) -> str:
    """Return "The Supplier shall not: " for each item of the list below those words."""
    if not _ITEM.match(text, sentence_start):
        return ""
    colons = [*_LEAD_IN.finditer(text, max(0, sentence_start - MAX_LIST), sentence_start + 10)]
    colons = [each for each in colons if each.start() < sentence_start]
    if not colons or _END_OF_LIST.search(text[colons[-1].end() : sentence_start]):
        return ""
    colon = colons[-1]
    other_items = " …" if text[colon.end() : sentence_start].strip() else ""
    return f"{text[_sentence_start(text, colon.start()) : colon.start() + 1]}{other_items} "


def _has_words(text: str) -> bool:
    return any(map(str.isalpha, text)) or bool(re.search(r"\d", re.sub(r"^\W*\d+(?:\.\d+)*\.?\s", "", text)))


def _plain(text: str) -> str:
    return " ".join(re.sub(r"\*\*|(?<!\S)#+(?= )", "", text).split())
