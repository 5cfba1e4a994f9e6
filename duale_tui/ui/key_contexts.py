"""Whose bindings are active together, and so must not share a key."""

from textual.dom import DOMNode

from duale_tui.ui.composer.composer import Composer
from duale_tui.ui.dialogs.dialog import Dialog
from duale_tui.ui.library.keys import KEY_CONTEXTS as LIBRARY_CONTEXTS
from duale_tui.ui.main_screen import MainScreen
from duale_tui.ui.panes.find import FindBar
from duale_tui.ui.panes.pane import TaskPane
from duale_tui.ui.stage import Stage
from duale_tui.ui.tables.grid import Grid
from duale_tui.ui.tables.screen import TableScreen
from duale_tui.ui.tasklist.view import TaskList
from duale_tui.ui.tools.view import ToolList, ToolsScreen
from duale_tui.ui.trace.dialog import DetailsDialog, SectionList
from duale_tui.ui.trace.tree import TraceTree

KEY_CONTEXTS: tuple[tuple[type[DOMNode], ...], ...] = (
    (MainScreen, Composer),
    *((MainScreen, Stage, region) for region in (TaskPane, TaskList, TraceTree)),
    (FindBar,),
    (Dialog,),
    (ToolsScreen, ToolList),
    (TableScreen, Grid),
    (DetailsDialog, SectionList),
    *LIBRARY_CONTEXTS,
)
