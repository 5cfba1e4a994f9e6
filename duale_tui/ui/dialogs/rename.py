"""Giving a Task a name of the user's own."""

from textual import on
from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import Input, Static

from duale_tui.journal.entries import Entry
from duale_tui.sdk.text import one_line
from duale_tui.ui.dialogs.dialog import Answer, Dialog
from duale_tui.ui.dialogs.field import Field
from duale_tui.ui.themes import MUTED

MAX_NAME = 200


class RenameDialog(Dialog[str]):
    AUTO_FOCUS = "Input"

    def __init__(self, entry: Entry) -> None:
        super().__init__("Rename", [Answer("rename", "Rename")])
        self._entry = entry

    def body(self) -> ComposeResult:
        yield Field(one_line(self._entry.name or "", MAX_NAME), hint=one_line(self._entry.instruction), limit=MAX_NAME)
        yield Static(Content.styled("\nWith no name, a Task goes by its instruction.", MUTED))

    @on(Input.Submitted)
    def _submitted(self) -> None:
        self.answered("rename")

    def answered(self, answer_id: str) -> None:
        self.dismiss(self.query_one(Input).value.strip())
