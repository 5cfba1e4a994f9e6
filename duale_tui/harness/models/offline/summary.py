"""A document in its own words: the most telling sentences of each section."""

import math
import re
from dataclasses import replace
from itertools import groupby

from duale_tui.harness.models.offline.quotes import FIGURE, GAP, LEANS_BACK, Quote, clipped, sentences_of, split_label
from duale_tui.harness.models.offline.relevance import is_preliminary
from duale_tui.harness.models.offline.terms import stems_of
from duale_tui.library.blocks import frame_of, is_prose

MOST_SECTIONS = 20
TARGET_QUOTES = 15
LONGEST_SENTENCE = 400
MOST_ROWS = 6
MOST_ITEMS = 5

_BINDING = re.compile(r"\b(?:shall|must|may|cannot|grants?|will|is required|are permitted)\b", re.I)
_BOILERPLATE = re.compile(r"copyright (?:\(c\)|©)|all rights reserved|https?://|^!\[|^\[!\[|^<", re.I)


def summarize(passages: list[Quote]) -> tuple[list[Quote], list[str]]:
    """Return the quotations, and the headings of the sections that have none."""
    sections = [list(group) for _, group in groupby(passages, key=lambda passage: passage.section)]
    substance = [section for section in sections if not is_preliminary(section[0])] or sections
    substance = [told for section in substance if (told := [each for each in section if _tells(each)])] or substance
    if len(substance) > MOST_SECTIONS:
        substance = [substance[n * len(substance) // MOST_SECTIONS] for n in range(MOST_SECTIONS)]
    total = sum(map(len, substance))
    is_long = sum(len(passage.text) for passage in passages) > 8_000
    budget = TARGET_QUOTES // (2 if is_long else 1)
    quotes = []
    for section in substance:
        share = min(math.ceil(budget * len(section) / total), max(3, 8 // len(substance)))
        best = sorted(range(len(section)), key=lambda n: -_weight(section[n], n))[:share]
        quotes += [_gist(section[n]) for n in sorted(best)]
    covered = {quote.section for quote in quotes}
    left_out = (section[0].section for section in sections if any(map(_tells, section)))
    return quotes, [heading for heading in dict.fromkeys(left_out) if heading and heading not in covered]


def _tells(passage: Quote) -> bool:
    return len(passage.text.split()) >= 5 and not _BOILERPLATE.search(passage.text[:60])


def _weight(passage: Quote, position: int) -> float:
    _, text = split_label(passage.text)
    if not is_prose(text):
        return 4 if text.startswith(("|", "```csv")) else -1
    opening = sentences_of(text.partition("\n")[0])[0]
    about_heading = bool(set(stems_of(passage.section)) & set(stems_of(opening)))
    defines = bool(re.match(r"(?:\w+ )?[\"“]", opening))
    return (
        2 / (1 + position)
        + bool(FIGURE.search(text[:LONGEST_SENTENCE]))
        + bool(_BINDING.search(opening))
        + 0.5 * about_heading
        - 2 * defines
        - bool(LEANS_BACK.match(opening))
    )


def _gist(passage: Quote) -> Quote:
    lines = passage.text.split("\n")
    if not is_prose(passage.text):
        opening, rows, closing = frame_of(lines)
        return replace(passage, text="\n".join([*opening, *rows[:MOST_ROWS], *closing]))
    label, first = split_label(lines[0])
    opening_sentence, *rest = sentences_of(first)
    text = clipped(opening_sentence, LONGEST_SENTENCE)
    if rest and len(text) + len(rest[0]) < LONGEST_SENTENCE * 0.7 and (FIGURE.search(rest[0]) or len(text) < 80):
        text, rest = f"{text} {rest[0]}", rest[1:]
    items = [] if rest else [clipped(item, LONGEST_SENTENCE * 2 // 3) for item in lines[1 : MOST_ITEMS + 1]]
    if items and len(items) < len(lines) - 1 and not items[-1].endswith("…"):
        items[-1] += GAP.rstrip()
    return replace(passage, text="\n".join([label + text, *items]))
