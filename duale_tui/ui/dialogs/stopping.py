"""Confirming a Stop, or a quit that would affect running Tasks."""

from collections.abc import Callable
from enum import StrEnum, auto
from functools import partial

from textual import on
from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import Checkbox, Input, Static

from duale_tui.sdk.requests import MAX_STOP_REASON
from duale_tui.tables.model import CellStatus
from duale_tui.tables.tables import Tables
from duale_tui.ui.dialogs.dialog import Choice, Dialog, DialogButton
from duale_tui.ui.text.line import Field
from duale_tui.ui.text.themes import MUTED
from duale_tui.wording import counted
from duale_tui.workspace.workspace import Workspace

RECOUNT_SECONDS = 0.25
_NARROW_BELOW_WIDTH = 66


class Tick(Checkbox):
    """Textual draws an X whether a box is on or off, and tells them apart by colour alone."""

    DEFAULT_CSS = """
    Tick { background: transparent; padding: 0; }
    Tick > .toggle--button { color: $foreground; background: transparent; }
    """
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
        &.-cramped #reason, &.-cramped #branch-note { margin-top: 0; }
    }
    """

    def __init__(
        self,
        title: str,
        subject: Content,
        confirmed: Callable[[str, bool], None],
        *,
        sent: int,
        unsent: int,
        running_branches: int,
    ) -> None:
        """`confirmed` takes the reason, and whether the branches are stopped too."""
        count = sent + unsent
        super().__init__(title, [DialogButton("stop", f"Stop {count:,}" if count > 1 else "Stop", "error")])
        self._subject, self._confirmed = subject, confirmed
        self._sent, self._unsent, self._running_branches = sent, unsent, running_branches

    def body(self) -> ComposeResult:
        yield Static(Content.assemble(self._subject, "\n", (self._effect(), MUTED)))
        yield Field(hint="Reason (optional)", id="reason", limit=MAX_STOP_REASON)
        if self._running_branches:
            alone = self._running_branches == 1
            whose = "Their" if self._sent + self._unsent > 1 else "Its"
            branches = "running branch" if alone else f"{self._running_branches} running branches"
            fate = "will go on" if self._sent else "cannot be sent without it"
            yield Static(f"{whose} {branches} {fate}.", id="branch-note")
            yield Tick("Send the branch a Stop too" if alone else "Send each its own Stop too", compact=True)

    def _effect(self) -> str:
        request = "A Stop is a request: the outcome tells whether it worked. It undoes nothing already done."
        if self._sent + self._unsent == 1:
            return request if self._sent else "It has not been sent, so it is withdrawn and nothing is sent."
        withdrawn = f" {self._unsent:,} not yet sent will be withdrawn." if self._unsent else ""
        return f"Each gets its own Stop.{withdrawn} {request}"

    @on(Input.Submitted)
    def _reason_given(self) -> None:
        self.pressed("stop")

    def pressed(self, button_id: str) -> None:
        self._confirmed(self.query_one(Input).value, any(box.value for box in self.query(Checkbox)))
        self.dismiss()


class Quit(StrEnum):
    """What the user chose for the running Tasks."""

    LEAVE = auto()
    STOP = auto()


def has_running_work(workspace: Workspace) -> bool:
    return bool(
        workspace.lifetime.ending_with_this_process()
        or workspace.lifetime.running_remotely()
        or workspace.feeders.are_at_work
    )


class QuitDialog(Choice):
    """It gives a `Quit`. Its counts follow the Tasks, but its buttons never move from under a key."""

    def __init__(self, workspace: Workspace, tables: Tables, *, can_stay: bool, width: int) -> None:
        """Unless this process `can_stay` after its terminal has gone, its own Tasks can only be stopped."""
        narrow = width < _NARROW_BELOW_WIDTH
        buttons = [DialogButton(Quit.STOP, "Stop" if narrow else "Stop and quit", "error")]
        if can_stay:
            buttons.insert(0, DialogButton(Quit.LEAVE, "Leave" if narrow else "Leave running and quit"))
        self._consequences = partial(_consequences, workspace, tables, can_stay=can_stay)
        super().__init__("Quit?", self._consequences(), *buttons, focus=buttons[0].id)

    def on_mount(self) -> None:
        self.set_interval(RECOUNT_SECONDS, self._recount)

    def _recount(self) -> None:
        text = self._consequences()
        if text != self._text:
            self._text = text
            self.query_one("#body > Static", Static).update(text)


def _consequences(workspace: Workspace, tables: Tables, *, can_stay: bool) -> Content:
    if not has_running_work(workspace):
        return Content("Nothing is running any more, so quitting stops nothing.")
    ours, live = workspace.lifetime.ending_with_this_process(), workspace.lifetime.running_remotely()
    unsent = sum(map(workspace.is_unsent, ours))
    counts = [
        (len(ours) - unsent, "running on this machine."),
        (unsent, "not yet sent."),
        (len(live), "on Duale AI will go on, and cost money, unless stopped."),
    ]
    lines = [Content.assemble((counted(count, "Task"), "bold"), f" {fate}") for count, fate in counts if count]
    running = tables.running_here
    if running:
        waiting = sum(table.tally.counts[CellStatus.WAITING] for table in running)
        cells = f" running, with {counted(waiting, 'cell')} still to start." if waiting else " running."
        lines.insert(0, Content.assemble((counted(len(running), "table"), "bold"), cells))
    lines.append(Content())
    if can_stay:
        lines.append(
            Content.styled("Tasks left running go on without this terminal. Reopen the app to see them.", MUTED)
        )
    withdrawn = " Those not yet sent are withdrawn, and kept to send later." if unsent else ""
    lines.append(Content.styled(f"Stopped Tasks keep their work so far, to branch from.{withdrawn}", MUTED))
    return Content("\n").join(lines)
