"""What every reader returns, and the builder that most of them write it with."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple
from unicodedata import normalize

MEGABYTE = 1_000_000
MOST_CHARACTERS = 20 * MEGABYTE
TOO_MUCH_TEXT = f"it holds more than {MOST_CHARACTERS // MEGABYTE} MB of text"

_LOOKS_LIKE_MARKUP = re.compile(r"#{1,6}(?: |$)|```|~~~|\||>|[-=*_]{3,}$")
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1b\x7f\xad\ud800-\udfff\ufeff\ufffe\uffff]")


class UnreadableError(Exception):
    """Its message is the reason, worded to follow the file's name."""


class Unit(StrEnum):
    PAGE = "page"
    SHEET = "sheet"
    SLIDE = "slide"
    LINE = "line"
    PART = "part"
    """Something with a name and no number, such as an email's attachment. An empty name means nowhere in particular."""


class Anchor(NamedTuple):
    """The text from `offset` to the next anchor is on this page, sheet or slide, or starts at this line of the file."""

    offset: int
    unit: Unit
    label: str


@dataclass(frozen=True)
class Document:
    text: str
    """Markdown in NFC, with only "\\n" for line ends. A heading is something that the file itself marks as one."""
    anchors: tuple[Anchor, ...] = ()
    unread: tuple[str, ...] = ()
    """What is missing from `text` and why, each worded to follow the file's name."""
    title: str = ""
    is_plain: bool = False
    """Whether `text` is a plain text file as it was typed: its lines may be hard-wrapped, and "#" is no markup."""

    def place(self, start: int, end: int) -> str:
        """Say where `text[start:end]` is in the file, as "page 3", "lines 10–14" or "sheet Prices". It may be ""."""
        first, last = self._anchor_at(start), self._anchor_at(max(start, end - 1))
        if first is None or last is None or first.unit is Unit.PART:
            return first.label if first else ""
        if first.unit is last.unit is not Unit.SHEET and first.label != last.label:
            return f"{first.unit}s {first.label}–{last.label}"
        return f"{first.unit} {first.label}"

    def to_json(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Document":
        anchors = tuple(Anchor(offset, Unit(unit), label) for offset, unit, label in fields["anchors"])
        return replace(cls(**fields), anchors=anchors, unread=tuple(fields["unread"]))

    def _anchor_at(self, offset: int) -> Anchor | None:
        if not (index := bisect_right(self.anchors, offset, key=lambda anchor: anchor.offset)):
            return None
        anchor = self.anchors[index - 1]
        if anchor.unit is not Unit.LINE:
            return anchor
        lines_below = bisect_left(self._line_ends, offset) - bisect_left(self._line_ends, anchor.offset)
        return Anchor(offset, Unit.LINE, str(int(anchor.label) + lines_below))

    @cached_property
    def _line_ends(self) -> list[int]:
        return [match.start() for match in re.finditer("\n", self.text)]


class Builder:
    """Writes a document block by block. A paragraph is one line, and a blank line parts two blocks."""

    def __init__(self) -> None:
        self.title = ""
        self.unread: list[str] = []
        self._pieces: list[str] = []
        self._anchors: list[Anchor] = []
        self._length = 0
        self._place: tuple[Unit, str] | None = None

    def anchor(self, unit: Unit, label: object) -> None:
        """Say where the text that comes next is."""
        self._place = unit, str(label)

    def heading(self, level: int, text: str) -> None:
        if text := one_line(text):
            self.block(f"{'#' * min(level, 6)} {text}")

    def paragraph(self, text: str) -> None:
        self.block(escaped(one_line(text)))

    def continue_paragraph(self, text: str) -> None:
        """Add to the last paragraph, which may have begun at another anchor."""
        self._write(" ", one_line(text))

    def table(self, rows: Iterable[Sequence[str]]) -> None:
        self.block(table(rows))

    def block(self, markdown: str) -> None:
        self._write("\n\n", normalize("NFC", markdown))

    def build(self) -> Document:
        unread = tuple(dict.fromkeys(self.unread))
        return Document("".join(self._pieces), tuple(self._anchors), unread, one_line(self.title))

    def _write(self, separator: str, text: str) -> None:
        if not text:
            return
        if self._pieces:
            self._pieces.append(separator)
            self._length += len(separator)
        if self._place:
            self._anchors.append(Anchor(self._length, *self._place))
            self._place = None
        self._pieces.append(text)
        self._length += len(text)
        if self._length > MOST_CHARACTERS:
            raise UnreadableError(TOO_MUCH_TEXT)


def one_line(text: str) -> str:
    return normalize("NFC", " ".join(_INVISIBLE.sub("", text).split()))


def escaped(line: str) -> str:
    """Keep a line that only looks like a heading, a fence, a table or a rule from being read as one."""
    return f"\\{line}" if _LOOKS_LIKE_MARKUP.match(line) else line


def table(rows: Iterable[Sequence[str]]) -> str:
    """Return a Markdown table without the empty rows. Only the first row is padded to the full width."""
    cells = [row for row in ([one_line(cell).replace("|", "\\|") for cell in row] for row in rows) if any(row)]
    if not cells:
        return ""
    width = max(map(len, cells))
    header = cells[0] + [""] * (width - len(cells[0]))
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * width, *cells[1:]])


def fenced(text: str, language: str = "") -> str:
    longest = max(map(len, re.findall("`{3,}", text)), default=2)
    fence = "`" * (longest + 1)
    return f"{fence}{language}\n{text}\n{fence}" if text.strip() else ""
