"""What quitting would do to running Tasks, put to the user first."""

from enum import StrEnum, auto

from textual.content import Content

from duale_tui.ui.dialogs.dialog import Choice, DialogButton
from duale_tui.ui.themes import MUTED
from duale_tui.wording import counted
from duale_tui.workspace.workspace import Workspace


class Quit(StrEnum):
    """What the user chose for the running Tasks."""

    LEAVE = auto()
    STOP = auto()


def quit_dialog(workspace: Workspace, *, can_stay: bool, narrow: bool) -> Choice | None:
    """Return a dialog that gives a `Quit`, or None if there is nothing to ask.

    Unless this process `can_stay` after its terminal has gone, its own Tasks can only be stopped.
    """
    ours, live = workspace.ending_with_this_process(), workspace.running_remotely()
    unsent = sum(map(workspace.is_unsent, ours))
    waiting = sum(map(workspace.tables.waiting_count, tables := workspace.tables.running_here))
    if not (ours or live or tables):
        return None
    counts = [
        (len(ours) - unsent, "running on this machine."),
        (unsent, "not yet sent."),
        (len(live), "on Duale AI will go on, and cost money, unless stopped."),
    ]
    lines = [Content.assemble((counted(count, "Task"), "bold"), f" {fate}") for count, fate in counts if count]
    if tables:
        cells = f" running, with {counted(waiting, 'cell')} still to start." if waiting else " running."
        lines.insert(0, Content.assemble((counted(len(tables), "table"), "bold"), cells))
    lines.append(Content())
    buttons = [DialogButton(Quit.STOP, "Stop" if narrow else "Stop and quit", "error")]
    if can_stay:
        buttons.insert(0, DialogButton(Quit.LEAVE, "Leave" if narrow else "Leave running and quit"))
        lines.append(
            Content.styled("Tasks left running go on without this terminal. Reopen the app to see them.", MUTED)
        )
    withdrawn = " Those not yet sent are withdrawn, and kept to send later." if unsent else ""
    lines.append(Content.styled(f"Stopped Tasks keep their work so far, to branch from.{withdrawn}", MUTED))
    return Choice("Quit?", Content("\n").join(lines), *buttons, focus=buttons[0].id)
