"""Whose bindings are active together, and so must not share a key."""

from duale_tui.ui.composer.composer import Composer
from duale_tui.ui.dialogs.dialog import Dialog
from duale_tui.ui.documents.browser import LibraryScreen
from duale_tui.ui.documents.reading import ItemList
from duale_tui.ui.documents.viewer import DocumentView, Viewer
from duale_tui.ui.executors.dialog import DetailsDialog, SectionList
from duale_tui.ui.executors.tree import TraceTree
from duale_tui.ui.input.keys import Contexts
from duale_tui.ui.panes.find import FindBar
from duale_tui.ui.panes.pane import TaskPane
from duale_tui.ui.screen import MainScreen
from duale_tui.ui.stage import Stage
from duale_tui.ui.tables.grid import Grid
from duale_tui.ui.tables.screen import TableScreen
from duale_tui.ui.tasklist.view import TaskList
from duale_tui.ui.tools.view import ToolList, ToolsScreen

KEY_CONTEXTS: Contexts = (
    (MainScreen, Composer),
    *((MainScreen, Stage, region) for region in (TaskPane, TaskList, TraceTree)),
    (FindBar,),
    (Dialog,),
    (ToolsScreen, ToolList),
    (TableScreen, Grid),
    (DetailsDialog, SectionList),
    (LibraryScreen, ItemList),
    (LibraryScreen, Viewer, DocumentView),
)
