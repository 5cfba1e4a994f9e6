"""What quitting would do to running Tasks, put to the user first."""

from textual.content import Content

from duale_tui.sdk.backend import capabilities_of
from duale_tui.sdk.state import TaskState
from duale_tui.ui.dialogs.dialog import Answer, Choice
from duale_tui.wording import counted
from duale_tui.workspace.following import answer_due
from duale_tui.workspace.workspace import Workspace


def live_tasks(workspace: Workspace) -> list[TaskState]:
    """Return those that may be running on Duale AI, whether or not their events are arriving."""
    ending, now = workspace.ending_with_this_process(), workspace.clock.now()
    return [
        state
        for state in workspace.known.unended.values()
        if capabilities_of(state.origin).runs_remotely and state not in ending and now < answer_due(state)
    ]


def quit_dialog(workspace: Workspace) -> Choice | None:
    """Return a dialog that gives `quit` or `stop`, or None if there is nothing to ask."""
    ending, live = workspace.ending_with_this_process(), live_tasks(workspace)
    unsent = sum(workspace.jobs.running[state.task_id].withdrawal is not None for state in ending)
    fates = [
        (len(ending) - unsent, "running in this process will be stopped. The work so far is kept, to branch from."),
        (unsent, "not yet sent will be withdrawn, and kept to send later."),
        (len(live), "on Duale AI will go on, and cost money, unless stopped. The app re-attaches when it next opens."),
    ]
    lines = [Content.assemble((counted(count, "Task"), "bold"), f" {fate}") for count, fate in fates if count]
    if not lines:
        return None
    leave = Answer("quit", "Leave and quit") if live else Answer("quit", "Stop and quit", "error")
    stop = [Answer("stop", "Stop and quit", "error")] if live else []
    return Choice("Quit?", Content("\n\n").join(lines), leave, *stop, focus="quit")
