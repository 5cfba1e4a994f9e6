"""Dialogs that do something with what was typed, which may be refused."""

import os
import re
from collections.abc import Awaitable, Callable
from itertools import chain, count
from pathlib import Path
from typing import TypeVar

from textual import getters, on
from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import Input, Static

from duale_tui.sdk.errors import DualeError
from duale_tui.text.cleaning import clean
from duale_tui.ui.dialogs.dialog import Dialog, DialogButton
from duale_tui.ui.input.intents import in_background
from duale_tui.ui.text.line import Field
from duale_tui.ui.text.themes import MUTED, TONE_STYLES

T = TypeVar("T")

_MAX_STEM = 48


class Form(Dialog[T]):
    """Enter in a field presses its button. A fault leaves it open with all that was typed, and says what is wrong."""

    DEFAULT_CSS = """
    Form #remark { margin-top: 1; }
    Form .caption { color: $foreground 65%; margin-top: 1; }
    Form .caption:first-child, Form.-cramped .caption { margin-top: 0; }
    """

    remark = getters.query_one("#remark", Static)
    _is_busy = False

    async def outcome(self) -> T:
        raise NotImplementedError

    @on(Input.Submitted)
    def _field_submitted(self) -> None:
        self.pressed("")

    def pressed(self, button_id: str) -> None:
        if not self._is_busy:
            self._is_busy = True
            in_background(self, self._finish)

    def complain(self, fault: str) -> None:
        self.remark.update(Content.styled(clean(fault), TONE_STYLES["bad"]))
        self.call_after_refresh(self.remark.scroll_visible, animate=False)

    async def _finish(self) -> None:
        try:
            outcome = await self.outcome()
        except DualeError as error:
            self.complain(str(error))
        else:
            if self.is_active:
                self.dismiss(outcome)
        finally:
            self._is_busy = False


class LineDialog(Form[T]):
    """It gives what `use` makes of the line."""

    AUTO_FOCUS = "Field"

    def __init__(self, title: str, verb: str, text: str, field: Field, use: Callable[[str], Awaitable[T]]) -> None:
        super().__init__(title, [DialogButton("go", verb)])
        self._text, self._use, self._field = text, use, field

    def body(self) -> ComposeResult:
        yield self._field
        yield Static(Content.styled(clean(self._text), MUTED), id="remark")

    async def outcome(self) -> T:
        return await self._use(self._field.value.strip())


def free_name(title: str, suffix: str, folder: Path, *, untitled: str) -> str:
    """Return a name made from the title's words, which no file in the folder has."""
    stem = "-".join(re.findall(r"\w+", title))
    if len(stem) > _MAX_STEM:
        stem = stem[:_MAX_STEM].rsplit("-", 1)[0]
    stem = stem or untitled
    names = chain([f"{stem}.{suffix}"], (f"{stem}-{number}.{suffix}" for number in count(2)))
    return next(name for name in names if not os.path.lexists(folder / name))
