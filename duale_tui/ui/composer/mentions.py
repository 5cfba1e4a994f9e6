"""Completing a document's name after `@`."""

import re
from collections.abc import Callable

from rich.cells import cell_len
from textual.widgets import TextArea

from duale_tui.library.library import Library
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.origin import Origin
from duale_tui.text.cleaning import clean, one_line
from duale_tui.ui.documents.browser import matching, mention
from duale_tui.ui.input.intents import in_background
from duale_tui.ui.text.rows import RowView
from duale_tui.ui.text.runs import Row, fit, styled
from duale_tui.workspace.workspace import Workspace

MAX_ROWS = 8
_LONGEST_TYPED = 300
_BEING_TYPED = re.compile(r'(?<![\w@.+/-])@(?:"([^"]*)|([^\s"@]*))\Z')


class Mentions(RowView, can_focus=False):
    """The list above the composer, which keeps the focus and passes on the keys."""

    DEFAULT_CSS = """
    Mentions {
        display: none; position: absolute; overlay: screen;
        background: $surface; border: round $primary;
        border-title-color: $foreground 80%; border-subtitle-color: $foreground 65%;
        & > .row--cursor { background: $primary 22%; }
    }
    """

    def __init__(self, composer: TextArea, workspace: Workspace, origin: Callable[[], Origin]) -> None:
        super().__init__()
        self._composer, self._workspace, self._origin = composer, workspace, origin
        self._library: Library | None = None
        self._names: list[str] = []
        self._at_sign: tuple[int, int] | None = None
        """Where the `@` is, while a name is being typed."""
        self._dismissed = False
        self.border_subtitle = "tab completes · esc closes"

    @property
    def is_open(self) -> bool:
        return bool(self._names)

    @property
    def row_count(self) -> int:
        return len(self._names)

    def row(self, index: int, width: int) -> Row:
        folder, slash, file = one_line(self._names[index], 500).rpartition("/")
        folder = fit(folder + slash, max(0, min(cell_len(folder + slash), width - cell_len(file))))
        return styled(folder, "quiet"), styled(fit(file, width - cell_len(folder)), "plain")

    def follow_cursor(self) -> None:
        composer = self._composer
        line, column = composer.cursor_location
        left = max(0, column - _LONGEST_TYPED)
        found = _BEING_TYPED.search(composer.document[line], left, column) if composer.has_focus else None
        start = (line, found.start()) if found and composer.selection.is_empty else None
        if start != self._at_sign:
            self._at_sign, self._dismissed, self._library = start, False, None
            if start and capabilities_of(self._origin()).has_library:
                in_background(self, self._list_documents)
        names = []
        if found and self._library and not self._dismissed:
            typed = found[1] or found[2] or ""
            every = [entry.name for entry in self._library.documents if clean(entry.name) == entry.name]
            names = [] if found[2] in every else matching(every, typed)
        self._show(names)

    def complete(self) -> None:
        if self._at_sign and self._names:
            text, end = f"{mention(self._names[self.cursor])} ", self._composer.cursor_location
            self._composer.replace(text, self._at_sign, end, maintain_selection_offset=False)

    def dismiss(self) -> None:
        self._dismissed = True
        self._show([])

    def row_clicked(self, x: int, *, twice: bool) -> None:
        self.complete()

    async def _list_documents(self) -> None:
        start, library = self._at_sign, await self._workspace.backends.library(self._origin())
        library.start_indexing()
        while self._at_sign == start:
            self._library = library
            self.follow_cursor()
            if not library.is_indexing:
                break
            await library.changed()

    def _show(self, names: list[str]) -> None:
        if names == self._names:
            return
        self._names, self.cursor, self.top, self.display = names, 0, 0, bool(names)
        if names:
            below = self._composer.region
            height = max(3, min(len(names) + 2, MAX_ROWS + 2, below.y - 1))
            self.styles.width, self.styles.height = min(72, below.width - 2), height
            self.absolute_offset = below.offset + (1, -height)  # noqa: RUF005 - an Offset, not a tuple
            self.border_title = f"{len(names):,} in the Library"
            self.sync()
