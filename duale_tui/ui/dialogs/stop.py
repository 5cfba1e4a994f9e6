"""Confirming a Stop."""

from collections.abc import Callable

from textual import on
from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import Checkbox, Input, Static

from duale_tui.sdk.requests import MAX_STOP_REASON
from duale_tui.ui.dialogs.dialog import Dialog, DialogButton
from duale_tui.ui.dialogs.field import Field
from duale_tui.ui.themes import MUTED


class Tick(Checkbox):
    """Textual draws an X whether a box is on or off, and tells them apart by colour alone."""

    BUTTON_LEFT = BUTTON_RIGHT = ""

    @property
    def BUTTON_INNER(self) -> str:  # type: ignore[override]  # noqa: N802
        return "[x]" if self.value else "[ ]"


class StopDialog(Dialog[None]):
    AUTO_FOCUS = "#stop"
    DEFAULT_CSS = """
    StopDialog {
        #frame { border: round $error; }
        #reason, #branch-note { margin-top: 1; }
        Checkbox { background: transparent; padding: 0; }
        Checkbox > .toggle--button { color: $foreground; background: transparent; }
        &.-cramped #reason, &.-cramped #branch-note { margin-top: 0; }
    }
    """

    def __init__(
        self, title: str, subject: Content, confirmed: Callable[[str, bool], None], *, sent: bool, running_branches: int
    ) -> None:
        super().__init__(title, [DialogButton("stop", "Stop", "error")])
        self._confirmed = confirmed
        """Takes the reason, and whether the branches are stopped too."""
        self._subject, self._sent, self._running_branches = subject, sent, running_branches

    def body(self) -> ComposeResult:
        effect = (
            "A Stop is a request: the outcome tells whether it worked. It undoes nothing already done."
            if self._sent
            else "It has not been sent, so it is withdrawn and nothing is sent."
        )
        yield Static(Content.assemble(self._subject, "\n", (effect, MUTED)))
        yield Field(hint="Reason (optional)", id="reason", limit=MAX_STOP_REASON)
        if self._running_branches:
            alone = self._running_branches == 1
            branches = "running branch" if alone else f"{self._running_branches} running branches"
            fate = "will go on" if self._sent else "cannot be sent without it"
            yield Static(f"Its {branches} {fate}.", id="branch-note")
            yield Tick("Send the branch a Stop too" if alone else "Send each its own Stop too", compact=True)

    @on(Input.Submitted)
    def _reason_given(self) -> None:
        self.pressed("stop")

    def pressed(self, button_id: str) -> None:
        self._confirmed(self.query_one(Input).value, any(box.value for box in self.query(Checkbox)))
        self.dismiss()
