"""OpenDocument text and presentations, as they read with every tracked change accepted."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from duale_tui.documents.readers.document import (
    EMBEDDED_OBJECT,
    Block,
    Builder,
    Document,
    Paragraph,
    Table,
    Unit,
    UnreadableError,
    flattened,
    raised,
    whole_number,
)
from duale_tui.documents.readers.numbering import indented, numeral
from duale_tui.documents.readers.options import ReadOptions
from duale_tui.documents.readers.package import Package, attribute, outermost

_NOT_SHOWN = frozenset({"tracked-changes", "desc", "binary-data", "number", "ruby-text", "forms"})
_MARGINS = [f"{margin}{pages}" for margin in ("header", "footer") for pages in ("", "-left", "-first")]


def read(data: bytes, _options: ReadOptions) -> Document:
    package = Package(data)
    content, styles = package.xml("content.xml"), package.xml("styles.xml")
    if (body := content.find("body")) is None:
        raise UnreadableError("it is damaged (its main part is missing)")
    builder = Builder(package.xml("meta.xml").findtext("meta/title", ""))
    walk = _Walk([styles, content], builder.unread)
    for number, slide in enumerate(slides := body.findall("presentation/page"), 1):
        titles = slide.findall("frame[@class='title']")
        builder.anchor(Unit.SLIDE, number)
        builder.heading(2, flattened(block for title in titles for block in walk.blocks(title)) or f"Slide {number}")
        for title in titles:
            title.clear()
        builder.add(walk.blocks(slide))
    if not slides:
        builder.add(walk.blocks(body))
        margins = (margin for page in styles.iter("master-page") for margin in outermost(page, *_MARGINS))
        builder.add_headers_and_footers(block for margin in margins for block in walk.blocks(margin))
    return builder.build()


class _Walk:
    def __init__(self, parts: list[Element], unread: list[str]) -> None:
        self._unread = unread
        self._styles = {style.get("name"): style for part in parts for style in part.iter("style")}
        self._list_styles = {style.get("name"): style for part in parts for style in part.iter("list-style")}
        self._outline = next(parts[0].iter("outline-style"), Element("outline-style"))
        self._list_styles[self._outline.get("name", "Outline")] = self._outline
        self._outline_counts: dict[int, int] = {}
        self._counts: dict[str, dict[int, int]] = {}
        """The counts of each list so far, by its id and by its style, for a later list that continues it."""

    def blocks(self, container: Element) -> list[Block]:
        return [block for element in container for block in self._blocks_of(element)]

    def _blocks_of(self, element: Element) -> Iterator[Block]:
        if element.tag in ("p", "h"):
            marker = ""
            if element.tag == "h" and element.get("is-list-header") != "true" and self._is_in_outline(element):
                depth = whole_number(element.get("outline-level"), 1, most=10)
                marker = _next_marker(self._outline, self._outline_counts, depth, element.get("start-value"))
            yield from self._paragraph(element, marker)
        elif element.tag == "list":
            name = element.get("style-name", "")
            continued = element.get("continue-list") or (name if element.get("continue-numbering") == "true" else None)
            counts = self._counts.get(continued, {}) if continued else {}
            style = self._list_styles.get(name, Element("none"))
            counts = self._outline_counts if style is self._outline else counts
            self._counts[name] = self._counts[element.get("id", name)] = counts
            yield from self._list(element, style, counts, 1)
        elif element.tag == "table":
            rows = (outermost(row, "table-cell", "covered-table-cell") for row in outermost(element, "table-row"))
            yield Table([[blocks for cell in row for blocks in self._repeated(cell)] for row in rows])
        elif element.tag == "annotation":
            yield Paragraph(f"Comment by {element.findtext('creator') or 'someone'}: {flattened(self.blocks(element))}")
        elif element.tag in ("object", "object-ole"):
            self._unread.append(EMBEDDED_OBJECT)
        elif element.tag not in _NOT_SHOWN:
            yield from self.blocks(element)

    def _repeated(self, cell: Element) -> list[list[Block]]:
        return [self.blocks(cell)] * whole_number(cell.get("number-columns-repeated"), 1, most=63)

    def _list(self, items: Element, style: Element, counts: dict[int, int], depth: int) -> Iterator[Block]:
        for item in items:
            for position, element in enumerate(item):
                if element.tag == "list":
                    yield from self._list(element, style, counts, depth + 1)
                elif element.tag not in ("p", "h"):
                    yield from self._blocks_of(element)
                elif item.tag == "list-item" and all(each.tag not in ("p", "h") for each in item[: min(position, 3)]):
                    own = self._list_styles.get(item.get("style-override", ""), style)
                    yield from self._paragraph(element, _next_marker(own, counts, depth, item.get("start-value")))
                else:
                    yield from self._paragraph(element, "")

    def _paragraph(self, element: Element, marker: str) -> Iterator[Block]:
        asides: list[Block] = []
        text = self._inline(element, asides)
        level = whole_number(element.get("outline-level"), 1) + 1 if element.tag == "h" else 0
        is_title = any(style.get("name") == "Title" for style in self._styles_of(element)[:2])
        yield Paragraph(text, 1 if is_title else level, marker)
        yield from asides

    def _inline(self, parent: Element, asides: list[Block]) -> str:
        pieces = [parent.text or ""]
        for element in parent:
            if element.tag in ("s", "tab", "line-break"):
                pieces.append(" ")
            elif element.tag == "note":
                pieces.append(mark := f"[^{element.findtext('note-citation', '')}]")
                asides.append(Paragraph(f"{mark}: {flattened(self.blocks(element))}"))
            elif element.tag in ("annotation", "frame", "g") or element.find("p") is not None:
                asides += self._blocks_of(element)
            elif element.tag not in _NOT_SHOWN:
                text = self._inline(element, asides)
                is_raised = re.match("super|[1-9]", self._text_property(element, "text-position"))
                pieces.append(raised(text, "".join(pieces[-3:])) if is_raised else text)
            pieces.append(element.tail or "")
        text = "".join(pieces)
        is_struck = self._text_property(parent, "text-line-through-style") not in ("", "none")
        return f"~~{text.replace('~~', '')}~~" if is_struck and text.strip() else text

    def _text_property(self, element: Element, name: str) -> str:
        return next(filter(None, (attribute(style, "text-properties", name) for style in self._styles_of(element))), "")

    def _is_in_outline(self, heading: Element) -> bool:
        """A heading's style can take it out of the chapter numbering, by naming no list style."""
        names = (style.get("list-style-name") for style in self._styles_of(heading))
        return next((name for name in names if name is not None), None) != ""

    def _styles_of(self, element: Element) -> list[Element]:
        styles: list[Element] = []
        name = element.get("style-name")
        while name and name in self._styles and len(styles) < 20:
            styles.append(self._styles[name])
            name = styles[-1].get("parent-style-name")
        return styles


def _next_marker(style: Element, counts: dict[int, int], depth: int, restart: str | None) -> str:
    levels = {whole_number(level.get("level")): level for level in style}
    starts = {number: whole_number(level.get("start-value"), 1) for number, level in levels.items()}
    counts[depth] = whole_number(restart, counts.get(depth, starts.get(depth, 1) - 1) + 1)
    for deeper in [number for number in counts if number > depth]:
        del counts[deeper]
    if (level := levels.get(depth)) is None or level.tag.endswith(("bullet", "image")):
        return "" if style.tag == "outline-style" else indented("-", depth - 1)
    shown = range(depth + 1 - whole_number(level.get("display-levels"), 1, most=depth), depth + 1)
    numerals = [
        numeral(counts.setdefault(number, starts[number]), levels[number].get("num-format", ""))
        for number in shown
        if number in levels
    ]
    marker = f"{level.get('num-prefix', '')}{'.'.join(filter(None, numerals))}{level.get('num-suffix', '')}"
    return indented(marker[:200], depth - 1 if len(numerals) == 1 else 0)
