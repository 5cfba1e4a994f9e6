"""Finding text within a pane."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.content import Content
from textual.message import Message
from textual.widgets import Input

from duale_tui.ui.dialogs.field import Field
from duale_tui.ui.line import Line
from duale_tui.ui.text.sections import Mark, Section
from duale_tui.ui.text.view import AnswerView
from duale_tui.ui.themes import MUTED, TONE_STYLES

MAX_MATCHES = 500


class Found(NamedTuple):
    section: int
    piece: int
    start: int
    end: int


def find(sections: Sequence[Section], query: str) -> Iterator[Found]:
    """Yield each place where the text reads as `query`, whatever its case and spacing."""
    if not query.strip():
        return
    pattern = re.compile(r"\s+".join(map(re.escape, query.split())), re.IGNORECASE)
    # Parsing every piece of a long answer would take a second, so only those that hold the longest word are parsed.
    word = re.compile(max(re.findall(r"[^\W_]+", query), key=len, default=re.escape(query.strip()[0])), re.IGNORECASE)
    for number, section in enumerate(sections):
        if section.is_behind:
            section.scan("middle")
        for piece in range(len(section)):
            if word.search(section.source(piece)):
                yield from (Found(number, piece, *match.span()) for match in pattern.finditer(section.text(piece)))


class FindBar(Horizontal):
    DEFAULT_CSS = """
    FindBar {
        dock: bottom; height: 1; background: $panel;
        Field, Field:focus, Field.-textual-compact:focus { width: 1fr; padding: 0 1; background: $panel; }
        Line { width: 16; padding: 0 1; text-align: right; }
    }
    """
    BINDINGS = [
        Binding("enter,down", "step(1)", "Next match", id="find.next", priority=True),
        Binding("up,shift+enter", "step(-1)", "Previous match", id="find.previous"),
        Binding("escape,ctrl+g", "close", "Close", id="find.close", tooltip="Stop finding"),
    ]

    class Closed(Message):
        pass

    def __init__(self, view: AnswerView) -> None:
        super().__init__()
        self.field, self._count = _FindField(hint="Find in this pane", limit=200), Line()
        self._view = view
        self._at: Found | None = None

    def compose(self) -> ComposeResult:
        yield self.field
        yield self._count

    @on(Input.Changed)
    def _typed(self, event: Input.Changed) -> None:
        event.stop()
        self.action_step(0)

    def action_step(self, step: int) -> None:
        """Search afresh, since the text may have grown, and go to the next, the previous or the nearest match."""
        viewport = self._view.viewport
        found = [*islice(find(viewport.sections, self.field.value), MAX_MATCHES)]
        since = self._at[:3] if self._at else (*viewport.top[:2], 0)
        index = next((index for index, each in enumerate(found) if each[:3] >= since), 0) + step
        self._at = found[index % len(found)] if found else None
        self._mark(found)
        if self._at:
            viewport.reveal(*self._at[:3])
            more = "+" if len(found) == MAX_MATCHES else ""
            self._count.show(Content.styled(f"{index % len(found) + 1} of {len(found)}{more}", MUTED))
        else:
            self._count.show(Content.styled("no match" if self.field.value.strip() else "", TONE_STYLES["doubt"]))
        self._view.moved()

    def action_close(self) -> None:
        self._mark([])
        self._view.sync()
        self.post_message(self.Closed())

    def _mark(self, found: list[Found]) -> None:
        marks: dict[int, dict[int, list[Mark]]] = defaultdict(lambda: defaultdict(list))
        for each in found:
            role = "this match" if each == self._at else "match"
            marks[each.section][each.piece].append(Mark(each.start, each.end, role))
        for number, section in enumerate(self._view.viewport.sections):
            section.marks["find"] = marks.get(number, {}).get


class _FindField(Field):
    REGION = "Find"
    HELP = "Finds text in this pane's whole conversation, whatever its case."
    hints = ("find.next", "find.previous", "find.close")
