"""Completing a document's name after `@`."""

import re
from collections.abc import Callable

from rich.cells import cell_len
from textual import on
from textual.content import Content
from textual.geometry import Offset
from textual.widgets import TextArea

from duale_tui.library.library import Library
from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.origin import Origin
from duale_tui.text.cleaning import clean, one_line
from duale_tui.ui.dialogs.picker import MAX_CHOICES, ChoiceList
from duale_tui.ui.documents.browser import matching, mention
from duale_tui.ui.input.intents import in_background
from duale_tui.ui.text.runs import fit
from duale_tui.ui.text.themes import MUTED
from duale_tui.workspace.workspace import Workspace

MAX_ROWS = 8
_MAX_WIDTH = 72
_FRAME_WIDTH = 5
"""The border, the padding and the scrollbar."""
_MAX_TYPED = 300
_BEING_TYPED = re.compile(r'(?<![\w@.+/-])@(?:"(?P<quoted>[^"]*)|(?P<bare>[^\s"@]*))\Z')


class Mentions(ChoiceList):
    """The list above the composer, which keeps the focus and passes on the keys."""

    DEFAULT_CSS = """
    Mentions {
        display: none; position: absolute; overlay: screen;
        background: $surface; border: round $primary; padding: 0 1;
        border-title-color: $foreground 80%; border-subtitle-color: $foreground 65%;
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

    def follow_cursor(self) -> None:
        """List the names that fit what stands between an `@` and the cursor, or close."""
        composer = self._composer
        line, column = composer.cursor_location
        typed = None
        if composer.has_focus and composer.selection.is_empty:
            typed = _BEING_TYPED.search(composer.document[line], max(0, column - _MAX_TYPED), column)
        at_sign = (line, typed.start()) if typed else None
        if at_sign != self._at_sign:
            self._at_sign, self._dismissed, self._library = at_sign, False, None
            if at_sign and capabilities_of(self._origin()).has_library:
                in_background(self, self._list_documents)
        names = []
        if typed and self._library and not self._dismissed:
            every = [entry.name for entry in self._library.documents if clean(entry.name) == entry.name]
            if typed["bare"] not in every:  # a whole name needs no completing
                names = matching(every, typed["quoted"] or typed["bare"] or "")
        self._show(names)

    @on(ChoiceList.OptionSelected)
    def complete(self) -> None:
        if self._at_sign and self._names:
            text = f"{mention(self._names[self.highlighted or 0])} "
            self._composer.replace(text, self._at_sign, self._composer.cursor_location, maintain_selection_offset=False)

    def dismiss(self) -> None:
        self._dismissed = True
        self._show([])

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
        self._names, self.display = names, bool(names)
        if not names:
            return
        below = self._composer.region
        width = min(_MAX_WIDTH, below.width - 2)
        height = max(3, min(len(names) + 2, MAX_ROWS + 2, below.y - 1))
        self.styles.width, self.styles.height = width, height
        self.absolute_offset = Offset(below.x + 1, below.y - height)
        self.border_title = f"{len(names):,} in the Library"
        self.set_options(_row(name, width - _FRAME_WIDTH) for name in names[:MAX_CHOICES])
        self.highlighted = 0


def _row(name: str, width: int) -> Content:
    """If it is too long, its folders are shortened before the file's own name."""
    folder, slash, file = one_line(name, 500).rpartition("/")
    room = max(0, min(cell_len(folder + slash), width - cell_len(file)))
    return Content.assemble((fit(folder + slash, room), MUTED), file)
