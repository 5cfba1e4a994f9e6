"""The sources of a Task: what it retrieved, and whether its quotations were found."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from textual.app import App
from textual.content import Content

from duale_tui.library.library import Library
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.errors import DualeError
from duale_tui.sdk.events import Quotation, Source
from duale_tui.sdk.state import TaskState
from duale_tui.text.cleaning import one_line
from duale_tui.ui.documents.citations import first_cited, quotations_of
from duale_tui.ui.documents.items import ListedItem, ListRow, heading_row, paragraph, passage_rows, wrapped
from duale_tui.ui.documents.reading import ReadingScreen
from duale_tui.ui.text.runs import styled
from duale_tui.ui.text.themes import MUTED
from duale_tui.wording import NO_SOURCES_REPORTED, QUOTATIONS_MEAN, counted, quotation_mark, quotation_sentence
from duale_tui.workspace.workspace import Workspace

_NOT_FOUND = "These words were not found in the documents that this Task may read."
_MAX_DETAIL_ROWS = 10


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


class SourcesScreen(ReadingScreen[None]):
    REGION = "Sources"
    HELP = (
        "The passages that this Task and the work that it inherits retrieved, and the quotations of its answer. "
        f"{QUOTATIONS_MEAN}"
    )
    LIST_HINTS = ["reading.read", "reading.back"]
    DOCUMENT_HINTS = [
        "reading.back",
        "reading.next",
        "reading.previous",
        "document.find",
        "document.system",
        "reading.copy",
    ]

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

    def on_mount(self) -> None:
        self.side.border_title = "Sources"
        self._unsubscribe = self._workspace.tasks.subscribe(on_change=lambda: self.call_next(self._follow_task))
        self._follow_task()

    def on_unmount(self) -> None:
        self._unsubscribe()

    def _follow_task(self) -> None:
        state = self._state
        sources, quotations = state.sources, quotations_of(state)
        listed = len(sources), quotations, state.ended
        if listed == self._listed:
            return
        items = [self._item_of(quotation) for quotation in quotations]
        items += [ListedItem(source.document, source) for source in sources]
        first = next((item for item in items if self._first and self._first == (item.quoted or item.passage)), None)
        self._listed, self._first = listed, None
        self.relist(first or self.items.item)

    def _item_of(self, quotation: Quotation) -> ListedItem:
        words = quotation.source
        if words is None:
            caveat = self._state.quotations.caveat if self._state.quotations else ""
            return ListedItem("Not found in the Library", message=f"“{quotation.text}”\n\n{_NOT_FOUND} {caveat}")
        around = (
            each
            for each in self._state.sources
            if (each.document, each.version) == (words.document, words.version)
            and each.start <= words.start < words.end <= each.end
        )
        return ListedItem(words.document, min(around, key=lambda each: each.end - each.start, default=words), words)

    def rows(self, width: int) -> Iterator[ListRow]:
        state = self._state
        if not capabilities_of(state.origin).has_library:
            yield from paragraph(NO_SOURCES_REPORTED, width, "plain")
            return
        if state.quotations and (state.quotations.quotations or state.quotations.caveat):
            yield from self._quotation_rows(state.quotations.quotations, width)
            if state.quotations.caveat:
                yield from [*paragraph(state.quotations.caveat, width, "doubt"), ListRow()]
        if not state.sources:
            when = "" if state.ended else " so far"
            yield from paragraph(f"No passage was retrieved from the Library{when}.", width, "plain")
            return
        yield from [heading_row("Retrieved", counted(len(state.sources), "source")), ListRow()]
        own = {source.stretch for source in state.trace.sources}
        yield from self._source_rows([source for source in state.sources if source.stretch in own], width)
        inherited = [source for source in state.sources if source.stretch not in own]
        if inherited:
            yield from [heading_row("Retrieved by earlier work"), ListRow()]
            yield from self._source_rows(inherited, width)

    def _source_rows(self, sources: list[Source], width: int) -> Iterator[ListRow]:
        documents = [source.document for source in sources]
        by_document = sorted(sources, key=lambda source: documents.index(source.document))
        return passage_rows(((source, self._excerpt(source)) for source in by_document), width)

    def _excerpt(self, source: Source) -> str:
        allowed = self._library is None or self._library.permits(source.document)
        return source.excerpt if allowed else "The Grants no longer allow reading it."

    def _quotation_rows(self, quotations: tuple[Quotation, ...], width: int) -> Iterator[ListRow]:
        found = sum(quotation.source is not None for quotation in quotations)
        doubtful = found - sum(quotation.is_plainly_found for quotation in quotations)
        count = f"{found} of {len(quotations)} found" + (f", {doubtful} to check" if doubtful else "")
        yield heading_row("Quotations", count)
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
