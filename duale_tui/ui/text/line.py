"""One line of text: a label that is cheap to update every frame, a border's labels, and a field to type in."""

from textual import events
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Input

from duale_tui.sdk.backend import library_of
from duale_tui.sdk.origin import Origin
from duale_tui.text.cleaning import one_line
from duale_tui.ui.text.themes import MUTED, TONE_STYLES

BORDER_LABEL_MARGIN = 6
"""The cells of a border that a label cannot use."""
DOT = Content.styled(" · ", MUTED)
MAX_FIELD_LENGTH = 4096


class OneLine(Widget):
    DEFAULT_CSS = "OneLine { height: 1; text-wrap: nowrap; text-overflow: ellipsis; }"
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


def show_border(widget: Widget, title: Content, subtitle: Content) -> None:
    """Set a border's labels only if they differ, since Textual then repaints the whole widget."""
    if (widget.border_title or "") != title.markup:
        widget.border_title = title
    if (widget.border_subtitle or "") != subtitle.markup:
        widget.border_subtitle = subtitle


def fitting(parts: list[Content], width: int, separator: Content) -> Content:
    """Join the first part and as many of the following ones as fit whole."""
    joined = parts[0]
    for part in filter(None, parts[1:]):
        if joined.cell_length + separator.cell_length + part.cell_length <= width:
            joined += separator + part
    return joined


def progress_bar(done: int, total: int, width: int) -> Content:
    filled = width * done // max(1, total)
    return Content.assemble(("━" * filled, TONE_STYLES["active"]), ("─" * (width - filled), MUTED))


class Field(Input):
    def __init__(self, value: str = "", *, hint: str, id: str | None = None, limit: int = MAX_FIELD_LENGTH) -> None:
        super().__init__(value, placeholder=hint, id=id, max_length=limit, compact=True)
        self.cursor_blink = False

    def on_paste(self, event: events.Paste) -> None:
        # Textual would keep only the first line, with any escape sequences in it.
        event.prevent_default()
        event.stop()
        line = one_line(event.text.replace("\r", "\n"), self.max_length or MAX_FIELD_LENGTH)
        self.replace(line, *sorted(self.selection))


def elsewhere(origin: Origin, home: Origin, *, always: bool = False, brief: bool = False) -> str:
    """Name a Task's model and Library, unless they are the ones that the header shows."""
    here, there = ((each.backend, each.model, each.library, each.endpoint) for each in (home, origin))
    other_identity = None not in (origin.identity, home.identity) and origin.identity != home.identity
    if here == there and not always:
        return one_line(f"identity {origin.identity}") if other_identity else ""
    parts = [origin.model or origin.backend]
    if origin.endpoint and (origin.backend, origin.model) == here[:2] and origin.endpoint != home.endpoint:
        parts[0] += f" at {origin.endpoint.partition('://')[2].partition('/')[0]}"
    folder, home_folder = library_of(origin), library_of(home)
    if folder:
        namesake = home_folder and folder.name == home_folder.name and folder != home_folder
        name = str(folder if namesake else folder.name or folder)
        parts.append(name if brief else f"Library {name}")
    if other_identity:
        parts.append(f"identity {origin.identity}")
    return one_line(" · ".join(parts))
