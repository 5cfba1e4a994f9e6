"""The sources of a Task: what it retrieved, whether its quotations were found, and which one a citation means."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

from textual.app import App
from textual.content import Content

from duale_tui.library.library import Library
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.errors import DualeError
from duale_tui.sdk.events import Quotation, Source
from duale_tui.sdk.state import TaskState
from duale_tui.text.cleaning import one_line
from duale_tui.ui.documents.reading import Item, ListRow, ReadingScreen, paragraph, passage_rows, wrapped
from duale_tui.ui.text.runs import styled
from duale_tui.ui.text.themes import MUTED
from duale_tui.wording import NO_SOURCES_ON_THE_WIRE, QUOTATIONS_MEAN, counted, quotation_mark, quotation_sentence
from duale_tui.workspace.workspace import Workspace

_NOT_FOUND = "These words were not found in the documents that this Task may read."
_MAX_DETAIL_ROWS = 10
_LIST_LENGTH = 2_000
_CITATION_LENGTH = 200
"""How far after a document's name its clause or page is looked for."""


async def show_sources(app: App[Any], workspace: Workspace, state: TaskState, title: str = "") -> None:
    await open_source(app, workspace, state, None, title)


async def open_first_source(app: App[Any], workspace: Workspace, state: TaskState) -> None:
    """With nothing to open, the list says why."""
    await open_source(app, workspace, state, first_cited(state))


async def open_source(
    app: App[Any], workspace: Workspace, state: TaskState, source: Source | None, title: str = ""
) -> None:
    """`title` names a Task that the Task list lacks, such as a table's cell."""
    library = None
    with suppress(DualeError):  # the list needs none, and opening a source says why there is none
        library = await workspace.backends.library(state.origin)
    entry = workspace.tasks.entries.get(state.task_id)
    title = title or (entry.title if entry else state.task_id)
    await app.push_screen(SourcesScreen(workspace, state, library, source, title))


def first_cited(state: TaskState) -> Source | None:
    """Return the first source that the answer quotes or cites by its place, or names, or else that was retrieved."""
    answer = state.answer or state.preview.text
    mentions = [(not exact, start, source) for start, _, source, exact in _mentions(state, answer)]
    found = [quotation.source for quotation in _quotations(state) if quotation.source]
    best = min(mentions, key=lambda each: each[:2], default=None)
    if best and not (best[0] and found):
        return best[2]
    return next(iter([*found, *state.sources]), None)


def cited_source(state: TaskState, text: str, index: int) -> Source | None:
    """Return the source that the citation or quotation at `text[index]` stands for. `text` is part of the answer."""
    under = [(not exact, source) for start, end, source, exact in _mentions(state, text) if start <= index < end]
    return min(under, key=lambda each: each[0])[1] if under else None


def citations(state: TaskState, text: str) -> list[tuple[int, int]]:
    """Return the stretches of `text` on which `cited_source` finds one. They may overlap."""
    return sorted({(start, end) for start, end, _, _ in _mentions(state, text)})


def _mentions(state: TaskState, text: str) -> Iterator[tuple[int, int, Source, bool]]:
    """Yield each stretch of `text` that refers to a source, and whether it tells which passage of its document."""
    found = [(each.text, each.source) for each in _quotations(state) if each.source]
    for words, source in found:
        if (at := text.find(words)) >= 0:
            yield at, at + len(words), source, True
        elif len(part := " ".join(text.split()).strip('•“”" ')) > 20 and part in " ".join(words.split()):
            yield 0, len(text), source, True  # one paragraph of a longer quotation
    by_document: dict[str, list[Source]] = {}
    for source in [*state.sources, *(source for _, source in found)]:
        by_document.setdefault(source.document, []).append(source)
    file_names = [PurePosixPath(name).name for name in by_document]
    for (name, sources), file_name in zip(by_document.items(), file_names, strict=True):
        names = [name, file_name] if file_names.count(file_name) == 1 else [name]
        for named in re.finditer(rf"(?<![\w/-])(?:{'|'.join(map(re.escape, names))})(?!\w)", text):
            after = text[named.end() : named.end() + _CITATION_LENGTH].partition("\n")[0]
            before = text[max(0, named.start() - 60) : named.start()].rpartition("\n")[2]
            source = max(sources, key=lambda each: (len(_place_in(each, after)), len(_place_in(each, before))))
            place = _place_in(source, after)
            end = named.end() + after.find(place) + len(place)
            is_exact = bool(place or _place_in(source, before))
            yield named.start(), end, source if is_exact else _first_below(sources, text, named.end()), is_exact


def _first_below(sources: list[Source], text: str, offset: int) -> Source:
    """Return the source whose place comes first after `offset`, as in a list under the document's name."""
    below = text[offset : offset + _LIST_LENGTH]
    places = [(each.place.rpartition(" › ")[2], each) for each in sources]
    found = [(at, each) for place, each in places if place and (at := below.find(place)) >= 0]
    return min(found, key=lambda pair: pair[0], default=(0, sources[0]))[1]


def _place_in(source: Source, text: str) -> str:
    """Return the fullest form of the source's place that `text` has: all of it, its last heading, number or page."""
    heading = source.place.rpartition(" › ")[2]
    forms = [source.place, heading, *heading.split(", "), *re.findall(r"^\d+(?:\.\d+)*", heading)]
    for form in filter(None, forms):
        if match := re.search(rf"(?<![\w.]){re.escape(form)}(?!\w|\.\d)", text, re.IGNORECASE):
            return match[0]
    return ""


def _quotations(state: TaskState) -> tuple[Quotation, ...]:
    return state.quotations.quotations if state.quotations else ()


class SourcesScreen(ReadingScreen[None]):
    REGION = "Sources"
    HELP = (
        "The passages that this Task and the work that it inherits retrieved, and the quotations of its answer. "
        f"{QUOTATIONS_MEAN}"
    )

    def __init__(
        self, workspace: Workspace, state: TaskState, library: Library | None, first: Source | None, title: str
    ) -> None:
        super().__init__(reading=first is not None)
        self._workspace, self._state, self._first = workspace, state, first
        self._library = library
        self._listed: object = None
        self.heading.show(
            Content.assemble(("Sources", "bold $text-primary"), (" of ", MUTED), f"“{one_line(title, 300)}”")
        )

    async def library(self) -> Library:
        return self._library or await self._workspace.backends.library(self._state.origin)

    def hints(self, *, reading: bool) -> list[str]:
        if reading:
            return [
                "reading.back",
                "reading.next",
                "reading.previous",
                "document.find",
                "document.system",
                "reading.copy",
            ]
        return ["reading.read", "reading.back"] if self.items.item else ["reading.back"]

    def on_mount(self) -> None:
        self.side.border_title = "Sources"
        self._unsubscribe = self._workspace.tasks.subscribe(on_change=lambda: self.call_next(self._follow_task))
        self._follow_task()

    def on_unmount(self) -> None:
        self._unsubscribe()

    def _follow_task(self) -> None:
        state = self._state
        sources, quotations = state.sources, _quotations(state)
        if self._listed == (listed := (len(sources), quotations, state.ended)):
            return
        items = [self._item_of(quotation) for quotation in quotations] + [Item(each.document, each) for each in sources]
        first = next((item for item in items if self._first and self._first == (item.quoted or item.passage)), None)
        self._listed, self._first = listed, None
        self.relist(first or self.items.item)

    def _item_of(self, quotation: Quotation) -> Item:
        if not (words := quotation.source):
            caveat = self._state.quotations.caveat if self._state.quotations else ""
            return Item("Not found in the Library", message=f"“{quotation.text}”\n\n{_NOT_FOUND} {caveat}")
        around = (
            each
            for each in self._state.sources
            if (each.document, each.version) == (words.document, words.version)
            and each.start <= words.start < words.end <= each.end
        )
        return Item(words.document, min(around, key=lambda each: each.end - each.start, default=words), words)

    def rows(self, width: int) -> Iterator[ListRow]:
        state = self._state
        if not capabilities_of(state.origin).has_library:
            yield from paragraph(NO_SOURCES_ON_THE_WIRE, width, "plain")
            return
        if state.quotations and (state.quotations.quotations or state.quotations.caveat):
            yield from self._quotation_rows(state.quotations.quotations, width)
            if state.quotations.caveat:
                yield from [*paragraph(state.quotations.caveat, width, "doubt"), ListRow()]
        own = {source.stretch for source in state.trace.sources}
        inherited = [source for source in state.sources if source.stretch not in own]
        if state.sources:  # The one count, which is also the pane's.
            yield from [
                ListRow((styled("Retrieved", "strong"),), right=counted(len(state.sources), "source")),
                ListRow(),
            ]
        for sources in ([source for source in state.sources if source.stretch in own], inherited):
            if sources and sources is inherited:
                yield from [ListRow((styled("Retrieved by earlier work", "strong"),)), ListRow()]
            order = {name: index for index, name in enumerate(dict.fromkeys(each.document for each in sources))}
            by_document = sorted(sources, key=lambda each: order[each.document])
            yield from passage_rows(((source, self._excerpt(source)) for source in by_document), width)
        if not state.sources:
            when = "" if state.ended else " so far"
            yield from paragraph(f"No passage was retrieved from the Library{when}.", width, "plain")

    def _excerpt(self, source: Source) -> str:
        allowed = self._library is None or self._library.permits(source.document)
        return source.excerpt if allowed else "The Grants no longer allow reading it."

    def _quotation_rows(self, quotations: tuple[Quotation, ...], width: int) -> Iterator[ListRow]:
        found = sum(quotation.source is not None for quotation in quotations)
        doubtful = found - sum(quotation.is_plainly_found for quotation in quotations)
        count = f"{found} of {len(quotations)} found" + (f", {doubtful} to check" if doubtful else "")
        yield ListRow((styled("Quotations", "strong"),), right=count)
        yield from paragraph(QUOTATIONS_MEAN, width)
        yield ListRow()
        for quotation in quotations:
            item = self._item_of(quotation)
            yield from (ListRow((styled(line, "plain"),), item) for line in wrapped(f"“{quotation.text}”", width, 3))
            symbol, look = ("=", "good") if quotation.is_plainly_found else ("!" if quotation.source else "?", "doubt")
            for index, line in enumerate(wrapped(quotation_mark(quotation), width - 2, _MAX_DETAIL_ROWS)):
                yield ListRow((styled(f"{' ' if index else symbol} {line}", look),), item)
            if quotation.sentence:
                lines = wrapped(quotation_sentence(quotation), width - 2, _MAX_DETAIL_ROWS)
                yield from (ListRow((styled(f"  {line}", "quiet"),), item) for line in lines)
            yield ListRow()
