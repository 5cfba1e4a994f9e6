"""Web pages: the text that a browser shows, with its headings, lists and tables. Nothing is fetched or run."""

import re
from dataclasses import dataclass, field, replace
from html.parser import HTMLParser

from duale_tui.documents.readers.document import (
    MAX_NESTING,
    TOO_DEEP,
    Block,
    Builder,
    Document,
    Listing,
    Paragraph,
    Table,
    UnreadableError,
    whole_number,
)
from duale_tui.documents.readers.numbering import indented, numeral
from duale_tui.documents.readers.options import ReadOptions
from duale_tui.documents.readers.text import text_of, undecoded

# A page whose declaration can be read as ASCII is not in UTF-16, whatever it says.
_CHARSET = re.compile(rb"<meta[^<>]{0,200}charset=[\"']?+(?!utf-?16|unicode)([\w-]{1,30})", re.IGNORECASE)
_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_BLOCK_NAMES = """address article aside blockquote button caption center dd details div dl dt fieldset figcaption figure
footer form header hr legend li main nav ol option p pre section summary table td text textarea th tr ul"""
_BLOCKS = frozenset([*_BLOCK_NAMES.split(), *_HEADINGS])
_NOT_SHOWN = frozenset({"script", "style", "template", "title", "xml"})
_STRUCK = frozenset({"s", "strike", "del"})


def read(data: bytes, options: ReadOptions) -> Document:
    declaration = _CHARSET.search(data[:4_096])
    source = text_of(data, options, declaration[1].decode() if declaration else None)
    return replace(read_source(source), unread=undecoded(source, options))


def read_source(source: str) -> Document:
    parser = _Parser()
    # The parser takes quadratic time over tags and comments that never end, so they are ended here.
    markup, bracket, rest = source.rpartition(">")
    # A browser takes "<![if …]>" for a comment, where this parser fails on any keyword that it does not know.
    parser.feed(markup.replace("<![", "<!-[") + bracket + rest.replace("<", "&lt;") + "<!-- -->")
    parser.close()
    parser.end_paragraph()
    builder = Builder(parser.title)
    builder.add(parser.page)
    return builder.build()


@dataclass
class _List:
    first: str
    """The first numeral of its series, or "" for bullets."""
    next_number: int


@dataclass
class _OpenTable:
    table: Table
    outside: list[Block]
    covered: dict[int, int] = field(default_factory=dict)
    """For each column, the last row that a cell from above reaches."""

    def new_cell(self, columns: int, rows: int) -> list[Block]:
        if not self.table.rows:
            self.table.rows.append([])
        row, number = self.table.rows[-1], len(self.table.rows)
        while self.covered.get(len(row), 0) >= number:
            row.append([])
        self.covered |= dict.fromkeys(range(len(row), len(row) + columns), number + rows - 1)
        cell: list[Block] = []
        row += [cell, *[[]] * (columns - 1)]
        return cell


class _Parser(HTMLParser):
    """It keeps no tree of elements, so the end tags that pages leave out do no harm."""

    def __init__(self) -> None:
        super().__init__()
        self.title = ""
        self.page: list[Block] = []
        self._blocks = self.page
        self._pieces: list[str] = []
        self._level, self._marker, self._hidden_by, self._is_listing = 0, "", "", False
        self._lists: list[_List] = []
        self._tables: list[_OpenTable] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = dict(attrs)
        if tag in _NOT_SHOWN:
            self._hidden_by = tag
        elif tag == "body":
            self._hidden_by = ""
        elif self._is_listing and tag in ("br", "div", "p"):
            self._pieces.append("\n")
        elif tag == "br" and self._level:
            self._pieces.append(" ")
        elif tag == "br":
            self.end_paragraph()
        elif tag in _STRUCK:
            self._pieces.append("~~")
        elif tag == "sup" and self._pieces and self._pieces[-1][-1:].isdigit():
            self._pieces.append("^")
        elif tag == "img" or (tag == "input" and attributes.get("type") in (None, "text", "number", "date", "email")):
            self._pieces.append(f" {attributes.get('alt' if tag == 'img' else 'value') or ''} ")
        elif tag in _BLOCKS:
            self.end_paragraph()
            self._open(tag, attributes)
            if len(self._lists) + 3 * len(self._tables) > MAX_NESTING:  # A table has rows, which have cells.
                raise UnreadableError(TOO_DEEP)

    def handle_endtag(self, tag: str) -> None:
        if tag == self._hidden_by:
            self._hidden_by = ""
        elif tag in _STRUCK:
            self._pieces.append("~~")
        elif tag in _BLOCKS and not (self._is_listing and tag in ("div", "p")):
            self.end_paragraph()
            self._level, self._is_listing = 0, False
            if tag in ("ol", "ul") and self._lists:
                self._lists.pop()
            elif tag == "table" and self._tables:
                self._blocks = self._tables.pop().outside

    def handle_data(self, data: str) -> None:
        if not self._hidden_by:
            self._pieces.append(data)
        elif self._hidden_by == "title":
            self.title = self.title or data

    def end_paragraph(self) -> None:
        text, self._pieces = "".join(self._pieces), []
        if text.strip():
            block = Listing(text.strip("\n")) if self._is_listing else Paragraph(text, self._level, self._marker)
            self._blocks.append(block)
            self._level, self._marker = 0, ""

    def _open(self, tag: str, attributes: dict[str, str | None]) -> None:
        if tag in _HEADINGS:
            self._level = _HEADINGS[tag]
        elif tag == "pre":
            self._is_listing = True
        elif tag in ("ol", "ul"):
            first = (attributes.get("type") or "1") if tag == "ol" else ""
            self._lists.append(_List(first, whole_number(attributes.get("start"), 1)))
        elif tag == "li" and self._lists:
            items = self._lists[-1]
            number = whole_number(attributes.get("value"), items.next_number)
            items.next_number = number + 1
            self._marker = indented(f"{numeral(number, items.first)}." if items.first else "-", len(self._lists) - 1)
        elif tag == "table":
            self._tables.append(_OpenTable(Table([]), self._blocks))
            self._blocks.append(self._tables[-1].table)
        elif tag == "tr" and self._tables:
            self._tables[-1].table.rows.append([])
        elif tag in ("td", "th") and self._tables:
            columns = whole_number(attributes.get("colspan"), 1, most=63) or 1
            self._blocks = self._tables[-1].new_cell(columns, whole_number(attributes.get("rowspan"), 1))
