"""Web pages: the text that a browser shows, with its headings, lists and tables. Nothing is fetched or run."""

import re
from base64 import b64decode
from contextlib import suppress
from dataclasses import dataclass, field
from html.parser import HTMLParser
from typing import NamedTuple

from duale_tui.documents.readers.css import Names, StyleSheets, style_of, styled
from duale_tui.documents.readers.document import (
    MAX_NESTING,
    TOO_DEEP,
    Block,
    Builder,
    CodeBlock,
    Document,
    Paragraph,
    TableBlock,
    UnreadableError,
    whole_number,
)
from duale_tui.documents.readers.marks import Fragment, Look, in_font, marked
from duale_tui.documents.readers.numbering import indented, numeral
from duale_tui.documents.readers.options import ReadOptions
from duale_tui.documents.readers.pictures import Pictures
from duale_tui.documents.readers.text import text_of, undecoded

# A page whose declaration can be read as ASCII is not in UTF-16, whatever it says.
_CHARSET = re.compile(rb"<meta[^<>]{0,200}charset=[\"']?+(?!utf-?16|unicode)([\w-]{1,30})", re.IGNORECASE)
_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_BLOCK_NAMES = """address article aside blockquote button caption center dd details div dl dt fieldset figcaption figure
footer form header hr legend li main nav ol option p pre section summary table td text textarea th tr ul"""
_BLOCKS = frozenset([*_BLOCK_NAMES.split(), *_HEADINGS])
_NOT_SHOWN = frozenset({"script", "style", "template", "title", "xml"})
_LOOKS = {"s": Look.STRUCK, "strike": Look.STRUCK, "del": Look.STRUCK, "sup": Look.RAISED}
_OLD_ATTRIBUTES = {"face": "font-family", "color": "color", "bgcolor": "background-color", "background": "background"}
_VOID = frozenset({"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "wbr"})
_ENDED_BY = {"li": {"li"}, "dd": {"dd", "dt"}, "dt": {"dd", "dt"}, "td": {"td", "th", "tr"}, "th": {"td", "th", "tr"}}
_ENDED_BY |= {"tr": {"tr"}, "option": {"option"}, "p": set(_BLOCKS)}
"""The elements whose end tag may be left out, with the start tags that then end them."""


def read(data: bytes, options: ReadOptions) -> Document:
    source = _source(data, options)
    return read_source(source, options, Pictures(options, total=source.count("data:image")), {})


def read_source(source: str, options: ReadOptions, pictures: Pictures, enclosed: dict[str, bytes]) -> Document:
    """`enclosed` has the pictures that came with the page, by their addresses."""
    parser = _Parser(source, pictures, enclosed)
    builder = Builder(parser.title)
    builder.unread += [*undecoded(source, options), *parser.unread]
    builder.add(parser.page)
    return builder.build()


def tables_of(data: bytes, options: ReadOptions) -> list[TableBlock]:
    """Return a page's tables, with its other paragraphs as rows of one cell above the next table."""
    tables = [TableBlock([])]
    pending = _Parser(_source(data, options), None, {}).page[::-1]
    while pending:
        block = pending.pop()
        if not isinstance(block, TableBlock):
            tables[-1].rows.append([[block]])
            continue
        inner = [each for row in block.rows for cell in row for each in cell]
        if any(isinstance(each, TableBlock) for each in inner):  # It only lays out the page.
            pending += reversed(inner)
        else:
            tables[-1].rows.extend(block.rows)
            tables.append(TableBlock([]))
    notes = tables.pop()
    if not tables:
        return [notes]
    tables[-1].rows.extend([[], *notes.rows])
    return tables


def _source(data: bytes, options: ReadOptions) -> str:
    declaration = _CHARSET.search(data[:4_096])
    return text_of(data, options, declaration[1].decode() if declaration else None)


class _Element(NamedTuple):
    tag: str
    look: Look
    font: str
    names: Names
    """Its own, and those of the elements round it."""


@dataclass
class _List:
    first: str
    """The first numeral of its series, or "" for bullets."""
    next_number: int


@dataclass
class _OpenTable:
    table: TableBlock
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
    """It builds no tree of elements, and follows those that are open only for how their text looks."""

    def __init__(self, source: str, pictures: Pictures | None, enclosed: dict[str, bytes]) -> None:
        super().__init__()
        self.unread: list[str] = []
        self._pictures, self._enclosed = pictures, enclosed
        self._asides: list[Block] = []
        # Not every rule of a style sheet is followed, so one with any background may have put it behind any text.
        may_have_backgrounds = re.search(r"(?i)stylesheet|[{;]\s*+background[^<>{}]{0,500}+}", source)
        self._open_elements = [_Element("", Look.ON_COLOUR if may_have_backgrounds else Look.PLAIN, "", frozenset())]
        self._sheets = StyleSheets()
        self.title = ""
        self.page: list[Block] = []
        self._blocks = self.page
        self._fragments: list[Fragment] = []
        self._level, self._marker = 0, ""
        self._is_listing = False
        self._hidden_by = ""
        """The open element whose text is not for showing, such as "script"."""
        self._lists: list[_List] = []
        self._tables: list[_OpenTable] = []
        # The parser takes quadratic time over tags and comments that never end, so they are ended here.
        markup, bracket, rest = source.rpartition(">")
        # A browser takes "<![if …]>" for a comment, where this parser fails on any keyword that it does not know.
        self.feed(markup.replace("<![", "<!-[") + bracket + rest.replace("<", "&lt;") + "<!-- -->")
        self.close()
        self._end_paragraph()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = dict(attrs)
        self._enter(tag, attributes)
        if tag in _NOT_SHOWN:
            self._hidden_by = tag
        elif tag == "body":
            self._hidden_by = ""
        elif self._is_listing and tag in ("br", "div", "p"):
            self._show("\n")
        elif tag == "br" and self._level:
            self._show(" ")
        elif tag == "br":
            self._end_paragraph()
        elif tag == "img":
            self._show(f" {attributes.get('alt') or ''} ")
            self._add_picture(attributes)
        elif tag == "input" and attributes.get("type") in (None, "text", "number", "date", "email"):
            self._show(f" {attributes.get('value') or ''} ")
        elif tag in _BLOCKS:
            self._end_paragraph()
            self._open(tag, attributes)
            if len(self._lists) + 3 * len(self._tables) > MAX_NESTING:  # A table has rows, which have cells.
                raise UnreadableError(TOO_DEEP)

    def handle_endtag(self, tag: str) -> None:
        self._leave(tag)
        if tag == self._hidden_by:
            self._hidden_by = ""
        elif tag in _BLOCKS and not (self._is_listing and tag in ("div", "p")):
            self._end_paragraph()
            self._level, self._is_listing = 0, False
            if tag in ("ol", "ul") and self._lists:
                self._lists.pop()
            elif tag == "table" and self._tables:
                self._blocks = self._tables.pop().outside

    def handle_data(self, data: str) -> None:
        if not self._hidden_by:
            self._show(data)
        elif self._hidden_by == "title":
            self.title = self.title or data
        elif self._hidden_by == "style":
            self._sheets.add(data)

    def _end_paragraph(self) -> None:
        text, self._fragments = marked(self._fragments, self.unread), []
        if text.strip():
            block = CodeBlock(text.strip("\n")) if self._is_listing else Paragraph(text, self._level, self._marker)
            self._blocks.append(block)
            self._level, self._marker = 0, ""
        self._blocks += self._asides
        self._asides = []

    def _add_picture(self, attributes: dict[str, str | None]) -> None:
        address = attributes.get("src") or ""
        if not self._pictures or Look.HIDDEN in self._open_elements[-1].look:
            return
        if address in self._enclosed:
            self._asides += self._pictures.blocks(self._enclosed[address])
        elif address.startswith("data:image/") and not address.startswith("data:image/svg"):
            with suppress(ValueError):
                self._asides += self._pictures.blocks(b64decode(address.partition(";base64,")[2]))
        is_icon = any(whole_number(attributes.get(side), 100) < 50 for side in ("width", "height"))
        if address and not (address.startswith(("data:", "cid:")) or is_icon or attributes.get("alt")):
            self.unread.append("the pictures that it only links to were not read")

    def _show(self, text: str) -> None:
        element = self._open_elements[-1]
        self._fragments.append(Fragment(in_font(text, element.font), element.look))

    def _enter(self, tag: str, attributes: dict[str, str | None]) -> None:
        for element in self._open_elements[::-1]:
            if tag in _ENDED_BY.get(element.tag, ()):
                self._leave(element.tag)
            elif tag not in _BLOCKS or element.tag in ("table", "ul", "ol", "dl"):
                break
        if tag in _VOID or len(self._open_elements) > MAX_NESTING:
            return
        outer = self._open_elements[-1]
        classes = (f".{name}" for name in (attributes.get("class") or "").lower().split())
        names = frozenset([tag, f"#{attributes.get('id') or ''}".lower(), *classes])
        style = {name: attributes[old] or "" for old, name in _OLD_ATTRIBUTES.items() if old in attributes}
        style |= self._sheets.style_for(names, outer.names) | style_of(attributes.get("style") or "")
        look = styled(outer.look | _LOOKS.get(tag, Look.PLAIN), style)
        if "hidden" in attributes:
            look |= Look.HIDDEN
        if tag in ("html", "body"):  # Some pages hide themselves until a script has run.
            look &= ~Look.HIDDEN
        if style.get("display") in ("block", "inline-block", "table-cell") and not self._is_listing:
            self._show("\t")
        self._open_elements.append(_Element(tag, look, style.get("font-family") or outer.font, outer.names | names))

    def _leave(self, tag: str) -> None:
        for depth in range(len(self._open_elements) - 1, 0, -1):
            if self._open_elements[depth].tag == tag:
                del self._open_elements[depth:]
                return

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
            self._tables.append(_OpenTable(TableBlock([]), self._blocks))
            self._blocks.append(self._tables[-1].table)
        elif tag == "tr" and self._tables:
            self._tables[-1].table.rows.append([])
        elif tag in ("td", "th") and self._tables:
            columns = whole_number(attributes.get("colspan"), 1, most=63) or 1
            self._blocks = self._tables[-1].new_cell(columns, whole_number(attributes.get("rowspan"), 1))
