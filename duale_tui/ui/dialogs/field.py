"""A one-line text field."""

from textual import events
from textual.widgets import Input

from duale_tui.sdk.text import one_line

MAX_LENGTH = 4096


class Field(Input):
    def __init__(self, value: str = "", *, hint: str, id: str | None = None, limit: int = MAX_LENGTH) -> None:
        super().__init__(value, placeholder=hint, id=id, max_length=limit, compact=True)
        self.cursor_blink = False

    def on_paste(self, event: events.Paste) -> None:
        # Textual would keep only the first line, with any escape sequences in it.
        event.prevent_default()
        event.stop()
        self.replace(one_line(event.text.replace("\r", "\n"), self.max_length or MAX_LENGTH), *sorted(self.selection))
