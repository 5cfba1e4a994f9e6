"""An answer's text as a growing list of pieces. The pieces depend on the text alone, not on how it arrived.

Text waits in `_pending` until a view asks for a `scan`, so an answer that is off screen costs almost nothing. Whole
lines go to the scanner, and the pieces that it gives for them are settled. The open block and the unfinished line are
the tail: a fork of the scanner is told that the text ends there, and its pieces are thrown away at the next scan.

A replacement, as when the final answer takes the preview's place, mostly repeats the text. So a fork of the scanner is
kept every few thousand characters, and scanning resumes from the last one that the new text agrees with.
"""

from collections import ChainMap
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

from markdown_it.common.utils import normalizeReference

from duale_tui.text.cleaning import StreamCleaner
from duale_tui.ui.text.pieces import GAP, Kind, Piece
from duale_tui.ui.text.scanner import Scanner
from duale_tui.ui.text.table import Columns

MAX_ANSWER = 4_000_000
"""Characters shown. A notice stands for the rest."""
MAX_LINE = 8_000
"""Characters of a line that decide what it is. The rest of a longer heading or table row shows as a paragraph."""

_CHECKPOINT_EVERY = 8_192
PIECE_WEIGHT = 30
"""A piece weighs its characters and this many more, for its gap and short last row. Weight stands in for height."""


class _Checkpoint(NamedTuple):
    """Where scanning stood before a stretch of text, so that a replacement can resume there."""

    scanner: Scanner
    pieces: int
    definitions: int
    line: str
    mid_line: bool


class ScannedAnswer:
    def __init__(self, language: str | None = None) -> None:
        self.language = language
        self._defined: dict[str, str] = {}
        self.references = ChainMap(self._defined, {})
        """Addresses by link label: first from settled pieces, then from the tail."""
        self.starts = [0]
        """The weight that precedes each piece, and the end. It places the scrollbar without any layout."""

        self._cleaner = StreamCleaner()
        self._pending: list[str] = []
        self._replacing = False
        self._size = 0
        self._stretches: list[str] = []
        self._checkpoints: list[_Checkpoint] = []

        self._scanner = Scanner(language)
        self._line = ""
        self._mid_line = False
        """Whether the scanner has had the start of the unfinished line, because that was too long to wait for."""
        self._pieces: list[Piece] = []
        self._settled = 0
        self._tail = self._scanner

    def __len__(self) -> int:
        return len(self._pieces)

    def __getitem__(self, index: int) -> Piece:
        return self._pieces[index]

    def columns(self, piece: Piece) -> Columns | None:
        """Return the columns of the table that `piece` is part of, measured over all its rows so far."""
        return self._tail.columns(piece.number) if piece.kind in (Kind.TABLE_HEAD, Kind.TABLE_ROW) else None

    def append(self, raw: str) -> None:
        if self._size <= MAX_ANSWER:
            text = self._cleaner.feed(raw)
            self._pending.append(text[: MAX_ANSWER - self._size])
            self._size += len(text)

    def replace(self, raw: str) -> None:
        self._cleaner, self._pending, self._size = StreamCleaner(), [], 0
        self._replacing = True
        self.append(raw)

    @property
    def is_behind(self) -> bool:
        return bool(self._pending)

    def scan(self, limit: int = MAX_ANSWER) -> None:
        """Bring the pieces up to date with the text taken in, or with its next `limit` characters."""
        if not self._pending:
            return
        text = "".join(self._pending)
        self._pending.clear()
        if self._replacing:
            text, self._replacing = self._rewind(text), False
        if len(text) > limit:
            text, self._pending = text[:limit], [text[limit:]]
        del self._pieces[self._settled :], self.starts[self._settled + 1 :]
        at = 0
        while at < len(text):
            if not self._stretches or len(self._stretches[-1]) == _CHECKPOINT_EVERY:
                scanner, definitions = self._scanner.fork(), len(self._defined)
                self._checkpoints.append(_Checkpoint(scanner, self._settled, definitions, self._line, self._mid_line))
                self._stretches.append("")
            part = text[at : at + _CHECKPOINT_EVERY - len(self._stretches[-1])]
            self._stretches[-1] += part
            self._settle(part)
            at += len(part)
        self._guess_tail()

    def _rewind(self, text: str) -> str:
        """Go back to the last checkpoint that `text` agrees with, and return its remainder."""
        at = 0
        for index, stretch in enumerate(self._stretches):
            if not text.startswith(stretch, at):
                scanner, self._settled, definitions, self._line, self._mid_line = self._checkpoints[index]
                self._scanner = scanner.fork()
                del self._stretches[index:], self._checkpoints[index:]
                while len(self._defined) > definitions:
                    self._defined.popitem()
                break
            at += len(stretch)
        return text[at:]

    def _settle(self, text: str) -> None:
        *lines, last = (self._line + text).split("\n")
        for line in lines:
            if self._mid_line or len(line) > MAX_LINE:
                self._scanner.extend(self._feed_long(line))
                self._mid_line = False
            else:
                self._scanner.feed(line)
        self._line = self._feed_long(last)

        pieces, self._scanner.pieces = self._scanner.pieces, []
        for label, address in _definitions(pieces):
            self._defined.setdefault(label, address)
        self._add(pieces)
        self._settled = len(self._pieces)

    def _feed_long(self, line: str) -> str:
        """Pass on all of a line but its last `MAX_LINE` characters or fewer, and return those."""
        while len(line) > MAX_LINE:
            self._give(self._scanner, line[:MAX_LINE])
            line, self._mid_line = line[MAX_LINE:], True
        return line

    def _give(self, scanner: Scanner, text: str) -> None:
        if self._mid_line:
            scanner.extend(text)
        else:
            scanner.feed(text)

    def _guess_tail(self) -> None:
        self._tail = tail = self._scanner.fork()
        if self._line:
            self._give(tail, self._line)
        tail.finish()
        if self._size > MAX_ANSWER:
            notice = f"Only the first {MAX_ANSWER:,} characters are shown. Copy or export the answer to read it all."
            tail.pieces.append(Piece(Kind.NOTICE, notice, joint=GAP))
        self.references.maps[1] = dict(_definitions(tail.pieces))
        self._add(tail.pieces)

    def _add(self, pieces: list[Piece]) -> None:
        self._pieces += pieces
        self.starts[-1:] = accumulate([len(piece.text) + PIECE_WEIGHT for piece in pieces], initial=self.starts[-1])


def _definitions(pieces: Iterable[Piece]) -> list[tuple[str, str]]:
    """Return the label and the address of each link definition."""
    definitions = (piece for piece in pieces if piece.kind is Kind.DEFINITION and piece.info)
    return [(normalizeReference(piece.text[1 : piece.text.index("]")]), piece.info) for piece in definitions]
