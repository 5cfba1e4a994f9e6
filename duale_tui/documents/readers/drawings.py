"""The text of the shapes, tables, charts and diagrams that Word, Excel and PowerPoint files have in common."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from duale_tui.documents.readers.document import Block, Paragraph, Table, whole_number
from duale_tui.documents.readers.numbering import indented, numeral
from duale_tui.documents.readers.package import Package, attribute, outermost

_SERIES = {"alphaLc": "a", "alphaUc": "A", "romanLc": "i", "romanUc": "I"}
_PUNCTUATION = {"ParenBoth": "({})", "ParenR": "{})", "Plain": "{}"}


def drawn_blocks(element: Element, package: Package, part: str) -> Iterator[Block]:
    """Yield the text in `element`, which is in `part`, through groups of any depth."""
    for found in outermost(element, "txBody", "tbl", "chart", "relIds", "AlternateContent"):
        if found.tag == "txBody":
            yield from _paragraphs(found)
        elif found.tag == "tbl":
            rows = found.findall("tr")
            yield Table([[list(drawn_blocks(cell, package, part)) for cell in row.findall("tc")] for row in rows])
        elif found.tag == "AlternateContent":
            yield from next(filter(None, (list(drawn_blocks(choice, package, part)) for choice in found)), [])
        else:
            yield from linked_blocks(found, package, part)


def linked_blocks(link: Element, package: Package, part: str) -> Iterator[Block]:
    """Yield the text of a chart or a SmartArt diagram, each of which is a part of its own."""
    root = package.xml(package.target(part, link.get("r:id") or link.get("r:dm")))
    yield from (Paragraph(_text(paragraph)) for paragraph in root.iter("p"))
    for series in root.iter("ser"):
        labels, values = _points(series, "cat") or _points(series, "xVal"), _points(series, "val")
        points = (f"{labels.get(key, '')} {value}" for key, value in (values or _points(series, "yVal")).items())
        yield Paragraph(f"{series.findtext('tx//v', 'Chart')}: {'; '.join(points)}")


def _points(series: Element, tag: str) -> dict[str | None, str]:
    return {point.get("idx"): point.findtext("v", "") for point in series.iterfind(f"{tag}//pt")}


def _paragraphs(body: Element) -> Iterator[Paragraph]:
    counts: dict[int, int] = {}
    for paragraph in body.findall("p"):
        if not (text := _text(paragraph)).strip():
            continue
        depth = whole_number(attribute(paragraph, "pPr", "lvl"), most=8)
        scheme = attribute(paragraph, "pPr/buAutoNum", "type")
        counts = {level: count for level, count in counts.items() if level < depth + bool(scheme)}
        marker = ""
        if scheme:
            start = whole_number(attribute(paragraph, "pPr/buAutoNum", "startAt"), 1)
            counts[depth] = counts.get(depth, start - 1) + 1
            form = next((form for ending, form in _PUNCTUATION.items() if scheme.endswith(ending)), "{}.")
            marker = indented(form.format(numeral(counts[depth], _SERIES.get(scheme[:7], "1"))), depth)
        yield Paragraph(text, marker=marker)


def _text(paragraph: Element) -> str:
    return "".join(each.text or "" if each.tag == "t" else " " for each in outermost(paragraph, "t", "br"))
