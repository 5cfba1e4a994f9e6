"""OpenDocument text and presentations, and the styles that its spreadsheets have too."""

import re
from collections.abc import Iterator
from functools import reduce
from operator import or_
from xml.etree.ElementTree import Element

from duale_tui.documents.readers.document import (
    EMBEDDED_OBJECT,
    Block,
    Builder,
    Document,
    Paragraph,
    TableBlock,
    Unit,
    UnreadableError,
    flattened,
    whole_number,
)
from duale_tui.documents.readers.marks import (
    HIDDEN_TEXT,
    UNKNOWN_COLOUR,
    Fragment,
    Look,
    in_font,
    inked,
    marked,
    on_background,
)
from duale_tui.documents.readers.numbering import indented, numeral
from duale_tui.documents.readers.options import ReadOptions
from duale_tui.documents.readers.package import Package, attribute, outermost
from duale_tui.documents.readers.pictures import PackagePictures

_NOT_SHOWN = frozenset({"tracked-changes", "desc", "binary-data", "number", "ruby-text", "forms"})
_NOT_TEXT = frozenset({"note", "annotation", "frame", "g", "change", "change-start", "change-end"})
_POINTS = re.compile(r"(\d{1,4}(?:\.\d+)?)pt")
_MAY_BE_FILLED = ("table", "section", "frame", "custom-shape", "rect")
_ALWAYS_PAINTED = frozenset({"image", "table", "object", "object-ole", "plugin"})
_MARGINS = [f"{margin}{pages}" for margin in ("header", "footer") for pages in ("", "-left", "-first")]


def read(data: bytes, options: ReadOptions) -> Document:
    package = Package(data)
    content, styles = package.xml("content.xml"), package.xml("styles.xml")
    body = content.find("body")
    if body is None:
        raise UnreadableError("it is damaged (its main part is missing)")
    builder = Builder(package.xml("meta.xml").findtext("meta/title", ""))
    walk = _Walk([styles, content], builder.unread, PackagePictures(package, options))
    slides = body.findall("presentation/page")
    for number, slide in enumerate(slides, 1):
        titles = slide.findall("frame[@class='title']")
        heading = flattened(block for title in titles for block in walk.blocks(title))
        is_hidden = walk.styles.value(slide, "visibility", "drawing-page-properties") == "hidden"
        builder.begin(Unit.SLIDE, number, heading, is_hidden=is_hidden)
        for title in titles:
            title.clear()
        builder.add(walk.blocks(slide))
    if not slides:
        builder.add(walk.blocks(body))
        walk.pictures = None  # Those in a header or a footer are logos.
        margins = (margin for page in styles.iter("master-page") for margin in outermost(page, *_MARGINS))
        builder.add_headers_and_footers(block for margin in margins for block in walk.blocks(margin))
    return builder.build()


class Styles:
    def __init__(self, parts: list[Element]) -> None:
        self._styles: dict[str | None, Element] = {}
        self._coloured_formats: set[str | None] = set()
        for part in parts:
            self.add(part)

    def add(self, part: Element) -> None:
        self._styles |= {style.get("name"): style for style in part.iter("style")}
        formats = (each for each in part.iterfind(".//*[text-properties]") if each.tag.endswith("-style"))
        self._coloured_formats |= {each.get("name", "") for each in (*formats, *part.iterfind(".//*[map]"))}

    def may_change_colour(self, cell: Element) -> bool:
        """Whether a condition, a number's format or a link may give a cell other colours than its style does."""
        names = {style.get(key) for style in self.of(cell) for key in ("name", "data-style-name")}
        return bool(names & self._coloured_formats) or cell.find("p//a") is not None

    def of(self, element: Element) -> list[Element]:
        """Return an element's style, and then those that it inherits from."""
        styles: list[Element] = []
        name = element.get("style-name")
        while name and name in self._styles and len(styles) < 20:
            styles.append(self._styles[name])
            name = styles[-1].get("parent-style-name")
        return styles

    def value(self, element: Element, name: str, group: str = "text-properties") -> str:
        return next(filter(None, (attribute(style, group, name) for style in self.of(element))), "")

    def is_filled(self, element: Element) -> bool:
        """Whether it is a slide or a shape with a fill that is not white."""
        group = "drawing-page-properties" if element.tag in ("page", "master-page") else "graphic-properties"
        fill = self.value(element, "fill", group)
        if fill == "solid":
            return bool(on_background(self.value(element, "fill-color", group) or UNKNOWN_COLOUR))
        # A shape is filled unless its style says otherwise.
        return fill != "none" if fill else "layer" in element.attrib and element.tag not in ("frame", "page-thumbnail")

    def font(self, element: Element) -> str:
        # A second declaration of a font is named by adding a digit.
        return self.value(element, "font-name").rstrip("0123456789") or self.value(element, "font-family")

    def look(self, element: Element, inherited: Look) -> Look:
        look = inherited
        # For some words of a cell, LibreOffice gives the line's type alone.
        line = self.value(element, "text-line-through-style") or self.value(element, "text-line-through-type")
        if line:
            look = look & ~Look.STRUCK if line == "none" else look | Look.STRUCK
        if re.match("super|[1-9]", self.value(element, "text-position")):
            look |= Look.RAISED
        if self.value(element, "display") == "none" or element.get("is-hidden") == "true":
            look |= Look.HIDDEN
        for group in ("text-properties", "paragraph-properties", "table-cell-properties"):
            look |= on_background(self.value(element, "background-color", group))
        size = _POINTS.fullmatch(self.value(element, "font-size"))
        is_automatic = self.value(element, "use-window-font-color") == "true"
        return inked(look, "auto" if is_automatic else self.value(element, "color"), float(size[1]) if size else None)

    def contents(self, parent: Element, look: Look, font: str = "") -> Iterator[Fragment | Element]:
        """Yield a paragraph's text, and among it the elements that are not text, such as notes."""
        look, font = self.look(parent, look), self.font(parent) or font
        yield Fragment(in_font(parent.text or "", font), look)
        for element in parent:
            if element.tag in ("s", "tab", "line-break"):
                yield Fragment(" " if element.tag == "s" else "\t", look)
            elif element.tag in _NOT_TEXT or element.find("p") is not None:
                yield element
            elif element.tag not in _NOT_SHOWN:
                yield from self.contents(element, look, font)
            yield Fragment(in_font(element.tail or "", font), look)

    def fragments(self, paragraph: Element, look: Look) -> list[Fragment]:
        return [each for each in self.contents(paragraph, look) if isinstance(each, Fragment)]


class _Walk:
    def __init__(self, parts: list[Element], unread: list[str], pictures: PackagePictures) -> None:
        self.styles = Styles(parts)
        self.pictures: PackagePictures | None = pictures
        self._unread = unread
        self._on_colour = {inner for box in self._backdrops(parts) for inner in box.iter()}
        self._changes = {region.get("id"): region for part in parts for region in part.iter("changed-region")}
        self._open_changes: dict[str | None, Look] = {}
        """Those that have started and not ended. One may run over many paragraphs."""
        self._list_styles = {style.get("name"): style for part in parts for style in part.iter("list-style")}
        self._outline = next(parts[0].iter("outline-style"), Element("outline-style"))
        self._list_styles[self._outline.get("name", "Outline")] = self._outline
        self._outline_counts: dict[int, int] = {}
        self._counts: dict[str, dict[int, int]] = {}
        """The counts of each list so far, by its id and by its style, for a later list that continues it."""

    def blocks(self, container: Element) -> list[Block]:
        return [block for element in container for block in self._blocks_of(element)]

    def _backdrops(self, parts: list[Element]) -> list[Element]:
        """Return the elements whose text may have something other than white paper behind it."""
        slides = parts[-1].findall("body/presentation/page")
        if slides:
            white_masters = {page.get("name") for page in parts[0].iter("master-page") if self._is_all_white(page)}
            on_white = {each for each in slides if each.get("master-page-name") in white_masters}
            return [each for each in slides if each not in on_white or not self._is_all_white(each)]
        boxes = [box for part in parts for box in outermost(part, *_MAY_BE_FILLED)]
        pages = parts[0].iter("page-layout-properties")
        is_coloured = on_background(*(page.get("background-color") for page in pages))
        is_behind_text = (self.styles.value(box, "run-through", "graphic-properties") == "background" for box in boxes)
        return parts if is_coloured or any(is_behind_text) else boxes

    def _is_all_white(self, page: Element) -> bool:
        return not any(each.tag in _ALWAYS_PAINTED or self.styles.is_filled(each) for each in page.iter())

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
            yield TableBlock([[blocks for cell in row for blocks in self._repeated(cell)] for row in rows])
        elif element.tag == "frame" and element.find("table") is not None:  # The picture beside it is only a preview.
            yield from self._blocks_of(element.findall("table")[0])
        elif element.tag == "annotation":
            yield Paragraph(f"Comment by {element.findtext('creator') or 'someone'}: {flattened(self.blocks(element))}")
        elif element.tag in ("object", "object-ole"):
            self._unread.append(EMBEDDED_OBJECT)
        elif element.tag == "image" and not element.get("href", "").startswith("./ObjectReplacements"):
            yield from self.pictures.part(element.get("href", "")) if self.pictures else []
            yield from self.blocks(element)
        elif element.tag.startswith("change"):
            yield Paragraph(marked(self._change(element)))
        elif element.tag == "section" and (element.get("display") == "none" or element.get("is-hidden") == "true"):
            self._unread.append(HIDDEN_TEXT)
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

    def _paragraph(self, paragraph: Element, marker: str) -> Iterator[Block]:
        asides: list[Block] = []
        is_hidden = paragraph.find(".//hidden-paragraph[@is-hidden='true']") is not None
        fragments: list[Fragment] = []
        look = Look.ON_COLOUR if paragraph in self._on_colour else Look.PLAIN
        for each in self.styles.contents(paragraph, look | Look.HIDDEN if is_hidden else look):
            if isinstance(each, Fragment):
                fragments.append(Fragment(each.text, reduce(or_, self._open_changes.values(), each.look)))
            elif each.tag.startswith("change"):
                fragments += self._change(each)
            elif each.tag == "note":
                mark = f"[^{each.findtext('note-citation', '')}]"
                fragments.append(Fragment(mark))
                asides.append(Paragraph(f"{mark}: {flattened(self.blocks(each))}"))
            else:
                asides += self._blocks_of(each)
        level = whole_number(paragraph.get("outline-level"), 1) + 1 if paragraph.tag == "h" else 0
        is_title = any(style.get("name") == "Title" for style in self.styles.of(paragraph)[:2])
        yield Paragraph(marked(fragments, self._unread), 1 if is_title else level, marker)
        yield from asides

    def _change(self, marker: Element) -> list[Fragment]:
        """Take in where a tracked change starts or ends. Return what was deleted there, which is stored apart."""
        name = marker.get("change-id")
        region = self._changes.get(name, Element("missing"))
        if marker.tag == "change-end":
            self._open_changes.pop(name, None)
        elif marker.tag == "change-start" and region.find("format-change") is None:
            self._open_changes[name] = Look.INSERTED if region.find("deletion") is None else Look.DELETED
        elif marker.tag == "change":
            paragraphs = (each for each in outermost(region, "p", "h", "change-info") if each.tag != "change-info")
            texts = (marked(self.styles.fragments(each, Look.ON_COLOUR)) for each in paragraphs)
            return [Fragment(" ".join(texts), Look.DELETED)]
        return []

    def _is_in_outline(self, heading: Element) -> bool:
        """A heading's style can take it out of the chapter numbering, by naming no list style."""
        names = (style.get("list-style-name") for style in self.styles.of(heading))
        return next((name for name in names if name is not None), None) != ""


def _next_marker(style: Element, counts: dict[int, int], depth: int, restart: str | None) -> str:
    levels = {whole_number(level.get("level")): level for level in style}
    starts = {number: whole_number(level.get("start-value"), 1) for number, level in levels.items()}
    counts[depth] = whole_number(restart, counts.get(depth, starts.get(depth, 1) - 1) + 1)
    for deeper in [number for number in counts if number > depth]:
        del counts[deeper]
    level = levels.get(depth)
    if level is None or level.tag.endswith(("bullet", "image")):
        return "" if style.tag == "outline-style" else indented("-", depth - 1)
    shown = range(depth + 1 - whole_number(level.get("display-levels"), 1, most=depth), depth + 1)
    numerals = [
        numeral(counts.setdefault(number, starts[number]), levels[number].get("num-format", ""))
        for number in shown
        if number in levels
    ]
    marker = f"{level.get('num-prefix', '')}{'.'.join(filter(None, numerals))}{level.get('num-suffix', '')}"
    return indented(marker[:200], depth - 1 if len(numerals) == 1 else 0)
