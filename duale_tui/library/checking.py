"""Checks an answer's quotations: where in the Library each one stands, if anywhere."""

import time
from collections.abc import Sequence
from contextlib import suppress

import anyio

from duale_tui.documents.passages import DocumentText
from duale_tui.documents.readers import Span
from duale_tui.library.library import FOLDER, LONGEST_SEARCHED_WHOLE, DocumentError, Library, Scope
from duale_tui.sdk.errors import StorageError
from duale_tui.sdk.events import Quotation, QuotationsChecked, Source
from duale_tui.wording import counted

MOST_QUOTATIONS = 200
QUOTATION_SECONDS = 10
MARGIN = 6_000


async def check_quotations(
    library: Library, answer: str, retrieved: Sequence[Source] = (), scope: Scope = FOLDER
) -> QuotationsChecked:
    """Look for each quotation of `answer`, first in the passages that were `retrieved`."""
    thread = anyio.CapacityLimiter(1)
    texts = await anyio.to_thread.run_sync(_quotations_in, answer, limiter=thread)
    if texts and not scope.attachments_only:
        with anyio.move_on_after(QUOTATION_SECONDS):
            await library.index_once()
    search = _QuotationSearch(library, scope, retrieved, thread)
    quotations = []
    for text in texts[:MOST_QUOTATIONS]:
        try:
            quotations.append(Quotation(text=text, source=await search.find(text)))
        except (TimeoutError, StorageError):  # Not having looked is not the same as not having found.
            break
    caveats = []
    if unchecked := len(texts) - len(quotations):
        caveats.append(f"{counted(unchecked, 'more quotation')} could not be checked.")
    if any(quotation.source is None for quotation in quotations):
        caveats.append(await library.shortfall(scope))
    return QuotationsChecked(quotations=tuple(quotations), caveat=" ".join(filter(None, caveats)))


class _QuotationSearch:
    """Looks for the quotations of one answer, within one allowance of time."""

    def __init__(
        self, library: Library, scope: Scope, retrieved: Sequence[Source], thread: anyio.CapacityLimiter
    ) -> None:
        self._library, self._scope, self._retrieved = library, scope, list(dict.fromkeys(retrieved))
        self._documents: dict[str, DocumentText | None] = {}
        self._deadline = time.monotonic() + QUOTATION_SECONDS
        self._thread = thread

    async def find(self, text: str) -> Source | None:
        if found := await self._find_near(text, self._retrieved, 0):
            return found
        # A quotation may run on past the end of a passage, and may stand in one that was not retrieved.
        return await self._find_near(text, self._retrieved, MARGIN) or await self._find_near(
            text, await self._library.places_like(text, self._scope), MARGIN
        )

    async def _find_near(self, text: str, sources: list[Source], margin: int) -> Source | None:
        """Look in the passages themselves or, with a margin, in all of each document that is not too long."""
        places: dict[tuple[str, Span | None], DocumentText] = {}
        for source in sources:
            if (document := await self._document(source.document)) is None:
                continue
            if margin and len(document.text) <= LONGEST_SEARCHED_WHOLE:
                places[document.name, None] = document
            elif document.version == source.version:
                places[document.name, (max(0, source.start - margin), source.end + margin)] = document

        def find() -> Source | None:
            for (_, within), document in places.items():
                self._check_time()
                if span := document.find(text, within):
                    return document.source(*span)
            return None

        return await anyio.to_thread.run_sync(find, limiter=self._thread)

    async def _document(self, name: str) -> DocumentText | None:
        if name not in self._documents:
            self._check_time()
            self._documents[name] = None
            with suppress(DocumentError):
                self._documents[name] = await self._library.read(name, self._scope)
        return self._documents[name]

    def _check_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise TimeoutError


def _quotations_in(answer: str) -> list[str]:
    from duale_tui.documents.quotations import quotations_in  # Its patterns are slow to compile, so not at start-up.

    return quotations_in(answer)
