"""Finding text in a view, whether it shows a conversation or a document."""

import re
import time
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple, cast

import anyio
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.content import Content
from textual.message import Message
from textual.widgets import Input
from textual.worker import WorkType

from duale_tui.ui.text.line import Field, OneLine
from duale_tui.ui.text.sections import Mark, TextSection
from duale_tui.ui.text.themes import MUTED, TONE_STYLES
from duale_tui.ui.text.view import TextView
from duale_tui.ui.text.viewport import Place

MAX_MATCHES = 10_000
_MAX_OVERHANG = 2_000
"""How far a match may run on into the next piece."""
_SLICE_SECONDS = 0.002
"""A long search gives way to keys this often."""
_BETWEEN_WORDS = r"[\s|*_`]{1,200}"
"""A line's end, the bar between two cells or a mark of emphasis is as good as a space."""
_ALIKE = {character: f"[{group}]" for group in ("'‘’", '"“”', "-‐‑–—") for character in group}


class Hit(NamedTuple):
    start: Place
    end: int
    overhang: int = 0
    """How many characters of the next piece it covers too."""


async def find(sections: Sequence[TextSection], query: str, since: Place) -> list[Hit]:
    """Return the places where the text reads as `query`, whatever its case, spacing, quotation marks and dashes.

    They are in order. If there are too many, those that come first after `since` are kept.
    """
    words = unicodedata.normalize("NFC", query).split()
    if not words:
        return []
    pattern = re.compile(_BETWEEN_WORDS.join(map(_spelled, words)), re.IGNORECASE)
    # Parsing every piece of a long answer would take a second, so only those near the longest word are parsed.
    longest = max(re.findall(r"[^\W_]+", " ".join(words)), key=len, default=words[0][0])
    clue = re.compile(_spelled(longest), re.IGNORECASE)

    for section in sections:
        if section.is_behind:
            section.scan(whole=True)
    pieces = [(number, piece) for number, section in enumerate(sections) for piece in range(len(section))]
    pieces.sort(key=lambda each: each < since[:2])

    hits: list[Hit] = []
    gave_way_at = time.monotonic()
    for number, piece in pieces:
        hits += islice(_hits_in(sections[number], number, piece, pattern, clue), MAX_MATCHES - len(hits))
        if len(hits) == MAX_MATCHES:
            break
        if time.monotonic() - gave_way_at > _SLICE_SECONDS:
            await anyio.lowlevel.checkpoint()
            gave_way_at = time.monotonic()
    return sorted(hits)


def _spelled(word: str) -> str:
    return "".join(_ALIKE.get(character) or re.escape(character) for character in word)


def _hits_in(
    section: TextSection, number: int, piece: int, pattern: re.Pattern[str], clue: re.Pattern[str]
) -> Iterator[Hit]:
    """Yield the matches that start in a piece. It may have gone since the search began, and then has none."""
    near = range(piece, min(piece + 2, len(section)))
    if not any(clue.search(section.source(each)) for each in near):
        return
    text = section.text(piece)
    joint, following = "", ""
    if piece + 1 in near:
        joint, following = section.joint(piece + 1), section.text(piece + 1)[:_MAX_OVERHANG]
    for match in pattern.finditer(text + joint + following):
        if match.start() >= len(text):
            return
        overhang = max(0, match.end() - len(text) - len(joint))
        yield Hit(Place(number, piece, match.start()), match.end(), overhang)


class FindBar(Horizontal):
    """Marks the matches in its view, and goes through them. Its owner removes or hides it when it is `Closed`."""

    DEFAULT_CSS = """
    FindBar {
        dock: bottom; height: 1; background: $panel;
        Field, Field:focus, Field.-textual-compact:focus { width: 1fr; padding: 0 1; background: $panel; }
        OneLine { width: 26; max-width: 60%; padding: 0 1; text-align: right; }
    }
    """
    BINDINGS = [
        Binding("enter,down", "step(1)", "Next match", id="find.next", priority=True),
        Binding("up,shift+enter", "step(-1)", "Previous match", id="find.previous"),
        Binding("escape,ctrl+g", "close", "Close", id="find.close", tooltip="Stop finding"),
    ]

    class Closed(Message):
        pass

    def __init__(self, view: TextView, hint: str = "Find in this pane") -> None:
        super().__init__()
        self.field, self._count = _FindField(hint=hint, limit=200), OneLine()
        self.current: Hit | None = None
        self._view = view
        self._hits: list[Hit] = []
        self._searched: object = None
        """The query and the state of the text that gave `_hits`."""
        self._steps = 0
        """The steps that were asked for while a search was under way."""

    def compose(self) -> ComposeResult:
        yield self.field
        yield self._count

    @on(Input.Changed)
    def _typed(self, event: Input.Changed) -> None:
        event.stop()
        if self.display:
            self.action_step(0)

    def action_step(self, step: int) -> None:
        """Go to the next (1), the previous (-1) or the nearest (0) match."""
        self._steps += step
        self.run_worker(cast(WorkType[None], self._find_and_step), exclusive=True)

    def action_close(self) -> None:
        self.workers.cancel_node(self)
        self.current, self._hits, self._searched, self._steps = None, [], None, 0
        self.field.clear()
        self._show(0)
        self._view.sync()
        self.post_message(self.Closed())

    async def _find_and_step(self) -> None:
        viewport, query = self._view.viewport, self.field.value
        since = self.current.start if self.current else viewport.first_place()
        wanted = query, [(section, section.version, section.starts[-1]) for section in viewport.sections]
        if wanted != self._searched:
            self._hits = await find(viewport.sections, query, since)
            self._searched = wanted
        nearest = next((index for index, hit in enumerate(self._hits) if hit.start >= since), 0)
        index = (nearest + self._steps) % max(1, len(self._hits))
        self._steps = 0
        self.current = self._hits[index] if self._hits else None
        self._show(index)
        if self.current:
            viewport.reveal(self.current.start)
        self._view.moved()

    def _show(self, index: int) -> None:
        marks: dict[int, dict[int, list[Mark]]] = defaultdict(lambda: defaultdict(list))
        for hit in self._hits:
            section, piece, offset = hit.start
            role = "this match" if hit == self.current else "match"
            marks[section][piece].append(Mark(offset, hit.end, role))
            if hit.overhang:
                marks[section][piece + 1].append(Mark(0, hit.overhang, role))
        for number, each in enumerate(self._view.viewport.sections):
            each.marks["find"] = marks[number].get

        if self._hits:
            more = "+" if len(self._hits) == MAX_MATCHES else ""
            self._count.show(Content.styled(f"match {index + 1:,} of {len(self._hits):,}{more}", MUTED))
        else:
            self._count.show(Content.styled("no match" if self.field.value.strip() else "", TONE_STYLES["doubt"]))


class _FindField(Field):
    REGION = "Find"
    HELP = "Finds text in this pane's whole conversation, whatever its case."
    hints = ("find.next", "find.previous", "find.close")
