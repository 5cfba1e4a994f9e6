"""What a view stacks from top to bottom: Markdown as it streams, and the application's own notes round it.

A section is a list of pieces, each of which can be laid out without its neighbours. That is all that scrolling,
finding and selecting need, so a new kind of text only has to implement `TextSection`, as ui/documents/layout.py does.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from itertools import accumulate
from typing import NamedTuple

from duale_tui.ui.text.answer import MAX_ANSWER, PIECE_WEIGHT, ScannedAnswer
from duale_tui.ui.text.layout import copied_markers, copied_text, has_gap, lay_out
from duale_tui.ui.text.runs import Roles, Row, Run, on_ground, text_of, width_of, wrap
from duale_tui.ui.text.styling import references_in

_SCANNED_AT_ONCE = 32_000


class Mark(NamedTuple):
    """Characters of a piece's text that are drawn in a role, as a match or a difference is."""

    start: int
    end: int
    role: str


class TextSection(ABC):
    def __init__(self, *, aside: bool) -> None:
        self.aside = aside
        """Whether it is left out of a selection that runs across sections."""
        self.marks: dict[str, Callable[[int], Sequence[Mark] | None]] = {}
        """Each gives the marks of a piece. The key says who put it there."""
        self.version = 0
        """Goes up when pieces may have moved."""
        self.on_change: Callable[[], None] = lambda: None
        """Called when its text changes, so that a view of hundreds of sections need not ask each in every frame."""

    @property
    @abstractmethod
    def starts(self) -> Sequence[int]:
        """The weight that precedes each piece, and the end."""

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def is_behind(self) -> bool:
        """Whether it holds text that is not yet in its pieces."""
        return False

    def scan(self, *, whole: bool) -> None:  # noqa: B027 - only a section that can be behind has work to do
        """Make pieces of that text. Unless `whole`, a long text takes several calls."""

    @abstractmethod
    def layout_key(self, index: int) -> Hashable:
        """Return all that a piece's rows depend on, apart from the width."""

    @abstractmethod
    def lay_out(self, index: int, width: int) -> list[Row]: ...

    @abstractmethod
    def source(self, index: int) -> str:
        """Return a piece as it was written, which takes no parsing."""

    def text(self, index: int) -> str:
        """Return a piece as it reads. The offsets in its rows count in this."""
        return self.source(index)

    def joint(self, index: int) -> str:
        """Return what a copy puts between a piece and the one before it."""
        return "\n"

    def markers(self, index: int) -> str:
        """Return a piece's bullets and quote marks, for a copy that spans blocks."""
        return ""


class Markdown(TextSection):
    def __init__(self, *, roles: Roles = (), aside: bool = False) -> None:
        """All of its text is drawn in `roles`, over its own."""
        super().__init__(aside=aside)
        self.answer = ScannedAnswer()
        self._roles = roles

    def append(self, text: str) -> None:
        """Take more streamed text, as it came."""
        self.answer.append(text)
        self.on_change()

    def replace(self, text: str, language: str | None = None) -> None:
        """Take the whole text afresh. With a `language` it is code, not Markdown."""
        if language != self.answer.language or not text:
            self.answer = ScannedAnswer(language)
        if text:
            self.answer.replace(text)
        self.marks = {}
        self.version += 1
        self.on_change()

    @property
    def starts(self) -> Sequence[int]:
        return self.answer.starts

    @property
    def is_behind(self) -> bool:
        return self.answer.is_behind

    def scan(self, *, whole: bool) -> None:
        self.answer.scan(MAX_ANSWER if whole else _SCANNED_AT_ONCE)

    def layout_key(self, index: int) -> Hashable:
        answer, piece = self.answer, self.answer[index]
        references = references_in(piece.text, answer.references)
        return piece, has_gap(answer, index), answer.columns(piece), references, self._roles

    def lay_out(self, index: int, width: int) -> list[Row]:
        rows = lay_out(self.answer, index, width)
        if not self._roles:
            return rows
        return [tuple(run._replace(roles=(*run.roles, *self._roles)) for run in row) for row in rows]

    def source(self, index: int) -> str:
        return self.answer[index].text

    def text(self, index: int) -> str:
        return copied_text(self.answer, index)

    def joint(self, index: int) -> str:
        return self.answer[index].joint

    def markers(self, index: int) -> str:
        return copied_markers(self.answer[index])


class Note(NamedTuple):
    """A paragraph of clean text that the application wrote, and is never read as Markdown."""

    runs: Row = ()
    marker: Run = Run("")
    """It stands left of the first row, and the others are indented to match."""
    max_rows: int | None = None
    band: Roles = ()
    """The roles of a background that fills the width."""


class Notes(TextSection):
    def __init__(self) -> None:
        super().__init__(aside=True)
        self._notes: Sequence[Note] = ()
        self._starts = [0]

    def show(self, notes: Sequence[Note]) -> None:
        if notes != self._notes:
            self._notes = notes
            self._starts = [*accumulate((len(text_of(note.runs)) + PIECE_WEIGHT for note in notes), initial=0)]
            self.on_change()

    @property
    def starts(self) -> Sequence[int]:
        return self._starts

    def layout_key(self, index: int) -> Hashable:
        return self._notes[index]

    def lay_out(self, index: int, width: int) -> list[Row]:
        runs, marker, max_rows, band = self._notes[index]
        indent = width_of([marker])
        rows = wrap(runs, width - indent)
        if max_rows and len(rows) > max_rows:
            rows = wrap(runs, width - indent - 1)[:max_rows]
            rows[-1] += (Run("…", ("muted",)),)
        rows = [(Run(" " * indent) if number else marker, *row) for number, row in enumerate(rows)]
        if not band:
            return rows
        return [on_ground((*row, Run(" " * (width - width_of(row)))), *band) for row in rows]

    def source(self, index: int) -> str:
        return text_of(self._notes[index].runs)
