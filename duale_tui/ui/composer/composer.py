"""The text area for instructions."""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Self

from rich.style import Style
from textual import events
from textual.binding import Binding
from textual.geometry import Region
from textual.message import Message
from textual.widgets import TextArea
from textual.widgets.text_area import Edit, EditResult

from duale_tui.sdk.requests import MAX_INSTRUCTION
from duale_tui.sdk.text import clean

MAX_PASTE = 5 * MAX_INSTRUCTION
"""Enough to paste too much and trim it."""
MAX_ROWS = 8


class Errand(StrEnum):
    SEND = auto()
    EARLIER = auto()
    LATER = auto()
    OPTIONS = auto()
    ATTACH = auto()
    EDITOR = auto()


def as_typed(text: str) -> str:
    """Terminals paste a line ending as CR, LF or both."""
    return clean(text.replace("\r\n", "\n").replace("\r", "\n"))


class Composer(TextArea):
    REGION = "Composer"
    HELP = (
        "The border says what Enter will do: start a Task, or branch from one. A branch inherits its parent's work, "
        "but not its answer. ↑ on the first line brings back earlier instructions."
    )
    hints = ("composer.send", "new_task", "panes", "composer.options", "composer.attach", "composer.newline")
    DEFAULT_CSS = """
    Composer, Composer:focus { height: 3; padding: 0 1; background: $background; scrollbar-size-vertical: 1; }
    """
    BINDINGS = [
        Binding("enter", "send", "Send", id="composer.send", tooltip="Send the draft", priority=True),
        Binding("ctrl+j,shift+enter", "newline", "New line", id="composer.newline", priority=True),
        Binding(
            "ctrl+o",
            "want('options')",
            "Options",
            id="composer.options",
            tooltip="Task options: deadline, format, priority, routing",
        ),
        Binding("ctrl+t", "want('attach')", "Attach", id="composer.attach", tooltip="Attach a file"),
        Binding("f2", "want('editor')", "Editor", id="composer.editor", tooltip="Edit the draft in $EDITOR"),
    ]

    @dataclass
    class Wanted(Message):
        errand: Errand

    def __init__(self) -> None:
        self._looks: dict[tuple[tuple[str, ...], bool], Style] = {}
        self._editing = False
        super().__init__(highlight_cursor_line=False, classes="region")
        self.cursor_blink = False  # it would repaint twice a second, for ever
        self.match_cursor_bracket = False
        self.disable_messages(self.SelectionChanged)

    def get_component_rich_style(self, *names: str, partial: bool = False, default: Style | None = None) -> Style:
        # TextArea would work all its styles out again for each key.
        if (key := (names, partial)) not in self._looks:
            self._looks[key] = super().get_component_rich_style(*names, partial=partial, default=default)
        return self._looks[key]

    def edit(self, edit: Edit) -> EditResult:
        self._editing = True
        try:
            return super().edit(edit)
        finally:
            self._editing = False

    def refresh(self, *regions: Region, repaint: bool = True, layout: bool = False, recompose: bool = False) -> Self:
        if self._editing and not regions:  # an edit leaves the border and its labels as they are
            regions = (self.size.region,)
        return super().refresh(*regions, repaint=repaint, layout=layout, recompose=recompose)

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._looks.clear()

    def put(self, text: str) -> None:
        """Replace the text in a way that ctrl+z undoes."""
        self.history.checkpoint()
        self.replace(as_typed(text), (0, 0), self.document.end)
        self.move_cursor(self.document.end)

    def action_send(self) -> None:
        self.action_want(Errand.SEND)

    def action_want(self, errand: str) -> None:
        self.post_message(self.Wanted(Errand(errand)))

    def action_newline(self) -> None:
        self.replace("\n", *self.selection, maintain_selection_offset=False)

    def action_cursor_up(self, select: bool = False) -> None:
        if not select and self.navigator.is_first_wrapped_line(self.cursor_location):
            self.action_want(Errand.EARLIER)
        else:
            super().action_cursor_up(select)

    def action_cursor_down(self, select: bool = False) -> None:
        if not select and self.navigator.is_last_wrapped_line(self.cursor_location):
            self.action_want(Errand.LATER)
        else:
            super().action_cursor_down(select)

    def on_paste(self, event: events.Paste) -> None:
        event.prevent_default()
        event.stop()
        if len(event.text) > MAX_PASTE:
            message = f"That paste is far over the limit of {MAX_INSTRUCTION:,} characters. Attach it as a file."
            self.notify(message, severity="error")
        else:
            self.replace(as_typed(event.text), *self.selection, maintain_selection_offset=False)

    def on_click(self, event: events.Click) -> None:
        if event.y == 0 and event.get_content_offset(self) is None:  # the border, which names the options
            self.action_want(Errand.OPTIONS)

    def on_text_area_changed(self) -> None:
        self._fit()

    def on_resize(self) -> None:
        self.call_after_refresh(self._fit)

    def _fit(self) -> None:
        rows = max(1, min(self.wrapped_document.height, MAX_ROWS, self.app.size.height // 5))
        if rows != self.size.height:
            self.styles.height = rows + 2
            self.call_after_refresh(self.scroll_cursor_visible)
