"""What quitting would do to running Tasks, put to the user first."""

from enum import StrEnum, auto

from textual.content import Content
from textual.widgets import Static

from duale_tui.tables.tables import Tables
from duale_tui.ui.dialogs.dialog import Choice, DialogButton
from duale_tui.ui.themes import MUTED
from duale_tui.wording import counted
from duale_tui.workspace.workspace import Workspace

RECOUNT_SECONDS = 0.25
_NARROW_BELOW_WIDTH = 66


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
        super().__init__("Quit?", _consequences(workspace, tables, can_stay=can_stay), *buttons, focus=buttons[0].id)
        self._workspace, self._tables, self._can_stay = workspace, tables, can_stay

    def on_mount(self) -> None:
        self.set_interval(RECOUNT_SECONDS, self._recount)

    def _recount(self) -> None:
        if (text := _consequences(self._workspace, self._tables, can_stay=self._can_stay)) != self._text:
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
    if running := tables.running_here:
        waiting = sum(map(tables.waiting_count, running))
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
