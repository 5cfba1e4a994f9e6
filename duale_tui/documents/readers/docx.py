"""Word documents, with their automatic numbers, notes, comments and tracked changes.

This walks the XML itself because no library gives Word's automatic clause numbers, or reaches all of the text.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from xml.etree.ElementTree import Element

from duale_tui.documents.readers.document import (
    EMBEDDED_OBJECT,
    Block,
    Builder,
    Document,
    Paragraph,
    TableBlock,
    flattened,
    whole_number,
)
from duale_tui.documents.readers.drawings import Drawings
from duale_tui.documents.readers.marks import Fragment, Look, in_font, inked, marked, on_background
from duale_tui.documents.readers.numbering import WordNumbering
from duale_tui.documents.readers.options import ReadOptions
from duale_tui.documents.readers.package import Package, attribute, outermost

_NOT_SHOWN = frozenset({"pPr", "rPr", "sdtPr", "sdtEndPr", "rt"})
_CHANGES = {"ins": Look.INSERTED, "moveTo": Look.INSERTED, "del": Look.DELETED, "moveFrom": Look.DELETED}
_SWITCHES = {"strike": Look.STRUCK, "dstrike": Look.STRUCK, "vanish": Look.HIDDEN}
_IN_EQUATIONS = {"den": "/", "sup": "^", "sub": "_"}
_BACKDROP = re.compile(rb'behindDoc="(?:1|true)"|:background |z-index:-')
_OFF = ("0", "false", "off")
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\t", "cr": "\t", "noBreakHyphen": "-"}


@dataclass
class _Gathered:
    """A paragraph so far."""

    fragments: list[Fragment] = field(default_factory=list)
    asides: list[Block] = field(default_factory=list)
    """The notes, text boxes and pictures that are to follow it."""
    style: str | None = None


def read(data: bytes, options: ReadOptions) -> Document:
    package = Package(data)
    main = package.main_part()
    builder = Builder(package.title())
    walk = _Walk(package, main, builder.unread, Drawings(package, options, builder.unread))
    margins = package.related(main, "header", "footer")
    # Where on the page a floating shape is, only laying the page out would tell.
    has_backdrop = any(_BACKDROP.search(package.unpacked(name)) for name in [main, *margins] if name in package)
    look = Look.ON_COLOUR if has_backdrop else Look.PLAIN
    builder.add(walk.part(main, look))
    builder.add(walk.comments_left())
    walk.reads_pictures = False  # Those in a header or a footer are logos.
    builder.add_headers_and_footers(block for name in margins for block in walk.part(name, look))
    return builder.build()


class _Walk:
    def __init__(self, package: Package, main: str, unread: list[str], drawings: Drawings) -> None:
        self._package, self._part, self._unread, self._drawings = package, main, unread, drawings
        self.reads_pictures = True
        styles = package.related_xml(main, "styles")
        self._styles = {style.get("styleId"): style for style in styles.findall("style")}
        self._numbering = WordNumbering(package.related_xml(main, "numbering"))
        self._notes = {
            (f"{kind}Reference", note.get("id")): note
            for kind in ("footnote", "endnote", "comment")
            for note in package.related_xml(main, f"{kind}s")
        }
        self._notes_seen = {"footnoteReference": 0, "endnoteReference": 0}
        self._note_depth = 0
        self._style_value = cache(self._inherited_value)
        self._style_format = cache(self._inherited_format)

    def part(self, name: str, look: Look) -> list[Block]:
        self._part = name
        return self._blocks(self._package.xml(name), look)

    def comments_left(self) -> Iterator[Block]:
        """Yield the comments that nothing refers to, such as those on deleted text."""
        for key in [key for key in self._notes if key[0] == "commentReference"]:
            if key in self._notes:
                yield self._comment(self._notes.pop(key))

    def _blocks(self, container: Element, look: Look = Look.ON_COLOUR) -> list[Block]:
        """Without a `look` it is a text box or a note, whose background is not known."""
        blocks: list[Block] = []
        gathered = _Gathered()
        found = list(outermost(container, "p", "tbl", "altChunk", "AlternateContent", *_CHANGES))
        for element, following in zip(found, [*found[1:], None], strict=False):
            if element.tag == "p":
                gathered.style = attribute(element, "pPr/pStyle")
                shading = (each.find("pPr/shd") for each in [element, *self._lineage(gathered.style)])
                self._inline(element, gathered, look | on_background(*map(_shade, shading)))
                is_joined = any(element.find(f"pPr/rPr/{change}") is not None for change in ("del", "moveFrom"))
                if is_joined and following is not None and following.tag == "p":
                    continue  # Its paragraph mark was deleted, so it runs on into the next and takes no number.
                text = marked(gathered.fragments, self._unread)
                is_gone = is_joined or Look.HIDDEN in self._format(element.find("pPr/rPr"), gathered.style)[0]
                if text.strip() or not (is_gone or element.find("pPr/sectPr") is not None):
                    blocks.append(self._paragraph(element, text))
                blocks += gathered.asides
                gathered = _Gathered()
            elif element.tag == "tbl":
                sources = [element, *self._lineage(attribute(element, "tblPr/tblStyle"))]
                fills = (_shade(shading) for each in sources for shading in each.iter("shd"))
                in_table = look | on_background(*fills)
                blocks.append(TableBlock([self._row(row, in_table) for row in outermost(element, "tr")]))
            elif element.tag in _CHANGES:
                blocks += self._blocks(element, look | _CHANGES[element.tag])
            elif element.tag == "AlternateContent" and len(element):
                blocks += self._blocks(element[0], look)
            elif element.tag == "altChunk":
                self._unread.append("a part that Word imports only on opening it was not read (save it again in Word)")
        return blocks

    def _row(self, row: Element, look: Look) -> list[list[Block]]:
        """A merged cell has its text once, and empty cells keep the others in their columns."""
        for change in row.iterfind("trPr/*"):
            look |= _CHANGES.get(change.tag, Look.PLAIN)
        cells: list[list[Block]] = [[]] * whole_number(attribute(row, "trPr/gridBefore"), most=63)
        for cell in outermost(row, "tc"):
            span = whole_number(attribute(cell, "tcPr/gridSpan"), 1, most=63)
            cells += [self._blocks(cell, look), *[[]] * (span - 1)]
        return cells

    def _paragraph(self, paragraph: Element, text: str) -> Paragraph:
        style = attribute(paragraph, "pPr/pStyle")

        def value(path: str) -> str | None:
            return attribute(paragraph, path) or self._style_value(style, path)

        list_id = value("pPr/numPr/numId")
        marker = self._numbering.next_marker(list_id, value("pPr/numPr/ilvl"), style) if list_id else ""
        name = (attribute(self._styles.get(style), "name") or style or "").lower()
        outline = whole_number(value("pPr/outlineLvl"), 9)
        if name.startswith("heading") and value("pPr/outlineLvl") is None:
            outline = whole_number(name[-1], 10) - 1
        level = outline + 2 if outline < 9 else 0
        return Paragraph(text, 1 if name == "title" else level, marker)

    def _lineage(self, style: str | None) -> list[Element]:
        """Return a style, and then those that it is based on. In a damaged file they may form a circle."""
        lineage: list[Element] = []
        while style is not None and style in self._styles and len(lineage) < 20:
            lineage.append(self._styles[style])
            style = attribute(lineage[-1], "basedOn")
        return lineage

    def _inherited_value(self, style: str | None, path: str) -> str | None:
        return next(filter(None, (attribute(each, path) for each in self._lineage(style))), None)

    def _inherited_format(self, style: str | None) -> dict[str, str]:
        properties: dict[str, str] = {}
        for each in self._lineage(style):
            properties = _text_properties(each.find("rPr")) | properties
        return properties

    def _format(self, own: Element | None, paragraph_style: str | None) -> tuple[Look, str]:
        """Return a run's look and font. Its own properties win over its style's, and those over its paragraph's."""
        properties = _text_properties(own)
        properties = self._style_format(paragraph_style) | self._style_format(properties.get("rStyle")) | properties
        is_raised = properties.get("vertAlign") == "superscript" or whole_number(properties.get("position")) > 3
        look = Look.RAISED if is_raised else Look.PLAIN
        for name in _SWITCHES.keys() & properties.keys():
            if properties[name] not in _OFF:
                look |= _SWITCHES[name]
        look |= on_background(properties.get("shd"), properties.get("highlight"))
        half_points = whole_number(properties.get("sz"))
        return inked(look, properties.get("color"), half_points / 2 or None), properties.get("rFonts", "")

    def _inline(self, parent: Element, gathered: _Gathered, look: Look, font: str = "") -> None:
        fragments = gathered.fragments
        for element in parent:
            tag = element.tag
            if tag in ("t", "delText"):
                fragments.append(Fragment(in_font(element.text or "", font), look))
            elif tag in _NOT_SHOWN:
                continue
            elif tag == "r":
                own_look, own_font = self._format(element.find("rPr"), gathered.style)
                self._inline(element, gathered, look | own_look, own_font)
            elif tag in _CHANGES:
                self._inline(element, gathered, look | _CHANGES[tag], font)
            elif tag in _CHARACTERS:
                fragments.append(Fragment(_CHARACTERS[tag], look))
            elif tag in ("sym", "checkBox", "ddList"):
                fragments.append(Fragment(_symbol(element), look))
            elif not look & (Look.HIDDEN | Look.DELETED):
                self._object(element, gathered, look, font)

    def _object(self, element: Element, gathered: _Gathered, look: Look, font: str) -> None:
        """Take in whatever else a paragraph holds, such as a note, a drawing or a link with more text."""
        tag, asides = element.tag, gathered.asides
        if tag == "txbxContent":
            asides += self._blocks(element)
        elif tag in ("chart", "relIds"):
            asides += self._drawings.linked(element, self._part)
        elif tag in ("blip", "imagedata"):
            asides += self._drawings.picture(element, self._part) if self.reads_pictures else []
        elif tag == "textpath":  # a watermark
            asides.append(Paragraph(element.get("string", "")))
        elif tag == "OLEObject" or element.find("OLEObject") is not None:
            self._unread.append(EMBEDDED_OBJECT)
        elif tag == "AlternateContent":  # The same thing in several forms, for older versions of Word.
            before = len(gathered.fragments), len(asides)
            for choice in element:
                if (len(gathered.fragments), len(asides)) == before:
                    self._inline(choice, gathered, look, font)
        elif (tag, element.get("id")) in self._notes:
            self._note(element, gathered)
        else:
            if tag in _IN_EQUATIONS and len(element):
                gathered.fragments.append(Fragment(_IN_EQUATIONS[tag], look))
            self._inline(element, gathered, look, font)

    def _note(self, reference: Element, gathered: _Gathered) -> None:
        if self._note_depth > 1:  # A comment on a note is as deep as Word goes.
            return
        note = self._notes.pop((reference.tag, reference.get("id")))
        self._note_depth += 1
        if reference.tag == "commentReference":
            gathered.asides.append(self._comment(note))
        else:
            self._notes_seen[reference.tag] += 1
            mark = f"[^{'e' if reference.tag == 'endnoteReference' else ''}{self._notes_seen[reference.tag]}]"
            gathered.fragments.append(Fragment(mark))
            gathered.asides.append(Paragraph(f"{mark}: {flattened(self._blocks(note))}"))
        self._note_depth -= 1

    def _comment(self, comment: Element) -> Paragraph:
        return Paragraph(f"Comment by {comment.get('author') or 'someone'}: {flattened(self._blocks(comment))}")


def _text_properties(properties: Element | None) -> dict[str, str]:
    """A switch with no value is on. "rFonts" gives the font for Latin letters, and "shd" its colour."""
    elements = () if properties is None else properties
    return {
        each.tag: _shade(each) if each.tag == "shd" else each.get("val") or each.get("ascii", "") for each in elements
    }


def _shade(shading: Element | None) -> str:
    """Return its colour, or the name of its pattern."""
    if shading is None:
        return ""
    pattern = shading.get("val", "clear")
    return shading.get("fill", "") if pattern in ("clear", "nil") else pattern


def _symbol(element: Element) -> str:
    """Return what a symbol, or a form's check box or drop-down list, shows."""
    if element.tag == "checkBox":
        state = next((each for tag in ("checked", "default") for each in element.findall(tag)), None)
        return "☐" if state is None or state.get("val") in ("0", "false") else "☒"
    if element.tag == "ddList":
        chosen = whole_number(attribute(element, "result") or attribute(element, "default"))
        return "".join(entry.get("val", "") for entry in element.findall("listEntry")[chosen : chosen + 1])
    try:
        code = int(element.get("char", ""), 16) & 0xFFFF
    except ValueError:
        return ""
    return in_font(chr(code), element.get("font"))
