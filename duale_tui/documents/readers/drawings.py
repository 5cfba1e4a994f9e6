"""The shapes, tables, charts, diagrams and pictures that Word, Excel and PowerPoint files have in common."""

import re
from collections.abc import Callable, Iterator
from xml.etree.ElementTree import Element

from duale_tui.documents.readers.document import Block, Paragraph, TableBlock, whole_number
from duale_tui.documents.readers.marks import Fragment, Look, in_font, marked
from duale_tui.documents.readers.numbering import indented, numeral
from duale_tui.documents.readers.options import ReadOptions
from duale_tui.documents.readers.package import Package, attribute, outermost
from duale_tui.documents.readers.pictures import PackagePictures

_SERIES = {"alphaLc": "a", "alphaUc": "A", "romanLc": "i", "romanUc": "I"}
_PUNCTUATION = {"ParenBoth": "({})", "ParenR": "{})", "Plain": "{}"}


class Drawings:
    def __init__(self, package: Package, options: ReadOptions, unread: list[str]) -> None:
        self.looks: dict[Element, Look] = {}
        """Of runs, where more is known than the run itself says."""
        self._package, self._unread = package, unread
        self._pictures = PackagePictures(package, options)

    def blocks(self, element: Element, part: str) -> Iterator[Block]:
        """Yield the text in `element`, which is in `part`, through groups of any depth."""
        for found in outermost(element, "txBody", "tbl", "chart", "relIds", "pic", "oleObj", "AlternateContent"):
            if found.tag == "txBody":
                yield from _paragraphs(found, self._text)
            elif found.tag == "tbl":
                rows = found.findall("tr")
                yield TableBlock([[list(self.blocks(cell, part)) for cell in row.findall("tc")] for row in rows])
            elif found.tag == "AlternateContent":
                yield from next(filter(None, (list(self.blocks(choice, part)) for choice in found)), [])
            elif found.tag == "pic":
                yield from self.picture(next(found.iter("blip"), found), part)
            elif found.tag != "oleObj":  # Its picture is only a preview.
                yield from self.linked(found, part)

    def linked(self, link: Element, part: str) -> Iterator[Block]:
        """Yield the text of a chart or a SmartArt diagram, each of which is a part of its own."""
        root = self._package.xml(self._package.target(part, link.get("r:id") or link.get("r:dm")))
        yield from (Paragraph(self._text(paragraph)) for paragraph in root.iter("p"))
        for series in root.iter("ser"):
            labels = _points(series, "cat") or _points(series, "xVal")
            values = _points(series, "val") or _points(series, "yVal")
            points = (f"{labels.get(key, '')} {value}" for key, value in values.items())
            yield Paragraph(f"{series.findtext('tx//v', 'Chart')}: {'; '.join(points)}")

    def picture(self, link: Element, part: str) -> list[Block]:
        return self._pictures.part(self._package.target(part, link.get("r:embed") or link.get("r:id")))

    def _text(self, paragraph: Element) -> str:
        runs = outermost(paragraph, "r", "fld", "br", "t")
        return marked((_fragment(run, self.looks.get(run, Look.PLAIN)) for run in runs), self._unread)


def _points(series: Element, tag: str) -> dict[str | None, str]:
    return {point.get("idx"): point.findtext("v", "") for point in series.iterfind(f"{tag}//pt")}


def _paragraphs(body: Element, text_of: Callable[[Element], str]) -> Iterator[Paragraph]:
    counts: dict[int, int] = {}
    for paragraph in body.findall("p"):
        text = text_of(paragraph)
        if not text.strip():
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


def _fragment(run: Element, look: Look) -> Fragment:
    if run.tag == "br":
        return Fragment("\t")
    if whole_number(attribute(run, "rPr", "baseline")):
        look |= Look.RAISED
    if attribute(run, "rPr", "strike") in ("sngStrike", "dblStrike"):
        look |= Look.STRUCK
    text = in_font("".join(each.text or "" for each in run.iter("t")), attribute(run, "rPr/latin", "typeface"))
    # A second font is named for the symbols, which are in Unicode's private area.
    text = re.sub("[\uf000-\uf0ff]+", lambda symbols: in_font(symbols[0], attribute(run, "rPr/sym", "typeface")), text)
    return Fragment(text, look)
