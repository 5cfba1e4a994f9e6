"""The Library view: browse, search and read the documents without starting a Task."""

import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import anyio
from textual import on
from textual.app import App, ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Input

from duale_tui.library.index import FoundPassage, IndexedFile
from duale_tui.library.library import Library
from duale_tui.sdk.backend import capabilities_of, library_of
from duale_tui.sdk.origin import Origin
from duale_tui.text.cleaning import one_line
from duale_tui.text.words import has_words
from duale_tui.ui.documents.items import ListedItem, ListRow, ending_of, heading_row, paragraph, passage_rows, wrapped
from duale_tui.ui.documents.reading import ReadingScreen
from duale_tui.ui.documents.remote import RemoteLibraryView
from duale_tui.ui.input.intents import in_background
from duale_tui.ui.text.line import DOT, Field, progress_bar
from duale_tui.ui.text.runs import styled
from duale_tui.ui.text.themes import MUTED, TONE_STYLES
from duale_tui.wording import counted
from duale_tui.workspace.workspace import Workspace

MAX_PASSAGES = 40
MAX_NAMES_ABOVE_PASSAGES = 8
RELIST_SECONDS = 0.4
"""While indexing, the list is made again at most this often."""


def mention(name: str) -> str:
    return f"@{name}" if re.fullmatch(r"[\w./+-]+", name) else f'@"{name}"'


def matching(names: list[str], typed: str) -> list[str]:
    """Return the names that hold every typed word, those whose file name starts with the first on top."""
    words = typed.casefold().split()
    found = [name for name in names if has_words(name, typed)]
    return sorted(found, key=lambda name: not name.rpartition("/")[2].casefold().startswith(tuple(words[:1])))


async def show_library(
    app: App[Any],
    workspace: Workspace,
    origin: Origin,
    write: Callable[[str], object],
    make_table: Callable[[Sequence[Path]], Awaitable[object]],
) -> None:
    """`write` is given the `@` name of a document that the user wants to ask about, and `make_table` some files."""

    async def use(chosen: str | list[Path] | None) -> None:
        if isinstance(chosen, str):
            write(f"{mention(chosen)} ")
        elif isinstance(chosen, list):
            await make_table(chosen)

    if library_of(origin):
        await app.push_screen(LibraryScreen(await workspace.backends.library(origin)), use)
    elif capabilities_of(origin).has_library:
        app.notify("No Library is chosen. Choose a folder with the model and profile, or start with --library DIR.")
    else:
        await app.push_screen(RemoteLibraryView(workspace, origin))


class LibraryScreen(ReadingScreen[str | list[Path]]):
    """Dismissed with the name of a document to ask about, the files of a table to make, or None."""

    REGION = "Library"
    HELP = "Type to search the names and the text of the documents that this identity may read. No Task is started."
    LIST_HINTS = ["reading.read", "reading.back", "library.not_read", "library.ask", "library.table"]
    DOCUMENT_HINTS = [
        "reading.back",
        "document.find",
        "library.ask",
        "document.system",
        "reading.next",
        "reading.previous",
    ]
    DEFAULT_CSS = """
    LibraryScreen #side Field, LibraryScreen #side Field:focus {
        background: $foreground 10%; padding: 0 1; margin-bottom: 1;
    }
    """
    BINDINGS = [
        Binding(
            "ctrl+s", "not_read", "Not read", id="library.not_read", tooltip="List what could not be read, and why"
        ),
        Binding("ctrl+n", "ask", "Ask about it", id="library.ask", tooltip="Name this document in the composer"),
        Binding("ctrl+t", "table", "Table", id="library.table", tooltip="Make a table of the documents listed"),
        Binding("ctrl+b", "dismiss", "Close the Library", id="library.close"),
        Binding("up", "step(-1)"),
        Binding("down", "step(1)"),
        Binding("pageup", "page(-1)"),
        Binding("pagedown", "page(1)"),
    ]

    def __init__(self, library: Library) -> None:
        super().__init__()
        self._library, self.field = library, Field(hint="Search names and text", limit=500)
        self.items.can_focus = False
        self._documents: dict[str, IndexedFile] = {}
        self._matches: Sequence[FoundPassage] = ()
        self._words = ""
        """What was searched for to give `_matches`."""
        self._revision = 0
        """The Library's revision at that search."""
        self._searching = anyio.Lock()
        self._only_unread = False

    @property
    def list_focus(self) -> Widget:
        return self.field

    @property
    def listed_documents(self) -> list[str]:
        """The names of all the documents, or of those that the search finds."""
        named = matching([*self._documents], self._words)
        return list(dict.fromkeys([*named, *(match.source.document for match in self._matches)]))

    async def library(self) -> Library:
        return self._library

    def above_the_list(self) -> ComposeResult:
        yield self.field

    def on_mount(self) -> None:
        self._library.start_indexing()
        in_background(self, self._follow_library)

    async def _follow_library(self) -> None:
        library = self._library
        while True:
            revision = library.revision
            entries = sorted(library.documents, key=lambda entry: entry.name.casefold())
            self._documents = {entry.name: entry for entry in entries}
            self._draw_heading()
            # Until the user has chosen something, the cursor stays on top while documents arrive.
            self.relist(self.items.item if self.viewer.has_focus_within or self.items.was_moved else None)
            self._search_soon()
            await anyio.sleep(RELIST_SECONDS if self._documents else 0.05)
            if library.revision == revision:
                await library.changed()

    def _draw_heading(self) -> None:
        library = self._library
        parts = [Content.styled(counted(len(self._documents), "document"), MUTED)]
        if library.progress:
            done, total = library.progress
            counter = Content.styled(f"indexing {done:,} of {total:,} ", TONE_STYLES["active"])
            parts.append(counter + progress_bar(done, total, 12))
        elif not library.is_indexed and not library.fault:
            parts = [Content.styled("looking at the folder", TONE_STYLES["active"])]
        counts = {"skipped": len(library.skipped), "partly read": len({each.name for each in library.partly_read})}
        parts += [Content.styled(f"{count:,} {what}", TONE_STYLES["doubt"]) for what, count in counts.items() if count]
        name = Content.assemble(("Library ", "bold $text-primary"), (one_line(library.name, 30), "bold"))
        self.heading.show(DOT.join([name, *parts]))

    @on(Input.Changed)
    def _search_soon(self) -> None:
        in_background(self, self._search)

    async def _search(self) -> None:
        """One search at a time, for whatever has been typed by its turn."""
        async with self._searching:
            words, revision = self.field.value.strip(), self._library.revision
            if (words, revision) == (self._words, self._revision):
                return
            self._matches = await self._library.search(words, limit=MAX_PASSAGES, unfinished=True) if words else ()
            is_new = words != self._words
            self._words, self._revision = words, revision
        if is_new:
            self.relist()
        elif words:
            self.relist(self.items.item)

    @on(Input.Submitted)
    def _read(self) -> None:
        self.items.action_read()

    def rows(self, width: int) -> Iterator[ListRow]:
        yield from paragraph(self._library.fault or "", width, "bad")
        unread = list(self._unread_rows(width))
        if self._only_unread:
            self.side.border_title = "Not read"
            none = "No such file." if self._words else "Every file so far was read whole."
            yield from unread or paragraph(none, width)
            return
        self.side.border_title = "Search" if self._words else "Documents"
        yield from self._found_rows(width) if self._words else self._all_rows(width)
        if unread:
            yield from [ListRow(), *unread]

    def _all_rows(self, width: int) -> Iterator[ListRow]:
        yield from (self._document_row(width, name) for name in self._documents)
        if not self._documents and self._library.is_indexed:
            yield from paragraph(f"{self._library.folder} holds no document that this identity may read.", width)

    def _found_rows(self, width: int) -> Iterator[ListRow]:
        names = matching([*self._documents], self._words)
        if not (names or self._matches):
            yield from paragraph("Nothing matches so far." if self._library.is_indexing else "Nothing matches.", width)
        if names:
            shown = names[:MAX_NAMES_ABOVE_PASSAGES] if self._matches else names
            yield heading_row("Names", "" if shown == names else f"{len(shown)} of {len(names):,}")
            yield from (self._document_row(width, name) for name in shown)
        if names and self._matches:
            yield ListRow()
        if self._matches:
            yield from [heading_row("Passages", "best first"), ListRow()]
            yield from passage_rows([(match.source, match.text) for match in self._matches], width, self._words)

    def _document_row(self, width: int, name: str) -> ListRow:
        folder, slash, file = name.rpartition("/")
        if folder and len(name) > width:
            folder = ending_of(folder, max(8, width - len(file) - 1))
        remark = "partly read" if self._documents[name].unread else ""
        return ListRow((styled(folder + slash, "quiet"), styled(file, "plain")), ListedItem(name), remark)

    def _unread_rows(self, width: int) -> Iterator[ListRow]:
        reason_lines = cache(lambda reason: list(wrapped(reason, width - 2, 3)))  # thousands of files can share one
        for heading, every in (("Read only in part", self._library.partly_read), ("Skipped", self._library.skipped)):
            files = [file for file in every if has_words(file.name, self._words)]
            if not files:
                continue
            yield heading_row(heading, f"{len(files):,}")
            for name, reason in files:
                item = ListedItem(name, message=f"Skipped: {reason}." if heading == "Skipped" else "")
                yield ListRow((styled(name, "doubt"),), item)
                yield from (ListRow((styled(f"  {line}", "quiet"),), item) for line in reason_lines(reason))
            yield ListRow()

    def action_page(self, pages: int) -> None:
        self.items.action_page(pages)

    def action_not_read(self) -> None:
        self._only_unread = not self._only_unread
        self.relist()
        if self.viewer.has_focus_within:
            self.action_switch()

    def action_table(self) -> None:
        library = self._library
        if not (library.folder and library.is_indexed):
            self.notify("Wait until the Library has been indexed, or the table would lack some documents.")
            return
        files = [library.folder / name for name in self.listed_documents]
        if not self._words:  # a file that was skipped gets a row too, which says why
            skipped = (library.folder / each.name for each in library.skipped)
            files += [file for file in skipped if file.is_file() and not file.is_symlink()]
        if files:
            self.dismiss(files)
        else:
            self.notify("No document is listed.")

    def action_ask(self) -> None:
        item = self.items.item
        if item and item.name in self._documents:
            self.dismiss(item.name)
