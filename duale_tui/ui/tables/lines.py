"""What the grid and the box below it are drawn with: lines of styled runs, repainted only where they change."""

from functools import lru_cache
from typing import ClassVar, TypeAlias

from rich.cells import cell_len, chop_cells
from rich.segment import Segment
from rich.style import Style
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from duale_tui.ui.row_view import fit

Run: TypeAlias = tuple[str, str, str]
"""Clean text, the name of its look, and the name of its ground."""
RunLine: TypeAlias = tuple[Run, ...]

_LOOKS = ("active", "good", "bad", "doubt", "quiet", "plain", "strong", "faint", "chosen")
_GROUNDS = ("even", "odd", "row", "cell")


@lru_cache(maxsize=2048)
def wrap(text: str, width: int, height: int) -> tuple[str, ...]:
    """Return exactly `height` lines of `width` cells, ending in … if that is not all of the text."""
    lines: list[str] = []
    line = ""
    for word in text.split(" "):
        if line and cell_len(line) + 1 + cell_len(word) > width and len(lines) < height - 1:
            lines.append(line)
            line = ""
        line = f"{line} {word}" if line else word
        while len(lines) < height - 1 and cell_len(line) > width > 1:
            lines.append(first := chop_cells(line, width)[0])
            line = line[len(first) :]
        if cell_len(line) > width:
            break
    return tuple(fit(each, width) for each in [*lines, line, *[""] * height][:height])


class Lines(Widget):
    ALLOW_SELECT = False
    COMPONENT_CLASSES: ClassVar[set[str]] = {f"grid--{name}" for name in (*_LOOKS, *_GROUNDS)}
    DEFAULT_CSS = """
    Lines {
        background: $background;
        & > .grid--active { color: $text-primary; }
        & > .grid--good { color: $text-success; }
        & > .grid--bad { color: $text-error; }
        & > .grid--doubt { color: $text-warning; }
        & > .grid--quiet { color: $foreground 65%; }
        & > .grid--faint { color: $foreground 25%; }
        & > .grid--plain { color: $foreground; }
        & > .grid--strong { color: $foreground; text-style: bold; }
        & > .grid--chosen { color: $text-primary; text-style: bold; }
        & > .grid--even { background: $background; }
        & > .grid--odd { background: $foreground 4%; }
        & > .grid--row { background: $primary 11%; }
        & > .grid--cell { background: $primary 26%; }
    }
    """

    def __init__(self) -> None:
        super().__init__()
        self.auto_links = False
        self._drawn: list[RunLine] = []
        self._strips: dict[RunLine, Strip] = {}
        self._styles: dict[tuple[str, str], Style] = {}

    def show(self, lines: list[RunLine]) -> None:
        (width, height), before, self._drawn = self.size, self._drawn, lines
        if changed := [y for y in range(height) if before[y : y + 1] != lines[y : y + 1]]:
            self._strips = {line: self._strips[line] for line in lines if line in self._strips}
            self.refresh(*(Region(0, y, width, 1) for y in changed))

    def render_lines(self, crop: Region) -> list[Strip]:
        if crop.width != self.size.width:
            return super().render_lines(crop)
        # There is no border to add, so Textual's own cache is skipped. A line then keeps its strip as it scrolls.
        strips, background = [self._strip(y, crop.width) for y in crop.line_range], self.background_colors[1]
        for line_filter in self.get_line_filters():
            strips = [strip.apply_filter(line_filter, background) for strip in strips]
        return strips

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._styles.clear()
        self._strips.clear()

    def render_line(self, y: int) -> Strip:
        return self._strip(y, self.size.width)

    def _strip(self, y: int, width: int) -> Strip:
        line = self._drawn[y] if y < len(self._drawn) else ()
        strip = self._strips.get(line)
        if strip is None or strip.cell_length != width:
            strip = Strip([Segment(text, self._style(look, ground)) for text, look, ground in line if text])
            strip = self._strips[line] = strip.adjust_cell_length(width, self._style("plain", "even"))
        return strip

    def _style(self, look: str, ground: str) -> Style:
        if (style := self._styles.get((look, ground))) is None:
            background = self.get_component_rich_style(f"grid--{ground}").bgcolor
            style = self.get_component_rich_style(f"grid--{look}") + Style(bgcolor=background)
            self._styles[look, ground] = style
        return style
