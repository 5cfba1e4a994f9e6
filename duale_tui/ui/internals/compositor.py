"""Repaints only the cells that changed, from only the widget that shows in them.

For every repaint, however small, Textual renders each widget that overlaps the changed area, hidden ones and container
backgrounds included, and cuts them all at every edge. Behind a dialog it renders the whole screen again. With four
answers streaming, that more than doubles the delay of a key.

After each layout, this compositor notes for every row of the screen which widget is in front in which columns. A
repaint looks the changed cells up there, asks just those widgets for just those rows, and writes the result as patches.
Where a dialog's translucent background is in front, the cells are painted by the screen behind it, and then dimmed.

This leans on the compositor's internals, and a test compares what it paints with Textual's own picture.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

from rich.cells import set_cell_size, split_graphemes
from rich.console import Console, RenderableType
from rich.segment import Segment
from rich.style import Style
from textual._compositor import Compositor, CompositorUpdate
from textual._styles_cache import StylesCache
from textual.color import Color
from textual.filter import LineFilter
from textual.geometry import Region
from textual.renderables.background_screen import BackgroundScreen
from textual.screen import Screen
from textual.strip import Strip
from textual.widget import Widget

Cells: TypeAlias = tuple[int, int, int]
"""A row of the screen, its first column, and the column after its last."""
Patch: TypeAlias = tuple[int, int, Strip]
"""A row, a column, and what to paint there."""

_DISPUTED_WIDTH = re.compile("[\ufe0f\u200d\U0001f3fb-\U0001f3ff]")


@dataclass
class Patches(CompositorUpdate):
    patches: list[Patch]

    def render_segments(self, console: Console) -> str:
        return "".join([f"\x1b[{y + 1};{x + 1}H{_in_step(strip, x, console)}" for y, x, strip in self.patches])

    def __rich__(self) -> str:
        return ""


def _in_step(strip: Strip, x: int, console: Console) -> str:
    """Render a strip that starts in column `x`, so that what follows an emoji is in its place in any terminal.

    Terminals disagree on the width of `⚠️` and of joined emoji, which doubles the borders to their right.
    """
    rendered = strip.render(console)
    if not _DISPUTED_WIDTH.search(rendered):
        return rendered
    segments = []
    for text, style, _ in strip:
        parts = []
        for start, end, width in split_graphemes(text)[0]:
            grapheme, x = text[start:end], x + width
            if "\u200d" not in grapheme and "\ufe0f" in grapheme:  # the plain character has an agreed width
                grapheme = set_cell_size(grapheme[0], width)
            elif _DISPUTED_WIDTH.search(grapheme):
                # Blank its cells, go back and draw it, then move to the next column, whatever width it was drawn at.
                grapheme = f"{' ' * width}\x1b[{x - width + 1}G{grapheme}\x1b[{x + 1}G"
            parts.append(grapheme)
        segments.append(Segment("".join(parts), style))
    return Strip(segments).render(console)


class _Veil(LineFilter):
    """Dims what is behind a dialog. As a filter, its result is cached with each strip."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [Segment(text, _veiled(style, background)) for text, style, _ in segments]


@lru_cache(maxsize=1024)
def _veiled(style: Style | None, colour: Color) -> Style | None:
    return next(iter(BackgroundScreen.process_segments([Segment("", style)], colour))).style


_VEIL = _Veil()


class LeanCompositor(Compositor):
    def __init__(self) -> None:
        super().__init__()
        self._mapped: dict[Widget, tuple[Region, Region]] = {}
        """The layout that `_rows` was made from. Rendering one widget can make Textual lay the others out afresh."""
        self._rows: dict[int, list[tuple[int, int, Widget]]] = {}
        """The stretches of columns in each row, with the widget that is in front there."""

    def render_update(
        self, full: bool = False, screen_stack: list[Screen[Any]] | None = None, simplify: bool = False
    ) -> RenderableType | None:
        if full:  # a screenshot
            return super().render_update(full, screen_stack, simplify)
        if self._mapped is not self.visible_widgets:
            # After a layout, each resized widget will ask for a repaint. Include them now, so as to paint only once.
            self.update_widgets({widget for widget in self.visible_widgets if widget is not self.root})
        dirty, self._dirty_regions = self._dirty_regions, set()
        spans = self._regions_to_spans(region.intersection(self.size.region) for region in dirty)
        patches = self.paint(spans, screen_stack or [])
        return Patches(sorted(patches, key=lambda patch: patch[:2])) if patches else None

    def paint(self, spans: Iterable[Cells], behind: Sequence[Screen[Any]], *, exactly: bool = False) -> list[Patch]:
        """Unless `exactly`, all that a widget shows of a row is painted, so that no wide character is cut in half."""
        self._map_if_laid_out()
        wanted: dict[Widget, set[Cells]] = defaultdict(set)
        for y, left, right in spans:
            for start, end, widget in self._rows.get(y, ()):
                if start < right and left < end:
                    is_clipped = exactly or (widget is self.root and behind)
                    clipped = y, max(start, left), min(end, right)
                    wanted[widget].add(clipped if is_clipped else (y, start, end))
        patches = []
        for widget, cells in wanted.items():
            if widget is self.root and behind and widget.styles.background.a < 1:
                patches += _through(widget.styles.background, cells, behind)
            else:
                patches += self._rendered(widget, cells)
        return patches

    def _rendered(self, widget: Widget, cells: set[Cells]) -> list[Patch]:
        region, _ = self._mapped[widget]
        top, bottom = min(cells)[0], max(cells)[0]
        strips = widget.render_lines(Region(0, top - region.y, region.width, bottom - top + 1))
        return [(y, x, strips[y - top].crop(x - region.x, end - region.x)) for y, x, end in cells]

    def _map_if_laid_out(self) -> None:
        """Share out each row among the widgets, which come front first."""
        if self._mapped is self.visible_widgets:  # Textual makes a new one after each layout
            return
        self._mapped, self._rows = self.visible_widgets, {}
        # This cache is keyed by widget, and would keep the painted lines of hundreds of closed panes and dialogs.
        StylesCache.get_inner_outer.cache_clear()
        gaps = {row: [(0, self.size.width)] for row in range(self.size.height)}
        for widget, (region, clip) in self.visible_widgets.items():
            shown = region.intersection(clip)
            for row in shown.line_range:
                if gaps.get(row):
                    gaps[row] = self._fill(row, gaps[row], shown.x, shown.right, widget)

    def _fill(
        self, y: int, gaps: list[tuple[int, int]], left: int, right: int, widget: Widget
    ) -> list[tuple[int, int]]:
        """Give a widget what it covers of a row's gaps, and return the gaps that remain."""
        remaining = []
        for start, end in gaps:
            if max(start, left) < min(end, right):
                self._rows.setdefault(y, []).append((max(start, left), min(end, right), widget))
                remaining += [gap for gap in ((start, left), (right, end)) if gap[0] < gap[1]]
            else:
                remaining.append((start, end))
        return remaining


def _through(veil: Color, spans: Iterable[Cells], behind: Sequence[Screen[Any]]) -> list[Patch]:
    """Paint the cells from the screen behind a dialog, dimmed."""
    compositor = behind[-1]._compositor
    assert isinstance(compositor, LeanCompositor)
    patches = compositor.paint(spans, behind[:-1], exactly=True)
    return [(y, x, strip.apply_filter(_VEIL, veil)) for y, x, strip in patches]
