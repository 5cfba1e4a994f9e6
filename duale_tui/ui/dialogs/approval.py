"""Asks whether a Tool Call may run, and shows exactly what would.

A model may have written the arguments to mislead. So short values come first, where a long one cannot push them out
of sight. A long one is set off by a rule, so that its lines cannot pass for other arguments. Characters that do not
print are spelled out, and the frame says how many lines are still below.
"""

import json
from collections.abc import Iterator
from dataclasses import replace

from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.widgets import Static

from duale_tui.sdk.tools import ApprovalRequest, ApprovalScope
from duale_tui.text.cleaning import one_line
from duale_tui.ui.dialogs.dialog import Choice, DialogButton
from duale_tui.ui.text.themes import MUTED, TONE_STYLES
from duale_tui.wording import counted

MAX_CHARACTERS = 100_000
"""Of one value. More would take seconds to lay out."""

_WIDTH = 110
_FRAME_WIDTH = 8
_BUTTONS_WIDTH = 72
_BUTTONS = (
    DialogButton("refuse", "Refuse", "error"),
    DialogButton("approve", "Approve"),
    DialogButton("task", "For this Task"),
    DialogButton("always", "Always"),
)
APPROVED_FOR: dict[str, ApprovalScope] = {"approve": "call", "task": "task", "always": "always"}
"""What each button approves. Any other answer refuses the call."""


class ApprovalDialog(Choice):
    BINDINGS = [Binding("left", "previous_button")]

    def __init__(self, request: ApprovalRequest, subject: Content) -> None:
        super().__init__(f"Run {one_line(request.name)}?", subject, *_BUTTONS, cancel="Later", wide=True)
        if self.app.size.width < _BUTTONS_WIDTH:
            self._buttons = [replace(each, label=each.label.removeprefix("For this ")) for each in _BUTTONS]
        self._request = request

    def body(self) -> ComposeResult:
        request = self._request
        due = f"Unless approved by {request.due.astimezone():%H:%M:%S}, it is not run."
        about = Content("\n").join([self._text, Content.styled(f"{request.reason} {due}".strip(), MUTED)])
        arguments = Content("\n").join(_argument_lines(request, min(_WIDTH, self.app.size.width) - _FRAME_WIDTH))
        # Where only one of the two can be seen at first, it is what will run.
        yield Static(Content("\n\n").join([arguments, about] if self.has_class("-cramped") else [about, arguments]))

    def on_mount(self) -> None:
        for changing in ("scroll_y", "virtual_size"):
            self.watch(self.query_one("#body"), changing, self._body_changed)

    def action_previous_button(self) -> None:
        """Wrapping round would put the widest approval one key away."""
        if self.focused is self.query_one("#cancel"):
            self.set_focus(self.query_one("#approve"))
        else:
            self.focus_previous()

    def _body_changed(self) -> None:
        self.call_after_refresh(self._say_what_is_below)

    def _say_what_is_below(self) -> None:
        body = self.query_one("#body")
        below = body.max_scroll_y - round(body.scroll_y)
        more = f"↓ {counted(below, 'more line')} below" if below > 0 else ""
        self.query_one("#frame").border_subtitle = Content.styled(more, f"bold {TONE_STYLES['doubt']}")


def _argument_lines(request: ApprovalRequest, width: int) -> Iterator[Content]:
    if not request.arguments:
        yield Content("It has no arguments.")
    long_ones: list[tuple[Content, str]] = []
    for name, value in request.arguments.items():
        label = Content.styled(_spelled_out(name).replace("\n", "\\n") + ": ", "bold")
        mark = Content.styled("  (default)" if name in request.defaults else "", MUTED)
        text = _spelled_out(_as_text(value, indent=None))
        line = label + Content(text[:width]) + mark
        if "\n" in text or line.cell_length > width:
            long_ones.append((label + mark, _spelled_out(_as_text(value, indent=2))))
        else:
            yield line
    for heading, text in sorted(long_ones, key=lambda each: len(each[1])):
        yield heading
        yield from _block(text, width)


def _block(text: str, width: int) -> Iterator[Content]:
    rule = Content.styled("│ ", MUTED)
    for paragraph in text[:MAX_CHARACTERS].split("\n"):
        for line in Content(paragraph).wrap(width - rule.cell_length) or [Content()]:
            yield rule + line
    if len(text) > MAX_CHARACTERS:
        rest = counted(len(text) - MAX_CHARACTERS, "more character")
        yield Content.styled(f"… and {rest}, which the trace shows.", f"bold {TONE_STYLES['doubt']}")


def _as_text(value: object, *, indent: int | None) -> str:
    """Text stands bare, unless its ends could not be seen without quotation marks."""
    if isinstance(value, str) and value.strip() and (value == value.strip() or "\n" in value):
        return value
    return json.dumps(value, ensure_ascii=False, indent=indent)


def _spelled_out(text: str) -> str:
    return "".join(
        character if character.isprintable() or character == "\n" else character.encode("unicode_escape").decode()
        for character in text
    )
