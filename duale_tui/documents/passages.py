"""A document's text, cut into the passages that are searched and cited. Together they hold all of it."""

import hashlib
import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from duale_tui.documents.outline import Section, fences_of, page_furniture, sections_of, title_of
from duale_tui.documents.readers import Document, Span, Unit
from duale_tui.documents.readers.marks import PENDING
from duale_tui.documents.wordfinder import WordFinder
from duale_tui.sdk.events import Source
from duale_tui.text.words import Number

MAX_PASSAGE = 1_500
MIN_PARAGRAPH = 120
"""A shorter one means little alone, and shares a passage with the next."""
EXCERPT_LENGTH = 160
HEADING_SEPARATOR = " › "

_PARAGRAPH_BREAK = re.compile(r"\n[ \t]*\n\s*")
_CONTINUATION = re.compile(r"[-*+•●]\s|\(?(?:\d{1,2}|[a-z]|[ivx]{1,4})[.)]\s|[a-z]|\[\^")
_TABLE = re.compile(r"^(\|.*\n\|[ :|-]+\n)(?:\|.*\n?)*+", re.M)
_ASIDE = re.compile(rf"^\[\^\w+\]: .*|{re.escape(PENDING)}.*|(?<!~)~~[^~\n]++~~", re.M)
_CUTS = [
    re.compile(pattern)
    for pattern in (r"(?<=[.!?。])\s*\n\s*\n", r"(?<=[\w)\"”]{2}[.!?])\s+(?=[^a-z\d])|[。！？]", r";\s", r"\n", r"\s")
]
"""Where to cut a long stretch of prose, best first."""


class Passage(NamedTuple):
    start: int
    end: int
    heading: str
    """The clause or heading that it sits under, after those above that. It is empty where that is not known."""
    location: str
    """Its page, sheet or slide; or its lines, if it has no heading."""
    number: Number = ()
    header: str = ""
    """The header of the table that it continues."""

    @property
    def place(self) -> str:
        return place_of(self.heading, self.location)


@dataclass
class DocumentText:
    """A document of the Library, as it was read. Its properties take time at first use: ask off the event loop."""

    name: str
    file: Path
    content: Document

    @property
    def text(self) -> str:
        return self.content.text

    @property
    def unread(self) -> tuple[str, ...]:
        return self.content.unread

    @property
    def is_prepared(self) -> bool:
        return {"passages", "version"} <= vars(self).keys()

    def prepare(self) -> None:
        """Work out now what is slow to work out for a long document."""
        _ = self.passages, self.version

    @cached_property
    def title(self) -> str:
        return title_of(self.content)

    @cached_property
    def version(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()[:16]

    @cached_property
    def sections(self) -> list[Section]:
        return sections_of(self.content)

    @cached_property
    def passages(self) -> list[Passage]:
        tables = _Tables(self.content)
        passages = []
        for section, start, end in _with_their_headings(self.sections, self.text):
            heading = HEADING_SEPARATOR.join(section.headings)
            for first, last in _spans(self.text, start, end, tables, is_clause=bool(section.number)):
                location = self._location(heading, first, last)
                passages.append(Passage(first, last, heading, location, section.number, tables.header_above(first)))
        return passages

    def place_at(self, start: int, end: int | None = None) -> str:
        """Say how to cite the text at `start`, or all from there to `end`."""
        end = max(end or 0, start + 1)
        first, last = (bisect_right(self.sections, at, key=lambda each: each.start) for at in (start, end - 1))
        shared = self.sections[last - 1].headings
        for section in self.sections[first - 1 : last]:
            while shared != section.headings[: len(shared)]:
                shared = shared[:-1]
        heading = HEADING_SEPARATOR.join(shared)
        return place_of(heading, self._location(heading, start, end))

    def source(self, start: int, end: int, place: str | None = None) -> Source:
        return Source(
            document=self.name,
            place=self.place_at(start, end) if place is None else place,
            start=start,
            end=end,
            version=self.version,
            excerpt=excerpt_of(self.text[start : min(end, start + 4 * EXCERPT_LENGTH)]),
            file=str(self.file),
            recognised=self.content.is_recognised(start, end),
        )

    def find(self, words: str, within: Span | None = None) -> Span | None:
        """Return where exactly these words first stand, whatever their spacing, case, punctuation and emphasis."""
        parts = self.find_parts(words, within)
        return (parts[0][0], parts[-1][1]) if parts else None

    def find_parts(self, words: str, within: Span | None = None) -> list[Span]:
        """As `find`, with a span for each part between the ellipses of `words`."""
        if within:
            return WordFinder(self.text, *within).find(words)
        return self._finder.find(words) or self._finder_past_asides.find(words)

    @cached_property
    def _finder(self) -> WordFinder:
        return WordFinder(self.text, 0, len(self.text))

    @cached_property
    def _finder_past_asides(self) -> WordFinder:
        """A reader passes over footers, notes and struck-out text, and so may a quotation."""
        asides = page_furniture(self.text) if self.content.is_plain else [m.span() for m in _ASIDE.finditer(self.text)]
        return WordFinder(self.text, 0, len(self.text), asides) if asides else self._finder

    @cached_property
    def _has_only_lines(self) -> bool:
        return all(anchor.unit is Unit.LINE for anchor in self.content.anchors)

    def _location(self, heading: str, start: int, end: int) -> str:
        if heading and self._has_only_lines:  # a heading is cited without line numbers, which are slow to count
            return ""
        location = self.content.place(start, end)
        return "" if heading and location == f"sheet {heading}" else location


def place_of(heading: str, location: str) -> str:
    return ", ".join(filter(None, [heading, location]))


def excerpt_of(text: str) -> str:
    words = " ".join(re.sub(r"\*\*|(?<!\S)#+(?= )|```\w*", "", text).split())
    return words if len(words) <= EXCERPT_LENGTH else words[:EXCERPT_LENGTH].rsplit(" ", 1)[0]


class _Tables:
    """The tables and listings of a document. They are cut only between rows."""

    def __init__(self, document: Document) -> None:
        text = document.text
        self._blocks = []
        for fence in fences_of(document):
            first_line = text[fence.code_start : fence.code_start + MAX_PASSAGE].partition("\n")[0]
            header = f"{first_line}\n" if fence.language in ("csv", "tsv") else ""
            self._blocks.append((fence.start, fence.end, header))
        if "\n|" in text:
            self._blocks += [(*table.span(), table[1]) for table in _TABLE.finditer(text)]
        self._blocks.sort()

    def holds(self, offset: int) -> bool:
        return self._around(offset) is not None

    def header_above(self, offset: int) -> str:
        header = self._around(offset) or ""
        # Repeating a very long header would multiply the document's size.
        return header if len(header) < MAX_PASSAGE * 2 // 3 else ""

    def _around(self, offset: int) -> str | None:
        index = bisect_right(self._blocks, offset - 1, key=lambda block: block[0])
        return self._blocks[index - 1][2] if index and offset < self._blocks[index - 1][1] else None


def _with_their_headings(sections: list[Section], text: str) -> Iterator[tuple[Section, int, int]]:
    """Yield each section's span. A heading with no text of its own opens the span of the first section under it."""
    start = 0
    for section, following in zip(sections, [*sections[1:], None], strict=True):
        end = following.start if following else len(text)
        own = section.headings
        is_bare = (
            own and end - section.start < 400 and len(text[section.start : end].split()) <= len(own[-1].split()) + 1
        )
        if not (is_bare and following and len(following.headings) > len(own) and following.headings[: len(own)] == own):
            yield section, start, end
            start = end


def _spans(text: str, start: int, end: int, tables: _Tables, *, is_clause: bool) -> Iterator[Span]:
    """Cut a section into passages. A clause stays whole if it can; other text has a passage for each paragraph."""
    breaks = [] if is_clause else [each.end() for each in _PARAGRAPH_BREAK.finditer(text, start, end)]
    for cut in breaks:
        leads_on = cut - start < MIN_PARAGRAPH or text[max(start, cut - 40) : cut].rstrip().endswith(":")
        if cut < end and not (leads_on or _CONTINUATION.match(text, cut) or tables.holds(cut)):
            yield from _pieces(text, start, cut, tables)
            start = cut
    yield from _pieces(text, start, end, tables)


def _pieces(text: str, start: int, end: int, tables: _Tables) -> Iterator[Span]:
    while start < end:
        cut = end if end - start <= MAX_PASSAGE else _best_cut(text, start, end, tables)
        piece = text[start:cut]
        if piece.strip():
            yield cut - len(piece.lstrip()), start + len(piece.rstrip())
        start = cut


def _best_cut(text: str, start: int, end: int, tables: _Tables) -> int:
    earliest, latest = start + MAX_PASSAGE // 3, min(start + MAX_PASSAGE, end - MIN_PARAGRAPH)
    row_end = text.rfind("\n", start + 1, latest)
    if tables.holds(latest) and row_end > 0:
        return row_end + 1
    for pattern in _CUTS:
        cuts = [each.end() for each in pattern.finditer(text, earliest, latest)]
        if cuts:
            return cuts[-1]
    return latest
