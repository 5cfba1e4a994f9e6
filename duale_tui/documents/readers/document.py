"""What every reader returns, and the builder that most of them write it with."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple
from unicodedata import normalize

from duale_tui.documents.readers.marks import PENDING, hidden
from duale_tui.sdk.errors import DualeError
from duale_tui.text.markdown import fenced

MEGABYTE = 1_000_000
MAX_CHARACTERS = 20 * MEGABYTE
MAX_LINES = 1_000_000
MAX_NESTING = 200
TOO_DEEP = f"it is nested more than {MAX_NESTING} levels deep"
TOO_MUCH_TEXT = f"it holds more than {MAX_CHARACTERS // MEGABYTE} MB of text"
EMBEDDED_OBJECT = "an embedded object in it was not read"
OCR_TOO_SLOW = "OCR ran out of time"

_FIGURES_APART = re.compile(r"(?<=\d) *\t\s*(?=\d{3}(?!\d))")
_LOOKS_LIKE_MARKUP = re.compile(r"#{1,6}(?: |$)|```|~~~|\||>|[-=*_]{3,}$")
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1b\x7f\xad\ud800-\udfff\ufeff\ufffe\uffff]")

Span = tuple[int, int]
"""Where some of a document's text starts and ends."""


class UnreadableError(DualeError):
    """Its message is the reason, worded to follow the file's name."""

    def __init__(self, reason: str, *, is_passing: bool = False) -> None:
        super().__init__(reason)
        self.is_passing = is_passing
        """Whether the same file may be read at another try, as when its reader was killed."""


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
    recognised: tuple[Span, ...] = ()
    """The parts of `text` that OCR took from a picture, where a letter or a digit may be wrong."""

    @property
    def has_passing_fault(self) -> bool:
        """Whether another try may read more, as when the machine was too busy for OCR."""
        return any(OCR_TOO_SLOW in reason for reason in self.unread)

    def is_recognised(self, start: int, end: int) -> bool:
        return any(first < end and start < last for first, last in self.recognised)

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
        recognised = tuple((start, end) for start, end in fields["recognised"])
        return replace(cls(**fields), anchors=anchors, unread=tuple(fields["unread"]), recognised=recognised)

    def _anchor_at(self, offset: int) -> Anchor | None:
        index = bisect_right(self.anchors, offset, key=lambda anchor: anchor.offset)
        if not index:
            return None
        anchor = self.anchors[index - 1]
        if anchor.unit is not Unit.LINE:
            return anchor
        lines_below = bisect_left(self._line_ends, offset) - bisect_left(self._line_ends, anchor.offset)
        return Anchor(offset, Unit.LINE, str(int(anchor.label) + lines_below))

    @cached_property
    def _line_ends(self) -> list[int]:
        return [match.start() for match in re.finditer("\n", self.text)]


def checked(document: Document) -> Document:
    """Refuse a document that is empty or too long."""
    if not document.text.strip():
        raise UnreadableError("; ".join(["it holds no text", *document.unread]), is_passing=document.has_passing_fault)
    if document.text.count("\n") > MAX_LINES:
        raise UnreadableError(f"it has more than the limit of {MAX_LINES:,} lines")
    return document


class Paragraph(NamedTuple):
    text: str
    level: int = 0
    """Its level as a heading, or 0 if the file does not call it one."""
    marker: str = ""
    """Its bullet or number, with any indentation before it."""


class TableBlock(NamedTuple):
    rows: "list[list[list[Block]]]"


class CodeBlock(NamedTuple):
    """Text whose lines and spaces matter, such as code."""

    text: str


class Picture(NamedTuple):
    text: str
    """What was recognised in it, as Markdown."""
    fault: str = ""
    """Why some or all of it was not read."""


Block = Paragraph | TableBlock | CodeBlock | Picture


class Builder:
    """Writes a document block by block. A paragraph is one line, and a blank line parts two blocks."""

    def __init__(self, title: str = "") -> None:
        self.title = title
        self.unread: list[str] = []
        self._pieces: list[str] = []
        self._anchors: list[Anchor] = []
        self._length = 0
        self._place: tuple[Unit, str] | None = None
        self._recognised: list[Span] = []
        self._pictures = self._label_length = 0
        self._faults: dict[tuple[str, str], list[int]] = {}

    def anchor(self, unit: Unit, label: object) -> None:
        """Say where the text that comes next is."""
        self._place = unit, one_line(str(label))

    def begin(self, unit: Unit, label: object, title: str, *, is_hidden: bool) -> None:
        """Begin a sheet or a slide. Without a heading of its own, it would sit under that of the one before."""
        title = title or f"{unit.title()} {label}"
        self.anchor(unit, label)
        self.heading(2, hidden(title, unit) if is_hidden else title)

    def add(self, blocks: Iterable[Block]) -> None:
        for block in blocks:
            if isinstance(block, Paragraph):
                self._add_paragraph(block)
            elif isinstance(block, CodeBlock):
                self.write(listing(normalize("NFC", _INVISIBLE.sub("", block.text))))
            elif isinstance(block, Picture):
                self._add_picture(block)
            elif _is_for_layout(block):
                self.add(inner for row in block.rows for cell in row for inner in cell)
            else:
                self.write(table([flattened(cell) for cell in row] for row in block.rows))
                self.add(_pictures_in(block))

    def not_read(self, kind: str, number: int, reason: str) -> None:
        """Name a page or a picture as unread. Those with the same reason are listed together."""
        self._faults.setdefault((kind, reason), []).append(number)

    def add_headers_and_footers(self, blocks: Iterable[Block]) -> None:
        """Add each one once, at the end, where it interrupts no sentence and is under no clause."""
        texts = dict.fromkeys(filter(None, (flattened([block]) for block in blocks)))
        if texts:
            self.anchor(Unit.PART, "")
            self.heading(1, "Headers and footers")
            self.write(escaped(" · ".join(texts)))

    def heading(self, level: int, text: str) -> None:
        text = one_line(text)
        if text:
            self.write(f"{'#' * min(level, 6)} {text}")

    def write(self, markdown: str, separator: str = "\n\n", *, is_recognised: bool = False) -> None:
        if not markdown:
            return
        if self._pieces:
            self._pieces.append(separator)
            self._length += len(separator)
        if self._place:
            self._anchors.append(Anchor(self._length, *self._place))
            self._place = None
        if is_recognised:
            goes_on = self._recognised and self._recognised[-1][1] == self._length - len(separator)
            start = self._recognised.pop()[0] if goes_on else self._length
            self._recognised.append((start, self._length + len(markdown)))
        self._pieces.append(markdown)
        self._length += len(markdown)
        if self._length > MAX_CHARACTERS:
            raise UnreadableError(TOO_MUCH_TEXT)

    def build(self) -> Document:
        faults = [f"{_listed(kind, numbers)} not read: {reason}" for (kind, reason), numbers in self._faults.items()]
        unread = tuple(dict.fromkeys([*faults, *self.unread]))
        text = "".join(self._pieces) if self._length > self._label_length else ""
        return Document(text, tuple(self._anchors), unread, one_line(self.title), recognised=tuple(self._recognised))

    def _add_picture(self, picture: Picture) -> None:
        self._pictures += 1
        if picture.fault:
            self.not_read("picture", self._pictures, picture.fault)
        before = self._length
        self.write(f"[Picture {self._pictures}, {'read by OCR' if picture.text else 'not read'}]")
        self._label_length += self._length - before
        self.write(picture.text, is_recognised=True)

    def _add_paragraph(self, paragraph: Paragraph) -> None:
        text = one_line(paragraph.text)
        if paragraph.level and PENDING in text:  # The changes are no part of a heading.
            heading, _, changes = text.partition(PENDING)
            self.add([paragraph._replace(text=heading), Paragraph(PENDING + changes)])
            return
        if paragraph.level and text and not _is_running_text(text):
            self.heading(paragraph.level, f"{paragraph.marker} {text}")
        elif paragraph.marker and (text or paragraph.marker.strip() != "-"):
            self.write(escaped(f"{paragraph.marker} {text}".rstrip()))
        else:
            self.write(escaped(text))


def _listed(kind: str, numbers: list[int]) -> str:
    """Return the start of a sentence, such as "pages 2–4, 7 were"."""
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    listed = ", ".join(f"{run[0]}–{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    return f"{kind}s {listed} were" if len(numbers) > 1 else f"{kind} {listed} was"


def _pictures_in(block: TableBlock) -> Iterator[Picture]:
    for inner in (inner for row in block.rows for cell in row for inner in cell):
        if isinstance(inner, Picture):
            yield inner
        elif isinstance(inner, TableBlock):
            yield from _pictures_in(inner)


def _is_running_text(text: str) -> bool:
    """Contracts put whole clauses in heading styles, to have them numbered."""
    return len(text) > 150 or (text.endswith((".", ";", ",")) and len(text.split()) > 8)


def _is_for_layout(block: TableBlock) -> bool:
    """Whether the table only arranges the page: it has one column, or a cell with a page's worth of paragraphs."""
    return all(len(row) < 2 for row in block.rows) or any(
        len(cell) > 1 and sum(len(inner.text) for inner in cell if isinstance(inner, Paragraph)) > 2_000
        for row in block.rows
        for cell in row
    )


def flattened(blocks: Iterable[Block]) -> str:
    """Return the blocks on one line, as a table's cell or a note needs them."""
    texts = []
    for block in blocks:
        if isinstance(block, Paragraph):
            texts.append(f"{block.marker} {block.text}")
        elif isinstance(block, CodeBlock):
            texts.append(block.text)
        elif isinstance(block, Picture):
            texts.append("[Picture]")
        else:
            rows = (" / ".join(filter(None, map(flattened, row))) for row in block.rows)
            texts.append("; ".join(filter(None, rows)))
    return one_line("\t".join(texts))


def whole_number(text: str | None, default: int = 0, most: int = 100_000) -> int:
    """Return a count that a file gives, or `default` if it is missing or makes no sense."""
    return min(int(text), most) if text and text.isdecimal() and len(text) < 10 else default


def one_line(text: str) -> str:
    """Readers give a tab or a line break as "\\t". With only a space for it, 12 and 345 could be read as 12 345."""
    if "\t" in text:
        text = _FIGURES_APART.sub("; ", text)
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


def listing(text: str, language: str = "") -> str:
    """Return a fenced block, or nothing for blank text."""
    return fenced(text, language) if text.strip() else ""
