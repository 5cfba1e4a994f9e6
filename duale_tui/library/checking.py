"""Checks an answer's quotations: where each one stands, and what a reader should know before relying on it.

A quotation is looked for where the answer cites it, then in what the Task retrieved, then in the whole Library. The
same words can stand in several places, so one that raises no doubt is preferred to the first that is met.
"""

import re
import time
from collections.abc import AsyncGenerator, Collection, Iterable, Sequence
from contextlib import aclosing, suppress
from itertools import pairwise
from pathlib import PurePosixPath
from typing import NamedTuple

import anyio

from duale_tui.documents.passages import DocumentText
from duale_tui.documents.quotations import FILE_NAME, Quoted, quotations_in
from duale_tui.documents.readers import Span
from duale_tui.documents.readers.formats import DELIMITED, SPREADSHEETS
from duale_tui.documents.sentences import has_pending_change, is_struck_out, negation_ending, surroundings
from duale_tui.documents.wordfinder import WordFinder
from duale_tui.library.library import FOLDER, MAX_SEARCHED_WHOLE, PREFIX, DocumentError, Library, Scope
from duale_tui.sdk.errors import StorageError
from duale_tui.sdk.events import Quotation, QuotationsChecked, Source
from duale_tui.text.words import ELLIPSIS, Number, clauses_named, folded
from duale_tui.wording import counted

MAX_QUOTATIONS = 200
MAX_SECONDS = 10
MARGIN = 6_000
"""How far round a passage of a very long document its quotation is looked for."""

_Place = tuple[DocumentText, Span | None]
"""A document, and the part of it to look in if that is not all."""

NOT_RETRIEVED = "this Task did not retrieve that document"


async def check_quotations(
    library: Library,
    answer: str | list[Quoted],
    retrieved: Sequence[Source] = (),
    scope: Scope = FOLDER,
    asked: Sequence[str] = (),
) -> QuotationsChecked:
    """Look for each quotation of `answer`, which is prose or already a list of them.

    One that only repeats what the user `asked` gets no mark.
    """
    every_quoted = await anyio.to_thread.run_sync(quotations_in, answer) if isinstance(answer, str) else answer
    if every_quoted and not scope.attachments_only:
        with anyio.move_on_after(MAX_SECONDS):
            await library.index_once()
    search = _QuotationSearch(library, scope, retrieved)
    checked = []
    for quoted in every_quoted[:MAX_QUOTATIONS]:
        try:
            checked.append(await search.check(quoted))
        except (TimeoutError, StorageError):  # Not having looked is not the same as not having found.
            break
    quotations = await anyio.to_thread.run_sync(_without_echoes, checked, asked)
    caveats = []
    unchecked = len(every_quoted) - len(checked)
    if unchecked:
        caveats.append(f"{counted(unchecked, 'more quotation')} could not be checked.")
    if any(quotation.source is None for quotation in quotations):
        caveats.append(await library.shortfall(scope))
    return QuotationsChecked(quotations=tuple(quotations), caveat=" ".join(filter(None, caveats)))


def check_in(document: DocumentText, texts: Iterable[str]) -> list[Quotation]:
    """Look for each of these quotations in one document. Call it off the event loop."""
    return [_quotation_in(document, text) or Quotation(text=text) for text in texts]


class _Cited(NamedTuple):
    """Where an answer says that a quotation is from. Either may be empty."""

    documents: list[str]
    clauses: list[Number]
    unknown_files: list[str]
    """The files that it names, if the Task has none of them."""


class _QuotationSearch:
    """Looks for the quotations of one answer, within one allowance of time."""

    def __init__(self, library: Library, scope: Scope, retrieved: Sequence[Source]) -> None:
        self._library, self._scope, self._retrieved = library, scope, list(dict.fromkeys(retrieved))
        self._given = dict.fromkeys([*(each.document for each in retrieved), *(a.document for a in scope.attachments)])
        self._documents: dict[str, DocumentText | None] = {}
        self._deadline = time.monotonic() + MAX_SECONDS

    async def check(self, quoted: Quoted) -> Quotation:
        cited = await self._cited(quoted.citation)
        found: list[Quotation] = []
        async with aclosing(self._places(quoted.text, cited, found)) as rounds:
            async for places in rounds:
                found += await anyio.to_thread.run_sync(self._look, quoted, cited, places)
                if any(not quotation.elsewhere for quotation in found):
                    break
        return min(found, key=lambda quotation: bool(quotation.elsewhere), default=Quotation(text=quoted.text))

    async def _cited(self, citation: str) -> _Cited:
        names = [*self._given]
        if citation and not self._scope.attachments_only:
            names += [entry.name for entry in self._library.documents]
        documents = _files_named(citation, names)
        if citation and not documents and not self._scope.attachments_only:
            # Prose has many words that some file's name has too, but it writes a name with capitals.
            documents = await self._library.named(re.sub(r"(?<!\S)[a-z]+(?!\w)", "-", citation))
        clauses, _ = clauses_named(citation)
        return _Cited(documents, clauses, [] if documents else FILE_NAME.findall(citation))

    async def _places(self, text: str, cited: _Cited, found: Sequence[Quotation]) -> AsyncGenerator[list[_Place], None]:
        """Yield rounds of places to look in, the likeliest first."""
        given = await self._read(cited.documents or self._given)
        if cited.clauses:
            yield [(each, span) for each in given for span in _spans_of(cited.clauses, each)]
        yield await self._round(self._retrieved, margin=0)
        # A quotation may run on past the end of a passage, and may stand in one that was not retrieved.
        yield [(each, None) for each in given if len(each.text) <= MAX_SEARCHED_WHOLE]
        yield await self._round(self._retrieved, MARGIN)
        if not found or cited.documents:
            yield await self._round(await self._library.places_like(text, self._scope), MARGIN)

    async def _round(self, sources: list[Source], margin: int) -> list[_Place]:
        """Return the passages themselves or, with a margin, all of each document that is not too long."""
        documents = {each.name: each for each in await self._read(source.document for source in sources)}
        places: dict[tuple[str, Span | None], DocumentText] = {}
        for source in sources:
            document = documents.get(source.document)
            if document and margin and len(document.text) <= MAX_SEARCHED_WHOLE:
                places[document.name, None] = document
            elif document and document.version == source.version:
                places[document.name, (max(0, source.start - margin), source.end + margin)] = document
        return [(document, within) for (_, within), document in places.items()]

    def _look(self, quoted: Quoted, cited: _Cited, places: list[_Place]) -> list[Quotation]:
        found = []
        for document, within in places:
            self._check_time()
            labelled = _quotation_in(document, f"{quoted.label} {quoted.text}", within) if quoted.label else None
            quotation = labelled or _quotation_in(document, quoted.text, within)
            if quotation:
                elsewhere = self._why_elsewhere(quotation, document, cited)
                found.append(quotation.model_copy(update={"elsewhere": elsewhere}))
                if not elsewhere:
                    break
        return found

    def _why_elsewhere(self, quotation: Quotation, document: DocumentText, cited: _Cited) -> str:
        # An attachment can be a copy of a document that the answer calls by its name in the Library.
        names = {document.name, *(name for name in cited.documents if document.name == _as_attached(name))}
        if cited.documents and names.isdisjoint(cited.documents):
            return f"the answer cites {' and '.join(cited.documents)}"
        # A name may be shortened, or be that of a file inside the document, such as an email's attachment.
        stems = [PurePosixPath(name).stem for name in cited.unknown_files]
        if stems and not any(folded(stem) in folded(document.name) or f"{stem}." in document.text for stem in stems):
            return f"the answer cites {' and '.join(cited.unknown_files)}"
        # The rows that data_query returns are no sources, so a spreadsheet may have been read without one.
        if document.name not in self._given and not document.name.lower().endswith((*DELIMITED, *SPREADSHEETS)):
            return NOT_RETRIEVED
        if _is_under_another_clause(quotation, document, cited.clauses):
            return f"the answer cites clause {' and '.join('.'.join(map(str, each)) for each in cited.clauses)}"
        return ""

    async def _read(self, names: Iterable[str]) -> list[DocumentText]:
        documents = []
        for name in dict.fromkeys(names):
            if name not in self._documents:
                self._check_time()
                self._documents[name] = None
                with suppress(DocumentError):
                    self._documents[name] = await self._library.read(name, self._scope)
            documents.append(self._documents[name])
        return [document for document in documents if document]

    def _check_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise TimeoutError


def _quotation_in(document: DocumentText, text: str, within: Span | None = None) -> Quotation | None:
    parts = document.find_parts(text, within)
    if not parts:
        return None
    start, end = parts[0][0], parts[-1][1]
    around = surroundings(document.text, start, end)
    omissions = [document.text[earlier[1] : later[0]] for earlier, later in pairwise(parts)]
    pieces = ELLIPSIS.split(text)
    if not _has_words(pieces[0]):
        omissions.insert(0, around.earlier)
    if not _has_words(pieces[-1]):
        omissions.append(around.later)
    return Quotation(
        text=text,
        source=document.source(start, end),
        left_out=" … ".join(" ".join(each.split()).strip(" ,;.") for each in omissions if _has_words(each)),
        sentence=around.sentence,
        negation=negation_ending(around.before),
        struck_out=is_struck_out(document.text, start),
        pending=has_pending_change(document.text, start, end),
    )


def _has_words(text: str) -> bool:
    return any(map(str.isalnum, text))


def _without_echoes(quotations: list[Quotation], asked: Sequence[str]) -> list[Quotation]:
    unsupported = [each for each in quotations if each.source is None or each.elsewhere == NOT_RETRIEVED]
    finders = [WordFinder(words, 0, len(words)) for words in asked] if unsupported else []
    echoes = [each for each in unsupported if any(finder.find(each.text) for finder in finders)]
    return [each for each in quotations if each not in echoes]


def _files_named(citation: str, names: Iterable[str]) -> list[str]:
    """Return the documents that `citation` gives by their whole path, or else by their file's name."""
    said = folded(citation)

    def is_said(name: str) -> bool:
        name = folded(name)
        return "." in name and name in said and bool(re.search(rf"(?<![\w/-]){re.escape(name)}(?!\w)", said))

    names = list(dict.fromkeys(names))
    paths = [name for name in names if "/" in name and is_said(name)]
    return paths or [name for name in names if is_said(name.rpartition("/")[2])]


def _as_attached(name: str) -> str:
    return PREFIX + PurePosixPath(name).name


def _spans_of(clauses: Collection[Number], document: DocumentText) -> list[Span]:
    """Return all that stands under each of these clause numbers."""
    spans: list[Span] = []
    was_inside = False
    for passage in document.passages:
        is_inside = any(passage.number[: len(number)] == number for number in clauses)
        if is_inside:
            start = spans.pop()[0] if was_inside else passage.start
            spans.append((start, passage.end))
        was_inside = is_inside
    return spans


def _is_under_another_clause(quotation: Quotation, document: DocumentText, cited: Collection[Number]) -> bool:
    """Where the document's numbering is not known, or is known less finely than it is cited, nothing is claimed."""
    assert quotation.source
    start, end = quotation.source.start, quotation.source.end
    numbers = {each.number for each in document.passages if each.start < end and start < each.end}
    # The sentence may itself refer to the clause that the answer mentions.
    referred_to, _ = clauses_named(quotation.sentence or quotation.text)
    if not cited or not numbers or () in numbers or set(referred_to) & set(cited):
        return False
    return not any(one[: len(other)] == other[: len(one)] for one in numbers for other in cited)
