"""PowerPoint presentations: each slide's title, then its shapes, its speaker's notes and its comments."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from duale_tui.documents.readers.backdrops import SHAPES, looks_in_slide
from duale_tui.documents.readers.document import EMBEDDED_OBJECT, Block, Builder, Document, Paragraph, Unit, flattened
from duale_tui.documents.readers.drawings import Drawings
from duale_tui.documents.readers.marks import HIDDEN_TEXT
from duale_tui.documents.readers.options import ReadOptions
from duale_tui.documents.readers.package import Package, attribute


def read(data: bytes, options: ReadOptions) -> Document:
    package = Package(data)
    main = package.main_part()
    builder = Builder(package.title())
    drawings = Drawings(package, options, builder.unread)
    layouts: dict[str, None] = {}
    templates: dict[str, Element] = {}
    for number, entry in enumerate(package.xml(main).iterfind("sldIdLst/sldId"), 1):
        part = package.target(main, entry.get("r:id"))
        if part not in package:
            builder.unread.append(f"slide {number} is missing from it")
            continue
        slide = package.xml(part)
        drawings.looks = looks_in_slide(package, part, slide, templates)
        for shape in [shape for shape in slide.iter() if shape.tag in SHAPES and _is_hidden(shape)]:
            if shape.find(".//t") is not None:
                builder.unread.append(HIDDEN_TEXT)
            shape.clear()
        titles = _placeholders(slide, "title", "ctrTitle")
        title = flattened(block for shape in titles for block in drawings.blocks(shape, part))
        for shape in titles:
            shape.clear()
        builder.begin(Unit.SLIDE, number, title, is_hidden=slide.get("show") in ("0", "false"))
        builder.add([*drawings.blocks(slide, part), *_remarks(package, drawings, part)])
        if slide.find(".//oleObj") is not None:
            builder.unread.append(EMBEDDED_OBJECT)
        layouts |= dict.fromkeys(package.related(part, "slideLayout"))
    masters = dict.fromkeys(master for layout in layouts for master in package.related(layout, "slideMaster"))
    builder.add_headers_and_footers(
        block for part in layouts | masters for block in _background(package, drawings, part)
    )
    return builder.build()


def _is_hidden(shape: Element) -> bool:
    return attribute(shape, "*/cNvPr", "hidden") in ("1", "true")


def _placeholders(slide: Element, *kinds: str) -> list[Element]:
    return [shape for shape in slide.iter("sp") if attribute(shape, "nvSpPr/nvPr/ph", "type") in kinds]


def _remarks(package: Package, drawings: Drawings, slide: str) -> Iterator[Paragraph]:
    for part in package.related(slide, "notesSlide"):
        notes = package.xml(part)
        for shape in _placeholders(notes, "sldNum", "dt"):
            shape.clear()
        text = flattened(drawings.blocks(notes, part))
        if text:
            yield Paragraph(f"Speaker's notes: {text}")
    for part in package.related(slide, "comments"):
        for comment in package.xml(part):
            yield Paragraph(f"Comment: {comment.findtext('text') or flattened(drawings.blocks(comment, part))}")


def _background(package: Package, drawings: Drawings, part: str) -> Iterator[Block]:
    """Yield what a layout shows behind its slides. Its placeholders hold only prompts, which no slide shows."""
    for shape in package.xml(part).iter("sp"):
        if shape.find("nvSpPr/nvPr/ph") is None:
            yield from drawings.blocks(shape, part)
