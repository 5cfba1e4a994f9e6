"""What a PDF page draws besides text, and how the page looks.

A page may be stored on its side. Every place here is turned so that most of its text reads from left to right.
"""

import ctypes
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import pypdfium2 as pdfium  # type: ignore[import-untyped]
from PIL import Image
from pypdfium2 import raw

from duale_tui.documents.readers import ocr
from duale_tui.documents.readers.page.phrases import Box, Rule, Rules
from duale_tui.documents.readers.pdf import calls

MAX_SEGMENTS = 5_000
"""Of a page's paths. One with more is a map or a chart, whose lines mean nothing for its text."""
MAX_FORM_DEPTH = 10

_THIN = 2.5
"""In points, the thickest shape that is a line."""


def turned(x: float, y: float, turns: int) -> tuple[float, float]:
    """Turn a point clockwise by quarters."""
    return ((x, y), (y, -x), (-x, -y), (-y, x))[turns]


def box_around(points: Iterable[tuple[float, float]], turns: int = 0) -> Box:
    xs, ys = zip(*(turned(x, y, turns) for x, y in points), strict=True)
    return Box(min(xs), min(ys), max(xs), max(ys))


class Cover(NamedTuple):
    """A black or white shape, which may have been drawn over text to hide it."""

    box: Box
    order: int


class DrawnPicture(NamedTuple):
    box: Box
    handle: Any


@dataclass
class Graphics:
    page: pdfium.PdfPage
    turns: int
    rules: Rules = field(default_factory=Rules)
    covers: list[Cover] = field(default_factory=list)
    pictures: list[DrawnPicture] = field(default_factory=list)
    paths: int = 0
    order: dict[int, int] = field(default_factory=dict)
    """When each text object is drawn, by its address."""
    _segments: int = 0

    def __post_init__(self) -> None:
        page, count = calls.address_of(self.page.raw), raw.FPDFPage_CountObjects(self.page)
        self._add((calls.object_of_page(page, index) for index in range(count)), pdfium.PdfMatrix(), 0)
        self.rules = Rules(_end_to_end(self.rules.level), _end_to_end(self.rules.upright))

    @cached_property
    def box(self) -> Box:
        left, bottom, right, top = self.page.get_bbox()
        return box_around([(left, bottom), (right, top)], self.turns)

    def rendered(self, dots_per_inch: int) -> tuple[Image.Image, float]:
        """Return the page in grey, and its pixels to a point."""
        scale = min(dots_per_inch / 72, math.sqrt(ocr.MAX_PIXELS / max(self.box.width * self.box.height, 1)))
        rotation = (90 * self.turns - self.page.get_rotation()) % 360
        bitmap = self.page.render(scale, rotation, grayscale=True, draw_annots=False, may_draw_forms=False)
        return bitmap.to_pil().convert("L"), scale

    def leave_out_text(self) -> None:
        """From now on render the page without its text, such as a stamp over a scan, which OCR need not read."""
        for address in self.order:
            raw.FPDFPageObj_SetIsActive(calls.as_object(address), False)

    def in_pixels(self, box: Box, scale: float) -> tuple[int, int, int, int]:
        left, top = round((box.left - self.box.left) * scale), round((self.box.top - box.top) * scale)
        return left, top, left + max(1, round(box.width * scale)), top + max(1, round(box.height * scale))

    def is_blank(self, box: Box) -> bool:
        """Whether the page is of one shade there."""
        picture, scale = self._preview
        shades = [shade for shade, count in enumerate(picture.crop(self.in_pixels(box, scale)).histogram()) if count]
        return shades[-1] - shades[0] < 12

    @cached_property
    def _preview(self) -> tuple[Image.Image, float]:
        return self.rendered(100)

    def _add(self, addresses: Iterator[int], outer: pdfium.PdfMatrix, depth: int) -> None:
        for address in addresses:
            kind = calls.kind_of(address)
            if kind == raw.FPDF_PAGEOBJ_TEXT:
                self.order[address] = len(self.order)
                continue
            item = calls.as_object(address)
            if kind == raw.FPDF_PAGEOBJ_IMAGE:
                self.pictures.append(DrawnPicture(self._bounds(item, outer), item))
            elif kind == raw.FPDF_PAGEOBJ_PATH:
                self.paths += 1
                if self._segments < MAX_SEGMENTS:
                    self._add_path(item, outer)
            elif kind == raw.FPDF_PAGEOBJ_FORM and depth < MAX_FORM_DEPTH:
                inner = (calls.object_of_form(address, index) for index in range(raw.FPDFFormObj_CountObjects(item)))
                self._add(inner, _matrix_of(item).multiply(outer), depth + 1)

    def _bounds(self, item: Any, outer: pdfium.PdfMatrix) -> Box:
        edges = [ctypes.c_float() for _ in range(4)]
        raw.FPDFPageObj_GetBounds(item, *edges)
        left, bottom, right, top = outer.on_rect(*(edge.value for edge in edges))
        return box_around([(left, bottom), (right, top)], self.turns)

    def _add_path(self, path: Any, outer: pdfium.PdfMatrix) -> None:
        self._segments += 1
        fill, is_stroked = ctypes.c_int(), ctypes.c_int()
        raw.FPDFPath_GetDrawMode(path, fill, is_stroked)
        shapes = list(self._shapes(path, outer))
        if is_stroked:
            for points in shapes:
                for ends in pairwise(points):
                    self._add_rule(box_around(ends))
        if not fill:
            return
        *shades, opacity = calls.fill_colour(calls.address_of(path))
        for box in map(box_around, shapes):
            if min(box.width, box.height) > _THIN:
                if opacity == 255 and (max(shades) < 60 or min(shades) > 250):
                    self.covers.append(Cover(box, len(self.order)))
            elif opacity and min(shades) < 250:
                self._add_rule(box)

    def _shapes(self, path: Any, outer: pdfium.PdfMatrix) -> Iterator[list[tuple[float, float]]]:
        """Yield the corners of each part of a path that has no curve."""
        count = raw.FPDFPath_CountSegments(path)
        if count > MAX_SEGMENTS - self._segments:
            return
        self._segments += count
        a, b, c, d, e, f = _matrix_of(path).multiply(outer).get()
        x, y = ctypes.c_float(), ctypes.c_float()
        points: list[tuple[float, float]] = []
        for index in range(count):
            segment = raw.FPDFPath_GetPathSegment(path, index)
            kind = raw.FPDFPathSegment_GetType(segment)
            if kind == raw.FPDF_SEGMENT_BEZIERTO:
                return
            if kind == raw.FPDF_SEGMENT_MOVETO and points:
                yield points
                points = []
            raw.FPDFPathSegment_GetPoint(segment, x, y)
            points.append(turned(a * x.value + c * y.value + e, b * x.value + d * y.value + f, self.turns))
        if points:
            yield points

    def _add_rule(self, box: Box) -> None:
        if box.height <= _THIN < box.width:
            self.rules.level.append(Rule(round((box.bottom + box.top) / 2, 1), box.left, box.right))
        elif box.width <= _THIN < box.height:
            self.rules.upright.append(Rule(round((box.left + box.right) / 2, 1), box.bottom, box.top))


def _matrix_of(item: Any) -> pdfium.PdfMatrix:
    matrix = raw.FS_MATRIX()
    raw.FPDFPageObj_GetMatrix(item, matrix)
    return pdfium.PdfMatrix.from_raw(matrix)


def _end_to_end(rules: list[Rule]) -> list[Rule]:
    """Sort the rules, and join those that go on from each other, as the edges of a table's cells do."""
    whole: list[Rule] = []
    for rule in sorted(rules):
        if whole and whole[-1].at == rule.at and rule.start <= whole[-1].end + 1:
            whole[-1] = whole[-1]._replace(end=max(whole[-1].end, rule.end))
        else:
            whole.append(rule)
    return whole
