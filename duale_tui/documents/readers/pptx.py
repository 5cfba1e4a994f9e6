"""PowerPoint presentations: each slide's title, then its shapes, its speaker's notes and its comments."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from duale_tui.documents.readers.document import EMBEDDED_OBJECT, Block, Builder, Document, Paragraph, Unit, flattened
from duale_tui.documents.readers.drawings import drawn_blocks
from duale_tui.documents.readers.options import ReadOptions
from duale_tui.documents.readers.package import Package, attribute


def read(data: bytes, _options: ReadOptions) -> Document:
    package = Package(data)
    main = package.main_part()
    builder = Builder(package.title())
    layouts: dict[str, None] = {}
    for number, entry in enumerate(package.xml(main).iterfind("sldIdLst/sldId"), 1):
        if (part := package.target(main, entry.get("r:id"))) not in package:
            builder.unread.append(f"slide {number} is missing from it")
            continue
        slide = package.xml(part)
        titles = _placeholders(slide, "title", "ctrTitle")
        title = flattened(block for shape in titles for block in drawn_blocks(shape, package, part))
        for shape in titles:
            shape.clear()
        blocks = list(drawn_blocks(slide, package, part))
        builder.anchor(Unit.SLIDE, number)
        # Without a heading of its own, a slide would sit under the title of the one before.
        builder.heading(2, title or f"Slide {number}")
        builder.add([*blocks, *_remarks(package, part)])
        if not title and not blocks and slide.find(".//pic") is not None:
            builder.unread.append(f"slide {number} holds only pictures")
        if slide.find(".//oleObj") is not None:
            builder.unread.append(EMBEDDED_OBJECT)
        layouts |= dict.fromkeys(package.related(part, "slideLayout"))
    masters = dict.fromkeys(master for layout in layouts for master in package.related(layout, "slideMaster"))
    builder.add_headers_and_footers(block for part in layouts | masters for block in _background(package, part))
    return builder.build()


def _placeholders(slide: Element, *kinds: str) -> list[Element]:
    return [shape for shape in slide.iter("sp") if attribute(shape, "nvSpPr/nvPr/ph", "type") in kinds]


def _remarks(package: Package, slide: str) -> Iterator[Paragraph]:
    for part in package.related(slide, "notesSlide"):
        notes = package.xml(part)
        for shape in _placeholders(notes, "sldNum", "dt"):
            shape.clear()
        if text := flattened(drawn_blocks(notes, package, part)):
            yield Paragraph(f"Speaker's notes: {text}")
    for part in package.related(slide, "comments"):
        for comment in package.xml(part):
            yield Paragraph(f"Comment: {comment.findtext('text') or flattened(drawn_blocks(comment, package, part))}")


def _background(package: Package, part: str) -> Iterator[Block]:
    """Yield what a layout shows behind its slides. Its placeholders hold only prompts, which no slide shows."""
    for shape in package.xml(part).iter("sp"):
        if shape.find("nvSpPr/nvPr/ph") is None:
            yield from drawn_blocks(shape, package, part)
