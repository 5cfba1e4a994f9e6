"""Lines drawn through words in a scan. Tesseract garbles or skips such words, so the lines are rubbed out first.

A strike is a thin, nearly level line with about as much of letters just above it as just below. An underline, a
table's rule and a row of serifs have letters on one side only, or a gap before them.
"""

import re
from collections.abc import Iterator
from itertools import accumulate, pairwise
from operator import sub
from statistics import median
from typing import NamedTuple

from PIL import Image, ImageChops, ImageFilter

_INK = 255
_LETTER_WIDTHS = dict.fromkeys("fijlrtI.,:;'()-", 0.55) | dict.fromkeys("mwABCDGHKMNOQRUVWXY", 1.4)
"""Roughly, beside a digit's."""


class Strike(NamedTuple):
    left: int
    tops: list[int]
    """For each column of pixels from `left`, the line's first row."""
    bottoms: list[int]
    """Likewise, its last."""

    @property
    def right(self) -> int:
        return self.left + len(self.tops)

    def columns(self) -> Iterator[tuple[int, int, int]]:
        return zip(range(self.left, self.right), self.tops, self.bottoms, strict=True)

    def letters_crossed(self, word: str, left: int, top: int, right: int, bottom: int) -> set[int]:
        """Return their places in a word with this box. A redline has "1025" with only the "10" struck."""
        start, end = max(left, self.left), min(right, self.right)
        if start >= end or not top < self.tops[(start + end) // 2 - self.left] < bottom:
            return set()
        edges = [0, *accumulate(_LETTER_WIDTHS.get(letter, 1) for letter in word)]
        middles = (left + (right - left) * (before + after) / 2 / edges[-1] for before, after in pairwise(edges))
        return {place for place, middle in enumerate(middles) if start <= middle <= end}


def strikes_in(picture: Image.Image, height: float) -> list[Strike]:
    """`height` is that of a usual word in this grey picture."""
    ink, width = _ink(picture), picture.width
    return [line for line in _thin_lines(ink, width, height) if _is_through_letters(line, ink, width, height)]


def rubbed_out(picture: Image.Image, strikes: list[Strike]) -> Image.Image:
    """Return a copy in which each line is left only where a letter goes on at both sides of it."""
    pixels, width = bytearray(picture.tobytes()), picture.width
    for strike in strikes:
        for x, top, bottom in strike.columns():
            above, below = max(top - 2, 0) * width + x, min(bottom + 2, picture.height - 1) * width + x
            between = range(above + width, below, width)
            pixels[above + width : below : width] = [max(pixels[above], pixels[below])] * len(between)
    return Image.frombytes("L", picture.size, bytes(pixels))


def _ink(picture: Image.Image) -> bytes:
    """Mark each pixel that is much darker than the paper near it."""
    paper = picture.reduce(16).filter(ImageFilter.MaxFilter(5)).resize(picture.size)
    darkness = ImageChops.subtract(paper, picture)
    darkest = max(shade for shade, count in enumerate(darkness.histogram()) if count)
    return darkness.point(lambda shade: _INK * (shade > 0.4 * darkest)).tobytes()


def _thin_lines(ink: bytes, width: int, height: float) -> Iterator[Strike]:
    """Gather the runs of ink that are longer than a letter is wide. Those that touch from row to row are one line."""
    long_run = re.compile(b"%s%c*" % (bytes([_INK]) * round(1.2 * height), _INK))
    lines: list[list[tuple[int, int, int]]] = []
    above: dict[tuple[int, int], list[tuple[int, int, int]]] = {}
    for y in range(len(ink) // width):
        row = {}
        for run in long_run.finditer(ink[y * width : (y + 1) * width]):
            start, end = run.span()
            line = next((line for (left, right), line in above.items() if left < end and start < right), [])
            if not line:
                lines.append(line)
            line.append((y, start, end))
            row[start, end] = line
        above = row
    for runs in lines:
        left, right = min(start for _, start, _ in runs), max(end for _, _, end in runs)
        if sum(end - start for _, start, end in runs) < 0.3 * height * (right - left):
            tops, bottoms = [0] * (right - left), [0] * (right - left)
            for edge, ordered in ((tops, runs[::-1]), (bottoms, runs)):
                for y, start, end in ordered:
                    edge[start - left : end - left] = [y] * (end - start)
            yield Strike(left, tops, bottoms)


def _is_through_letters(line: Strike, ink: bytes, width: int, height: float) -> bool:
    def beside(edge: list[int], rows: int) -> bytes:
        places = ((y + rows) * width + x for x, y in enumerate(edge, line.left))
        return bytes(ink[place] if 0 <= place < len(ink) else 0 for place in places)

    # A strike is near the top of small letters, and a descender reaches a little below an underline.
    half = (median(map(sub, line.bottoms, line.tops)) + 1) / 2
    above = [beside(line.tops, -1 - rows) for rows in range(max(2, round(0.18 * height - half)))]
    below = [beside(line.bottoms, 1 + rows) for rows in range(max(2, round(0.25 * height - half)))]
    sides = above, below
    sparser, denser = sorted(min(row.count(_INK) for row in side) / len(line.tops) for side in sides)
    # The bar or the bowl of one large letter meets fewer strokes than a line through two small ones.
    strokes = min(median(len(re.findall(rb"[^\0]+", row)) for row in side) for side in sides)
    return strokes >= 3 and sparser > 0.12 and sparser > 0.4 * denser and denser < 0.7
