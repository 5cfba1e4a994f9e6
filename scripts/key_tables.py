"""Write the manual's tables of keys from the app's bindings: python -m scripts.key_tables

Only the part of the page between the two marks is replaced. To change a row, edit its binding's tooltip.
"""

from collections.abc import Iterator
from pathlib import Path

from textual.dom import DOMNode

from duale_tui.config.settings import Settings
from duale_tui.ui.app import KEY_CONTEXTS
from duale_tui.ui.composer.composer import Composer
from duale_tui.ui.dialogs.dialog import Dialog
from duale_tui.ui.dialogs.tools import ToolsScreen
from duale_tui.ui.documents.browser import LibraryScreen
from duale_tui.ui.documents.items import ItemList
from duale_tui.ui.documents.viewer import Viewer
from duale_tui.ui.executors.dialog import DetailsDialog, SectionList
from duale_tui.ui.executors.tree import ExecutorTree
from duale_tui.ui.input.keys import Keys, named_bindings
from duale_tui.ui.panes.pane import TaskPane
from duale_tui.ui.screen.main import MainScreen
from duale_tui.ui.screen.stage import Stage
from duale_tui.ui.tables.grid import CellGrid
from duale_tui.ui.tables.screen import TableScreen
from duale_tui.ui.tasklist.view import TaskList
from duale_tui.ui.text.find import FindBar
from duale_tui.ui.text.rows import RowView

PAGE = Path(__file__).parent.parent / "docs" / "keys.md"
START, END = "<!-- `make keys` writes from here -->", "<!-- to here -->"
OWNERS: dict[str, tuple[type[DOMNode], ...]] = {
    "Anywhere": (MainScreen, Dialog),
    "In the composer": (Composer,),
    "In a pane, the Task list or the Executors": (Stage,),
    "In a pane": (TaskPane, FindBar),
    "In any list, tree or document": (RowView,),
    "In the Task list": (TaskList,),
    "In the Executors": (ExecutorTree,),
    "In a row's details": (SectionList, DetailsDialog),
    "In the Library and the sources": (LibraryScreen, ItemList, Viewer),
    "In a table": (TableScreen, CellGrid),
    "In the Tools view": (ToolsScreen,),
}
"""Whose bindings each table lists. An id is listed only in the first table that has it."""


def table_lines() -> Iterator[str]:
    keys = Keys(KEY_CONTEXTS, Settings())
    unlisted = dict(keys.defaults)
    for heading, owners in OWNERS.items():
        yield from ("", f"### {heading}", "", "| Key | Does | Id |", "|---|---|---|")
        for binding in (binding for owner in owners for binding in named_bindings(owner)):
            if binding.id and unlisted.pop(binding.id, None):
                shown = " ".join(f"`{key}`" for key in keys.all_for(binding.id)).replace("|", "\\|")
                yield f"| {shown} | {binding.tooltip or binding.description} | `{binding.id}` |"
    if unlisted:
        raise LookupError(f"No table lists {', '.join(unlisted)}. Add the class that binds each to OWNERS.")


def renewed(page: str) -> str:
    before, after = page[: page.index(START)], page[page.index(END) :]
    return "\n".join([before + START, *table_lines(), "", after])


if __name__ == "__main__":
    PAGE.write_text(renewed(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
