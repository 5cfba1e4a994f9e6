"""A line of text that is cheap to update every frame."""

from textual.content import Content
from textual.widget import Widget

from duale_tui.ui.themes import MUTED, TONE_STYLES

BORDER_LABEL_MARGIN = 6
"""The cells of a border that a label cannot use."""
DOT = Content.styled(" · ", MUTED)


class Line(Widget):
    DEFAULT_CSS = "Line { height: 1; text-wrap: nowrap; text-overflow: ellipsis; }"
    ALLOW_SELECT = False

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.content = Content()
        self.auto_links = False

    def show(self, content: Content) -> None:
        """Repaint only if the content differs. Its height is fixed, so there is no layout."""
        if not content.is_same(self.content):
            self.content = content
            self.refresh()

    def render(self) -> Content:
        return self.content


def fitting(parts: list[Content], width: int, separator: Content) -> Content:
    """Join the first part and as many of the following ones as fit whole."""
    joined = parts[0]
    for part in parts[1:]:
        if joined.cell_length + separator.cell_length + part.cell_length <= width:
            joined += separator + part
    return joined


def progress_bar(done: int, total: int, width: int) -> Content:
    filled = width * done // max(1, total)
    return Content.assemble(("━" * filled, TONE_STYLES["active"]), ("─" * (width - filled), MUTED))
