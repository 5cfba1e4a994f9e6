"""Reading a document that is too long for the context, one part after another.

Each part is delegated work that copies out what bears on the question. Parts are cut at the same places whatever the
question, so that a server's cache serves a table's other columns.
"""

from dataclasses import replace
from functools import partial
from itertools import count
from typing import NamedTuple

from duale_tui.documents.passages import DocumentText
from duale_tui.documents.quotations import quotations_in
from duale_tui.harness.models.model import Message
from duale_tui.harness.work.assignment import Assignment
from duale_tui.harness.work.errands import DelegatedErrand
from duale_tui.harness.work.turns import Composed
from duale_tui.sdk.cells import NOTHING, finds_nothing
from duale_tui.sdk.events import Source
from duale_tui.text.tokens import characters_within

MAX_NOTES = 4_000
"""Characters that the model may write about one part."""
MIN_PART_TOKENS = 200
MAX_PART_TOKENS = 100_000

_ROUNDED_TO = 512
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


class PartReader:
    def __init__(self, work: Assignment, document: DocumentText, question: str) -> None:
        self._work, self._document = work, document
        self._request = Message("instruction", _REQUEST.format(question=question))
        self._start = self._end = 0
        """Of the part in hand."""

    async def read(self) -> list[Excerpt]:
        """Return what the parts had to say. It ends early at the deadline, or short of the token limit."""
        findings = []
        for number in count(1):
            self._start = self._end
            if self._start == len(self._document.text) or not await self._may_go_on():
                break
            objective = f"Read part {number} of {self._document.name}, and quote what bears on the question."
            errand = DelegatedErrand(self._work, f"Reading part {number}", objective)
            notes = await errand.ask(self._compose, MAX_NOTES)
            if notes is None:
                break
            if finds_nothing(notes):
                errand.end("This part has nothing on the question.")
            else:
                findings.append(await self._work.resources.compute(partial(self._finding, notes)))
                errand.end(*findings[-1])
        return findings

    async def _may_go_on(self) -> bool:
        work = self._work
        part = (await self._compose()).turn.messages
        # As much again is kept for the last turn, so that the Task answers and is not stopped.
        if not work.can_afford(2 * sum(message.tokens for message in part)):
            work.log.notify(f"Reading ended early, since more would pass the token_limit of {work.token_limit:,}.")
            return False
        if work.out_of_time:
            work.log.notify("Reading ended early, since the deadline is near.")
        return not work.out_of_time

    async def _compose(self) -> Composed:
        turn = self._work.lean_turn()
        room = await self._work.room_in(turn)
        # Every question of a usual length is given the same allowance.
        allowance = (self._request.tokens // _ROUNDED_TO + 1) * _ROUNDED_TO
        self._end = self._end_within(min(max(room - allowance, MIN_PART_TOKENS), MAX_PART_TOKENS))
        part = excerpt_of(self._document, self._start, self._end)
        messages = [Message("material", part.text), self._request]
        return Composed(replace(turn, messages=messages, shared_start=part.sources[0].stretch), part.sources)

    def _end_within(self, tokens: int) -> int:
        """Return where the part ends: between two passages, unless even the first is too long."""
        text = self._document.text
        limit = self._start + characters_within(text, tokens, self._start)
        if limit >= len(text):
            return len(text)
        between = (passage.start for passage in self._document.passages if self._start < passage.start <= limit)
        return max(between, default=limit)

    def _finding(self, notes: str) -> Excerpt:
        """A weak model misquotes. So the last turn gets the document's own words wherever they can be found."""
        document = self._document
        spans = [document.find(quoted.text, (self._start, self._end)) for quoted in quotations_in(notes)]
        excerpts = [excerpt_of(document, start, end) for start, end in self._widened(sorted(filter(None, spans)))]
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
