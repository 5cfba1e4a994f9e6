"""Word documents, as they read with every tracked change accepted.

This walks the XML itself because no library gives Word's automatic clause numbers, or reaches all of the text.
"""

from collections.abc import Iterator
from functools import cache
from xml.etree.ElementTree import Element

from duale_tui.documents.readers.document import (
    EMBEDDED_OBJECT,
    Block,
    Builder,
    Document,
    Paragraph,
    Table,
    flattened,
    raised,
    whole_number,
)
from duale_tui.documents.readers.drawings import linked_blocks
from duale_tui.documents.readers.numbering import WordNumbering
from duale_tui.documents.readers.options import ReadOptions
from duale_tui.documents.readers.package import Package, attribute, outermost

_NOT_SHOWN = frozenset({"del", "moveFrom", "pPr", "rPr", "sdtPr", "sdtEndPr", "rt"})
_CHARACTERS = {"tab": " ", "ptab": " ", "br": " ", "cr": " ", "noBreakHyphen": "-"}
# Symbol fonts put their characters in Unicode's private area, where they mean nothing without the font.
_SYMBOLS = {
    "Wingdings": {0x6F: "☐", 0xA8: "☐", 0x78: "☒", 0xFD: "☒", 0xFE: "☑", 0xFB: "✗", 0xFC: "✓", 0xE0: "→"},
    "Symbol": {0xA3: "≤", 0xB3: "≥", 0xB1: "±", 0xB4: "\N{MULTIPLICATION SIGN}", 0xB0: "°", 0xB9: "≠", 0x6D: "µ"},
}


def read(data: bytes, _options: ReadOptions) -> Document:
    package = Package(data)
    main = package.main_part()
    builder = Builder(package.title())
    walk = _Walk(package, main, builder.unread)
    builder.add(walk.part(main))
    builder.add(walk.comments_left())
    margins = package.related(main, "header", "footer")
    builder.add_headers_and_footers(block for name in margins for block in walk.part(name))
    return builder.build()


class _Walk:
    def __init__(self, package: Package, main: str, unread: list[str]) -> None:
        self._package, self._part, self._unread = package, main, unread

        def definitions(kind: str) -> Element:
            return package.xml(next(iter(package.related(main, kind)), ""))

        self._styles = {style.get("styleId"): style for style in definitions("styles").findall("style")}
        self._numbering = WordNumbering(definitions("numbering"))
        self._notes = {
            (f"{kind}Reference", note.get("id")): note
            for kind in ("footnote", "endnote", "comment")
            for note in definitions(f"{kind}s")
        }
        self._notes_seen = {"footnoteReference": 0, "endnoteReference": 0}
        self._note_depth = 0
        self._style_value = cache(self._inherited_value)

    def part(self, name: str) -> list[Block]:
        self._part = name
        return self._blocks(self._package.xml(name))

    def comments_left(self) -> Iterator[Block]:
        """Yield the comments that nothing refers to, such as those on deleted text."""
        for key in [key for key in self._notes if key[0] == "commentReference"]:
            if key in self._notes:
                yield self._comment(self._notes.pop(key))

    def _blocks(self, container: Element) -> list[Block]:
        blocks: list[Block] = []
        pieces: list[str] = []
        asides: list[Block] = []
        found = list(outermost(container, "p", "tbl", "altChunk", "AlternateContent", "del", "moveFrom"))
        for element, following in zip(found, [*found[1:], None], strict=False):
            if element.tag == "p":
                self._inline(element, pieces, asides)
                is_joined = any(element.find(f"pPr/rPr/{change}") is not None for change in ("del", "moveFrom"))
                if is_joined and following is not None and following.tag == "p":
                    continue  # Its paragraph mark was deleted, so it runs on into the next and takes no number.
                text = "".join(pieces).replace("~~~~", "")
                if text.strip() or not (is_joined or element.find("pPr/sectPr") is not None):
                    blocks.append(self._paragraph(element, text))
                blocks += asides
                pieces, asides = [], []
            elif element.tag == "tbl":
                rows = (row for row in outermost(element, "tr") if row.find("trPr/del") is None)
                blocks.append(Table([self._row(row) for row in rows]))
            elif element.tag == "AlternateContent" and len(element):
                blocks += self._blocks(element[0])
            elif element.tag == "altChunk":
                self._unread.append("a part that Word imports only on opening it was not read (save it again in Word)")
        return blocks

    def _row(self, row: Element) -> list[list[Block]]:
        """A merged cell has its text once, and empty cells keep the others in their columns."""
        cells: list[list[Block]] = [[]] * whole_number(attribute(row, "trPr/gridBefore"), most=63)
        for cell in outermost(row, "tc"):
            span = whole_number(attribute(cell, "tcPr/gridSpan"), 1, most=63)
            cells += [self._blocks(cell), *[[]] * (span - 1)]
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
        return Paragraph(text, 1 if name == "title" else outline + 2 if outline < 9 else 0, marker)

    def _inherited_value(self, style: str | None, path: str) -> str | None:
        for _ in range(20):  # Styles in a damaged file may be based on each other.
            if style is None or (element := self._styles.get(style)) is None:
                break
            if (value := attribute(element, path)) is not None:
                return value
            style = attribute(element, "basedOn")
        return None

    def _inline(self, parent: Element, pieces: list[str], asides: list[Block]) -> None:
        """Add a paragraph's text to `pieces`, and the notes and text boxes that are to follow it to `asides`."""
        for element in parent:
            tag = element.tag
            if tag == "t":
                pieces.append(element.text or "")
            elif tag in _NOT_SHOWN:
                continue
            elif tag == "r":
                self._run(element, pieces, asides)
            elif tag in _CHARACTERS:
                pieces.append(_CHARACTERS[tag])
            elif tag in ("sym", "checkBox", "ddList"):
                pieces.append(_symbol(element))
            elif tag == "txbxContent":
                asides += self._blocks(element)
            elif tag in ("chart", "relIds"):
                asides += linked_blocks(element, self._package, self._part)
            elif tag == "textpath":  # a watermark
                asides.append(Paragraph(element.get("string", "")))
            elif tag == "OLEObject":
                self._unread.append(EMBEDDED_OBJECT)
            elif tag == "AlternateContent":  # The same thing in several forms, for older versions of Word.
                before = len(pieces), len(asides)
                for choice in element:
                    if (len(pieces), len(asides)) == before:
                        self._inline(choice, pieces, asides)
            elif (tag, element.get("id")) in self._notes:
                self._note(element, pieces, asides)
            else:
                pieces += {"den": "/", "sup": "^", "sub": "_"}.get(tag, "") if len(element) else ""  # in an equation
                self._inline(element, pieces, asides)

    def _run(self, run: Element, pieces: list[str], asides: list[Block]) -> None:
        style = {each.tag: each.get("val") for each in run.findall("rPr/*")} if run.find("rPr") is not None else {}
        on = {name for name, value in style.items() if value not in ("0", "false", "off")}
        if "vanish" in on:
            return
        start = len(pieces)
        self._inline(run, pieces, asides)
        if not on or not (text := "".join(pieces[start:])).strip():
            return
        is_raised = style.get("vertAlign") == "superscript" or whole_number(style.get("position")) > 3
        if "strike" in on or "dstrike" in on:
            pieces[start:] = [f"~~{text}~~"]
        elif is_raised and start:
            pieces[start:] = [raised(text, pieces[start - 1])]

    def _note(self, reference: Element, pieces: list[str], asides: list[Block]) -> None:
        if self._note_depth > 1:  # A comment on a note is as deep as Word goes.
            return
        note = self._notes.pop((reference.tag, reference.get("id")))
        self._note_depth += 1
        if reference.tag == "commentReference":
            asides.append(self._comment(note))
        else:
            self._notes_seen[reference.tag] += 1
            mark = f"[^{'e' if reference.tag == 'endnoteReference' else ''}{self._notes_seen[reference.tag]}]"
            pieces.append(mark)
            asides.append(Paragraph(f"{mark}: {flattened(self._blocks(note))}"))
        self._note_depth -= 1

    def _comment(self, comment: Element) -> Paragraph:
        return Paragraph(f"Comment by {comment.get('author') or 'someone'}: {flattened(self._blocks(comment))}")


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
    known = _SYMBOLS.get(element.get("font", ""))
    return known.get(code & 0xFF, chr(code)) if known else chr(code)
