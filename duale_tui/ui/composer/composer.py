"""The text area for instructions."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum, auto
from pathlib import Path
from typing import Self

from textual import events
from textual.actions import SkipAction
from textual.binding import Binding
from textual.geometry import Region
from textual.message import Message
from textual.widgets import TextArea
from textual.widgets.text_area import Edit, EditResult

from duale_tui.sdk.origin import Origin
from duale_tui.sdk.requests import MAX_INSTRUCTION
from duale_tui.text.cleaning import clean
from duale_tui.ui.composer.mentions import Mentions
from duale_tui.ui.input.dropped_files import dropped_paths
from duale_tui.workspace.workspace import Workspace

MAX_PASTE = 5 * MAX_INSTRUCTION
"""Enough to paste too much and trim it."""
MAX_ROWS = 8


class ComposerAction(StrEnum):
    SEND = auto()
    EARLIER = auto()
    LATER = auto()
    OPTIONS = auto()
    ATTACH = auto()
    ATTACH_DROPPED = auto()
    DETACH_DROPPED = auto()
    EDITOR = auto()
    SOURCE = auto()


def _as_typed(text: str) -> str:
    """Terminals paste a line ending as CR, LF or both."""
    return clean(text.replace("\r\n", "\n").replace("\r", "\n"))


class Composer(TextArea):
    REGION = "Composer"
    HELP = (
        "The border says what Enter will do: start a Task, reply to one, or branch from one. Both a reply and a branch "
        "inherit the parent's work, and only a reply is given its answer. ↑ on the first line brings back unsent "
        "drafts and earlier instructions. @ completes a document's name. A file dropped here is attached."
    )
    hints: tuple[str, ...] = (
        "composer.send",
        "new_task",
        "panes",
        "composer.options",
        "composer.attach",
        "composer.newline",
    )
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
        Binding("ctrl+s", "want('source')", "Source", id="composer.source", tooltip="Open the answer's first source"),
        Binding("pageup", "screen.page_answer(-1)", "Page up in the answer", id="composer.page_up"),
        Binding("pagedown", "screen.page_answer(1)", "Page down in the answer", id="composer.page_down"),
        Binding("ctrl+home", "screen.answer_start", "Go to the start of the answer", id="composer.answer_start"),
        Binding("tab", "complete"),
        Binding("escape", "close_mentions"),
    ]

    @dataclass
    class Wanted(Message):
        action: ComposerAction

    def __init__(self, workspace: Workspace, origin: Callable[[], Origin]) -> None:
        """`origin` gives where the draft would run, and so whose documents `@` completes."""
        self.mentions = Mentions(self, workspace, origin)
        self.dropped: list[Path] = []
        """The files of the latest drop, until the next edit."""
        self._editing = False
        super().__init__(highlight_cursor_line=False, classes="region")
        self.cursor_blink = False  # it would repaint twice a second, for ever
        self.match_cursor_bracket = False
        self.disable_messages(self.SelectionChanged)

    def edit(self, edit: Edit) -> EditResult:
        self._editing, self.dropped = True, []
        try:
            return super().edit(edit)
        finally:
            self._editing = False
            self.watch_selection()

    def watch_selection(self) -> None:
        if self.is_mounted and not self._editing:
            self.mentions.follow_cursor()

    def watch_has_focus(self, has_focus: bool) -> None:
        super().watch_has_focus(has_focus)
        self.watch_selection()

    def refresh(self, *regions: Region, repaint: bool = True, layout: bool = False, recompose: bool = False) -> Self:
        if self._editing and not regions:  # an edit leaves the border and its labels as they are
            regions = (self.size.region,)
        return super().refresh(*regions, repaint=repaint, layout=layout, recompose=recompose)

    def put(self, text: str) -> None:
        """Replace the text in a way that ctrl+z undoes."""
        self.history.checkpoint()
        self.replace(_as_typed(text), (0, 0), self.document.end)
        self.move_cursor(self.document.end)
        self.mentions.dismiss()  # nobody is typing the name that it may end in

    def action_undo(self) -> None:
        if self.dropped:
            self.replace(" ".join(map(str, self.dropped)), *self.selection, maintain_selection_offset=False)
            self.action_want(ComposerAction.DETACH_DROPPED)
        else:
            super().action_undo()

    def action_send(self) -> None:
        if self.mentions.is_open:
            self.mentions.complete()
        else:
            self.action_want(ComposerAction.SEND)

    def action_complete(self) -> None:
        self._open_mentions().complete()

    def action_close_mentions(self) -> None:
        self._open_mentions().dismiss()

    def _open_mentions(self) -> Mentions:
        if not self.mentions.is_open:
            raise SkipAction
        return self.mentions

    def action_want(self, action: str) -> None:
        self.post_message(self.Wanted(ComposerAction(action)))

    def action_newline(self) -> None:
        self.replace("\n", *self.selection, maintain_selection_offset=False)

    def action_cursor_up(self, select: bool = False) -> None:
        if self.mentions.is_open:
            self.mentions.step(-1)
        elif not select and self.navigator.is_first_wrapped_line(self.cursor_location):
            self.action_want(ComposerAction.EARLIER)
        else:
            super().action_cursor_up(select)

    def action_cursor_down(self, select: bool = False) -> None:
        if self.mentions.is_open:
            self.mentions.step(1)
        elif not select and self.navigator.is_last_wrapped_line(self.cursor_location):
            self.action_want(ComposerAction.LATER)
        else:
            super().action_cursor_down(select)

    def on_paste(self, event: events.Paste) -> None:
        event.prevent_default()
        event.stop()
        paths = dropped_paths(event.text)
        if len(event.text) > MAX_PASTE:
            message = f"That paste is far over the limit of {MAX_INSTRUCTION:,} characters. Attach it as a file."
            self.notify(message, severity="error")
        elif paths and all(path.is_file() and clean(str(path)) == str(path) for path in paths):
            self.dropped = paths
            self.action_want(ComposerAction.ATTACH_DROPPED)
        else:
            self.replace(_as_typed(event.text), *self.selection, maintain_selection_offset=False)

    def on_click(self, event: events.Click) -> None:
        if event.y == 0 and event.get_content_offset(self) is None:  # the border, which names the options
            self.action_want(ComposerAction.OPTIONS)

    def on_text_area_changed(self) -> None:
        self._fit()

    def on_resize(self) -> None:
        self.call_after_refresh(self._fit)

    def _fit(self) -> None:
        rows = max(1, min(self.wrapped_document.height, MAX_ROWS, self.app.size.height // 5))
        if rows != self.size.height:
            self.styles.height = rows + 2
            self.call_after_refresh(self.scroll_cursor_visible)
