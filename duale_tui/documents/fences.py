"""The code fences of a document. A Markdown parser would find the same, some twenty times too slowly for a Library."""

import re
from typing import NamedTuple

_FENCE_LINE = re.compile(r"^(?P<indent>[ \t]*+(?:(?:[-*+]|\d{1,9}[.)]) +)?)(?P<mark>`{3,}+|~{3,}+)(?P<info>.*)", re.M)


class Fence(NamedTuple):
    """It runs from the start of its opening line to the end of its closing one, or of the text if it has none."""

    start: int
    end: int
    language: str
    code_start: int
    code_end: int


def fences_in(text: str) -> list[Fence]:
    if "```" not in text and "~~~" not in text:
        return []
    fences = []
    opening = None
    for line in _FENCE_LINE.finditer(text):
        if opening is None:
            opening = line if _opens(line) else None
        elif _closes(line, opening):
            fences.append(_fence(opening, line.start(), line.end()))
            opening = None
    if opening:
        fences.append(_fence(opening, len(text), len(text)))
    return fences


def _opens(line: re.Match[str]) -> bool:
    # With its mark again further on, the line is inline code or struck-out text.
    return line["mark"][0] not in line["info"] and line.end() < len(line.string)


def _closes(line: re.Match[str], opening: re.Match[str]) -> bool:
    is_bare = not line["indent"].strip() and not line["info"].strip()
    is_in_line = len(line["indent"].expandtabs(4)) <= len(opening["indent"].expandtabs(4)) + 3
    return is_bare and is_in_line and line["mark"].startswith(opening["mark"])


def _fence(opening: re.Match[str], code_end: int, end: int) -> Fence:
    language = opening["info"].strip().partition(" ")[0]
    return Fence(opening.start(), end, language, opening.end() + 1, code_end)
