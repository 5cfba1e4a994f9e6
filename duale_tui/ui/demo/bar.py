"""The bar that says what the tour is doing, and shows the keys that it presses."""

from dataclasses import dataclass

from textual.content import Content
from textual.widget import Widget

from duale_tui.ui.text.themes import MUTED

_HINT = "any key takes over"
_KEYS_SHOWN = 4


@dataclass(slots=True)
class Caption:
    chapter: str = ""
    title: str = ""
    text: str = ""
    """One line of an 80-column terminal."""
    keys: tuple[str, ...] = ()


class TourBar(Widget):
    """Each screen gets its own, since a dialog dims whatever is under it."""

    ALLOW_SELECT = False
    DEFAULT_CSS = """
    TourBar {
        dock: bottom; height: 2; padding: 0 1;
        border-left: outer $accent; background: $panel; color: $foreground;
        text-wrap: nowrap; text-overflow: ellipsis;
    }
    """

    def __init__(self, caption: Caption) -> None:
        super().__init__()
        self.caption = caption

    def render(self) -> Content:
        caption = self.caption
        heading = Content.assemble((f"Demo {caption.chapter}".rstrip(), "bold $accent"), "  ", (caption.title, "bold"))
        keys = caption.keys[-_KEYS_SHOWN:]
        for place, key in enumerate(keys, 1):
            look = "bold $background on $accent" if place == len(keys) else "$foreground on $foreground 15%"
            heading += Content.assemble("  " if place == 1 else " ", (f" {key} ", look))
        gap = self.size.width - heading.cell_length - len(_HINT)
        hint = Content.styled(_HINT.rjust(len(_HINT) + gap), MUTED) if gap >= 2 else Content()
        return Content.assemble(heading, hint, "\n", caption.text)
