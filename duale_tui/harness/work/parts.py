"""Reading a document that is too long for the context, one part after another.

Each part is delegated work that copies out what bears on the question. Parts are cut at the same places whatever the
question, so that a server's cache serves a table's other columns.

What the parts quote may itself be too long for the last turn. It is then sifted: read in parts in the same way, for as
long as that makes it shorter. If it still does not fit, the document does not count as wholly read.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from duale_tui.documents.passages import DocumentText
from duale_tui.documents.quotations import quotations_in
from duale_tui.harness.models.model import Message
from duale_tui.harness.work.assignment import Assignment
from duale_tui.harness.work.coverage import Coverage
from duale_tui.harness.work.errands import DelegatedErrand
from duale_tui.harness.work.turns import Composed
from duale_tui.sdk.cells import NOTHING, finds_nothing
from duale_tui.sdk.events import Source
from duale_tui.text.tokens import characters_within, estimate_tokens

MAX_NOTES = 4_000
"""Characters that the model may write about one part, or a tenth of the part if that is more."""
MIN_PART_TOKENS = 200
MAX_PART_TOKENS = 100_000

_MIN_COPIED_LINE = 40
_ROUNDED_TO = 512
_WORTH_SIFTING_AGAIN = 0.75
"""The share of the text, at most, that the last sifting kept."""
_MARGIN = 150
"""Characters that are kept on each side of a quotation, since a condition or an exception often stands there."""
_REQUEST = (
    "{question}\n\n"
    "Above is one part of a long document. Do not answer yet. Copy each sentence of it that helps to answer this, word "
    f"for word, in quotation marks. Most parts have nothing on a subject: then reply with the one word {NOTHING}."
)


class Excerpt(NamedTuple):
    """Text to give the model, and the stretches of documents that it holds."""

    text: str
    sources: tuple[Source, ...] = ()

    @property
    def tokens(self) -> int:
        return estimate_tokens(self.text)


def excerpt_of(document: DocumentText, start: int, end: int) -> Excerpt:
    """Return a stretch of a document, under a line that says where it stands."""
    source = document.source(start, end)
    is_whole = (start, end) == (0, len(document.text))
    label = document.name if is_whole or not source.place else f"{document.name}, {source.place}"
    doubts = [f" [Not read: {reason}]" for reason in document.unread[:5]] if start == 0 else []
    if document.content.is_recognised(start, end):
        doubts.append(" [Recognised from a scan, so a letter or a digit may be wrong.]")
    return Excerpt(f"[{label}]{''.join(doubts)}\n{document.text[start:end]}", (source,))


def joined(excerpts: list[Excerpt]) -> Excerpt:
    sources = tuple(source for each in excerpts for source in each.sources)
    return Excerpt("\n\n".join(each.text for each in excerpts), sources)


@dataclass(slots=True)
class _Parts:
    """A text, and the part of it that is in hand."""

    activity: str
    text: str
    breaks: Sequence[int]
    """Where a part may best end."""
    excerpt: Callable[[int, int], Excerpt]
    start: int = 0
    end: int = 0

    def cut(self, tokens: int) -> Excerpt:
        """Make the part in hand as long as fits, and return it."""
        limit = self.start + characters_within(self.text, tokens, self.start)
        breaks = (place for place in [*self.breaks, len(self.text)] if self.start < place <= limit)
        self.end = max(breaks, default=limit)
        return self.excerpt(self.start, self.end)


class PartReader:
    def __init__(self, work: Assignment, coverage: Coverage, document: DocumentText, question: str) -> None:
        self._work, self._coverage, self._document = work, coverage, document
        self._request = Message("instruction", _REQUEST.format(question=question))
        self.quotations: list[str] = []
        """The document's own words, for each quotation of a part that was found there."""

    async def read(self, room: int) -> list[Excerpt]:
        """Return what the parts had to say, within `room` tokens if it can be done."""
        document = self._document
        breaks = [passage.start for passage in document.passages]
        findings, _ = await self._go_through(_Parts("Reading", document.text, breaks, partial(excerpt_of, document)))
        max_to_sift = math.inf
        while room < joined(findings).tokens <= max_to_sift:
            max_to_sift = joined(findings).tokens * _WORTH_SIFTING_AGAIN
            findings = await self._sifted(findings)
        if joined(findings).tokens > room:
            self._coverage.note_unread(document, "some of what its parts quoted, for lack of room")
        return findings

    async def _sifted(self, findings: list[Excerpt]) -> list[Excerpt]:
        text = joined(findings).text
        breaks = [paragraph.end() for paragraph in re.finditer("\n\n", text)]
        parts = _Parts("Sifting", text, breaks, lambda start, end: Excerpt(text[start:end]))
        kept, is_complete = await self._go_through(parts)
        return kept if is_complete else findings

    async def _go_through(self, parts: _Parts) -> tuple[list[Excerpt], bool]:
        """Return what the parts had to say, and whether the model read every one."""
        findings: list[Excerpt] = []
        is_complete, number = True, 0
        while parts.end < len(parts.text):
            parts.start = parts.end
            number += 1
            if not await self._may_go_on(parts):
                return findings, False
            objective = f"Read part {number} of {self._document.name}, and quote what bears on the question."
            errand = DelegatedErrand(self._work, f"{parts.activity} part {number}", objective)
            max_notes = max(MAX_NOTES, (parts.end - parts.start) // 10)
            notes = await errand.ask(partial(self._compose, parts), max_notes)
            if notes and len(notes) >= max_notes:  # what it had yet to quote may be the answer
                self._coverage.note_unread(self._document, f"the end of part {number}, whose notes were cut off")
            if notes is None:
                is_complete = False
            elif finds_nothing(notes):
                errand.end("This part has nothing on the question.")
            else:
                read = parts.excerpt(parts.start, parts.end)
                findings.append(await self._work.resources.compute(partial(self._finding, notes, read)))
                errand.end(*findings[-1])
        return findings, is_complete

    async def _may_go_on(self, parts: _Parts) -> bool:
        work = self._work
        composed = await self._compose(parts)
        # As much again is kept for the last turn, so that the Task answers and is not stopped.
        if not work.can_afford(2 * composed.turn.tokens):
            work.log.notify(f"Reading ended early, since more would pass the token_limit of {work.token_limit:,}.")
            return False
        if work.out_of_time:
            work.log.notify("Reading ended early, since the deadline is near.")
        return not work.out_of_time

    async def _compose(self, parts: _Parts) -> Composed:
        turn = self._work.lean_turn()
        room = await self._work.room_in(turn)
        # Every question of a usual length is given the same allowance.
        allowance = (self._request.tokens // _ROUNDED_TO + 1) * _ROUNDED_TO
        part = parts.cut(min(max(room - allowance, MIN_PART_TOKENS), MAX_PART_TOKENS))
        messages = [Message("material", part.text), self._request]
        shared_start = part.sources[0].stretch if part.sources else None
        return Composed(replace(turn, messages=messages, shared_start=shared_start), part.sources)

    def _finding(self, notes: str, read: Excerpt) -> Excerpt:
        """A weak model misquotes. So the last turn gets the document's own words wherever they can be found."""
        document = self._document
        within = (read.sources[0].start, read.sources[0].end) if read.sources else None
        spans = [document.find(words, within) for words in _copied(notes)]
        found = sorted(filter(None, spans))
        self.quotations += [document.text[start:end] for start, end in found]
        excerpts = [excerpt_of(document, start, end) for start, end in self._widened(found)]
        if not spans or None in spans:
            excerpts.append(Excerpt(f"[A reader's notes on {document.name}. They may not be its words]\n{notes}"))
        return joined(excerpts)

    def _widened(self, spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
        """Give each span a margin, and join those that then meet."""
        widened: list[tuple[int, int]] = []
        for start, end in spans:
            first, last = max(start - _MARGIN, 0), min(end + _MARGIN, len(self._document.text))
            if widened and first <= widened[-1][1]:
                earlier_first, earlier_last = widened.pop()
                first, last = earlier_first, max(last, earlier_last)
            widened.append((first, last))
        return widened


def _copied(notes: str) -> list[str]:
    """Return the words that the notes give as the document's. A model may copy lines without marking each one."""
    quotations = [quoted.text for quoted in quotations_in(notes)]
    return quotations or [line for line in notes.splitlines() if len(line) >= _MIN_COPIED_LINE]
