"""The words of a PDF page: where each stands, and whether it is struck, hidden or garbled.

pdfium gives characters in the order in which they are drawn. They are cut into runs, each of which one command drew
with no wide gap. So a run has one font, size and colour, and pdfium is asked for those once for each.
"""

import ctypes
import math
import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, reduce
from itertools import compress, groupby, pairwise, repeat
from typing import NamedTuple
from unicodedata import normalize

import pypdfium2 as pdfium  # type: ignore[import-untyped]
from pypdfium2 import raw

from duale_tui.documents.readers.marks import MAX_TINY_POINTS, Fragment, Look, as_drawn
from duale_tui.documents.readers.page.phrases import UNSPACED_PAIR, Box, Gap, Phrase
from duale_tui.documents.readers.pdf import calls
from duale_tui.documents.readers.pdf.annotations import Annotations
from duale_tui.documents.readers.pdf.graphics import Graphics, turned

_LEADER = re.compile(r"(?:[.·] ?){5,}|_{4,}")
"""The dots or the blank between a label and its value."""
_LINE_END_HYPHEN = re.compile("[\x02\ufffe]|\xad(?=[\r\n])")
_TEX_CODE = re.compile(r"(?<=[a-z]{2})[\x1b-\x1f]|[\x1b-\x1f](?=[a-z])|(?<=[a-z\d])[\x15\x16](?=[A-Za-z\d])")
_TEX_LETTERS = {"\x15": "\u2013", "\x16": "\u2014"} | {chr(0x1B + n): chr(0xFB00 + n) for n in range(5)}
"""TeX's bitmap fonts do not say what their dashes and ligatures are. Without its dash, 12-24 would be 1224."""
_PRESENTATION_FORMS = re.compile("[\ufb00-\ufdff\ufe70-\ufefc\u2f00-\u2fdf]+")
_UNUSUAL = re.compile("[\ud800-\ufefc\u2f00-\u2fdf]")
_SPACE_IN_PROSE = re.compile("(?<=[a-zа-я]) (?=[a-zа-я])")
_INVISIBLE = (raw.FPDF_TEXTRENDERMODE_INVISIBLE, raw.FPDF_TEXTRENDERMODE_CLIP)


class _Pen(NamedTuple):
    """How a text object is drawn."""

    size: float
    turns: int | None
    """The quarters by which it is turned anticlockwise, or None if it slants."""
    is_invisible: bool
    is_faint: bool
    font: str


@dataclass(slots=True)
class _Run:
    indexes: list[int]
    """Of its characters, without the spaces."""
    box: Box
    baseline: float
    size: float
    pen: _Pen
    item: int
    """The address of its text object."""
    looks: dict[int, Look] = field(default_factory=dict)


@dataclass
class Words:
    upright: list[Phrase] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    """Text that runs in another direction, such as a watermark or a label up the side."""
    unmapped: list[Phrase] = field(default_factory=list)
    """Those of `upright` whose font does not say which letters it draws, so that they are pdfium's guess."""
    is_recognised: bool = False
    """Whether it is invisible text that another program's OCR laid over a scan."""
    has_hidden_text: bool = False


class PageText:
    def __init__(self, source: pdfium.PdfTextPage, rotation: int) -> None:
        self._source, count = source, source.count_chars()
        self._address = calls.address_of(source.raw)
        text: str = source.get_text_range(errors="replace")
        if len(text) != count:  # Positions in the text must be those of pdfium's characters, so take the slow way.
            text = "".join(chr(min(raw.FPDFText_GetUnicode(source.raw, index), 0x10FFFF)) for index in range(count))
        text = _TEX_CODE.sub(lambda code: _TEX_LETTERS[code[0]], text)
        self._text = _LEADER.sub(lambda leader: "\n" * len(leader[0]), _LINE_END_HYPHEN.sub("-", text))
        self._indexes = list(compress(range(count), map(str.strip, self._text)))
        boxes = (ctypes.c_float * (4 * count))()
        addresses = range(ctypes.addressof(boxes), ctypes.addressof(boxes) + 16 * count, 16)
        list(map(calls.store_box, repeat(self._address), range(count), addresses))
        self._items: list[int | None] = list(map(calls.object_of_character, repeat(self._address), range(count)))
        self._pen_for = cache(_pen_for)  # Only for this page, since another may have other fonts at these addresses.
        self._pens: dict[int | None, _Pen] = {}
        edges = memoryview(boxes).cast("B").cast("f").tolist()
        self._lefts, self._tops, self._rights, self._bottoms = (edges[start::4] for start in range(4))
        spaces = [space.start() for space in _SPACE_IN_PROSE.finditer(self._text[:2_000])][:30]
        self._types_spaces = sum(map(self._is_typed, spaces)) > 0.7 * len(spaces)
        self._is_vertical = self._runs_downwards()
        sampled = Counter(self._pen(index).turns for index in self._indexes[:: len(self._indexes) // 25 + 1])
        self._pen_turns = next((turns for turns, _ in sampled.most_common() if turns is not None), rotation // 90)
        self.turns: int = 3 if self._is_vertical else self._pen_turns
        """The quarters by which the page must be turned clockwise for most of its text to read from left to right."""
        for _ in range(self.turns):
            bottoms, tops = [-x for x in self._rights], [-x for x in self._lefts]
            self._lefts, self._rights = self._bottoms, self._tops
            self._bottoms, self._tops = bottoms, tops

    def words(self, graphics: Graphics, annotations: Annotations) -> Words:
        words = Words()
        runs: list[_Run] = []
        others: list[_Run] = []
        for run in self._runs():
            pen = run.pen
            is_on_the_same_line = bool(runs) and abs(runs[-1].baseline - run.baseline) < 1
            is_off_the_page = not is_on_the_same_line and not run.box.meets(graphics.box)
            # A poster may be stored on a very small page, and another program's OCR may use any size.
            is_tiny = run.size <= MAX_TINY_POINTS and graphics.box.height > 200 and not pen.is_invisible
            if is_off_the_page or is_tiny:
                words.has_hidden_text = True
            elif (pen.is_invisible or pen.is_faint) and graphics.is_blank(_middle(run.box, run)):
                words.has_hidden_text |= not pen.is_invisible or not graphics.pictures
            else:
                words.is_recognised |= pen.is_invisible
                (runs if pen.turns == self._pen_turns else others).append(run)
        self._mark(sorted(runs, key=lambda run: run.baseline), graphics, annotations)
        for order, run in enumerate(runs):
            if run.looks:
                words.has_hidden_text |= any(Look.HIDDEN in look for look in run.looks.values())
                phrases = list(self._parts(run, order))
            else:
                phrases = [self._phrase(run, run.indexes, Look.PLAIN, order)]
            words.upright += phrases
            if calls.is_unmapped(self._address, run.indexes[len(run.indexes) // 2]) == 1:
                words.unmapped += phrases
        words.others = self._lines([index for run in others for index in run.indexes])
        return words

    def _runs_downwards(self) -> bool:
        """Chinese and Japanese may be set in columns, with each letter upright."""
        starts = [pair.start() for pair in UNSPACED_PAIR.finditer(self._text[:500])]
        below = sum(
            self._tops[at + 1] < self._tops[at] - 1 and abs(self._lefts[at + 1] - self._lefts[at]) < 1 for at in starts
        )
        return below > len(starts) / 2 and len(starts) > len(self._text[:500]) / 8

    def _pen(self, index: int) -> _Pen:
        item = self._items[index]
        if item not in self._pens:
            matrix, size = calls.character_matrix(self._address, index), calls.font_size(self._address, index)
            self._pens[item] = self._pen_for(
                matrix, size, calls.fill_colour(item), calls.render_mode(item), calls.font_of(item)
            )
        return self._pens[item]

    def _cuts(self) -> list[int]:
        """Return the places in `_indexes` at which a new run begins."""
        items, lefts, rights, tops, bottoms = self._items, self._lefts, self._rights, self._tops, self._bottoms
        return [
            place
            for place, (last, this) in enumerate(pairwise(self._indexes), 1)
            if items[last] != items[this]
            or tops[this] < bottoms[last] + 1
            or (abs(lefts[this] - rights[last]) > 0.33 * (tops[this] - bottoms[this]) and self._are_apart(last, this))
        ]

    def _are_apart(self, last: int, this: int) -> bool:
        """Whether a gap that is wider than most spaces may part two cells."""
        if self._lefts[this] == self._lefts[last]:  # The letters of a ligature share one box.
            return False
        is_wide = abs(self._lefts[this] - self._rights[last]) > 0.6 * (self._tops[this] - self._bottoms[this])
        return is_wide or not (self._text[last].isalpha() or self._text[this].isalpha())

    def _runs(self) -> Iterator[_Run]:
        indexes, lefts, rights, tops, bottoms = self._indexes, self._lefts, self._rights, self._tops, self._bottoms
        for start, stop in pairwise([0, *self._cuts(), len(indexes)] if indexes else []):
            first, last = indexes[start], indexes[stop - 1]
            box = Box(min(lefts[first], lefts[last]), bottoms[first], max(rights[first], rights[last]), tops[first])
            pen, height = self._pen(first), tops[first] - bottoms[first]
            # A font that is drawn as pictures may claim any size.
            size = pen.size if height / 4 < pen.size < height * 3 else height
            x, y = calls.character_origin(self._address, first)
            baseline = box.bottom if self._is_vertical else turned(x, y, self.turns)[1]
            if math.isfinite(sum(box) + baseline + size):
                yield _Run(indexes[start:stop], box, baseline, max(size, 0.5), pen, self._items[first] or 0)

    def _mark(self, runs: list[_Run], graphics: Graphics, annotations: Annotations) -> None:
        """Give their look to the characters that are struck or covered. `runs` is sorted by baseline."""
        baselines = [run.baseline for run in runs]

        def near(box: Box, below: float) -> list[_Run]:
            found = runs[bisect_left(baselines, box.bottom - below) : bisect_right(baselines, box.top)]
            return [run for run in found if run.box.left < box.right and box.left < run.box.right]

        drawn = [Box(rule.start, rule.at, rule.end, rule.at) for rule in graphics.rules.level]
        for line in [*drawn, *annotations.strokes]:
            y = (line.bottom + line.top) / 2
            crossed = [
                run for run in near(line, 20) if 0.12 < (y - run.baseline) / run.size < 0.55 and line.height < run.size
            ]
            # A line to write on, or a chart's, reaches far beyond the text that happens to lie on it.
            if crossed and reduce(Box.around, (run.box for run in crossed)).width > line.width / 2:
                for run in crossed:
                    self._give(Look.STRUCK, run, self._inside(run, line))
        for box in annotations.struck:
            for run in near(box, 20):
                if box.bottom <= run.baseline + 0.3 * run.size <= box.top:
                    self._give(Look.STRUCK, run, self._inside(run, box))
        for cover in graphics.covers:
            for run in near(cover.box, 3):
                covered = self._inside(run, cover.box) if graphics.order.get(run.item, 0) < cover.order else []
                if covered:
                    box = run.box._replace(left=self._lefts[covered[0]], right=self._rights[covered[-1]])
                    self._give(Look.HIDDEN, run, covered if graphics.is_blank(_middle(box, run)) else [])

    def _inside(self, run: _Run, box: Box) -> list[int]:
        return [
            index for index in run.indexes if box.left <= (self._lefts[index] + self._rights[index]) / 2 <= box.right
        ]

    def _give(self, look: Look, run: _Run, indexes: list[int]) -> None:
        run.looks |= {
            index: run.looks.get(index, Look.PLAIN) | look for index in indexes if self._text[index].isprintable()
        }

    def _parts(self, run: _Run, order: int) -> Iterator[Phrase]:
        for look, indexes in groupby(run.indexes, lambda index: run.looks.get(index, Look.PLAIN)):
            if Look.HIDDEN not in look:
                yield self._phrase(run, list(indexes), look, order)

    def _phrase(self, run: _Run, indexes: list[int], look: Look, order: int) -> Phrase:
        first, last = indexes[0], indexes[-1]
        left, right = min(self._lefts[first], self._lefts[last]), max(self._rights[first], self._rights[last])
        text = self._readable(first, last + 1)
        return Phrase([Fragment(text, look)], left, right, run.baseline, run.size, order, self._gap_before(first), text)

    def _gap_before(self, index: int) -> Gap:
        if not index or not self._text[index - 1].isspace():
            return Gap.NONE
        if self._types_spaces and not self._is_typed(index - 1):
            before = self._indexes[bisect_left(self._indexes, index) - 1]
            if self._items[before] != self._items[index]:
                return Gap.JUMP
        return Gap.SPACE if self._text[index - 1] in " \xa0" else Gap.NONE

    def _is_typed(self, index: int) -> bool:
        """pdfium adds a space of its own where it sees a gap."""
        return not raw.FPDFText_IsGenerated(self._source, index)

    def _readable(self, start: int, stop: int) -> str:
        text = as_drawn(self._text[start:stop], self._pen(start).font)
        if not _UNUSUAL.search(text):
            return text
        # A character outside the Basic Multilingual Plane may come as its two UTF-16 halves.
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return _PRESENTATION_FORMS.sub(lambda forms: normalize("NFKC", forms[0]), text)

    def _lines(self, indexes: list[int]) -> list[str]:
        """Return the lines that these characters make."""
        spans: list[list[int]] = []
        for index in indexes:
            if spans and not self._text[spans[-1][1] : index].strip():
                spans[-1][1] = index + 1
            else:
                spans.append([index, index + 1])
        return [line for start, stop in spans for line in self._readable(start, stop).splitlines()]


def _pen_for(matrix: tuple[float, ...], size: float, colour: tuple[int, ...], mode: int, font: int | None) -> _Pen:
    a, b, c, d = matrix
    quarters = math.atan2(b * size, a * size) / (math.pi / 2)
    is_square = math.isfinite(quarters) and abs(quarters - round(quarters)) < 0.06
    *shades, opacity = colour
    return _Pen(
        size=abs(size) * math.hypot(c, d),
        turns=round(quarters) % 4 if is_square else None,
        is_invisible=mode in _INVISIBLE or not opacity,
        is_faint=min(shades) > 240,
        font=calls.font_name(font),
    )


def _middle(box: Box, run: _Run) -> Box:
    """Return the part of a stretch of text that its neighbours above, below and beside do not reach into."""
    inset = min(0.15 * run.size, box.width / 4)
    return Box(box.left + inset, run.baseline, box.right - inset, run.baseline + 0.6 * run.size)
