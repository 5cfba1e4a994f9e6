"""What the grid and the box below it are drawn with: lines in which each run has its own background."""

from functools import lru_cache
from typing import ClassVar, TypeAlias

from rich.cells import cell_len, chop_cells
from rich.segment import Segment
from textual.strip import Strip

from duale_tui.ui.row_view import LineView, fit

Run: TypeAlias = tuple[str, str, str]
"""Clean text, the name of its look, and the name of its ground."""
RunLine: TypeAlias = tuple[Run, ...]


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


class GridLines(LineView[RunLine]):
    COMPONENT_CLASSES: ClassVar[set[str]] = {f"row--{name}" for name in ("chosen", "even", "odd", "row", "cell")}
    DEFAULT_CSS = """
    GridLines {
        & > .row--faint { color: $foreground 25%; }
        & > .row--chosen { color: $text-primary; text-style: bold; }
        & > .row--even { background: $background; }
        & > .row--odd { background: $foreground 4%; }
        & > .row--row { background: $primary 10%; }
        & > .row--cell { background: $primary 22%; }
    }
    """

    def strip_of(self, line: RunLine, width: int) -> Strip:
        strip = Strip([Segment(text, self.style_of(look, ground)) for text, look, ground in line if text])
        return strip.adjust_cell_length(width, self.style_of("plain"))
