"""A one-line text field, and the file names that are suggested in one."""

import os
import re
from itertools import count
from pathlib import Path

from textual import events
from textual.widgets import Input

from duale_tui.text.cleaning import one_line

MAX_LENGTH = 4096
_STEM_LENGTH = 48


class Field(Input):
    def __init__(self, value: str = "", *, hint: str, id: str | None = None, limit: int = MAX_LENGTH) -> None:
        super().__init__(value, placeholder=hint, id=id, max_length=limit, compact=True)
        self.cursor_blink = False

    def on_paste(self, event: events.Paste) -> None:
        # Textual would keep only the first line, with any escape sequences in it.
        event.prevent_default()
        event.stop()
        self.replace(one_line(event.text.replace("\r", "\n"), self.max_length or MAX_LENGTH), *sorted(self.selection))


def free_name(title: str, suffix: str, folder: Path, *, untitled: str) -> str:
    """Return a name made from the title's words, which no file in the folder has."""
    stem = "-".join(re.findall(r"\w+", title))
    if len(stem) > _STEM_LENGTH:
        stem = stem[:_STEM_LENGTH].rsplit("-", 1)[0]
    names = (f"{stem or untitled}{f'-{number}' if number > 1 else ''}.{suffix}" for number in count(1))
    return next(name for name in names if not os.path.lexists(folder / name))
